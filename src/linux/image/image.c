/*
 * image.c - opens an image, mounts its volume in a first helper, and starts more replicas as
 * readers lease them.
 *
 * The first helper is the prober, which can only read, and finds the volume. For a writable image
 * it is then replaced by one whose jail allows writes to that volume. If it finds no volume, the
 * file may be an archive or a compressed disk (archive_or_disk.h).
 */
#include "linux/image/image.h"

#include <unistd.h>

#include "base/text.h"
#include "linux/image/archive_or_disk.h"
#include "linux/image/disk_editor.h"
#include "linux/image/helper_path.h"
#include "linux/image/options.h"
#include "linux/image/qemu_lock.h"
#include "linux/sys/child.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"
#include "linux/sys/thread.h"

#define KNOWN_FLAGS                                                                          \
	(KEEL_IMAGE_NO_SANDBOX | KEEL_IMAGE_AT_OFFSET | KEEL_IMAGE_AS_LAYER |                \
	 KEEL_IMAGE_NO_ERASE | KEEL_IMAGE_REPRODUCIBLE | KEEL_IMAGE_GROW | KEEL_IMAGE_GLOB | \
	 IMAGE_DRAFT)

/* A VFS keeps its own records apart, but a job may have several images with one callback. */
static void audit(void *context, const struct keel_audit_record *record)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	const struct keel_image_options *options = context;

	pthread_mutex_lock(&lock);
	options->on_audit(options->context, record);
	pthread_mutex_unlock(&lock);
}

static uint32_t count_servers(uint32_t jobs)
{
	return jobs ? MIN(jobs, IMAGE_MAX_SERVERS)
		    : (uint32_t)thread_count_cores(IMAGE_DEFAULT_SERVERS);
}

static int copy_options(struct image *image, const struct keel_image_options *given,
			struct keel_error *err)
{
	struct keel_image_options *options = &image->options;

	*options = image_options_of(given);
	if (options->version > IMAGE_OPTIONS_VERSION || options->flags & ~(uint32_t)KNOWN_FLAGS)
		return FAIL(err, KEEL_EINVAL, "the image options have an unknown version or flag");
	options->jobs = image->writable ? 1 : count_servers(options->jobs);
	TRY(helper_path_find(options->helper, image->helper, err));
	options->helper = image->helper;
	return KEEL_OK;
}

/* IMAGE-2 */
static int start_prober(struct image *image, const char *path, struct keel_error *err)
{
	struct image_file file = image->file;
	CLEANUP(fd_drop) int read_only = -1;

	if (image->writable) {
		TRY(image_file_reopen(&image->file, path, &read_only, err));
		file.fd = read_only;
	}
	TRY(session_spawn(&file, &image->options, &image->replicas[0].session, err));
	if (image->defers_writer && !image->next_writer)
		TRY(session_spawn(&image->file, &image->options, &image->next_writer, err));
	return session_confine(image_prober(image), &file, NULL, &image->options, err);
}

int image_new(bool writable, const struct keel_image_options *options, struct image **out,
	      struct keel_error *err)
{
	struct image *image = HEAP_NEW(HOST_HEAP, struct image);

	if (!image)
		return FAIL_MEMORY(err);
	image->file.fd = -1;
	image->writable = writable;
	pthread_mutex_init(&image->lock, NULL);
	pthread_mutex_init(&image->server_lock, NULL);
	*out = image;

	TRY(copy_options(image, options, err));
	image->vfs =
		vfs_new(&host_runtime, image->options.on_audit ? audit : NULL, &image->options);
	image->user = image->vfs ? vfs_user_new(image->vfs, (uint64_t)getpid(), UINT32_MAX) : NULL;
	return image->user ? KEEL_OK : FAIL_MEMORY(err);
}

static int open_file(struct image *image, const char *path, struct keel_error *err)
{
	text_format(image->path, sizeof(image->path), "%s", path);
	TRY(image_file_open(path, image->writable, &image->options, &image->file, err));
	if (image->writable)
		TRY(qemu_lock_for_writing(image->file.fd, err));
	TRY(image->plan ? image_open_archive_first(image, err)
			: image_check_no_archive_is_meant(image, err));
	return image->archive ? KEEL_OK : start_prober(image, path, err);
}

int image_begin(const char *path, bool writable, const struct keel_image_options *options,
		const struct archive_plan *plan, struct image **out, struct keel_error *err)
{
	TRY(image_new(writable, options, out, err));
	(*out)->plan = plan;
	return open_file(*out, path, err);
}

