#ifndef PROVIDERS_TCP_CRC32C_H
#define PROVIDERS_TCP_CRC32C_H

#include <stddef.h>
#include <stdint.h>

/* Continues a CRC32C, which starts as 0. It uses the processor's instruction if there is one. */
uint32_t crc32c(uint32_t crc, const void *bytes, size_t size);
/* The same without the instruction. */
uint32_t crc32c_by_table(uint32_t crc, const void *bytes, size_t size);

#endif
