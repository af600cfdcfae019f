/* crc32c.c - the reflected polynomial 0x82f63b78, four bits at a time. */
#include "base/crc32c.h"

#include "base/bytes.h"

static const uint32_t nibble_crc[16] = {
	0x00000000, 0x105ec76f, 0x20bd8ede, 0x30e349b1, 0x417b1dbc, 0x5125dad3,
	0x61c69362, 0x7198540d, 0x82f63b78, 0x92a8fc17, 0xa24bb5a6, 0xb21572c9,
	0xc38d26c4, 0xd3d3e1ab, 0xe330a81a, 0xf36e6f75,
};

uint32_t crc32c(uint32_t crc, struct span bytes)
{
	for (size_t i = 0; i < bytes.len; i++) {
		crc ^= bytes.ptr[i];
		crc = crc >> 4 ^ nibble_crc[crc & 15];
		crc = crc >> 4 ^ nibble_crc[crc & 15];
	}
	return crc;
}

uint32_t crc32c_u64(uint32_t crc, uint64_t value)
{
	uint8_t raw[8];

	store_le64(raw, value);
	return crc32c(crc, span_of(raw, sizeof(raw)));
}
