#include "providers/tcp/addressee.h"

#include <dapl/kit/address.h>
#include <dapl/kit/log.h>
#include <dapl/kit/soft.h>

#define CURE "set NUDAPL_NETWORK to a network in which each host has an address of its own"

struct addressed {
	uint8_t data[UINT8_MAX], size;
	uint8_t label[8];
	uint8_t host[4];
};

_Static_assert(sizeof(struct addressed) == ADDRESSED_SIZE, "it has no padding");

static const uint8_t label[8] = { 'N', 'u', 'D', 'A', 'P', 'L', '@', 1 };
const struct dapl_private_data wrong_addressee = { label, sizeof(label) };

bool addressee_may_be_reached(const struct dapl_ia *ia, uint32_t host, const union dapl_address *to)
{
	char text[ADDRESS_TEXT_SIZE];

	if (!hosts_differ(host, address_marked_host(to)) || !host_has_address(to))
		return true;
	if (address_is_loopback(to))
		log_error(
			"%s: cannot connect: that is the loopback address of another host or "
			"network namespace; use the adapters tcp-NETDEV, or auto with an interface "
			"that NUDAPL_NETWORK allows",
			ia->name);
	else
		log_error("%s: cannot connect to %s: this host has the same address as the "
			  "peer's; " CURE,
			  ia->name, address_text(to, text));
	return false;
}

struct dapl_private_data addressee_add(const union dapl_address *to, struct dapl_private_data data,
				       uint8_t room[ADDRESSED_SIZE])
{
	const uint32_t host = address_is_loopback(to) ? 0 : address_marked_host(to);
	struct addressed addressed = { .size = (uint8_t)data.size };

	if (data.size)
		memcpy(addressed.data, data.bytes, data.size);
	memcpy(addressed.label, label, sizeof(label));
	memcpy(addressed.host, &host, sizeof(host));
	memcpy(room, &addressed, sizeof(addressed));
	return (struct dapl_private_data){ room, host ? sizeof(addressed) : data.size };
}

bool addressee_remove(const struct dapl_ia *ia, uint32_t host, const union dapl_address *from,
		      struct dapl_private_data *data)
{
	const struct addressed *addressed = data->bytes;
	char text[ADDRESS_TEXT_SIZE];
	uint32_t meant;

	if (data->size != sizeof(*addressed) || memcmp(addressed->label, label, sizeof(label)) != 0)
		return true;
	data->size = addressed->size;
	memcpy(&meant, addressed->host, sizeof(meant));
	if (!hosts_differ(host, meant))
		return true;
	log_info("%s: refusing a caller at %s, which wants another host that has this address",
		 ia->name, address_text(from, text));
	return false;
}

bool addressee_was_wrong(const struct dapl_ia *ia, const union dapl_address *to,
			 struct dapl_private_data data)
{
	char text[ADDRESS_TEXT_SIZE];

	if (data.size != sizeof(label) || memcmp(data.bytes, label, sizeof(label)) != 0)
		return false;
	log_error(
		"%s: cannot connect to %s: another host has the same address as the peer's, or the "
		"peer's has been restarted since it gave that out; " CURE,
		ia->name, address_text(to, text));
	return true;
}
