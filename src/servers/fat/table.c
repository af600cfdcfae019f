/*
 * table.c - reads the FAT through a small cache, keeps the sectors that have changed until the
 * commit, and then writes them to each copy, together with FSInfo.
 */
#include "servers/fat/table.h"

#include "servers/fat/dirent.h"
#include "servers/fat/undo.h"

enum { WINDOW_BYTES = 4096, WINDOW_SECTORS = WINDOW_BYTES / SECTOR_BYTES, MAX_WINDOWS = 128 };
enum { INFO_SIGNATURE = 484, INFO_FREE_COUNT = 488, INFO_NEXT_FREE = 492 };

struct edited_sector {
	uint32_t number; /* within the FAT */
	uint32_t nonzero_bytes;
	uint64_t saved_in; /* the change that last saved it for undo */
	bool is_dirty;
	uint8_t data[SECTOR_BYTES];
};

int fat_table_open(struct volume *vol)
{
	struct fat_cache *fat = &vol->fat;

	fat->arena = arena_on(vol->heap);
	fat->window_count = (uint32_t)MIN(vol->layout.fat_bytes / WINDOW_BYTES + 1, MAX_WINDOWS);
	fat->windows = heap_alloc(vol->heap, (size_t)fat->window_count * WINDOW_BYTES);
	fat->window_numbers = heap_array(vol->heap, fat->window_count, sizeof(uint32_t));
	return fat->windows && fat->window_numbers ? KEEL_OK : FAIL_MEMORY(vol->err);
}

void fat_table_forget(struct volume *vol)
{
	struct fat_cache *fat = &vol->fat;

	table_free(&fat->edited, vol->heap);
	arena_free(&fat->arena);
	fat->arena = arena_on(vol->heap);
	fat->recent = NULL;
	if (fat->window_numbers)
		mem_zero(fat->window_numbers, fat->window_count * sizeof(uint32_t));
}

void fat_table_close(struct volume *vol)
{
	fat_table_forget(vol);
	heap_free(vol->heap, vol->fat.windows);
	heap_free(vol->heap, vol->fat.window_numbers);
}

static bool has_number(const void *item, const void *key)
{
	return ((const struct edited_sector *)item)->number == *(const uint32_t *)key;
}

static struct edited_sector *find_edited(const struct volume *vol, uint32_t number)
{
	return table_find(&vol->fat.edited, hash_u64(vol->seed, number), has_number, &number);
}

static int read_committed(struct volume *vol, uint32_t number, const uint8_t **out)
{
	struct fat_cache *fat = &vol->fat;
	const struct layout *layout = &vol->layout;
	uint32_t window = number / WINDOW_SECTORS, place = window % fat->window_count;
	uint8_t *data = fat->windows + (size_t)place * WINDOW_BYTES;
	uint64_t offset = (uint64_t)window * WINDOW_BYTES;

	if (fat->window_numbers[place] != window + 1) {
		fat->window_numbers[place] = 0;
		fat->recent = NULL;
		TRY(fat_disk_read(vol, fat_copy_at(layout, layout->active_fat) + offset, data,
				  (size_t)MIN(layout->fat_bytes - offset, WINDOW_BYTES)));
		fat->window_numbers[place] = window + 1;
	}
	*out = data + (size_t)(number % WINDOW_SECTORS) * SECTOR_BYTES;
	return KEEL_OK;
}

/* Make `fat.recent` this sector. */
static int seek(struct volume *vol, uint32_t number)
{
	struct fat_cache *fat = &vol->fat;
	const struct edited_sector *edited;

	if (fat->recent && fat->recent_number == number)
		return KEEL_OK;
	edited = find_edited(vol, number);
	if (edited)
		fat->recent = edited->data;
	else
		TRY(read_committed(vol, number, &fat->recent));
	fat->recent_number = number;
	return KEEL_OK;
}

/* Where an entry is: `mask` selects it from the little-endian number in these bytes. */
struct field {
	uint32_t offset, bytes, shift, mask;
};

