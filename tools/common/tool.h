/* What the tools share: the adapters, their named attributes, and DAT's values as text. */
#ifndef TOOLS_COMMON_TOOL_H
#define TOOLS_COMMON_TOOL_H

#include <netinet/in.h>
#include <stdbool.h>

#include <dat2/udat.h>

/* Returned by value, so that tool_status(status).text can be an argument of printf. */
struct tool_text {
	char text[128];
};

/* The registry's entries, for the caller to free; NULL and a count of 0 if it cannot list them. */
DAT_PROVIDER_INFO *tool_adapters(DAT_COUNT *count);

/* The value of a transport, vendor or provider attribute; NULL if the adapter has none so named. */
const char *tool_attr(const DAT_IA_ATTR *ia, const DAT_PROVIDER_ATTR *provider, const char *name);

/* The name of the transport that carries the endpoint's connection, or NULL if it does not say. */
const char *tool_transport(DAT_EP_HANDLE ep);

/* Whether the attribute is there and is "TRUE". */
bool tool_attr_true(const DAT_IA_ATTR *ia, const DAT_PROVIDER_ATTR *provider, const char *name);

long tool_attr_number(const DAT_IA_ATTR *ia, const DAT_PROVIDER_ATTR *provider, const char *name,
		      long if_absent);

/* "DAT_INVALID_STATE", with the subtype in brackets if there is one. */
struct tool_text tool_status(DAT_RETURN status);

/* The enumerator's name, or the number in hexadecimal if DAT has no name for it. */
struct tool_text tool_event(DAT_EVENT_NUMBER number);
struct tool_text tool_dto_status(DAT_DTO_COMPLETION_STATUS status);

/* The numeric host address, without the port. */
struct tool_text tool_address(const struct sockaddr *address);

/* How many bytes an adapter's address has: all of them may carry meaning. */
socklen_t tool_address_size(const struct sockaddr *address);

#endif
