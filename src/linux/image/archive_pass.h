/*
 * archive_pass.h - one pass of keel-archive over its input: keel's side of the exchange in
 * archive_protocol.h. archive_pass.c answers the events, and archive_route.c checks and routes the
 * files that are handed over, as archive_disk.c does a disk.
 */
#ifndef LINUX_IMAGE_ARCHIVE_PASS_H
#define LINUX_IMAGE_ARCHIVE_PASS_H

#include "linux/image/archive_image.h"
#include "linux/image/feed.h"
#include "linux/image/hash_thread.h"

enum pass_kind {
	PASS_FIRST,
	PASS_FETCH, /* spools the nodes that are DATA_WANTED */
	PASS_REPLICA, /* keeps no data, and changes nothing in the archive */
};

struct archive_pass {
	struct archive_image *archive;
	enum pass_kind kind;
	const struct image_file *file;
	const struct keel_image_options *options;
	const struct archive_plan *plan;
	struct session *session;
	struct buf answer; /* to the current event */

	struct feed feed;
	struct feed_chunk first_chunk, chunk; /* the ones that were taken first and last */
	uint64_t fed_bytes;
	int blob_fd; /* the directory's file that is being fed */
	struct sha256_ctx files_digest; /* of the digests of the directory's files, as they end */
	uint32_t account_count; /* names that have been looked up */
	uint64_t idle_events; /* those that moved no data */

	struct hash_thread hasher;

	struct unpack unpack;
	uint32_t slot; /* the output slot that the helper is filling */
	struct unpack_batch *batch; /* of that slot */
	bool has_asked_for_sink;
	uint64_t file_count, unpacked_bytes, dropped_bytes;
	uint64_t spool_end; /* where the next file would go */
	struct {
		uint64_t size_bytes, next_offset, left_bytes;
		bool is_dropped;
	} large; /* the file whose pieces are coming */
	struct {
		VEC(fs_node) nodes;
		uint64_t bytes;
	} replaced; /* the sink's files that it has yet to discard */
	uint64_t replaced_count; /* all that the helper has reported */
	struct {
		bool has_begun;
		uint64_t end; /* of what has been handed over, or has passed as zeros */
		uint64_t next_page; /* the first for which no room is reserved yet */
	} disk;
};

#define FAIL_CHANGED(err) FAIL(err, KEEL_ECONFLICT, "the archive changed while it was being read")

/* Call session_free() on `*session` whatever the result. */
MUST_CHECK int archive_pass_run(struct archive_image *archive, enum pass_kind kind,
				const struct image_file *file,
				const struct keel_image_options *options,
				const struct archive_plan *plan, struct session **session,
				struct keel_error *err);

/* Fill in `pass->batch` from an event's body, and say whether a worker has anything to do. */
MUST_CHECK int archive_route_batch(struct archive_pass *pass, enum archive_event event,
				   struct cursor *body, bool *has_work, struct keel_error *err);

/* The same for an ARCHIVE_DISK_DATA. */
MUST_CHECK int archive_route_disk(struct archive_pass *pass, struct cursor *body, bool *has_work,
				  struct keel_error *err);

/* Whether the archive's `disk` agrees with the request, and with what was handed over. */
bool archive_disk_is_valid(const struct archive_pass *pass);

/* Add the sink's files in an ARCHIVE_REPLACED to `pass->replaced`. */
MUST_CHECK int archive_route_replaced(struct archive_pass *pass, struct cursor *body,
				      struct keel_error *err);

/* Stop a helper that has sent `what`. */
static inline int pass_reject(struct archive_pass *pass, const char *what, struct keel_error *err)
{
	return fs_client_reject(&pass->session->client, what, err);
}

#endif
