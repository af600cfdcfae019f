/*
 * attrs.h - struct attrs: the mode, owner, mtime and xattrs to set on an entry, with a mask of
 * which apply. Both the store (tx/store.h) and the filesystem protocol take it.
 */
#ifndef BASE_ATTRS_H
#define BASE_ATTRS_H

#include <keel/tx.h>

#include "base/entry.h"
#include "base/span.h"

#define ATTR_OWNER (KEEL_ATTR_UID | KEEL_ATTR_GID)
#define ATTR_ALL (KEEL_ATTR_MODE | ATTR_OWNER | KEEL_ATTR_MTIME | KEEL_ATTR_XATTRS)

struct attrs {
	uint32_t mask; /* within ATTR_ALL */
	uint32_t mode, uid, gid;
	struct keel_time mtime;
	struct span xattrs; /* a valid set (base/xattrs.h): all that the entry is to have */
};

/*
 * Whether existing xattrs that `wish` does not list are removed. This does not cover ACLs and
 * SELinux labels.
 */
static inline bool attrs_replace_xattrs(const struct keel_attrs *wish)
{
	return (wish->mask & (KEEL_ATTR_XATTRS | KEEL_ATTR_KEEP_XATTRS)) == KEEL_ATTR_XATTRS;
}

static inline struct attrs attrs_of(const struct keel_stat *stat)
{
	return (struct attrs){ 0, stat->mode, stat->uid, stat->gid, stat->mtime, { 0 } };
}

/* The mask of the fields that differ. */
static inline uint32_t attrs_differences(const struct attrs *a, const struct attrs *b)
{
	return (a->mode != b->mode ? KEEL_ATTR_MODE : 0U) |
	       (a->uid != b->uid ? KEEL_ATTR_UID : 0U) | (a->gid != b->gid ? KEEL_ATTR_GID : 0U) |
	       (time_equal(a->mtime, b->mtime) ? 0U : KEEL_ATTR_MTIME) |
	       (span_equal(a->xattrs, b->xattrs) ? 0U : KEEL_ATTR_XATTRS);
}

#endif
