/* What the providers without a device have in common, beyond placing bytes. */
#ifndef DAPL_KIT_SOFT_H
#define DAPL_KIT_SOFT_H

#include <dapl/provider.h>

#define SOFT_FEATURES                                                                              \
	(DAPL_FEATURE_ATOMICS | DAPL_FEATURE_IMMEDIATE | DAPL_FEATURE_SRQ |                        \
	 DAPL_FEATURE_SRQ_GROWS | DAPL_FEATURE_ZONE_WINDOWS | DAPL_FEATURE_EP_WINDOWS |            \
	 DAPL_FEATURE_ZERO_BASED | DAPL_FEATURE_EXACT_PRIVATE_DATA | DAPL_FEATURE_SEND_WAITS)

/* What a receive has to complete with if it cannot take a message of `length` bytes; or success. */
static inline DAT_DTO_COMPLETION_STATUS receive_status(const struct dapl_ep *ep,
						       struct dapl_work *receive, uint64_t length)
{
	if (length > receive->length)
		return DAT_DTO_ERR_LOCAL_LENGTH;
	return dapl_work_valid(ep, receive) ? DAT_DTO_SUCCESS : DAT_DTO_ERR_LOCAL_PROTECTION;
}

/* Either allows an atomic. */
#define SOFT_ATOMIC_RIGHTS (DAT_IB_MEM_PRIV_REMOTE_ATOMIC | DAT_MEM_PRIV_REMOTE_WRITE_FLAG)

/* The word that a peer's atomic may work on, or NULL. */
_Atomic uint64_t *soft_atomic_target(const struct dapl_ep *ep, uint32_t key, uint64_t address);

/*
 * Consumers pass adapter addresses between hosts, and one that several hosts have would lead each
 * to itself. So an IPv4 address can carry a mark in sin_zero: its host, and a check value. A host
 * is a network namespace until the next boot, and 0 stands for an unknown one.
 */
uint32_t host_identity(void);
/* The same for all of a machine's namespaces together. */
uint32_t machine_identity(void);
void address_mark(union dapl_address *address, uint32_t host);
uint32_t address_marked_host(const union dapl_address *address);

static inline bool hosts_differ(uint32_t one, uint32_t other)
{
	return one && other && one != other;
}

/* 127.0.0.1, with this host's mark. */
void host_loopback_address(union dapl_address *address);
/* One without a mark was typed, and stands for whoever listens on this host. */
bool address_is_typed_loopback(const union dapl_address *address);
/* Whether both have a mark, and the two differ. */
bool host_is_other(const union dapl_address *own, const union dapl_address *address);

#endif
