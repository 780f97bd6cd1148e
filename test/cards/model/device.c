/* Opening a device, what it says of itself, and its events. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/cards/model/model.h"

struct card card;
atomic_bool model_is_on_iwarp;
pthread_mutex_t model_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static struct list models = { &models, &models };
static int (*real_query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *, size_t);

_Noreturn void model_crash(const char *why)
{
	fprintf(stderr, "card: %s\n", why);
	abort();
}

struct model *model_of(const struct ibv_context *context)
{
	struct model *found = NULL;

	pthread_mutex_lock(&model_mutex);
	list_for_each (node, &models) {
		if (container_of(node, struct model, node)->context == context)
			found = container_of(node, struct model, node);
	}
	pthread_mutex_unlock(&model_mutex);
	return found;
}

bool model_takes_hold(enum card_call call)
{
	if (!atomic_compare_exchange_strong(&card.hold, &call, card.holds_all ? call : CALL_NONE))
		return false;
	card.holding = true;
	return true;
}

void model_may_hold(enum card_call call)
{
	if (!model_takes_hold(call))
		return;
	card.held++;
	while (card.holding)
		usleep(1000);
}

static void lock(void)
{
	pthread_mutex_lock(&model_mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&model_mutex);
}

static void in_child(void)
{
	model_mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	while (!list_empty(&models))
		close(container_of(list_pop(&models), struct model, node)->raised_fd);
}

__attribute__((constructor)) static void guard_against_fork(void)
{
	pthread_atfork(lock, unlock, in_child);
}

static void take_port(struct model *model)
{
	model->port = card.port;
	if (!model->port.lid)
		model->port.lid = CARD_LID;
	if (!model->port.pkeys[0])
		model->port.pkeys[0] = 0xffff;
	if (!model->port.versions)
		model->port.versions = model->personality->versions;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
		      size_t size)
{
	const int error = real_query_port(context, port, attr, size);

	if (!error && context->device->transport_type == IBV_TRANSPORT_IB)
		port_describe(model_of(context), attr);
	return error;
}

/* Whoever watches a device's events is woken for the model's too. */
int epoll_ctl(int epfd, int op, int fd, struct epoll_event *event)
{
	lock();
	list_for_each (node, &models) {
		const struct model *model = container_of(node, struct model, node);

		if (model->context->async_fd == fd)
			syscall(SYS_epoll_ctl, epfd, op, model->raised_fd, event);
	}
	unlock();
	return (int)syscall(SYS_epoll_ctl, epfd, op, fd, event);
}

static bool is_in_librdmacm(const void *address)
{
	Dl_info info;

	return dladdr(address, &info) && strstr(info.dli_fname, "librdmacm");
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = REAL(ibv_open_device)(device);

	if (!context || is_in_librdmacm(__builtin_return_address(0)))
		return context;

	struct model *model = malloc(sizeof(*model));
	if (!model)
		model_crash("out of memory");
	*model = (struct model){ .context = context,
				 .personality = personality_chosen(),
				 .driver = context->ops,
				 .raised_fd =
					 eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE) };
	if (model->raised_fd < 0) {
		free(model);
		REAL(ibv_close_device)(context);
		errno = EMFILE;
		return NULL;
	}
	model_is_on_iwarp = device->transport_type == IBV_TRANSPORT_IWARP;
	take_port(model);
	list_init(&model->qps);
	list_init(&model->handles);
	list_init(&model->srqs);
	queues_install(&context->ops);
	context->num_comp_vectors = CARD_VECTORS;
	lock();
	real_query_port = verbs_get_ctx(context)->query_port;
	verbs_get_ctx(context)->query_port = query_port;
	list_append(&models, &model->node);
	unlock();
	return context;
}

int ibv_close_device(struct ibv_context *context)
{
	struct model *model = model_of(context);

	if (model) {
		lock();
		list_remove(&model->node);
		unlock();
		close(model->raised_fd);
		free(model);
	}
	return REAL(ibv_close_device)(context);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	const int error = REAL(ibv_query_device)(context, device_attr);
	const struct model *model = model_of(context);
	struct ibv_device_attr *attr = device_attr;

	if (error || !model)
		return error;

	const struct personality *own = model->personality;
	attr->vendor_id = own->vendor;
	attr->max_qp_wr = MIN(attr->max_qp_wr, own->depth);
	attr->max_sge = MIN(attr->max_sge, own->segments);
	attr->max_srq_sge = MIN(attr->max_srq_sge, own->srq_segments);
	attr->max_sge_rd = MIN(attr->max_sge_rd, own->read_segments);
	attr->max_qp_rd_atom = MIN(attr->max_qp_rd_atom, own->reads);
	attr->max_qp_init_rd_atom = MIN(attr->max_qp_init_rd_atom, own->reads);
	attr->max_pkeys = is_infiniband(model) ? CARD_PKEYS : 1;
	attr->device_cap_flags &= ~IBV_DEVICE_SRQ_RESIZE;
	if (has_habit(model, NO_SRQ))
		attr->max_srq = 0;
	if (has_habit(model, NO_ATOMICS))
		attr->atomic_cap = IBV_ATOMIC_NONE;
	if (has_habit(model, NO_TOTAL_OF_READS))
		attr->max_res_rd_atom = 0;
	return 0;
}

void model_raise(struct model *model, struct ibv_async_event event)
{
	lock();
	if (model->raised_count < EVENTS_MAX) {
		model->raised[model->raised_count++] = event;
		eventfd_write(model->raised_fd, 1);
	}
	unlock();
}

static void change_port(struct model *model, enum ibv_event_type type)
{
	take_port(model);
	list_for_each (node, &model->qps)
		fabric_publish(model, container_of(node, struct model_qp, node));
	model_raise(model, (struct ibv_async_event){ .element.port_num = 1, .event_type = type });
}

void card_port_event(enum ibv_event_type type)
{
	lock();
	list_for_each (node, &models)
		change_port(container_of(node, struct model, node), type);
	unlock();
}

static bool take_raised(struct model *model, struct ibv_async_event *event)
{
	eventfd_t one;

	lock();

	const bool any = eventfd_read(model->raised_fd, &one) == 0;
	if (any) {
		*event = model->raised[0];
		memmove(model->raised, model->raised + 1, --model->raised_count * sizeof(*event));
	}
	unlock();
	return any;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	struct model *model = model_of(context);
	int result;

	if (model && take_raised(model, event))
		return 0;
	while ((result = REAL(ibv_get_async_event)(context, event)) == 0 &&
	       event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED &&
	       has_habit(model, NO_LAST_RECEIVE_EVENT))
		REAL(ibv_ack_async_event)(event);
	card.vain_event_reads += result != 0;
	return result;
}

/* The software devices raise no such event, so the kernel has not counted this one. */
void ibv_ack_async_event(struct ibv_async_event *event)
{
	if (event->event_type != IBV_EVENT_SRQ_ERR)
		REAL(ibv_ack_async_event)(event);
}
