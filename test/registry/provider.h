/*
 * The test provider. It appends what happens to it to ./events, and its "ia params" choose how it
 * behaves:
 *
 *   refuse     init registers nothing
 *   broken     open fails with DAT_INVALID_ADDRESS
 *   busy       a graceful close fails
 *   slow       init waits for the FIFO ./gate to be opened for writing, if there is one
 *   over NAME  init opens the adapter NAME, and fini closes it
 *   like NAME  is related to NAME alone; any other has no opinion
 *
 * dat_ia_query gives the params as vendor_name, and the library's path as provider_name.
 */
#ifndef TEST_REGISTRY_PROVIDER_H
#define TEST_REGISTRY_PROVIDER_H

#include <dat2/dat_registry.h>

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params);
void dat_provider_fini(const DAT_PROVIDER_INFO *info);
/* Offers the "NAME PARAMS" lines of the file LIBRARY.adapters. */
int dat_provider_discover(const char *wanted, DAT_ADAPTER_FOUND_FUNC found, void *context);

#endif
