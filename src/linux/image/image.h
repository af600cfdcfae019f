/*
 * image.h - an open disk image or archive: its locked file, the jailed helper processes that serve
 * its filesystem, and the VFS through which they are called.
 *
 * IMAGE-1  This process parses no byte of the image. It reads some only to hash them, and to pass
 *          them from a pipe or a directory to a helper.
 * IMAGE-2  A helper that may write has parsed nothing outside its own volume. The volume was found
 *          by another helper, which could only read. On a raw disk, the jail confines the writer
 *          to that volume. With a disk format, the writer also parses that format's tables, and
 *          the jail confines it only to the file.
 * IMAGE-3  A writable image has one server. A read-only one may have several, the replicas, so that
 *          threads read in parallel. A node from one replica is valid in all.
 */
#ifndef LINUX_IMAGE_IMAGE_H
#define LINUX_IMAGE_IMAGE_H

#include <limits.h>
#include <pthread.h>

#include "linux/image/archive_image.h"
#include "vfs/vfs.h"

#define IMAGE_DEFAULT_SERVERS 8
#define IMAGE_MAX_SERVERS 64

/* Each replica is a mount of its own, so calls to different ones do not wait for each other. */
struct replica {
	struct session *session; /* NULL until it has started */
	struct vfs_mount *mount;
	vfs_handle root;
	bool leased; /* to one reader, exclusively */
};

struct image {
	struct keel_image_options options;
	char helper[PATH_MAX];
	char path[PATH_MAX];
	struct image_file file;
	struct spare_file spare;
	bool writable;
	bool defers_writer; /* the prober still serves: see image_begin_deferred() */
	struct session *next_writer; /* spawned beside that prober, and not yet confined */
	struct session *old_prober; /* that prober, once it has been killed */
	struct helper_disk disk; /* as the prober found it; every server opens just that */
	struct keel_volume volume;
	struct keel_volume_names names; /* only if the plan asks for them */
	enum disk_recovery table_recovery; /* what mounting did, or would do for a writer */
	struct fs_traits traits; /* as the first server gave them */
	const struct archive_plan *plan; /* until it is mounted; NULL if it may not be an archive */
	struct archive_image *archive; /* NULL unless it is one, or a container image */

	struct vfs *vfs;
	struct vfs_user *user;
	vfs_handle root; /* for the whole filesystem, on the first server */

	pthread_mutex_t server_lock; /* see image_hold_server() */
	pthread_mutex_t lock; /* guards the fields below */
	struct replica replicas[IMAGE_MAX_SERVERS];
	size_t next_shared;
};

/* A replica on loan to one reader of file data, until image_lease_return(). */
struct image_lease {
	vfs_handle root;
	struct replica *exclusive; /* if not NULL, no other reader uses its window */
};

/* A failure names `path`. `options` may be NULL. */
MUST_CHECK int image_open(const char *path, bool writable, const struct keel_image_options *options,
			  struct image **out, struct keel_error *err);

/* The same for reading, by a job that knows what it wants of an archive's data. */
MUST_CHECK int image_open_planned(const char *path, const struct keel_image_options *options,
				  const struct archive_plan *plan, struct image **out,
				  struct keel_error *err);

/*
 * The same in two steps, so that the caller can ask about the image's volumes in between. After
 * image_begin(), image_prober() gives a helper that can only read, unless `archive` is set. Neither
 * step puts the path in an error. Call image_close() if `*out` was set, which can happen even on
 * failure.
 */
MUST_CHECK int image_begin(const char *path, bool writable,
			   const struct keel_image_options *options,
			   const struct archive_plan *plan, struct image **out,
			   struct keel_error *err);
MUST_CHECK int image_mount(struct image *image, struct keel_error *err);

/*
 * As image_begin(), for a caller that may change the volume's size before it writes. The prober
 * serves the volume until image_start_writer() or image_retire_server(), which saves a helper. If
 * there is a spare file, image_mount() starts a writer all the same.
 */
MUST_CHECK int image_begin_deferred(const char *path, const struct keel_image_options *options,
				    struct image **out, struct keel_error *err);

/*
 * For overlay.c. image_new() makes an image with no file and no server. image_serve() adds a
 * replica to the image's VFS; the replica's session must have mounted its filesystem.
 */
MUST_CHECK int image_new(bool writable, const struct keel_image_options *options,
			 struct image **out, struct keel_error *err);
MUST_CHECK int image_serve(struct image *image, struct replica *replica, vfs_handle *root,
			   struct keel_error *err);

/* Kill its server, if it has one. */
void replica_discard_session(struct replica *replica);

/* As image_begin(), for reading, under the lock that `holder` has on the same file. */
MUST_CHECK int image_begin_under_lock(const struct image *holder, const char *path,
				      const struct keel_image_options *options, struct image **out,
				      struct keel_error *err);

static inline struct session *image_prober(struct image *image)
{
	return image->replicas[0].session;
}

/*
 * The first step of image_mount(): set `disk` and `volume` by the options, or `archive` if the file
 * turns out to be one. It can be repeated with other options.
 */
MUST_CHECK int image_choose_volume(struct image *image, struct keel_error *err);

/* KEEL_EROFS if the disk is in a format that keel cannot write. The volume has been chosen. */
MUST_CHECK int image_check_disk_is_writable(const struct image *image, struct keel_error *err);

/* Whether removed data is to be erased, but may stay in a snapshot of the disk. */
bool image_cannot_erase_snapshots(const struct image *image);

/* Make all that was written durable, and leave the volume clean. */
MUST_CHECK int image_unmount(struct image *image, struct keel_error *err);

/* Unmount a writable image and end its server; and serve the volume again, with a new writer. */
MUST_CHECK int image_retire_server(struct image *image, struct keel_error *err);
MUST_CHECK int image_remount(struct image *image, struct keel_error *err);

/* If the image `defers_writer`, replace its prober with one. */
MUST_CHECK int image_start_writer(struct image *image, struct keel_error *err);

/* Kill the servers without waiting, for a caller that will make no further request. */
void image_stop_servers(struct image *image);

/* Kill the servers, and unlock. To a volume that is not unmounted, that is a crash. */
void image_close(struct image *image);

/* Whether it may get a new server at any request, and with that a new window. */
static inline bool image_may_grow(const struct image *image)
{
	return image->writable && image->options.flags & KEEL_IMAGE_GROW;
}

/* Where several threads make requests, each does so between these, so none finds no server. */
static inline void image_hold_server(struct image *image)
{
	if (image_may_grow(image))
		pthread_mutex_lock(&image->server_lock);
}

static inline void image_release_server(struct image *image)
{
	if (image_may_grow(image))
		pthread_mutex_unlock(&image->server_lock);
}

/*
 * Safe from any thread. Starts a replica if none is free and the options allow another.
 * A read-only server that has failed is replaced when its replica is next leased exclusively.
 */
MUST_CHECK int image_lease_take(struct image *image, struct image_lease *out,
				struct keel_error *err);
void image_lease_return(struct image *image, struct image_lease *lease);

/* Replace the server of an exclusively leased replica, if it is read-only and has failed. */
MUST_CHECK int image_restart_if_failed(struct image *image, struct replica *replica,
				       struct keel_error *err);

#endif
