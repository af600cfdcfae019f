/*
 * decoder_warm_up.c - runs each decompressor once on a built-in sample, before a server enters its
 * jail. Some libraries initialize on first use, with system calls that the jail would deny.
 */
#include "block/decoder.h"

#define SAMPLE(bytes) bytes, sizeof(bytes) - 1
#define PLAIN "keel"

/* PLAIN, for each library. The xz stream stands for LZMA too, and uses both CRC-32 and CRC-64. */
static const struct {
	enum block_compression compression;
	const char *bytes;
	size_t len;
} samples[] = {
	{ BLOCK_ZLIB, SAMPLE("\x78\x9c\xcb\x4e\x4d\xcd\x01\x00\x04\x15\x01\xa2") },
#if KEEL_LZO
	{ BLOCK_LZO, SAMPLE("\x15" PLAIN "\x11\x00\x00") },
#endif
	{ BLOCK_XZ, SAMPLE("\xfd\x37\x7a\x58\x5a\x00\x00\x04\xe6\xd6\xb4\x46\x02\x00\x21\x01"
			   "\x00\x00\x00\x00\x37\x27\x97\xd6\x01\x00\x03" PLAIN "\x00"
			   "\x5e\xa8\x80\x57\xae\xf5\x09\xca\x00\x01\x1c\x04\x6f\x2c\x9c\xc1"
			   "\x1f\xb6\xf3\x7d\x01\x00\x00\x00\x00\x04\x59\x5a") },
	{ BLOCK_LZ4, SAMPLE("\x40" PLAIN) },
	{ BLOCK_ZSTD, SAMPLE("\x28\xb5\x2f\xfd\x00\x58\x21\x00\x00" PLAIN) },
};

int block_decoder_warm_up(const struct heap *heap)
{
	struct block_decoder *decoder = block_decoder_new(heap);
	int rc = decoder ? KEEL_OK : KEEL_ENOMEM;

	for (size_t i = 0; i < ARRAY_LEN(samples) && rc == KEEL_OK; i++) {
		struct span in = span_of(samples[i].bytes, samples[i].len);
		uint8_t plain[sizeof(PLAIN)];
		size_t got;

		rc = block_decode(decoder, samples[i].compression, in, plain, sizeof(plain), &got);
	}
	block_decoder_free(decoder);
	return rc;
}
