/* Every environment variable that NuDAPL reads, declared once in settings.c. */
#ifndef DAPL_KIT_SETTINGS_H
#define DAPL_KIT_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

enum setting_id {
	SETTING_DAT_OVERRIDE,
	SETTING_LOG,
	SETTING_LOG_FILE,
	SETTING_DBG_TYPE,
	SETTING_STAT,
	SETTING_WR_MAX,
	SETTING_SPIN_US,
	SETTING_LANES,
	SETTING_CHECK_MEMORY,
	SETTING_SHM_DIRECT,
	SETTING_SHM_PTRACER,
	SETTING_TCP_CRC,
	SETTING_TCP_FIT_FRAMES,
	SETTING_TCP_TIMEOUT,
	SETTING_MAX_INLINE,
	SETTING_IB_MTU,
	SETTING_ACK_TIMER,
	SETTING_ACK_RETRY,
	SETTING_RNR_TIMER,
	SETTING_RNR_RETRY,
	SETTING_CM_TOS,
	SETTING_CM_ARP_TIMEOUT,
	SETTING_CM_ARP_RETRIES,
	SETTING_CM_ROUTE_TIMEOUT,
	SETTING_CM_ROUTE_RETRIES,
	SETTING_IB_SL,
	SETTING_IB_PKEY,
	SETTING_GLOBAL_ROUTING,
	SETTING_HOP_LIMIT,
	SETTING_TCLASS,
	SETTING_SCM_NETDEV,
	SETTING_KEEPALIVE,
	SETTING_UCM_REP_TIME,
	SETTING_UCM_RTU_TIME,
	SETTING_UCM_DREP_TIME,
	SETTING_UCM_RETRY,
	SETTING_UCM_DREQ_RETRY,
	SETTING_UCM_WAIT_TIME,
	SETTING_UCM_QP_SIZE,
	SETTING_GID_INDEX,
	SETTING_UCM_IPV4,
	SETTING_NETWORK,
	SETTING_SHM_DIR,
	SETTING_RUN_MARK,
	SETTING_FI_ADAPTER,
	SETTING_FI_CONNECT_TIMEOUT,
	SETTING_FI_LINGER,
	SETTING_TCP_KEY_FILE,
	SETTING_TCP_MULTIPATH,
	SETTING_TCP_BACKLOG,
	SETTING_COUNT
};

enum setting_type {
	SETTING_TEXT,
	SETTING_NUMBER,
};

struct setting {
	const char *name;
	const char *scope; /* the part that reads it */
	enum setting_type type;
	int64_t fallback, min, max; /* of a number; a fallback below min means "unset" */
	const char *help;
};

extern const struct setting settings[SETTING_COUNT];

/* The variable's text; NULL if it is unset or empty, or the program is setuid. */
const char *setting_text(enum setting_id id);

/* The variable's value. One that is malformed or out of range is reported, and the default used. */
int64_t setting_number(enum setting_id id);
/* The same for a number that a provider declares itself. */
int64_t setting_read(const struct setting *setting);

#endif
