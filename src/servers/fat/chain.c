/* chain.c - loads a chain of clusters from the FAT, finds offsets in it, and resizes it. */
#include "servers/fat/chain.h"

#include "servers/fat/alloc.h"
#include "servers/fat/table.h"
#include "servers/fat/undo.h"

static struct extent *last_extent(const struct chain *chain)
{
	return &chain->extents.at[chain->extents.count - 1];
}

/* 0 for an empty chain. */
static uint32_t last_cluster(const struct chain *chain)
{
	return chain->length ? last_extent(chain)->run.first + last_extent(chain)->run.count - 1
			     : 0;
}

static int append(struct volume *vol, struct chain *chain, struct run run)
{
	if (chain->length && last_cluster(chain) + 1 == run.first)
		last_extent(chain)->run.count += run.count;
	else if (!VEC_PUSH(vol->heap, &chain->extents, (struct extent){ chain->length, run }))
		return FAIL_MEMORY(vol->err);
	chain->length += run.count;
	return KEEL_OK;
}

static int bad_link(struct volume *vol, uint32_t first, uint32_t link)
{
	return CORRUPT(vol, "the chain at cluster %u %s", first,
		       link == CLUSTER_FREE  ? "runs into a free cluster"
		       : link == CLUSTER_BAD ? "runs into a bad cluster"
					     : "leaves the volume");
}

/* Brent's algorithm finds a loop within three times the length at which it closes. */
static int follow(struct volume *vol, uint32_t first, uint32_t max_length, struct chain *chain)
{
	uint32_t cluster = first, mark = 0;

	while (cluster != CLUSTER_LAST && chain->length < max_length) {
		if (!cluster_is_valid(&vol->layout, cluster))
			return bad_link(vol, first, cluster);
		if (cluster == mark)
			return CORRUPT(vol, "the chain at cluster %u is a loop", first);
		TRY(append(vol, chain, (struct run){ cluster, 1 }));
		if (is_power_of_two(chain->length))
			mark = cluster;
		TRY(fat_table_get(vol, cluster, &cluster));
	}
	return KEEL_OK;
}

int fat_chain_load(struct volume *vol, uint32_t first, uint32_t max_length, struct chain *out)
{
	int rc = first == CLUSTER_LAST ? bad_link(vol, first, first)
				       : follow(vol, first, max_length, out);

	if (rc < 0)
		fat_chain_free(vol, out);
	return rc;
}

void fat_chain_free(struct volume *vol, struct chain *chain)
{
	VEC_FREE(vol->heap, &chain->extents);
	*chain = (struct chain){ 0 };
}

static const struct extent *extent_of(const struct chain *chain, uint32_t index)
{
	size_t low = 0, high = chain->extents.count;

	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		if (chain->extents.at[middle].index <= index)
			low = middle;
		else
			high = middle;
	}
	return &chain->extents.at[low];
}

/* How many of the run's clusters are fresh, or not fresh, like its first. */
static uint32_t count_alike(const struct volume *vol, struct run run)
{
	uint32_t count = 1;

	while (count < run.count &&
	       cluster_is_fresh(vol, run.first + count) == cluster_is_fresh(vol, run.first))
		count++;
	return count;
}

struct piece fat_chain_piece(const struct volume *vol, const struct chain *chain, uint64_t offset,
			     uint64_t end)
{
	const struct layout *layout = &vol->layout;
	uint32_t index = (uint32_t)(offset / layout->cluster_bytes);
	const struct extent *extent = extent_of(chain, index);
	uint32_t stop = MIN(extent->index + extent->run.count, clusters_for(layout, end));
	struct run run = { extent->run.first + index - extent->index, stop - index };

	if (vol->writable)
		stop = index + count_alike(vol, run);
	return (struct piece){
		.at = cluster_at(layout, run.first) + offset % layout->cluster_bytes,
		.bytes = MIN((uint64_t)stop * layout->cluster_bytes, end) - offset,
		.is_fresh = vol->writable && cluster_is_fresh(vol, run.first),
	};
}

/* Save what adding or removing one extent changes. Those removed before have been saved. */
static int save_end(struct volume *vol, struct chain *chain)
{
	TRY(UNDO_SAVE(vol, chain->length));
	TRY(UNDO_SAVE(vol, chain->extents.count));
	if (chain->length)
		TRY(UNDO_SAVE_ITEMS(vol, chain->extents.at, chain->extents.count - 1, 1));
	return KEEL_OK;
}

static int link_run(struct volume *vol, uint32_t previous, struct run run)
{
	uint32_t last = run.first + run.count - 1;

	if (previous)
		TRY(fat_table_set(vol, previous, run.first));
	for (uint32_t cluster = run.first; cluster < last; cluster++)
		TRY(fat_table_set(vol, cluster, cluster + 1));
	return fat_table_set(vol, last, CLUSTER_LAST);
}

static int unlink_run(struct volume *vol, struct run run)
{
	for (uint32_t i = 0; i < run.count; i++)
		TRY(fat_table_set(vol, run.first + i, CLUSTER_FREE));
	return KEEL_OK;
}

static int grow(struct volume *vol, struct chain *chain, uint32_t length)
{
	TRY(fat_alloc_check(vol, length - chain->length));
	while (chain->length < length) {
		uint32_t last = last_cluster(chain);
		struct run run;

		TRY(fat_alloc_take(vol, last + 1, length - chain->length, &run));
		if (!chain->is_unlinked)
			TRY(link_run(vol, last, run));
		TRY(save_end(vol, chain));
		TRY(append(vol, chain, run));
	}
	/* More extents need a larger reserve. */
	vol->live.most_extents = MAX(vol->live.most_extents, (uint32_t)chain->extents.count);
	return fat_alloc_check(vol, 0);
}

static int shrink(struct volume *vol, struct chain *chain, uint32_t length)
{
	while (chain->length > length) {
		struct run *kept = &last_extent(chain)->run;
		uint32_t count = MIN(kept->count, chain->length - length);
		struct run cut = { kept->first + kept->count - count, count };

		if (!chain->is_unlinked)
			TRY(unlink_run(vol, cut));
		TRY(fat_alloc_release(vol, cut));
		TRY(save_end(vol, chain));
		kept->count -= count;
		chain->length -= count;
		chain->extents.count -= !kept->count;
	}
	if (length && !chain->is_unlinked)
		TRY(fat_table_set(vol, last_cluster(chain), CLUSTER_LAST));
	return KEEL_OK;
}

int fat_chain_resize(struct volume *vol, struct chain *chain, uint32_t length)
{
	if (length == chain->length)
		return KEEL_OK;
	return length > chain->length ? grow(vol, chain, length) : shrink(vol, chain, length);
}

int fat_chain_unlink(struct volume *vol, struct chain *chain)
{
	for (size_t i = 0; i < chain->extents.count; i++)
		TRY(unlink_run(vol, chain->extents.at[i].run));
	TRY(UNDO_SAVE(vol, chain->is_unlinked));
	chain->is_unlinked = true;
	return KEEL_OK;
}
