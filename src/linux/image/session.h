/*
 * session.h - keel's connection to one helper process, from spawning and jailing it to mounting a
 * volume. The helper is not trusted, so every reply is validated.
 */
#ifndef LINUX_IMAGE_SESSION_H
#define LINUX_IMAGE_SESSION_H

#include "linux/image/file.h"
#include "linux/image/helper_protocol.h"
#include "linux/image/process.h"
#include "proto/client.h"

/* The most file data in one call. */
#define SESSION_DATA_BYTES ((size_t)2 << 20)

struct session {
	struct process process;
	struct fs_client client;
	struct ipc_endpoint *proxy; /* owned; an overlay's client calls its process through this */
	uint64_t image_bytes; /* of the file */
	const char *format; /* borrowed from the options, for session_open_disk() */
	bool has_disk;
	struct helper_disk disk; /* once `has_disk` */
	uint32_t jail; /* enum keel_jail, as reported before the image was read */
	struct fs_traits traits; /* once it has mounted */
};

/*
 * Spawn `options->helper` on `file`, and have it enter the jail. The jail allows writes only inside
 * `writable`, a range of the file that may go past its end, or none if that is NULL. `*out` is set
 * only on success.
 */
MUST_CHECK int session_start(const struct image_file *file, const struct keel_volume *writable,
			     const struct keel_image_options *options, struct session **out,
			     struct keel_error *err);

/*
 * The same in two steps, so that the helper loads while the caller does something else. It reads
 * nothing until it is confined. In between, `file` may change its size but not its descriptors.
 */
MUST_CHECK int session_spawn(const struct image_file *file,
			     const struct keel_image_options *options, struct session **out,
			     struct keel_error *err);
MUST_CHECK int session_confine(struct session *session, const struct image_file *file,
			       const struct keel_volume *writable,
			       const struct keel_image_options *options, struct keel_error *err);

/* As session_start(), for an overlay: a helper with no image, and `overlay_bytes` more memory. */
MUST_CHECK int session_start_diskless(uint64_t overlay_bytes,
				      const struct keel_image_options *options,
				      struct session **out, struct keel_error *err);

/* The same for keel-archive, which is `program`. It can only read. `image_fd` may be -1. */
MUST_CHECK int session_start_archive(const char *program, int image_fd, int spool_fd,
				     const struct keel_image_options *options, struct session **out,
				     struct keel_error *err);

/* Send a start-up message. A refusal is returned; otherwise `*reply` has what the helper gives. */
MUST_CHECK int session_call(struct session *session, struct ipc_message *message, struct span body,
			    struct cursor *reply, struct keel_error *err);

/* Kills the helper. Accepts NULL. */
void session_free(struct session *session);

/* Have the helper open the file's disk formats, unless it has. Each question calls this. */
MUST_CHECK int session_open_disk(struct session *session, struct keel_error *err);

/* Fill in the container and the count of volumes, and the volumes in `volumes`. */
MUST_CHECK int session_list(struct session *session, struct keel_volume volumes[HELPER_MAX_VOLUMES],
			    struct keel_image_info *out, struct keel_error *err);

/* The volume that the options name, or the only one. */
MUST_CHECK int session_choose(struct session *session, const struct keel_image_options *options,
			      struct keel_volume *out, struct keel_error *err);

/* The same for a copy of its bytes, whatever it holds. By default that is the whole disk. */
MUST_CHECK int session_choose_raw(struct session *session, const struct keel_image_options *options,
				  struct keel_volume *out, struct keel_error *err);

/* Those of the listed volume at `index`, or with HELPER_CHOSEN of the one that was chosen last. */
MUST_CHECK int session_names(struct session *session, uint64_t index, struct keel_volume_names *out,
			     struct keel_error *err);

/* Search a little further than `*position`, which starts at 0 and is below the disk's size. */
MUST_CHECK int session_search(struct session *session, uint64_t *position, struct keel_error *err);

/* What the search has found, by offset. `*exists` is false past the last. */
MUST_CHECK int session_hit(struct session *session, size_t index, struct keel_found_volume *out,
			   bool *exists, struct keel_error *err);

/* How to give `volume` the room that is asked for. No edit of the plan is inside the volume. */
MUST_CHECK int session_plan_growth(struct session *session, const struct keel_volume *volume,
				   const struct disk_request *request, struct growth_plan *out,
				   struct keel_error *err);

/* How to settle a growth that was interrupted. The plan leaves the disk's size alone. */
MUST_CHECK int session_plan_recovery(struct session *session, struct growth_plan *out,
				     struct keel_error *err);

/* Find what the start of a range of the disk holds, and move `range->start` past that. */
MUST_CHECK int session_examine(struct session *session, struct disk_range *range,
			       enum disk_contents *out, struct keel_error *err);

MUST_CHECK int session_edit_disk(struct session *session, const struct disk_edit *edit,
				 struct keel_error *err);

/* After either of these, `client` speaks the filesystem protocol. */
MUST_CHECK int session_mount(struct session *session, const struct helper_disk *disk,
			     const struct keel_volume *volume, struct keel_error *err);
MUST_CHECK int session_overlay(struct session *session, const struct helper_overlay *overlay,
			       struct keel_error *err);

#endif
