/*
 * timestamp.c - parses dates with strptime(), and adds what that lacks: fractions of a second,
 * times relative to the present, and a check that the date exists.
 */
#include "cli/timestamp.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "cli/flags.h"

#define DIGITS "0123456789"

enum { SECOND_NS = 1000000000, MINUTE_SECONDS = 60, YEAR_DIGITS = 4, MAX_UNITS = 100000000 };

static uint32_t take_fraction(const char **text)
{
	uint32_t nsec = 0, scale = SECOND_NS;

	if ((**text != '.' && **text != ',') || !isdigit((unsigned char)(*text)[1]))
		return 0;
	while (isdigit((unsigned char)*++*text)) {
		scale /= 10;
		nsec += scale * (uint32_t)(**text - '0');
	}
	return nsec;
}

static bool parse_seconds(const char *text, struct keel_time *out)
{
	bool is_negative = *text == '-';
	uint64_t seconds;

	text += is_negative || *text == '+';
	if (!take_digits(&text, INT64_MAX, &seconds))
		return false;
	*out = (struct keel_time){ (int64_t)seconds, take_fraction(&text) };
	if (is_negative)
		*out = (struct keel_time){ -out->sec - (out->nsec > 0),
					   (SECOND_NS - out->nsec) % SECOND_NS };
	return !*text;
}

/* mktime() carries a field that is out of range into the next, which shows it up. */
static bool to_seconds(struct tm given, bool is_utc, int64_t *out)
{
	struct tm carried = given;

	carried.tm_isdst = -1;
	*out = is_utc ? timegm(&carried) : mktime(&carried);
	return carried.tm_mon == given.tm_mon && carried.tm_mday == given.tm_mday &&
	       carried.tm_hour == given.tm_hour && carried.tm_min == given.tm_min;
}

/* `zone` is all that follows the date and time: nothing, a name of UTC, or an offset. */
static bool apply_zone(struct tm time, const char *zone, bool is_utc, int64_t *out)
{
	struct tm offset = { 0 };

	zone += strspn(zone, " ");
	if (!*zone)
		return to_seconds(time, is_utc, out);
	if (strcasecmp(zone, "UTC") != 0 && strcasecmp(zone, "GMT") != 0 &&
	    strcasecmp(zone, "Z") != 0) {
		zone = strptime(zone, "%z", &offset);
		if (!zone || *zone)
			return false;
	}
	if (!to_seconds(time, true, out))
		return false;
	*out -= offset.tm_gmtoff;
	return true;
}

/* strptime() would take "24-01-02" for a date in the year 24, and "2024112" for any date at all. */
static bool has_whole_year(const char *text, const char *format)
{
	size_t digits = strspn(text, DIGITS);

	if (format[1] != 'Y')
		return true;
	return digits == (format[2] == '%' ? strlen("YYYYMMDD") : YEAR_DIGITS);
}

static bool parse_as(const char *text, const char *format, bool is_utc, struct keel_time *out)
{
	struct tm time = { 0 };
	const char *rest = has_whole_year(text, format) ? strptime(text, format, &time) : NULL;

	if (!rest || (format[1] != 'Y' && time.tm_year + 1900 < 1000))
		return false;
	out->nsec = format[strlen(format) - 1] == 'T' ? take_fraction(&rest) : 0;
	/* After a date alone, "-05" could be the start of a time. */
	if (format[strlen(format) - 1] == 'd' && strpbrk(rest, "+-"))
		return false;
	return apply_zone(time, rest, is_utc || strstr(format, "UTC"), &out->sec);
}

/* The present, moved by `count` of the unit whose name is the first `bytes` of `name`. */
static bool move_present(const char *name, size_t bytes, int count, struct time_defaults defaults,
			 struct keel_time *out)
{
	static const struct unit {
		const char *name;
		int seconds, days, months;
	} units[] = {
		{ "sec", .seconds = 1 },
		{ "second", .seconds = 1 },
		{ "min", .seconds = MINUTE_SECONDS },
		{ "minute", .seconds = MINUTE_SECONDS },
		{ "hour", .seconds = 60 * MINUTE_SECONDS },
		{ "day", .days = 1 },
		{ "week", .days = 7 },
		{ "month", .months = 1 },
		{ "year", .months = 12 },
	};
	const time_t now = defaults.now;
	struct tm time;

