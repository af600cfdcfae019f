/*
 * span.h - struct span, a pointer and a length that own nothing; and the memory and string
 * functions that portable code uses in place of <string.h>.
 */
#ifndef BASE_SPAN_H
#define BASE_SPAN_H

#include "base/compiler.h"

struct span {
	const uint8_t *ptr;
	size_t len;
};

/* For "%.*s". */
#define SPAN_ARG(s) (int)(s).len, (const char *)(s).ptr

/* Unlike their libc namesakes, these accept NULL with a length of zero. */
static inline void mem_copy(void *to, const void *from, size_t bytes)
{
	if (bytes)
		__builtin_memcpy(to, from, bytes);
}

static inline void mem_move(void *to, const void *from, size_t bytes)
{
	if (bytes)
		__builtin_memmove(to, from, bytes);
}

static inline void mem_zero(void *to, size_t bytes)
{
	if (bytes)
		__builtin_memset(to, 0, bytes);
}

static inline int mem_compare(const void *a, const void *b, size_t bytes)
{
	return bytes ? __builtin_memcmp(a, b, bytes) : 0;
}

static inline size_t str_len(const char *text)
{
	size_t len = 0;

	while (text[len])
		len++;
	return len;
}

static inline struct span span_of(const void *ptr, size_t len)
{
	return (struct span){ ptr, len };
}

static inline struct span span_str(const char *text)
{
	return span_of(text, str_len(text));
}

static inline bool span_equal(struct span a, struct span b)
{
	return a.len == b.len && mem_compare(a.ptr, b.ptr, a.len) == 0;
}

static inline int span_compare(struct span a, struct span b)
{
	int order = mem_compare(a.ptr, b.ptr, MIN(a.len, b.len));

	return order ? order : COMPARE(a.len, b.len);
}

static inline int str_compare(const char *a, const char *b)
{
	while (*a && *a == *b)
		a++, b++;
	return (uint8_t)*a - (uint8_t)*b;
}

static inline bool span_starts_with(struct span s, const char *prefix)
{
	size_t len = str_len(prefix);

	return s.len >= len && mem_compare(s.ptr, prefix, len) == 0;
}

static inline bool span_ends_with(struct span s, const char *suffix)
{
	size_t len = str_len(suffix);

	return s.len >= len && (!len || mem_compare(s.ptr + s.len - len, suffix, len) == 0);
}

static inline bool span_is(struct span s, const char *text)
{
	return span_equal(s, span_str(text));
}

/* What follows the first `bytes`, if anything. */
static inline struct span span_after(struct span s, size_t bytes)
{
	return bytes < s.len ? span_of(s.ptr + bytes, s.len - bytes) : (struct span){ 0 };
}

static inline size_t span_leading_zeros(struct span s)
{
	size_t count = 0;

	while (count < s.len && !s.ptr[count])
		count++;
	return count;
}

/* It compares the span with itself, one byte on, which is as fast as the host's memcmp(). */
static inline bool span_is_zeros(struct span s)
{
	return !s.len || (!s.ptr[0] && mem_compare(s.ptr, s.ptr + 1, s.len - 1) == 0);
}

/* The index of the first `byte`, or s.len. */
static inline size_t span_find(struct span s, uint8_t byte)
{
	size_t at = 0;

	while (at < s.len && s.ptr[at] != byte)
		at++;
	return at;
}

/* Split `bytes` off the front of `in`. Failure changes nothing. */
static inline bool span_take(struct span *in, size_t bytes, struct span *out)
{
	if (bytes > in->len)
		return false;
	*out = span_of(in->ptr, bytes);
	if (bytes)
		*in = span_of(in->ptr + bytes, in->len - bytes);
	return true;
}

#endif
