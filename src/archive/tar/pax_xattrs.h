/* pax_xattrs.h - the xattrs, SELinux label and POSIX ACLs in a member's pax records. */
#ifndef ARCHIVE_TAR_PAX_XATTRS_H
#define ARCHIVE_TAR_PAX_XATTRS_H

#include "archive/tar/pax_acl.h"

bool pax_key_is_xattr(struct span key);

/*
 * Make the member's xattrs from `records`, in the empty heap buffer `set`, and make its mode agree
 * with its ACL. Left out are the xattrs of other systems, such as "com.apple.quarantine", and NFSv4
 * ACLs: Linux can hold neither.
 */
MUST_CHECK int pax_read_xattrs(struct span records, struct owner_names names, struct buf *set,
			       struct member *member, struct keel_error *err);

#endif
