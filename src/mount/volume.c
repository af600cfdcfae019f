/* volume.c - calls to a volume's servers. The kernel takes only a number, so causes are logged. */
#include "mount/volume.h"

#include <poll.h>
#include <stdatomic.h>

#include "base/error.h"

static void warn(struct volume *volume, struct keel_error *err)
{
	error_at(err, err->code, volume->name);
	volume->warn(volume->context, err);
}

int volume_refuse(struct volume *volume, struct keel_error *err)
{
	if (!atomic_exchange(&volume->complained, true))
		warn(volume, err);
	return KEEL_EIO;
}

static int complain(struct volume *volume, int rc, struct keel_error *err)
{
	if (rc == KEEL_ESERVER || rc == KEEL_ECORRUPT || rc == KEEL_EIO || rc == KEEL_ECONFLICT)
		volume_refuse(volume, err);
	return rc;
}

/* Only whoever has a lane to itself may replace its server. */
static int restart(struct image *image, struct image_lease *lease, struct keel_error *err)
{
	while (!lease->exclusive) {
		poll(NULL, 0, 1);
		TRY(image_lease_take(image, lease, err));
	}
	return image_restart_if_failed(image, lease->exclusive, err);
}

static int run_in_lease(struct volume *volume, struct image *image, struct image_lease *lease,
			struct fs_call *calls, size_t count, struct keel_error *err)
{
	size_t done;
	int rc = vfs_submit(image->user, lease->root, calls, count, FS_RUN_ALL, &done, err);

	if (rc != KEEL_ESERVER || image->writable)
		return rc;
	error_append(err, "; starting another");
	warn(volume, err);
	TRY(restart(image, lease, err));
	return vfs_submit(image->user, lease->root, calls + done, count - done, FS_RUN_ALL, &done,
			  err);
}

int volume_run_on(struct volume *volume, struct image *image, struct fs_call *calls, size_t count)
{
	struct image_lease lease;
	struct keel_error err;
	int rc;

	/* An audit log that cannot be written stops the work. */
	if (*volume->audit_errno)
		return KEEL_ECANCELED;
	/* If no further server can be started, the first one does the work. */
	if (image_lease_take(image, &lease, &err) < 0)
		lease = (struct image_lease){ .root = image->root };
	rc = run_in_lease(volume, image, &lease, calls, count, &err);
	image_lease_return(image, &lease);
	if (!image->writable)
		rc = image_file_check_unchanged(&image->file, rc, &err);
	return complain(volume, rc, &err);
}

int volume_run(struct volume *volume, struct fs_call *calls, size_t count)
{
	bool writes = false;
	int rc;

	for (size_t i = 0; i < count; i++)
		writes |= fs_request_is_write(&calls[i].request);
	if (!writes)
		return volume_run_on(volume, volume->image, calls, count);
	/* The overlay that merges a read-only stack would take the write. */
	if (!volume->writable)
		return KEEL_EROFS;
	pthread_rwlock_rdlock(&volume->write_gate);
	volume->write_count++;
	rc = volume_run_on(volume, volume->image, calls, count);
	pthread_rwlock_unlock(&volume->write_gate);
	return rc;
}

int volume_pin(struct volume *volume, fs_node node, vfs_handle *out)
{
	const struct image *image = volume->image;
	struct keel_error err;

	return complain(volume, vfs_open_node(image->user, image->root, node, 0, out, &err), &err);
}

void volume_unpin(struct volume *volume, vfs_handle pin)
{
	struct keel_error err;

	complain(volume, vfs_close(volume->image->user, pin, &err), &err);
}
