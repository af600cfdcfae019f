/*
 * write.c - the image store's create, write, link, rename, remove and set_attrs operations.
 *
 * New entries go to the server in one batch. A file that fits in one request is created with its
 * data and attributes; a larger one is created, written in parts, and then given its attributes.
 */
#include "imagestore/internal.h"

/* Whether the file's data follows its creation, and its attributes that. */
static bool is_in_parts(const struct imagestore *image, const struct store_item *item)
{
	return item->kind == KEEL_FILE &&
	       (item->flags & STORE_ITEM_STREAM || item->data.len > image->link->data_bytes);
}

static struct fs_call creation(const struct imagestore *image, const struct store_item *item)
{
	struct fs_call call = call_at(FS_CREATE, item->dentry);
	struct fs_new_node *made = &call.request.made;

	*made = (struct fs_new_node){ item->kind, item->dev_major, item->dev_minor,
				      .attrs = item->attrs };
	if (item->kind == KEEL_SYMLINK) {
		made->target = item->data;
	} else if (is_in_parts(image, item)) {
		made->attrs = (struct attrs){ .mask = KEEL_ATTR_MODE, .mode = 0600 };
	} else {
		call.from = item->data.ptr;
		call.request.data_bytes = item->data.len;
	}
	return call;
}

static int complete(struct store *store, struct store_item *item, const struct fs_entry *entry,
		    struct keel_error *err)
{
	item->inode = entry->stat.inode;
	item->file = (store_handle)entry->node;
	item->lost = 0;
	if (item->kind == KEEL_DIRECTORY && entry->stat.kind == KEEL_DIRECTORY)
		imagestore_remember_dir(imagestore_of(store), item->dentry, entry);
	if (item->flags & STORE_ITEM_STREAM || !is_in_parts(imagestore_of(store), item))
		return KEEL_OK;
	TRY(imagestore_write(store, item->file, 0, item->data, err));
	return imagestore_finish(store, item, item->data.len, err);
}

static int create_all(struct store *store, struct store_item *items, struct fs_call *calls,
		      size_t count, size_t *done, struct keel_error *err)
{
	size_t created;
	int rc;

	for (size_t i = 0; i < count; i++)
		calls[i] = creation(imagestore_of(store), &items[i]);
	rc = imagestore_submit(store, calls, count, FS_RUN_ALL, &created, err);
	for (; *done < created; ++*done)
		TRY(complete(store, &items[*done], &calls[*done].entry, err));
	return rc;
}

int imagestore_create(struct store *store, struct store_item *items, size_t count, size_t *done,
		      struct keel_error *err)
{
	const struct heap *heap = &imagestore_of(store)->rt->heap;
	struct fs_call *calls = heap_array(heap, count, sizeof(*calls));
	int rc;

	*done = 0;
	rc = calls ? create_all(store, items, calls, count, done, err) : FAIL_MEMORY(err);
	heap_free(heap, calls);
	return rc;
}

int imagestore_write(struct store *store, store_handle file, uint64_t offset, struct span data,
		     struct keel_error *err)
{
	struct span part;

	while (data.len &&
	       span_take(&data, MIN(data.len, imagestore_of(store)->link->data_bytes), &part)) {
		struct fs_call call = call_on(FS_WRITE, file);

		call.request.offset = offset;
		call.request.data_bytes = part.len;
		call.from = part.ptr;
		TRY(imagestore_call(store, &call, err));
		offset += part.len;
	}
	return KEEL_OK;
}

int imagestore_finish(struct store *store, struct store_item *item, uint64_t size_bytes,
		      struct keel_error *err)
{
	struct fs_call calls[] = { call_on(FS_TRUNCATE, item->file),
				   call_on(FS_SET_ATTRS, item->file) };
	size_t done;

	calls[0].request.offset = size_bytes;
	calls[1].request.made.attrs = item->attrs;
	return imagestore_submit(store, calls, ARRAY_LEN(calls), FS_RUN_ALL, &done, err);
}

int imagestore_hard_link(struct store *store, struct store_dentry from, struct store_dentry to,
			 struct keel_error *err)
{
	struct fs_call call = call_at(FS_LINK, to);
	struct fs_entry entry;

	TRY(imagestore_find(store, from, &entry, err));
	call.request.other = entry.node;
	return imagestore_call(store, &call, err);
}

int imagestore_rename(struct store *store, struct store_dentry from, struct store_dentry to,
		      enum store_rename how, struct keel_error *err)
{
	struct fs_call call = call_to_rename(from, to);

	if (how == STORE_EXCHANGE)
		call.request.how = FS_RENAME_EXCHANGE;
	return imagestore_call(store, &call, err);
}

int imagestore_remove(struct store *store, struct store_dentry dentry, uint32_t kind,
		      struct keel_error *err)
{
	struct fs_call call = call_to_remove(dentry, kind);

	return imagestore_call(store, &call, err);
}

int imagestore_set_attrs(struct store *store, struct store_dentry dentry, struct identity id,
			 const struct attrs *attrs, uint32_t *lost, struct keel_error *err)
{
	struct fs_call call = { .request = { FS_SET_ATTRS, .made.attrs = *attrs } };
	struct identity found;

	TRY(imagestore_identify(store, dentry, &call.request.node, &found, err));
	if (!identity_equal(found, id))
		return FAIL_PLAIN(err, KEEL_ECONFLICT);
	return imagestore_call(store, &call, err);
}
