/* remote_disk.c - turns block requests into reads, writes and fsyncs of the helper's one file. */
#include "jobs/boot/remote_disk.h"

#include "base/error.h"

static int call(struct block_device *device, struct fs_call *request, struct keel_error *err)
{
	const struct remote_disk *disk = CONTAINER_OF(device, struct remote_disk, device);

	return vfs_call(disk->image->user, disk->file, request, err);
}

static int transfer(struct block_device *device, enum fs_op op, uint64_t at, size_t bytes,
		    uint8_t *data, struct keel_error *err)
{
	for (size_t done = 0; done < bytes; done += SESSION_DATA_BYTES) {
		size_t part = MIN(bytes - done, SESSION_DATA_BYTES);
		struct fs_call request = {
			.request = { .op = op, .offset = at + done, .data_bytes = part },
			.from = data + done,
			.into = data + done,
		};

		TRY(call(device, &request, err));
		if (op == FS_READ && request.read.bytes < part)
			return FAIL(err, KEEL_EIO, "the disk ends before its stated size");
	}
	return KEEL_OK;
}

static int disk_read(struct block_device *device, uint64_t first, size_t count, void *data,
		     struct keel_error *err)
{
	return transfer(device, FS_READ, first, count, data, err);
}

static int disk_write(struct block_device *device, uint64_t first, size_t count, const void *data,
		      struct keel_error *err)
{
	return transfer(device, FS_WRITE, first, count, (void *)data, err);
}

static int disk_flush(struct block_device *device, struct keel_error *err)
{
	return call(device, &(struct fs_call){ .request.op = FS_FSYNC }, err);
}

int remote_disk_open(struct image *image, struct remote_disk *out, struct keel_error *err)
{
	static const struct block_ops ops = {
		.read = disk_read,
		.write = disk_write,
		.flush = disk_flush,
	};
	const struct vfs_opening opening = { .rights =
						     VFS_READ | (image->writable ? VFS_WRITE : 0) };
	const uint64_t bytes = image->volume.size_bytes;

	out->device = (struct block_device){ &ops, 1, bytes, bytes, .read_only = !image->writable };
	out->image = image;
	return vfs_open(image->user, image->root, "/" HELPER_RAW_FILE, &opening, &out->file, err);
}
