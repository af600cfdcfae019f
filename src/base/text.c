/* text.c - implements the subset of printf that keel's messages use. */
#include "base/text.h"

#include "base/span.h"

struct output {
	char *next, *last;
};

static void put_char(struct output *out, char c)
{
	if (out->next < out->last)
		*out->next++ = c;
}

static void put_text(struct output *out, const char *text, size_t max_bytes)
{
	for (size_t i = 0; i < max_bytes && text[i]; i++)
		put_char(out, text[i]);
}

static void put_number(struct output *out, uintmax_t value, unsigned base, unsigned width)
{
	char digits[24];
	unsigned count = 0;

	do
		digits[count++] = "0123456789abcdef"[value % base];
	while (value /= base);
	for (; width > count; width--)
		put_char(out, '0');
	while (count)
		put_char(out, digits[--count]);
}

/* Consume a length modifier, and return the size of the integer that it names. */
static size_t take_integer_bytes(const char **format)
{
	switch (*(*format)++) {
	case 'z':
		return sizeof(size_t);
	case 'j':
		return sizeof(uintmax_t);
	case 'l':
		if (**format != 'l')
			return sizeof(long);
		++*format;
		return sizeof(long long);
	default:
		--*format;
		return sizeof(int);
	}
}

/* `format` is just past a '%'. Returns what follows the conversion. */
static const char *put_conversion(struct output *out, const char *format, va_list *args)
{
	size_t max_bytes = SIZE_MAX;
	unsigned width = 0;
	intmax_t value;
	bool wide;

	for (; *format >= '0' && *format <= '9'; format++)
		width = width * 10 + (unsigned)(*format - '0');
	if (*format == '.') {
		max_bytes = (size_t)va_arg(*args, int);
		format += 2;
	}
	wide = take_integer_bytes(&format) > sizeof(int);

	switch (*format) {
	case 's':
		put_text(out, va_arg(*args, const char *), max_bytes);
		break;
	case 'c':
		put_char(out, (char)va_arg(*args, int));
		break;
	case 'd':
		value = wide ? va_arg(*args, intmax_t) : (intmax_t)va_arg(*args, int);
		if (value < 0)
			put_char(out, '-');
		put_number(out, value < 0 ? -(uintmax_t)value : (uintmax_t)value, 10, width);
		break;
	case 'u':
	case 'x':
	case 'o':
		put_number(out,
			   wide ? va_arg(*args, uintmax_t) : (uintmax_t)va_arg(*args, unsigned),
			   *format == 'u' ? 10 : (*format == 'x' ? 16 : 8), width);
		break;
	default:
		ASSERT(*format == '%');
		put_char(out, '%');
	}
	return format + 1;
}

size_t text_vformat(char *out, size_t room, const char *format, va_list args)
{
	struct output output = { out, out + room - 1 };
	va_list rest;

	va_copy(rest, args);
	while (*format) {
		if (*format == '%')
			format = put_conversion(&output, format + 1, &rest);
		else
			put_char(&output, *format++);
	}
	va_end(rest);
	*output.next = 0;
	return (size_t)(output.next - out);
}

size_t text_format(char *out, size_t room, const char *format, ...)
{
	va_list args;
	size_t len;

	va_start(args, format);
	len = text_vformat(out, room, format, args);
	va_end(args);
	return len;
}
