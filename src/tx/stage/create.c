/*
 * create.c - the calls that make new entries: keel_tx_put(), _write(), _mkdir(), _symlink() and
 * _mknod(), and the streaming keel_writer.
 *
 * Each checks its arguments, works out the attributes (new_attrs.h) and queues the entry in a
 * batch. Writing over a file makes a new inode with the old one's attributes.
 */
#include "base/entry.h"
#include "tx/engine.h"
#include "tx/stage/batch.h"

struct keel_writer {
	struct keel_tx *tx;
	struct node *node; /* NULL in a dry run */
	struct store_item item;
	struct arena xattrs;
	uint64_t unwritten_bytes; /* all that a dry run has been given; under the lock */
};

static int check_put(const struct keel_put *put, struct keel_error *err)
{
	struct span data = span_of(put->data, put->data_bytes);

	if (!kind_is_valid(put->kind))
		return FAIL(err, KEEL_EINVAL, "%u is no kind of entry", put->kind);
	if (put->kind == KEEL_SYMLINK && data.len > KEEL_TARGET_MAX)
		return FAIL(err, KEEL_ENAMETOOLONG, "a symlink's target has at most %d bytes",
			    KEEL_TARGET_MAX);
	if (put->kind == KEEL_SYMLINK && (!data.len || span_find(data, 0) < data.len))
		return FAIL(err, KEEL_EINVAL, "a symlink's target may not be empty or hold a NUL");
	if (put->kind != KEEL_SYMLINK && put->kind != KEEL_FILE && data.len)
		return FAIL(err, KEEL_EINVAL, "a %s has no contents", keel_kind_name(put->kind));
	return KEEL_OK;
}

static int refuse_symlink(const struct lookup *old, struct keel_error *err)
{
	char target[KEEL_TARGET_MAX + 1] = "elsewhere";

	if (old->stored)
		TRY(STORE(old->view->root, readlink, old->dentry, target, err));
	return FAIL(err, KEEL_EFILETYPE,
		    "is a symlink to %s; write to its target, or remove it first", target);
}

static int replacement_attrs(struct new_attrs *new_attrs, struct view *view, struct node *node,
			     const struct keel_put *put, struct keel_error *err)
{
	struct lookup old;
	int rc;

	if (put->kind != KEEL_FILE)
		return FAIL_PLAIN(err, KEEL_EEXIST);
	if (node->as_dir)
		return FAIL_PLAIN(err, KEEL_EISDIR);
	TRY(node_check_usable(node, err));
	TRY(lookup_node(&old, view, node, err));
	if (node->kind == KEEL_SYMLINK)
		return refuse_symlink(&old, err);
	if (node->kind != KEEL_FILE)
		return FAIL(err, KEEL_EFILETYPE, "is a %s, not a file; remove it first",
			    keel_kind_name(node->kind));

	/* Xattrs that we cannot read are no loss if the caller gives the new ones. */
	rc = new_attrs_copy(new_attrs, &old, true, err);
	if (rc == KEEL_EACCES && attrs_replace_xattrs(&put->attrs))
		return new_attrs_copy(new_attrs, &old, false, err);
	return rc;
}

static int add_put(struct batch *batch, const struct keel_put *put, uint32_t flags,
		   struct keel_error *err)
{
	struct view *view = &batch->tx->view;
	CLEANUP(new_attrs_free) struct new_attrs new_attrs = new_attrs_on(view->root->heap);
	struct dentry *dentry;

	TRY(check_put(put, err));
	TRY(view_resolve(view, put->path, &dentry, err));
	if (batch->maker)
		TRY(batch->maker->check(view, dentry, err));
	if (dentry->now)
		TRY(replacement_attrs(&new_attrs, view, dentry->now, put, err));
	else
		TRY(new_attrs_inherit(&new_attrs, view, dentry, put, err));
	TRY(new_attrs_apply(&new_attrs, view->root->store, &put->attrs, err));
	return batch_add(batch, dentry, put, &new_attrs, flags, err);
}

/* Create as many as one batch holds, and count them in `*taken`. */
static int put_some(struct keel_tx *tx, struct batch_maker *maker, const struct keel_put *entries,
		    size_t count, size_t *taken, struct keel_error *err)
{
	CLEANUP(batch_free) struct batch batch;
	int refusal = KEEL_OK;

	batch_init(&batch, tx);
	batch.maker = maker;
	TRY(tx_enter(tx, err));
	for (*taken = 0; *taken < count && !batch_is_full(&batch); ++*taken) {
		refusal = add_put(&batch, &entries[*taken], 0, err);
		if (refusal < 0)
			break;
	}
	/*
	 * The refusal may be only because it depends on a queued entry, so it is tried again as the
	 * first of the next batch.
	 */
	if (batch.count && !tx->spoiled.code)
		return tx_leave(tx, batch_create(&batch, err), "", err);
	return tx_leave(tx, refusal, refusal < 0 ? entries[*taken].path : "", err);
}

int tx_put_with(struct keel_tx *tx, struct batch_maker *maker, const struct keel_put *entries,
		size_t count, size_t *done, struct keel_error *err)
{
	size_t taken = 0;

	for (*done = 0; *done < count; *done += taken)
		TRY(put_some(tx, maker, entries + *done, count - *done, &taken, err));
	return KEEL_OK;
}

int keel_tx_put(struct keel_tx *tx, const struct keel_put *entries, size_t count,
		struct keel_error *err)
{
	size_t done;

	return tx_put_with(tx, NULL, entries, count, &done, err);
}

