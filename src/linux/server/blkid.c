/*
 * blkid.c - names a filesystem that keel does not read, with blkid_do_safeprobe().
 *
 * libblkid needs a descriptor, which is why this part of detection is not in src/detect. It calls
 * only lseek(), read() and posix_fadvise() on it, because in the helper it takes every image for
 * a regular file. For a decoded disk, libc_overrides.c sends the first two here.
 */
#include "linux/server/blkid.h"

#include <blkid/blkid.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "block/byte_io.h"
#include "linux/image/helper_protocol.h"
#include "linux/server/fd_block.h"

/* The device that libblkid takes for the image's file. */
static struct view {
	struct block_device *device;
	uint64_t position;
	bool was_read;
} view;

bool libblkid_sees_device(void)
{
	return view.device;
}

/* The device reads the real file, so it is out of view meanwhile. */
ssize_t libblkid_read(void *data, size_t bytes)
{
	struct block_device *device = view.device;
	int rc;

	bytes = (size_t)MIN(bytes, device->size_bytes - MIN(view.position, device->size_bytes));
	view.device = NULL;
	rc = block_read_bytes(device, view.position, data, bytes, NULL);
	view = (struct view){ device, view.position + bytes, .was_read = true };
	if (rc < 0)
		errno = EIO;
	return rc < 0 ? -1 : (ssize_t)bytes;
}

off_t libblkid_seek(off_t offset, int whence)
{
	uint64_t origin = whence == SEEK_END ? view.device->size_bytes : view.position;

	view.position = (whence == SEEK_SET ? 0 : origin) + (uint64_t)offset;
	return (off_t)view.position;
}

/* The library turns read-ahead off, which would slow every read that follows. */
static void probe_drop(blkid_probe *probe)
{
	if (*probe)
		posix_fadvise(blkid_probe_get_fd(*probe), 0, 0, POSIX_FADV_NORMAL);
	blkid_free_probe(*probe);
}

void libblkid_warm_up(void)
{
	blkid_free_probe(blkid_new_probe());
}

static bool probe_range(blkid_probe probe, int fd, const struct detect_volume *volume)
{
	return blkid_probe_set_device(probe, fd, (blkid_loff_t)volume->offset_bytes,
				      (blkid_loff_t)volume->size_bytes) == 0 &&
	       blkid_probe_set_superblocks_flags(probe, BLKID_SUBLKS_TYPE | BLKID_SUBLKS_LABEL |
								BLKID_SUBLKS_UUID) == 0 &&
	       blkid_do_safeprobe(probe) == 0;
}

/* A libblkid that did not go through the overrides has seen the wrong bytes, and is not believed.
 */
static bool probe_device(blkid_probe probe, struct block_device *device,
			 const struct detect_volume *volume)
{
	bool found;

	if (is_fd_block(device))
		return probe_range(probe, fd_block_of(device)->fd, volume);
	view = (struct view){ .device = device };
	found = probe_range(probe, HELPER_IMAGE_FD, volume) && view.was_read;
	view.device = NULL;
	return found;
}

static void copy_value(blkid_probe probe, const char *name, char *out, size_t room)
{
	const char *value;

	if (blkid_probe_lookup_value(probe, name, &value, NULL) == 0)
		text_format(out, room, "%s", value);
}

void libblkid_name_volume(struct block_device *device, struct detect_volume *volume,
			  struct keel_volume_names *names)
{
	CLEANUP(probe_drop) blkid_probe probe = blkid_new_probe();

	if (!probe || !probe_device(probe, device, volume))
		return;
	copy_value(probe, "TYPE", volume->type, sizeof(volume->type));
	if (names) {
		copy_value(probe, "LABEL", names->label, sizeof(names->label));
		copy_value(probe, "UUID", names->uuid, sizeof(names->uuid));
	}
}
