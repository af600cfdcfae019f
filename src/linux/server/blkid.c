/*
 * blkid.c - names a filesystem that keel does not read, with blkid_do_safeprobe().
 *
 * libblkid needs a descriptor, which is why this part of detection is not in src/detect. It calls
 * only lseek(), read() and posix_fadvise() on it, because in the helper it takes every image for
 * a regular file (fstat.c).
 */
#include "linux/server/blkid.h"

#include <blkid/blkid.h>
#include <fcntl.h>

#include "base/text.h"
#include "linux/server/fd_block.h"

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

void libblkid_name_volume(struct block_device *device, struct detect_volume *volume)
{
	CLEANUP(probe_drop) blkid_probe probe = is_fd_block(device) ? blkid_new_probe() : NULL;
	const char *type;

	if (probe &&
	    blkid_probe_set_device(probe, fd_block_of(device)->fd,
				   (blkid_loff_t)volume->offset_bytes,
				   (blkid_loff_t)volume->size_bytes) == 0 &&
	    blkid_probe_set_superblocks_flags(probe, BLKID_SUBLKS_TYPE) == 0 &&
	    blkid_do_safeprobe(probe) == 0 &&
	    blkid_probe_lookup_value(probe, "TYPE", &type, NULL) == 0)
		text_format(volume->type, sizeof(volume->type), "%s", type);
}
