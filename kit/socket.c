#include <dapl/kit/socket.h>

#include <poll.h>

bool socket_has_hung_up(int fd)
{
	return poll(&(struct pollfd){ fd, POLLRDHUP, 0 }, 1, 0) > 0;
}
