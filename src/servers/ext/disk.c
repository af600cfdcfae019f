/*
 * disk.c - turns reads and writes of any byte range into whole blocks of the device. It merges
 * adjacent writes in a queue, and redirects reads of blocks whose latest copy is in the journal.
 */
#include "servers/ext/disk.h"

#include "base/sort.h"
#include "block/byte_io.h"
#include "servers/ext/jbd2_format.h"

enum {
	BOUNCE_BYTES = 32 << 10, /* up to here, a copy costs less than a second read */
	DIRECT_BYTES = 128 << 10, /* from here, a copy costs more than a write of its own */
	QUEUE_BYTES = 512 << 10,
};

int ext_disk_open(struct volume *vol, struct block_device *device)
{
	struct disk *disk = vol->disk = HEAP_NEW(vol->heap, struct disk);

	if (!disk)
		return FAIL_MEMORY(vol->err);
	disk->device = disk->bare = device;
	disk->bounce = heap_alloc(vol->heap, BOUNCE_BYTES + (device->read_only ? 0 : QUEUE_BYTES));
	if (!disk->bounce)
		return FAIL_MEMORY(vol->err);
	disk->queue = disk->bounce + BOUNCE_BYTES;
	return KEEL_OK;
}

void ext_disk_close(struct volume *vol)
{
	block_log_free(vol->log);
	if (!vol->disk)
		return;
	VEC_FREE(vol->heap, &vol->disk->remaps);
	heap_free(vol->heap, vol->disk->bounce);
	heap_free(vol->heap, vol->disk);
}

static int device_read(struct volume *vol, uint64_t offset, uint8_t *data, size_t bytes)
{
	struct block_device *device = vol->disk->device;
	size_t unit = device->block_bytes;

	while (bytes) {
		size_t skip = (size_t)(offset % unit), step = bytes - bytes % unit;

		if (!skip && (step == bytes || bytes > BOUNCE_BYTES)) {
			TRY(device->ops->read(device, offset / unit, step / unit, data, vol->err));
		} else {
			step = MIN(bytes, BOUNCE_BYTES - skip);
			TRY(device->ops->read(device, offset / unit,
					      (size_t)divide_up(skip + step, unit),
					      vol->disk->bounce, vol->err));
			mem_copy(data, vol->disk->bounce + skip, step);
		}
		offset += step;
		data += step;
		bytes -= step;
	}
	return KEEL_OK;
}

static int device_write(struct volume *vol, uint64_t offset, struct span data)
{
	struct block_device *device = vol->disk->device;

	if (vol->log)
		return block_log_write_new(vol->log, offset, data, vol->err);
	return device->ops->write(device, offset / device->block_bytes,
				  data.len / device->block_bytes, data.ptr, vol->err);
}

/* The queue starts on a block of the device. Complete its last one, and write it out. */
static int drain(struct volume *vol)
{
	struct disk *disk = vol->disk;
	size_t bytes = disk->queue_bytes, rest = -bytes % disk->device->block_bytes;

	if (!bytes)
		return KEEL_OK;
	disk->queue_bytes = 0;
	TRY(device_read(vol, disk->queue_at + bytes, disk->queue + bytes, rest));
	return device_write(vol, disk->queue_at, span_of(disk->queue, bytes + rest));
}

/* NULL data stands for zeros. */
static int enqueue(struct volume *vol, uint64_t offset, const uint8_t *data, size_t bytes)
{
	struct disk *disk = vol->disk;

	for (size_t done = 0, step; done < bytes; done += step) {
		uint64_t at = offset + done;

		if (at != disk->queue_at + disk->queue_bytes || disk->queue_bytes == QUEUE_BYTES)
			TRY(drain(vol));
		if (!disk->queue_bytes) {
			disk->queue_bytes = (size_t)(at % disk->device->block_bytes);
			disk->queue_at = at - disk->queue_bytes;
			TRY(device_read(vol, disk->queue_at, disk->queue, disk->queue_bytes));
		}
		step = MIN(bytes - done, QUEUE_BYTES - disk->queue_bytes);
		if (data)
			mem_copy(disk->queue + disk->queue_bytes, data + done, step);
		else
			mem_zero(disk->queue + disk->queue_bytes, step);
		disk->queue_bytes += step;
	}
	return KEEL_OK;
}

