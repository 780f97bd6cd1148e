/* Connections set up over a TCP socket each, which stays open to carry the disconnect. */
#ifndef PROVIDERS_SCM_SCM_H
#define PROVIDERS_SCM_SCM_H

#include "providers/openib_direct/direct.h"

DAT_RETURN scm_listen(struct dapl_ia *ia, struct dapl_sp *sp);
DAT_RETURN scm_connect(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
		       struct dapl_private_data data);
void scm_accept(struct dapl_ep *ep, void *request, struct dapl_private_data data);
void scm_reject(struct dapl_ia *ia, void *request, const struct dapl_private_data *data);
void scm_disconnect(struct dapl_ep *ep);
void scm_abandon(struct dapl_ep *ep, struct dapl_resolution *resolution);
void scm_hang_up(struct dapl_ep *ep);

#endif
