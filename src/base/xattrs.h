/*
 * xattrs.h - a set of extended attributes as one span of bytes.
 *
 * A record is u8 name length, u32 value length, the name, a NUL, and the value.
 * In a valid set the names ascend strictly, so equal sets are equal bytes. The
 * same form is used in memory, in the filesystem protocol and in journals.
 */
#ifndef BASE_XATTRS_H
#define BASE_XATTRS_H

#include <keel/types.h>

#include "base/buf.h"

#define XATTRS_MAX_BYTES ((size_t)256 << 10) /* for one entry's whole set */

#define XATTR_ACL_ACCESS "system.posix_acl_access"
#define XATTR_ACL_DEFAULT "system.posix_acl_default"
#define XATTR_CAPABILITY "security.capability"
#define XATTR_LABEL "security.selinux"
#define XATTR_OPAQUE "trusted.overlay.opaque" /* "y" on a directory that hides those below it */

static inline struct span xattr_value(const struct keel_xattr *xattr)
{
	return span_of(xattr->value, xattr->value_bytes);
}

/* Take the next record, which `out` borrows. False at the end, or at a malformed one. */
bool xattrs_next(struct span *set, struct keel_xattr *out);

/* `out` may be NULL. */
bool xattrs_find(struct span set, const char *name, struct keel_xattr *out);

/* Whether the set has this name with this value. */
bool xattrs_hold(struct span set, const struct keel_xattr *xattr);

bool xattrs_are_valid(struct span set);

/* Append a record, in any order. KEEL_EINVAL or KEEL_ELIMIT for one that no set can hold. */
MUST_CHECK int xattrs_add(struct buf *set, struct span name, struct span value,
			  struct keel_error *err);

/* Append all the records of `from` but the one with this name. */
MUST_CHECK int xattrs_add_except(struct buf *set, struct span from, const char *name,
				 struct keel_error *err);

/* Sort the records of a heap buffer by name, to make a valid set. KEEL_EINVAL if a name repeats. */
MUST_CHECK int xattrs_sort(struct buf *set, struct keel_error *err);

#endif
