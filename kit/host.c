/* Telling this host's addresses from another's. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <dapl/kit/soft.h>

struct mark {
	uint32_t host, check;
};

static uint32_t hash(uint32_t state, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		state = (state ^ ((const uint8_t *)bytes)[i]) * 16777619U;
	return state;
}

static uint32_t check_value(uint32_t host)
{
	return hash(0x4e754441, &host, sizeof(host)) | 1;
}

void host_loopback_address(union dapl_address *address)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	char boot_id[40] = "";
	struct stat network;
	struct mark mark = { 0 };

	if (file && fgets(boot_id, sizeof(boot_id), file) &&
	    stat("/proc/thread-self/ns/net", &network) == 0) {
		mark.host = hash(2166136261U, boot_id, sizeof(boot_id));
		mark.host = hash(mark.host, &network.st_ino, sizeof(network.st_ino));
		mark.check = check_value(mark.host);
	}
	if (file)
		fclose(file);
	*address = (union dapl_address){ 0 };
	address->in.sin_family = AF_INET;
	address->in.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	memcpy(address->in.sin_zero, &mark, sizeof(mark));
}

static bool read_mark(const union dapl_address *address, struct mark *mark)
{
	memcpy(mark, address->in.sin_zero, sizeof(*mark));
	return address->any.sa_family == AF_INET && mark->check == check_value(mark->host);
}

bool host_is_other(const union dapl_address *own, const union dapl_address *address)
{
	struct mark ours;
	struct mark theirs;

	return read_mark(own, &ours) && read_mark(address, &theirs) && ours.host != theirs.host;
}
