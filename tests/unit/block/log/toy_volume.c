/* toy_volume.c - the toy filesystem, and its disk. */
#include "unit/block/log/toy_volume.h"

#include <string.h>

#include "support/random.h"

static struct toy_disk *disk_of(struct block_device *device)
{
	return CONTAINER_OF(device, struct toy_disk, device);
}

static int count_call(struct toy *toy, struct keel_error *err)
{
	toy->calls++;
	return toy->fatal_call && toy->calls >= toy->fatal_call ? FAIL_PLAIN(err, KEEL_EIO)
								: KEEL_OK;
}

static int disk_read(struct block_device *device, uint64_t first, size_t count, void *data,
		     struct keel_error *err)
{
	assert_true(first + count <= TOY_SECTORS);
	TRY(count_call(disk_of(device)->toy, err));
	memcpy(data, (uint8_t *)&disk_of(device)->cached + first * LOG_SECTOR_BYTES,
	       count * LOG_SECTOR_BYTES);
	return KEEL_OK;
}

static int disk_write(struct block_device *device, uint64_t first, size_t count, const void *data,
		      struct keel_error *err)
{
	struct toy_disk *disk = disk_of(device);

	assert_true(first + count <= TOY_SECTORS && !device->read_only);
	for (size_t i = 0; i < count; i++) {
		const uint8_t *sector = (const uint8_t *)data + i * LOG_SECTOR_BYTES;

		TRY(count_call(disk->toy, err));
		memcpy(disk->cached.at[first + i], sector, LOG_SECTOR_BYTES);
		if (draw(&disk->toy->seed, 2))
			memcpy(disk->unlucky.at[first + i], sector, LOG_SECTOR_BYTES);
	}
	return KEEL_OK;
}

static int disk_flush(struct block_device *device, struct keel_error *err)
{
	struct toy_disk *disk = disk_of(device);

	TRY(count_call(disk->toy, err));
	disk->unlucky = disk->durable = disk->cached;
	return KEEL_OK;
}

static void disk_init(struct toy_disk *disk, struct toy *toy)
{
	static const struct block_ops ops = { .read = disk_read,
					      .write = disk_write,
					      .flush = disk_flush };

	disk->toy = toy;
	disk->device = (struct block_device){ &ops, LOG_SECTOR_BYTES, TOY_SECTORS,
					      .size_bytes = sizeof(disk->cached) };
}

static bool is_dirty(struct log_volume *volume, const uint8_t *mark)
{
	return mark[0];
}

static void set_dirty(struct log_volume *volume, uint8_t *mark, bool dirty)
{
	mark[0] = dirty;
}

bool toy_is_free(const struct toy *toy, size_t sector)
{
	return sector >= TOY_DATA && !toy->map[sector] && !toy->committed_map[sector];
}

static int find_free(struct log_volume *volume, uint64_t end, struct log_extent *out,
		     struct keel_error *err)
{
	size_t sector = (size_t)end / LOG_SECTOR_BYTES;

	while (sector && !toy_is_free(CONTAINER_OF(volume, struct toy, volume), sector - 1))
		sector--;
	*out = (struct log_extent){ 0 };
	if (sector)
		*out = (struct log_extent){ (sector - 1) * LOG_SECTOR_BYTES, LOG_SECTOR_BYTES };
	return KEEL_OK;
}

static void *resize(const struct heap *heap, void *ptr, size_t bytes)
{
	return meter_resize(&CONTAINER_OF(heap, struct toy, rt.heap)->meter, ptr, bytes);
}

static uint64_t next_random(const struct runtime *rt)
{
	return draw(&CONTAINER_OF(rt, struct toy, rt)->seed, UINT64_MAX);
}

static void provide_spare(struct block_spare *spare)
{
	spare->device = &CONTAINER_OF(spare, struct toy, spare)->outside.device;
}

