/*
 * read_many.c - keel_tx_get(), which reads many files in one call.
 *
 * Files that the view has no dentry for are opened, identified and read in parallel. Any file that
 * this leaves unread, for whatever reason, goes to keel_tx_read(), which also produces the error.
 */
#include "base/entry.h"
#include "tx/stage/dos_names.h"
#include "tx/stage/readset.h"
#include "tx/stage/tx.h"

#define UNREAD SIZE_MAX

struct fetch {
	struct view *view;
	struct keel_get *files;
};

/* The directory on the store that holds a file, unless the view knows that file. */
static struct node *parent_of_unknown(const struct fetch *fetch, size_t index, struct span *name)
{
	struct node *parent;

	if (view_parent(fetch->view, fetch->files[index].path, &parent, name, NULL) < 0 ||
	    !name->len || name->ptr[name->len] || parent->flags & NODE_STAGED)
		return NULL;
	return view_known(fetch->view, parent, *name) ? NULL : parent;
}

static void locate_file(void *context, struct parallel_task *task)
{
	struct span name;
	const struct node *parent = parent_of_unknown(context, task->index, &name);

	if (parent)
		task->targets[0] =
			(struct dir_dentry){ parent->as_dir->dir, (const char *)name.ptr };
}

static int read_file(void *context, struct parallel_task *task, struct keel_error *err)
{
	const struct fetch *fetch = context;
	const struct keel_get *get = &fetch->files[task->index];
	struct tx_root *root = fetch->view->root;
	store_handle file;
	int rc;

	TRY(STORE(root, open_file, task->dentries[0], false, &file, err));
	rc = STORE(root, identify, (struct store_dentry){ file, NULL }, &task->stats[0], err);
	if (rc == KEEL_OK)
		rc = STORE(root, read, file, 0, get->data, get->bytes, &task->bytes, err);
	STORE(root, close, file);
	return rc;
}

/* A file that is named twice is in the view by the second time, and is read again later. */
static int keep_file(void *context, const struct parallel_task *task, struct keel_error *err)
{
	const struct fetch *fetch = context;
	struct span name;
	struct node *parent = parent_of_unknown(fetch, task->index, &name), *node;

	if (!parent)
		return KEEL_OK;
	TRY(view_add_known(fetch->view, parent, name, &task->stats[0], &node, err));
	TRY(readset_add(fetch->view, node, &task->stats[0], err));
	fetch->files[task->index].got = task->bytes;
	return KEEL_OK;
}

static int fetch_unknown(struct view *view, struct keel_get *files, size_t count)
{
	static const struct parallel_ops ops = { true, locate_file, read_file,
						 .finish = keep_file };
	size_t reached = 0;
	struct node *parent;
	struct span name;

	if (view_has_dos_names(view))
		return KEEL_OK; /* DOS-1: a name must not reach the view as it was typed */
	/* Resolve the parents first, so that locate_file() need not call the store. */
	while (reached < count && view_parent(view, files[reached].path, &parent, &name, NULL) == 0)
		reached++;
	return parallel_run(view->root, &ops, &(struct fetch){ view, files }, 0, reached, NULL);
}

int keel_tx_get(struct keel_tx *tx, struct keel_get *files, size_t count, struct keel_error *err)
{
	int rc;

	for (size_t i = 0; i < count; i++)
		files[i].got = UNREAD;
	TRY(tx_enter(tx, err));
	rc = fetch_unknown(&tx->view, files, count);
	tx_unlock(tx);
	if (rc == KEEL_ECANCELED)
		return FAIL_PLAIN(err, rc);

	for (struct keel_get *get = files; get < files + count; get++)
		if (get->got == UNREAD)
			TRY(keel_tx_read(tx, get->path, 0, get->data, get->bytes, &get->got, err));
	return KEEL_OK;
}