int image_begin_deferred(const char *path, const struct keel_image_options *options,
			 struct image **out, struct keel_error *err)
{
	TRY(image_new(true, options, out, err));
	(*out)->defers_writer = true;
	return open_file(*out, path, err);
}

int image_begin_under_lock(const struct image *holder, const char *path,
			   const struct keel_image_options *options, struct image **out,
			   struct keel_error *err)
{
	TRY(image_new(false, options, out, err));
	(*out)->file = holder->file;
	(*out)->file.fd = -1;
	(*out)->file.spare = NULL;
	text_format((*out)->path, sizeof((*out)->path), "%s", path);
	TRY(image_check_no_archive_is_meant(*out, err));
	TRY(image_file_reopen(&holder->file, path, &(*out)->file.fd, err));
	return start_prober(*out, path, err);
}

void replica_discard_session(struct replica *replica)
{
	session_free(replica->session);
	replica->session = NULL;
}

/* The capability allows writing in any case, so that a read-only mount answers KEEL_EROFS. */
int image_serve(struct image *image, struct replica *replica, vfs_handle *root,
		struct keel_error *err)
{
	const uint32_t all = VFS_READ | VFS_WRITE;

	TRY(vfs_mount_new(image->vfs, image->writable ? all : VFS_READ, &replica->mount, err));
	TRY(vfs_mount_serve(replica->mount, &replica->session->client, err));
	return vfs_grant(image->user, replica->mount, all, root, err);
}

/*
 * IMAGE-2. The bytes of the file that the jail lets a writer change. A disk format may keep the
 * volume's data anywhere in the file, and add to its end.
 */
static struct keel_volume writable_range(const struct image *image)
{
	if (!image->disk.formats[0])
		return image->volume;
	return (struct keel_volume){ .size_bytes = image_file_max_bytes(&image->file,
									image->volume.size_bytes) };
}

static void discard_next_writer(struct image *image)
{
	session_free(image->next_writer);
	image->next_writer = NULL;
}

static int start_writer(struct image *image, struct session **out, struct keel_error *err)
{
	struct keel_volume range = writable_range(image);

	if (!image->next_writer)
		return session_start(&image->file, &range, &image->options, out, err);
	*out = image->next_writer;
	image->next_writer = NULL;
	return session_confine(*out, &image->file, &range, &image->options, err);
}

/* Leave `*session`, which may be a prober or NULL, serving the filesystem. */
static int start_server(struct image *image, struct session **session, struct keel_error *err)
{
	if (image->archive)
		return *session ? KEEL_OK
				: archive_image_replicate(image->archive, &image->file,
							  &image->options, session, err);
	if (!*session)
		TRY(image->writable
			    ? start_writer(image, session, err)
			    : session_start(&image->file, NULL, &image->options, session, err));
	return session_mount(*session, &image->disk, &image->volume, err);
}

static int attach(struct image *image, struct replica *replica, vfs_handle *root,
		  struct keel_error *err)
{
	TRY(start_server(image, &replica->session, err));
	return image_serve(image, replica, root, err);
}

static int ask_for_volume(struct image *image, struct keel_error *err)
{
	if (image->plan && image->plan->reads_raw)
		return session_choose_raw(image_prober(image), &image->options, &image->volume,
					  err);
	return session_choose(image_prober(image), &image->options, &image->volume, err);
}

int image_choose_volume(struct image *image, struct keel_error *err)
{
	struct keel_error cause;

	while (ask_for_volume(image, &cause) < 0) {
		TRY(image_fall_back_to_archive(image, &cause, err));
		if (image->archive)
			return KEEL_OK;
	}
	image->disk = image_prober(image)->disk;
	return image_check_no_archive_options(image, err);
}

bool image_cannot_erase_snapshots(const struct image *image)
{
	return image->disk.has_snapshots && !(image->options.flags & KEEL_IMAGE_NO_ERASE);
}

int image_check_disk_is_writable(const struct image *image, struct keel_error *err)
{
	if (!image->disk.read_only[0])
		return KEEL_OK;
	return FAIL_REASON(err, KEEL_EROFS, KEEL_REASON_READ_ONLY_DISK, "%s: %s",
			   keel_status_text(KEEL_EROFS), image->disk.read_only);
}

static void take_archive_as_volume(struct image *image)
{
	const struct archive_summary *summary = &image->archive->summary;

	image->volume =
		(struct keel_volume){ .readable = true, .size_bytes = image->archive->input_bytes };
	text_format(image->volume.type, sizeof(image->volume.type), "%s", summary->format);
	image->options.jobs = MIN(image->options.jobs, summary->most_replicas);
}

