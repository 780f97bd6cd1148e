/* What the parts of the model share. */
#ifndef TEST_CARDS_MODEL_H
#define TEST_CARDS_MODEL_H

#include <dlfcn.h>
#include <pthread.h>

#include <dapl/kit/list.h>

#include "test/cards/model/card.h"
#include "test/common/next.h"

#define REAL(function) ((__typeof__(&(function)))dlvsym(RTLD_NEXT, #function, "IBVERBS_1.1"))

#define QP_NUMBERS (1U << 20)
#define EVENTS_MAX 64

enum habit {
	READS_FIRST_SEGMENT = 1 << 0, /* of an empty write, read or receive */
	READ_READS_FIRST_SEGMENT = 1 << 1,
	FAILED_RESIZE_UNMAPS = 1 << 2,
	ERROR_NAMES_OLDEST = 1 << 3, /* request that no entry has retired */
	KEY_0_BREAKS = 1 << 4,
	FENCES_SENDS_ONLY = 1 << 5,
	STOPPED_QP_REFUSES = 1 << 6,	  /* with -EIO, once the program knows that state */
	CLOSED_QP_REFUSES = 1 << 7,	  /* with -EINVAL, and is said to be in INIT */
	FLUSHES_ONLY_EMPTY_RING = 1 << 8, /* for a post to a stopped QP */
	NO_LAST_RECEIVE_EVENT = 1 << 9,
	EMPTY_SRQ_IS_ERROR = 1 << 10,
	SEND_QUEUE_IN_BYTES = 1 << 11,
	NO_DATAGRAMS = 1 << 12,
	NO_WINDOWS = 1 << 13, /* whatever the kernel's driver claims */
	NO_RESIZE = 1 << 14,
	NO_SRQ = 1 << 15,
	NO_ATOMICS = 1 << 16,
	NO_TOTAL_OF_READS = 1 << 17,
};

struct personality {
	const char *name;
	uint32_t vendor;
	unsigned int habits;
	unsigned int versions; /* of RoCE; 0 on InfiniBand */
	int depth, segments, srq_segments, read_segments, reads;
	uint32_t max_inline;
};

/* An open device. Those that librdmacm opens for itself have none, and are left as they are. */
struct model {
	struct list node;
	struct ibv_context *context;
	const struct personality *personality;
	struct card_port port;
	struct ibv_context_ops driver;
	int raised_fd;
	struct ibv_async_event raised[EVENTS_MAX];
	unsigned int raised_count;
	struct ibv_cq *unmapped;
	struct list qps, handles, srqs;
};

struct model_qp {
	struct list node;
	struct ibv_qp *verbs;
	uint16_t pkey_index;
	bool used, stopped;
	/* The requests that no entry has retired. */
	uint32_t depth, first, count;
	uint64_t ids[];
};

/* Guards all of the above, and is never held over a real call that can block. */
extern pthread_mutex_t model_mutex;

/* personalities.c */

const struct personality *personality_chosen(void);

/* device.c */

extern atomic_bool model_is_on_iwarp;

struct model *model_of(const struct ibv_context *context);
_Noreturn void model_crash(const char *why);
void model_raise(struct model *model, struct ibv_async_event event);
/* Whether this is the call to hold. */
bool model_takes_hold(enum card_call call);
void model_may_hold(enum card_call call);

static inline bool has_habit(const struct model *model, enum habit habit)
{
	return model && (model->personality->habits & habit);
}

/* queues.c */

void queues_install(struct ibv_context_ops *ops);
struct model_qp *model_qp_of(uint32_t number);

/* fabric.c */

bool is_infiniband(const struct model *model);
union ibv_gid gid_of_lid(uint16_t lid);
void port_describe(const struct model *model, struct ibv_port_attr *attr);
/* The index in the model's table of the real device's GID. */
uint8_t gid_index_shown(const struct model *model, uint8_t real_index);
/* Tells the other processes which port the QP is on. */
void fabric_publish(const struct model *model, const struct model_qp *qp);
/* Turns a path into one on the real device. Returns an errno. */
int fabric_resolve(const struct model *model, struct ibv_ah_attr *path);
/* The QP that packets on this path reach: the one that is meant, or one that does not exist. */
uint32_t fabric_route(const struct model *model, const struct model_qp *from,
		      const struct ibv_ah_attr *path, uint32_t to);
struct ibv_ah_attr fabric_path_of(struct model *model, const struct ibv_ah *handle);

#endif
