/*
 * Traffic over many connections between two processes, of which one answers every message. It is
 * linked with DAT, with bare sockets and with libfabric.
 *
 *   fan NAME SHAPE CONNECTIONS MESSAGES CPU CPU
 *
 *   all     one message on each connection, then one from each. Prints millions of messages a
 *           second, in one direction
 *   turns   each exchange is on the next connection. Prints half a round trip in microseconds
 *   any     the same, on a connection that is chosen at random
 */
#include "bench/host/fan.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "bench/host/host.h"

static size_t connections;

static void all(size_t count)
{
	for (size_t done = 0; done < count; done += connections) {
		for (size_t i = 0; i < connections; i++)
			fan_send(i);
		for (size_t i = 0; i < connections; i++)
			fan_receive();
	}
}

static void exchange(size_t connection)
{
	fan_send(connection);
	MUST(fan_receive() == connection);
}

static void turns(size_t count)
{
	for (size_t next = 0; count--; next = next + 1 < connections ? next + 1 : 0)
		exchange(next);
}

static void any(size_t count)
{
	for (uint32_t state = 1; count--; state = state * 1664525U + 1013904223U)
		exchange((size_t)((uint64_t)state * connections >> 32));
}

typedef void shape_func(size_t count);

static shape_func *shape_named(const char *name)
{
	if (!strcmp(name, "all"))
		return all;
	if (!strcmp(name, "turns"))
		return turns;
	return strcmp(name, "any") ? NULL : any;
}

static _Noreturn void answer(void)
{
	for (;;)
		fan_send(fan_receive());
}

int main(int argc, char **argv)
{
	shape_func *shape = NULL;

	if (argc == 7) {
		shape = shape_named(argv[2]);
		connections = strtoul(argv[3], NULL, 10);
	}
	if (!shape || connections - 1 >= FAN_MAX)
		errx(2, "usage: fan NAME all|turns|any CONNECTIONS MESSAGES CPU CPU");

	const size_t count = strtoul(argv[4], NULL, 10) / connections * connections;
	const bool answers = fan_open(argv[1], connections);

	pin(argv[5 + answers]);
	if (answers)
		answer();
	shape(count / 4 + connections);

	const double start = microseconds();
	shape(count);

	const double each = (microseconds() - start) / (double)count;
	printf("%g\n", shape == all ? 1 / each : each / 2);
	end_with_followers();
}