static struct field field_of(const struct layout *layout, uint32_t cluster)
{
	if (layout->bits == 32)
		return (struct field){ cluster * 4, 4, 0, CLUSTER_MASK };
	if (layout->bits == 16)
		return (struct field){ cluster * 2, 2, 0, 0xffff };
	return (struct field){ cluster + cluster / 2, 2, cluster % 2 * 4, 0xfff };
}

static int load(struct volume *vol, struct field field, uint32_t *out)
{
	uint32_t offset = field.offset % SECTOR_BYTES;

	TRY(seek(vol, field.offset / SECTOR_BYTES));
	if (field.bytes == 4) {
		*out = load_le32(vol->fat.recent + offset);
		return KEEL_OK;
	}
	/* An entry of FAT12 can straddle two sectors. */
	*out = vol->fat.recent[offset];
	TRY(seek(vol, (field.offset + 1) / SECTOR_BYTES));
	*out |= (uint32_t)vol->fat.recent[(offset + 1) % SECTOR_BYTES] << 8;
	return KEEL_OK;
}

int fat_table_get(struct volume *vol, uint32_t cluster, uint32_t *next)
{
	struct field field = field_of(&vol->layout, cluster);
	uint32_t bad = CLUSTER_BAD & field.mask, value;

	TRY(load(vol, field, &value));
	value = value >> field.shift & field.mask;
	*next = value < bad ? value : value == bad ? CLUSTER_BAD : CLUSTER_LAST;
	return KEEL_OK;
}

static int add_edited(struct volume *vol, uint32_t number, struct edited_sector **out)
{
	struct edited_sector *sector;

	TRY(seek(vol, number));
	sector = ARENA_NEW(&vol->fat.arena, struct edited_sector);
	if (!sector || !table_add(&vol->fat.edited, vol->heap, hash_u64(vol->seed, number), sector))
		return FAIL_MEMORY(vol->err);
	sector->number = number;
	mem_copy(sector->data, vol->fat.recent, SECTOR_BYTES);
	for (size_t i = 0; i < SECTOR_BYTES; i++)
		sector->nonzero_bytes += sector->data[i] != 0;
	vol->fat.recent = sector->data;
	*out = sector;
	return KEEL_OK;
}

static int store_byte(struct volume *vol, uint32_t offset, uint8_t value)
{
	struct edited_sector *sector = find_edited(vol, offset / SECTOR_BYTES);
	uint32_t copies = fat_table_copies(vol);
	uint8_t *byte;

	if (!sector)
		TRY(add_edited(vol, offset / SECTOR_BYTES, &sector));
	if (sector->saved_in != vol->change_serial)
		TRY(UNDO_SAVE(vol, *sector));
	sector->saved_in = vol->change_serial;

	if (!sector->is_dirty)
		vol->live.logged_sectors += copies;
	else if (!sector->nonzero_bytes)
		vol->live.zero_sectors -= copies;
	sector->is_dirty = true;
	byte = &sector->data[offset % SECTOR_BYTES];
	sector->nonzero_bytes = sector->nonzero_bytes - (*byte != 0) + (value != 0);
	*byte = value;
	if (!sector->nonzero_bytes)
		vol->live.zero_sectors += copies;
	return KEEL_OK;
}

int fat_table_set(struct volume *vol, uint32_t cluster, uint32_t next)
{
	struct field field = field_of(&vol->layout, cluster);
	uint32_t mask = field.mask << field.shift, before, after;

	TRY(load(vol, field, &before));
	after = (before & ~mask) | (next << field.shift & mask);
	for (uint32_t i = 0; i < field.bytes; i++)
		if ((before ^ after) >> 8 * i & 0xff)
			TRY(store_byte(vol, field.offset + i, (uint8_t)(after >> 8 * i)));
	vol->live.free_entries = vol->live.free_entries - !(before & mask) + !(after & mask);
	return KEEL_OK;
}

