/*
 * Ports, and where packets go. Every port is on the one real device, so a file that all processes
 * map says which port each QP belongs to. What a real fabric would drop goes to no QP at all.
 */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/cards/model/model.h"

#define FABRIC_FILE "/dev/shm/card-fabric"
#define NO_SUCH_QP 0xfffff0
#define FULL_MEMBER 0x8000
#define REAL_GIDS 8
#define ARP_TIMEOUT_US 100000 /* a tenth of the kernel's */

struct station {
	uint16_t lid, pkey;
	uint8_t versions;
	bool needs_grh;
};

struct handle {
	struct list node;
	const struct ibv_ah *verbs;
	struct ibv_ah_attr path;
};

static struct station *stations; /* by QP number */
static _Thread_local bool in_driver;

__attribute__((constructor)) static void map_stations(void)
{
	const size_t size = QP_NUMBERS * sizeof(*stations);
	const int fd = open(FABRIC_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	stations = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (stations == MAP_FAILED || ftruncate(fd, (off_t)size) != 0)
		model_crash("cannot map " FABRIC_FILE);
	close(fd);
}

bool is_infiniband(const struct model *model)
{
	return model && !model->personality->versions;
}

union ibv_gid gid_of_lid(uint16_t lid)
{
	return (union ibv_gid){ .global = { htobe64(UINT64_C(0xfe80) << 48),
					    htobe64(UINT64_C(0x0002c90300000000) + lid) } };
}

static unsigned int entries_per_address(const struct model *model)
{
	return model->port.versions == (ROCE_V1 | ROCE_V2) ? 2 : 1;
}

void port_describe(const struct model *model, struct ibv_port_attr *attr)
{
	attr->gid_tbl_len = 2 * REAL_GIDS + (int)model->port.gaps;
	if (!is_infiniband(model))
		return;
	attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
	attr->lid = model->port.lid;
	attr->sm_lid = 1;
	attr->pkey_tbl_len = CARD_PKEYS;
	attr->flags = model->port.needs_grh ? IBV_QPF_GRH_REQUIRED : 0;
}

uint8_t gid_index_shown(const struct model *model, uint8_t real_index)
{
	return (uint8_t)((real_index + 1) * entries_per_address(model) - 1 +
			 (real_index ? model->port.gaps : 0));
}

static bool real_entry(const struct model *model, uint32_t index, struct ibv_gid_entry *entry)
{
	return index < REAL_GIDS &&
	       NEXT(_ibv_query_gid_ex)(model->context, 1, index, entry, 0, sizeof(*entry)) == 0;
}

/* As in Linux, each address has an entry for each version, with version 1 first. */
static bool look_up(const struct model *model, uint32_t index, struct ibv_gid_entry *entry,
		    uint32_t *real_index)
{
	const unsigned int each = entries_per_address(model);
	const uint32_t place = index < each ? index : index - model->port.gaps;

	if (is_infiniband(model)) {
		*entry = (struct ibv_gid_entry){ .gid = gid_of_lid(model->port.lid),
						 .port_num = 1,
						 .gid_type = IBV_GID_TYPE_IB };
		return index == 0;
	}
	*real_index = place / each;
	if ((index >= each && index < each + model->port.gaps) ||
	    (*real_index && model->port.link_local_only) || !real_entry(model, *real_index, entry))
		return false;
	entry->gid_index = index;
	if ((model->port.versions & ROCE_V1) && place % each == 0)
		entry->gid_type = IBV_GID_TYPE_ROCE_V1;
	return true;
}

static struct model *addressed_model(const struct ibv_context *context)
{
	return in_driver || context->device->transport_type != IBV_TRANSPORT_IB ? NULL
										: model_of(context);
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
	const struct model *model = addressed_model(context);
	struct ibv_gid_entry entry;
	uint32_t unused;

	if (!model)
		return REAL(ibv_query_gid)(context, port_num, index, gid);
	*gid = look_up(model, (uint32_t)index, &entry, &unused) ? entry.gid : (union ibv_gid){ 0 };
	return 0;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): libibverbs's name */
ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			     size_t max_entries, uint32_t flags, size_t entry_size)
{
	const struct model *model = addressed_model(context);
	size_t count = 0;
	uint32_t unused;

	if (!model)
		return NEXT(_ibv_query_gid_table)(context, entries, max_entries, flags, entry_size);
	for (uint32_t index = 0; index < max_entries; index++)
		count += look_up(model, index, &entries[count], &unused);
	return (ssize_t)count;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	const struct model *model = model_of(context);

	if (!is_infiniband(model))
		return REAL(ibv_query_pkey)(context, port_num, index, pkey);
	if (index < 0 || index >= CARD_PKEYS)
		return -1;
	*pkey = htobe16(model->port.pkeys[index]);
	return 0;
}