/* Only its server can tell, so the prober mounts the volume to say. */
static int check_needs_log(struct image *image, bool *out, struct keel_error *err)
{
	struct fs_description description;
	struct fs_call describe = { .request.op = FS_DESCRIBE, .description = &description };
	struct session *prober = image_prober(image);
	size_t done;

	TRY(session_mount(prober, &image->disk, &image->volume, err));
	TRY(fs_client_run(&prober->client, &describe, 1, FS_RUN_ALL, &done, err));
	*out = description.defers_commits;
	return KEEL_OK;
}

/* A writer gets a spare file only if it may need one. A reader gets one that was left behind. */
static int open_spare_file(struct image *image, struct keel_error *err)
{
	struct spare_owner owner = { image->path, image->file.fd, image->volume.offset_bytes };
	bool needs_log = false;

	image->file.spare = &image->spare;
	spare_file_find(owner, image->writable, &image->spare);
	if (image->writable && image->spare.state == SPARE_NONE)
		TRY(check_needs_log(image, &needs_log, err));
	if (needs_log && image->options.flags & IMAGE_DRAFT)
		spare_file_in_memory(&image->spare);
	else if (needs_log)
		spare_file_prepare(owner, &image->spare);
	return KEEL_OK;
}

/* Every writer settles a growth of the partition table that was interrupted. */
static int recover_table(struct image *image, struct keel_error *err)
{
	TRY(image_recover_table(image, image_prober(image), err));
	if (!image->writable || !image->table_recovery)
		return KEEL_OK;
	replica_discard_session(&image->replicas[0]);
	TRY(start_prober(image, image->path, err));
	return image_choose_volume(image, err);
}

/* For a read-only image the prober goes on as the first server, which saves starting another. */
int image_mount(struct image *image, struct keel_error *err)
{
	struct replica *first = &image->replicas[0];
	bool is_root = !image->plan; /* of a transaction, or of a look at one */

	if (!image->archive)
		TRY(image_choose_volume(image, err));
	if (!image->archive && image->plan && image->plan->reads_names)
		TRY(session_names(image_prober(image), HELPER_CHOSEN, &image->names, err));
	image->plan = NULL;
	if (image->archive)
		take_archive_as_volume(image);
	if (image->writable)
		TRY(image_check_disk_is_writable(image, err));
	if (is_root && image->volume.offset_bytes)
		TRY(recover_table(image, err));
	if (!image->archive && !image->file.compressed.depth)
		TRY(open_spare_file(image, err));
	if (image->spare.state != SPARE_NONE) {
		image->defers_writer = false;
		discard_next_writer(image); /* it lacks the spare file */
	}
	if (!image->defers_writer && (image->writable || image->spare.state != SPARE_NONE))
		replica_discard_session(first);
	/* open_spare_file() has had a writable image's prober mount the volume. */
	TRY((image->defers_writer ? image_serve : attach)(image, first, &image->root, err));
	first->root = image->root;
	image->traits = first->session->traits;
	return KEEL_OK;
}

static int open_and_mount(const char *path, bool writable, const struct keel_image_options *options,
			  const struct archive_plan *plan, struct image **out,
			  struct keel_error *err)
{
	struct image *image = NULL;
	int rc = image_begin(path, writable, options, plan, &image, err);

	if (rc == KEEL_OK)
		rc = image_mount(image, err);
	if (rc < 0)
		image_close(image);
	else
		*out = image;
	return error_at(err, rc, path);
}

int image_open(const char *path, bool writable, const struct keel_image_options *options,
	       struct image **out, struct keel_error *err)
{
	static const struct archive_plan keep_all;

	return open_and_mount(path, writable, options, writable ? NULL : &keep_all, out, err);
}

int image_open_planned(const char *path, const struct keel_image_options *options,
		       const struct archive_plan *plan, struct image **out, struct keel_error *err)
{
	return open_and_mount(path, false, options, plan, out, err);
}

/* A server that refuses to write leaves the anchor as it was, which may name the spare file. */
static bool has_accepted_writing(struct image *image)
{
	struct fs_description description;
	struct fs_call describe = { .request.op = FS_DESCRIBE, .description = &description };
	size_t done;

	return image->writable &&
	       vfs_submit(image->user, image->root, &describe, 1, FS_RUN_ALL, &done, NULL) ==
		       KEEL_OK &&
	       !description.read_only[0];
}

int image_unmount(struct image *image, struct keel_error *err)
{
	bool keeps_spare = image->spare.state == SPARE_NAMED && !has_accepted_writing(image);

	TRY(vfs_unmount(image->replicas[0].mount, err));
	if (!keeps_spare)
		spare_file_unlink(&image->spare);
	return KEEL_OK;
}

