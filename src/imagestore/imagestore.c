/*
 * imagestore.c - opens and releases an image store, sends its requests, and implements its barrier
 * and permission checks.
 */
#include "base/entry.h"
#include "base/xattrs.h"
#include "imagestore/internal.h"

/* Without a journal, a server that dies may leave metadata half written. */
static int check_server_death(const struct imagestore *image, int rc, struct keel_error *err)
{
	if (rc != KEEL_ESERVER || !image->writing || image->description.journaled)
		return rc;
	error_append(err, "; the volume has no journal, so it now needs e2fsck");
	return error_recast(err, KEEL_EUNKNOWN);
}

int imagestore_submit(struct store *store, struct fs_call *calls, size_t count, enum fs_run how,
		      size_t *done, struct keel_error *err)
{
	struct imagestore *image = imagestore_of(store);
	bool forgets = false;
	int rc;

	for (size_t i = 0; i < count; i++) {
		const struct fs_request *request = &calls[i].request;

		if (request->op != FS_RENAME && request->op != FS_RMDIR)
			continue;
		if (!forgets)
			image->rt->lock(image->rt, image->lock);
		forgets = true;
		imagestore_forget_dir(image, request->node, request->name);
		if (request->op == FS_RENAME)
			imagestore_forget_dir(image, request->other, request->other_name);
	}
	*done = 0;
	rc = image->link->submit(image->link, calls, count, how, done, err);
	if (forgets)
		image->rt->unlock(image->rt, image->lock);
	return check_server_death(image, rc, err);
}

int imagestore_call(struct store *store, struct fs_call *call, struct keel_error *err)
{
	size_t done;

	return imagestore_submit(store, call, 1, FS_RUN_ALL, &done, err);
}

static void close_nothing(struct store *store, store_handle handle)
{
}

static int flush_nothing(struct store *store, store_handle dir, struct keel_error *err)
{
	return KEEL_OK;
}

static int accept_dentry(struct store *store, struct store_dentry dentry, struct keel_error *err)
{
	return KEEL_OK;
}

static int barrier(struct store *store, enum barrier_kind kind, struct keel_error *err)
{
	struct fs_call call = call_on(FS_FSYNC, store->root);

	return imagestore_call(store, &call, err);
}

static void forget_nothing(struct store *store)
{
}

static bool may(struct store *store, enum store_right right, uint32_t id)
{
	if (right == STORE_MAY_OWN || right == STORE_MAY_GROUP)
		return fs_has(&store->traits, FS_TRAIT_OWNERS);
	return right != STORE_MAY_SETGID || fs_has(&store->traits, FS_TRAIT_MODES);
}

/* What Linux would show once it mounts the volume. */
static bool may_set_xattr(struct store *store, uint32_t kind, const char *name)
{
	struct span text = span_str(name);

	if (str_compare(name, XATTR_ACL_DEFAULT) == 0)
		return fs_has(&store->traits, FS_TRAIT_ACLS) && kind == KEEL_DIRECTORY;
	if (str_compare(name, XATTR_ACL_ACCESS) == 0)
		return fs_has(&store->traits, FS_TRAIT_ACLS) && kind != KEEL_SYMLINK;
	if (!fs_has(&store->traits, FS_TRAIT_XATTRS))
		return false;
	if (span_starts_with(text, "user."))
		return kind == KEEL_FILE || kind == KEEL_DIRECTORY;
	return span_starts_with(text, "trusted.") || span_starts_with(text, "security.");
}

static int space(struct store *store, uint64_t *free_bytes, struct keel_error *err)
{
	struct fs_call call = call_on(FS_STATFS, store->root);

	TRY(imagestore_call(store, &call, err));
	*free_bytes = call.usage.free_bytes;
	return KEEL_OK;
}

static int usage(struct store *store, struct store_usage *out, struct keel_error *err)
{
	struct fs_call call = call_on(FS_STATFS, store->root);

	TRY(imagestore_call(store, &call, err));
	*out = (struct store_usage){ call.usage.block_bytes, call.usage.free_bytes,
				     call.usage.free_inodes };
	return KEEL_OK;
}

static int conclude(struct store *store, struct keel_error *err)
{
	struct imagestore *image = imagestore_of(store);

	if (!image->link->conclude)
		return KEEL_OK;
	return check_server_death(image, image->link->conclude(image->link, err), err);
}

