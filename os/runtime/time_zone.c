/* time_zone.c - parses the setting "zone" into a sorted table of periods, and searches that. */
#include "runtime/time_zone.h"

#include "common/parse.h"

#define MAX_OFFSET (26 * 3600) /* POSIX allows 24:59:59, and an hour more in summer */

static bool offset_parse(struct span text, int32_t *out)
{
	bool negative = span_starts_with(text, "-");
	uint64_t seconds;

	if (!number_parse(span_of(text.ptr + negative, text.len - negative), &seconds) ||
	    seconds > MAX_OFFSET)
		return false;
	*out = negative ? -(int32_t)seconds : (int32_t)seconds;
	return true;
}

static bool add_change(struct time_zone *zone, struct span item)
{
	struct zone_period *next = zone->periods + zone->count;
	struct span delay;
	uint64_t seconds;

	if (zone->count == TIME_ZONE_MAX_PERIODS || !word_next(&item, ':', &delay) ||
	    !number_parse(delay, &seconds) || (!item.len && zone->count < 2))
		return false;
	zone->count++;
	next->start = next[-1].start + (int64_t)seconds;
	if (item.len)
		return offset_parse(item, &next->offset);
	next->offset = next[-2].offset;
	return true;
}

bool time_zone_parse(struct span text, struct time_zone *out)
{
	struct span item;

	out->periods[0] = (struct zone_period){ 0 };
	out->count = 1;
	if (word_next(&text, ',', &item) && !offset_parse(item, &out->periods[0].offset))
		return false;
	while (word_next(&text, ',', &item))
		if (!add_change(out, item))
			return false;
	return true;
}

int32_t time_zone_offset(const struct time_zone *zone, int64_t sec)
{
	size_t low = 0, high = zone->count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (zone->periods[middle].start <= sec)
			low = middle;
		else
			high = middle;
	}
	return zone->periods[low].offset;
}
