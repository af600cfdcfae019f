/*
 * backend.h - one filesystem behind a mount: an image, or an overlay of images. A mount has a main
 * backend, and may have a second for its data volume.
 *
 * A read-only server holds no state, so one that dies is restarted and the call is made once more.
 * A server that writes is not restarted, and later calls fail at once. Every function here is safe
 * from any thread.
 */
#ifndef MOUNT_BACKEND_H
#define MOUNT_BACKEND_H

#include "linux/image/overlay.h"

struct backend {
	const char *name; /* as the user gave it */
	struct image *image;
	struct overlay_layers layers; /* if there are any, `image` is their overlay */
	uint64_t max_entries; /* for an overlay, the most entries that it can hold */
	bool writable;
	/* Each write holds it shared; an exclusive holder blocks writes. */
	pthread_rwlock_t write_gate;
	_Atomic uint64_t write_count;
	_Atomic bool has_renames; /* something has been renamed, so a directory may have moved */

	keel_warning_fn *warn; /* called for a server's death, and for the first damage */
	void *context;
	_Atomic bool reported_damage;
	const _Atomic int *audit_errno;
};

/* Whether it is a single read-only image, so that no file can change. */
static inline bool backend_is_immutable(const struct backend *backend)
{
	return !backend->writable && !backend->layers.count;
}

static inline const struct fs_traits *backend_traits(const struct backend *backend)
{
	return &backend->image->traits;
}

/* Make the calls in order until one fails, on the backend's image or one of its layers. */
MUST_CHECK int backend_run_on(struct backend *backend, struct image *image, struct fs_call *calls,
			      size_t count);

/* The same on its own image, which is how all writes are made. */
MUST_CHECK int backend_run(struct backend *backend, struct fs_call *calls, size_t count);

static inline int backend_call(struct backend *backend, struct fs_call *call)
{
	return backend_run(backend, call, 1);
}

/* Pass `err` on as a warning, unless damage has been reported before. Returns KEEL_EIO. */
int backend_report_damage(struct backend *backend, struct keel_error *err);

/*
 * Take a VFS handle on an inode, so that it stays usable after its last name is removed, until
 * backend_unpin().
 */
MUST_CHECK int backend_pin(struct backend *backend, fs_node node, vfs_handle *out);
void backend_unpin(struct backend *backend, vfs_handle pin);

#endif
