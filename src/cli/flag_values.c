/*
 * flag_values.c - parses the flag values that several commands take: counts, sizes, timeouts and
 * paths.
 */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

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

const char *parse_size(void *target, const char *text)
{
	static const char units[] = "KMGT", expected[] = "a size such as 4096, 512M or 2G";
	unsigned shift = 0;
	uint64_t count;

	if (!take_digits(&text, INT64_MAX, &count) || !count)
		return expected;
	if (*text) {
		const char *unit = strchr(units, toupper((unsigned char)*text));

		if (!unit || text[1])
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
