/* ram_disk.c - a block device in the kernel's heap. */
#include "kernel/drivers/disks.h"
#include "kernel/runtime.h"

struct ram_disk {
	struct block_device device;
	uint8_t sectors[][SECTOR_BYTES];
};

static uint8_t *sector(struct block_device *device, uint64_t number)
{
	return CONTAINER_OF(device, struct ram_disk, device)->sectors[number];
}

static int disk_read(struct block_device *device, uint64_t first, size_t count, void *data,
		     struct keel_error *err)
{
	mem_copy(data, sector(device, first), count * SECTOR_BYTES);
	return KEEL_OK;
}

static int disk_write(struct block_device *device, uint64_t first, size_t count, const void *data,
		      struct keel_error *err)
{
	mem_copy(sector(device, first), data, count * SECTOR_BYTES);
	return KEEL_OK;
}

static int disk_flush(struct block_device *device, struct keel_error *err)
{
	return KEEL_OK;
}

int ram_disk_open(size_t bytes, struct block_device **out, struct keel_error *err)
{
	static const struct block_ops ops = {
		.read = disk_read,
		.write = disk_write,
		.flush = disk_flush,
	};
	struct ram_disk *disk = heap_array(HEAP, 1, sizeof(*disk) + bytes);

	if (!disk)
		return FAIL_MEMORY(err);
	disk->device = (struct block_device){ &ops, SECTOR_BYTES, bytes / SECTOR_BYTES,
					      .size_bytes = bytes };
	*out = &disk->device;
	return KEEL_OK;
}
