/* Times two MPI ranks, and prints one number. Each MPI compiles it, so it uses nothing of ours. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Messages that are under way before the sender waits for an answer, as in the OSU benchmarks. */
#define WINDOW 64

static int rank;

static void exchange(char *out, char *in, int size)
{
	if (rank == 1)
		MPI_Recv(in, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	MPI_Send(out, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
	if (rank == 0)
		MPI_Recv(in, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void stream(char *out, char *in, int size)
{
	static MPI_Request requests[WINDOW];
	static MPI_Status statuses[WINDOW];

	for (size_t i = 0; i < WINDOW; i++) {
		if (rank == 0)
			MPI_Isend(out, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
		else
			MPI_Irecv(in + i * (size_t)size, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
				  &requests[i]);
	}
	MPI_Waitall(WINDOW, requests, statuses);
	if (rank == 0)
		MPI_Recv(in, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	else
		MPI_Send(out, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
}

int main(int argc, char *argv[])
{
	if (argc != 4) {
		fputs("usage: speed latency|rate SIZE ROUNDS\n"
		      "Prints the microseconds of half a round trip, or millions of messages a "
		      "second.\n",
		      stderr);
		return 2;
	}

	const int streams = strcmp(argv[1], "rate") == 0;
	const int size = (int)strtol(argv[2], NULL, 10);
	const long rounds = strtol(argv[3], NULL, 10);
	const size_t room = (size_t)size * (streams ? WINDOW + 1 : 2);
	char *bytes = malloc(room);
	double start = 0;

	if (!bytes)
		return 1;
	memset(bytes, 1, room);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (long round = -rounds / 10 - 1; round < rounds; round++) {
		if (round == 0)
			start = MPI_Wtime();
		(streams ? stream : exchange)(bytes, bytes + size, size);
	}

	const double microseconds = (MPI_Wtime() - start) * 1e6 / (double)rounds;
	if (rank == 0)
		printf("%g\n", streams ? WINDOW / microseconds : microseconds / 2);
	MPI_Finalize();
	free(bytes);
	return 0;
}
