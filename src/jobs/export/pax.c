/*
 * pax.c - appends a "LENGTH key=value" record to an extended header, and corrects the header's
 * size, checksum and padding. POSIX defines the format under "pax Extended Header".
 */
#include "jobs/export/pax.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { BLOCK_BYTES = 512, SIZE_AT = 124, SIZE_BYTES = 12, SUM_AT = 148, SUM_BYTES = 8 };

/* A record starts with its length, which counts its own digits. */
static void put_record(struct buf *out, const char *key, const char *value)
{
	size_t rest = strlen(key) + strlen(value) + strlen(" =\n");
	size_t digits = 1;
	char length[24];

	while (text_format(length, sizeof(length), "%zu", rest + digits) > digits)
		digits++;
	buf_put(out, span_str(length));
	buf_u8(out, ' ');
	buf_put(out, span_str(key));
	buf_u8(out, '=');
	buf_put(out, span_str(value));
	buf_u8(out, '\n');
}

static void set_size(uint8_t header[BLOCK_BYTES], uint32_t bytes)
{
	unsigned sum = 0;

	snprintf((char *)header + SIZE_AT, SIZE_BYTES, "%011o", bytes);
	memset(header + SUM_AT, ' ', SUM_BYTES);
	for (size_t i = 0; i < BLOCK_BYTES; i++)
		sum += header[i];
	snprintf((char *)header + SUM_AT, SUM_BYTES, "%06o", sum);
}

void pax_add_record(struct span headers, const char *key, const char *value, struct buf *out)
{
	size_t old_bytes = strtoul((const char *)headers.ptr + SIZE_AT, NULL, 8);

	ASSERT(2 * BLOCK_BYTES + old_bytes <= headers.len);
	buf_put(out, span_of(headers.ptr, BLOCK_BYTES + old_bytes));
	put_record(out, key, value);
	if (out->failed)
		return;
	set_size(out->ptr, (uint32_t)(out->len - BLOCK_BYTES));
	while (out->len % BLOCK_BYTES && !out->failed)
		buf_u8(out, 0);
	buf_put(out, span_of(headers.ptr + headers.len - BLOCK_BYTES, BLOCK_BYTES));
}
