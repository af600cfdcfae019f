/* dir.c - reads directories into memory, tracks which of their sectors change, and writes those. */
#include "servers/fat/dir.h"

#include "servers/fat/alloc.h"
#include "servers/fat/undo.h"

enum { FIRST_READ_BYTES = 4096 };

static int compare_cluster(struct treap *item, const void *key)
{
	return COMPARE(CONTAINER_OF(item, struct dir, treap)->cluster, *(const uint32_t *)key);
}

static struct dir *dir_from(struct volume *vol, uint32_t cluster)
{
	struct treap *found = treap_seek(vol->dirs, compare_cluster, &cluster);

	return found ? CONTAINER_OF(found, struct dir, treap) : NULL;
}

static int find_or_add(struct volume *vol, uint32_t cluster, struct dir **out)
{
	struct dir *dir = dir_from(vol, cluster);

	if (!dir || dir->cluster != cluster) {
		dir = HEAP_NEW(vol->heap, struct dir);
		if (!dir)
			return FAIL_MEMORY(vol->err);
		dir->cluster = cluster;
		dir->treap.priority = hash_u64(vol->seed, cluster);
		treap_add(&vol->dirs, compare_cluster, &cluster, &dir->treap);
	}
	*out = dir;
	return KEEL_OK;
}

uint32_t fat_dir_stored_slots(const struct volume *vol, const struct dir *dir)
{
	return dir->cluster ? (uint32_t)(chain_bytes(vol, &dir->chain) / SLOT_BYTES)
			    : vol->layout.root_slots;
}

uint32_t fat_dir_capacity(const struct volume *vol, const struct dir *dir)
{
	return dir->cluster ? MAX(MAX_DIR_SLOTS, fat_dir_stored_slots(vol, dir))
			    : vol->layout.root_slots;
}

static struct piece piece_of(const struct volume *vol, const struct dir *dir, uint64_t offset,
			     uint64_t end)
{
	if (!dir->cluster)
		return (struct piece){ vol->layout.root_at + offset, end - offset, false };
	return fat_chain_piece(vol, &dir->chain, offset, end);
}

static bool extend(const struct heap *heap, void *array, size_t old_bytes, size_t new_bytes)
{
	uint8_t *grown;

	mem_copy(&grown, array, sizeof(grown));
	grown = heap->resize(heap, grown, new_bytes);
	if (!grown)
		return false;
	mem_zero(grown + old_bytes, new_bytes - old_bytes);
	mem_copy(array, &grown, sizeof(grown));
	return true;
}

/* Have more than `count` slots in memory. */
static int make_room(struct volume *vol, struct dir *dir, uint32_t count)
{
	uint32_t room = MAX(dir->room, SECTOR_SLOTS);

	if (count < dir->room)
		return KEEL_OK;
	while (room <= count)
		room *= 2;
	if (!extend(vol->heap, &dir->slots, (size_t)dir->room * SLOT_BYTES,
		    (size_t)room * SLOT_BYTES) ||
	    !extend(vol->heap, &dir->logged, dir->room / SECTOR_SLOTS, room / SECTOR_SLOTS))
		return FAIL_MEMORY(vol->err);
	vol->cached_bytes += (uint64_t)(room - dir->room) * SLOT_BYTES;
	dir->room = room;
	fat_index_drop(vol, dir);
	return KEEL_OK;
}

/* Read as far as the mark of the end, in steps that double. */
static int read_slots(struct volume *vol, struct dir *dir)
{
	uint64_t stored_bytes = (uint64_t)fat_dir_stored_slots(vol, dir) * SLOT_BYTES;

	for (uint64_t offset = 0; offset < stored_bytes;) {
		uint64_t stop = MIN(stored_bytes, offset + MAX(offset, FIRST_READ_BYTES));
		struct piece piece = piece_of(vol, dir, offset, stop);
		uint64_t size_bytes = vol->device->size_bytes / SLOT_BYTES * SLOT_BYTES;
		uint32_t count;

		/* The directory may end before a truncated image does. */
		if (piece.at < size_bytes)
			piece.bytes = MIN(piece.bytes, size_bytes - piece.at);
		offset += piece.bytes;
		count = (uint32_t)(offset / SLOT_BYTES);
		TRY(make_room(vol, dir, count - 1));
		TRY(fat_disk_read(vol, piece.at, dir->slots[dir->end], (size_t)piece.bytes));
		for (; dir->end < count && dir->slots[dir->end][0] != SLOT_END; dir->end++)
			dir->holes += dir->slots[dir->end][0] == SLOT_FREE;
		if (dir->end < count) {
			mem_zero(dir->slots[dir->end], (size_t)(count - dir->end) * SLOT_BYTES);
			break;
		}
	}
	return make_room(vol, dir, dir->end);
}

