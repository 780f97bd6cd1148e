#include "providers/tcp/stream.h"

#include <errno.h>

static bool send_whole(int fd, const void *bytes, size_t size)
{
	return !size || send(fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

enum tls_status stream_shake(struct stream stream)
{
	uint8_t output[TLS_FLIGHT_MAX];
	struct tls_wire wire = { .fd = stream.fd, .output = output, .output_room = sizeof(output) };
	const enum tls_status status = stream.tls->ops->shake(stream.tls, &wire);

	return send_whole(stream.fd, output, wire.output_size) || status == TLS_FAILED
		       ? status
		       : TLS_HUNG_UP;
}

ssize_t stream_receive(struct stream stream, void *bytes, size_t size)
{
	if (!stream.tls)
		return recv(stream.fd, bytes, size, 0);

	uint8_t output[TLS_OVERHEAD_MAX];
	struct tls_wire wire = { .fd = stream.fd, .output = output, .output_room = sizeof(output) };
	const enum tls_status status = stream.tls->ops->read(stream.tls, &wire, bytes, &size);

	send_whole(stream.fd, output, wire.output_size);
	if (status == TLS_DONE)
		return (ssize_t)size;
	errno = status == TLS_PENDING ? EAGAIN : EPROTO;
	return status == TLS_GOODBYE || status == TLS_HUNG_UP ? 0 : -1;
}

bool stream_send(struct stream stream, const void *bytes, size_t size)
{
	if (!stream.tls)
		return send_whole(stream.fd, bytes, size);

	uint8_t output[TLS_FLIGHT_MAX];
	struct tls_wire wire = { .fd = -1, .output = output, .output_room = sizeof(output) };
	const bool sent = stream.tls->ops->write(stream.tls, &wire, bytes, size) &&
			  send_whole(stream.fd, output, wire.output_size);

	stream.tls->ops->rest(stream.tls);
	return sent;
}

void tls_drop(struct tls **tls)
{
	if (*tls)
		(*tls)->ops->close(*tls);
	*tls = NULL;
}
