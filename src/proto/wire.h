/*
 * wire.h - encodes and decodes the byte strings, text and times that both requests and replies
 * carry. docs/protocol.md has the byte layouts.
 */
#ifndef PROTO_WIRE_H
#define PROTO_WIRE_H

#include <keel/types.h>

#include "base/buf.h"
#include "base/bytes.h"

static inline void wire_put_span(struct buf *out, struct span bytes)
{
	buf_u32(out, (uint32_t)bytes.len);
	buf_put(out, bytes);
}

static inline struct span wire_span(struct cursor *in)
{
	return cursor_span(in, cursor_u32(in));
}

static inline void wire_put_time(struct buf *out, struct keel_time time)
{
	buf_u64(out, (uint64_t)time.sec);
	buf_u32(out, time.nsec);
}

static inline struct keel_time wire_time(struct cursor *in)
{
	int64_t sec = (int64_t)cursor_u64(in);

	return (struct keel_time){ sec, cursor_u32(in) };
}

/* Send the string in an array of `room` bytes, even if that lacks its NUL. */
static inline void wire_put_text(struct buf *out, const char *text, size_t room)
{
	wire_put_span(out, span_of(text, span_find(span_of(text, room - 1), 0)));
}

/* Text that holds a NUL, or leaves no room for one, counts as an overrun. */
static inline void wire_text(struct cursor *in, char *out, size_t room)
{
	struct span text = wire_span(in);

	if (text.len >= room || span_find(text, 0) < text.len) {
		*in = (struct cursor){ .overrun = true };
		text.len = 0;
	}
	mem_copy(out, text.ptr, text.len);
	out[text.len] = 0;
}

/* Whether decoding consumed exactly the input: no overrun, and no bytes left. */
static inline bool wire_at_end(const struct cursor *in)
{
	return !in->overrun && !in->rest.len;
}

static inline bool target_is_valid(struct span target)
{
	return target.len >= 1 && target.len <= KEEL_TARGET_MAX &&
	       span_find(target, 0) == target.len;
}

#endif
