/* bytes.h - integers in either byte order, and a little-endian cursor over untrusted bytes. */
#ifndef BASE_BYTES_H
#define BASE_BYTES_H

#include "base/span.h"

static inline uint16_t load_le16(const uint8_t *p)
{
	return (uint16_t)(p[0] | p[1] << 8);
}

static inline uint32_t load_le32(const uint8_t *p)
{
	return load_le16(p) | (uint32_t)load_le16(p + 2) << 16;
}

static inline uint64_t load_le64(const uint8_t *p)
{
	return load_le32(p) | (uint64_t)load_le32(p + 4) << 32;
}

static inline void store_le16(uint8_t *p, uint16_t value)
{
	p[0] = (uint8_t)value;
	p[1] = (uint8_t)(value >> 8);
}

static inline void store_le32(uint8_t *p, uint32_t value)
{
	store_le16(p, (uint16_t)value);
	store_le16(p + 2, (uint16_t)(value >> 16));
}

static inline void store_le64(uint8_t *p, uint64_t value)
{
	store_le32(p, (uint32_t)value);
	store_le32(p + 4, (uint32_t)(value >> 32));
}

static inline uint16_t load_be16(const uint8_t *p)
{
	return __builtin_bswap16(load_le16(p));
}

static inline uint32_t load_be32(const uint8_t *p)
{
	return __builtin_bswap32(load_le32(p));
}

static inline uint64_t load_be64(const uint8_t *p)
{
	return __builtin_bswap64(load_le64(p));
}

static inline void store_be32(uint8_t *p, uint32_t value)
{
	store_le32(p, __builtin_bswap32(value));
}

static inline void store_be64(uint8_t *p, uint64_t value)
{
	store_le64(p, __builtin_bswap64(value));
}

/* Reading past the end gives zeros and sets `overrun`, so a decoder checks once. */
struct cursor {
	struct span rest;
	bool overrun;
};

static inline struct span cursor_span(struct cursor *in, size_t bytes)
{
	struct span out = { 0 };

	if (!span_take(&in->rest, bytes, &out))
		*in = (struct cursor){ .overrun = true };
	return out;
}

static inline uint8_t cursor_u8(struct cursor *in)
{
	struct span s = cursor_span(in, 1);

	return s.len ? s.ptr[0] : 0;
}

static inline uint16_t cursor_u16(struct cursor *in)
{
	struct span s = cursor_span(in, 2);

	return s.len ? load_le16(s.ptr) : 0;
}

static inline uint32_t cursor_u32(struct cursor *in)
{
	struct span s = cursor_span(in, 4);

	return s.len ? load_le32(s.ptr) : 0;
}

static inline uint64_t cursor_u64(struct cursor *in)
{
	struct span s = cursor_span(in, 8);

	return s.len ? load_le64(s.ptr) : 0;
}

#endif
