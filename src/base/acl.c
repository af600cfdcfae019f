/*
 * acl.c - reads, edits and compares POSIX ACLs in their xattr form: a u32 version, then entries of
 * u16 tag, u16 permissions and u32 id.
 */
#include "base/acl.h"

#include "base/bytes.h"
#include "base/error.h"

enum { HEAD_BYTES = 4, ENTRY_BYTES = 8, PERMISSIONS_AT = 2, ID_AT = 4, VERSION = 2 };

bool xattr_is_acl(const char *name)
{
	return str_compare(name, XATTR_ACL_ACCESS) == 0 ||
	       str_compare(name, XATTR_ACL_DEFAULT) == 0;
}

bool acl_is_valid(struct span acl)
{
	const uint32_t needed = ACL_TAG_OWNER | ACL_TAG_OWNING_GROUP | ACL_TAG_OTHER;
	const uint32_t named = ACL_TAG_USER | ACL_TAG_GROUP;
	uint32_t seen = 0, previous = 0;

	if (acl.len % ENTRY_BYTES != HEAD_BYTES || load_le32(acl.ptr) != VERSION)
		return false;
	for (size_t at = HEAD_BYTES; at < acl.len; at += ENTRY_BYTES) {
		uint32_t tag = load_le16(acl.ptr + at);

		if (!is_power_of_two(tag) || tag > ACL_TAG_OTHER || tag < previous ||
		    tag & seen & ~named || load_le16(acl.ptr + at + PERMISSIONS_AT) > 7)
			return false;
		seen |= tag;
		previous = tag;
	}
	return (seen & needed) == needed && (!(seen & named) || seen & ACL_TAG_MASK);
}

/* The offset of the permissions of the entry with this tag, or 0. */
static size_t find_tag(struct span acl, uint16_t tag)
{
	for (size_t at = HEAD_BYTES; at + ENTRY_BYTES <= acl.len; at += ENTRY_BYTES)
		if (load_le16(acl.ptr + at) == tag)
			return at + PERMISSIONS_AT;
	return 0;
}

bool acl_is_extended(struct span acl)
{
	return find_tag(acl, ACL_TAG_MASK) != 0;
}

/* The same, for the entry that mirrors the mode's octal digit `digit`. */
static size_t find_digit(struct span acl, unsigned digit)
{
	const uint16_t tags[] = { ACL_TAG_OTHER,
				  acl_is_extended(acl) ? ACL_TAG_MASK : ACL_TAG_OWNING_GROUP,
				  ACL_TAG_OWNER };

	return find_tag(acl, tags[digit]);
}

uint32_t acl_mode(struct span acl)
{
	uint32_t mode = 0;

	for (unsigned digit = 0; digit < 3; digit++) {
		size_t at = find_digit(acl, digit);

		if (at)
			mode |= (acl.ptr[at] & 7U) << 3 * digit;
	}
	return mode;
}

int acl_update_mode(struct span xattrs, uint32_t kind, uint32_t *mode, struct keel_error *err)
{
	struct keel_xattr acl;

	if (kind != KEEL_DIRECTORY && xattrs_find(xattrs, XATTR_ACL_DEFAULT, NULL))
		return FAIL(err, KEEL_EINVAL, "only a directory can have a default ACL");
	if (xattrs_find(xattrs, XATTR_ACL_ACCESS, &acl))
		*mode = (*mode & ~0777U) | acl_mode(xattr_value(&acl));
	return KEEL_OK;
}

void acl_chmod(struct buf *xattrs, uint32_t mode)
{
	struct keel_xattr acl;

	if (!xattrs_find(buf_span(xattrs), XATTR_ACL_ACCESS, &acl))
		return;
	for (unsigned digit = 0; digit < 3; digit++) {
		size_t start = (size_t)((const uint8_t *)acl.value - xattrs->ptr);
		size_t at = find_digit(xattr_value(&acl), digit);

		if (at)
			xattrs->ptr[start + at] = mode >> 3 * digit & 7;
	}
}

int acl_inherit(const struct inherited *from, uint32_t kind, uint32_t umask, struct attrs *attrs,
		struct buf *xattrs, struct keel_error *err)
{
	struct keel_xattr found;
	struct span acl;

	if (from->setgid) {
		attrs->gid = from->gid;
		attrs->mode |= kind == KEEL_DIRECTORY ? MODE_SETGID : 0;
	}
	if (kind == KEEL_SYMLINK)
		return KEEL_OK;
	if (!xattrs_find(from->xattrs, XATTR_ACL_DEFAULT, &found)) {
		attrs->mode &= ~umask;
		return KEEL_OK;
	}