void toy_format(struct toy *toy, uint64_t seed, bool has_spare)
{
	*toy = (struct toy){
		.rt = { .heap = { resize }, .random = next_random },
		.seed = seed,
		.spare.request = provide_spare,
		.volume = { .anchor_at = TOY_ANCHOR_AT,
			    .anchor_copy_at = TOY_ANCHOR_AT - LOG_SECTOR_BYTES,
			    .mark = { 0, LOG_SECTOR_BYTES },
			    .is_dirty = is_dirty,
			    .set_dirty = set_dirty,
			    .find_free = find_free },
	};
	disk_init(&toy->disk, toy);
	disk_init(&toy->outside, toy);
	toy->disk.device.spare = has_spare ? &toy->spare : NULL;
}

static int read_sector(struct toy *toy, size_t sector, uint8_t *data)
{
	struct block_device *device = block_log_device(toy->log);

	return device->ops->read(device, sector, 1, data, &toy->err);
}

static int write_sector(struct toy *toy, size_t sector, const uint8_t *data)
{
	struct block_device *device = block_log_device(toy->log);

	return device->ops->write(device, sector, 1, data, &toy->err);
}

int toy_mount(struct toy *toy, bool writable)
{
	toy->disk.device.read_only = !writable;
	TRY(block_log_open(&toy->rt, &toy->disk.device, &toy->volume, &toy->log, &toy->err));
	TRY(read_sector(toy, TOY_MAP, toy->map));
	memcpy(toy->committed_map, toy->map, sizeof(toy->map));
	return writable ? block_log_recover(toy->log, &toy->err) : KEEL_OK;
}

void toy_kill(struct toy *toy)
{
	block_log_free(toy->log);
	toy->log = NULL;
	assert_int_equal(toy->meter.live_bytes, 0);
}

void toy_cut_power(struct toy *toy)
{
	toy->disk.cached = toy->disk.durable = toy->disk.unlucky;
	toy->outside.cached = toy->outside.durable = toy->outside.unlucky;
}

int toy_create(struct toy *toy, size_t sector, uint8_t value)
{
	uint8_t data[LOG_SECTOR_BYTES];

	memset(data, value, sizeof(data));
	toy->map[sector] = 1;
	return block_log_write_new(toy->log, sector * LOG_SECTOR_BYTES, span_of(data, sizeof(data)),
				   &toy->err);
}

int toy_overwrite(struct toy *toy, size_t sector, uint8_t value)
{
	uint8_t data[LOG_SECTOR_BYTES];

	memset(data, value, sizeof(data));
	return write_sector(toy, sector, data);
}

int toy_store_map(struct toy *toy)
{
	TRY(write_sector(toy, TOY_MAP, toy->map));
	return write_sector(toy, TOY_MAP_COPY, toy->map);
}

int toy_commit(struct toy *toy)
{
	uint64_t free_bytes = 0, needed_bytes;
	bool has_room;
	int rc;

	TRY(toy_store_map(toy));
	for (size_t sector = 0; sector < TOY_SECTORS; sector++)
		free_bytes += toy_is_free(toy, sector) ? LOG_SECTOR_BYTES : 0;
	needed_bytes = block_log_space_needed(toy->log, 0);
	has_room = block_log_check_reserve(toy->log, free_bytes, needed_bytes) ||
		   needed_bytes <= free_bytes;
	rc = block_log_commit(toy->log, &toy->err);
	assert_false(rc == KEEL_ENOSPC && has_room);
	if (rc == KEEL_OK)
		memcpy(toy->committed_map, toy->map, sizeof(toy->map));
	return rc;
}

int toy_digest(struct toy *toy, uint64_t *out)
{
	uint8_t map[LOG_SECTOR_BYTES], data[LOG_SECTOR_BYTES];

	TRY(read_sector(toy, TOY_MAP, map));
	*out = 0;
	for (size_t sector = TOY_MAP; sector < TOY_SECTORS; sector++) {
		if (sector >= TOY_DATA && !map[sector])
			continue;
		TRY(read_sector(toy, sector, data));
		*out = hash_bytes(*out, span_of(data, sizeof(data)));
	}
	return KEEL_OK;
}
