/*
 * crc32c.c - CRC-32C in software (the reflected polynomial 0x82f63b78), by slicing-by-8. The
 * preprocessor builds the tables, so they are constant data.
 */
#include "base/crc32c.h"

#include "base/bytes.h"

/* A CRC is linear, so the entries for a byte's eight bits give all 256. */
#define SUMS_2(sum, a) (sum), (sum) ^ (a)
#define SUMS_4(sum, a, b) SUMS_2(sum, a), SUMS_2((sum) ^ (b), a)
#define SUMS_16(sum, a, b, c, d)                                                 \
	SUMS_4(sum, a, b), SUMS_4((sum) ^ (c), a, b), SUMS_4((sum) ^ (d), a, b), \
		SUMS_4((sum) ^ (c) ^ (d), a, b)
#define SUMS_64(sum, e, f, ...)                                       \
	SUMS_16(sum, __VA_ARGS__), SUMS_16((sum) ^ (e), __VA_ARGS__), \
		SUMS_16((sum) ^ (f), __VA_ARGS__), SUMS_16((sum) ^ (e) ^ (f), __VA_ARGS__)
#define TABLE(a, b, c, d, e, f, g, h)                                                      \
	{                                                                                  \
		SUMS_64(0U, e, f, a, b, c, d), SUMS_64(g, e, f, a, b, c, d),               \
			SUMS_64(h, e, f, a, b, c, d), SUMS_64((g) ^ (h), e, f, a, b, c, d) \
	}

/* tables[n][byte] is the CRC of `byte` and then n zeros. */
static const uint32_t tables[8][256] = {
	TABLE(0xf26b8303, 0xe13b70f7, 0xc79a971f, 0x8ad958cf, 0x105ec76f, 0x20bd8ede, 0x417b1dbc,
	      0x82f63b78),
	TABLE(0x13a29877, 0x274530ee, 0x4e8a61dc, 0x9d14c3b8, 0x3fc5f181, 0x7f8be302, 0xff17c604,
	      0xfbc3faf9),
	TABLE(0xa541927e, 0x4f6f520d, 0x9edea41a, 0x38513ec5, 0x70a27d8a, 0xe144fb14, 0xc76580d9,
	      0x8b277743),
	TABLE(0xdd45aab8, 0xbf672381, 0x7b2231f3, 0xf64463e6, 0xe964b13d, 0xd725148b, 0xaba65fe7,
	      0x52a0c93f),
	TABLE(0x38116fac, 0x7022df58, 0xe045beb0, 0xc5670b91, 0x8f2261d3, 0x1ba8b557, 0x37516aae,
	      0x6ea2d55c),
	TABLE(0xef306b19, 0xdb8ca0c3, 0xb2f53777, 0x6006181f, 0xc00c303e, 0x85f4168d, 0x0e045beb,
	      0x1c08b7d6),
	TABLE(0x68032cc8, 0xd0065990, 0xa5e0c5d1, 0x4e2dfd53, 0x9c5bfaa6, 0x3d5b83bd, 0x7ab7077a,
	      0xf56e0ef4),
	TABLE(0x493c7d27, 0x9278fa4e, 0x211d826d, 0x423b04da, 0x847609b4, 0x0d006599, 0x1a00cb32,
	      0x34019664),
};

uint32_t crc32c_u64(uint32_t crc, uint64_t value)
{
	uint64_t v = value ^ crc;

	return tables[7][v & 255] ^ tables[6][v >> 8 & 255] ^ tables[5][v >> 16 & 255] ^
	       tables[4][v >> 24 & 255] ^ tables[3][v >> 32 & 255] ^ tables[2][v >> 40 & 255] ^
	       tables[1][v >> 48 & 255] ^ tables[0][v >> 56];
}

uint32_t crc32c(uint32_t crc, struct span bytes)
{
	size_t at = 0;

	for (; bytes.len - at >= 8; at += 8)
		crc = crc32c_u64(crc, load_le64(bytes.ptr + at));
	for (; at < bytes.len; at++)
		crc = crc >> 8 ^ tables[0][(crc ^ bytes.ptr[at]) & 255];
	return crc;
}
