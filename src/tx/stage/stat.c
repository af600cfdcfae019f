/*
 * stat.c - keel_tx_stat(), _list(), _xattrs() and _readlink(), as seen through the view.
 *
 * The caller's callbacks run with the transaction's lock released.
 */
#include "base/entry.h"
#include "base/sort.h"
#include "base/xattrs.h"
#include "tx/stage/lookup.h"
#include "tx/stage/tx.h"
#include "tx/workspace/dir_walk.h"

static int stat_path(struct keel_tx *tx, const char *path, struct keel_stat *out,
		     struct keel_error *err)
{
	struct lookup lookup;

	TRY(lookup_path(&lookup, &tx->view, path, err));
	*out = lookup.stat;
	return KEEL_OK;
}

int keel_tx_stat(struct keel_tx *tx, const char *path, struct keel_stat *out,
		 struct keel_error *err)
{
	TRY(tx_enter(tx, err));
	return tx_leave(tx, stat_path(tx, path, out, err), path, err);
}

/* Only names are gathered. Each is looked up just before its callback, to keep memory small. */
struct dir_names {
	struct node *dir;
	struct buf listing;
	VEC(const char *) names;
};

static void dir_names_free(struct dir_names *dir_names)
{
	VEC_FREE(dir_names->listing.heap, &dir_names->names);
	buf_free(&dir_names->listing);
}

static int by_name(const void *a, const void *b)
{
	return str_compare(*(const char *const *)a, *(const char *const *)b);
}

static int dir_names_fill(struct dir_names *dir_names, struct view *view, const char *path,
			  struct keel_error *err)
{
	const struct heap *heap = view->root->heap;
	const char *name;

	TRY(view_node(view, path, &dir_names->dir, err));
	TRY(node_check_enterable(dir_names->dir, err));
	if (!(dir_names->dir->flags & NODE_STAGED))
		TRY(listing_read(view->root, dir_names->dir->as_dir->dir, &dir_names->listing,
				 err));

	for (struct span rest = buf_span(&dir_names->listing); (name = listing_next(&rest, NULL));)
		if (!name_is_private(span_str(name)) &&
		    !view_known(view, dir_names->dir, span_str(name)) &&
		    !VEC_PUSH(heap, &dir_names->names, name))
			return FAIL_MEMORY(err);
	for (const struct dentry *dentry = dir_names->dir->as_dir->dentries; dentry;
	     dentry = dentry->sibling)
		if (dentry->now && !VEC_PUSH(heap, &dir_names->names, dentry->name))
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
	CLEANUP(dir_names_free) struct dir_names dir_names = { .listing = buf_on(tx->root.heap) };

	TRY(tx_enter(tx, err));
	TRY(tx_leave(tx, dir_names_fill(&dir_names, &tx->view, path, err), path, err));
	sort(dir_names.names.at, dir_names.names.count, sizeof(*dir_names.names.at), by_name);

	for (size_t i = 0; i < dir_names.names.count; i++) {
		const char *name = dir_names.names.at[i];
		struct lookup lookup;
		int rc;

		TRY(tx_enter(tx, err));
		rc = tx_leave(tx,
			      lookup_name(&lookup, &tx->view, dir_names.dir, span_str(name), err),
			      name, err);
		if (rc == KEEL_ENOENT)
			continue;
		if (rc < 0) {
			error_under(err, span_str(path));
			return rc;
		}
		TRY(check_visit(visit(context, name, &lookup.stat), path, err));
	}
	return KEEL_OK;
}

int keel_tx_xattrs(struct keel_tx *tx, const char *path, keel_xattr_fn *visit, void *context,
		   struct keel_error *err)
{
	CLEANUP(buf_free) struct buf set = buf_on(tx->root.heap);
	struct keel_xattr xattr;

	TRY(tx_enter(tx, err));
	TRY(tx_leave(tx, lookup_path_xattrs(&tx->view, path, &set, err), path, err));
	for (struct span rest = buf_span(&set); xattrs_next(&rest, &xattr);)
		TRY(check_visit(visit(context, &xattr), path, err));
	return KEEL_OK;
}

static int target_of_path(struct keel_tx *tx, const char *path, char *target,
			  struct keel_error *err)
{
	struct lookup lookup;

	TRY(lookup_path(&lookup, &tx->view, path, err));
	TRY(lookup_check_readable(&lookup, KEEL_SYMLINK, err));
	return STORE(&tx->root, readlink, lookup.dentry, target, err);
}

int keel_tx_readlink(struct keel_tx *tx, const char *path, char target[KEEL_TARGET_MAX + 1],
		     struct keel_error *err)
{
	TRY(tx_enter(tx, err));
	return tx_leave(tx, target_of_path(tx, path, target, err), path, err);
}