static struct keel_put put_of(const char *path, uint32_t kind, struct span data,
			      const struct keel_attrs *attrs)
{
	struct keel_put put = { path, kind, .data = data.ptr, .data_bytes = data.len };

	if (attrs)
		put.attrs = *attrs;
	return put;
}

int keel_tx_write(struct keel_tx *tx, const char *path, const void *data, size_t bytes,
		  const struct keel_attrs *attrs, struct keel_error *err)
{
	struct keel_put put = put_of(path, KEEL_FILE, span_of(data, bytes), attrs);

	return keel_tx_put(tx, &put, 1, err);
}

int keel_tx_mkdir(struct keel_tx *tx, const char *path, const struct keel_attrs *attrs,
		  struct keel_error *err)
{
	struct keel_put put = put_of(path, KEEL_DIRECTORY, span_of(NULL, 0), attrs);

	return keel_tx_put(tx, &put, 1, err);
}

int keel_tx_symlink(struct keel_tx *tx, const char *path, const char *target,
		    const struct keel_attrs *attrs, struct keel_error *err)
{
	struct keel_put put = put_of(path, KEEL_SYMLINK, span_str(target), attrs);

	return keel_tx_put(tx, &put, 1, err);
}

int keel_tx_mknod(struct keel_tx *tx, const char *path, uint32_t kind, uint32_t dev_major,
		  uint32_t dev_minor, const struct keel_attrs *attrs, struct keel_error *err)
{
	struct keel_put put = put_of(path, kind, span_of(NULL, 0), attrs);

	if (kind != KEEL_FIFO && kind != KEEL_SOCKET && !kind_is_device(kind))
		return error_at(err, FAIL(err, KEEL_EINVAL, "a node is a FIFO, socket or device"),
				path);
	put.dev_major = dev_major;
	put.dev_minor = dev_minor;
	return keel_tx_put(tx, &put, 1, err);
}

static int start_writer(struct keel_writer *writer, const struct keel_put *put,
			struct keel_error *err)
{
	CLEANUP(batch_free) struct batch batch;

	batch_init(&batch, writer->tx);
	TRY(add_put(&batch, put, STORE_ITEM_STREAM, err));
	if (!batch.count)
		return KEEL_OK;
	TRY(batch_create(&batch, err));
	writer->node = batch.nodes[0];
	writer->item = batch.items[0];
	writer->xattrs = batch.xattrs;
	batch.xattrs = arena_on(batch.xattrs.heap);
	return KEEL_OK;
}

static void writer_free(struct keel_writer *writer)
{
	arena_free(&writer->xattrs);
	heap_free(writer->tx->root.heap, writer);
}

int keel_tx_open_writer(struct keel_tx *tx, const char *path, const struct keel_attrs *attrs,
			struct keel_writer **out, struct keel_error *err)
{
	struct keel_put put = put_of(path, KEEL_FILE, span_of(NULL, 0), attrs);
	struct keel_writer *writer;
	int rc;

	*out = NULL;
	TRY(tx_enter(tx, err));
	writer = HEAP_NEW(tx->root.heap, struct keel_writer);
	if (!writer)
		return tx_leave(tx, FAIL_MEMORY(err), path, err);
	writer->tx = tx;
	rc = start_writer(writer, &put, err);
	if (rc < 0)
		writer_free(writer);
	else
		*out = writer;
	return tx_leave(tx, rc, path, err);
}

int keel_writer_write(struct keel_writer *writer, uint64_t offset, const void *data, size_t bytes,
		      struct keel_error *err)
{
	struct keel_tx *tx = writer->tx;
	int rc;

	if (!writer->node) {
		tx_lock(tx);
		writer->unwritten_bytes += bytes;
		tx_unlock(tx);
		return KEEL_OK;
	}
	rc = fs_check_size(&tx->root.store->traits, add_saturating(offset, bytes), err);
	if (rc == KEEL_OK)
		rc = STORE(&tx->root, write, writer->item.file, offset, span_of(data, bytes), err);
	if (rc < 0) {
		tx_lock(tx);
		tx_set_spoiled(tx, node_error_path(writer->node, rc, err), err);
		tx_unlock(tx);
	}
	return rc;
}

uint64_t tx_writer_data_bytes(const struct keel_writer *writer, uint64_t size_bytes)
{
	return writer->node ? size_bytes : writer->unwritten_bytes;
}

/* The file is closed. A failure in `rc` spoils the transaction. */
static int writer_end(struct keel_writer *writer, int rc, struct keel_error *err)
{
	struct keel_tx *tx = writer->tx;

	tx_lock(tx);
	if (writer->node) {
		tx->writer_count--;
		writer->node->flags &= (uint16_t)~NODE_BUSY;
		tx_count_losses(tx, writer->item.lost);
		node_error_path(writer->node, rc, err);
	}
	if (rc < 0)
		tx_set_spoiled(tx, rc, err);
	tx_unlock(tx);
	writer_free(writer);
	return rc;
}

int keel_writer_finish(struct keel_writer *writer, uint64_t size_bytes, struct keel_error *err)
{
	struct tx_root *root = &writer->tx->root;
	int rc = fs_check_size(&root->store->traits, size_bytes, err);

	if (writer->node && rc < 0)
		STORE(root, close, writer->item.file);
	else if (writer->node)
		rc = STORE(root, finish, &writer->item, size_bytes, err);
	return writer_end(writer, rc, err);
}

void keel_writer_abandon(struct keel_writer *writer)
{
	struct keel_error err;

	if (!writer)
		return;
	if (writer->node)
		STORE(&writer->tx->root, close, writer->item.file);
	writer_end(writer, FAIL(&err, KEEL_ECANCELED, "was abandoned before its end"), &err);
}
