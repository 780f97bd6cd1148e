/* What the libfabric provider's cases are written with. All of it asserts its own success. */
#ifndef TEST_OFI_ENDS_H
#define TEST_OFI_ENDS_H

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "tools/datcheck/fixture.h"

#define API_VERSION FI_VERSION(1, 9)
#define END_MEMORY (2 * 1024 * 1024)
/* The flag with which rxm asks for a provider. */
#define AS_RXM (UINT64_C(1) << 59)

#define FINE(call) EQUAL(call, 0)

/* An endpoint and all that it needs. */
struct end {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_av *av;
	struct fid_pep *pep;
	struct fid_ep *ep;
	struct fid_mr *mr;
	uint8_t *bytes; /* END_MEMORY of them, which forked processes share */
	void *desc;
};

/* ---- Under rxm, as an MPI uses it. The peer is a forked process, and its address is 0. */

/* Returns in the case once `body` runs in the peer. Both have `own` open, and are not connected. */
void start_rdm_peer(void (*body)(void));
/* The same, and they have exchanged enough messages for their adapters to count as polled. */
void connect_rdm_peer(void (*body)(void));
void end_rdm_peer(void);
void kill_rdm_peer(void);
/* Opens `own`, and exchanges addresses with the other process. */
void open_rdm(void);
extern struct end *const own;
/* The other process's `bytes`, and its key for them. */
extern uint8_t *far_bytes;
extern uint64_t far_key;

/* Makes progress if a post has given -FI_EAGAIN. Returns whether it has not. */
bool is_posted(ssize_t result);
#define POST(call) EVENTUALLY(is_posted(call))

/* Message n has tag n and pattern n. */
void inject_message(size_t n, size_t size);
void receive_message(size_t n, size_t size);

/* ---- Connected endpoints, both in the case's process. */

extern struct end *const caller, *const callee;

struct fi_info *usual_hints(enum fi_ep_type type);
/* Opens both, with no endpoints. The callee listens. */
void open_ends(uint64_t getinfo_flags);
/* With the CQ bound by these flags beside the usual, and to a shared context unless that is null.
 */
void open_ep(struct end *end, struct fi_info *info, uint64_t flags, struct fid_ep *srx);
void call(const void *data, size_t size);
/* Connects the caller's endpoint to a new one of the callee's. */
void join_ends(struct fid_ep *srx);
void connect_ends(uint64_t getinfo_flags);

struct connection_event {
	struct fid *fid;
	struct fi_info *info;
	size_t size;
	uint8_t data[256];
};

struct connection_event expect_eq_event(const struct end *end, uint32_t event);

/* ---- For both. */

struct fi_cq_tagged_entry expect_entry(const struct end *end, void *context);
struct fi_cq_err_entry expect_error_entry(const struct end *end);
void expect_no_entry(const struct end *end);
/* Closes whatever is open. */
void close_end(struct end *end);

/* ---- between.c: what the provider asks of DAT, and is told. */

extern atomic_int evds_with_a_cno, registrations;
/* If set, adapters say that this named attribute is false. */
extern const char *denied_attribute;
/* If set, they say that this is their longest RDMA operation. */
extern DAT_SEG_LENGTH rdma_limit;

#endif
