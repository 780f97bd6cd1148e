/* An endpoint's life and its connection. With the adapter's lock and the endpoint's lane. */
#ifndef DAPL_COMMON_CONNECTION_H
#define DAPL_COMMON_CONNECTION_H

#include "dapl_common/connection/state.h"
#include "dapl_common/transfer/ep.h"

/* ep.c */

/* An endpoint with default attributes and nothing else, as a PSP makes for a request. */
DAT_RETURN ep_new_unconfigured(struct ia *ia, struct ep **out);
/* Has that transport open its side, unless it has. */
DAT_RETURN ep_open_transport(struct ep *ep, struct transport *transport);
/* Stops the peer from touching its memory. Returns 0 once it has, else as ep_stop does. */
uint64_t ep_stop_peer(struct ep *ep);
/* The same for a caller that waits by itself, and so does not hear of dapl_ep_stopped. */
uint64_t ep_pause_for_peer(struct ep *ep);
void ep_close_transport(struct ep *ep);
/* It lets go of all locks if it has to wait for the peer. */
void ep_destroy(struct ep *ep);

/* ep_attr.c */

DAT_EP_ATTR ep_default_attributes(const struct ia *ia);
/* Checks the consumer's attributes, and lowers those that are only wishes to the limits. */
DAT_RETURN ep_vet_attributes(const struct ia *ia, DAT_EP_ATTR *attr, bool has_srq);
void ep_merge_attributes(DAT_EP_ATTR *attr, DAT_EP_PARAM_MASK mask, const DAT_EP_ATTR *changes);

/* connection.c */

void connection_init(struct ep *ep);
/* With its lane, these two need no other lock. The first is false if the input does not apply. */
bool connection_input(struct ep *ep, enum input input);
void connection_break(struct ep *ep);
/* Ends an abrupt disconnect now, for a consumer that does not wait. Returns as object_pause(). */
bool connection_hurry(struct ep *ep);
DAT_RETURN check_private_data(DAT_COUNT size, const void *bytes, uint32_t limit, const char *what);
/* The qualifier that a socket address stands for, or an error. */
DAT_RETURN qualifier_of(const struct sockaddr *address, DAT_CONN_QUAL *qual);
DAT_RETURN address_copy(union dapl_address *to, const struct sockaddr *from);

/* choice.c */

/* Opens the endpoint on the first transport that reaches the address, for a connect. */
DAT_RETURN choice_begin(struct ep *ep, const union dapl_address *to, struct dapl_private_data data);
/* Whether the report of a connect has to wait, because an earlier transport may yet succeed. */
bool choice_holds_back(struct ep *ep, enum dapl_report report);
void choice_free(struct ep *ep);

/* datagram.c */

DAT_RETURN datagram_connect(struct ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
			    DAT_TIMEOUT timeout, struct dapl_private_data data);
/* On failure the request is as it was. */
DAT_RETURN datagram_accept(struct ep *ep, void *request, const struct dapl_caller *caller,
			   DAT_CONN_QUAL qual, struct dapl_private_data data);
/* Ends the pending connects and accepts with an event each. Their data stays until the close. */
void datagram_give_up(struct ep *ep);
void datagram_close(struct ep *ep);
DAT_RETURN datagram_free_resolution(DAT_EP_HANDLE handle, DAT_CONTEXT context);
DAT_RETURN datagram_free_address(DAT_EP_HANDLE handle, const DAT_IB_ADDR_HANDLE *address);

/* mark.c: tells datrun of the first one, if the process runs under it. */
void mark_connection(void);

#endif
