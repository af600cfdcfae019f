/* intrusion.c - the part of a survey that looks inside new directories, and at attributes. */
#include "tx/intrusion.h"

#include "base/acl.h"
#include "base/entry.h"
#include "tx/descent.h"

/* The plan's entry that has a stop at this name in `dir`, or NULL. `dir` may be NULL too. */
static const struct entry *claimant(const struct plan *plan, const struct entry *dir,
				    const char *name)
{
	uint32_t index;
	size_t at;

	if (!dir)
		return NULL;
	index = (uint32_t)(dir - plan->entries.at);
	at = plan_seek_stop(plan, index, name);
	if (at == plan->stops.count || plan->stops.at[at]->dir != index ||
	    str_compare(plan->stops.at[at]->name, name) != 0)
		return NULL;
	return &plan->entries.at[plan_claim(plan, at).entry];
}

static int check_member(struct run *run, struct descent *walk, struct keel_error *err)
{
	const struct entry *entry = claimant(run->plan, walk->tag, walk->name);
	struct keel_stat stat;

	if (walk->leaving || (entry && entry->role != ROLE_FIXED))
		return KEEL_OK;
	TRY(dir_stat(run->site, walk->dir, walk->name, &stat, err));
	if (!plan_has_mark(run->plan, plan_mark(walk->dir->id.inode, walk->name, stat.inode)))
		return FAIL(err, KEEL_ERECOVER,
			    "someone else put this in a new directory, which rolling back would "
			    "delete; move it away, then run `keel recover`");
	if (stat.kind != KEEL_DIRECTORY)
		return KEEL_OK;
	return descent_enter(walk, identity_of(&stat), entry, err);
}

static int check_subtree(struct run *run, const struct entry *top, struct keel_error *err)
{
	CLEANUP(descent_end)
	struct descent walk =
		descent_at(run->site, run_dir(run, top->stops[1]), top->stops[1].name);
	int rc = descent_enter(&walk, top->id, top, err);

	while (rc == KEEL_OK && descent_next(&walk))
		rc = check_member(run, &walk, err);
	return dir_blame(walk.dir, walk.name, rc, err);
}

int intrusion_check_subtrees(struct run *run, struct keel_error *err)
{
	for (size_t i = ENTRY_FIRST; i < run->plan->entries.count; i++) {
		const struct entry *entry = &run->plan->entries.at[i];

		if (entry->role == ROLE_ATTACH && run->entries[i].dir && run->entries[i].at)
			TRY(check_subtree(run, entry, err));
	}
	return KEEL_OK;
}

/* Half-way through a change, the owner may have more access, and set-id bits may be gone. */
static bool mode_is_ours(const struct record *record, const struct keel_stat *stat)
{
	uint32_t extra =
		stat->kind == KEEL_DIRECTORY ? MODE_OWNER_ALL : MODE_OWNER_READ | MODE_OWNER_WRITE;
	const uint32_t modes[] = { record->before.mode, record->after.mode };

	if (stat->mode & ~(modes[0] | modes[1] | 0777))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(modes); i++)
		if (((modes[i] | (stat->mode & extra)) & 0777) == (stat->mode & 0777))
			return true;
	return false;
}

/* An ACL is rewritten by chmod, and a capability is dropped by chown. */
static bool xattrs_are_ours(const struct record *record, struct span now)
{
	struct span before = record->before.xattrs, after = record->after.xattrs;
	struct keel_xattr xattr;

	for (struct span rest = now; xattrs_next(&rest, &xattr);)
		if (!xattr_is_acl(xattr.name) && !xattrs_hold(before, &xattr) &&
		    !xattrs_hold(after, &xattr))
			return false;
	for (struct span rest = before; xattrs_next(&rest, &xattr);)
		if (xattrs_find(after, xattr.name, NULL) && !xattrs_find(now, xattr.name, NULL) &&
		    str_compare(xattr.name, XATTR_CAPABILITY) != 0)
			return false;
	return true;
}

/* Times are not judged: a filesystem may round them, and any write changes them. */
static int check_record(struct run *run, const struct record *record, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(run->site->heap);
	const struct attrs *before = &record->before, *after = &record->after;
	struct store_place place;
	struct keel_stat stat;
	int rc;

	TRY(run_place(run, record->entry, &place, err));
	TRY(STORE(run->site, stat, place, &stat, err));
	if ((after->mask & KEEL_ATTR_UID && stat.uid != before->uid && stat.uid != after->uid) ||
	    (after->mask & KEEL_ATTR_GID && stat.gid != before->gid && stat.gid != after->gid) ||
	    (after->mask & KEEL_ATTR_MODE && !mode_is_ours(record, &stat)))
		return FAIL(err, KEEL_ERECOVER,
			    "someone else changed its owner or mode during the transaction; "
			    "set them back to %u:%u and %03o, then run `keel recover`",
			    before->uid, before->gid, before->mode);
	if (!(after->mask & KEEL_ATTR_XATTRS))
		return KEEL_OK;

	/* The new mode may be one that hides them from us. */
	rc = STORE(run->site, get_xattrs, place, &xattrs, err);
	if (rc == KEEL_OK && !xattrs_are_ours(record, buf_span(&xattrs)))
		return FAIL(err, KEEL_ERECOVER,
			    "someone else changed its xattrs during the transaction; "
			    "undo that, then run `keel recover`");
	return rc == KEEL_EACCES ? KEEL_OK : rc;
}

int intrusion_check_attrs(struct run *run, struct keel_error *err)
{
	for (size_t i = 0; i < run->plan->records.count; i++) {
		const struct record *record = &run->plan->records.at[i];

		if (record_needs_restoring(run, record))
			TRY(run_blame(run, record->entry, check_record(run, record, err), err));
	}
	return KEEL_OK;
}
