/*
 * choose_root.c - chooses and locks the root of an edit's transaction on the host.
 *
 * The root is the deepest directory that holds every change, after resolving the operands'
 * symlinks. Recovery can change those symlinks, and needs the root locked. So we resolve, lock,
 * recover and resolve again, until the locked root holds every directory that the job declares. All
 * of those must be on one mount.
 */
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "jobs/edit/edit.h"
#include "linux/dirstore/dirstore.h"
#include "linux/sys/inode.h"

#define MAX_ATTEMPTS 8 /* to lock a root that keeps changing */

/* Cut the root back to the directories that it shares with `dir`. */
static void widen_root(struct edit *edit, const char *dir)
{
	while (!path_is_within(dir, edit->root)) {
		char *slash = strrchr(edit->root, '/');

		*(slash ? slash : edit->root) = 0;
	}
}

int edit_declare(struct edit *edit, const struct operand *operand, size_t bytes,
		 struct keel_error *err)
{
	char dir[PATH_MAX + 1];
	struct keel_stat stat;
	struct mount_identity mount;

	text_format(dir, sizeof(dir), "/%.*s", (int)bytes, operand->at.path);
	TRY(error_at(err, inode_stat(AT_FDCWD, dir, true, &stat, &mount, err), dir));
	if (edit->has_root && !mount_equal(mount, edit->mount))
		return edit_refuse_other_filesystem(edit, operand->location.text, err);
	if (!edit->has_root)
		text_format(edit->root, sizeof(edit->root), "%s", dir + 1);
	widen_root(edit, dir + 1);
	edit->mount = mount;
	edit->has_root = true;
	return KEEL_OK;
}

int edit_declare_if_pending(struct edit *edit, const struct operand *operand,
			    struct keel_error *err)
{
	char dir[PATH_MAX + 1];

	text_format(dir, sizeof(dir), "/%.*s", (int)operand->at.parent_bytes, operand->at.path);
	if (dirstore_check_not_pending(dir, NULL) != KEEL_EPENDING)
		return KEEL_OK;
	return edit_declare(edit, operand, operand->at.parent_bytes, err);
}

static int declare_all(struct edit *edit, struct keel_error *err)
{
	edit->has_root = false;
	if (edit->dest)
		TRY(edit_find_dest(edit, err));
	return edit_each(edit, edit->ops->declare, err);
}

int edit_begin_on_host(struct edit *edit, struct keel_error *err)
{
	struct job_tx *job_tx = &edit->job_tx;

	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		struct mount_identity locked = edit->mount;
		int rc;

		TRY(declare_all(edit, err));
		/* Keep the locked root if it still holds every change. */
		if (edit_tx(edit) && edit->has_root && mount_equal(locked, edit->mount) &&
		    path_is_within(edit->root, edit->root_text + 1)) {
			widen_root(edit, edit->root_text + 1);
			return KEEL_OK;
		}
		job_tx_end(job_tx);
		if (!edit->has_root)
			return KEEL_OK;
		text_format(edit->root_text, sizeof(edit->root_text), "/%s", edit->root);
		TRY(location_parse(edit->root_text, true, &job_tx->dest, err));
		rc = job_tx_begin(job_tx, 0, err);
		/* If the root has vanished, the operands lead elsewhere now. */
		if (rc != KEEL_ENOENT)
			TRY(rc);
	}
	return error_at(err, FAIL_PLAIN(err, KEEL_ECONFLICT), edit->root_text);
}
