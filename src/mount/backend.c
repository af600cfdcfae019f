/*
 * backend.c - submits requests to a backend's servers through the VFS, on a leased replica.
 *
 * A FUSE reply carries only an errno, so the cause of a server's death or of damage is reported as
 * a warning.
 */
#include "mount/backend.h"

#include <poll.h>
#include <stdatomic.h>

#include "base/error.h"

static void warn(struct backend *backend, struct keel_error *err)
{
	error_at(err, err->code, backend->name);
	backend->warn(backend->context, err);
}

int backend_report_damage(struct backend *backend, struct keel_error *err)
{
	if (!atomic_exchange(&backend->reported_damage, true))
		warn(backend, err);
	return KEEL_EIO;
}

static int report_if_damaged(struct backend *backend, int rc, struct keel_error *err)
{
	if (rc == KEEL_ESERVER || rc == KEEL_ECORRUPT || rc == KEEL_EIO || rc == KEEL_ECONFLICT)
		backend_report_damage(backend, err);
	return rc;
}

/* Only a thread with an exclusive lease on a replica may restart its server. */
static int restart(struct image *image, struct image_lease *lease, struct keel_error *err)
{
	while (!lease->exclusive) {
		poll(NULL, 0, 1);
		TRY(image_lease_take(image, lease, err));
	}
	return image_restart_if_failed(image, lease->exclusive, err);
}

static int run_in_lease(struct backend *backend, struct image *image, struct image_lease *lease,
			struct fs_call *calls, size_t count, struct keel_error *err)
{
	size_t done;
	int rc = vfs_submit(image->user, lease->root, calls, count, FS_RUN_ALL, &done, err);

	if (rc != KEEL_ESERVER || image->writable)
		return rc;
	error_append(err, "; starting another");
	warn(backend, err);
	TRY(restart(image, lease, err));
	return vfs_submit(image->user, lease->root, calls + done, count - done, FS_RUN_ALL, &done,
			  err);
}

int backend_run_on(struct backend *backend, struct image *image, struct fs_call *calls,
		   size_t count)
{
	struct image_lease lease;
	struct keel_error err;
	int rc;

	/* An audit log that cannot be written stops the work. */
	if (*backend->audit_errno)
		return KEEL_ECANCELED;
	/* If no further server can be started, the first one does the work. */
	if (image_lease_take(image, &lease, &err) < 0)
		lease = (struct image_lease){ .root = image->root };
	rc = run_in_lease(backend, image, &lease, calls, count, &err);
	image_lease_return(image, &lease);
	if (!image->writable)
		rc = image_file_check_unchanged(&image->file, rc, &err);
	return report_if_damaged(backend, rc, &err);
}

int backend_run(struct backend *backend, struct fs_call *calls, size_t count)
{
	bool writes = false;
	int rc;

	for (size_t i = 0; i < count; i++)
		writes |= fs_request_is_write(&calls[i].request);
	if (!writes)
		return backend_run_on(backend, backend->image, calls, count);
	/* The overlay that merges a read-only stack would take the write. */
	if (!backend->writable)
		return KEEL_EROFS;
	pthread_rwlock_rdlock(&backend->write_gate);
	backend->write_count++;
	rc = backend_run_on(backend, backend->image, calls, count);
	pthread_rwlock_unlock(&backend->write_gate);
	return rc;
}

int backend_pin(struct backend *backend, fs_node node, vfs_handle *out)
{
	const struct image *image = backend->image;
	struct keel_error err;

	return report_if_damaged(backend,
				 vfs_open_node(image->user, image->root, node, 0, out, &err), &err);
}

void backend_unpin(struct backend *backend, vfs_handle pin)
{
	struct keel_error err;

	report_if_damaged(backend, vfs_close(backend->image->user, pin, &err), &err);
}
