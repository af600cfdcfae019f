/* uuid.h - the text form of a UUID. */
#ifndef BASE_UUID_H
#define BASE_UUID_H

#include "base/span.h"
#include "base/text.h"

enum { UUID_RAW_BYTES = 16, UUID_TEXT_BYTES = 37 };

/* As blkid prints it. A UUID of all zeros stands for none, and gives the empty string. */
static inline void uuid_format(const uint8_t raw[UUID_RAW_BYTES], char out[UUID_TEXT_BYTES])
{
	size_t len = 0;

	out[0] = 0;
	if (span_is_zeros(span_of(raw, UUID_RAW_BYTES)))
		return;
	for (size_t i = 0; i < UUID_RAW_BYTES; i++)
		len += text_format(out + len, UUID_TEXT_BYTES - len, "%s%02x",
				   i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", raw[i]);
}

#endif
