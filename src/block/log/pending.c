/*
 * pending.c - the sectors that have been written since the last commit, in a hash table, and the
 * block device that shows them in place of the disk's.
 */
#include "base/sort.h"
#include "block/byte_io.h"
#include "block/log/state.h"

static bool is_for_sector(const void *item, const void *key)
{
	return ((const struct change *)item)->sector == *(const uint64_t *)key;
}

static struct change *find_allocated(const struct block_log *log, uint64_t sector)
{
	return table_find(&log->pending, hash_u64(log->seed, sector), is_for_sector, &sector);
}

struct change *log_pending_find(const struct block_log *log, uint64_t sector)
{
	struct change *change = find_allocated(log, sector);

	return change && change->is_set ? change : NULL;
}

int log_pending_read(struct block_log *log, uint64_t sector, size_t count, uint8_t *data,
		     struct keel_error *err)
{
	TRY(log_disk_read(log, sector, count, data, err));
	for (size_t i = 0; log->change_count && i < count; i++) {
		const struct change *change = log_pending_find(log, sector + i);

		if (change)
			mem_copy(data + i * SECTOR, change->data, SECTOR);
	}
	return KEEL_OK;
}

static int allocate(struct block_log *log, uint64_t sector, struct keel_error *err)
{
	struct change *change;

	if (find_allocated(log, sector))
		return KEEL_OK;
	if (log->pending.count >= LOG_MAX_PENDING_BYTES / SECTOR)
		return FAIL(
			err, KEEL_ELIMIT,
			"the change overwrites more than %u MiB of the volume; make it in parts",
			(unsigned)(LOG_MAX_PENDING_BYTES >> 20));
	change = ARENA_NEW(&log->arena, struct change);
	if (!change || !table_add(&log->pending, log->heap, hash_u64(log->seed, sector), change))
		return FAIL_MEMORY(err);
	change->sector = sector;
	return KEEL_OK;
}

static void set_bytes(struct block_log *log, struct change *change, size_t offset, struct span data)
{
	uint8_t *place = log_anchor_place(log, change->sector, 1, change->data);

	mem_copy(change->data + offset, data.ptr, data.len);
	if (place)
		mem_zero(place, LOG_ANCHOR_BYTES);
	log->change_count += !change->is_set;
	log->zeros_count -= change->is_zeros;
	change->is_set = true;
	change->is_zeros = span_is_zeros(span_of(change->data, SECTOR));
	log->zeros_count += change->is_zeros;
}

int log_pending_write(struct block_log *log, uint64_t sector, size_t count, const uint8_t *data,
		      struct keel_error *err)
{
	for (size_t i = 0; i < count; i++)
		TRY(allocate(log, sector + i, err));
	for (size_t i = 0; i < count; i++)
		set_bytes(log, find_allocated(log, sector + i), 0,
			  span_of(data + i * SECTOR, SECTOR));
	return KEEL_OK;
}

void log_pending_update(struct block_log *log, uint64_t at, struct span data)
{
	struct span piece = { 0 };

	for (; log->change_count && data.len; at += piece.len) {
		struct change *change = log_pending_find(log, at / SECTOR);

		span_take(&data, MIN(data.len, (size_t)(SECTOR - at % SECTOR)), &piece);
		if (change)
			set_bytes(log, change, (size_t)(at % SECTOR), piece);
	}
}

void log_pending_zero(struct block_log *log, uint64_t sector, uint64_t count)
{
	static const uint8_t zeros[SECTOR];

	for (uint64_t i = 0; log->change_count && i < count; i++)
		log_pending_update(log, (sector + i) * SECTOR, span_of(zeros, SECTOR));
}

int block_log_watch(struct block_log *log, uint64_t at, struct keel_error *err)
{
	uint8_t data[SECTOR];

	TRY(log_check_writable(log, err));
	TRY(log_pending_read(log, at / SECTOR, 1, data, err));
	TRY(log_pending_write(log, at / SECTOR, 1, data, err));
	find_allocated(log, at / SECTOR)->is_watched = true;
	return KEEL_OK;
}

void block_log_abandon(struct block_log *log)
{
	table_free(&log->pending, log->heap);
	arena_free(&log->arena);
	log->arena = arena_on(log->heap);
	log->change_count = log->zeros_count = 0;
}

