/*
 * read.c - the image store's lookup, stat, list and read operations, as requests to the server.
 *
 * Directory lookups go through a direct-mapped cache by (parent, name), since each miss is a round
 * trip to another process.
 */
#include "base/entry.h"
#include "base/table.h"
#include "base/text.h"
#include "imagestore/internal.h"

/* A server can make up names for ever. ext's largest directories hold about this many. */
#define MAX_LISTED ((size_t)1 << 25)

static int look_up(struct store *store, fs_node dir, struct span name, struct fs_entry *out,
		   struct keel_error *err)
{
	struct fs_call call = { .request = { name.len ? FS_LOOKUP : FS_STAT, dir, .name = name } };

	TRY(imagestore_call(store, &call, err));
	*out = call.entry;
	return KEEL_OK;
}

int imagestore_find(struct store *store, struct store_dentry dentry, struct fs_entry *out,
		    struct keel_error *err)
{
	return look_up(store, (fs_node)dentry.dir, span_str(dentry.name ? dentry.name : ""), out,
		       err);
}

static struct cached_dir *slot_of(struct imagestore *image, fs_node parent, struct span name)
{
	return &image->dir_cache[fs_name_hash(&image->store.traits, parent, name) % CACHED_DIRS];
}

void imagestore_forget_dir(struct imagestore *image, fs_node parent, struct span name)
{
	if (image->dir_cache)
		slot_of(image, parent, name)->name[0] = 0;
	image->last_opened.node = 0;
}

static struct cached_dir add_to_cache(struct imagestore *image, fs_node parent, struct span name,
				      const struct fs_entry *entry)
{
	struct cached_dir dir = { parent, entry->node, entry->stat.inode,
				  .generation = entry->stat.generation };

	if (image->dir_cache && name.len < sizeof(dir.name)) {
		mem_copy(dir.name, name.ptr, name.len);
		*slot_of(image, parent, name) = dir;
	}
	return dir;
}

void imagestore_remember_dir(struct imagestore *image, struct store_dentry dentry,
			     const struct fs_entry *entry)
{
	image->rt->lock(image->rt, image->lock);
	add_to_cache(image, (fs_node)dentry.dir, span_str(dentry.name), entry);
	image->rt->unlock(image->rt, image->lock);
}

int imagestore_identify(struct store *store, struct store_dentry dentry, fs_node *node,
			struct identity *id, struct keel_error *err)
{
	struct imagestore *image = imagestore_of(store);
	struct cached_dir last;
	struct fs_entry entry;

	image->rt->lock(image->rt, image->lock);
	last = image->last_opened;
	image->rt->unlock(image->rt, image->lock);
	if (!dentry.name && last.node && last.node == (fs_node)dentry.dir) {
		*node = last.node;
		*id = (struct identity){ last.inode, last.generation };
		return KEEL_OK;
	}
	TRY(imagestore_find(store, dentry, &entry, err));
	*node = entry.node;
	*id = identity_of(&entry.stat);
	return KEEL_OK;
}

/* Make `*at` its own subdirectory `name`. */
static int step_down(struct imagestore *image, struct cached_dir *at, struct span name,
		     struct keel_error *err)
{
	struct cached_dir *slot = slot_of(image, at->node, name);
	struct fs_entry entry;

	if (slot->parent == at->node && span_is(name, slot->name)) {
		*at = *slot;
		return KEEL_OK;
	}
	TRY(look_up(&image->store, at->node, name, &entry, err));
	if (entry.stat.kind != KEEL_DIRECTORY)
		return FAIL_PLAIN(err, KEEL_ENOTDIR);
	*at = add_to_cache(image, at->node, name, &entry);
	return KEEL_OK;
}

static int walk_down(struct imagestore *image, struct cached_dir *at, struct span path,
		     struct keel_error *err)
{
	if (!image->dir_cache)
		image->dir_cache =
			heap_array(&image->rt->heap, CACHED_DIRS, sizeof(*image->dir_cache));
	if (!image->dir_cache)
		return FAIL_MEMORY(err);
	for (struct span name; path_next(&path, &name);)
		TRY(step_down(image, at, name, err));
	return KEEL_OK;
}

int imagestore_open_dir(struct store *store, store_handle dir, const char *path, store_handle *out,
			struct keel_stat *stat, struct keel_error *err)
{
	struct imagestore *image = imagestore_of(store);
	struct cached_dir at = { .node = (fs_node)dir };
	int rc;

