/* stat.c - the calls that describe entries. Callbacks run after the lock is released. */
#include "base/entry.h"
#include "base/sort.h"
#include "base/xattrs.h"
#include "tx/stage/lookup.h"
#include "tx/stage/tx.h"
#include "tx/workspace/walk.h"

static int stat_path(struct keel_tx *tx, const char *path, struct keel_stat *out,
		     struct keel_error *err)
{
	struct subject subject;

	TRY(subject_at(&subject, &tx->view, path, err));
	*out = subject.stat;
	return KEEL_OK;
}

int keel_tx_stat(struct keel_tx *tx, const char *path, struct keel_stat *out,
		 struct keel_error *err)
{
	TRY(tx_enter(tx, err));
	return tx_leave(tx, stat_path(tx, path, out, err), path, err);
}

/* Only names are gathered. Each is described when its turn comes, to keep memory small. */
struct roll {
	struct node *dir;
	struct buf listing;
	VEC(const char *) names;
};

static void roll_free(struct roll *roll)
{
	VEC_FREE(roll->listing.heap, &roll->names);
	buf_free(&roll->listing);
}

static int by_name(const void *a, const void *b)
{
	return str_compare(*(const char *const *)a, *(const char *const *)b);
}

static int roll_fill(struct roll *roll, struct view *view, const char *path, struct keel_error *err)
{
	const struct heap *heap = view->site->heap;
	const char *name;

	TRY(view_node(view, path, &roll->dir, err));
	TRY(node_check_enterable(roll->dir, err));
	if (!(roll->dir->flags & NODE_STAGED))
		TRY(listing_read(view->site, roll->dir->folder->dir, &roll->listing, err));

	for (struct span rest = buf_span(&roll->listing); (name = listing_next(&rest, NULL));)
		if (!name_is_private(span_str(name)) &&
		    !view_known(view, roll->dir, span_str(name)) &&
		    !VEC_PUSH(heap, &roll->names, name))
			return FAIL_MEMORY(err);
	for (const struct dentry *dentry = roll->dir->folder->dentries; dentry;
	     dentry = dentry->sibling)
		if (dentry->now && !VEC_PUSH(heap, &roll->names, dentry->name))
			return FAIL_MEMORY(err);
	return KEEL_OK;
}

static int check_visit(int rc, const char *path, struct keel_error *err)
{
	return rc < 0 ? error_at(err, FAIL_PLAIN(err, rc), path) : KEEL_OK;
}

int keel_tx_list(struct keel_tx *tx, const char *path, keel_entry_fn *visit, void *context,
		 struct keel_error *err)
{
	CLEANUP(roll_free) struct roll roll = { .listing = buf_on(tx->site.heap) };

	TRY(tx_enter(tx, err));
	TRY(tx_leave(tx, roll_fill(&roll, &tx->view, path, err), path, err));
	sort(roll.names.at, roll.names.count, sizeof(*roll.names.at), by_name);

	for (size_t i = 0; i < roll.names.count; i++) {
		const char *name = roll.names.at[i];
		struct subject subject;
		int rc;

		TRY(tx_enter(tx, err));
		rc = tx_leave(tx, subject_in(&subject, &tx->view, roll.dir, span_str(name), err),
			      name, err);
		if (rc == KEEL_ENOENT)
			continue;
		if (rc < 0) {
			error_under(err, span_str(path));
			return rc;
		}
		TRY(check_visit(visit(context, name, &subject.stat), path, err));
	}
	return KEEL_OK;
}

int keel_tx_xattrs(struct keel_tx *tx, const char *path, keel_xattr_fn *visit, void *context,
		   struct keel_error *err)
{
	CLEANUP(buf_free) struct buf set = buf_on(tx->site.heap);
	struct keel_xattr xattr;

	TRY(tx_enter(tx, err));
	TRY(tx_leave(tx, subject_xattrs_at(&tx->view, path, &set, err), path, err));
	for (struct span rest = buf_span(&set); xattrs_next(&rest, &xattr);)
		TRY(check_visit(visit(context, &xattr), path, err));
	return KEEL_OK;
}

static int target_of_path(struct keel_tx *tx, const char *path, char *target,
			  struct keel_error *err)
{
	struct subject subject;

	TRY(subject_at(&subject, &tx->view, path, err));
	TRY(subject_check_readable(&subject, KEEL_SYMLINK, err));
	return STORE(&tx->site, readlink, subject.dentry, target, err);
}

int keel_tx_readlink(struct keel_tx *tx, const char *path, char target[KEEL_TARGET_MAX + 1],
		     struct keel_error *err)
{
	TRY(tx_enter(tx, err));
	return tx_leave(tx, target_of_path(tx, path, target, err), path, err);
}
