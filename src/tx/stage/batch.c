/*
 * batch.c - turns each new entry into a node of the view and a struct store_item, and passes the
 * items to the store's create().
 */
#include "tx/stage/batch.h"

#include "base/entry.h"
#include "tx/stage/mtime.h"
#include "tx/stage/quota_crypt.h"

void batch_init(struct batch *batch, struct keel_tx *tx)
{
	batch->tx = tx;
	batch->maker = NULL;
	batch->xattrs = arena_on(tx->root.heap);
	batch->count = batch->dir_count = 0;
}

static void close_dirs(struct batch *batch)
{
	while (batch->dir_count)
		STORE(&batch->tx->root, close, batch->dirs[--batch->dir_count].handle);
}

void batch_free(struct batch *batch)
{
	close_dirs(batch);
	arena_free(&batch->xattrs);
}

static int open_dir(struct batch *batch, const struct node *dir, store_handle *out,
		    struct keel_error *err)
{
	size_t i = 0;

	while (i < batch->dir_count && batch->dirs[i].node != dir)
		i++;
	if (i == batch->dir_count) {
		TRY(dircache_open(&batch->tx->root.dirs, dir->as_dir->dir, &batch->dirs[i].handle,
				  err));
		batch->dirs[batch->dir_count++].node = dir;
	}
	*out = batch->dirs[i].handle;
	return KEEL_OK;
}

/*
 * For a directory with the root's group, which we are not in. Any chmod() would clear its setgid
 * bit, so it is created with its final mode if it can be.
 */
static struct attrs root_group_dir_attrs(const struct tx_root *root, const struct attrs *pending)
{
	bool at_once = (pending->mode & MODE_OWNER_ALL) == MODE_OWNER_ALL &&
		       !(pending->mode & (root->store->umask | MODE_SETUID));

	return (struct attrs){ KEEL_ATTR_MODE | KEEL_ATTR_GID,
			       (at_once ? pending->mode : MODE_OWNER_ALL) | MODE_SETGID,
			       .gid = pending->gid };
}

/* A directory keeps our uid and mode 700 until the commit, as its entries are yet to come. */
static int queue(struct batch *batch, struct node *node, const struct keel_put *put,
		 const struct attrs *attrs, const struct store_domain *domain, uint32_t flags,
		 struct keel_error *err)
{
	struct store_item *item = &batch->items[batch->count];

	*item = (struct store_item){
		.dentry.name = node->home->name,
		.kind = put->kind,
		.flags = flags,
		.dev_major = put->dev_major,
		.dev_minor = put->dev_minor,
		.data = span_of(put->data, put->data_bytes),
		.attrs = { .mask = KEEL_ATTR_MODE, .mode = MODE_OWNER_ALL },
	};
	if (quota_crypt_must_be_set(node->home->parent, domain))
		item->domain = domain;
	if (tx_has_flag(batch->tx, KEEL_TX_SKIP_FORBIDDEN))
		item->flags |= STORE_ITEM_LENIENT;
	if (!node->as_dir) {
		item->attrs.mask = 0;
		TRY(attrs_merge(&item->attrs, attrs, attrs->mask, &batch->xattrs, err));
	} else if (tx_root_passes_on_group(&batch->tx->root, attrs->gid)) {
		item->attrs = root_group_dir_attrs(&batch->tx->root, attrs);
	}
	TRY(open_dir(batch, node->home->parent, &item->dentry.dir, err));
	node->flags |= NODE_BUSY;
	batch->nodes[batch->count++] = node;
	return KEEL_OK;
}

static int stage(struct batch *batch, struct dentry *dentry, const struct keel_put *put,
		 const struct attrs *attrs, const struct store_domain *domain, uint32_t flags,
		 struct keel_error *err)
{
	struct view *view = &batch->tx->view;
	bool dry = tx_has_flag(batch->tx, KEEL_TX_DRY_RUN);
	struct node *node;