static int write_directly(struct volume *vol, uint64_t offset, struct span data)
{
	size_t unit = vol->disk->device->block_bytes, head = (size_t)(-offset % unit);
	size_t end = data.len - (data.len - head) % unit;

	TRY(enqueue(vol, offset, data.ptr, head));
	TRY(drain(vol));
	TRY(device_write(vol, offset + head, span_of(data.ptr + head, end - head)));
	return enqueue(vol, offset + end, data.ptr + end, data.len - end);
}

/* The queue holds only new blocks, which may be among these. */
static int write_through_log(struct volume *vol, uint64_t offset, struct span data)
{
	TRY(drain(vol));
	return block_write_bytes(vol->disk->device, offset, data, vol->err);
}

static int zero_through_log(struct volume *vol, uint64_t offset, size_t bytes)
{
	static const uint8_t zeros[BLOCK_MAX_BYTES];

	for (size_t done = 0; done < bytes; done += sizeof(zeros))
		TRY(write_through_log(vol, offset + done,
				      span_of(zeros, MIN(bytes - done, sizeof(zeros)))));
	return KEEL_OK;
}

int ext_disk_write(struct volume *vol, uint64_t offset, struct span data, enum write_kind kind)
{
	ASSERT(vol->writable);
	TRY(check_not_aborted(vol));
	if (vol->log && kind == WRITE_OVER)
		return abort_on_failure(vol, write_through_log(vol, offset, data));
	return abort_on_failure(vol, data.len >= DIRECT_BYTES
					     ? write_directly(vol, offset, data)
					     : enqueue(vol, offset, data.ptr, data.len));
}

int ext_disk_zero(struct volume *vol, uint64_t offset, size_t bytes, enum write_kind kind)
{
	ASSERT(vol->writable);
	TRY(check_not_aborted(vol));
	if (vol->log && kind == WRITE_OVER)
		return abort_on_failure(vol, zero_through_log(vol, offset, bytes));
	return abort_on_failure(vol, enqueue(vol, offset, NULL, bytes));
}

int ext_disk_erase(struct volume *vol, uint64_t offset, uint64_t bytes)
{
	ASSERT(vol->writable);
	TRY(check_not_aborted(vol));
	TRY(abort_on_failure(vol, drain(vol)));
	return abort_on_failure(vol, block_zero(vol->disk->device, offset, bytes, vol->err));
}

int ext_disk_flush(struct volume *vol)
{
	struct block_device *device = vol->disk->device;

	TRY(check_not_aborted(vol));
	TRY(abort_on_failure(vol, drain(vol)));
	return abort_on_failure(vol, device->ops->flush(device, vol->err));
}

static int by_block(const void *a, const void *b)
{
	const struct remap *x = a, *y = b;

	return COMPARE(x->block, y->block);
}

size_t ext_disk_seek_remap(const struct volume *vol, uint64_t block)
{
	struct remap key = { .block = block };

	return sort_seek(vol->disk->remaps.at, vol->disk->remaps.count, sizeof(key), by_block,
			 &key);
}

static int apply_remaps(struct volume *vol, uint64_t offset, uint8_t *data, size_t bytes)
{
	const struct disk *disk = vol->disk;
	uint8_t magic[4];

	store_be32(magic, JBD2_MAGIC);
	for (size_t i = ext_disk_seek_remap(vol, offset / vol->block_bytes); i < disk->remaps.count;
	     i++) {
		const struct remap *remap = &disk->remaps.at[i];
		uint64_t start = remap->block * vol->block_bytes, from = MAX(start, offset);
		uint64_t to = MIN(start + vol->block_bytes, offset + bytes);

		if (from >= to)
			break;
		TRY(device_read(vol, remap->source * vol->block_bytes + (from - start),
				data + (from - offset), (size_t)(to - from)));
		for (uint64_t at = from; remap->escaped && at < MIN(to, start + sizeof(magic));
		     at++)
			data[at - offset] = magic[at - start];
	}
	return KEEL_OK;
}

int ext_disk_read(struct volume *vol, uint64_t offset, void *data, size_t bytes)
{
	const struct disk *disk = vol->disk;

	TRY(check_not_aborted(vol));
	if (disk->queue_bytes && offset < disk->queue_at + disk->queue_bytes &&
	    disk->queue_at < offset + bytes)
		TRY(abort_on_failure(vol, drain(vol)));
	TRY(device_read(vol, offset, data, bytes));
	return disk->remaps.count ? apply_remaps(vol, offset, data, bytes) : KEEL_OK;
}
