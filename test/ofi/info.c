/* What fi_getinfo offers. */
#define GROUP "info"
#include <stdlib.h>
#include <string.h>

#include "test/ofi/ends.h"

/* Frees the hints. */
static int ask(struct fi_info *hints, struct fi_info **info)
{
	const int result = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, info);

	fi_freeinfo(hints);
	return result;
}

static bool lists(const struct fi_info *info, const char *name)
{
	while (info && strcmp(info->domain_attr->name, name) != 0)
		info = info->next;
	return info;
}

CASE(auto_comes_first_and_loopback_claims_no_other_hosts)
{
	struct fi_info *hints = usual_hints(FI_EP_MSG);
	struct fi_info *info;

	FINE(ask(usual_hints(FI_EP_RDM), &info));
	FINE(strcmp(info->domain_attr->name, "auto"));
	CHECK(lists(info, "shm") && lists(info, "tcp") && lists(info, adapter->name));
	fi_freeinfo(info);
	hints->caps |= FI_REMOTE_COMM;
	FINE(ask(hints, &info));
	CHECK(lists(info, "auto") && !lists(info, "shm") && !lists(info, "tcp"));
	fi_freeinfo(info);
}

CASE(setting_picks_one_adapter)
{
	struct fi_info *info;

	FINE(setenv("FI_DAT_ADAPTER", adapter->name, 1));
	FINE(ask(usual_hints(FI_EP_MSG), &info));
	CHECK(lists(info, adapter->name) && !info->next);
	fi_freeinfo(info);
	capture_log();
	FINE(setenv("FI_DAT_ADAPTER", "no-such-adapter", 1));
	EQUAL(ask(usual_hints(FI_EP_MSG), &info), -FI_ENODATA);
	CHECK(logged("no-such-adapter: not offered to libfabric: it does not open"));
}

static void expect_objection(const char *attribute, const char *words)
{
	struct fi_info *info;

	denied_attribute = attribute;
	capture_log();
	FINE(setenv("FI_DAT_ADAPTER", adapter->name, 1));
	EQUAL(ask(usual_hints(FI_EP_RDM), &info), -FI_ENODATA);
	CHECK(logged("not offered to libfabric") && logged(words));
	FINE(unsetenv("FI_DAT_ADAPTER"));
	EQUAL(ask(usual_hints(FI_EP_RDM), &info), -FI_ENODATA);
}

CASE(adapter_whose_sends_do_not_wait_is_not_offered)
{
	expect_objection(NUDAPL_ATTR_SEND_WAITS, "a send that finds no receive");
}

CASE(adapter_that_cannot_tell_of_delivery_is_not_offered)
{
	expect_objection(NUDAPL_ATTR_DELIVERY, "before it has landed");
}

#define REFUSED(change)                                                                            \
	do {                                                                                       \
		struct fi_info *hints = usual_hints(FI_EP_MSG);                                    \
		struct fi_info *info;                                                              \
                                                                                                   \
		check_context(#change);                                                            \
		hints->change;                                                                     \
		EQUAL(ask(hints, &info), -FI_ENODATA);                                             \
	} while (0)

CASE(hints_that_cannot_be_met_get_nothing)
{
	FINE(setenv("FI_DAT_ADAPTER", adapter->name, 1));
	REFUSED(caps |= FI_TAGGED);
	REFUSED(caps |= FI_ATOMIC);
	REFUSED(domain_attr->mr_mode &= ~FI_MR_LOCAL);
	REFUSED(domain_attr->mr_mode &= ~FI_MR_PROV_KEY);
	REFUSED(domain_attr->cq_data_size = 8);
	REFUSED(tx_attr->msg_order = FI_ORDER_WAS);
	REFUSED(tx_attr->msg_order = FI_ORDER_RAS);
	REFUSED(tx_attr->msg_order = FI_ORDER_WAR);
	REFUSED(tx_attr->iov_limit = 5);
	REFUSED(tx_attr->rma_iov_limit = 2);
	REFUSED(tx_attr->size = 1 << 30);
	REFUSED(addr_format = FI_ADDR_STR);
}