	TRY(view_stage(view, dentry, put->kind, &node, err));
	view_put(node, dentry);
	if (node->as_dir)
		node->as_dir->domain = domain;
	if (node->as_dir || dry) {
		node->pending = ARENA_NEW(&view->arena, struct attrs);
		if (!node->pending)
			return FAIL_MEMORY(err);
		TRY(attrs_merge(node->pending, attrs, ATTR_ALL, &view->arena, err));
		node->pending->mask = attrs->mask;
	}
	return dry ? KEEL_OK : queue(batch, node, put, attrs, domain, flags, err);
}

static int check_can_hold(const struct fs_traits *traits, const struct dentry *dentry,
			  const struct keel_put *put, struct keel_error *err)
{
	TRY(fs_check_kind(traits, put->kind, err));
	TRY(fs_check_name(traits, span_str(dentry->name), err));
	return fs_check_size(traits, put->data_bytes, err);
}

int batch_add(struct batch *batch, struct dentry *dentry, const struct keel_put *put,
	      struct new_attrs *new_attrs, uint32_t flags, struct keel_error *err)
{
	struct keel_tx *tx = batch->tx;
	const struct attrs ours = { .uid = tx->root.store->uid, .gid = tx->root.store->gid };
	struct attrs *attrs = &new_attrs->attrs;
	const struct store_domain *domain;

	TRY(error_at(err, check_can_hold(&tx->root.store->traits, dentry, put, err), put->path));
	if (kind_is_device(put->kind) && !STORE(&tx->root, may, STORE_MAY_MKNOD, 0)) {
		if (!tx_has_flag(tx, KEEL_TX_SKIP_FORBIDDEN))
			return tx_defer_if_unwritable(
				tx, FAIL(err, KEEL_EPERM, "it takes privilege to create a device"),
				put->path, err);
		tx_count_losses(tx, STORE_LOST_DEVICE);
		return KEEL_OK;
	}
	TRY(tx_defer_if_unwritable(tx,
				   new_attrs_restrict_created(new_attrs, tx, dentry->parent, err),
				   put->path, err));
	if (put->attrs.mask & KEEL_ATTR_MTIME)
		TRY(mtime_restrict(tx, NULL, &attrs->mtime, err));
	attrs->mask = (attrs_differences(attrs, &ours) & (ATTR_OWNER | KEEL_ATTR_XATTRS)) |
		      (put->attrs.mask & KEEL_ATTR_MTIME) |
		      (put->kind == KEEL_SYMLINK ? 0U : KEEL_ATTR_MODE);

	TRY(tx_begin_change(tx, err));
	TRY(quota_crypt_for_new_entry(&tx->view, dentry->parent, &domain, err));
	return tx_spoil(tx, stage(batch, dentry, put, attrs, domain, flags, err), put->path, err);
}

static void created(struct keel_tx *tx, struct node *node, const struct store_item *item)
{
	if (item->flags & STORE_ITEM_STREAM)
		tx->writer_count++;
	else
		node->flags &= (uint16_t)~NODE_BUSY;
	if (item->lost & STORE_LOST_DEVICE) {
		view_put(node, NULL);
		node->home->was = NULL;
	}
	if (!(item->flags & STORE_ITEM_STREAM))
		tx_count_losses(tx, item->lost);

	node->inode = item->inode;
	if (node->as_dir)
		node->as_dir->dir->id = node_id(node);
}

int batch_create(struct batch *batch, struct keel_error *err)
{
	struct keel_tx *tx = batch->tx;
	size_t count = batch->count, done = 0;
	int rc;

	if (!count)
		return KEEL_OK;
	tx_unlock(tx);
	rc = batch->maker ? batch->maker->create(batch->maker, batch->items, count, &done, err)
			  : STORE(&tx->root, create, batch->items, count, &done, err);
	close_dirs(batch);
	tx_lock(tx);

	batch->count = 0;
	for (size_t i = 0; i < done; i++)
		created(tx, batch->nodes[i], &batch->items[i]);
	if (rc < 0)
		tx_set_spoiled(tx, node_error_path(batch->nodes[MIN(done, count - 1)], rc, err),
			       err);
	return rc;
}
