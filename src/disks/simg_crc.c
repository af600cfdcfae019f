/* simg_crc.c - extends a CRC-32 over data with libdeflate, and over a repeated word by squaring. */
#include "disks/simg_crc.h"

#include <libdeflate.h>

/* Polynomials have x^0 in their top bit. This is x^32, modulo the polynomial of CRC-32. */
#define X_32 0xedb88320U

static uint32_t multiply(uint32_t a, uint32_t b)
{
	uint32_t product = 0;

	for (; a; a <<= 1) {
		if (a >> 31)
			product ^= b;
		b = b >> 1 ^ (b & 1 ? X_32 : 0);
	}
	return product;
}

/*
 * One word takes the CRC's state to `state * factor + term`. Doing that twice is a step of the same
 * form, so each bit of `count` needs one.
 */
static uint32_t repeat(uint32_t crc, uint32_t word, uint64_t count)
{
	uint32_t state = ~crc, factor = X_32, term = multiply(word, X_32);

	for (; count; count >>= 1) {
		if (count & 1)
			state = multiply(state, factor) ^ term;
		term ^= multiply(term, factor);
		factor = multiply(factor, factor);
	}
	return ~state;
}

void simg_crc_add_data(struct simg_crc *crc, struct span data)
{
	crc->as_defined = libdeflate_crc32(crc->as_defined, data.ptr, data.len);
	crc->as_android_writes = libdeflate_crc32(crc->as_android_writes, data.ptr, data.len);
}

void simg_crc_add_fill(struct simg_crc *crc, uint32_t word, uint64_t bytes, uint32_t block_bytes)
{
	crc->as_defined = repeat(crc->as_defined, word, bytes / 4);
	crc->as_android_writes = repeat(crc->as_android_writes, word, block_bytes / 4);
}

void simg_crc_add_skip(struct simg_crc *crc, uint64_t bytes)
{
	crc->as_defined = repeat(crc->as_defined, 0, bytes / 4);
}
