/* crc32c.h - CRC-32C (Castagnoli), the checksum of keel's journals and of ext4's metadata. */
#ifndef BASE_CRC32C_H
#define BASE_CRC32C_H

#include "base/span.h"

/* The raw update, with no inversion: the standard value is ~crc32c(~0, bytes). */
uint32_t crc32c(uint32_t crc, struct span bytes);

/* The same, over the eight little-endian bytes of `value`. */
uint32_t crc32c_u64(uint32_t crc, uint64_t value);

#endif
