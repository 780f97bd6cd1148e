/*
 * Keeping a connect from the wrong one of two hosts that have the same address.
 *
 * A request to an IPv4 address that has a mark, and is not loopback, names the host that it is for.
 * Its private data then has ADDRESSED_SIZE bytes: the consumer's, padded to 255; their count; a
 * label of 8 bytes; and the 4 bytes of the host. A listener on another host rejects it with the
 * label as its data. One that does not know this form refuses it for its length.
 */
#ifndef PROVIDERS_TCP_ADDRESSEE_H
#define PROVIDERS_TCP_ADDRESSEE_H

#include <dapl/provider.h>

#define ADDRESSED_SIZE 268

extern const struct dapl_private_data wrong_addressee;

/* Those that return a bool log the cause of a wrong host. `host` is this one. */

/* False if the address is another host's, and would lead to this one. */
bool addressee_may_be_reached(const struct dapl_ia *ia, uint32_t host,
			      const union dapl_address *to);

/* The request's private data, built in `room`. */
struct dapl_private_data addressee_add(const union dapl_address *to, struct dapl_private_data data,
				       uint8_t room[ADDRESSED_SIZE]);
/* Cuts `data` down to the consumer's bytes. False if the request is for another host. */
bool addressee_remove(const struct dapl_ia *ia, uint32_t host, const union dapl_address *from,
		      struct dapl_private_data *data);
/* Whether a reject's data says that. */
bool addressee_was_wrong(const struct dapl_ia *ia, const union dapl_address *to,
			 struct dapl_private_data data);

#endif