static int copies_agree(struct volume *vol, bool *out)
{
	const struct layout *layout = &vol->layout;
	uint64_t bytes = (uint64_t)layout->cluster_end * layout->bits / 8;
	uint8_t other[SECTOR_BYTES];

	*out = true;
	for (uint64_t offset = 0; *out && offset < bytes; offset += SECTOR_BYTES) {
		size_t len = (size_t)MIN(bytes - offset, SECTOR_BYTES);

		TRY(seek(vol, (uint32_t)(offset / SECTOR_BYTES)));
		for (uint32_t copy = 0; *out && copy < layout->fat_count; copy++) {
			TRY(fat_disk_read(vol, fat_copy_at(layout, copy) + offset, other, len));
			*out = mem_compare(other, vol->fat.recent, len) == 0;
		}
	}
	return KEEL_OK;
}

/*
 * Linux and fsck.fat ignore the flag that turns mirroring off, and read the first FAT. So copies
 * that still agree are kept in step. Those that do not are left alone.
 */
int fat_table_choose_copies(struct volume *vol)
{
	vol->fat.writes_all_copies = true;
	return vol->layout.is_mirrored ? KEEL_OK : copies_agree(vol, &vol->fat.writes_all_copies);
}

uint32_t fat_table_copies(const struct volume *vol)
{
	return vol->fat.writes_all_copies ? vol->layout.fat_count : 1;
}

static int read_info(struct volume *vol, uint8_t info[SECTOR_BYTES], bool *is_valid)
{
	*is_valid = false;
	if (!vol->layout.info_at)
		return KEEL_OK;
	TRY(fat_disk_read(vol, vol->layout.info_at, info, SECTOR_BYTES));
	*is_valid = !mem_compare(info, "RRaA", 4) && !mem_compare(info + INFO_SIGNATURE, "rrAa", 4);
	return KEEL_OK;
}

int fat_table_estimate_free(struct volume *vol)
{
	uint32_t end = vol->layout.cluster_end, count = 0, next;
	uint8_t info[SECTOR_BYTES];
	bool is_valid;

	TRY(read_info(vol, info, &is_valid));
	if (is_valid && !vol->is_dirty &&
	    load_le32(info + INFO_FREE_COUNT) <= end - FIRST_CLUSTER) {
		vol->live.free_entries = load_le32(info + INFO_FREE_COUNT);
		return KEEL_OK;
	}
	for (uint32_t cluster = FIRST_CLUSTER; cluster < end; cluster++) {
		TRY(fat_table_get(vol, cluster, &next));
		count += next == CLUSTER_FREE;
	}
	vol->live.free_entries = count;
	return KEEL_OK;
}

static int flush_info(struct volume *vol)
{
	/* Other programs start their search after this one. */
	uint32_t last_used = MAX(vol->alloc.lowest_available - 1, (uint32_t)FIRST_CLUSTER);
	uint8_t info[SECTOR_BYTES];
	bool is_valid;

	TRY(read_info(vol, info, &is_valid));
	if (!is_valid || load_le32(info + INFO_FREE_COUNT) == vol->live.free_entries)
		return KEEL_OK;
	store_le32(info + INFO_FREE_COUNT, vol->live.free_entries);
	store_le32(info + INFO_NEXT_FREE, last_used);
	return fat_disk_write(vol, vol->layout.info_at, span_of(info, sizeof(info)), false);
}

static int flush_sector(struct volume *vol, const struct edited_sector *sector)
{
	const struct layout *layout = &vol->layout;
	uint64_t offset = (uint64_t)sector->number * SECTOR_BYTES;

	for (uint32_t copy = 0; copy < layout->fat_count; copy++)
		if (vol->fat.writes_all_copies || copy == layout->active_fat)
			TRY(fat_disk_write(vol, fat_copy_at(layout, copy) + offset,
					   span_of(sector->data, SECTOR_BYTES), false));
	return KEEL_OK;
}

int fat_table_flush(struct volume *vol)
{
	const struct table *edited = &vol->fat.edited;

	for (size_t i = 0; i < edited->room; i++) {
		const struct edited_sector *sector = edited->items[i];

		if (sector && sector->is_dirty)
			TRY(flush_sector(vol, sector));
	}
	return flush_info(vol);
}
