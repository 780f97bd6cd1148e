#include <dapl/kit/settings.h>

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include <dapl/kit/log.h>
#include <dapl/provider.h>

#define TEXT(name, scope, help)                                                                    \
	{                                                                                          \
		name, scope, SETTING_TEXT, 0, 0, 0, help                                           \
	}
#define NUMBER(name, scope, fallback, min, max, help)                                              \
	{                                                                                          \
		name, scope, SETTING_NUMBER, fallback, min, max, help                              \
	}

const struct setting settings[SETTING_COUNT] = {
	[SETTING_DAT_OVERRIDE] =
		TEXT("DAT_OVERRIDE", "registry", "file to read instead of dat.conf"),
	[SETTING_LOG] = TEXT("NUDAPL_LOG", "all",
			     "what is logged: none, error, warn (the default), info or debug"),
	[SETTING_LOG_FILE] =
		TEXT("NUDAPL_LOG_FILE", "all",
		     "sends the log to a file for each process; %h is the host and %p the process"),
	[SETTING_DBG_TYPE] = NUMBER("DAPL_DBG_TYPE", "all", -1, 0, UINT32_MAX,
				    "0 silences the log, unless NUDAPL_LOG is set"),
	[SETTING_STAT] = NUMBER("NUDAPL_STAT", "all", 1, 0, 1, "0 hides this process from datstat"),
	[SETTING_WR_MAX] = NUMBER("DAPL_WR_MAX", "all", 0, 1, INT32_MAX,
				  "caps the queue depth that an adapter reports"),
	[SETTING_SPIN_US] = NUMBER("NUDAPL_SPIN_US", "all", 30, 0, 1000000,
				   "microseconds that a blocking wait may poll before it sleeps"),
	[SETTING_LANES] = NUMBER("NUDAPL_LANES", "all", 16, 1, DAPL_LANES_MAX,
				 "threads that can move data at the same time on one open adapter"),
	[SETTING_CHECK_MEMORY] = NUMBER(
		"NUDAPL_CHECK_MEMORY", "shm, tcp", 0, 0, 1,
		"1 refuses to register memory that does not allow the access, as a device does"),
	[SETTING_SHM_DIRECT] = NUMBER("NUDAPL_SHM_DIRECT", "shm", 1, 0, 1,
				      "0 keeps this process from touching a peer's memory"),
	[SETTING_SHM_PTRACER] = NUMBER(
		"NUDAPL_SHM_PTRACER", "shm", 0, 0, 1,
		"1 lets this user's processes attach to this one, for direct copies under Yama"),
	[SETTING_TCP_CRC] =
		NUMBER("NUDAPL_TCP_CRC", "tcp", 0, 0, 1, "1 asks for a CRC32C on every frame"),
	[SETTING_TCP_FIT_FRAMES] =
		NUMBER("NUDAPL_TCP_FIT_FRAMES", "tcp", 0, 0, 1,
		       "1 fits each frame in one TCP segment, as some iWARP cards demand"),
	[SETTING_TCP_TIMEOUT] =
		NUMBER("NUDAPL_TCP_TIMEOUT_MS", "tcp", 30000, 5000, INT32_MAX,
		       "time that a vanished host, or data that makes no progress, is waited for"),
	[SETTING_MAX_INLINE] =
		NUMBER("DAPL_MAX_INLINE", "verbs", 64, 0, 4096,
		       "bytes of a send or write that are copied into the request itself"),
	[SETTING_IB_MTU] = NUMBER("DAPL_IB_MTU", "verbs", 4096, 256, 4096,
				  "caps the MTU; on cma only the one that is reported"),
	[SETTING_ACK_TIMER] = NUMBER("DAPL_ACK_TIMER", "verbs", -1, 0, 31,
				     "a packet is resent after 4.096 us times 2 to this power"),
	[SETTING_ACK_RETRY] = NUMBER("DAPL_ACK_RETRY", "verbs", 7, 0, 7,
				     "times that a packet is resent before the connection breaks"),
	[SETTING_RNR_TIMER] =
		NUMBER("DAPL_RNR_TIMER", "verbs", 12, 0, 31,
		       "InfiniBand's code for the pause after a send found no receive"),
	[SETTING_RNR_RETRY] = NUMBER("DAPL_RNR_RETRY", "verbs", 7, 0, 7,
				     "times that such a send is tried again; 7 is without end"),
	[SETTING_CM_TOS] = NUMBER("DAPL_CM_TOS", "cma", -1, 0, 255,
				  "type of service, which picks a RoCE priority"),
	[SETTING_CM_ARP_TIMEOUT] = NUMBER("DAPL_CM_ARP_TIMEOUT_MS", "verbs", 4000, 1, INT32_MAX,
					  "time for one try at resolving an address"),
	[SETTING_CM_ARP_RETRIES] = NUMBER("DAPL_CM_ARP_RETRY_COUNT", "verbs", 15, 0, INT32_MAX,
					  "tries at resolving an address"),
	[SETTING_CM_ROUTE_TIMEOUT] = NUMBER("DAPL_CM_ROUTE_TIMEOUT_MS", "cma", 4000, 1, INT32_MAX,
					    "time for one try at resolving a route"),
	[SETTING_CM_ROUTE_RETRIES] = NUMBER("DAPL_CM_ROUTE_RETRY_COUNT", "cma", 15, 0, INT32_MAX,
					    "tries at resolving a route"),
	[SETTING_IB_SL] = NUMBER("DAPL_IB_SL", "scm, ucm", 0, 0, 15, "service level"),
	[SETTING_IB_PKEY] = NUMBER("DAPL_IB_PKEY", "scm, ucm", 0, 0, 0xffff,
				   "partition key; 0 is the port's first"),
	[SETTING_GLOBAL_ROUTING] = NUMBER("DAPL_GLOBAL_ROUTING", "scm, ucm", 0, 0, 1,
					  "1 gives InfiniBand packets a global route header"),
	[SETTING_HOP_LIMIT] =
		NUMBER("DAPL_HOP_LIMIT", "scm, ucm", 255, 1, 255, "hop limit of routed packets"),
	[SETTING_TCLASS] =
		NUMBER("DAPL_TCLASS", "scm, ucm", 0, 0, 255, "traffic class of routed packets"),
	[SETTING_SCM_NETDEV] =
		TEXT("DAPL_SCM_NETDEV", "scm, ucm", "interface whose address the adapter takes"),
	[SETTING_KEEPALIVE] = NUMBER("NUDAPL_KEEPALIVE_MS", "scm, ucm", 3000, 0, INT32_MAX,
				     "time between probes of a connection's peer; 0 sends none"),
	[SETTING_UCM_REP_TIME] = NUMBER("DAPL_UCM_REP_TIME", "ucm", 400, 1, INT32_MAX,
					"milliseconds before a request is first sent again"),
	[SETTING_UCM_RTU_TIME] = NUMBER("DAPL_UCM_RTU_TIME", "ucm", 400, 1, INT32_MAX,
					"milliseconds before a reply is first sent again"),
	[SETTING_UCM_DREP_TIME] = NUMBER("DAPL_UCM_DREP_TIME", "ucm", 100, 1, INT32_MAX,
					 "milliseconds before a disconnect is first sent again"),
	[SETTING_UCM_RETRY] = NUMBER("DAPL_UCM_RETRY", "ucm", 24, 0, 254,
				     "times that an unanswered request or reply is sent again"),
	[SETTING_UCM_DREQ_RETRY] = NUMBER("DAPL_UCM_DREQ_RETRY", "ucm", 10, 0, 254,
					  "times that an unanswered disconnect is sent again"),
	[SETTING_UCM_WAIT_TIME] = NUMBER("DAPL_UCM_WAIT_TIME", "ucm", 60000, 0, INT32_MAX,
					 "milliseconds that a finished request is remembered"),
	[SETTING_UCM_QP_SIZE] =
		NUMBER("DAPL_UCM_QP_SIZE", "ucm", 512, 16, 65536,
		       "messages in the connection manager's queues, rounded up to a power of 2"),
	[SETTING_GID_INDEX] = NUMBER("NUDAPL_GID_INDEX", "scm, ucm", -1, 0, 255,
				     "the one entry of the port's GID table that is used"),
	[SETTING_UCM_IPV4] =
		NUMBER("NUDAPL_UCM_IPV4", "ucm", 0, 0, 1,
		       "1 gives an adapter on InfiniBand the address of its IPoIB interface"),
	[SETTING_NETWORK] =
		TEXT("NUDAPL_NETWORK", "auto",
		     "interfaces, patterns and subnets to take the address from; ! excludes one"),
	[SETTING_SHM_DIR] =
		TEXT("NUDAPL_SHM_DIR", "shm",
		     "directory in which peers meet, whatever their user or network namespace"),
	[SETTING_RUN_MARK] =
		TEXT("NUDAPL_RUN_MARK", "all",
		     "set by datrun: the file in which a process notes its first connection"),
	[SETTING_FI_ADAPTER] = TEXT("FI_DAT_ADAPTER", "libfabric",
				    "the one adapter that the libfabric provider offers"),
	[SETTING_FI_CONNECT_TIMEOUT] = NUMBER(
		"FI_DAT_CONNECT_TIMEOUT", "libfabric", 30, 1, INT32_MAX,
		"seconds for which a peer may refuse or be unreachable before sends to it fail"),
	[SETTING_FI_LINGER] =
		NUMBER("FI_DAT_LINGER", "libfabric", 3600, 1, INT32_MAX,
		       "seconds that closing waits for a living peer to take what was sent to it"),
	[SETTING_TCP_KEY_FILE] =
		TEXT("NUDAPL_TCP_KEY_FILE", "tcp",
		     "file with the job's key, which authenticates and encrypts every connection"),
	[SETTING_TCP_MULTIPATH] =
		NUMBER("NUDAPL_TCP_MULTIPATH", "tcp", -1, 0, 1,
		       "1 requests Multipath TCP for every connect; 0 never uses it"),
	[SETTING_TCP_BACKLOG] =
		NUMBER("NUDAPL_TCP_BACKLOG_MIB", "tcp", 64, 1, 4095,
		       "memory that an adapter keeps for sends that have found no receive"),
};

static const char *text_of(const struct setting *setting)
{
	const char *text = secure_getenv(setting->name);

	return text && *text ? text : NULL;
}

const char *setting_text(enum setting_id id)
{
	return text_of(&settings[id]);
}

int64_t setting_number(enum setting_id id)
{
	return setting_read(&settings[id]);
}

int64_t setting_read(const struct setting *setting)
{
	const char *text = text_of(setting);
	char *end;

	if (!text)
		return setting->fallback;
	errno = 0;
	const int64_t value = strtoll(text, &end, 0);
	if (!errno && !*end && value >= setting->min && value <= setting->max)
		return value;
	log_warn("ignoring %s=%s: expected a number from %" PRId64 " to %" PRId64, setting->name,
		 text, setting->min, setting->max);
	return setting->fallback;
}