/* A process takes a while to exit. Only one that could still write has to be waited for. */
int image_retire_server(struct image *image, struct keel_error *err)
{
	struct replica *first = &image->replicas[0];

	TRY(image_unmount(image, err));
	if (image->defers_writer) {
		child_kill(&first->session->process.pid);
		image->old_prober = first->session;
		first->session = NULL;
	}
	image->defers_writer = false;
	replica_discard_session(first);
	return KEEL_OK;
}

int image_remount(struct image *image, struct keel_error *err)
{
	struct spare_owner owner = { image->path, image->file.fd, image->volume.offset_bytes };
	struct replica *first = &image->replicas[0];

	/* Unmounting took its name away, and a file cannot be given one twice. */
	if (image->spare.state == SPARE_NAMED && image->spare.dir_fd >= 0) {
		spare_file_close(&image->spare);
		spare_file_prepare(owner, &image->spare);
	}
	TRY(start_server(image, &first->session, err));
	return vfs_mount_serve(first->mount, &first->session->client, err);
}

int image_start_writer(struct image *image, struct keel_error *err)
{
	if (!image->defers_writer)
		return KEEL_OK;
	TRY(image_retire_server(image, err));
	return image_remount(image, err);
}

void image_stop_servers(struct image *image)
{
	for (size_t i = 0; i < IMAGE_MAX_SERVERS; i++)
		if (image->replicas[i].session)
			child_kill(&image->replicas[i].session->process.pid);
}

void image_close(struct image *image)
{
	if (!image)
		return;
	/* Kill them all before waiting for any, so that they exit in parallel. */
	image_stop_servers(image);
	vfs_user_free(image->user);
	vfs_free(image->vfs);
	for (size_t i = 0; i < IMAGE_MAX_SERVERS; i++)
		session_free(image->replicas[i].session);
	session_free(image->next_writer);
	session_free(image->old_prober);
	archive_image_free(image->archive);
	spare_file_close(&image->spare);
	image_file_close(&image->file);
	pthread_mutex_destroy(&image->lock);
	pthread_mutex_destroy(&image->server_lock);
	heap_free(HOST_HEAP, image);
}

/* Take the first free replica, running or not. If there is none, share each in turn. */
static struct image_lease pick_lease(struct image *image)
{
	struct replica *replica;

	for (size_t i = 0; i < image->options.jobs; i++) {
		replica = &image->replicas[i];
		if (!replica->leased) {
			replica->leased = true;
			return (struct image_lease){ replica->root, replica };
		}
	}
	do
		replica = &image->replicas[image->next_shared++ % IMAGE_MAX_SERVERS];
	while (!replica->root);
	return (struct image_lease){ replica->root, NULL };
}

/*
 * The lease is exclusive, so no reader still points into the old window. The root handle stays
 * valid.
 */
int image_restart_if_failed(struct image *image, struct replica *replica, struct keel_error *err)
{
	struct session *session = NULL;
	int rc;

	if (image->writable || !vfs_mount_has_failed(replica->mount))
		return KEEL_OK;
	rc = start_server(image, &session, err);
	if (rc < 0) {
		session_free(session);
		return rc;
	}
	rc = vfs_mount_serve(replica->mount, &session->client, err);
	replica_discard_session(replica);
	replica->session = session;
	return rc;
}

int image_lease_take(struct image *image, struct image_lease *out, struct keel_error *err)
{
	struct image_lease lease;
	int rc;

	pthread_mutex_lock(&image->lock);
	lease = pick_lease(image);
	pthread_mutex_unlock(&image->lock);

	if (!lease.root) {
		rc = attach(image, lease.exclusive, &lease.root, err);
		if (rc < 0) {
			replica_discard_session(lease.exclusive);
			image_lease_return(image, &lease);
			return rc;
		}
		pthread_mutex_lock(&image->lock);
		lease.exclusive->root = lease.root;
		pthread_mutex_unlock(&image->lock);
	}
	rc = lease.exclusive ? image_restart_if_failed(image, lease.exclusive, err) : KEEL_OK;
	if (rc < 0)
		image_lease_return(image, &lease);
	else
		*out = lease;
	return rc;
}

void image_lease_return(struct image *image, struct image_lease *lease)
{
	pthread_mutex_lock(&image->lock);
	if (lease->exclusive)
		lease->exclusive->leased = false;
	pthread_mutex_unlock(&image->lock);
	*lease = (struct image_lease){ 0 };
}
