/*
 * result.h - the parts of a reply in the filesystem protocol: entries, usage, descriptions and the
 * status. docs/protocol.md has the byte layouts.
 */
#ifndef PROTO_RESULT_H
#define PROTO_RESULT_H

#include "proto/request.h"

/* An entry as it is sent. Only in a listing does it have a name and a cursor. */
struct fs_item {
	struct span name;
	uint64_t next; /* the cursor after it */
	struct fs_entry entry;
	struct span target; /* of a symlink, under FS_WITH_TARGET */
	struct span xattrs; /* under FS_WITH_XATTRS */
};

void fs_item_encode(const struct fs_item *item, struct buf *out);

/*
 * Decode the next item without checking its values. `out` points into `items`. False if no whole
 * item is left.
 */
bool fs_item_next(struct span *items, struct fs_item *out);

/* What is wrong with `item` as an answer to `request`, as in "an invalid name"; or NULL. */
const char *fs_item_fault(const struct fs_item *item, const struct fs_request *request);

void fs_mapping_encode(const struct fs_mapping *mapping, struct buf *out);
void fs_growth_encode(const struct fs_growth *growth, struct buf *out);

/* The decoders return false for what is cut short or invalid. */
void fs_usage_encode(const struct fs_usage *usage, struct buf *out);
bool fs_usage_decode(struct cursor *in, struct fs_usage *out);

void fs_traits_encode(const struct fs_traits *traits, struct buf *out);
bool fs_traits_decode(struct cursor *in, struct fs_traits *out);

void fs_description_encode(const struct fs_description *description, struct buf *out);
bool fs_description_decode(struct cursor *in, struct fs_description *out);

/*
 * Make `reply` carry the status `rc`, and after a failure append its message and reason to
 * `body`.
 */
void fs_status_encode(int rc, const struct keel_error *err, struct ipc_message *reply,
		      struct buf *body);

/*
 * Set `*status`, and fill `err` if it is a failure. False if `in` has too few or too many bytes, or
 * if a server may not report this status: KEEL_ECANCELED, KEEL_ESANDBOX, and those after
 * KEEL_EREFUSED, which belong to transactions and jobs.
 */
bool fs_status_decode(const struct ipc_message *reply, struct cursor *in, int *status,
		      struct keel_error *err);

#endif
