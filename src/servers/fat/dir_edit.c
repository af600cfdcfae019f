/*
 * dir_edit.c - adds and removes the entries of a directory: chooses aliases and slots, grows the
 * directory, and compacts one that is at its limit.
 *
 * A removed entry is erased, not just marked, so a name that came and went between two commits
 * leaves no trace. While commits are deferred a directory may outgrow its limit in memory.
 */
#include "servers/fat/alloc.h"
#include "servers/fat/dir.h"
#include "servers/fat/inode.h"
#include "servers/fat/undo.h"

enum { DOT_SLOT, DOT_DOT_SLOT, DOT_SLOTS };

static int set_extent(struct volume *vol, struct dir *dir, uint32_t end, uint32_t holes)
{
	TRY(UNDO_SAVE(vol, dir->end));
	TRY(UNDO_SAVE(vol, dir->holes));
	dir->end = end;
	dir->holes = holes;
	return KEEL_OK;
}

static uint32_t clusters_for_slots(const struct volume *vol, uint32_t slots)
{
	return clusters_for(&vol->layout, (uint64_t)slots * SLOT_BYTES);
}

/* Fill free slots, which may reach past the end. */
static int occupy(struct volume *vol, struct dir *dir, uint32_t first, const void *slots,
		  uint32_t count)
{
	uint32_t stop = first + count, stored = MIN(stop, fat_dir_capacity(vol, dir));

	if (stored > fat_dir_stored_slots(vol, dir))
		TRY(fat_chain_resize(vol, &dir->chain, clusters_for_slots(vol, stored)));
	TRY(fat_dir_edit(vol, dir, first, count));
	mem_copy(dir->slots[first], slots, (size_t)count * SLOT_BYTES);
	return set_extent(vol, dir, MAX(dir->end, stop),
			  dir->holes - (MIN(dir->end, stop) - first));
}

/* Give back the clusters at the end that were added since the last commit and are empty again. */
static int release_empty_clusters(struct volume *vol, struct dir *dir)
{
	while (dir->chain.length > MAX(clusters_for_slots(vol, dir->end), 1U)) {
		uint64_t end = chain_bytes(vol, &dir->chain);

		if (!fat_chain_piece(vol, &dir->chain, end - 1, end).is_fresh)
			break;
		TRY(fat_chain_resize(vol, &dir->chain, dir->chain.length - 1));
	}
	return KEEL_OK;
}

/* Move the end back to `end`. The slots from there on hold nothing that is needed. */
static int cut(struct volume *vol, struct dir *dir, uint32_t end, uint32_t holes)
{
	TRY(fat_dir_edit(vol, dir, end, dir->end - end));
	mem_zero(dir->slots[end], (size_t)(dir->end - end) * SLOT_BYTES);
	TRY(set_extent(vol, dir, end, holes));
	return release_empty_clusters(vol, dir);
}

static int erase(struct volume *vol, struct dir *dir, uint32_t first, uint32_t count)
{
	TRY(fat_dir_edit(vol, dir, first, count));
	mem_zero(dir->slots[first], (size_t)count * SLOT_BYTES);
	for (uint32_t i = 0; i < count; i++)
		dir->slots[first + i][0] = SLOT_FREE;
	return set_extent(vol, dir, dir->end, dir->holes + count);
}

int fat_dir_remove(struct volume *vol, struct dir *dir, uint32_t slot)
{
	uint32_t long_slots = fat_long_name_slots(dir->slots[slot], slot), end;

	/* Each change to the index comes after something has been saved, so undo makes it stale. */
	TRY(fat_dir_edit(vol, dir, slot, 1));
	fat_index_remove(vol, dir, slot);
	TRY(fat_dir_set_row(vol, dir, slot, 0));
	TRY(erase(vol, dir, slot - long_slots, long_slots + 1));
	if (slot + 1 < dir->end)
		return KEEL_OK;
	end = fat_dir_used_end(dir);
	return cut(vol, dir, end, dir->holes - (dir->end - end));
}

