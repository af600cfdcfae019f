/* acl.h - POSIX ACLs in Linux's xattr form, as far as they bear on the mode. */
#ifndef BASE_ACL_H
#define BASE_ACL_H

#include "base/xattrs.h"

bool xattr_is_acl(const char *name);

/* The nine permission bits that go with this ACL. */
uint32_t acl_mode(struct span acl);

/* Whether it says more than a mode can. Linux stores no access ACL that does not. */
bool acl_is_extended(struct span acl);

/* Change the set's access ACL, if it has one, as chmod(2) would. */
void acl_follow_mode(struct buf *xattrs, uint32_t mode);

#endif
