/* buf.c - appends bytes and little-endian integers to a struct buf. */
#include "base/buf.h"

#include "base/bytes.h"
#include "base/escape.h"
#include "base/vec.h"

void buf_free(struct buf *buf)
{
	if (buf->heap)
		heap_free(buf->heap, buf->ptr);
	*buf = buf_on(buf->heap);
}

uint8_t *buf_extend(struct buf *buf, size_t bytes)
{
	if (!buf->failed && bytes > buf->room - buf->len)
		buf->failed = !buf->heap ||
			      !vec_grow(buf->heap, &buf->ptr, &buf->room, buf->len, bytes, 1);
	if (buf->failed)
		return NULL;
	buf->len += bytes;
	return buf->ptr + buf->len - bytes;
}

void buf_put(struct buf *buf, struct span bytes)
{
	uint8_t *to = bytes.len ? buf_extend(buf, bytes.len) : NULL;

	if (to)
		mem_copy(to, bytes.ptr, bytes.len);
}

static void put_integer(struct buf *buf, uint64_t value, size_t bytes)
{
	uint8_t raw[8];

	store_le64(raw, value);
	buf_put(buf, span_of(raw, bytes));
}

void buf_u8(struct buf *buf, uint8_t value)
{
	put_integer(buf, value, 1);
}

void buf_u16(struct buf *buf, uint16_t value)
{
	put_integer(buf, value, 2);
}

void buf_u32(struct buf *buf, uint32_t value)
{
	put_integer(buf, value, 4);
}

void buf_u64(struct buf *buf, uint64_t value)
{
	put_integer(buf, value, 8);
}

void buf_put_utf8(struct buf *buf, uint32_t character)
{
	static const uint8_t leads[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	buf_u8(buf, (uint8_t)(leads[more] | character >> 6 * more));
	while (more--)
		buf_u8(buf, (uint8_t)(0x80 | (character >> 6 * more & 0x3f)));
}

void buf_put_escaped(struct buf *buf, struct span text)
{
	for (size_t at = 0; at < text.len;) {
		struct escaped escaped;

		at += escape_next(text.ptr + at, text.len - at, ESCAPE_HEX, &escaped);
		buf_put(buf, span_of(escaped.text, escaped.len));
	}
}

const char *buf_str(struct buf *buf)
{
	buf_u8(buf, 0);
	if (buf->failed)
		return NULL;
	buf->len--;
	return (const char *)buf->ptr;
}
