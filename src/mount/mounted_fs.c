/*
 * mounted_fs.c - opens and locks the images of a mount, starts an overlay over them if one is
 * needed, and finds the root inodes. After the unmount it flushes the images and saves any layer.
 */
#include "mount/mounted_fs.h"

#include <string.h>
#include <unistd.h>

#include "linux/sys/inode.h"
#include "location/expand.h"
#include "location/image_root.h"
#include "location/location.h"

static int parse_location(const struct mounted_fs *fs, const char *text, struct location *out,
			  struct keel_error *err)
{
	return location_parse_tree(text, fs->options->literal, out, err);
}

static int check_writable(struct image *image, struct keel_error *err)
{
	struct fs_description description = { 0 };
	struct fs_call call = { .request.op = FS_DESCRIBE, .description = &description };
	size_t done;

	TRY(vfs_submit(image->user, image->root, &call, 1, FS_RUN_ALL, &done, err));
	if (!fs_has(&description.traits, FS_TRAIT_WRITABLE))
		return FAIL_REASON(err, KEEL_EROFS, KEEL_REASON_MOUNT_READ_ONLY_FORMAT, "%s",
				   description.read_only);
	return description.read_only[0] ? FAIL(err, KEEL_EROFS, "%s", description.read_only)
					: KEEL_OK;
}

static int find_root(struct mounted_fs *fs, struct backend *backend, const char *path,
		     struct inode **out, struct keel_error *err)
{
	struct fs_call call = { .request.op = FS_STAT };

	TRY(vfs_call_at(backend->image->user, backend->image->root, path && *path ? path : "/",
			NULL, 0, &call, err));
	if (call.entry.stat.kind != KEEL_DIRECTORY)
		return FAIL_PLAIN(err, KEEL_ENOTDIR);
	*out = inode_remember(&fs->inodes, backend, NULL, &(struct fs_item){ .entry = call.entry });
	return *out ? KEEL_OK : FAIL_MEMORY(err);
}

static int open_image(const struct location *location, const struct keel_image_options *given,
		      bool writable, struct image **out, struct keel_error *err)
{
	struct keel_image_options options = location_image_options(location, given);
	const struct archive_plan plan = { .path = location->inside };
	int rc;

	if (!writable)
		return image_open_planned(location->file, &options, &plan, out, err);
	if (location_is_stdin(location) || path_is_pipe(location->file))
		return FAIL_REASON(err, KEEL_EROFS, KEEL_REASON_MOUNT_READ_ONLY_FORMAT,
				   "a pipe or standard input cannot be written");
	rc = image_open(location->file, true, &options, out, err);
	if (rc < 0)
		rc = image_root_explain(location->file, &options, rc, err);
	if (rc < 0 && err && error_has_reason(err, KEEL_REASON_READ_ONLY_FORMAT))
		return FAIL_REASON(err, KEEL_EROFS, KEEL_REASON_MOUNT_READ_ONLY_FORMAT,
				   "an archive or container image cannot be written");
	return rc < 0 ? rc : check_writable(*out, err);
}

static void warn_of_snapshots(const struct backend *backend)
{
	struct keel_error warning;

	if (!backend->writable || !image_cannot_erase_snapshots(backend->image))
		return;
	error_set(
		&warning, KEEL_ENOTSUP,
		"the image has snapshots, and what is removed or replaced is not erased from them");
	error_under(&warning, span_str(backend->name));
	backend->warn(backend->context, &warning);
}

static int open_plain(struct mounted_fs *fs, struct backend *backend,
		      const struct keel_image_options *options, struct inode **root,
		      struct keel_error *err)
{
	CLEANUP(matches_free) struct matches storage = { 0 };
	struct location location;

	TRY(parse_location(fs, backend->name, &location, err));
	TRY(open_image(&location, options, backend->writable, &backend->image, err));
	warn_of_snapshots(backend);
	TRY(location_expand_to_one(&location, backend->image, &storage, err));
	return find_root(fs, backend, location.inside, root, err);
}

/* The saved layer takes the file's place, so the file must be no more than a layer. */
static bool can_be_resumed(const struct image *image)
{
	return image->archive && strcmp(image->volume.type, "tar") == 0 &&
	       !image->options.strip_components;
}

static int open_layer(struct mounted_fs *fs, const char *name, struct keel_error *err)
{
	const struct mount_options *options = fs->options;
	struct overlay_layers *layers = &fs->main.layers;
	struct keel_image_options as_layer = fs->image_options;
	size_t at = layers->count++;
	struct location location;

	as_layer.flags |= KEEL_IMAGE_AS_LAYER;
	TRY(parse_location(fs, name, &location, err));
	if (location.inside && *location.inside)
		return FAIL(err, KEEL_EINVAL, "a layer is a whole filesystem, not a path in one");
	if (options->save_layer && at && layers->count == options->image_count)
		save_check_resumes(&fs->save, options->save_layer, &location);
	TRY(open_image(&location, &as_layer, false, &layers->images[at], err));
	layers->oci_layers |= (uint64_t)(layers->images[at]->archive != NULL) << at;
	layers->resumes_top = fs->save.resumes && can_be_resumed(layers->images[at]);
	return KEEL_OK;
}

