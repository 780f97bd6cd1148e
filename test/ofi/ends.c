#include "test/ofi/ends.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define WARMING_MESSAGES 40
#define WAIT_MILLISECONDS (WAIT_LIMIT / MILLISECOND)

static struct end ends[3];
struct end *const own = &ends[0], *const caller = &ends[1], *const callee = &ends[2];
uint8_t *far_bytes;
uint64_t far_key;

static pid_t peer;
static void (*peer_body)(void);

struct fi_info *usual_hints(enum fi_ep_type type)
{
	struct fi_info *hints = fi_allocinfo();

	CHECK(hints);
	hints->caps = FI_MSG | FI_RMA | (type == FI_EP_RDM ? FI_TAGGED : 0);
	hints->mode = FI_RX_CQ_DATA;
	hints->ep_attr->type = type;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
				      (type == FI_EP_MSG ? FI_MR_LOCAL : 0);
	hints->fabric_attr->prov_name = strdup(type == FI_EP_RDM ? "dat;ofi_rxm" : "dat");
	return hints;
}

static uint8_t *map_memory(void)
{
	void *bytes =
		mmap(NULL, END_MEMORY, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(bytes != MAP_FAILED);
	return bytes;
}

static void open_end(struct end *end, enum fi_ep_type type, uint64_t flags)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD };
	struct fi_info *hints;

	/* So that whatever is used after it has been freed is spoilt. */
	mallopt(M_PERTURB, 0x5a);
	FINE(setenv("FI_DAT_ADAPTER", adapter->name, 1));
	hints = usual_hints(type);
	FINE(fi_getinfo(API_VERSION, NULL, NULL, flags, hints, &end->info));
	fi_freeinfo(hints);
	FINE(fi_fabric(end->info->fabric_attr, &end->fabric, NULL));
	FINE(fi_domain(end->fabric, end->info, &end->domain, NULL));
	FINE(fi_cq_open(end->domain, &cq_attr, &end->cq, NULL));
	FINE(fi_mr_reg(end->domain, end->bytes, END_MEMORY,
		       FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
		       0, 0, &end->mr, NULL));
	end->desc = fi_mr_desc(end->mr);
}

#define CLOSE(object)                                                                              \
	do {                                                                                       \
		if (object)                                                                        \
			FINE(fi_close(&(object)->fid));                                            \
		(object) = NULL;                                                                   \
	} while (0)

void close_end(struct end *end)
{
	CLOSE(end->ep);
	CLOSE(end->pep);
	CLOSE(end->mr);
	CLOSE(end->av);
	CLOSE(end->cq);
	CLOSE(end->domain);
	CLOSE(end->eq);
	CLOSE(end->fabric);
	fi_freeinfo(end->info);
	end->info = NULL;
}

void open_rdm(void)
{
	struct {
		struct sockaddr_in6 address;
		uint64_t key;
	} mine = { 0 }, theirs;
	size_t size = sizeof(mine.address);
	fi_addr_t address;

	open_end(own, FI_EP_RDM, 0);
	FINE(fi_av_open(own->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &own->av, NULL));
	FINE(fi_endpoint(own->domain, own->info, &own->ep, NULL));
	FINE(fi_ep_bind(own->ep, &own->av->fid, 0));
	FINE(fi_ep_bind(own->ep, &own->cq->fid, FI_TRANSMIT | FI_RECV));
	FINE(fi_enable(own->ep));
	FINE(fi_getname(&own->ep->fid, &mine.address, &size));
	mine.key = fi_mr_key(own->mr);
	tell(&mine, sizeof(mine));
	hear(&theirs, sizeof(theirs));
	EQUAL(fi_av_insert(own->av, &theirs.address, 1, &address, 0, NULL), 1);
	FINE(address);
	far_key = theirs.key;
}

void start_rdm_peer(void (*body)(void))
{
	uint8_t *const memory[] = { map_memory(), map_memory() };
	int sockets[2];

	FINE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets));
	peer = fork();
	CHECK(peer >= 0);
	close(sockets[!peer]);
	use_channel(sockets[!!peer]);
	own->bytes = memory[!peer];
	far_bytes = memory[!!peer];
	open_rdm();
	if (peer)
		return;
	body();
	close_end(own);
	_exit(0);
}

static void warm_up(void)
{
	for (size_t n = 0; n < WARMING_MESSAGES; n++) {
		if (n % 2 == !peer)
			inject_message(n, SMALL);
		else
			receive_message(n, SMALL);
	}
	for (int i = 0; i < 1000; i++)
		fi_cq_read(own->cq, NULL, 0);
}

static void warm_up_and_go_on(void)
{
	warm_up();
	peer_body();
}

void connect_rdm_peer(void (*body)(void))
{
	peer_body = body;
	start_rdm_peer(warm_up_and_go_on);
	warm_up();
}

