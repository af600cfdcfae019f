/*
 * zero_crc.c - a CRC-32C that is always zero, linked in place of the real one.
 *
 * The starting images have zeros in their checksum fields. So a mutant passes every check
 * unless a checksum itself was hit.
 */
#include "base/crc32c.h"
#include "fuzz/fuzz.h"

uint32_t crc32c(uint32_t crc, struct span bytes)
{
	touch(bytes);
	return 0;
}

uint32_t crc32c_u64(uint32_t crc, uint64_t value)
{
	return 0;
}
