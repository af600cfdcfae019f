/*
 * virtio_disk.c - a VirtIO block device. A request is a header, the data and a status byte.
 *
 * Memory in the direct map is contiguous, and goes to the device as it is. Any other goes
 * through the bounce buffer. One task at a time uses a disk.
 */
#include "kernel/drivers/disks.h"
#include "kernel/drivers/virtio.h"
#include "kernel/runtime.h"

#define BOUNCE_BYTES ((size_t)64 << 10)

enum { TRANSITIONAL_ID = 0x1001, MODERN_ID = 0x1042, CLASS_STORAGE = 0x01 };
enum { FEATURE_READ_ONLY = 1 << 5, FEATURE_FLUSH = 1 << 9 };
enum request_type { REQUEST_READ = 0, REQUEST_WRITE = 1, REQUEST_FLUSH = 4 };

/* It lies in contiguous frames. */
struct virtio_disk {
	uint8_t bounce[BOUNCE_BYTES];
	struct header {
		uint32_t type, reserved;
		uint64_t sector;
	} header;
	uint8_t status;

	struct block_device device;
	struct virtio virtio;
	struct virtio_queue queue;
};

static struct virtio_disk *disk_of(struct block_device *device)
{
	return CONTAINER_OF(device, struct virtio_disk, device);
}

static physical physical_of(const void *ptr)
{
	return (uintptr_t)ptr - DIRECT_MAP;
}

static int request(struct virtio_disk *disk, enum request_type type, uint64_t sector,
		   const void *data, size_t bytes, struct keel_error *err)
{
	struct virtio_buffer chain[3] = { { physical_of(&disk->header), sizeof(disk->header),
					    false } };
	size_t count = 1;

	if (bytes)
		chain[count++] = (struct virtio_buffer){ physical_of(data), (uint32_t)bytes,
							 type == REQUEST_READ };
	chain[count++] = (struct virtio_buffer){ physical_of(&disk->status), 1, true };
	disk->header = (struct header){ .type = type, .sector = sector };
	disk->status = UINT8_MAX;
	TRY(virtio_run(&disk->virtio, &disk->queue, chain, count, err));
	return disk->status ? FAIL_PLAIN(err, KEEL_EIO) : KEEL_OK;
}

static int transfer(struct virtio_disk *disk, enum request_type type, uint64_t sector,
		    uint8_t *data, size_t bytes, struct keel_error *err)
{
	if (physical_of(data) < MEMORY_MAX_BYTES)
		return request(disk, type, sector, data, bytes, err);
	for (size_t done = 0; done < bytes; done += BOUNCE_BYTES) {
		size_t part = MIN(bytes - done, BOUNCE_BYTES);

		if (type == REQUEST_WRITE)
			mem_copy(disk->bounce, data + done, part);
		TRY(request(disk, type, sector + done / SECTOR_BYTES, disk->bounce, part, err));
		if (type == REQUEST_READ)
			mem_copy(data + done, disk->bounce, part);
	}
	return KEEL_OK;
}

static int disk_read(struct block_device *device, uint64_t first, size_t count, void *data,
		     struct keel_error *err)
{
	return transfer(disk_of(device), REQUEST_READ, first, data, count * SECTOR_BYTES, err);
}

static int disk_write(struct block_device *device, uint64_t first, size_t count, const void *data,
		      struct keel_error *err)
{
	return transfer(disk_of(device), REQUEST_WRITE, first, (void *)data, count * SECTOR_BYTES,
			err);
}

/* A device that does not offer to flush has no cache to lose. */
static int disk_flush(struct block_device *device, struct keel_error *err)
{
	struct virtio_disk *disk = disk_of(device);

	if (!(disk->virtio.features & FEATURE_FLUSH))
		return KEEL_OK;
	return request(disk, REQUEST_FLUSH, 0, NULL, 0, err);
}

bool virtio_disk_matches(const struct pci_function *function)
{
	return function->vendor == VIRTIO_VENDOR && function->class == CLASS_STORAGE &&
	       (function->device == MODERN_ID || function->device == TRANSITIONAL_ID);
}

static int start(struct virtio_disk *disk, const struct pci_function *function,
		 struct keel_error *err)
{
	static const struct block_ops ops = {
		.read = disk_read,
		.write = disk_write,
		.flush = disk_flush,
	};
	struct virtio *virtio = &disk->virtio;
	uint64_t sectors;

	TRY(virtio_open(virtio, function, FEATURE_READ_ONLY | FEATURE_FLUSH, err));
	TRY(virtio_add_queue(virtio, 0, &disk->queue, err));
	sectors = virtio->config[0] | (uint64_t)virtio->config[1] << 32;
	disk->device = (struct block_device){ &ops, SECTOR_BYTES, sectors, sectors * SECTOR_BYTES,
					      .read_only = virtio->features & FEATURE_READ_ONLY };
	virtio_start(virtio);
	return KEEL_OK;
}

int virtio_disk_open(const struct pci_function *function, struct block_device **out,
		     struct keel_error *err)
{
	size_t pages = pages_for(sizeof(struct virtio_disk));
	physical frames = frames_alloc(pages);
	struct virtio_disk *disk = direct(frames);
	int rc = frames ? start(disk, function, err) : FAIL_MEMORY(err);

	if (rc < 0 && frames)
		frames_free(frames, pages);
	*out = &disk->device;
	return rc;
}