/* Close every hole. The entries keep their order. */
static int compact(struct volume *vol, struct dir *dir)
{
	uint32_t to = 0;

	while (!slot_is_free(dir->slots[to]))
		to++;
	TRY(fat_dir_edit(vol, dir, to, dir->end - to));
	fat_index_drop(vol, dir);
	for (uint32_t from = to; from < dir->end; from++) {
		uint32_t row = dir_row(dir, from);

		if (slot_is_free(dir->slots[from]))
			continue;
		mem_copy(dir->slots[to], dir->slots[from], SLOT_BYTES);
		TRY(fat_dir_set_row(vol, dir, from, 0));
		if (row)
			TRY(fat_row_place(vol, row, dir, to));
		to++;
	}
	TRY(UNDO_SAVE(vol, dir->compactions));
	dir->compactions++;
	return cut(vol, dir, to, 0);
}

static int no_room(struct volume *vol, const struct dir *dir, struct span name)
{
	return FAIL(vol->err, KEEL_ENOSPC,
		    "the %sdirectory is full: its %u slots for names have no room for \"%.*s\"",
		    dir->cluster == vol->layout.root_cluster ? "root " : "",
		    fat_dir_capacity(vol, dir), SPAN_ARG(name));
}

int fat_dir_fit(struct volume *vol, struct dir *dir)
{
	uint32_t capacity = fat_dir_capacity(vol, dir), last;
	struct name name;

	if (dir->end <= capacity)
		return KEEL_OK;
	if (dir->end - dir->holes <= capacity)
		return compact(vol, dir);
	last = dir->end - 1;
	fat_name_decode(dir->slots[last], last, &name);
	return no_room(vol, dir, name_span(&name));
}

static int choose_slots(struct volume *vol, struct dir *dir, struct span name, uint32_t count,
			uint32_t *first)
{
	uint32_t limit = vol->deferred ? MAX_HELD_SLOTS : fat_dir_capacity(vol, dir);

	TRY(fat_dir_find_room(vol, dir, count, first));
	if (*first + count <= limit)
		return KEEL_OK;
	if (dir->end - dir->holes + count > limit)
		return no_room(vol, dir, name);
	TRY(compact(vol, dir));
	*first = dir->end;
	return KEEL_OK;
}

/* Give `entry` an alias that is neither the name nor the alias of any entry. */
static int choose_alias(struct volume *vol, struct dir *dir, struct span name, uint8_t *entry)
{
	uint32_t other = 0;

	for (uint32_t attempt = 0; other != NO_SLOT; attempt++) {
		struct dos_short_name alias;
		struct name text;

		if (attempt == MAX_DIR_SLOTS)
			return FAIL(vol->err, KEEL_ENOSPC,
				    "every short alias of the name is taken");
		fat_alias_propose(name, attempt, &alias);
		entry_set_short_name(entry, &alias);
		fat_short_name_decode(entry, &text);
		TRY(fat_dir_find(vol, dir, name_span(&text), NAME_SHOWN | NAME_ALIAS, &other));
	}
	return KEEL_OK;
}

/* If `name` is the alias of some entry, give that one another, so that `name` has one meaning. */
static int reclaim_alias(struct volume *vol, struct dir *dir, struct span name)
{
	uint8_t entry[SLOT_BYTES];
	uint32_t slot, long_slots;
	struct name long_name;

	TRY(fat_dir_find(vol, dir, name, NAME_ALIAS, &slot));
	if (slot == NO_SLOT)
		return KEEL_OK;
	long_slots = fat_long_name_slots(dir->slots[slot], slot);
	fat_name_decode(dir->slots[slot], slot, &long_name);
	mem_copy(entry, dir->slots[slot], SLOT_BYTES);
	TRY(choose_alias(vol, dir, name_span(&long_name), entry));
	TRY(fat_dir_edit(vol, dir, slot - long_slots, long_slots + 1));
	fat_index_remove(vol, dir, slot);
	mem_copy(dir->slots[slot], entry, SLOT_BYTES);
	fat_long_name_encode(name_span(&long_name), dir->slots[slot], long_slots);
	fat_index_add(vol, dir, slot);
	return KEEL_OK;
}

