/* Telling this host's addresses from another's. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <dapl/kit/address.h>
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

/* A consumer may write a peer's IP address into a copy of its own, which must end the mark. */
static uint32_t check_value(const union dapl_address *address, uint32_t host)
{
	uint32_t check = hash(0x4e754441, &host, sizeof(host));

	if (!address_is_loopback(address))
		check = hash(check, &address->in.sin_addr, sizeof(address->in.sin_addr));
	return check | 1;
}

uint32_t machine_identity(void)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	char boot_id[40] = "";
	const bool known = file && fgets(boot_id, sizeof(boot_id), file);

	if (file)
		fclose(file);
	return known ? hash(2166136261U, boot_id, sizeof(boot_id)) : 0;
}

uint32_t host_identity(void)
{
	const uint32_t machine = machine_identity();
	struct stat network;

	if (!machine || stat("/proc/thread-self/ns/net", &network) != 0)
		return 0;
	return hash(machine, &network.st_ino, sizeof(network.st_ino));
}

void address_mark(union dapl_address *address, uint32_t host)
{
	const struct mark mark = { host, host ? check_value(address, host) : 0 };

	if (address->any.sa_family == AF_INET)
		memcpy(address->in.sin_zero, &mark, sizeof(mark));
}

uint32_t address_marked_host(const union dapl_address *address)
{
	struct mark mark;

	memcpy(&mark, address->in.sin_zero, sizeof(mark));
	return address->any.sa_family == AF_INET && mark.check == check_value(address, mark.host)
		       ? mark.host
		       : 0;
}

void host_loopback_address(union dapl_address *address)
{
	*address = address_from(NULL);
	address->in.sin_family = AF_INET;
	address->in.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	address_mark(address, host_identity());
}

bool address_is_typed_loopback(const union dapl_address *address)
{
	return address_is_loopback(address) && !address_marked_host(address);
}

bool host_is_other(const union dapl_address *own, const union dapl_address *address)
{
	return hosts_differ(address_marked_host(own), address_marked_host(address));
}
