/* id_text.c - walks an id's pattern and its text together. */
#include "jobs/create/id_text.h"

#include <string.h>
#include <strings.h>

#include "base/entry.h"

static const char lower_digits[] = "0123456789abcdef", upper_digits[] = "0123456789ABCDEF";

static bool take_digits(const char *text, const char *pattern, uint8_t out[UUID_RAW_BYTES])
{
	mem_zero(out, UUID_RAW_BYTES);
	for (size_t count = 0; *pattern; pattern++) {
		const char *digit =
			*text ? strchr(lower_digits, ascii_lower((uint8_t)*text)) : NULL;

		if (*pattern == '-') {
			text += *text == '-';
			continue;
		}
		if (!digit)
			return false;
		out[count / 2] = (uint8_t)(out[count / 2] << 4 | (digit - lower_digits));
		count++;
		text++;
	}
	return !*text;
}

int id_parse(const char *text, const char *pattern, const char *what, uint8_t out[UUID_RAW_BYTES],
	     struct keel_error *err)
{
	if (!take_digits(strncasecmp(text, "0x", 2) == 0 ? text + 2 : text, pattern, out))
		return FAIL(err, KEEL_EINVAL, "the %s \"%s\" is not hex digits in the form %s",
			    what, text, pattern);
	if (span_is_zeros(span_of(out, UUID_RAW_BYTES)))
		return FAIL(err, KEEL_EINVAL, "the %s cannot be all zeros", what);
	return KEEL_OK;
}

void id_format(const uint8_t id[UUID_RAW_BYTES], const char *pattern, char *out)
{
	for (size_t count = 0; *pattern; pattern++) {
		const char *digits = *pattern == 'X' ? upper_digits : lower_digits;

		if (*pattern == '-') {
			*out++ = '-';
			continue;
		}
		*out++ = digits[id[count / 2] >> (count % 2 ? 0 : 4) & 0xf];
		count++;
	}
	*out = 0;
}
