/*
 * member.h - one member of an archive, as the reader of a format reports it, and the interface to
 * which a reader that goes from start to end hands each member and its data.
 */
#ifndef ARCHIVE_MEMBER_H
#define ARCHIVE_MEMBER_H

#include <keel/types.h>

#include "base/error.h"

struct source;

/* A range of a file that is no hole. */
struct extent {
	uint64_t offset, bytes;
};

/* A reader need not check any value: index_add() does. */
struct member {
	struct span path; /* as the archive spells it */
	/*
	 * If not empty, this is a hard link to the member at that path. The fields below are then
	 * ignored, unless the link brings the data of a file that has none yet, as in cpio.
	 */
	struct span link_path;

	/* This is GNU tar's reading of its headers, and Go's, which containers use, differs. */
	bool is_ambiguous;

	uint32_t kind, mode; /* enum keel_kind, and the 07777 bits */
	bool has_owner;
	uint32_t uid, gid;
	uint32_t dev_major, dev_minor;
	struct keel_time mtime;
	struct span target; /* of a symlink */
	struct span xattrs; /* a set as in base/xattrs.h, ACLs included */
	bool has_unread_xattrs; /* the archive states more than `xattrs` could hold */

	uint64_t size_bytes; /* of a regular file */
	bool is_sparse; /* only the `extents` are stored, one after another */
	const struct extent *extents;
	size_t extent_count;
};

/* The stored bytes of a regular file: its contents without the holes. */
struct member_data {
	/* Lend the next of them until the following call. `*out` is empty at their end. */
	int (*next)(struct member_data *data, struct span *out, struct keel_error *err);
	/* If not NULL, they lie as they are at this offset of `source`, and need not be read. */
	const struct source *source;
	uint64_t source_offset;
};

/* This machine's users and groups. */
struct account_ids {
	/* KEEL_ENOENT if there is none of this name. */
	int (*find)(struct account_ids *ids, bool is_user, struct span name, uint32_t *out,
		    struct keel_error *err);
};

struct member_sink {
	/* The reader passes over whatever this leaves of `data`. A failure ends the reading. */
	int (*add)(struct member_sink *sink, const struct member *member, struct member_data *data,
		   struct keel_error *err);
	struct account_ids *account_ids; /* for an ACL that has only names; may be NULL */
	struct hasher *hasher; /* for a container's layers (stream/digest.h); may be NULL */
	/* The readers' counts of what they pass over, for all the layers or parts of an archive. */
	uint64_t member_count, header_bytes, trailing_bytes;
};

/* If `rc` is a failure, put "entry 'PATH': " before its message. Returns `rc`. */
static inline int member_error(struct span path, int rc, struct keel_error *err)
{
	enum { SHOWN_BYTES = 400 };

	if (rc < 0)
		error_prefix(err, "entry '%.*s%s'", (int)MIN(path.len, SHOWN_BYTES),
			     (const char *)path.ptr, path.len > SHOWN_BYTES ? "..." : "");
	return rc;
}

#endif
