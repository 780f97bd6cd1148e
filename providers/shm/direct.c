/*
 * Reaching into the peer's memory, with process_vm_writev or through a mapping of it.
 *
 * An access raises `busy`, and only then looks at the peer's state and keys. The peer withdraws a
 * key or closes the link, and only then looks at `busy`. So either the access does not happen, or
 * the peer waits for it. These checks stop bugs; a hostile process of the same user needs no key.
 */
#include <errno.h>

#include <dapl/kit/log.h>

#include "providers/shm/shm.h"

#define SPINS_BEFORE_SLEEP 2000

static inline void end_access(struct link *link)
{
	/* Pairs with the loads in direct_wait_for_peer(). */
	store_release(&link->mine->busy, ++link->busy);
}

static inline bool begin_access(struct link *link)
{
	atomic_store(&link->mine->busy, ++link->busy);
	return atomic_load(&link->theirs->state) < SHM_GONE;
}

void direct_wait_for_peer(const struct link *link)
{
	const uint32_t busy = atomic_load(&link->theirs->busy);

	for (unsigned int spins = 0; busy % 2 && load_acquire(&link->theirs->busy) == busy;
	     spins++) {
		if (spins < SPINS_BEFORE_SLEEP)
			cpu_relax();
		else if (peer_wait(link->peer))
			return;
	}
}

/* The peer's entry for a key, which stays as it is until the access ends; NULL if there is none. */
static inline const struct shm_key *pin(const struct link *link, uint32_t key)
{
	struct shm_key *entry = peer_key(link, key);

	if (unlikely(!atomic_load(&entry->touched)))
		atomic_store(&entry->touched, 1);
	return key && atomic_load(&entry->key) == key ? entry : NULL;
}

static inline bool covers(uint64_t size, uint64_t offset, uint64_t length)
{
	return offset <= size && length <= size - offset;
}

/* After a fault, errno is EFAULT. */
static bool cross_copy(struct link *link, bool to_peer, const struct iovec *local,
		       size_t local_count, const struct iovec *remote, size_t remote_count,
		       size_t length)
{
	struct peer *peer = link->peer;

	if (peer->reachable) {
		const ssize_t copied = (to_peer ? process_vm_writev : process_vm_readv)(
			peer->pid, local, local_count, remote, remote_count, 0);

		if (copied == (ssize_t)length)
			return true;
		if (copied >= 0)
			errno = EFAULT;
		if (errno == EFAULT || errno == ENOMEM)
			return false;
		log_info("%s: all data for process %d takes the ring from now on: %m",
			 link->ep->ia->name, (int)peer->pid);
		peer->reachable = false;
	}
	if (load_relaxed(&link->mine->can_reach))
		store_relaxed(&link->mine->can_reach, false);
	errno = EPERM;
	return false;
}

bool direct_copy(struct link *link, bool to_peer, struct span local, struct span remote,
		 size_t offset, size_t length, uint8_t *word)
{
	struct iovec here[SEGMENTS_MAX + 1];
	struct iovec there[SEGMENTS_MAX];
	size_t count = span_vector(local, offset, length, here);
	bool good = begin_access(link);

	if (word) {
		here[count++] = (struct iovec){ word, LAST_WORD };
		length += LAST_WORD;
	}
	for (size_t i = 0; i < remote.count && good; i++) {
		const struct dapl_segment *segment = &remote.segments[i];
		const struct shm_key *entry = pin(link, segment->key);

		good = entry &&
		       covers(entry->length, segment->address - entry->address, segment->length);
	}
	good = good && cross_copy(link, to_peer, here, count, there,
				  span_vector(remote, offset, length, there), length);
	end_access(link);
	return good;
}

static bool through_mapping(const struct dapl_work *work, uint8_t *remote)
{
	if (work->op == DAPL_OP_READ) {
		span_write(span_of(work), 0, remote, work->length, true);
	} else if (likely(work->segment_count == 1)) {
		place_last(remote, segment_bytes(work->segments), work->length);
	} else {
		const uint32_t end = work->length < LAST_WORD ? work->length : LAST_WORD;
		uint8_t last[LAST_WORD];

		span_read(span_of(work), 0, remote, work->length - end);
		span_read(span_of(work), work->length - end, last, end);
		place_last(remote + work->length - end, last, end);
	}
	return true;
}