/* A program that knows no long names leaves them behind, and a new entry could inherit one. */
static int erase_stray_long_name(struct volume *vol, struct dir *dir, uint32_t before)
{
	uint32_t first = before;

	while (first && before - first < MAX_LONG_SLOTS && slot_is_long_name(dir->slots[first - 1]))
		first--;
	return first < before ? erase(vol, dir, first, before - first) : KEEL_OK;
}

int fat_dir_add(struct volume *vol, struct dir *dir, struct span name, const uint8_t *entry,
		uint32_t *slot)
{
	uint8_t slots[MAX_ENTRY_SLOTS][SLOT_BYTES];
	uint32_t long_slots = dos_name_slots(name) - 1, first;
	uint8_t *named = slots[long_slots];
	struct dos_short_name short_name;

	TRY(choose_slots(vol, dir, name, long_slots + 1, &first));
	TRY(reclaim_alias(vol, dir, name));
	mem_copy(named, entry, SLOT_BYTES);
	if (dos_name_to_short(name, &short_name))
		entry_set_short_name(named, &short_name);
	else
		TRY(choose_alias(vol, dir, name, named));
	fat_long_name_encode(name, named, long_slots);
	TRY(erase_stray_long_name(vol, dir, first));
	TRY(occupy(vol, dir, first, slots, long_slots + 1));
	*slot = first + long_slots;
	fat_index_add(vol, dir, *slot);
	return KEEL_OK;
}

int fat_dir_update(struct volume *vol, struct dir *dir, uint32_t slot, const uint8_t *entry)
{
	struct dos_short_name name = { .lower = dir->slots[slot][ENTRY_CASE] &
						(DOS_LOWER_BASE | DOS_LOWER_EXTENSION) };
	uint8_t updated[SLOT_BYTES];

	mem_copy(name.bytes, dir->slots[slot], DOS_SHORT_BYTES);
	mem_copy(updated, entry, SLOT_BYTES);
	entry_set_short_name(updated, &name);
	if (mem_compare(updated, dir->slots[slot], SLOT_BYTES) == 0)
		return KEEL_OK;
	TRY(fat_dir_edit(vol, dir, slot, 1));
	mem_copy(dir->slots[slot], updated, SLOT_BYTES);
	return KEEL_OK;
}

/* In "..", the root is cluster 0 even on FAT32. */
static void point_at_parent(const struct volume *vol, uint8_t *dot_dot, const struct dir *parent)
{
	entry_set_cluster(dot_dot, vol->layout.bits,
			  parent->cluster == vol->layout.root_cluster ? 0 : parent->cluster);
}

int fat_dir_add_dots(struct volume *vol, struct dir *dir, const uint8_t *entry,
		     const struct dir *parent)
{
	uint8_t dots[DOT_SLOTS][SLOT_BYTES];

	mem_copy(dots[DOT_SLOT], entry, SLOT_BYTES);
	mem_copy(dots[DOT_SLOT], DOT_NAME, DOS_SHORT_BYTES);
	mem_copy(dots[DOT_DOT_SLOT], entry, SLOT_BYTES);
	mem_copy(dots[DOT_DOT_SLOT], DOT_DOT_NAME, DOS_SHORT_BYTES);
	point_at_parent(vol, dots[DOT_DOT_SLOT], parent);
	return occupy(vol, dir, 0, dots, DOT_SLOTS);
}

/* Some programs give the dots long names, which puts them in later slots. */
int fat_dir_set_parent(struct volume *vol, struct dir *dir, const struct dir *parent)
{
	for (uint32_t slot = 0; slot < MIN(dir->end, 2U * DOT_SLOTS); slot++) {
		if (!slot_is_named(dir->slots[slot], DOT_DOT_NAME))
			continue;
		TRY(fat_dir_edit(vol, dir, slot, 1));
		point_at_parent(vol, dir->slots[slot], parent);
	}
	return KEEL_OK;
}