int fat_dir_load(struct volume *vol, struct dir *dir)
{
	uint32_t max_length = clusters_for(&vol->layout, (uint64_t)MAX_HELD_SLOTS * SLOT_BYTES);

	if (dir->cluster)
		TRY(fat_chain_load(vol, dir->cluster, max_length + 1, &dir->chain));
	if (dir->chain.length > max_length)
		return CORRUPT(vol, "the directory at cluster %u has no end", dir->cluster);
	return read_slots(vol, dir);
}

void fat_dir_unload(struct volume *vol, struct dir *dir)
{
	fat_chain_free(vol, &dir->chain);
	fat_index_drop(vol, dir);
	heap_free(vol->heap, dir->slots);
	heap_free(vol->heap, dir->logged);
	dir->slots = NULL;
	dir->logged = NULL;
	dir->room = dir->end = dir->holes = 0;
	dir->is_loaded = false;
}

/*
 * Directories that share one long tail would each cost its length. A volume that is written has
 * been checked for that, and can reuse clusters.
 */
static int load_and_count(struct volume *vol, struct dir *dir)
{
	uint64_t most = MIN(vol->layout.cluster_end,
			    vol->device->size_bytes / vol->layout.cluster_bytes + MAX_DIR_SLOTS);
	int rc;

	if (dir->was_read || vol->writable)
		return fat_dir_load(vol, dir);
	if (vol->dir_clusters > most)
		return CORRUPT(vol, "some directories share their clusters");
	rc = fat_dir_load(vol, dir);
	vol->dir_clusters += dir->chain.length;
	dir->was_read = true;
	return rc;
}

int fat_dir_get(struct volume *vol, uint32_t cluster, struct dir **out)
{
	int rc;

	if (cluster != vol->layout.root_cluster && !cluster_is_valid(&vol->layout, cluster))
		return CORRUPT(vol, "a directory starts outside the volume");
	TRY(find_or_add(vol, cluster, out));
	if ((*out)->is_loaded)
		return KEEL_OK;
	rc = load_and_count(vol, *out);
	if (rc < 0)
		fat_dir_unload(vol, *out);
	(*out)->is_loaded = rc == KEEL_OK;
	return rc;
}

uint32_t fat_dir_used_end(const struct dir *dir)
{
	uint32_t end = dir->end;

	while (end && slot_is_free(dir->slots[end - 1]))
		end--;
	return end;
}

static int note_change(struct volume *vol, struct dir *dir)
{
	if (dir->is_changed)
		return KEEL_OK;
	if (!VEC_PUSH(vol->heap, &vol->changed_dirs, dir))
		return FAIL_MEMORY(vol->err);
	dir->is_changed = true;
	dir->committed_end = fat_dir_used_end(dir);
	return KEEL_OK;
}

/* Whatever directory had this cluster before is gone, beyond the reach of undo. */
int fat_dir_new(struct volume *vol, struct dir **out)
{
	uint32_t cluster;

	TRY(fat_alloc_check(vol, 1));
	TRY(fat_alloc_lowest(vol, &cluster));
	TRY(find_or_add(vol, cluster, out));
	fat_dir_unload(vol, *out);
	TRY(make_room(vol, *out, 0));
	TRY(note_change(vol, *out));
	(*out)->is_loaded = true;
	return fat_chain_resize(vol, &(*out)->chain, 1);
}

/*
 * The commit zeroes a removed directory, as far as the first free slot after its entries. If after
 * a crash another program changes an entry or adds one, the log will notice (LOG-4).
 */
static int note_removed_sectors(struct volume *vol, struct dir *dir)
{
	uint64_t end =
		MIN(((uint64_t)dir->committed_end + 1) * SLOT_BYTES, chain_bytes(vol, &dir->chain));

	TRY(UNDO_SAVE(vol, dir->removed.count));
	for (uint64_t offset = 0; offset < end; offset += SECTOR_BYTES) {
		struct piece piece = piece_of(vol, dir, offset, offset + 1);

		if (piece.is_fresh)
			break;
		if (!VEC_PUSH(vol->heap, &dir->removed, piece.at))
			return FAIL_MEMORY(vol->err);
		vol->live.logged_sectors++;
		vol->live.zero_sectors++;
	}
	return KEEL_OK;
}

int fat_dir_delete(struct volume *vol, struct dir *dir)
{
	TRY(note_change(vol, dir));
	TRY(UNDO_SAVE_ITEMS(vol, dir->logged, 0, dir->room / SECTOR_SLOTS));
	for (uint32_t sector = 0; sector < dir->room / SECTOR_SLOTS; sector++) {
		vol->live.logged_sectors -= dir->logged[sector];
		dir->logged[sector] = false;
	}
	TRY(note_removed_sectors(vol, dir));
	return fat_chain_resize(vol, &dir->chain, 0);
}

