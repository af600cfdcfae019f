/*
 * dir_index.c - a hash table of a directory's names and aliases, and hints for finding free slots.
 *
 * It is built from the slots when it is first needed. Undo does not restore it: any undo makes
 * every index stale.
 */
#include "servers/fat/dir.h"

/* Real volumes have few names that differ only in case, and each lookup must decode them all. */
enum { MAX_SPELLINGS = 256 };

/* A slot has a link for each kind of name. Links are numbered from 1, and 0 ends a list. */
struct link {
	uint32_t hash, next;
};

struct dir_index {
	uint64_t undo_count;
	uint32_t search_from[MAX_ENTRY_SLOTS + 1]; /* no free run of that length starts earlier */
	uint32_t *buckets; /* as many as the directory has room for slots */
	struct link links[];
};

static uint32_t link_number(uint32_t slot, enum name_kind kind)
{
	return 2 * slot + kind;
}

static uint32_t slot_of_link(uint32_t number)
{
	return (number - 1) / 2;
}

static enum name_kind kind_of_link(uint32_t number)
{
	return number % 2 ? NAME_SHOWN : NAME_ALIAS;
}

static uint32_t *bucket_of(const struct dir *dir, uint32_t hash)
{
	return &dir->index->buckets[hash & (dir->room - 1)];
}

static uint32_t hash_of(const struct volume *vol, struct span name)
{
	return (uint32_t)dos_name_hash(vol->seed, name);
}

void fat_index_drop(struct volume *vol, struct dir *dir)
{
	heap_free(vol->heap, dir->index);
	dir->index = NULL;
}

static bool has_index(struct volume *vol, struct dir *dir)
{
	if (dir->index && dir->index->undo_count != vol->undo_count)
		fat_index_drop(vol, dir);
	return dir->index;
}

static void add_link(struct volume *vol, struct dir *dir, uint32_t number, const struct name *name)
{
	uint32_t hash = hash_of(vol, name_span(name)), *bucket = bucket_of(dir, hash);

	dir->index->links[number] = (struct link){ hash, *bucket };
	*bucket = number;
}

static void remove_link(struct dir *dir, uint32_t number)
{
	struct link *links = dir->index->links;
	uint32_t *at = bucket_of(dir, links[number].hash);

	while (*at && *at != number)
		at = &links[*at].next;
	if (*at)
		*at = links[number].next;
}

void fat_index_add(struct volume *vol, struct dir *dir, uint32_t slot)
{
	struct name name;
	bool is_long;

	if (!has_index(vol, dir))
		return;
	is_long = fat_long_name_decode(dir->slots[slot], slot, &name);
	if (is_long)
		add_link(vol, dir, link_number(slot, NAME_SHOWN), &name);
	fat_short_name_decode(dir->slots[slot], &name);
	add_link(vol, dir, link_number(slot, is_long ? NAME_ALIAS : NAME_SHOWN), &name);
}

void fat_index_remove(struct volume *vol, struct dir *dir, uint32_t slot)
{
	/* Its slots may join a run of free ones, which starts earlier still. */
	uint32_t earliest = slot - MIN(slot, 2U * MAX_ENTRY_SLOTS);

	if (!has_index(vol, dir))
		return;
	remove_link(dir, link_number(slot, NAME_SHOWN));
	remove_link(dir, link_number(slot, NAME_ALIAS));
	for (size_t count = 1; count <= MAX_ENTRY_SLOTS; count++)
		dir->index->search_from[count] = MIN(dir->index->search_from[count], earliest);
}

static int build(struct volume *vol, struct dir *dir)
{
	size_t links = 2 * (size_t)dir->room + 1;
	size_t bytes = sizeof(*dir->index) + links * sizeof(struct link) +
		       dir->room * sizeof(*dir->index->buckets);

	if (has_index(vol, dir))
		return KEEL_OK;
	dir->index = heap_array(vol->heap, 1, bytes);
	if (!dir->index)
		return FAIL_MEMORY(vol->err);
	vol->cached_bytes += bytes;
	dir->index->undo_count = vol->undo_count;
	dir->index->buckets = (uint32_t *)(dir->index->links + links);
	for (uint32_t slot = 0; slot < dir->end; slot++)
		if (slot_is_entry(dir->slots[slot]))
			fat_index_add(vol, dir, slot);
	return KEEL_OK;
}

int fat_dir_find(struct volume *vol, struct dir *dir, struct span name, enum name_kind kinds,
		 uint32_t *slot)
{
	uint32_t hash = hash_of(vol, name), spellings = 0;
	struct name found;

	TRY(build(vol, dir));
	*slot = NO_SLOT;
	for (uint32_t at = *bucket_of(dir, hash); at; at = dir->index->links[at].next) {
		uint32_t candidate = slot_of_link(at);

		if (dir->index->links[at].hash != hash)
			continue;
		if (++spellings > MAX_SPELLINGS)
			return CORRUPT(vol, "the directory has one name more than %d times",
				       MAX_SPELLINGS);
		if (!(kind_of_link(at) & kinds))
			continue;
		fat_name_decode(dir->slots[candidate],
				kind_of_link(at) == NAME_SHOWN ? candidate : 0, &found);
		if (dos_name_equal(name_span(&found), name))
			*slot = MIN(*slot, candidate);
		if (span_equal(name_span(&found), name)) {
			*slot = candidate;
			break;
		}
	}
	return KEEL_OK;
}

int fat_dir_find_room(struct volume *vol, struct dir *dir, uint32_t count, uint32_t *first)
{
	uint32_t start;

	TRY(build(vol, dir));
	start = MIN(dir->index->search_from[count], dir->end);
	if (dir->holes < count)
		start = dir->end - dir->holes;
	for (uint32_t slot = start; slot < dir->end && slot - start < count; slot++)
		if (!slot_is_free(dir->slots[slot]))
			start = slot + 1;
	*first = dir->index->search_from[count] = start;
	return KEEL_OK;
}
