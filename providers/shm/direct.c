/*
 * Reaching into the peer's memory, with process_vm_writev or through a mapping of it.
 *
 * An access puts a claim on the board, and only then makes sure of the peer's state and keys. The
 * peer withdraws a key or closes the link, and only then looks at the claims. So either the access
 * does not happen, or the peer waits for it. These checks stop bugs; a hostile process of the same
 * user needs no key.
 */
#include <errno.h>
#include <sys/param.h>

#include <dapl/kit/log.h>

#include "providers/shm/shm.h"

/* The keys of one access. That of the first region's LMR is among them if that is a window. */
struct key_list {
	uint64_t count;
	uint32_t keys[SEGMENTS_MAX + 1];
};

/* Copies the peer's entry for a key. What it says holds only once the key has been claimed. */
static ALWAYS_INLINE bool read_entry(const struct link *link, uint32_t key, struct shm_key *copy,
				     const struct shm_key **slot)
{
	*slot = peer_key(link, key);
	/* Pairs with the store in shm_key_open(). */
	if (!key || load_acquire(&(*slot)->key) != key)
		return false;
	memcpy(copy, *slot, sizeof(*copy));
	return true;
}

/* Returns whether the link is still open. The keys have to be checked after this. */
static ALWAYS_INLINE bool claim(const struct link *link, const struct key_list *list)
{
	for (uint32_t i = 1; i < list->count; i++)
		store_relaxed(&link->claim->more_keys[i - 1], list->keys[i]);
	atomic_store(&link->claim->head,
		     list->count << 48 | (uint64_t)link->peer_id << 32 | list->keys[0]);
	return atomic_load(&link->theirs->state) < SHM_GONE;
}

static inline void end_claim(const struct link *link)
{
	/* Pairs with the load in has_claim(). */
	store_release(&link->claim->head, 0);
}

static bool names_key(const struct shm_claim *claim, uint64_t head, uint32_t key)
{
	for (uint32_t i = 1; i < MIN(head >> 48, SEGMENTS_MAX + 1); i++) {
		if (claim->more_keys[i - 1] == key)
			return true;
	}
	return (uint32_t)head == key;
}

/* On that link, or if there is none with that key. */
static bool has_claim(const struct board *board, const struct link *link, uint32_t key, pid_t *pid)
{
	if (peer_is_guarded(board->peer))
		return false;
	for (uint32_t lanes = board->shared->claiming_lanes[!board->side]; lanes;
	     lanes &= lanes - 1) {
		const struct shm_claim *claim =
			&board->shared->lanes[__builtin_ctz(lanes)].claims[!board->side];
		const uint64_t head = claim->head;

		if (head &&
		    (link ? (uint16_t)(head >> 32) == link->id : names_key(claim, head, key))) {
			*pid = board->peer->pid;
			return !peer_has_died(board->peer);
		}
	}
	return false;
}

bool direct_link_busy(const struct link *link, pid_t *pid)
{
	return has_claim(link->board, link, 0, pid);
}

bool direct_key_busy(struct dapl_ia *ia, uint32_t key, pid_t *pid)
{
	const struct shm *shm = ia->provider;

	list_for_each (node, &shm->boards) {
		if (has_claim(container_of(node, struct board, node), NULL, key, pid))
			return true;
	}
	return false;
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
	const pid_t pid = load_relaxed(&peer->pid);

	if (load_relaxed(&peer->reachable) && pid) {
		const ssize_t copied = (to_peer ? process_vm_writev : process_vm_readv)(
			pid, local, local_count, remote, remote_count, 0);

		if (copied == (ssize_t)length)
			return true;
		if (copied >= 0)
			errno = EFAULT;
		if (errno == EFAULT || errno == ENOMEM)
			return false;
		log_info("%s: all data for process %d takes the ring from now on: %m",
			 link->ep->ia->name, (int)pid);
		peer->obstacle = errno;
		peer->reachable = false;
	}
	if (load_relaxed(&link->mine->can_reach))
		store_relaxed(&link->mine->can_reach, false);
	errno = EPERM;
	return false;
}

