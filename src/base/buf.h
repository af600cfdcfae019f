/*
 * buf.h - an output buffer, which either grows on the heap or fills fixed storage.
 *
 * A write that does not fit is dropped and sets `failed`. Every later write is dropped too, so an
 * encoder needs to check only once, at the end.
 */
#ifndef BASE_BUF_H
#define BASE_BUF_H

#include "base/heap.h"

struct buf {
	const struct heap *heap; /* NULL for fixed storage */
	uint8_t *ptr;
	size_t len, room;
	bool failed;
};

static inline struct buf buf_on(const struct heap *heap)
{
	return (struct buf){ .heap = heap };
}

static inline struct buf buf_fixed(void *storage, size_t bytes)
{
	return (struct buf){ .ptr = storage, .room = bytes };
}

static inline struct span buf_span(const struct buf *buf)
{
	return span_of(buf->ptr, buf->len);
}

/* Empty it and clear `failed`, keeping the storage. */
static inline void buf_reset(struct buf *buf)
{
	buf->len = 0;
	buf->failed = false;
}

void buf_free(struct buf *buf);

/* Append `bytes` (at least one) for the caller to fill. NULL on failure. */
uint8_t *buf_extend(struct buf *buf, size_t bytes);

void buf_put(struct buf *buf, struct span bytes);
void buf_u8(struct buf *buf, uint8_t value);
void buf_u16(struct buf *buf, uint16_t value);
void buf_u32(struct buf *buf, uint32_t value);
void buf_u64(struct buf *buf, uint64_t value);

/* Append a character, which is at most U+10FFFF. */
void buf_put_utf8(struct buf *buf, uint32_t character);

/* Append untrusted text, escaped in the ESCAPE_HEX style of escape.h. It can grow fourfold. */
void buf_put_escaped(struct buf *buf, struct span text);

/* The contents with a NUL after them that `len` does not count. NULL on failure. */
const char *buf_str(struct buf *buf);

#endif
