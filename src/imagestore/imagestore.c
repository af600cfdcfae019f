/*
 * imagestore.c - opens and releases an image store, sends its requests, and implements its barrier
 * and permission checks.
 */
#include "base/entry.h"
#include "base/xattrs.h"
#include "imagestore/internal.h"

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
	return rc;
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

static int call_on_root(struct store *store, enum fs_op op, struct keel_error *err)
{
	struct fs_call call = call_on(op, store->root);

	return imagestore_call(store, &call, err);
}

static int barrier(struct store *store, enum barrier_kind kind, struct keel_error *err)
{
	return imagestore_of(store)->defers ? KEEL_OK : call_on_root(store, FS_FSYNC, err);
}

/* A journal names inodes by their numbers. Where those do not last, none may reach the disk. */
static bool defers_throughout(struct store *store)
{
	return imagestore_of(store)->defers && fs_has(&store->traits, FS_TRAIT_TRANSIENT_INODES);
}

static int begin_atomic(struct store *store, struct store_need need, struct keel_error *err)
{
	struct imagestore *image = imagestore_of(store);

	if (!image->defers)
		return KEEL_OK;
	if (image->link->make_room)
		TRY(image->link->make_room(image->link, need, err));
	return call_on_root(store, FS_DEFER_COMMIT, err);
}

/* If the server has failed, the next call says so. */
static void end_atomic(struct store *store)
{
	if (imagestore_of(store)->defers && !defers_throughout(store))
		IGNORE(call_on_root(store, FS_RESUME_COMMITS, NULL));
}

static int resume_and_commit(struct store *store, struct keel_error *err)
{
	struct fs_call calls[] = { call_on(FS_RESUME_COMMITS, store->root),
				   call_on(FS_FSYNC, store->root) };
	size_t done;

	return imagestore_submit(store, calls, ARRAY_LEN(calls), FS_RUN_ALL, &done, err);
}

/* A commit for which the volume has no room was not begun. After any other failure it may be. */
static int flush_all(struct store *store, struct keel_error *err)
{
	struct keel_error fault;
	int rc = imagestore_of(store)->defers ? resume_and_commit(store, &fault) : KEEL_OK;

	if (rc == KEEL_OK)
		return KEEL_OK;
	error_repeat(&fault, err);
	if (rc == KEEL_ENOSPC && !error_has_reason(&fault, KEEL_REASON_HOST_DISK_FULL))
		return rc;
	error_append(err, "; the change may or may not have been committed");
	error_set_reason(err, KEEL_REASON_COMMIT_UNKNOWN);
	return error_recast(err, KEEL_EUNKNOWN);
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

	return image->link->conclude ? image->link->conclude(image->link, err) : KEEL_OK;
}

static void link_release(struct imagestore_link *link)
{
	if (link->release)
		link->release(link);
}

static void release(struct store *store, bool committed)
{
	struct imagestore *image = imagestore_of(store);

	/* Unmounting ends a deferral. A volume that stays mounted must go on committing. */
	if (image->defers && !image->link->conclude)
		IGNORE(resume_and_commit(store, NULL));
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
	.begin_atomic = begin_atomic,
	.end_atomic = end_atomic,
	.flush_all = flush_all,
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
		description->read_only[0] ? KEEL_GUARANTEE_READ_ONLY : KEEL_GUARANTEE_POWER_CUT;
	image->defers = writing && !description->read_only[0] && description->defers_commits;
	return defers_throughout(store) ? call_on_root(store, FS_DEFER_COMMIT, err) : KEEL_OK;
}

struct imagestore_link *imagestore_link(struct store *store)
{
	return imagestore_of(store)->link;
}

const struct fs_description *imagestore_description(struct store *store)
{
	return &imagestore_of(store)->description;
}

int imagestore_check_writable(struct store *store, struct keel_error *err)
{
	const struct fs_description *description = imagestore_description(store);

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
	image->store.has_epoch = link->has_epoch;
	image->store.epoch = link->epoch;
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