	if (!(defaults.is_utc ? gmtime_r : localtime_r)(&now, &time))
		return false;
	for (const struct unit *unit = units; unit < units + ARRAY_LEN(units); unit++) {
		if (strlen(unit->name) != bytes || strncmp(unit->name, name, bytes) != 0)
			continue;
		time.tm_mday += count * unit->days;
		time.tm_mon += count * unit->months;
		*out = (struct keel_time){ defaults.is_utc ? timegm(&time) : mktime(&time), 0 };
		out->sec += (int64_t)count * unit->seconds;
		return true;
	}
	return false;
}

/* "[+|-]COUNT UNIT[s][ ago]" */
static bool parse_relative(const char *text, struct time_defaults defaults, struct keel_time *out)
{
	int sign = *text == '-' ? -1 : 1;
	uint64_t count;
	size_t bytes;

	text += *text == '-' || *text == '+';
	if (!take_digits(&text, MAX_UNITS, &count))
		return false;
	text += strspn(text, " ");
	bytes = strcspn(text, " ");
	if (strcmp(text + bytes, " ago") == 0)
		sign = -sign;
	else if (text[bytes])
		return false;
	bytes -= bytes && text[bytes - 1] == 's';
	return move_present(text, bytes, sign * (int)count, defaults, out);
}

bool timestamp_parse_date(const char *text, struct time_defaults defaults, struct keel_time *out)
{
	static const char *const formats[] = {
		"%Y-%m-%dT%T",	   "%Y-%m-%d %T",	 "%Y-%m-%dT%R", "%Y-%m-%d %R",
		"%Y-%m-%d",	   "%Y%m%dT%H%M%S",	 "%Y%m%d",	"%d %b %Y %T",
		"%a, %d %b %Y %T", "%a %b %d %T UTC %Y",
	};

	if (*text == '@')
		return parse_seconds(text + 1, out);
	for (size_t i = 0; i < ARRAY_LEN(formats); i++)
		if (parse_as(text, formats[i], defaults.is_utc, out))
			return true;
	if (strcmp(text, "yesterday") == 0)
		text = "-1 day";
	else if (strcmp(text, "tomorrow") == 0)
		text = "+1 day";
	return parse_relative(text, defaults, out);
}

static int take_pair(const char **text)
{
	const char *pair = *text;

	*text += 2;
	return (pair[0] - '0') * 10 + pair[1] - '0';
}

/* Take the year that a stamp of this many digits starts with. It counts from 1900. */
static int take_year(const char **text, size_t digits, struct time_defaults defaults)
{
	const time_t now = defaults.now;
	struct tm today = { 0 };
	int first;

	if (digits == strlen("MMDDhhmm")) {
		(defaults.is_utc ? gmtime_r : localtime_r)(&now, &today);
		return today.tm_year;
	}
	first = take_pair(text);
	if (digits == strlen("YYMMDDhhmm"))
		return first < 69 ? first + 100 : first;
	return first * 100 + take_pair(text) - 1900;
}

bool timestamp_parse_posix(const char *text, struct time_defaults defaults, struct keel_time *out)
{
	const size_t digits = strspn(text, DIGITS);
	const char *rest = text + digits;
	struct tm time = { 0 };
	int seconds = 0;

	if (*rest == '.' && strspn(rest + 1, DIGITS) == 2) {
		rest++;
		seconds = take_pair(&rest);
	}
	if (*rest || seconds > MINUTE_SECONDS || (digits != 8 && digits != 10 && digits != 12))
		return false;
	time.tm_year = take_year(&text, digits, defaults);
	time.tm_mon = take_pair(&text) - 1;
	time.tm_mday = take_pair(&text);
	time.tm_hour = take_pair(&text);
	time.tm_min = take_pair(&text);
	if (!to_seconds(time, defaults.is_utc, &out->sec))
		return false;
	*out = (struct keel_time){ out->sec + seconds, 0 };
	return true;
}