static void link_release(struct imagestore_link *link)
{
	if (link->release)
		link->release(link);
}

static void release(struct store *store, bool committed)
{
	struct imagestore *image = imagestore_of(store);

	link_release(image->link);
	if (image->lock)
		image->rt->lock_free(image->rt, image->lock);
	heap_free(&image->rt->heap, image->dir_cache);
	heap_free(&image->rt->heap, image);
}

/* The protocol has no birth time. A ctime stands in, but a commit changes those of directories. */
static bool get_birth(struct store *store, struct store_dentry dentry, struct keel_time *out)
{
	struct keel_stat stat;

	if (imagestore_stat(store, dentry, &stat, NULL) < 0 || stat.kind == KEEL_DIRECTORY)
		return false;
	*out = stat.ctime;
	return true;
}

static const struct store_ops imagestore_ops = {
	.open_dir = imagestore_open_dir,
	.open_file = imagestore_open_file,
	.close = close_nothing,
	.stat = imagestore_stat,
	.identify = imagestore_stat,
	.get_birth = get_birth,
	.get_long_name = imagestore_get_long_name,
	.list = imagestore_list,
	.readlink = imagestore_readlink,
	.get_xattrs = imagestore_get_xattrs,
	.read = imagestore_read,
	.next_data = imagestore_next_data,
	.create = imagestore_create,
	.write = imagestore_write,
	.finish = imagestore_finish,
	.link = imagestore_hard_link,
	.rename = imagestore_rename,
	.remove = imagestore_remove,
	.set_attrs = imagestore_set_attrs,
	.flush_dir = flush_nothing,
	.flush_entry = accept_dentry,
	.barrier = barrier,
	.forget = forget_nothing,
	.may = may,
	.may_set_xattr = may_set_xattr,
	.check_writable = accept_dentry,
	.space = space,
	.usage = usage,
	.conclude = conclude,
	.release = release,
};

static int read_description(struct imagestore *image, bool writing, struct keel_error *err)
{
	const struct fs_description *description = &image->description;
	struct store *store = &image->store;
	struct fs_call call = call_on(FS_DESCRIBE, store->root);

	call.description = &image->description;
	TRY(imagestore_call(store, &call, err));
	store->filesystem = description->format;
	store->traits = description->traits;
	store->guarantee =
		description->journaled ? KEEL_GUARANTEE_POWER_CUT : KEEL_GUARANTEE_ERRORS;
	if (description->read_only[0])
		store->guarantee = KEEL_GUARANTEE_READ_ONLY;
	image->writing = writing && !description->read_only[0];
	return KEEL_OK;
}

int imagestore_check_writable(struct store *store, struct keel_error *err)
{
	const struct fs_description *description = &imagestore_of(store)->description;

	if (!description->read_only[0])
		return KEEL_OK;
	error_set(err, KEEL_EROFS, "%s: %s", keel_status_text(KEEL_EROFS), description->read_only);
	if (description->packer[0]) {
		error_append_reason(err, KEEL_REASON_READ_ONLY_FORMAT,
				    "; unpack it to a directory, change that, and pack it");
		error_append(err, " with %s", description->packer);
	}
	return KEEL_EROFS;
}

/* What an entry takes in a directory of ext. */
enum { LEAST_NAME_BYTES = 12 };

int imagestore_open(const struct runtime *rt, struct imagestore_link *link, bool writing,
		    struct store **out, struct keel_error *err)
{
	struct imagestore *image = HEAP_NEW(&rt->heap, struct imagestore);
	int rc;

	if (!image) {
		link_release(link);
		return FAIL_MEMORY(err);
	}
	image->store = (struct store){ .ops = &imagestore_ops, .umask = 022, .privileged = true };
	image->store.root = (store_handle)link->root;
	image->store.most_names = link->volume_bytes / LEAST_NAME_BYTES;
	image->rt = rt;
	image->link = link;
	image->lock = rt->lock_new(rt);
	rc = image->lock ? read_description(image, writing, err) : FAIL_MEMORY(err);
	if (rc < 0)
		release(&image->store, false);
	else
		*out = &image->store;
	return rc;
}
