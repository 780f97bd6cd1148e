/* A C++ program without a cast, and what C++ programs did before they needed none. */
#include <cstring>
#include <string>
#include <type_traits>

extern "C" {
#include <dapl/kit/log.h>
#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
}

#define TRY(call)                                                                                  \
	if ((call) != DAT_SUCCESS)                                                                 \
	return printf("failed: %s\n", #call)

static_assert(std::is_same<decltype(&dat_cr_reject),
			   DAT_RETURN (*)(DAT_CR_HANDLE, DAT_COUNT, void *)>::value,
	      "a function still has C's type");
static_assert((DAT_EVD_CR_FLAG | DAT_EVD_DTO_FLAG) == 0x30, "flags are constants");
static_assert(std::is_same<decltype(DAT_EVD_CR_FLAG | 1), int>::value,
	      "only like flags make a set");

static_assert((DAT_EVD_CR_FLAG & 0x10U) == (DAT_EVD_CR_FLAG & 0x10UL), "a mask can have any type");

/* A program's own operator is used, and does not clash. */
static constexpr long operator|(DAT_QOS, DAT_QOS)
{
	return -1;
}
static_assert((DAT_QOS_ECONOMY | DAT_QOS_PREMIUM) == -1, "its own");

static bool has_data(DAT_CR_HANDLE request, const char *text)
{
	DAT_CR_PARAM param;

	return dat_cr_query(request, DAT_CR_FIELD_PRIVATE_DATA | DAT_CR_FIELD_PRIVATE_DATA_SIZE,
			    &param) == DAT_SUCCESS &&
	       memcmp(param.private_data, text, strlen(text)) == 0;
}

int main()
{
	static char memory[64];
	const std::string name = "shm";
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL, evd;
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;
	DAT_LMR_HANDLE lmr;
	DAT_PSP_HANDLE psp;
	DAT_EP_HANDLE ep;
	DAT_LMR_CONTEXT key;
	DAT_CONN_QUAL qual;
	DAT_IA_ATTR attr;
	DAT_LMR_PARAM param;
	DAT_EVENT event;
	DAT_HA_RELATIONSHIP related;
	DAT_REGION_DESCRIPTION region;
	DAT_MEM_PRIV_FLAGS rights = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;

	rights |= DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG;
	rights &= ~DAT_MEM_PRIV_REMOTE_READ_FLAG;
	rights &= rights & ~DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
	auto streams = DAT_EVD_CR_FLAG | DAT_EVD_SOFTWARE_FLAG;
	streams |= +DAT_EVD_CONNECTION_FLAG;
	region.for_va = memory;
	TRY(dat_registry_providers_related("tcp", name.c_str(), &related));
	TRY(dat_ia_open("shm", 8, &async_evd, &ia));
	TRY(dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, &attr, 0, nullptr));
	TRY(dat_pz_create(ia, &pz));
	TRY(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof(memory), pz, rights,
			   DAT_VA_TYPE_VA, &lmr, &key, nullptr, nullptr, nullptr));
	TRY(dat_lmr_query(lmr, DAT_LMR_FIELD_MEM_PRIV | DAT_LMR_FIELD_LENGTH, &param));
	TRY(dat_evd_create(ia, 8, DAT_HANDLE_NULL, streams, &evd));
	TRY(dat_psp_create_any(ia, &qual, evd, DAT_PSP_CONSUMER_FLAG, &psp));
	TRY(dat_ep_create(ia, pz, nullptr, nullptr, evd, nullptr, &ep));
	TRY(dat_ep_connect(ep, attr.ia_address_ptr, qual, DAT_TIMEOUT_INFINITE, 5, "hello",
			   DAT_QOS_BEST_EFFORT,
			   DAT_CONNECT_DEFAULT_FLAG | DAT_CONNECT_MULTIPATH_REQUESTED_FLAG));
	TRY(dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, nullptr));

	const DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
	if (!has_data(request, "hello") ||
	    param.mem_priv != (+DAT_MEM_PRIV_LOCAL_READ_FLAG | +DAT_MEM_PRIV_LOCAL_WRITE_FLAG |
			       +DAT_IB_MEM_PRIV_REMOTE_ATOMIC))
		return puts("failed: the data or the rights");
	TRY(dat_cr_reject(request, 2, "no"));

	/* The remaining calls that take data, on handles that are no longer good. */
	TRY(dat_ep_free(ep));
	if (!dat_cr_accept(request, ep, 3, "yes") ||
	    !dat_ep_common_connect(ep, nullptr, 1, 0, NULL) ||
	    !dat_ep_dup_connect(ep, ep, 1, 3, name.c_str(), DAT_QOS_BEST_EFFORT))
		return puts("failed: a freed handle was taken");
	TRY(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
	puts("no cast was needed");
}
