/* losses.c - drops xattrs and clamps times for cpio and zip, and counts the entries that lose any.
 */
#include "jobs/export/losses.h"

#include "base/acl.h"

enum { GROUP_SHIFT = 3, GROUP_BITS = 07 << GROUP_SHIFT };

static void count(struct loss *loss, const struct writer_traits *format, const char *path,
		  const char *outcome, const char *what)
{
	if (loss->entries++)
		return;
	error_set(&loss->warning, KEEL_EFILETYPE, "%s: a %s archive cannot hold %s", outcome,
		  format->name, what);
	error_at(&loss->warning, KEEL_EFILETYPE, path);
}

/* With an ACL, the mode's group bits are its mask, which may allow more than the group has. */
static void drop_xattrs(struct tree_entry *entry)
{
	struct keel_xattr acl;

	if (xattrs_find(entry->xattrs, XATTR_ACL_ACCESS, &acl))
		entry->stat.mode &= ~(uint32_t)GROUP_BITS | acl_owning_group(xattr_value(&acl))
								    << GROUP_SHIFT;
	entry->xattrs = (struct span){ 0 };
}

void losses_fit_entry(struct losses *losses, const struct writer_traits *format, const char *path,
		      struct tree_entry *entry)
{
	int64_t *seconds = &entry->stat.mtime.sec;

	if (!format->holds_xattrs && entry->xattrs.len) {
		count(&losses->xattrs, format, path, "xattrs left out",
		      "xattrs, ACLs or capabilities");
		drop_xattrs(entry);
	}
	if (!format->holds_any_time && (*seconds < 0 || *seconds > UINT32_MAX)) {
		count(&losses->times, format, path, "time changed",
		      "one before 1970 or after February 2106");
		*seconds = *seconds < 0 ? 0 : UINT32_MAX;
	}
}

static void report(struct loss *loss, keel_warning_fn *warn, void *context)
{
	if (loss->entries > 1)
		error_append(&loss->warning, "; the same goes for %ju more",
			     (uintmax_t)(loss->entries - 1));
	if (loss->entries)
		warn(context, &loss->warning);
}

void losses_report(struct losses *losses, keel_warning_fn *warn, void *context)
{
	report(&losses->xattrs, warn, context);
	report(&losses->times, warn, context);
}
