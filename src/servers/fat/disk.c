/* disk.c - reads and writes bytes of the volume, through the block log or past it. */
#include "block/byte_io.h"
#include "servers/fat/volume.h"

enum { ZEROS_BYTES = 256 << 10 };

int fat_disk_check_holds(struct volume *vol, uint64_t end)
{
	if (end > vol->device->size_bytes)
		return CORRUPT(vol, "the image is truncated: it has %ju of the volume's %ju bytes",
			       (uintmax_t)vol->device->size_bytes,
			       (uintmax_t)vol->layout.size_bytes);
	return KEEL_OK;
}

uint32_t fat_disk_cluster_end(const struct volume *vol)
{
	const struct layout *layout = &vol->layout;
	uint64_t data_bytes = MAX(vol->device->size_bytes, layout->data_at) - layout->data_at;

	return (uint32_t)MIN(data_bytes / layout->cluster_bytes + FIRST_CLUSTER,
			     (uint64_t)layout->cluster_end);
}

int fat_disk_read(struct volume *vol, uint64_t at, void *data, size_t bytes)
{
	TRY(fat_disk_check_holds(vol, at + bytes));
	return block_read_bytes(vol->device, at, data, bytes, vol->err);
}

int fat_disk_write(struct volume *vol, uint64_t at, struct span data, bool is_fresh)
{
	int rc;

	if (!is_fresh)
		return block_write_bytes(vol->device, at, data, vol->err);
	rc = block_log_write_new(vol->log, at, data, vol->err);
	if (rc < 0)
		error_keep_first(&vol->aborted, rc, vol->err); /* LOG-5 */
	return rc;
}

int fat_disk_zero(struct volume *vol, uint64_t at, uint64_t bytes, bool is_fresh)
{
	if (bytes && !vol->zeros)
		vol->zeros = heap_array(vol->heap, ZEROS_BYTES, 1);
	if (bytes && !vol->zeros)
		return FAIL_MEMORY(vol->err);
	for (uint64_t done = 0; done < bytes; done += ZEROS_BYTES) {
		struct span zeros = span_of(vol->zeros, (size_t)MIN(bytes - done, ZEROS_BYTES));

		TRY(fat_disk_write(vol, at + done, zeros, is_fresh));
	}
	return KEEL_OK;
}