static int note_sector(struct volume *vol, struct dir *dir, uint32_t sector)
{
	uint64_t offset = (uint64_t)sector * SECTOR_BYTES;

	if (dir->logged[sector] || sector * SECTOR_SLOTS >= fat_dir_stored_slots(vol, dir) ||
	    piece_of(vol, dir, offset, offset + 1).is_fresh)
		return KEEL_OK;
	TRY(UNDO_SAVE_ITEMS(vol, dir->logged, sector, 1));
	dir->logged[sector] = true;
	vol->live.logged_sectors++;
	return KEEL_OK;
}

int fat_dir_edit(struct volume *vol, struct dir *dir, uint32_t first, uint32_t count)
{
	/* The new end is written too, since on the disk junk may follow the old one. */
	uint32_t last = first + count > dir->end ? first + count : first + count - 1;

	TRY(make_room(vol, dir, last));
	TRY(note_change(vol, dir));
	for (uint32_t sector = first / SECTOR_SLOTS; sector <= last / SECTOR_SLOTS; sector++)
		TRY(note_sector(vol, dir, sector));
	return UNDO_SAVE_ITEMS(vol, dir->slots, first, count);
}

int fat_dir_set_row(struct volume *vol, struct dir *dir, uint32_t slot, uint32_t row)
{
	if (dir_row(dir, slot) == row)
		return KEEL_OK;
	while (dir->rows.count <= slot)
		if (!VEC_PUSH(vol->heap, &dir->rows, 0))
			return FAIL_MEMORY(vol->err);
	TRY(UNDO_SAVE_ITEMS(vol, dir->rows.at, slot, 1));
	dir->rows.at[slot] = row;
	return KEEL_OK;
}

static int flush_fresh(struct volume *vol, const struct dir *dir, uint64_t offset,
		       struct piece piece)
{
	struct span held = span_after(span_of(dir->slots, (size_t)dir->room * SLOT_BYTES), offset);

	held.len = (size_t)MIN(held.len, piece.bytes);
	if (held.len)
		TRY(fat_disk_write(vol, piece.at, held, true));
	return fat_disk_zero(vol, piece.at + held.len, piece.bytes - held.len, true);
}

static int flush_logged(struct volume *vol, struct dir *dir, uint64_t offset, struct piece piece)
{
	for (uint64_t done = 0; done < piece.bytes; done += SECTOR_BYTES) {
		uint32_t slot = (uint32_t)((offset + done) / SLOT_BYTES);
		size_t bytes = (size_t)MIN(piece.bytes - done, SECTOR_BYTES);

		if (slot >= dir->room || !dir->logged[slot / SECTOR_SLOTS])
			continue;
		TRY(fat_disk_write(vol, piece.at + done, span_of(dir->slots[slot], bytes), false));
		dir->logged[slot / SECTOR_SLOTS] = false;
	}
	return KEEL_OK;
}

static int flush_dir(struct volume *vol, struct dir *dir)
{
	uint64_t stored_bytes = (uint64_t)fat_dir_stored_slots(vol, dir) * SLOT_BYTES;
	struct piece piece;

	for (size_t i = 0; i < dir->removed.count; i++) {
		TRY(fat_disk_zero(vol, dir->removed.at[i], SECTOR_BYTES, false));
		TRY(block_log_watch(vol->log, dir->removed.at[i], vol->err));
	}
	for (uint64_t offset = 0; offset < stored_bytes; offset += piece.bytes) {
		piece = piece_of(vol, dir, offset, stored_bytes);
		TRY(piece.is_fresh ? flush_fresh(vol, dir, offset, piece)
				   : flush_logged(vol, dir, offset, piece));
	}
	return KEEL_OK;
}

int fat_dirs_flush(struct volume *vol)
{
	for (size_t i = 0; i < vol->changed_dirs.count; i++)
		TRY(flush_dir(vol, vol->changed_dirs.at[i]));
	while (vol->changed_dirs.count) {
		struct dir *dir = vol->changed_dirs.at[--vol->changed_dirs.count];

		dir->is_changed = false;
		VEC_FREE(vol->heap, &dir->removed);
	}
	return KEEL_OK;
}

void fat_dirs_trim(struct volume *vol)
{
	for (struct dir *dir = dir_from(vol, 0); dir; dir = dir_from(vol, dir->cluster + 1))
		if (!dir->is_changed)
			fat_dir_unload(vol, dir);
}

void fat_dirs_free(struct volume *vol)
{
	for (struct treap *item; (item = treap_drain(&vol->dirs));) {
		struct dir *dir = CONTAINER_OF(item, struct dir, treap);

		fat_dir_unload(vol, dir);
		VEC_FREE(vol->heap, &dir->rows);
		VEC_FREE(vol->heap, &dir->removed);
		heap_free(vol->heap, dir);
	}
	VEC_FREE(vol->heap, &vol->changed_dirs);
}
