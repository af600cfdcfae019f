/*
 * volume.h - one filesystem of a mount, and the calls to its servers.
 *
 * A read-only server holds no state, so one that dies is replaced and the call is made once
 * more. Any other stays dead, and fails its callers at once. All calls are safe from any thread.
 */
#ifndef MOUNT_VOLUME_H
#define MOUNT_VOLUME_H

#include "linux/image/overlay.h"

struct volume {
	const char *name; /* as the user gave it */
	struct image *image;
	struct overlay_layers layers; /* if there are any, `image` is their overlay */
	uint64_t most_entries; /* that this overlay can hold */
	bool writable;
	pthread_rwlock_t write_gate; /* writes share it, so whoever holds it alone holds them off */
	_Atomic uint64_t write_count;
	_Atomic bool reshaped; /* something has been renamed, so a directory may have moved */

	keel_warning_fn *warn; /* hears of a server's death, and of the first damage */
	void *context;
	_Atomic bool complained;
	const _Atomic int *audit_errno;
};

/* Whether every file is simply one of an image that never changes. */
static inline bool volume_is_fixed(const struct volume *volume)
{
	return !volume->writable && !volume->layers.count;
}

/* Make the calls in order until one fails, on the volume's image or one of its layers. */
MUST_CHECK int volume_run_on(struct volume *volume, struct image *image, struct fs_call *calls,
			     size_t count);

/* The same on its own image, which is how all writes are made. */
MUST_CHECK int volume_run(struct volume *volume, struct fs_call *calls, size_t count);

static inline int volume_call(struct volume *volume, struct fs_call *call)
{
	return volume_run(volume, call, 1);
}

/* Report what is wrong with the volume, if nothing has been yet. Returns KEEL_EIO. */
int volume_refuse(struct volume *volume, struct keel_error *err);

/* Keep an inode usable after its last name goes, until volume_unpin(). */
MUST_CHECK int volume_pin(struct volume *volume, fs_node node, vfs_handle *out);
void volume_unpin(struct volume *volume, vfs_handle pin);

#endif
