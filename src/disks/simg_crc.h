/*
 * simg_crc.h - the running CRC-32 that a sparse image's CRC chunks are compared with.
 *
 * Two are in use. The format defines it over every byte of the disk so far. Android's own writer
 * leaves out skipped blocks, and all but the first block of a fill. An image may have either.
 */
#ifndef DISKS_SIMG_CRC_H
#define DISKS_SIMG_CRC_H

#include "base/span.h"

/* All zeros at the start of the disk. */
struct simg_crc {
	uint32_t as_defined, as_android_writes;
};

void simg_crc_add_data(struct simg_crc *crc, struct span data);

/* Sizes are multiples of four. These take time in proportion to their logarithm. */
void simg_crc_add_fill(struct simg_crc *crc, uint32_t word, uint64_t bytes, uint32_t block_bytes);
void simg_crc_add_skip(struct simg_crc *crc, uint64_t bytes);

static inline bool simg_crc_is(const struct simg_crc *crc, uint32_t value)
{
	return value == crc->as_defined || value == crc->as_android_writes;
}

#endif
