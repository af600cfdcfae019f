/* csum.h - helpers for the CRC-32C checksums of ext4 (metadata_csum) and of its journal. */
#ifndef SERVERS_EXT_CSUM_H
#define SERVERS_EXT_CSUM_H

#include "base/bytes.h"
#include "base/crc32c.h"

static inline uint32_t sum_u32(uint32_t crc, uint32_t value)
{
	uint8_t raw[4];

	store_le32(raw, value);
	return crc32c(crc, span_of(raw, sizeof(raw)));
}

/* Sum a structure as if the field that holds its sum, of up to four bytes, were zero. */
static inline uint32_t sum_around(uint32_t crc, struct span bytes, size_t field_at,
				  size_t field_bytes)
{
	static const uint8_t zeros[4];
	size_t after = field_at + field_bytes;

	crc = crc32c(crc, span_of(bytes.ptr, field_at));
	crc = crc32c(crc, span_of(zeros, field_bytes));
	return crc32c(crc, span_of(bytes.ptr + after, bytes.len - after));
}

#endif
