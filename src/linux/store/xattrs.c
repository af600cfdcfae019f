/* xattrs.c - reading and replacing an entry's set of extended attributes. */
#include "base/xattrs.h"

#include <string.h>
#include <sys/xattr.h>

#include "linux/store/internal.h"

static int pin_read_xattrs(const struct pin *pin, struct buf *out, struct keel_error *err)
{
	const struct holder holder = pin_holder(pin);

	return holder_read(&holder, out, NULL, err);
}

int directory_get_xattrs(struct store *store, struct store_place place, struct buf *out,
			 struct keel_error *err)
{
	struct directory *ds = directory_of(store);
	CLEANUP(pin_drop) struct pin pin = PIN_NONE;

	if (place.name && ds->has_proc)
		return inode_xattrs(handle_fd(place.dir), place.name, out, NULL, err);
	TRY(pin_for_attrs(ds, place, &pin, err));
	return pin_read_xattrs(&pin, out, err);
}

/* Set `name`, or remove it if `value` is NULL. */
static int change(const struct holder *holder, const char *name, const struct keel_xattr *value,
		  uint32_t *lost, struct keel_error *err)
{
	const struct span bytes = value ? xattr_value(value) : span_of(NULL, 0);
	ssize_t result = holder_change(holder, name, value ? &bytes : NULL);

	if (result == 0 || (!value && errno == ENODATA))
		return KEEL_OK;

	if (errno == ENOENT)
		return FAIL_WITHOUT_PROC(err, "the xattr ", name);
	/* EINVAL is an ACL, capability or label that means nothing on this system. */
	if (!lost || (errno != EPERM && errno != EACCES && errno != ENOTSUP && errno != EINVAL))
		return fail_xattr(err, errno, value ? "set" : "remove", name);
	*lost |= STORE_LOST_XATTR;
	return KEEL_OK;
}

int pin_set_xattrs(const struct pin *pin, struct span set, bool fresh, uint32_t *lost,
		   struct keel_error *err)
{
	CLEANUP(buf_free) struct buf had = buf_on(HOST_HEAP);
	const struct holder holder = pin_holder(pin);
	struct keel_xattr xattr;

	if (!fresh)
		TRY(pin_read_xattrs(pin, &had, err));
	for (struct span rest = buf_span(&had); xattrs_next(&rest, &xattr);) {
		uint32_t kept = 0; /* SELinux leaves no inode without a label */

		if (!xattrs_find(set, xattr.name, NULL))
			TRY(change(&holder, xattr.name, NULL,
				   strcmp(xattr.name, XATTR_LABEL) == 0 ? &kept : lost, err));
	}

	/* The access ACL goes last, as it may take away the permission to write the others. */
	for (struct span rest = set; xattrs_next(&rest, &xattr);)
		if (strcmp(xattr.name, XATTR_ACL_ACCESS) != 0 &&
		    !xattrs_hold(buf_span(&had), &xattr))
			TRY(change(&holder, xattr.name, &xattr, lost, err));
	if (xattrs_find(set, XATTR_ACL_ACCESS, &xattr) && !xattrs_hold(buf_span(&had), &xattr))
		TRY(change(&holder, xattr.name, &xattr, lost, err));
	return KEEL_OK;
}

int pin_remove_acls(const struct pin *pin, struct keel_error *err)
{
	const struct holder holder = pin_holder(pin);

	if (pin->stat.kind == KEEL_DIRECTORY)
		TRY(change(&holder, XATTR_ACL_DEFAULT, NULL, NULL, err));
	return change(&holder, XATTR_ACL_ACCESS, NULL, NULL, err);
}

bool handle_has_default_acl(store_handle dir)
{
	const struct holder holder = { handle_fd(dir), dir & HANDLE_BLIND, .dir = handle_fd(dir) };

	return holder_query(&holder, XATTR_ACL_DEFAULT, NULL, 0) > 0;
}

/* The rules are those of xattr(7) and capabilities(7). */
static bool is_allowed(const struct directory *ds, uint32_t kind, const char *name)
{
	if (span_starts_with(span_str(name), "user."))
		return kind == KEEL_FILE || kind == KEEL_DIRECTORY;
	if (strcmp(name, XATTR_ACL_DEFAULT) == 0)
		return kind == KEEL_DIRECTORY;
	if (span_starts_with(span_str(name), "system."))
		return kind != KEEL_SYMLINK;
	if (strcmp(name, XATTR_CAPABILITY) == 0)
		return ds->caller.sets_capabilities;
	/* Where the root has a label, a policy decides, and lets owners relabel as a rule. */
	if (strcmp(name, XATTR_LABEL) == 0 && fgetxattr(ds->claim.fd, name, NULL, 0) > 0)
		return true;
	if (span_starts_with(span_str(name), "security.") ||
	    span_starts_with(span_str(name), "trusted."))
		return ds->caller.administers;
	return true;
}

/* Asking the root for an xattr shows whether the filesystem keeps that kind at all. */
bool directory_may_set_xattr(struct store *store, uint32_t kind, const char *name)
{
	const struct directory *ds = directory_of(store);

	return is_allowed(ds, kind, name) &&
	       (fgetxattr(ds->claim.fd, name, NULL, 0) >= 0 || errno != ENOTSUP);
}
