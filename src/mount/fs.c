/* fs.c - opening the images of a mount, and closing them. */
#include "mount/fs.h"

#include <string.h>

#include "linux/sys/inode.h"
#include "location/location.h"

static int locate(const struct cli *cli, const char *text, struct location *out,
		  struct keel_error *err)
{
	return location_parse_tree(text, cli->switches & CLI_LITERAL, out, err);
}

static int check_writable(struct image *image, struct keel_error *err)
{
	struct fs_description said = { 0 };
	struct fs_call call = { .request.op = FS_DESCRIBE, .description = &said };
	size_t done;

	TRY(vfs_submit(image->user, image->root, &call, 1, FS_RUN_ALL, &done, err));
	if (!fs_has(&said.traits, FS_TRAIT_WRITABLE))
		return FAIL_REASON(err, KEEL_EROFS, KEEL_REASON_MOUNT_READ_ONLY_FORMAT, "%s",
				   said.read_only);
	return said.read_only[0] ? FAIL(err, KEEL_EROFS, "%s", said.read_only) : KEEL_OK;
}

static int find_root(struct fs *fs, struct volume *volume, const char *path, struct inode **out,
		     struct keel_error *err)
{
	struct fs_call call = { .request.op = FS_STAT };

	TRY(vfs_call_at(volume->image->user, volume->image->root, path && *path ? path : "/", NULL,
			0, &call, err));
	if (call.entry.stat.kind != KEEL_DIRECTORY)
		return FAIL_PLAIN(err, KEEL_ENOTDIR);
	*out = inode_remember(&fs->inodes, volume, NULL, &(struct fs_item){ .entry = call.entry });
	return *out ? KEEL_OK : FAIL_MEMORY(err);
}

static int open_image(struct cli *cli, const struct location *location, bool writable,
		      struct image **out, struct keel_error *err)
{
	struct keel_image_options options = location_image_options(location, &cli->image);

	TRY(image_open(location->file, writable, &options, out, err));
	return writable ? check_writable(*out, err) : KEEL_OK;
}

static int open_plain(struct fs *fs, struct cli *cli, struct volume *volume, struct inode **root,
		      struct keel_error *err)
{
	struct location location;

	TRY(locate(cli, volume->name, &location, err));
	TRY(open_image(cli, &location, volume->writable, &volume->image, err));
	return find_root(fs, volume, location.inside, root, err);
}

static int open_layer(struct cli *cli, const char *name, struct overlay_layers *layers,
		      struct keel_error *err)
{
	struct location location;

	TRY(locate(cli, name, &location, err));
	if (location.inside && *location.inside)
		return FAIL(err, KEEL_EINVAL, "a layer is a whole filesystem, not a path in one");
	return open_image(cli, &location, false, &layers->images[layers->count++], err);
}

static int open_stack(struct fs *fs, struct cli *cli, struct keel_error *err)
{
	const struct mount_request *request = fs->request;
	struct keel_image_options options = cli->image;
	struct volume *volume = &fs->main;

	if (request->image_count > FS_MAX_LAYERS)
		return FAIL(err, KEEL_ELIMIT, "at most %d images can be stacked", FS_MAX_LAYERS);
	for (size_t i = 0; i < request->image_count; i++)
		TRY(error_at(err, open_layer(cli, request->images[i], &volume->layers, err),
			     request->images[i]));
	/* An overlay that is slow, as in swap, is awaited: stopping it would lose the changes. */
	if (request->save_layer && !options.server_timeout_ms)
		options.server_timeout_ms = -1;
	TRY(overlay_image_open(&volume->layers, request->overlay_bytes, &options, &volume->image,
			       err));
	volume->most_entries = overlay_most_entries(request->overlay_bytes);
	return find_root(fs, volume, NULL, &fs->root, err);
}

static bool is_file_of(const struct image *image, const struct stat *file)
{
	struct stat own;

	return image && fstat(image->file.fd, &own) == 0 && inode_is_same(&own, file);
}

