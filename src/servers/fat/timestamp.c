/* timestamp.c - converts between seconds since 1970 and FAT's local dates and times. */
#include "servers/fat/timestamp.h"

enum { DAY_SEC = 86400, FIRST_YEAR = 1980, NOT_A_LEAP_YEAR = 2100 };

#define FIRST_SEC INT64_C(315532800) /* 1980-01-01 00:00:00 */
#define LAST_SEC INT64_C(4354819198) /* 2107-12-31 23:59:58 */

/* The days from 1980 to the start of a month. January is 0. */
static uint32_t days_before(uint32_t years, uint32_t month)
{
	static const uint16_t days[12] = { 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334 };
	uint32_t februaries = years + (month >= 2);
	uint32_t leap_days = (februaries + 3) / 4 - (FIRST_YEAR + februaries > NOT_A_LEAP_YEAR);

	return years * 365 + days[month] + leap_days;
}

static int64_t utc_offset(const struct runtime *rt, int64_t sec)
{
	return rt->utc_offset ? rt->utc_offset(rt, sec) : 0;
}

/* A local time that comes twice means the first. */
static int64_t local_to_utc(const struct runtime *rt, int64_t local)
{
	int64_t before = utc_offset(rt, local - DAY_SEC), after;

	if (utc_offset(rt, local - before) == before)
		return local - before;
	after = utc_offset(rt, local + DAY_SEC);
	return local - (utc_offset(rt, local - after) == after ? after : before);
}

/* Devices without a clock leave zeros, which count as the first day and month. */
struct keel_time fat_time_decode(const struct runtime *rt, uint32_t stamp)
{
	uint32_t month = MIN(MAX(stamp >> 21 & 15, 1U), 12U), day = MAX(stamp >> 16 & 31, 1U);
	int64_t days = days_before(stamp >> 25, month - 1) + day - 1;
	uint32_t sec = (stamp >> 11 & 31) * 3600 + (stamp >> 5 & 63) * 60 + (stamp & 31) * 2;

	return (struct keel_time){ .sec = local_to_utc(rt, FIRST_SEC + days * DAY_SEC + sec) };
}

uint32_t fat_time_encode(const struct runtime *rt, struct keel_time time)
{
	int64_t utc = MIN(MAX(time.sec, FIRST_SEC - DAY_SEC), LAST_SEC + DAY_SEC);
	int64_t local = utc + utc_offset(rt, utc);
	uint32_t since = (uint32_t)(MIN(MAX(local, FIRST_SEC), LAST_SEC) - FIRST_SEC);
	uint32_t days = since / DAY_SEC, sec = since % DAY_SEC, years = days / 366, month = 11;

	if (days_before(years + 1, 0) <= days)
		years++;
	while (days_before(years, month) > days)
		month--;
	return years << 25 | (month + 1) << 21 | (days - days_before(years, month) + 1) << 16 |
	       sec / 3600 << 11 | sec / 60 % 60 << 5 | sec % 60 / 2;
}

struct fs_times fat_time_range(const struct runtime *rt)
{
	return (struct fs_times){ local_to_utc(rt, FIRST_SEC), local_to_utc(rt, LAST_SEC),
				  2000000000 };
}