static int open_stack(struct mounted_fs *fs, struct keel_error *err)
{
	const struct mount_options *options = fs->options;
	struct keel_image_options image = fs->image_options;
	struct backend *backend = &fs->main;

	if (options->image_count > FS_MAX_LAYERS)
		return FAIL(err, KEEL_ELIMIT, "at most %d images can be stacked", FS_MAX_LAYERS);
	for (size_t i = 0; i < options->image_count; i++)
		TRY(error_at(err, open_layer(fs, options->images[i], err), options->images[i]));
	/* An overlay that is slow, as in swap, is awaited: stopping it would lose the changes. */
	if (options->save_layer && !image.server_timeout_ms)
		image.server_timeout_ms = -1;
	TRY(overlay_image_open(&backend->layers, options->overlay_bytes, &image, &backend->image,
			       err));
	backend->max_entries = overlay_most_entries(options->overlay_bytes);
	return find_root(fs, backend, NULL, &fs->root, err);
}

static bool is_file_of(const struct image *image, const struct stat *file)
{
	struct stat own;

	return image && fstat(image->file.fd, &own) == 0 && inode_is_same(&own, file);
}

/* Of a stack, only the lowest `layer_count` images count. */
static bool is_open_as_image(const struct mounted_fs *fs, const char *path, size_t layer_count)
{
	struct stat file;

	if (stat(path, &file) < 0)
		return false;
	for (size_t i = 0; i < layer_count; i++)
		if (is_file_of(fs->main.layers.images[i], &file))
			return true;
	return is_file_of(fs->main.image, &file) || is_file_of(fs->data.image, &file);
}

static int open_layer_file(struct mounted_fs *fs, const char *point, struct keel_error *err)
{
	const struct overlay_layers *layers = &fs->main.layers;
	const char *name = fs->options->save_layer;

	if (fs->save.resumes != layers->resumes_top ||
	    is_open_as_image(fs, name, layers->count - layers->resumes_top))
		return FAIL(err, KEEL_EBUSY, "is one of the images, which the layer would replace");
	return save_open(&fs->save, &fs->main, name, point, err);
}

static int open_data(struct mounted_fs *fs, struct keel_error *err)
{
	struct keel_image_options options = fs->image_options;
	struct location location;

	/* These say how to read the other images. */
	options.format = options.dest_format;
	options.platform = options.sha256 = NULL;
	options.strip_components = 0;
	fs->data.writable = !(fs->options->switches & MOUNT_RO);
	TRY(parse_location(fs, fs->data.name, &location, err));
	/* A second lock on one file would wait for the first for ever. */
	if (fs->data.writable && is_open_as_image(fs, location.file, fs->main.layers.count))
		return FAIL(err, KEEL_EBUSY, "the data volume needs a file to itself");
	return open_plain(fs, &fs->data, &options, &fs->data_root, err);
}

static int open_main(struct mounted_fs *fs, struct keel_error *err)
{
	uint32_t on = fs->options->switches;

	if (fs->image_options.dest_format && !fs->options->data)
		return FAIL(err, KEEL_EINVAL,
			    "there is no data volume, whose format could be pinned");
	fs->main.writable = on & (MOUNT_RW | MOUNT_OVERLAY) && !(on & MOUNT_RO);
	if (on & MOUNT_OVERLAY || fs->options->image_count > 1)
		return open_stack(fs, err);
	return open_plain(fs, &fs->main, &fs->image_options, &fs->root, err);
}

/*
 * An overlay shows an entry without an owner as root's. Over a base that has no owners, an
 * ordinary user could then change nothing, so they get what -o uid= and gid= would give them.
 */
static void give_stack_to_mounter(struct mounted_fs *fs)
{
	const struct overlay_layers *layers = &fs->main.layers;
	struct mount_options *own = &fs->own_options;

	if (!fs->uid || !layers->count || fs->options->data ||
	    !fs_lacks_permissions(&layers->images[0]->traits))
		return;
	*own = *fs->options;
	own->uid = own->uid == MOUNT_NO_ID ? fs->uid : own->uid;
	own->gid = own->gid == MOUNT_NO_ID ? fs->gid : own->gid;
	fs->options = own;
}

int mounted_fs_open(struct mounted_fs *fs, const char *point, struct keel_error *err)
{
	const struct mount_options *options = fs->options;
	const struct image *lowest;

	/* The layers must stay readable after the audit log fails, or the save would fail too. */
	fs->image_options = options->image;
	fs->image_options.canceled = NULL;
	fs->main.audit_errno = fs->data.audit_errno = options->audit_errno;
	fs->limits = (struct walk_limits){ options->max_entries, options->max_depth };
	fs->seed = host_runtime.random(&host_runtime);
	fs->uid = geteuid();
	fs->gid = getegid();
	pthread_mutex_init(&fs->inodes.lock, NULL);
	fs->main.write_gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
	fs->data.write_gate = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
	fs->main.name = options->images[options->image_count - 1];
	fs->data.name = options->data;
	fs->main.warn = fs->data.warn = options->on_warning;
	fs->main.context = fs->data.context = options->context;
	TRY(error_at(err, open_main(fs, err), fs->main.name));
	give_stack_to_mounter(fs);
	if (options->data)
		TRY(error_at(err, open_data(fs, err), options->data));
	if (options->save_layer)
		TRY(error_at(err, open_layer_file(fs, point, err), options->save_layer));
	lowest = fs->main.layers.count ? fs->main.layers.images[0] : fs->main.image;
	fs->prefetch = prefetch_cache_new(&fs->main, lowest->options.jobs);
	return fs->prefetch ? KEEL_OK : FAIL_MEMORY(err);
}

static int unmount(struct backend *backend, struct keel_error *err)
{
	if (!backend->image || !backend->image->writable || backend->layers.count)
		return KEEL_OK;
	return error_at(err, image_unmount(backend->image, err), backend->name);
}

int mounted_fs_close(struct mounted_fs *fs, bool was_mounted, struct keel_error *err)
{
	struct keel_error data_err;
	int data_rc, rc;

	prefetch_cache_free(fs->prefetch);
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