void end_rdm_peer(void)
{
	int status;

	close_end(own);
	EQUAL(waitpid(peer, &status, 0), peer);
	FINE(status);
}

void kill_rdm_peer(void)
{
	FINE(kill(peer, SIGKILL));
	EQUAL(waitpid(peer, NULL, 0), peer);
}

bool is_posted(ssize_t result)
{
	if (result == -FI_EAGAIN)
		fi_cq_read(own->cq, NULL, 0);
	else
		FINE(result);
	return !result;
}

void inject_message(size_t n, size_t size)
{
	fill(own->bytes, size, n);
	POST(fi_tinject(own->ep, own->bytes, size, 0, n));
	blank(own->bytes, size);
}

void receive_message(size_t n, size_t size)
{
	check_context("message %zu", n);
	blank(own->bytes, size);
	POST(fi_trecv(own->ep, own->bytes, size, NULL, FI_ADDR_UNSPEC, n, 0, own));
	EQUAL(expect_entry(own, own).len, size);
	CHECK(holds(own->bytes, size, n));
}

void open_ends(uint64_t getinfo_flags)
{
	for (struct end *end = caller; end <= callee; end++) {
		end->bytes = map_memory();
		open_end(end, FI_EP_MSG, getinfo_flags);
		FINE(fi_eq_open(end->fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_UNSPEC },
				&end->eq, NULL));
	}
	FINE(fi_passive_ep(callee->fabric, callee->info, &callee->pep, NULL));
	FINE(fi_pep_bind(callee->pep, &callee->eq->fid, 0));
	FINE(fi_listen(callee->pep));
}

void open_ep(struct end *end, struct fi_info *info, uint64_t flags, struct fid_ep *srx)
{
	FINE(fi_endpoint(end->domain, info, &end->ep, end));
	FINE(fi_ep_bind(end->ep, &end->eq->fid, 0));
	FINE(fi_ep_bind(end->ep, &end->cq->fid, FI_TRANSMIT | FI_RECV | flags));
	if (srx)
		FINE(fi_ep_bind(end->ep, &srx->fid, 0));
	FINE(fi_enable(end->ep));
}

void call(const void *data, size_t size)
{
	struct sockaddr_in6 address;
	size_t address_size = sizeof(address);

	FINE(fi_getname(&callee->pep->fid, &address, &address_size));
	FINE(fi_connect(caller->ep, &address, data, size));
}

struct connection_event expect_eq_event(const struct end *end, uint32_t event)
{
	struct connection_event out;
	struct fi_eq_cm_entry *entry = allocate(sizeof(*entry) + sizeof(out.data));
	uint32_t got;
	const ssize_t size = fi_eq_sread(end->eq, &got, entry, sizeof(*entry) + sizeof(out.data),
					 WAIT_MILLISECONDS, 0);

	CHECK(size >= (ssize_t)sizeof(*entry));
	EQUAL(got, event);
	out = (struct connection_event){
		entry->fid, entry->info, (size_t)size - sizeof(*entry), { 0 }
	};
	memcpy(out.data, entry->data, out.size);
	return out;
}

void join_ends(struct fid_ep *srx)
{
	call(NULL, 0);

	struct fi_info *request = expect_eq_event(callee, FI_CONNREQ).info;
	open_ep(callee, request, 0, srx);
	fi_freeinfo(request);
	FINE(fi_accept(callee->ep, NULL, 0));
	CHECK(expect_eq_event(caller, FI_CONNECTED).fid == &caller->ep->fid);
	CHECK(expect_eq_event(callee, FI_CONNECTED).fid == &callee->ep->fid);
}

void connect_ends(uint64_t getinfo_flags)
{
	open_ends(getinfo_flags);
	open_ep(caller, caller->info, 0, NULL);
	join_ends(NULL);
}

struct fi_cq_tagged_entry expect_entry(const struct end *end, void *context)
{
	struct fi_cq_tagged_entry entry;
	ssize_t count;

	EVENTUALLY((count = fi_cq_read(end->cq, &entry, 1)) != -FI_EAGAIN);
	EQUAL(count, 1);
	CHECK(entry.op_context == context);
	return entry;
}

struct fi_cq_err_entry expect_error_entry(const struct end *end)
{
	struct fi_cq_tagged_entry entry;
	struct fi_cq_err_entry error = { 0 };
	ssize_t count;

	EVENTUALLY((count = fi_cq_read(end->cq, &entry, 1)) != -FI_EAGAIN);
	EQUAL(count, -FI_EAVAIL);
	EQUAL(fi_cq_read(end->cq, &entry, 1), -FI_EAVAIL);
	EQUAL(fi_cq_readerr(end->cq, &error, 0), 1);
	return error;
}

void expect_no_entry(const struct end *end)
{
	struct fi_cq_tagged_entry entry;

	nap(MOMENT);
	EQUAL(fi_cq_read(end->cq, &entry, 1), -FI_EAGAIN);
}
