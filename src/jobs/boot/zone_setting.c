/*
 * zone_setting.c - finds each change of the host's offset from UTC. libc does not list them, so
 * this samples localtime_r() and bisects.
 */
#include "jobs/boot/zone_setting.h"

#include <time.h>

#include "base/text.h"

#define END_OF_2107 INT64_C(4354819200)
#define STEP_SECONDS (6 * 86400) /* since 1970, no zone has undone a change as soon as this */
#define ITEM_BYTES sizeof(",4354819200:-93599")

static long offset_at(int64_t sec)
{
	time_t instant = (time_t)sec;
	struct tm local;

	return localtime_r(&instant, &local) ? local.tm_gmtoff : 0;
}

/* The first instant after `from` at which `offset` no longer holds, or END_OF_2107. */
static int64_t next_change(int64_t from, long offset)
{
	int64_t to = from;

	for (; offset_at(to) == offset; to += STEP_SECONDS) {
		if (to >= END_OF_2107)
			return END_OF_2107;
		from = to;
	}
	while (to - from > 1) {
		int64_t middle = from + (to - from) / 2;

		*(offset_at(middle) == offset ? &from : &to) = middle;
	}
	return to;
}

void zone_setting_format(char out[ZONE_SETTING_BYTES])
{
	long offset, earlier;
	int64_t start = 0, change;
	size_t len;

	tzset();
	earlier = offset = offset_at(start);
	len = text_format(out, ITEM_BYTES, "%ld", offset);
	while (len + ITEM_BYTES <= ZONE_SETTING_BYTES &&
	       (change = next_change(start, offset)) < END_OF_2107) {
		long next = offset_at(change);

		len += text_format(out + len, ITEM_BYTES, ",%jd", (intmax_t)(change - start));
		if (next != earlier)
			len += text_format(out + len, ZONE_SETTING_BYTES - len, ":%ld", next);
		earlier = offset;
		offset = next;
		start = change;
	}
}
