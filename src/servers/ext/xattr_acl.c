/*
 * xattr_acl.c - converts a POSIX ACL between ext's on-disk form and the form that getxattr(2)
 * returns.
 *
 * Both are a version, then entries of u16 tag, u16 permissions and u32 id. On the disk the
 * version is 1, not 2, and an entry that names nobody has no id.
 */
#include "servers/ext/xattr.h"

#include "base/acl.h"

enum { DISK_VERSION = 1, USER_VERSION = 2 };

static bool has_id(unsigned tag)
{
	return tag == ACL_TAG_USER || tag == ACL_TAG_GROUP;
}

static bool is_tag(unsigned tag)
{
	return is_power_of_two(tag) && tag <= ACL_TAG_OTHER;
}

bool ext_acl_from_disk(struct span acl, struct buf *out)
{
	struct cursor in = { .rest = acl };

	if (cursor_u32(&in) != DISK_VERSION)
		return false;
	buf_u32(out, USER_VERSION);
	while (in.rest.len) {
		uint16_t tag = cursor_u16(&in);

		if (!is_tag(tag))
			return false;
		buf_u16(out, tag);
		buf_u16(out, cursor_u16(&in));
		buf_u32(out, has_id(tag) ? cursor_u32(&in) : UINT32_MAX);
	}
	return !in.overrun;
}

/* It accepts what Linux would. */
bool ext_acl_to_disk(struct span acl, struct buf *out)
{
	struct cursor in = { .rest = acl };
	unsigned seen = 0, last = 0, needed = ACL_TAG_OWNER | ACL_TAG_OWNING_GROUP | ACL_TAG_OTHER;

	if (cursor_u32(&in) != USER_VERSION)
		return false;
	buf_u32(out, DISK_VERSION);
	while (in.rest.len) {
		uint16_t tag = cursor_u16(&in), permissions = cursor_u16(&in);
		uint32_t id = cursor_u32(&in);

		if (!is_tag(tag) || permissions > 7 || tag < last || (tag == last && !has_id(tag)))
			return false;
		seen |= last = tag;
		buf_u16(out, tag);
		buf_u16(out, permissions);
		if (has_id(tag)) {
			buf_u32(out, id);
			needed |= ACL_TAG_MASK;
		}
	}
	return !in.overrun && (seen & needed) == needed;
}
