/* check.c - walks the tree, claiming each entry's clusters, and then scans the FAT for the rest. */
#include "servers/fat/check.h"

#include "servers/fat/alloc.h"
#include "servers/fat/dir.h"
#include "servers/fat/table.h"

struct walk {
	struct volume *vol;
	struct flaws *flaws;
	VEC(uint32_t) waiting; /* the first clusters of directories */
	struct dir dir;
	struct chain file;
};

static int claim(struct volume *vol, const struct chain *chain)
{
	for (size_t i = 0; i < chain->extents.count; i++) {
		struct run run = chain->extents.at[i].run;

		for (uint32_t cluster = run.first; cluster < run.first + run.count; cluster++) {
			if (bitmap_has(vol->alloc.used, cluster))
				return CORRUPT(vol, "cluster %u is in use twice", cluster);
			bitmap_set(vol->alloc.used, cluster);
		}
	}
	vol->live.most_extents = MAX(vol->live.most_extents, (uint32_t)chain->extents.count);
	return KEEL_OK;
}

static int check_entry(struct walk *walk, const uint8_t *entry)
{
	struct volume *vol = walk->vol;
	uint32_t first = entry_cluster(entry, vol->layout.bits);
	uint32_t length = clusters_for(&vol->layout, entry_size(entry));

	if (entry_is_dir(entry)) {
		if (!cluster_is_valid(&vol->layout, first))
			return CORRUPT(vol, "a directory starts outside the volume");
		return VEC_PUSH(vol->heap, &walk->waiting, first) ? KEEL_OK : FAIL_MEMORY(vol->err);
	}
	walk->file.length = 0;
	walk->file.extents.count = 0;
	if (first)
		TRY(fat_chain_load(vol, first, UINT32_MAX, &walk->file));
	if (walk->file.length < length)
		return CORRUPT(vol, "a file of %u bytes has too few clusters", entry_size(entry));
	walk->flaws->wasted_clusters += walk->file.length - length;
	return claim(vol, &walk->file);
}

/* A rename that was cut off can leave a name twice. */
static int check_name(struct walk *walk, uint32_t slot)
{
	struct dir *dir = &walk->dir;
	struct name name;
	uint32_t found;

	fat_name_decode(dir->slots[slot], slot, &name);
	TRY(fat_dir_find(walk->vol, dir, name_span(&name), NAME_SHOWN, &found));
	walk->flaws->repeated_names += found != slot;
	return KEEL_OK;
}

static int check_dir(struct walk *walk, uint32_t cluster)
{
	struct dir *dir = &walk->dir;

	fat_dir_unload(walk->vol, dir);
	dir->cluster = cluster;
	TRY(fat_dir_load(walk->vol, dir));
	TRY(claim(walk->vol, &dir->chain));
	for (uint32_t slot = 0; slot < dir->end; slot++) {
		if (!slot_is_entry(dir->slots[slot]))
			continue;
		if (walk->vol->is_dirty || block_log_state(walk->vol->log) == LOG_INTERRUPTED)
			TRY(check_name(walk, slot));
		TRY(check_entry(walk, dir->slots[slot]));
	}
	return KEEL_OK;
}

static int check_tree(struct volume *vol, struct flaws *flaws)
{
	struct walk walk = { .vol = vol, .flaws = flaws };
	int rc = check_dir(&walk, vol->layout.root_cluster);

	while (rc == KEEL_OK && walk.waiting.count)
		rc = check_dir(&walk, walk.waiting.at[--walk.waiting.count]);
	fat_dir_unload(vol, &walk.dir);
	fat_chain_free(vol, &walk.file);
	VEC_FREE(vol->heap, &walk.waiting);
	vol->cached_bytes = 0;
	return rc;
}

static int scan_unclaimed(struct volume *vol, uint32_t *lost_clusters)
{
	uint32_t next;

	for (uint32_t cluster = FIRST_CLUSTER; cluster < vol->layout.cluster_end; cluster++) {
		if (bitmap_has(vol->alloc.used, cluster))
			continue;
		TRY(fat_table_get(vol, cluster, &next));
		if (next == CLUSTER_FREE) {
			vol->live.free_entries++;
		} else {
			bitmap_set(vol->alloc.used, cluster);
			*lost_clusters += next != CLUSTER_BAD;
		}
	}
	return KEEL_OK;
}

int fat_check(struct volume *vol, struct flaws *out)
{
	fat_alloc_close(vol);
	fat_table_forget(vol);
	*out = (struct flaws){ 0 };
	vol->live.free_entries = vol->live.most_extents = 0;
	vol->knows_free_entries = false;
	vol->alloc.used = heap_array(vol->heap, bitmap_words(&vol->layout), sizeof(uint64_t));
	if (!vol->alloc.used)
		return FAIL_MEMORY(vol->err);
	TRY(check_tree(vol, out));
	TRY(scan_unclaimed(vol, &out->wasted_clusters));
	vol->knows_free_entries = true;
	return KEEL_OK;
}
