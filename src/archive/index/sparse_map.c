/* sparse_map.c - checks a member's extents, joins those that touch, and searches them. */
#include "archive/index/sparse_map.h"

#include "base/sort.h"

static void append(struct sparse_map *map, struct extent extent)
{
	const struct sparse_range range = { extent.offset + extent.bytes,
					    sparse_map_stored_bytes(map) + extent.bytes };

	if (!map->count || map->ranges[map->count - 1].end != extent.offset)
		map->count++;
	map->ranges[map->count - 1] = range;
}

int sparse_map_new(struct arena *arena, const struct member *member, const struct sparse_map **out,
		   struct keel_error *err)
{
	struct sparse_map *map =
		arena_alloc(arena, sizeof(*map) + member->extent_count * sizeof(map->ranges[0]));
	uint64_t end = 0;

	if (!map)
		return FAIL_MEMORY(err);
	map->size_bytes = member->size_bytes;
	for (size_t i = 0; i < member->extent_count; i++) {
		const struct extent extent = member->extents[i];

		if (extent.offset > map->size_bytes ||
		    extent.bytes > map->size_bytes - extent.offset)
			return FAIL(err, KEEL_ECORRUPT, "its sparse map goes past its size");
		if (!extent.bytes)
			continue;
		if (extent.offset < end)
			return FAIL(err, KEEL_ECORRUPT,
				    "its sparse map overlaps itself or is out of order");
		append(map, extent);
		end = extent.offset + extent.bytes;
	}
	*out = map;
	return KEEL_OK;
}

uint64_t sparse_map_stored_bytes(const struct sparse_map *map)
{
	return map->count ? map->ranges[map->count - 1].stored_end : 0;
}

static int by_end(const void *a, const void *b)
{
	return COMPARE(((const struct sparse_range *)a)->end,
		       ((const struct sparse_range *)b)->end);
}

struct data_range sparse_map_seek(const struct sparse_map *map, uint64_t offset)
{
	const struct sparse_range key = { .end = MIN(offset, map->size_bytes) + 1 }, *range;
	size_t at = sort_seek(map->ranges, map->count, sizeof(key), by_end, &key);
	uint64_t bytes;

	if (at == map->count)
		return (struct data_range){ map->size_bytes, map->size_bytes, 0 };
	range = &map->ranges[at];
	bytes = MIN(range->stored_end - (at ? range[-1].stored_end : 0), range->end - offset);
	return (struct data_range){ range->end - bytes, range->end, range->stored_end - bytes };
}
