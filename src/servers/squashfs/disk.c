/*
 * disk.c - reads any byte range of the image from the block device, checking its bounds
 * (SQUASHFS-1), and decompresses a stored block.
 */
#include "servers/squashfs/volume.h"

/* Enough that a table's block comes with its header, and small data blocks come together. */
#define READ_AT_LEAST_BYTES ((size_t)16 << 10)

static bool input_holds(const struct sqfs_volume *vol, uint64_t at, size_t bytes)
{
	return at >= vol->input_at && bytes <= vol->input.len &&
	       at - vol->input_at <= vol->input.len - bytes;
}

static int input_fill(struct sqfs_volume *vol, uint64_t at, size_t bytes, struct keel_error *err)
{
	struct block_device *device = vol->device;
	uint64_t end_at = at + MIN(MAX(bytes, READ_AT_LEAST_BYTES), vol->super.used_bytes - at);
	uint64_t first = at / device->block_bytes;
	size_t count = (size_t)((end_at - 1) / device->block_bytes - first + 1);
	uint8_t *to;
	int rc;

	buf_reset(&vol->input);
	to = buf_extend(&vol->input, count * device->block_bytes);
	if (!to)
		return FAIL_MEMORY(err);
	vol->input_at = first * device->block_bytes;
	rc = device->ops->read(device, first, count, to, err);
	if (rc < 0)
		buf_reset(&vol->input);
	return rc;
}

int sqfs_disk_view(struct sqfs_volume *vol, const char *what, uint64_t at, size_t bytes,
		   struct span *out, struct keel_error *err)
{
	if (at >= vol->super.used_bytes || bytes > vol->super.used_bytes - at)
		return SQFS_DAMAGED(err, "the %s at byte %ju goes past the end of the image", what,
				    (uintmax_t)at);
	if (!input_holds(vol, at, bytes))
		TRY(input_fill(vol, at, bytes, err));
	*out = span_of(vol->input.ptr + (at - vol->input_at), bytes);
	return KEEL_OK;
}

int sqfs_disk_unpack(struct sqfs_volume *vol, const char *what, struct sqfs_extent extent,
		     uint8_t *to, size_t room, size_t *got, struct keel_error *err)
{
	struct span stored;
	int rc;

	if (!extent.stored_bytes || (!extent.compressed && extent.stored_bytes > room))
		return SQFS_DAMAGED(err, "the %s at byte %ju has the impossible size %u", what,
				    (uintmax_t)extent.at, extent.stored_bytes);
	TRY(sqfs_disk_view(vol, what, extent.at, extent.stored_bytes, &stored, err));
	if (!extent.compressed) {
		mem_copy(to, stored.ptr, stored.len);
		*got = stored.len;
		return KEEL_OK;
	}

	rc = block_decode(vol->decoder, vol->compression->method, stored, to, room, got);
	if (rc == KEEL_ENOMEM)
		return FAIL_MEMORY(err);
	if (rc < 0 || !*got)
		return SQFS_DAMAGED(err, "the %s at byte %ju does not decompress as %s", what,
				    (uintmax_t)extent.at, vol->compression->name);
	return KEEL_OK;
}
