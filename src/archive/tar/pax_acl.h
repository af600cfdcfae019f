/*
 * pax_acl.h - turns a POSIX ACL from a pax record into one that Linux accepts (base/acl.h).
 *
 * Entries are put in order. One that every ACL needs, and that this one lacks, is taken from the
 * member's mode, and so is a missing mask. `out` stays empty if there are no entries at all.
 */
#ifndef ARCHIVE_TAR_PAX_ACL_H
#define ARCHIVE_TAR_PAX_ACL_H

#include "archive/member.h"
#include "base/acl.h"

/* What the archive calls the member's uid and gid, and where to find other names, or NULL. */
struct owner_names {
	struct span user, group;
	struct account_ids *others;
};

/*
 * From entries such as "user:1000:rw-" or "user:ann:rw-:1000", between commas or newlines. GNU tar
 * writes names with no number. The entry of one that `names` cannot find is left out, which sets
 * the member's `has_unread_xattrs`.
 */
MUST_CHECK int acl_from_pax_text(struct span text, struct member *member, struct owner_names names,
				 struct buf *out, struct keel_error *err);

/* From the value of a system.posix_acl_* xattr. */
MUST_CHECK int acl_from_pax_binary(struct span value, const struct member *member, struct buf *out,
				   struct keel_error *err);

#endif
