/* print.c - names, sizes and times, as people read them. */
#include "cli/print.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <time.h>

enum { LABEL_COLUMNS = 12 };

size_t utf8_decode(const uint8_t *bytes, size_t len, uint32_t *character)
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

/* Control characters, and those that break a line or reorder the text around them. */
static bool is_unsafe(uint32_t c)
{
	return c < 0x20 || (c >= 0x7f && c <= 0x9f) || (c >= 0x2028 && c <= 0x202e) ||
	       (c >= 0x2066 && c <= 0x2069);
}

void print_escaped(FILE *stream, const void *bytes, size_t len)
{
	static const char special[] = "\\\n\r\t", letters[] = "\\nrt";
	const uint8_t *next = bytes;

	for (size_t taken; len; next += taken, len -= taken) {
		const char *found = memchr(special, *next, sizeof(special) - 1);
		uint32_t character;

		taken = utf8_decode(next, len, &character);
		if (found) {
			fprintf(stream, "\\%c", letters[found - special]);
		} else if (taken && !is_unsafe(character)) {
			fwrite(next, 1, taken, stream);
		} else {
			fprintf(stream, "\\x%02x", *next);
			taken = 1;
		}
	}
}

void print_name(const struct cli *cli, const char *name)
{
	if (cli->on_terminal)
		print_escaped(stdout, name, strlen(name));
	else
		fputs(name, stdout);
}

void print_bits(const struct bit_name *names, uint32_t bits)
{
	for (const char *separator = ""; names->bit; names++) {
		if (bits & names->bit) {
			printf("%s%s", separator, names->name);
			separator = ", ";
		}
	}
}

void print_label(const char *label)
{
	printf("%s:%*s", label, MAX(LABEL_COLUMNS - (int)strlen(label), 1), "");
}

void print_field(const struct cli *cli, const char *label, const char *format, ...)
{
	char value[2 * (KEEL_TARGET_MAX + 1)];
	va_list args;

	va_start(args, format);
	vsnprintf(value, sizeof(value), format, args);
	va_end(args);
	print_label(label);
	print_name(cli, value);
	putchar('\n');
}

struct words size_words(uint64_t bytes)
{
	const char *prefix = "KMGTPE";
	double scaled = (double)bytes / 1024;
	struct words words;

	for (; scaled >= 1023.95; prefix++)
		scaled /= 1024;
	if (bytes < 1024)
		snprintf(words.text, sizeof(words.text), "%" PRIu64 " B", bytes);
	else
		snprintf(words.text, sizeof(words.text), "%.1f %ciB", scaled, *prefix);
	return words;
}

struct words time_words(struct keel_time time, bool exact)
{
	char day[32], zone[8];
	time_t seconds = time.sec;
	struct words words;
	struct tm parts;

	if (!localtime_r(&seconds, &parts)) {
		snprintf(words.text, sizeof(words.text), "@%" PRId64, time.sec);
		return words;
	}
	strftime(day, sizeof(day), "%F %T", &parts);
	strftime(zone, sizeof(zone), "%z", &parts);
	if (exact)
		snprintf(words.text, sizeof(words.text), "%s.%09" PRIu32 " %s", day, time.nsec,
			 zone);
	else
		snprintf(words.text, sizeof(words.text), "%s", day);
	return words;
}