void fabric_publish(const struct model *model, const struct model_qp *qp)
{
	stations[qp->verbs->qp_num % QP_NUMBERS] =
		(struct station){ model->port.lid, model->port.pkeys[qp->pkey_index],
				  (uint8_t)model->port.versions, model->port.needs_grh };
}

static int loop_back(const struct model *model, struct ibv_ah_attr *path)
{
	struct ibv_gid_entry entry;

	for (uint8_t index = 0; index < REAL_GIDS; index++) {
		if (real_entry(model, index, &entry) &&
		    IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)entry.gid.raw)) {
			*path = (struct ibv_ah_attr){
				.grh = { .dgid = entry.gid, .sgid_index = index, .hop_limit = 1 },
				.is_global = 1,
				.port_num = 1
			};
			return 0;
		}
	}
	return ENETUNREACH;
}

int fabric_resolve(const struct model *model, struct ibv_ah_attr *path)
{
	struct ibv_gid_entry source;
	uint32_t real_index = 0;

	if (path->is_global ? !look_up(model, path->grh.sgid_index, &source, &real_index)
			    : !is_infiniband(model) || model->port.needs_grh)
		return EINVAL;
	model_may_hold(CALL_RESOLVE);
	if (is_infiniband(model))
		return loop_back(model, path);
	path->grh.sgid_index = (uint8_t)real_index;
	if (card.lost_arps <= 0 || card.lost_arps-- <= 0)
		return 0;
	usleep(ARP_TIMEOUT_US);
	return ETIMEDOUT;
}

static bool arrives(const struct model *model, uint16_t pkey, const struct ibv_ah_attr *path,
		    struct station to)
{
	const union ibv_gid gid = gid_of_lid(to.lid);
	struct ibv_gid_entry source;
	uint32_t unused;

	if (!is_infiniband(model))
		return look_up(model, path->grh.sgid_index, &source, &unused) &&
		       (to.versions &
			(source.gid_type == IBV_GID_TYPE_ROCE_V1 ? ROCE_V1 : ROCE_V2));
	return path->dlid == to.lid && (pkey | FULL_MEMBER) == (to.pkey | FULL_MEMBER) &&
	       ((pkey | to.pkey) & FULL_MEMBER) &&
	       (path->is_global ? memcmp(path->grh.dgid.raw, gid.raw, sizeof(gid.raw)) == 0
				: !to.needs_grh);
}

uint32_t fabric_route(const struct model *model, const struct model_qp *from,
		      const struct ibv_ah_attr *path, uint32_t to)
{
	if (arrives(model, model->port.pkeys[from->pkey_index], path, stations[to % QP_NUMBERS]))
		return to;
	card.lost_packets++;
	return NO_SUCH_QP;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct model *model = addressed_model(pd->context);
	struct ibv_ah_attr real = *attr;

	if (!model)
		return REAL(ibv_create_ah)(pd, attr);
	errno = has_habit(model, NO_DATAGRAMS) ? EOPNOTSUPP : fabric_resolve(model, &real);
	if (errno)
		return NULL;
	in_driver = true;

	struct ibv_ah *verbs = REAL(ibv_create_ah)(pd, &real);
	in_driver = false;
	if (!verbs)
		return NULL;

	struct handle *handle = malloc(sizeof(*handle));
	if (!handle)
		model_crash("out of memory");
	*handle = (struct handle){ .verbs = verbs, .path = *attr };
	pthread_mutex_lock(&model_mutex);
	list_append(&model->handles, &handle->node);
	pthread_mutex_unlock(&model_mutex);
	return verbs;
}

static struct handle *handle_of(struct model *model, const struct ibv_ah *verbs)
{
	list_for_each (node, &model->handles) {
		if (container_of(node, struct handle, node)->verbs == verbs)
			return container_of(node, struct handle, node);
	}
	model_crash("an address handle is used that does not exist");
}

struct ibv_ah_attr fabric_path_of(struct model *model, const struct ibv_ah *handle)
{
	return handle_of(model, handle)->path;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	struct model *model = addressed_model(ah->context);

	if (model) {
		pthread_mutex_lock(&model_mutex);

		struct handle *handle = handle_of(model, ah);
		list_remove(&handle->node);
		pthread_mutex_unlock(&model_mutex);
		free(handle);
	}
	return REAL(ibv_destroy_ah)(ah);
}