static bool claim_span(const struct link *link, struct span remote)
{
	const struct shm_key *slots[SEGMENTS_MAX];
	struct key_list list = { .count = remote.count };
	struct shm_key entry;

	for (size_t i = 0; i < remote.count; i++) {
		const struct dapl_segment *segment = &remote.segments[i];

		list.keys[i] = segment->key;
		if (!read_entry(link, segment->key, &entry, &slots[i]) || (entry.parent && i) ||
		    !covers(entry.length, segment->address - entry.address, segment->length))
			return false;
		if (entry.parent)
			list.keys[list.count++] = entry.parent;
	}

	bool good = claim(link, &list);
	for (size_t i = 0; i < remote.count; i++)
		good &= slots[i]->key == list.keys[i];
	return good;
}

bool direct_copy(struct link *link, bool to_peer, struct span local, struct span remote,
		 size_t offset, size_t length, uint8_t *word)
{
	struct iovec here[SEGMENTS_MAX + 1];
	struct iovec there[SEGMENTS_MAX];
	size_t count = span_vector(local, offset, length, here);

	if (word) {
		here[count++] = (struct iovec){ word, LAST_WORD };
		length += LAST_WORD;
	}

	const bool good = claim_span(link, remote) &&
			  cross_copy(link, to_peer, here, count, there,
				     span_vector(remote, offset, length, there), length);
	end_claim(link);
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

static inline const struct mapping *find_mapping(const struct link *link, uint32_t key,
						 const struct shm_key *entry)
{
	const struct mapping *mappings = board_use_of(link)->mappings;

	for (size_t i = 0; mappings && i < MAPPINGS_PER_PEER; i++) {
		if (mappings[i].key == key)
			return &mappings[i];
	}
	return backing_map(link, entry);
}

static inline bool perform(struct link *link, const struct dapl_work *work,
			   const struct shm_key *entry, const struct shm_key *slot)
{
	const uint8_t right = work->op == DAPL_OP_READ ? DAT_MEM_PRIV_REMOTE_READ_FLAG
						       : DAT_MEM_PRIV_REMOTE_WRITE_FLAG;

	/* What fails here takes the ring, so that it is the target that refuses it. */
	if (!(entry->rights & right) || entry->zone != link->peer_zone ||
	    (entry->link && entry->link != link->peer_id + 1))
		return false;

	const uint64_t offset = work->remote_address - entry->base;
	if (!covers(entry->length, offset, work->length))
		return false;
	if (entry->backing) {
		const struct mapping *mapping = find_mapping(link, work->remote_key, entry);

		if (likely(covers(mapping->length, offset, work->length))) {
			if (work->op == DAPL_OP_WRITE)
				link->shortcut = (struct shortcut){ work->remote_key, entry->parent,
								    entry->base, mapping, slot };
			return through_mapping(work, mapping->start + offset);
		}
		if (load_relaxed(&peer_lane(link)->polling))
			return false;
	}
	return through_kernel(link, work, entry->address + offset);
}

/* Whether the access may begin. end_claim() follows in any case. */
static ALWAYS_INLINE bool claim_key(const struct link *link, const struct shm_key *slot,
				    uint32_t key, uint32_t parent)
{
	struct key_list list;

	list.count = parent ? 2 : 1;
	list.keys[0] = key;
	list.keys[1] = parent;
	return claim(link, &list) && slot->key == key;
}

bool direct_write_again(struct link *link, const struct dapl_work *work)
{
	const struct shortcut *shortcut = &link->shortcut;
	const uint64_t offset = work->remote_address - shortcut->base;
	const uint32_t key = shortcut->key;

	if (unlikely(!key || shortcut->mapping->key != key ||
		     !covers(shortcut->mapping->length, offset, work->length) ||
		     !load_relaxed(&link->peer->pid)))
		return false;

	uint8_t *remote = shortcut->mapping->start + offset;

	prefetch_to_write(remote);

	const bool claimed = claim_key(link, shortcut->slot, key, shortcut->parent);
	if (likely(claimed))
		place_last(remote, segment_bytes(work->segments), work->length);
	end_claim(link);
	return claimed;
}

bool direct_perform(struct link *link, const struct dapl_work *work)
{
	const struct shm_key *slot;
	struct shm_key entry;

	link->direct_turns -= link->direct_turns > 0;
	if (!work->length || !load_relaxed(&link->peer->pid) || !link->shm->direct ||
	    !read_entry(link, work->remote_key, &entry, &slot))
		return false;

	const bool done = claim_key(link, slot, work->remote_key, entry.parent) &&
			  perform(link, work, &entry, slot);
	end_claim(link);
	return done;
}
