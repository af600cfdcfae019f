/*
 * acl.h - POSIX ACLs, in the form of Linux's system.posix_acl_* xattrs: keeping an ACL and the mode
 * bits consistent, inheritance by new entries, and comparing what two ACLs grant.
 */
#ifndef BASE_ACL_H
#define BASE_ACL_H

#include "base/attrs.h"
#include "base/xattrs.h"

/* In the order in which entries must come. */
enum acl_tag {
	ACL_TAG_OWNER = 0x01,
	ACL_TAG_USER = 0x02,
	ACL_TAG_OWNING_GROUP = 0x04,
	ACL_TAG_GROUP = 0x08,
	ACL_TAG_MASK = 0x10,
	ACL_TAG_OTHER = 0x20,
};

bool xattr_is_acl(const char *name);

/* Whether Linux would accept it: known entries, in order, with none missing. */
bool acl_is_valid(struct span acl);

/* The nine permission bits that go with this ACL. */
uint32_t acl_mode(struct span acl);

/*
 * Whether the ACL grants something that mode bits cannot express. Linux stores an access ACL only
 * if it does.
 */
bool acl_is_extended(struct span acl);

/*
 * Update `*mode` from the access ACL in `xattrs`, as setxattr(2) would. KEEL_EINVAL for a default
 * ACL on anything but a directory.
 */
MUST_CHECK int acl_update_mode(struct span xattrs, uint32_t kind, uint32_t *mode,
			       struct keel_error *err);
/* Change the access ACL in `xattrs`, if there is one, as chmod(2) would. */
void acl_chmod(struct buf *xattrs, uint32_t mode);

/* What a directory passes on to the entries that are created in it. */
struct inherited {
	bool setgid;
	uint32_t gid;
	struct span xattrs; /* the directory's whole set */
};

/*
 * Apply Linux's rules for a new entry of this kind in the directory `from`. `attrs` comes with the
 * creator's group and the mode that was asked for. A setgid directory replaces the group, and makes
 * a subdirectory setgid. A default ACL limits the mode and is appended to `xattrs`, as the access
 * ACL and, for a directory, as the default ACL. Only without one does `umask` apply. A symlink
 * inherits nothing but the group.
 */
MUST_CHECK int acl_inherit(const struct inherited *from, uint32_t kind, uint32_t umask,
			   struct attrs *attrs, struct buf *xattrs, struct keel_error *err);

/* The three permission bits that the owning group has, once the mask is applied. */
uint32_t acl_owning_group(struct span acl);

#define ACL_MINIMAL_BYTES 28

/* Build the three-entry ACL that is equivalent to `mode`. The result points into `storage`. */
struct span acl_of_mode(uint32_t mode, uint8_t storage[ACL_MINIMAL_BYTES]);

/* Whether anyone could have a permission under `to` that they lack under `from`. */
bool acl_widens(struct span from, struct span to);

#endif
