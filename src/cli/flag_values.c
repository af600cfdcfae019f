/*
 * flag_values.c - parses the flag values that several commands take: counts, sizes, timeouts,
 * names and digests.
 */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/flags.h"

bool take_digits(const char **text, uint64_t max, uint64_t *out)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;
	errno = 0;
	*out = strtoull(*text, &end, 10);
	*text = end;
	return errno == 0 && *out <= max;
}

const char *parse_count(void *target, const char *text)
{
	uint64_t *count = target;

	if (!take_digits(&text, UINT64_MAX, count) || *text || *count == 0)
		return "a whole number above 0";
	return NULL;
}

const char *parse_small_count(void *target, const char *text)
{
	uint64_t count;

	if (parse_count(&count, text) || count > UINT32_MAX)
		return "a whole number from 1 to 4294967295";
	*(uint32_t *)target = (uint32_t)count;
	return NULL;
}

const char *parse_uint16(void *target, const char *text)
{
	uint64_t number;

	if (!take_digits(&text, UINT16_MAX, &number) || *text)
		return "a whole number from 0 to 65535";
	*(uint32_t *)target = (uint32_t)number;
	return NULL;
}

/* 2G and 2GiB are the same. 2GB is refused, since programs disagree about it. */
const char *parse_size(void *target, const char *text)
{
	static const char units[] = "KMGT", expected[] = "a size such as 4096, 512M or 2G";
	unsigned shift = 0;
	uint64_t count;

	if (!take_digits(&text, INT64_MAX, &count) || !count)
		return expected;
	if (*text) {
		const char *unit = strchr(units, toupper((unsigned char)*text));

		if (!unit || (text[1] && strcasecmp(text + 1, "iB") != 0))
			return expected;
		shift = 10 * (unsigned)(unit - units + 1);
	}
	if (count > (uint64_t)INT64_MAX >> shift)
		return expected;
	*(uint64_t *)target = count << shift;
	return NULL;
}

/* Seconds become milliseconds, and zero becomes the library's negative value. */
const char *parse_timeout(void *target, const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	if (end == text || *end || text[strspn(text, "0123456789.")] || seconds > 1e12)
		return "a number of seconds";
	*(int64_t *)target = seconds > 0 ? MAX((int64_t)(seconds * 1000), 1) : -1;
	return NULL;
}

const char *parse_path(void *target, const char *text)
{
	*(const char **)target = text;
	return *text ? NULL : "a path";
}

/* The library knows the names, and lists them if this is not one. */
const char *parse_format(void *target, const char *text)
{
	*(const char **)target = text;
	return *text ? NULL : "a format's name";
}

const char *parse_platform(void *target, const char *text)
{
	static const char expected[] = "OS/ARCH or OS/ARCH/VARIANT, such as linux/arm64";
	size_t parts = 0;

	*(const char **)target = text;
	do {
		size_t len = strcspn(text, "/ ,");

		if (!len || (text[len] && text[len] != '/'))
			return expected;
		text += len;
		parts++;
	} while (*text++);
	return parts == 2 || parts == 3 ? NULL : expected;
}

#define BLANKS " \t\r\n"

static bool starts_with(const char *text, const char *prefix)
{
	return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/*
 * Where the digits start in "HEX  FILE", "sha256:HEX" or "SHA256 (FILE) = HEX". sha256sum(1) puts
 * a backslash before a line in which it has escaped the name.
 */
static const char *find_digits(const char *line)
{
	const char *equals = strrchr(line, '=');

	line += *line == '\\';
	if (starts_with(line, "sha256:"))
		return line + strlen("sha256:");
	if (equals && (starts_with(line, "sha256") || starts_with(line, "sha2-256")))
		return equals + 1 + (equals[1] == ' ');
	return line;
}

const char *parse_sha256(void *target, const char *text)
{
	const char *line = text + strspn(text, BLANKS), *after = strchrnul(line, '\n');
	const char *digits = find_digits(line);
	size_t count = strspn(digits, "0123456789abcdefABCDEF");
	char *digest = target;

	if (after[strspn(after, BLANKS)])
		return "one line of a list of digests";
	if (count != SHA256_HEX_DIGITS || (digits[count] && !strchr(BLANKS, digits[count])))
		return "64 hex digits";
	if (*digest && strncasecmp(digest, digits, count) != 0)
		return "only one digest";
	for (size_t i = 0; i < count; i++)
		digest[i] = (char)tolower((unsigned char)digits[i]);
	return NULL;
}
