/*
 * string.c - memcpy(), memmove(), memset() and memcmp(), which a compiler may call even in
 * freestanding code.
 *
 * They move words in unrolled loops, since QEMU's emulator runs `rep movsb` a byte at a time.
 */
#include "base/compiler.h"

typedef uint64_t __attribute__((may_alias, aligned(1))) word;

#define WORDS 8

void *memcpy(void *to, const void *from, size_t bytes);
void *memmove(void *to, const void *from, size_t bytes);
void *memset(void *to, int byte, size_t bytes);
int memcmp(const void *a, const void *b, size_t bytes);

/* Copies from low addresses to high, which memmove() relies on. */
void *memcpy(void *to, const void *from, size_t bytes)
{
	const uint8_t *in = from;
	uint8_t *out = to;

	for (; bytes >= sizeof(word[WORDS]); bytes -= sizeof(word[WORDS]))
#pragma GCC unroll 8
		for (int i = 0; i < WORDS; i++, in += sizeof(word), out += sizeof(word))
			*(word *)out = *(const word *)in;
	for (; bytes >= sizeof(word);
	     bytes -= sizeof(word), in += sizeof(word), out += sizeof(word))
		*(word *)out = *(const word *)in;
	while (bytes--)
		*out++ = *in++;
	return to;
}

void *memmove(void *to, const void *from, size_t bytes)
{
	const uint8_t *in = from;
	uint8_t *out = to;

	if ((uintptr_t)to - (uintptr_t)from >= bytes)
		return memcpy(to, from, bytes);
	for (; bytes >= sizeof(word); bytes -= sizeof(word))
		((word *)(out + bytes))[-1] = ((const word *)(in + bytes))[-1];
	while (bytes--)
		out[bytes] = in[bytes];
	return to;
}

void *memset(void *to, int byte, size_t bytes)
{
	uint64_t pattern = (uint8_t)byte * (UINT64_MAX / UINT8_MAX);
	uint8_t *out = to;

	for (; bytes >= sizeof(word[WORDS]); bytes -= sizeof(word[WORDS]))
#pragma GCC unroll 8
		for (int i = 0; i < WORDS; i++, out += sizeof(word))
			*(word *)out = pattern;
	while (bytes--)
		*out++ = (uint8_t)byte;
	return to;
}

int memcmp(const void *a, const void *b, size_t bytes)
{
	const uint8_t *left = a, *right = b;

	for (; bytes; bytes--, left++, right++)
		if (*left != *right)
			return *left - *right;
	return 0;
}