uint64_t block_log_pending_bytes(const struct block_log *log)
{
	return (uint64_t)log->change_count * SECTOR;
}

uint64_t block_log_space_needed(const struct block_log *log, uint64_t more_bytes)
{
	uint64_t changes = log->change_count + more_bytes / SECTOR;

	return (changes - log->zeros_count + changes / ENTRIES_PER_INDEX + 1) * SECTOR;
}

static int by_sector(const void *a, const void *b)
{
	return COMPARE((*(struct change *const *)a)->sector, (*(struct change *const *)b)->sector);
}

/* How many of the changes from `first` on are to consecutive sectors, and fit the buffer. */
static size_t run_length(const struct change_list *changes, size_t first)
{
	struct change *const *at = changes->sorted.at + first;
	size_t most = MIN(changes->sorted.count - first, BUFFER_SECTORS), count = 1;

	while (count < most && at[count]->sector == at[0]->sector + count)
		count++;
	return count;
}

static int drop_unchanged(struct block_log *log, struct change_list *changes,
			  struct keel_error *err)
{
	struct change **at = changes->sorted.at;
	size_t kept = 0;

	for (size_t first = 0, count; first < changes->sorted.count; first += count) {
		count = run_length(changes, first);
		TRY(log_disk_read(log, at[first]->sector, count, log->buffer, err));
		for (size_t i = 0; i < count; i++) {
			struct change *change = at[first + i];
			const uint8_t *old = log->buffer + i * SECTOR;

			if (!change->is_watched && mem_compare(old, change->data, SECTOR) == 0)
				continue;
			change->old_sum = log_sum(old, SECTOR);
			at[kept++] = change;
		}
	}
	changes->sorted.count = kept;
	return KEEL_OK;
}

int log_pending_list(struct block_log *log, struct change_list *out, struct keel_error *err)
{
	out->sorted.count = 0;
	if (!VEC_RESERVE(log->heap, &out->sorted, log->change_count))
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < log->pending.room; i++) {
		struct change *change = log->pending.items[i];

		if (change && change->is_set)
			out->sorted.at[out->sorted.count++] = change;
	}
	sort(out->sorted.at, out->sorted.count, sizeof(struct change *), by_sector);
	return drop_unchanged(log, out, err);
}

int log_checkpoint(struct block_log *log, const struct change_list *changes, struct keel_error *err)
{
	struct change *const *at = changes->sorted.at;

	for (size_t first = 0, count; first < changes->sorted.count; first += count) {
		count = run_length(changes, first);
		for (size_t i = 0; i < count; i++)
			mem_copy(log->buffer + i * SECTOR, at[first + i]->data, SECTOR);
		TRY(log_disk_write(log, at[first]->sector, count, log->buffer, err));
	}
	return KEEL_OK;
}

static struct block_log *log_of(struct block_device *device)
{
	return CONTAINER_OF(device, struct block_log, device);
}

static int device_read(struct block_device *device, uint64_t first, size_t count, void *data,
		       struct keel_error *err)
{
	struct block_log *log = log_of(device);
	uint8_t *place = log_anchor_place(log, first, count, data), sector[SECTOR];
	uint64_t copy_at = log->volume->anchor_copy_at;

	TRY(error_repeat(&log->failure, err));
	TRY(block_check_range(device->block_count, first, count, err));
	TRY(log_pending_read(log, first, count, data, err));
	if (!place || !copy_at)
		return KEEL_OK;
	TRY(log_pending_read(log, copy_at / SECTOR, 1, sector, err));
	mem_copy(place, sector + copy_at % SECTOR, LOG_ANCHOR_BYTES);
	return KEEL_OK;
}

static int device_write(struct block_device *device, uint64_t first, size_t count, const void *data,
			struct keel_error *err)
{
	TRY(log_check_writable(log_of(device), err));
	TRY(block_check_range(device->block_count, first, count, err));
	return log_pending_write(log_of(device), first, count, data, err);
}

static int device_flush(struct block_device *device, struct keel_error *err)
{
	return block_log_commit(log_of(device), err);
}

static int device_zero(struct block_device *device, uint64_t at, uint64_t bytes,
		       struct keel_error *err)
{
	return log_zero(log_of(device), at, bytes, err);
}

const struct block_ops log_device_ops = {
	.read = device_read,
	.write = device_write,
	.flush = device_flush,
	.zero = device_zero,
};
