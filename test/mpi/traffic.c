/*
 * An MPI program that checks every byte of point-to-point, collective and one-sided traffic. It
 * uses nothing of ours. With the argument "kill", the last rank dies while the others need it.
 */
#include <mpi.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
#define LARGEST (1024 * 1024 + 7)
#define BURST 600
#define LAST_SENDS 230
#define LAST_SIZE 64

/* rxm changes its protocol after 16 and 128 KiB. */
static const int sizes[] = { 0, 1, 8, 4096, 16384, 16385, 65536, 131072, 131073, LARGEST };

static int rank, ranks;
static uint8_t *out, *in;

static void require(int condition, const char *what, long detail)
{
	if (condition)
		return;
	fprintf(stderr, "rank %d: wrong %s (%ld)\n", rank, what, detail);
	MPI_Abort(WORLD, 1);
	exit(1);
}

static uint8_t byte_of(uint32_t seed, uint32_t index)
{
	return (uint8_t)(((index + 1) * 2654435761U + seed * 40503U * (index | 1)) >> 21);
}

static uint32_t seed_of(int from, int to, int round)
{
	return (uint32_t)((round * ranks + from) * ranks + to + 1);
}

static void fill(uint8_t *bytes, int size, uint32_t seed)
{
	for (int i = 0; i < size; i++)
		bytes[i] = byte_of(seed, (uint32_t)i);
}

static void check(const uint8_t *bytes, int size, uint32_t seed, const char *what)
{
	int i = 0;

	while (i < size && bytes[i] == byte_of(seed, (uint32_t)i))
		i++;
	require(i == size, what, size);
}

static uint8_t *part(uint8_t *bytes, int index, int size)
{
	return bytes + (size_t)index * (size_t)size;
}

/* Each rank with each, itself too. In odd rounds the sends are synchronous. */
static void point_to_point(int size, int round)
{
	for (int distance = 0; distance < ranks; distance++) {
		const int to = (rank + distance) % ranks;
		const int from = (rank + ranks - distance) % ranks;
		MPI_Request request;
		MPI_Status status;
		int count;

		fill(out, size, seed_of(rank, to, round));
		if (round % 2)
			MPI_Issend(out, size, MPI_BYTE, to, round, WORLD, &request);
		else
			MPI_Isend(out, size, MPI_BYTE, to, round, WORLD, &request);
		MPI_Probe(from, round, WORLD, &status);
		MPI_Get_count(&status, MPI_BYTE, &count);
		require(count == size, "length", count);
		MPI_Recv(in, size, MPI_BYTE, from, round, WORLD, MPI_STATUS_IGNORE);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		check(in, size, seed_of(from, rank, round), "message");
	}
}

/* More than there are receives for, from all at once. */
static void bursts(void)
{
	enum {
		SIZE = 40,
		TAG = 1000
	};
	int *next = calloc((size_t)ranks, sizeof(*next));

	require(next != NULL, "allocation", ranks);
	for (int n = 0; rank && n < BURST; n++) {
		fill(out, SIZE, seed_of(rank, 0, n));
		MPI_Send(out, SIZE, MPI_BYTE, 0, TAG, WORLD);
	}
	for (int n = 0; !rank && n < BURST * (ranks - 1); n++) {
		MPI_Status status;

		MPI_Recv(in, SIZE, MPI_BYTE, MPI_ANY_SOURCE, TAG, WORLD, &status);
		check(in, SIZE, seed_of(status.MPI_SOURCE, 0, next[status.MPI_SOURCE]++), "order");
	}
	free(next);
}

static void collectives(int size, int round)
{
	const int root = round % ranks;

	for (int to = 0; to < ranks; to++)
		fill(part(out, to, size), size, seed_of(rank, to, round));
	MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, WORLD);
	for (int from = 0; from < ranks; from++)
		check(part(in, from, size), size, seed_of(from, rank, round), "all-to-all");

	MPI_Allgather(out, size, MPI_BYTE, in, size, MPI_BYTE, WORLD);
	for (int from = 0; from < ranks; from++)
		check(part(in, from, size), size, seed_of(from, 0, round), "gather");

	MPI_Allreduce(out, in, size, MPI_BYTE, MPI_BXOR, WORLD);
	for (int from = 1; from < ranks; from++) {
		for (int i = 0; i < size; i++)
			in[i] ^= byte_of(seed_of(from, 0, round), (uint32_t)i);
	}
	check(in, size, seed_of(0, 0, round), "reduction");

	MPI_Bcast(out, size, MPI_BYTE, root, WORLD);
	check(out, size, seed_of(root, 0, round), "broadcast");
}

