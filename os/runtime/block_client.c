/*
 * block_client.c - reads and writes a disk by calling its block server. The data is copied through
 * the shared region, as many blocks at a time as it holds.
 */
#include "runtime/block_client.h"

static struct disk *disk_of(struct block_device *device)
{
	return CONTAINER_OF(device, struct disk, device);
}

static int call_server(const struct disk *disk, struct ipc_message *message, struct keel_error *err)
{
	int status;

	TRY(sys_call(disk->endpoint, message, IPC_FOREVER, err));
	status = -(int)message->handle;
	if (message->code == BLOCK_OK)
		return KEEL_OK;
	return FAIL(err, status, "the disk answered: %s", keel_status_text(status));
}

static int transfer(struct disk *disk, enum block_op op, uint64_t first, size_t count,
		    uint8_t *data, struct keel_error *err)
{
	size_t block_bytes = disk->device.block_bytes, part;

	for (; count; count -= part, first += part, data += part * block_bytes) {
		part = MIN(count, disk->region.bytes / block_bytes);
		if (op == BLOCK_WRITE)
			mem_copy(disk->region.ptr, data, part * block_bytes);
		TRY(call_server(disk, &(struct ipc_message){ op, first, part, 0 }, err));
		if (op == BLOCK_READ)
			mem_copy(data, disk->region.ptr, part * block_bytes);
	}
	return KEEL_OK;
}

static int disk_read(struct block_device *device, uint64_t first, size_t count, void *data,
		     struct keel_error *err)
{
	return transfer(disk_of(device), BLOCK_READ, first, count, data, err);
}

static int disk_write(struct block_device *device, uint64_t first, size_t count, const void *data,
		      struct keel_error *err)
{
	return transfer(disk_of(device), BLOCK_WRITE, first, count, (void *)data, err);
}

static int disk_flush(struct block_device *device, struct keel_error *err)
{
	return call_server(disk_of(device), &(struct ipc_message){ .code = BLOCK_FLUSH }, err);
}

int disk_open(struct disk *out, struct keel_error *err)
{
	static const struct block_ops ops = {
		.read = disk_read,
		.write = disk_write,
		.flush = disk_flush,
	};
	struct ipc_message geometry = { .code = BLOCK_DESCRIBE };
	uint32_t block_bytes;

	out->endpoint = sys_find("disk").handle;
	TRY(sys_map(sys_find("blocks").handle, &out->region, err));
	TRY(call_server(out, &geometry, err));
	block_bytes = (uint32_t)geometry.bytes;
	out->device = (struct block_device){ &ops, block_bytes, geometry.offset,
					     geometry.offset * block_bytes,
					     .read_only = geometry.bytes & BLOCK_READ_ONLY };
	return KEEL_OK;
}
