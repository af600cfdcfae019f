/*
 * print.c - formats names, sizes, times and "label: value" lines for people. On a terminal, names
 * are escaped, so that one from an untrusted image cannot send it control sequences.
 */
#include "cli/print.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <time.h>

#include "base/escape.h"

enum { LABEL_COLUMNS = 12 };

void print_escaped(FILE *stream, const void *bytes, size_t len)
{
	const uint8_t *next = bytes;

	for (size_t taken; len; next += taken, len -= taken) {
		struct escaped escaped;

		taken = escape_next(next, len, ESCAPE_C, &escaped);
		fwrite(escaped.text, 1, escaped.len, stream);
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

struct short_text format_size(uint64_t bytes)
{
	const char *prefix = "KMGTPE";
	double scaled = (double)bytes / 1024;
	struct short_text result;

	for (; scaled >= 1023.95; prefix++)
		scaled /= 1024;
	if (bytes < 1024)
		snprintf(result.text, sizeof(result.text), "%" PRIu64 " B", bytes);
	else
		snprintf(result.text, sizeof(result.text), "%.1f %ciB", scaled, *prefix);
	return result;
}

struct short_text format_time(struct keel_time time, bool exact)
{
	char day[32], zone[8];
	time_t seconds = time.sec;
	struct short_text result;
	struct tm parts;

	if (!localtime_r(&seconds, &parts)) {
		snprintf(result.text, sizeof(result.text), "@%" PRId64, time.sec);
		return result;
	}
	strftime(day, sizeof(day), "%F %T", &parts);
	strftime(zone, sizeof(zone), "%z", &parts);
	if (exact)
		snprintf(result.text, sizeof(result.text), "%s.%09" PRIu32 " %s", day, time.nsec,
			 zone);
	else
		snprintf(result.text, sizeof(result.text), "%s", day);
	return result;
}