/* The kernel copies each element of the remote vector by itself, and in order. */
static bool write_through_kernel(struct link *link, const struct dapl_work *work, uint8_t *remote)
{
	const size_t body = work->length > LAST_WORD ? work->length - LAST_WORD : 0;
	const size_t end = work->length - body;
	const struct iovec there[] = { { remote, body }, { remote + body, end } };
	struct iovec here[SEGMENTS_MAX];
	const size_t count = span_vector(span_of(work), 0, work->length, here);

	/* It may copy anything but a whole word byte by byte, and in any order. */
	if (end > 1 && (end < LAST_WORD || here[count - 1].iov_len < LAST_WORD ||
			!word_lands_whole((uintptr_t)remote + body))) {
		errno = EINVAL;
		return false;
	}
	return cross_copy(link, true, here, count, there + !body, body ? 2 : 1, work->length);
}

static bool read_through_kernel(struct link *link, const struct dapl_work *work, uint8_t *remote)
{
	const size_t body = work->length > LAST_WORD ? work->length - LAST_WORD : 0;
	struct iovec here[SEGMENTS_MAX + 1];
	size_t count = span_vector(span_of(work), 0, body, here);
	uint8_t last[LAST_WORD];

	here[count++] = (struct iovec){ last, work->length - body };
	if (!cross_copy(link, false, here, count, &(struct iovec){ remote, work->length }, 1,
			work->length))
		return false;
	if (body && !span_allows_last_word(span_of(work), work->length, ACCESS_WRITE)) {
		errno = EFAULT;
		return false;
	}
	span_write(span_of(work), body, last, work->length - body, true);
	return true;
}

static NOINLINE bool through_kernel(struct link *link, const struct dapl_work *work,
				    uint64_t address)
{
	uint8_t *remote = (uint8_t *)(uintptr_t)address;

	if (work->op == DAPL_OP_WRITE ? write_through_kernel(link, work, remote)
				      : read_through_kernel(link, work, remote))
		return true;
	link->suspect = errno == EFAULT;
	return false;
}

static inline const struct mapping *find_mapping(struct peer *peer, uint32_t key,
						 const struct shm_key *entry)
{
	for (size_t i = 0; i < ARRAY_SIZE(peer->mappings); i++) {
		if (peer->mappings[i].key == key && peer->mappings[i].serial == entry->serial)
			return &peer->mappings[i];
	}
	return backing_map(peer, key, entry);
}

static inline bool perform(struct link *link, const struct dapl_work *work)
{
	const struct shm_key *entry = pin(link, work->remote_key);
	const uint8_t right = work->op == DAPL_OP_READ ? DAT_MEM_PRIV_REMOTE_READ_FLAG
						       : DAT_MEM_PRIV_REMOTE_WRITE_FLAG;

	/* What fails here takes the ring, so that it is the target that refuses it. */
	if (!entry || !(entry->rights & right) || entry->zone != link->peer_zone ||
	    (entry->link && entry->link != link->peer_id + 1))
		return false;

	const uint64_t offset = work->remote_address - entry->base;
	if (!covers(entry->length, offset, work->length))
		return false;
	if (load_relaxed(&entry->backing)) {
		const struct mapping *mapping = find_mapping(link->peer, work->remote_key, entry);

		if (likely(covers(mapping->length, offset, work->length))) {
			link->mapped_key = work->remote_key;
			link->mapped_origin =
				(uintptr_t)mapping->start + offset - work->remote_address;
			return through_mapping(work, mapping->start + offset);
		}
		if (load_relaxed(&link->peer->home->polling))
			return false;
	}
	return through_kernel(link, work, entry->address + offset);
}

bool direct_perform(struct link *link, const struct dapl_work *work)
{
	if (!work->length || !link->peer->pid || !link->shm->direct)
		return false;

	const bool done = begin_access(link) && perform(link, work);
	end_access(link);
	return done;
}
