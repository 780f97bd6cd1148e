/*
 * Lets sources written for DAT 1.2 compile against DAT 2.0. Link with -ldat, which is libdat2 by
 * another name. The result is a 2.0 program: it opens u2.0 adapters and has 2.0's structures.
 */
#ifndef DAT_1_2_UDAT_H
#define DAT_1_2_UDAT_H

#warning "<dat/udat.h> is the header of DAT 1.2; the current one is <dat2/udat.h>"

#include <dat2/udat.h>

/* The address in a DAT_RMR_TRIPLET. */
#define target_address virtual_address

/* Three calls gained arguments in 2.0. These take the arguments of 1.2. */

static inline DAT_RETURN
dat_1_2_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE mem_type, DAT_REGION_DESCRIPTION region,
		   DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
		   DAT_LMR_HANDLE *lmr, DAT_LMR_CONTEXT *lmr_context, DAT_RMR_CONTEXT *rmr_context,
		   DAT_VLEN *registered_length, DAT_VADDR *registered_address)
{
	return dat_lmr_create(ia, mem_type, region, length, pz, privileges, DAT_VA_TYPE_VA, lmr,
			      lmr_context, rmr_context, registered_length, registered_address);
}

static inline DAT_RETURN dat_1_2_rmr_bind(DAT_RMR_HANDLE rmr, const DAT_LMR_TRIPLET *range,
					  DAT_MEM_PRIV_FLAGS privileges, DAT_EP_HANDLE ep,
					  DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
					  DAT_RMR_CONTEXT *rmr_context)
{
	return dat_rmr_bind(rmr, DAT_HANDLE_NULL, range, privileges, DAT_VA_TYPE_VA, ep, cookie,
			    flags, rmr_context);
}

static inline DAT_RETURN dat_1_2_cr_reject(DAT_CR_HANDLE cr)
{
	return dat_cr_reject(cr, 0, NULL);
}

/*
 * The number of arguments chooses the form, because sources that know both versions look at
 * DAT_VERSION_MAJOR and then pass those of 2.0.
 */
#define DAT_1_2_4TH(a, b, c, chosen, ...) chosen
#define DAT_1_2_10TH(a, b, c, d, e, f, ...) DAT_1_2_4TH(__VA_ARGS__)
#define DAT_1_2_13TH(a, b, c, ...) DAT_1_2_10TH(__VA_ARGS__)

#define dat_lmr_create(...)                                                                        \
	DAT_1_2_13TH(__VA_ARGS__, dat_lmr_create, dat_1_2_lmr_create, 0)(__VA_ARGS__)
#define dat_rmr_bind(...)                                                                          \
	DAT_1_2_10TH(__VA_ARGS__, dat_rmr_bind, dat_rmr_bind, dat_1_2_rmr_bind, 0)(__VA_ARGS__)
#undef dat_cr_reject
#define dat_cr_reject(...)                                                                         \
	DAT_1_2_4TH(__VA_ARGS__, dat_cr_reject, dat_cr_reject, dat_1_2_cr_reject, 0)(__VA_ARGS__)

#endif
