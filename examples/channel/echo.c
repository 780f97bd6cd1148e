/*
 * An epoll loop around a hub. The server returns every message to any number of clients. A client
 * sends its texts, and prints them as they come back.
 *
 *   echo shm 7000 &
 *   echo shm 7000 127.0.0.1 one two three
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "channel.h"

#define TIMEOUT_US 10000000

static const struct bytes nothing;
static struct hub *hub;

static void check(DAT_RETURN status, const char *what)
{
	const char *type;

	if (status != DAT_SUCCESS) {
		dat_strerror(status, &type, NULL);
		errx(1, "cannot %s: %s", what, type);
	}
}

/* A client that sends and does not read is dropped before it has used up our memory. */
static int send_back(struct channel *channel, void *context, struct bytes message)
{
	(void)context;
	return channel_queued(channel) > CHANNEL_MESSAGE_MAX || channel_send(channel, message);
}

static void forget(struct channel *channel, void *context, enum channel_end why, struct bytes data)
{
	(void)context, (void)why, (void)data;
	channel_free(channel);
}

static void admit(void *context, DAT_CR_HANDLE request, struct bytes data)
{
	static const struct channel_callbacks callbacks = { .received = send_back,
							    .ended = forget };
	struct channel *channel;

	(void)context, (void)data;
	if (channel_accept(hub, request, nothing, &callbacks, NULL, &channel))
		channel_reject(request, nothing);
}

struct client {
	int unanswered;
	bool ended;
};

static int print(struct channel *channel, void *context, struct bytes message)
{
	struct client *client = context;

	if (--client->unanswered == 0)
		channel_close(channel);
	return printf("%.*s\n", (int)message.size, (const char *)message.data) < 0;
}

static void finish(struct channel *channel, void *context, enum channel_end why, struct bytes data)
{
	struct client *client = context;

	(void)data;
	if (client->unanswered)
		warnx(why == CHANNEL_NO_ANSWER ? "no server answered" : "the channel ended early");
	client->ended = true;
	channel_free(channel);
}

static void call(struct sockaddr_in *server, DAT_CONN_QUAL port, char **texts,
		 struct client *client)
{
	static const struct channel_callbacks callbacks = { .received = print, .ended = finish };
	struct channel *channel;

	check(channel_connect(hub, (DAT_IA_ADDRESS_PTR)server, port, TIMEOUT_US, nothing,
			      &callbacks, client, &channel),
	      "connect");
	for (; *texts; texts++, client->unanswered++)
		check(channel_send(channel, (struct bytes){ *texts, strlen(*texts) }), "send");
}

int main(int argc, char **argv)
{
	struct sockaddr_in server = { .sin_family = AF_INET };
	struct epoll_event event = { .events = EPOLLIN };
	struct client client = { 0 };
	struct listener *listener;
	char *end = NULL;
	DAT_CONN_QUAL port = argc > 2 ? strtoul(argv[2], &end, 10) : 0;

	if (!end || end == argv[2] || *end ||
	    (argc != 3 && (argc < 5 || !inet_pton(AF_INET, argv[3], &server.sin_addr))))
		errx(2, "usage: echo ADAPTER PORT [SERVER_IPV4_ADDRESS TEXT...]");
	check(hub_open(argv[1], &hub), "open the adapter");
	if (argc > 3) {
		call(&server, port, &argv[4], &client);
	} else {
		check(listener_open(hub, &port, admit, NULL, &listener), "listen");
		warnx("listening on %llu", (unsigned long long)port);
	}

	const int epoll = epoll_create1(EPOLL_CLOEXEC);
	if (epoll < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, hub_fd(hub), &event))
		err(1, "cannot watch the hub");
	while (!client.ended) {
		if (epoll_wait(epoll, &event, 1, -1) < 0 && errno != EINTR)
			err(1, "cannot wait");
		hub_dispatch(hub);
	}
	hub_close(hub);
	return client.unanswered != 0;
}
