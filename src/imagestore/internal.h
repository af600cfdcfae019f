/*
 * internal.h - struct imagestore, its cache of directory lookups, and helpers that build requests.
 */
#ifndef IMAGESTORE_INTERNAL_H
#define IMAGESTORE_INTERNAL_H

#include "base/error.h"
#include "imagestore/imagestore.h"

/* A directory that was looked up. */
struct cached_dir {
	fs_node parent, node;
	uint64_t inode, generation;
	char name[64]; /* empty in a free slot; longer ones are not kept */
};

#define CACHED_DIRS 4096

struct imagestore {
	struct store store;
	const struct runtime *rt;
	struct imagestore_link *link;
	struct fs_description description;
	bool defers; /* it is writing, to a volume that commits through the block log */

	/* The engine opens a directory by path many times, and each name would be a round trip. */
	struct lock *lock; /* guards `dir_cache`; held during the requests that concern it */
	struct cached_dir *dir_cache; /* CACHED_DIRS of them, by hash; NULL until they are wanted */
	struct cached_dir last_opened; /* also under `lock`; its `node` is 0 if it is unknown */
};

static inline struct imagestore *imagestore_of(struct store *store)
{
	return CONTAINER_OF(store, struct imagestore, store);
}

static inline struct fs_call call_on(enum fs_op op, store_handle node)
{
	return (struct fs_call){ .request = { .op = op, .node = (fs_node)node } };
}

static inline struct fs_call call_at(enum fs_op op, struct store_dentry dentry)
{
	struct fs_call call = call_on(op, dentry.dir);

	call.request.name = span_str(dentry.name);
	return call;
}

static inline struct fs_call call_to_remove(struct store_dentry dentry, uint32_t kind)
{
	return call_at(kind == KEEL_DIRECTORY ? FS_RMDIR : FS_UNLINK, dentry);
}

static inline struct fs_call call_to_rename(struct store_dentry from, struct store_dentry to)
{
	struct fs_call call = call_at(FS_RENAME, from);

	call.request.other = (fs_node)to.dir;
	call.request.other_name = span_str(to.name);
	call.request.how = FS_RENAME_NOREPLACE;
	return call;
}

MUST_CHECK int imagestore_submit(struct store *store, struct fs_call *calls, size_t count,
				 enum fs_run how, size_t *done, struct keel_error *err);
MUST_CHECK int imagestore_call(struct store *store, struct fs_call *call, struct keel_error *err);

/* Look up `dentry` on the server. A NULL name means the directory itself. */
MUST_CHECK int imagestore_find(struct store *store, struct store_dentry dentry,
			       struct fs_entry *out, struct keel_error *err);

/* Add a directory that has just been made to the cache. */
void imagestore_remember_dir(struct imagestore *image, struct store_dentry dentry,
			     const struct fs_entry *entry);

/* The node and identity at `dentry`, from the cache if that has them. */
MUST_CHECK int imagestore_identify(struct store *store, struct store_dentry dentry, fs_node *node,
				   struct identity *id, struct keel_error *err);

/* Drop a name from the cache, before it is renamed or removed. The caller holds the lock. */
void imagestore_forget_dir(struct imagestore *image, fs_node parent, struct span name);

/* read.c and write.c: the operations of tx/store.h. */
int imagestore_open_dir(struct store *store, store_handle dir, const char *path, store_handle *out,
			struct keel_stat *stat, struct keel_error *err);
int imagestore_open_file(struct store *store, struct store_dentry dentry, bool writable,
			 store_handle *out, struct keel_error *err);
int imagestore_stat(struct store *store, struct store_dentry dentry, struct keel_stat *out,
		    struct keel_error *err);
int imagestore_list(struct store *store, store_handle dir, store_list_fn *visit, void *context,
		    struct keel_error *err);
int imagestore_readlink(struct store *store, struct store_dentry dentry,
			char target[KEEL_TARGET_MAX + 1], struct keel_error *err);
int imagestore_get_xattrs(struct store *store, struct store_dentry dentry, struct buf *out,
			  struct keel_error *err);
int imagestore_read(struct store *store, store_handle file, uint64_t offset, void *data,
		    size_t bytes, size_t *got, struct keel_error *err);
int imagestore_next_data(struct store *store, store_handle file, uint64_t offset, uint64_t *start,
			 uint64_t *end, struct keel_error *err);

int imagestore_create(struct store *store, struct store_item *items, size_t count, size_t *done,
		      struct keel_error *err);
int imagestore_write(struct store *store, store_handle file, uint64_t offset, struct span data,
		     struct keel_error *err);
int imagestore_finish(struct store *store, struct store_item *item, uint64_t size_bytes,
		      struct keel_error *err);
int imagestore_hard_link(struct store *store, struct store_dentry from, struct store_dentry to,
			 struct keel_error *err);
int imagestore_rename(struct store *store, struct store_dentry from, struct store_dentry to,
		      enum store_rename how, struct keel_error *err);
int imagestore_remove(struct store *store, struct store_dentry dentry, uint32_t kind,
		      struct keel_error *err);
int imagestore_set_attrs(struct store *store, struct store_dentry dentry, struct identity id,
			 const struct attrs *attrs, uint32_t *lost, struct keel_error *err);

#endif
