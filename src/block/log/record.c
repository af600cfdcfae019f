/*
 * record.c - finds room for a record, and writes, reads and wipes it.
 *
 * A record is a chain of index sectors. Each entry of one names a sector to change, the sum of what
 * that held before, and the sector that has a copy of its new contents. So a record can use any
 * free sectors, however scattered.
 */
#include "base/bytes.h"
#include "base/sort.h"
#include "block/byte_io.h"
#include "block/log/state.h"

enum { INDEX_NEXT = 0, INDEX_SALT = 8, INDEX_ENTRIES = 16 };
enum { ENTRY_TARGET = 0, ENTRY_COPY = 6, ENTRY_OLD_SUM = 12, ENTRY_BYTES = 16 };

/* In place of the sector of a copy, for one that would be all zeros. */
#define NO_COPY (((uint64_t)1 << 48) - 1)

_Static_assert(INDEX_ENTRIES + ENTRIES_PER_INDEX * ENTRY_BYTES == SECTOR, "entries fill an index");

static uint64_t load_le48(const uint8_t *p)
{
	return load_le32(p) | (uint64_t)load_le16(p + 4) << 32;
}

static void store_le48(uint8_t *p, uint64_t value)
{
	store_le32(p, (uint32_t)value);
	store_le16(p + 4, (uint16_t)(value >> 32));
}

