/* Operations come in registered blocks, so that a header or injected bytes can be sent from them.
 */
#include <dapl/kit/heap.h>

#include "ofi/ofi.h"

#define BLOCK_OPS 64

struct block {
	struct op ops[BLOCK_OPS];
	struct list node;
	DAT_LMR_HANDLE lmr;
};

/* For an inject that is longer than an operation has room for. */
struct bounce {
	DAT_LMR_HANDLE lmr;
	uint8_t bytes[];
};

void pool_init(struct pool *pool, struct domain *domain, bool shared)
{
	guard_init(&pool->guard, shared);
	pool->domain = domain;
	list_init(&pool->blocks);
}

void pool_close(struct pool *pool)
{
	list_for_each (node, &pool->blocks) {
		struct block *block = container_of(node, struct block, node);

		dat_lmr_free(block->lmr);
		free(block);
	}
	pthread_mutex_destroy(&pool->guard.mutex);
}

/* Returns the first of the new operations. The others are free. */
static struct op *add_block(struct pool *pool)
{
	struct block *block = heap_lines_zeroed(sizeof(*block));
	DAT_LMR_CONTEXT key;

	if (!block || domain_register(pool->domain, block->ops, sizeof(block->ops),
				      DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
				      &block->lmr, &key, NULL)) {
		free(block);
		return NULL;
	}
	guard_enter(&pool->guard);
	list_append(&pool->blocks, &block->node);
	guard_leave(&pool->guard);
	for (size_t i = BLOCK_OPS; i--;) {
		block->ops[i].pool = pool;
		block->ops[i].key = key;
		if (i)
			op_free(&block->ops[i]);
	}
	return block->ops;
}

struct op *pool_take_slowly(struct pool *pool, struct cq *cq)
{
	if (cq)
		cq_collect(cq);

	struct op *op = pool_pop(pool);
	return op ? op : add_block(pool);
}

void pool_reclaim(struct pool *pool, const struct ep *ep)
{
	guard_enter(&pool->guard);
	list_for_each (node, &pool->blocks) {
		struct op *ops = container_of(node, struct block, node)->ops;

		for (struct op *op = ops; op < ops + BLOCK_OPS; op++) {
			if (load_relaxed(&op->ep) == ep)
				pool_push(pool, op);
		}
	}
	guard_leave(&pool->guard);
}

void *op_bounce(struct op *op, size_t size, DAT_LMR_TRIPLET *segment)
{
	struct bounce *bounce = heap_array(NULL, 1, sizeof(*bounce) + size);
	DAT_LMR_CONTEXT key;

	if (!bounce || domain_register(op->pool->domain, bounce->bytes, size,
				       DAT_MEM_PRIV_LOCAL_READ_FLAG, &bounce->lmr, &key, NULL)) {
		free(bounce);
		return NULL;
	}
	op->bounce = bounce;
	*segment = segment_of(bounce->bytes, size, key);
	return bounce->bytes;
}

void op_end_bounce(struct op *op)
{
	dat_lmr_free(op->bounce->lmr);
	free(op->bounce);
	op->bounce = NULL;
}
