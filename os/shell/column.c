/* column.c - pads text with spaces, since text_format() can pad only with zeros. */
#include "shell/column.h"

#include "base/span.h"
#include "base/text.h"

struct column column(int width, const char *format, ...)
{
	size_t wanted = (size_t)(width < 0 ? -width : width), len;
	struct column out = { "" };
	va_list args;

	va_start(args, format);
	len = text_vformat(out.text, sizeof(out.text), format, args);
	va_end(args);
	for (; len < wanted; len++) {
		if (width > 0)
			mem_move(out.text + 1, out.text, len);
		out.text[width > 0 ? 0 : len] = ' ';
	}
	return out;
}