static void put_and_get(MPI_Win window, uint8_t *exposed, int size, int round)
{
	const MPI_Aint place = (MPI_Aint)rank * size;

	MPI_Win_fence(0, window);
	for (int to = 0; to < ranks; to++) {
		fill(part(out, to, size), size, seed_of(rank, to, round));
		MPI_Put(part(out, to, size), size, MPI_BYTE, to, place, size, MPI_BYTE, window);
	}
	MPI_Win_fence(0, window);
	for (int other = 0; other < ranks; other++) {
		check(part(exposed, other, size), size, seed_of(other, rank, round), "put");
		MPI_Get(part(in, other, size), size, MPI_BYTE, other, place, size, MPI_BYTE,
			window);
	}
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	for (int other = 0; other < ranks; other++)
		check(part(in, other, size), size, seed_of(rank, other, round), "get");
}

/* The news of a flushed put goes round by the other ranks, and must not overtake it. */
static void flushed_puts(MPI_Win window, const uint8_t *exposed)
{
	enum {
		SIZE = 24,
		TAG = 1001
	};
	const int last = ranks - 1;

	for (int round = 0; round < 50; round++) {
		if (rank == 0) {
			fill(out, SIZE, seed_of(0, last, round));
			MPI_Put(out, SIZE, MPI_BYTE, last, 0, SIZE, MPI_BYTE, window);
			MPI_Win_flush(last, window);
			MPI_Send(out, 0, MPI_BYTE, 1, TAG, WORLD);
		}
		MPI_Recv(in, 0, MPI_BYTE, (rank + last) % ranks, TAG, WORLD, MPI_STATUS_IGNORE);
		MPI_Win_sync(window);
		if (rank == last)
			check(exposed, SIZE, seed_of(0, last, round), "flushed put");
		if (rank != 0)
			MPI_Send(out, 0, MPI_BYTE, (rank + 1) % ranks, TAG, WORLD);
	}
}

static void count_up(MPI_Win window)
{
	enum {
		STEPS = 20,
		PLACE = 64
	};
	const int64_t one = 1;
	int64_t seen = 0;
	int64_t value = 0;

	if (rank == 0)
		MPI_Put(&value, 1, MPI_INT64_T, 1, PLACE, 1, MPI_INT64_T, window);
	MPI_Win_flush_all(window);
	MPI_Barrier(WORLD);
	for (int step = 0; step < STEPS; step++) {
		MPI_Fetch_and_op(&one, &value, MPI_INT64_T, 1, PLACE, MPI_SUM, window);
		MPI_Win_flush(1, window);
		seen += value;
	}
	MPI_Allreduce(&seen, &value, 1, MPI_INT64_T, MPI_SUM, WORLD);

	const int64_t total = (int64_t)ranks * STEPS;
	require(value == total * (total - 1) / 2, "sum of fetched values", (long)value);
}

static void one_sided(void)
{
	uint8_t *exposed = calloc((size_t)ranks, LARGEST);
	MPI_Win window;

	require(exposed != NULL, "allocation", ranks);
	MPI_Win_create(exposed, (MPI_Aint)ranks * LARGEST, 1, MPI_INFO_NULL, WORLD, &window);
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
		put_and_get(window, exposed, sizes[i], (int)i);
	MPI_Barrier(WORLD);
	MPI_Win_lock_all(0, window);
	flushed_puts(window, exposed);
	count_up(window);
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
	free(exposed);
}

/* Rank 0 is in MPI_Finalize before the others take anything. */
static void last_sends(void)
{
	enum {
		TAG = 1002
	};

	MPI_Barrier(WORLD);
	if (rank != 0)
		nanosleep(&(struct timespec){ .tv_nsec = 500000000 }, NULL);
	for (int n = 0; n < LAST_SENDS; n++) {
		for (int to = 1; rank == 0 && to < ranks; to++) {
			fill(out, LAST_SIZE, seed_of(0, to, n));
			MPI_Send(out, LAST_SIZE, MPI_BYTE, to, TAG, WORLD);
		}
		if (rank != 0) {
			MPI_Recv(in, LAST_SIZE, MPI_BYTE, 0, TAG, WORLD, MPI_STATUS_IGNORE);
			check(in, LAST_SIZE, seed_of(0, rank, n), "last send");
		}
	}
}

int main(int argc, char *argv[])
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	out = calloc((size_t)ranks, LARGEST);
	in = calloc((size_t)ranks, LARGEST);
	require(out && in && ranks > 1, "allocation, or number of ranks", ranks);
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		point_to_point(sizes[i], (int)i);
		if (i == 3 && rank == ranks - 1 && argc > 1 && strcmp(argv[1], "kill") == 0) {
			puts("the last rank dies");
			fflush(stdout);
			raise(SIGKILL);
		}
		collectives(sizes[i], (int)i);
	}
	bursts();
	one_sided();
	last_sends();
	MPI_Finalize();
	printf("rank %d of %d has checked all\n", rank, ranks);
	free(out);
	free(in);
	return 0;
}
