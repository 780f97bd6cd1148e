/* librdmacm: the paths that the kernel finds are given in the terms of the model's port. */
#include <errno.h>
#include <rdma/rdma_cma.h>

#include "test/cards/model/model.h"

static struct model usual_port(void)
{
	const struct personality *personality = personality_chosen();

	return (struct model){ .personality = personality,
			       .port = { .versions = personality->versions } };
}

static bool is_modelled(const struct rdma_cm_id *id)
{
	return id->verbs && id->verbs->device->transport_type == IBV_TRANSPORT_IB;
}

static void translate(struct ibv_ah_attr *path)
{
	const struct model port = usual_port();

	if (is_infiniband(&port))
		*path = (struct ibv_ah_attr){ .dlid = CARD_LID, .port_num = 1 };
	else
		path->grh.sgid_index = gid_index_shown(&port, path->grh.sgid_index);
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
	const int result = NEXT(rdma_init_qp_attr)(id, qp_attr, qp_attr_mask);

	/* librdmacm's own QPs are on a device that is not modelled. */
	if (!result && is_modelled(id) && !id->qp && (*qp_attr_mask & IBV_QP_AV))
		translate(&qp_attr->ah_attr);
	return result;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	const int result = NEXT(rdma_get_cm_event)(channel, event);
	const struct model port = usual_port();

	if (!result && is_infiniband(&port) && (*event)->id->ps == RDMA_PS_UDP &&
	    (*event)->event == RDMA_CM_EVENT_ESTABLISHED) {
		translate(&(*event)->param.ud.ah_attr);
		(*event)->id->route.addr.addr.ibaddr.dgid = gid_of_lid(CARD_LID);
	}
	return result;
}

/* To librdmacm an address that is not on IPoIB has no device. */
int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	if (card.port.lacks_ipoib) {
		errno = ENODEV;
		return -1;
	}

	const int result = NEXT(rdma_bind_addr)(id, addr);
	/* The kernel takes it from IPoIB's broadcast address. */
	if (!result && is_modelled(id))
		id->route.addr.addr.ibaddr.pkey = 0xffff;
	return result;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	if (id->ps == RDMA_PS_TCP)
		model_may_hold(CALL_CONNECT);
	return NEXT(rdma_connect)(id, conn_param);
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	if (id->ps == RDMA_PS_TCP)
		model_may_hold(CALL_ACCEPT);
	return NEXT(rdma_accept)(id, conn_param);
}

static struct rdma_cm_id *_Atomic unready, *_Atomic notified;

int rdma_establish(struct rdma_cm_id *id)
{
	if (!card.delays_ready)
		return NEXT(rdma_establish)(id);
	unready = id;
	return 0;
}

void card_send_ready(void)
{
	card.delays_ready = false;
	if (rdma_establish(unready) != 0)
		model_crash("the last handshake message cannot be sent");
}

int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
	notified = id;
	return NEXT(rdma_notify)(id, event);
}

/* Linux loses this race only now and then. */
int rdma_disconnect(struct rdma_cm_id *id)
{
	if (id == notified)
		model_crash(
			"a disconnect overtakes rdma_notify, so rdma_destroy_id takes a minute");
	return NEXT(rdma_disconnect)(id);
}