static bool is_open_as_image(const struct fs *fs, const char *path)
{
	struct stat file;

	if (stat(path, &file) < 0)
		return false;
	for (size_t i = 0; i < fs->main.layers.count; i++)
		if (is_file_of(fs->main.layers.images[i], &file))
			return true;
	return is_file_of(fs->main.image, &file) || is_file_of(fs->data.image, &file);
}

static int open_layer_file(struct fs *fs, const char *point, struct keel_error *err)
{
	const char *name = fs->request->save_layer;

	if (is_open_as_image(fs, name))
		return FAIL(err, KEEL_EBUSY, "is one of the images, which the layer would replace");
	return save_open(&fs->save, &fs->main, name, point, err);
}

static int open_data(struct fs *fs, struct cli *cli, struct keel_error *err)
{
	struct location location;

	fs->data.writable = !(fs->request->switches & MOUNT_RO);
	TRY(locate(cli, fs->data.name, &location, err));
	/* A second lock on one file would wait for the first for ever. */
	if (fs->data.writable && is_open_as_image(fs, location.file))
		return FAIL(err, KEEL_EBUSY, "the data volume needs a file to itself");
	return open_plain(fs, cli, &fs->data, &fs->data_root, err);
}

static int open_main(struct fs *fs, struct cli *cli, struct keel_error *err)
{
	uint32_t on = fs->request->switches;

	fs->main.writable = on & (MOUNT_RW | MOUNT_OVERLAY) && !(on & MOUNT_RO);
	if (on & MOUNT_OVERLAY || fs->request->image_count > 1)
		return open_stack(fs, cli, err);
	return open_plain(fs, cli, &fs->main, &fs->root, err);
}

int fs_open(struct fs *fs, struct cli *cli, const char *point, keel_warning_fn *warn, void *context,
	    struct keel_error *err)
{
	const struct mount_request *request = fs->request;
	const struct image *lowest;

	/* The layers must stay readable after the audit log fails, or the save would fail too. */
	cli->image.canceled = NULL;
	fs->main.audit_errno = fs->data.audit_errno = &cli->audit_errno;
	fs->limits = (struct walk_limits){ cli->max_entries, cli->max_depth };
	fs->seed = host_runtime.random(&host_runtime);
	pthread_mutex_init(&fs->inodes.lock, NULL);
	fs->main.write_gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
	fs->data.write_gate = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
	fs->main.name = request->images[request->image_count - 1];
	fs->data.name = request->data;
	fs->main.warn = fs->data.warn = warn;
	fs->main.context = fs->data.context = context;
	TRY(error_at(err, open_main(fs, cli, err), fs->main.name));
	if (request->data)
		TRY(error_at(err, open_data(fs, cli, err), request->data));
	if (request->save_layer)
		TRY(error_at(err, open_layer_file(fs, point, err), request->save_layer));
	lowest = fs->main.layers.count ? fs->main.layers.images[0] : fs->main.image;
	fs->ahead = ahead_new(&fs->main, lowest->options.jobs);
	return fs->ahead ? KEEL_OK : FAIL_MEMORY(err);
}

static int unmount(struct volume *volume, struct keel_error *err)
{
	if (!volume->image || !volume->image->writable || volume->layers.count)
		return KEEL_OK;
	return error_at(err, image_unmount(volume->image, err), volume->name);
}

int fs_close(struct fs *fs, bool was_mounted, struct keel_error *err)
{
	struct keel_error data_err;
	int data_rc, rc;

	ahead_free(fs->ahead);
	inode_table_free(&fs->inodes);
	data_rc = unmount(&fs->data, &data_err);
	rc = was_mounted && fs->save.overlay ? save_finish(&fs->save, err)
					     : unmount(&fs->main, err);
	if (data_rc < 0 && rc < 0)
		fs->main.warn(fs->main.context, err);
	if (data_rc < 0)
		*err = data_err;

	save_close(&fs->save);
	image_close(fs->data.image);
	image_close(fs->main.image);
	for (size_t i = 0; i < fs->main.layers.count; i++)
		image_close(fs->main.layers.images[i]);
	return data_rc < 0 ? data_rc : rc;
}
