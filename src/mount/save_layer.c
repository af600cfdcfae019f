/*
 * save_layer.c - writes an overlay's changes to a file as an OCI layer.
 *
 * Where it can, it writes a temporary file before the unmount, while a failure can still leave the
 * mount in place. After the unmount it renames that file into place, having written it again if the
 * overlay has changed since.
 */
#include "mount/save_layer.h"

#include <errno.h>
#include <libgen.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "jobs/export/oci_layer.h"
#include "linux/sys/errno.h"
#include "linux/sys/inode.h"
#include "mount/rescue_layer.h"

static int open_output(struct save *save, struct keel_error *err)
{
	save->output = (struct output){ .name = save->path,
					.fd = -1,
					.never_replaces = true,
					.superseded = save->resumes ? &save->resumed : NULL };
	return output_open(&save->output, err);
}

static void close_output(struct save *save)
{
	output_drop(&save->output);
	save->output = (struct output){ .fd = -1 };
}

static bool is_at_or_below(const char *path, const char *dir)
{
	size_t len = strcmp(dir, "/") == 0 ? 0 : strlen(dir);

	return strncmp(path, dir, len) == 0 && (path[len] == '/' || !path[len]);
}

/* The process will leave its working directory, and /dev/stdout will lead elsewhere. */
static int resolve_path(struct save *save, const char *point, struct keel_error *err)
{
	const char *given = save->output.path, *slash = strrchr(given, '/');
	char copy[PATH_MAX], dir[PATH_MAX];

	text_format(copy, sizeof(copy), "%s", given);
	if (!realpath(dirname(copy), dir))
		return fail_errno(err, errno, "cannot find its directory");
	text_format(save->path, sizeof(save->path), "%s/%s", dir[1] ? dir : "",
		    slash ? slash + 1 : given);
	save->is_hidden = is_at_or_below(dir, point);
	return KEEL_OK;
}

/*
 * An empty file may refuse to be replaced: it can be a mount point, immutable, or another's in a
 * sticky directory. Putting an empty file in its place finds that out before the unmount.
 */
static int check_replaceable(struct save *save, struct keel_error *err)
{
	int rc;

	close_output(save);
	if (save->resumes || access(save->path, F_OK) < 0)
		return KEEL_OK;
	TRY(open_output(save, err));
	rc = output_keep(&save->output, err);
	close_output(save);
	if (rc < 0)
		error_prefix(err, "cannot replace this empty file");
	return rc;
}

void save_check_resumes(struct save *save, const char *name, const struct location *top)
{
	struct stat file;

	save->resumes = stat(name, &save->resumed) == 0 && S_ISREG(save->resumed.st_mode) &&
			location_stat(top, &file) == 0 && inode_is_same(&file, &save->resumed);
}

int save_open(struct save *save, struct backend *overlay, const char *name, const char *point,
	      struct keel_error *err)
{
	TRY(layer_choose_type(name, &save->type, err));
	save->overlay = overlay;
	text_format(save->path, sizeof(save->path), "%s", name);
	TRY(open_output(save, err));
	save->is_special = save->output.is_in_place;
	if (save->is_special)
		return KEEL_OK;
	TRY(resolve_path(save, point, err));
	return check_replaceable(save, err);
}

static int write_layer(struct save *save, struct keel_error *err)
{
	struct backend *overlay = save->overlay;
	const struct layer_options options = { overlay->warn, overlay->context,
					       overlay->max_entries, .type = save->type };

	save->is_written = false;
	if (save->is_special) {
		lseek(save->output.fd, 0, SEEK_SET);
	} else {
		close_output(save);
		TRY(open_output(save, err));
	}
	TRY(layer_save(overlay->image, save->output.fd, &options, NULL, err));
	/* Some filesystems find out only now that they are full. A pipe has nothing to flush. */
	if (fsync(save->output.fd) < 0 && !(save->is_special && errno == EINVAL))
		return fail_errno(err, errno, "cannot write the archive");
	save->is_written = true;
	save->write_count = overlay->write_count;
	return KEEL_OK;
}

static bool is_current(const struct save *save)
{
	return save->is_written && save->write_count == save->overlay->write_count;
}

static bool overlay_is_dead(const struct save *save)
{
	struct image *image = save->overlay->image;
	struct fs_call call = { .request.op = FS_STATFS };
	struct keel_error err;

	return vfs_call_at(image->user, image->root, "/", NULL, 0, &call, &err) == KEEL_ESERVER;
}

/* As after a bind mount over its directory. Writing there would deadlock on the write gate. */
static bool leads_into_mount(const struct save *save, dev_t device)
{
	char copy[sizeof(save->path)];
	struct stat dir;

	text_format(copy, sizeof(copy), "%s", save->path);
	return stat(dirname(copy), &dir) == 0 && dir.st_dev == device;
}

/* What has gone into a pipe cannot be taken back if the mount then turns out to be busy. */
static int write_early(struct save *save, dev_t device, struct keel_error *err)
{
	struct pollfd pipe = { .fd = save->output.fd };
	int rc;

	if (save->is_special && lseek(pipe.fd, 0, SEEK_CUR) < 0)
		return poll(&pipe, 1, 0) > 0 ? FAIL(err, KEEL_EIO, "the pipe has no reader")
					     : KEEL_OK;
	if (save->is_hidden || leads_into_mount(save, device))
		return KEEL_OK;
	if (!save->is_special)
		TRY(check_replaceable(save, err));
	pthread_rwlock_wrlock(&save->overlay->write_gate);
	rc = write_layer(save, err);
	pthread_rwlock_unlock(&save->overlay->write_gate);
	return rc;
}

/* A fault may name an entry of the overlay, which belongs in the message. */
static void layer_error_path(const struct save *save, struct keel_error *err)
{
	if (err->path[0] && strcmp(err->path, save->path) != 0)
		error_prefix(err, "%s", err->path);
	err->path[0] = 0;
	error_at(err, err->code, save->path);
}

int save_prepare(struct save *save, dev_t device, struct keel_error *err)
{
	if (write_early(save, device, err) == KEEL_OK)
		return KEEL_OK;
	save_cancel(save);
	if (overlay_is_dead(save))
		return KEEL_OK;
	layer_error_path(save, err);
	error_prefix(err, "cannot save the layer, so the mount stays");
	error_append(err, "; put that right and try again");
	error_set_reason(err, KEEL_REASON_MOUNT_LAYER_NOT_SAVED);
	return err->code;
}

void save_cancel(struct save *save)
{
	if (save->is_special)
		return;
	save->is_written = false;
	close_output(save);
}

int save_finish(struct save *save, struct keel_error *err)
{
	char kept[PATH_MAX];

	if ((is_current(save) || write_layer(save, err) == KEEL_OK) &&
	    output_keep(&save->output, err) == KEEL_OK)
		return KEEL_OK;
	save_cancel(save);
	layer_error_path(save, err);
	if (rescue_layer(save->overlay, save->is_special ? NULL : save->path, kept))
		error_prefix(err, "cannot save the layer, so the changes are in %s", kept);
	else
		error_prefix(err, "cannot save the layer, and the changes are lost");
	return err->code;
}

void save_close(struct save *save)
{
	if (save->overlay)
		close_output(save);
}