	image->rt->lock(image->rt, image->lock);
	rc = walk_down(image, &at, span_str(path), err);
	if (rc == KEEL_OK)
		image->last_opened = at;
	image->rt->unlock(image->rt, image->lock);
	TRY(rc);
	*out = (store_handle)at.node;
	*stat = (struct keel_stat){ KEEL_DIRECTORY, .inode = at.inode,
				    .generation = at.generation };
	return KEEL_OK;
}

int imagestore_open_file(struct store *store, struct store_dentry dentry, bool writable,
			 store_handle *out, struct keel_error *err)
{
	struct fs_entry entry;

	TRY(imagestore_find(store, dentry, &entry, err));
	*out = (store_handle)entry.node;
	return entry.stat.kind == KEEL_FILE ? KEEL_OK : FAIL_PLAIN(err, KEEL_EFILETYPE);
}

int imagestore_stat(struct store *store, struct store_dentry dentry, struct keel_stat *out,
		    struct keel_error *err)
{
	struct fs_entry entry;

	TRY(imagestore_find(store, dentry, &entry, err));
	*out = entry.stat;
	return KEEL_OK;
}

int imagestore_list(struct store *store, store_handle dir, store_list_fn *visit, void *context,
		    struct keel_error *err)
{
	CLEANUP(buf_free) struct buf items = buf_on(&imagestore_of(store)->rt->heap);
	struct fs_call call = call_on(FS_READDIR, dir);
	size_t count = 0;

	call.out = &items;
	do {
		char name[KEEL_NAME_MAX + 1];
		struct fs_item item;

		buf_reset(&items);
		TRY(imagestore_call(store, &call, err));
		for (struct span rest = buf_span(&items); fs_item_next(&rest, &item); count++) {
			text_format(name, sizeof(name), "%.*s", SPAN_ARG(item.name));
			TRY(visit(context, name, item.entry.stat.kind));
		}
		if (count > MAX_LISTED)
			return FAIL(err, KEEL_ELIMIT, "holds more than %zu entries", MAX_LISTED);
		call.request.offset = call.listing.next;
	} while (call.listing.more);
	return KEEL_OK;
}

static int fetch(struct store *store, enum fs_op op, struct store_dentry dentry, struct buf *out,
		 struct keel_error *err)
{
	struct fs_call call = { .request.op = op, .out = out };
	struct fs_entry entry;

	TRY(imagestore_find(store, dentry, &entry, err));
	if (op == FS_GET_XATTRS && entry.stat.flags & KEEL_STAT_NO_XATTRS)
		return KEEL_OK;
	call.request.node = entry.node;
	return imagestore_call(store, &call, err);
}

int imagestore_readlink(struct store *store, struct store_dentry dentry,
			char target[KEEL_TARGET_MAX + 1], struct keel_error *err)
{
	struct buf out = buf_fixed(target, KEEL_TARGET_MAX);

	TRY(fetch(store, FS_READLINK, dentry, &out, err));
	target[out.len] = 0;
	return KEEL_OK;
}

int imagestore_get_xattrs(struct store *store, struct store_dentry dentry, struct buf *out,
			  struct keel_error *err)
{
	return fetch(store, FS_GET_XATTRS, dentry, out, err);
}

int imagestore_read(struct store *store, store_handle file, uint64_t offset, void *data,
		    size_t bytes, size_t *got, struct keel_error *err)
{
	for (*got = 0; *got < bytes;) {
		struct fs_call call = call_on(FS_READ, file);

		call.request.offset = offset + *got;
		call.request.data_bytes = MIN(bytes - *got, imagestore_of(store)->link->data_bytes);
		call.into = (uint8_t *)data + *got;
		TRY(imagestore_call(store, &call, err));
		*got += call.read.bytes;
		if (call.read.bytes < call.request.data_bytes)
			break;
	}
	return KEEL_OK;
}

int imagestore_next_data(struct store *store, store_handle file, uint64_t offset, uint64_t *start,
			 uint64_t *end, struct keel_error *err)
{
	struct fs_call call = call_on(FS_NEXT_DATA, file);

	call.request.offset = offset;
	TRY(imagestore_call(store, &call, err));
	*start = call.range.start;
	*end = call.range.end;
	return KEEL_OK;
}