static int by_number(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void list_sort(struct sector_list *list)
{
	sort(list->sorted.at, list->sorted.count, sizeof(uint64_t), by_number);
}

static bool list_has_any(const struct sector_list *list, uint64_t sector, uint64_t count)
{
	size_t i =
		sort_seek(list->sorted.at, list->sorted.count, sizeof(sector), by_number, &sector);

	return i < list->sorted.count && list->sorted.at[i] - sector < count;
}

static int list_add(struct block_log *log, struct sector_list *list, uint64_t sector,
		    struct keel_error *err)
{
	return VEC_PUSH(log->heap, &list->sorted, sector) ? KEEL_OK : FAIL_MEMORY(err);
}

bool record_names(const struct record *record, uint64_t sector, uint64_t count)
{
	return list_has_any(&record->targets, sector, count) ||
	       (!record->in_spare && list_has_any(&record->space, sector, count));
}

void record_free(const struct heap *heap, struct record *record)
{
	VEC_FREE(heap, &record->space.sorted);
	VEC_FREE(heap, &record->targets.sorted);
	record->in_spare = false;
}

static struct block_device *device_of(const struct block_log *log, const struct record *record)
{
	return record->in_spare ? log_spare(log) : log->disk;
}

static size_t sectors_needed(const struct change_list *changes)
{
	size_t count = (changes->sorted.count + ENTRIES_PER_INDEX - 1) / ENTRIES_PER_INDEX;

	for (size_t i = 0; i < changes->sorted.count; i++)
		count += !changes->sorted.at[i]->is_zeros;
	return count;
}

static int take_free_sectors(struct block_log *log, size_t count, struct sector_list *out,
			     struct keel_error *err)
{
	struct log_extent run = { .at = log->disk->size_bytes / SECTOR * SECTOR };

	out->sorted.count = 0;
	while (out->sorted.count < count) {
		uint64_t end = run.at;

		TRY(log->volume->find_free(log->volume, end, &run, err));
		if (!run.bytes)
			break;
		ASSERT(run.at < end && run.bytes <= end - run.at);
		for (uint64_t sector = (run.at + run.bytes) / SECTOR;
		     sector-- > run.at / SECTOR && out->sorted.count < count;)
			if (!record_names(&log->record, sector, 1))
				TRY(list_add(log, out, sector, err));
	}
	list_sort(out);
	return KEEL_OK;
}

/* Returns how many sectors the record needs afterwards. */
static size_t drop_changes_in(const struct sector_list *space, struct change_list *changes)
{
	size_t kept = 0;

	for (size_t i = 0; i < changes->sorted.count; i++)
		if (!list_has_any(space, changes->sorted.at[i]->sector, 1))
			changes->sorted.at[kept++] = changes->sorted.at[i];
	changes->sorted.count = kept;
	return sectors_needed(changes);
}

int record_place(struct block_log *log, struct change_list *changes, struct record *out, bool *fits,
		 struct keel_error *err)
{
	TRY(take_free_sectors(log, sectors_needed(changes), &out->space, err));
	*fits = drop_changes_in(&out->space, changes) <= out->space.sorted.count;
	return KEEL_OK;
}

int record_place_in_spare(struct block_log *log, const struct change_list *changes,
			  struct record *out, struct keel_error *err)
{
	out->in_spare = true;
	out->space.sorted.count = 0;
	for (size_t count = sectors_needed(changes); out->space.sorted.count < count;)
		TRY(list_add(log, &out->space, out->space.sorted.count, err));
	return KEEL_OK;
}

/* Writes sectors in ascending order, and consecutive ones together. */
struct writer {
	struct block_log *log;
	struct block_device *device;
	uint64_t first;
	size_t count; /* in the log's buffer */
};

static int writer_drain(struct writer *writer, struct keel_error *err)
{
	struct span data = span_of(writer->log->buffer, writer->count * SECTOR);

	writer->count = 0;
	return log_keep_failure(
		writer->log, block_write_bytes(writer->device, writer->first * SECTOR, data, err),
		err);
}

static int writer_put(struct writer *writer, uint64_t sector, const uint8_t *data,
		      struct keel_error *err)
{
	if (sector != writer->first + writer->count || writer->count == BUFFER_SECTORS) {
		TRY(writer_drain(writer, err));
		writer->first = sector;
	}
	mem_copy(writer->log->buffer + writer->count++ * SECTOR, data, SECTOR);
	return KEEL_OK;
}

/* The record's sum covers each index, and then the copies that it names. */
static uint64_t add_to_sum(uint64_t sum, const uint8_t *sector)
{
	return hash_bytes(sum, span_of(sector, SECTOR));
}

/* `space` is where the index goes, and its copies follow. Returns how many sectors those are. */
static size_t index_encode(struct change *const *changes, size_t count, const uint64_t *space,
			   uint8_t *index)
{
	size_t used = 1;

	for (size_t i = 0; i < count; i++) {
		uint8_t *entry = index + INDEX_ENTRIES + i * ENTRY_BYTES;

		store_le48(entry + ENTRY_TARGET, changes[i]->sector);
		store_le48(entry + ENTRY_COPY, changes[i]->is_zeros ? NO_COPY : space[used++]);
		store_le32(entry + ENTRY_OLD_SUM, changes[i]->old_sum);
	}
	return used;
}

static int write_sectors(struct block_log *log, const struct change_list *changes,
			 const struct record *record, uint64_t *sum, struct keel_error *err)
{
	struct writer writer = { log, .device = device_of(log, record) };
	const uint64_t *space = record->space.sorted.at;
	uint64_t salt = log->rt->random(log->rt); /* so that no file can be made to pass for it */

	for (size_t done = 0, count; done < changes->sorted.count; done += count) {
		struct change *const *batch = changes->sorted.at + done;
		uint8_t index[SECTOR] = { 0 };
		size_t used;

		count = MIN(changes->sorted.count - done, ENTRIES_PER_INDEX);
		used = index_encode(batch, count, space, index);
		if (done + count < changes->sorted.count)
			store_le64(index + INDEX_NEXT, space[used]);
		store_le64(index + INDEX_SALT, salt);
		*sum = add_to_sum(*sum, index);
		TRY(writer_put(&writer, *space++, index, err));
		for (size_t i = 0; i < count; i++) {
			if (batch[i]->is_zeros)
				continue;
			*sum = add_to_sum(*sum, batch[i]->data);
			TRY(writer_put(&writer, *space++, batch[i]->data, err));
		}
	}
	return writer_drain(&writer, err);
}

int record_write(struct block_log *log, const struct change_list *changes, struct record *record,
		 struct anchor *anchor, struct keel_error *err)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < changes->sorted.count; i++)
		TRY(list_add(log, &record->targets, changes->sorted.at[i]->sector, err));
	TRY(write_sectors(log, changes, record, &sum, err));
	anchor->flags |= ANCHOR_HAS_RECORD | (record->in_spare ? ANCHOR_IN_SPARE : 0);
	anchor->first_index = record->space.sorted.at[0];
	anchor->entry_count = (uint32_t)changes->sorted.count;
	anchor->record_sum = (uint32_t)sum;
	return KEEL_OK;
}