	acl = xattr_value(&found);
	attrs->mode &= acl_mode(acl) | ~0777U;
	if (acl_is_extended(acl))
		TRY(xattrs_add(xattrs, span_str(XATTR_ACL_ACCESS), acl, err));
	if (kind == KEEL_DIRECTORY)
		TRY(xattrs_add(xattrs, span_str(XATTR_ACL_DEFAULT), acl, err));
	acl_chmod(xattrs, attrs->mode);
	return KEEL_OK;
}

/* What the entry at `at` really grants. The mask bounds all but the owner's and the others'. */
static uint32_t granted(struct span acl, size_t at, uint32_t mask)
{
	uint16_t tag = load_le16(acl.ptr + at);
	uint32_t permissions = acl.ptr[at + PERMISSIONS_AT] & 7U;

	return tag == ACL_TAG_OWNER || tag == ACL_TAG_OTHER ? permissions : permissions & mask;
}

static uint32_t mask_of(struct span acl)
{
	return acl_is_extended(acl) ? acl_mode(acl) >> 3 & 7 : 7;
}

uint32_t acl_owning_group(struct span acl)
{
	size_t at = find_tag(acl, ACL_TAG_OWNING_GROUP);

	return at ? granted(acl, at - PERMISSIONS_AT, mask_of(acl)) : 0;
}

struct span acl_of_mode(uint32_t mode, uint8_t storage[ACL_MINIMAL_BYTES])
{
	static const uint16_t tags[] = { ACL_TAG_OWNER, ACL_TAG_OWNING_GROUP, ACL_TAG_OTHER };
	struct buf acl = buf_fixed(storage, ACL_MINIMAL_BYTES);

	buf_u32(&acl, VERSION);
	for (unsigned i = 0; i < ARRAY_LEN(tags); i++) {
		buf_u16(&acl, tags[i]);
		buf_u16(&acl, mode >> 3 * (2 - i) & 7);
		buf_u32(&acl, UINT32_MAX);
	}
	return buf_span(&acl);
}

/* A position in one of the two ACLs that acl_widens() compares. */
struct acl_iter {
	struct span acl;
	size_t at;
	uint32_t mask;
	uint32_t least, most; /* bounds on what a user without an entry gets */
};

static struct acl_iter acl_iter_of(struct span acl)
{
	struct acl_iter iter = { acl, HEAD_BYTES, mask_of(acl), .least = 7 };

	for (size_t at = HEAD_BYTES; at + ENTRY_BYTES <= acl.len; at += ENTRY_BYTES) {
		if (!(load_le16(acl.ptr + at) &
		      (ACL_TAG_OWNING_GROUP | ACL_TAG_GROUP | ACL_TAG_OTHER)))
			continue;
		iter.least &= granted(acl, at, iter.mask);
		iter.most |= granted(acl, at, iter.mask);
	}
	return iter;
}

/* Whom the next entry is for, as a number that ascends through an ACL. UINT64_MAX at its end. */
static uint64_t next_grantee(struct acl_iter *iter)
{
	for (; iter->at + ENTRY_BYTES <= iter->acl.len; iter->at += ENTRY_BYTES) {
		const uint8_t *entry = iter->acl.ptr + iter->at;
		uint64_t tag = load_le16(entry);

		if (tag == ACL_TAG_USER || tag == ACL_TAG_GROUP)
			return tag << 32 | load_le32(entry + ID_AT);
		if (tag != ACL_TAG_MASK)
			return tag << 32;
	}
	return UINT64_MAX;
}

static uint32_t take_grant(struct acl_iter *iter)
{
	iter->at += ENTRY_BYTES;
	return granted(iter->acl, iter->at - ENTRY_BYTES, iter->mask);
}

bool acl_widens(struct span from, struct span to)
{
	struct acl_iter old = acl_iter_of(from), new = acl_iter_of(to);

	for (;;) {
		uint64_t old_grantee = next_grantee(&old), new_grantee = next_grantee(&new);
		uint32_t had, gets;

		if (old_grantee == UINT64_MAX && new_grantee == UINT64_MAX)
			return false;
		had = old_grantee <= new_grantee ? take_grant(&old) : old.least;
		gets = new_grantee <= old_grantee ? take_grant(&new) : new.most;
		if (gets & ~had)
			return true;
	}
}
