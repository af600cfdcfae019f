/*
 * escape.h - makes untrusted text, such as a file name from an image, safe to print on a terminal.
 *
 * Valid UTF-8 passes through. Invalid bytes are escaped, and so are the characters that control a
 * terminal, break a line or reorder the text around them.
 *
 * Everything here is inline and needs no symbol of the library, so the command can include this
 * header and still link against the public API alone. tests/layers checks that.
 */
#ifndef BASE_ESCAPE_H
#define BASE_ESCAPE_H

#include "base/compiler.h"

enum escape_style {
	ESCAPE_HEX, /* every escape is \xNN, and a backslash is not escaped */
	ESCAPE_C, /* \\, \n, \r and \t as in C; \xNN for the rest */
};

/* What to print for one character or byte. It does not end in a NUL. */
struct escaped {
	char text[4];
	size_t len;
};

/*
 * Decode the character at the start of `bytes`, and return its length. Returns 0 for a sequence
 * that is truncated, overlong, a surrogate or above U+10FFFF. `len` is at least 1.
 */
static inline size_t utf8_decode(const uint8_t *bytes, size_t len, uint32_t *character)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	size_t count = 0;

	*character = bytes[0];
	while (count < 5 && bytes[0] & 0x80 >> count)
		count++;
	if (count == 0)
		return 1;
	if (count == 1 || count > MIN(len, 4))
		return 0;
	*character &= 0x7fU >> count;
	for (size_t i = 1; i < count; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*character = *character << 6 | (bytes[i] & 0x3f);
	}
	if (*character < least[count] || *character > 0x10ffff || *character >> 11 == 0xd800 >> 11)
		return 0;
	return count;
}

/*
 * The C0 and C1 controls and DEL; the line and paragraph separators; and the bidirectional
 * embeddings, overrides and isolates.
 */
static inline bool escape_is_needed(uint32_t c)
{
	return c < 0x20 || (c >= 0x7f && c <= 0x9f) || (c >= 0x2028 && c <= 0x202e) ||
	       (c >= 0x2066 && c <= 0x2069);
}

/* Set `out` to what stands for the start of `bytes`. Returns the bytes consumed: 1 to `len`. */
static inline size_t escape_next(const uint8_t *bytes, size_t len, enum escape_style style,
				 struct escaped *out)
{
	static const char special[] = "\\\n\r\t", letters[] = "\\nrt", hex[] = "0123456789abcdef";
	uint32_t character;
	size_t count = utf8_decode(bytes, len, &character);

	for (size_t i = 0; style == ESCAPE_C && special[i]; i++) {
		if (bytes[0] == (uint8_t)special[i]) {
			*out = (struct escaped){ { '\\', letters[i] }, 2 };
			return 1;
		}
	}
	if (!count || escape_is_needed(character)) {
		*out = (struct escaped){ { '\\', 'x', hex[bytes[0] >> 4], hex[bytes[0] & 15] }, 4 };
		return 1;
	}
	for (out->len = 0; out->len < count; out->len++)
		out->text[out->len] = (char)bytes[out->len];
	return count;
}

#endif