int record_wipe(struct block_log *log, struct keel_error *err)
{
	static const uint8_t zeros[SECTOR];
	const struct sector_list *space = &log->record.space;
	struct writer writer = { log, .device = log->disk };

	/* The host deletes a spare device. A sector that is pending has been allocated since. */
	for (size_t i = 0; !log->record.in_spare && i < space->sorted.count; i++)
		if (!log_pending_find(log, space->sorted.at[i]))
			TRY(writer_put(&writer, space->sorted.at[i], zeros, err));
	record_free(log->heap, &log->record);
	return writer_drain(&writer, err);
}

/* In the rest of this file, KEEL_ECONFLICT means that the record cannot be replayed. */

static int read_sector(struct block_log *log, uint64_t sector, uint8_t *data, uint64_t *sum,
		       struct keel_error *err)
{
	struct block_device *device = device_of(log, &log->record);

	if (sector >= device->size_bytes / SECTOR)
		return KEEL_ECONFLICT;
	TRY(block_read_bytes(device, sector * SECTOR, data, SECTOR, err));
	*sum = add_to_sum(*sum, data);
	return list_add(log, &log->record.space, sector, err);
}

static int load_entry(struct block_log *log, const uint8_t *entry, uint64_t *sum,
		      struct keel_error *err)
{
	uint64_t target = load_le48(entry + ENTRY_TARGET), copy = load_le48(entry + ENTRY_COPY);
	uint8_t wanted[SECTOR] = { 0 }, found[SECTOR];

	if (target >= log->device.block_count)
		return KEEL_ECONFLICT;
	if (copy != NO_COPY)
		TRY(read_sector(log, copy, wanted, sum, err));
	TRY(list_add(log, &log->record.targets, target, err));
	TRY(log_disk_read(log, target, 1, found, err));
	if (mem_compare(found, wanted, SECTOR) == 0)
		return KEEL_OK;
	if (log_sum(found, SECTOR) != load_le32(entry + ENTRY_OLD_SUM))
		return KEEL_ECONFLICT;
	return log_pending_write(log, target, 1, wanted, err);
}

static int load_entries(struct block_log *log, struct keel_error *err)
{
	const struct anchor *anchor = &log->anchor;
	uint64_t sum = 0, next = anchor->first_index;
	uint8_t index[SECTOR];

	if (anchor->entry_count > MIN(LOG_MAX_PENDING_BYTES / SECTOR, log->device.block_count))
		return KEEL_ECONFLICT;
	for (size_t i = 0; i < anchor->entry_count; i++) {
		if (i % ENTRIES_PER_INDEX == 0) {
			TRY(read_sector(log, next, index, &sum, err));
			next = load_le64(index + INDEX_NEXT);
		}
		TRY(load_entry(log, index + INDEX_ENTRIES + i % ENTRIES_PER_INDEX * ENTRY_BYTES,
			       &sum, err));
	}
	return (uint32_t)sum == anchor->record_sum ? KEEL_OK : KEEL_ECONFLICT;
}

int record_load(struct block_log *log, bool *fits, struct keel_error *err)
{
	int rc;

	log->record.in_spare = log->anchor.flags & ANCHOR_IN_SPARE;
	rc = load_entries(log, err);
	list_sort(&log->record.space);
	list_sort(&log->record.targets);
	*fits = rc == KEEL_OK;
	return rc == KEEL_ECONFLICT ? KEEL_OK : rc;
}
