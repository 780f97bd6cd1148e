/* How a provider makes itself known to libdat2. */
#ifndef _DAT_REGISTRY_H_
#define _DAT_REGISTRY_H_

#include <dat2/udat_redirection.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: dat_registry - how a provider joins the registry
 */

/*
 * A provider library exports these two functions. The first runs before an adapter of the library
 * is opened, with the "ia params" of its entry, and calls dat_registry_add_provider. The second
 * runs after that adapter's last close, and calls dat_registry_remove_provider.
 */
#define DAT_PROVIDER_INIT_FUNC_NAME dat_provider_init
#define DAT_PROVIDER_INIT_FUNC_STR "dat_provider_init"
typedef void (*DAT_PROVIDER_INIT_FUNC)(const DAT_PROVIDER_INFO *info, const char *params);

#define DAT_PROVIDER_FINI_FUNC_NAME dat_provider_fini
#define DAT_PROVIDER_FINI_FUNC_STR "dat_provider_fini"
typedef void (*DAT_PROVIDER_FINI_FUNC)(const DAT_PROVIDER_INFO *info);

/* Whether two adapters are paths to the same place, so that one can stand in for the other. */
typedef enum dat_ha_relationship {
	DAT_HA_FALSE,
	DAT_HA_TRUE,
	DAT_HA_UNKNOWN,
	DAT_HA_CONFLICTING,
	DAT_HA_EXTENSION_BASE,
} DAT_HA_RELATIONSHIP;

/**
 * dat_registry_add_provider - offer an adapter
 *
 * @table serves the name, version and thread safety in @info, and must stay valid until it is
 * removed. A program may call this too, with no dat.conf entry. If that combination already has a
 * provider it gives DAT_PROVIDER_ALREADY_REGISTERED.
 */
DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info);

/**
 * dat_registry_remove_provider - withdraw an adapter
 *
 * Gives DAT_PROVIDER_IN_USE while the adapter is open, and DAT_PROVIDER_NOT_FOUND unless @table is
 * registered for @info.
 */
DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info);

/**
 * dat_registry_providers_related - ask whether two adapters can stand in for each other
 *
 * Opens both for a moment and asks each about the other. @relationship is the answer of those that
 * gave one: DAT_HA_CONFLICTING if they disagree, and DAT_HA_UNKNOWN if neither did. If an adapter
 * cannot be opened, the call gives that error.
 */
DAT_RETURN dat_registry_providers_related(const DAT_NAME_PTR first, const DAT_NAME_PTR second,
					  DAT_HA_RELATIONSHIP *relationship);

/**
 * dats_get_ia_handle - translate an IA handle, in either direction
 *
 * A consumer's IA handle is a small integer, and a provider's is its own pointer. Given either,
 * this finds the other, from the return of ia_open_func until that of ia_close_func. It takes no
 * lock, so a provider can call it anywhere.
 */
DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE *other);

#ifdef __cplusplus
}
#endif

#ifdef DAT_CXX_HPP
#define dat_registry_providers_related(first, second, relationship)                                \
	dat_registry_providers_related(::nudapl_cxx::name(first), ::nudapl_cxx::name(second),      \
				       relationship)
#endif

#endif
