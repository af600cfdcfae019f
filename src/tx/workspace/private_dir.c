/*
 * private_dir.c - creates, checks and removes ROOT/.keel, and reads and writes keel's files in it.
 *
 * Directories there get mode 700 and files 600. The root's mtime is put back after .keel is made or
 * removed.
 */
#include "tx/workspace/private_dir.h"

#include "base/entry.h"
#include "tx/engine.h"
#include "tx/workspace/dir_walk.h"

static int check_ours(const struct store *store, const struct keel_stat *stat,
		      struct keel_error *err)
{
	if (stat->kind != KEEL_DIRECTORY || stat->flags & KEEL_STAT_MOUNT)
		return FAIL(err, KEEL_ERECOVER,
			    "keel needs this name, and did not make what is there; move it away");
	if (!store_owns(store, stat))
		return FAIL_REASON(err, KEEL_ERECOVER, KEEL_REASON_OTHER_OWNER,
				   "belongs to user %u, and may hold a pending transaction",
				   stat->uid);
	return KEEL_OK;
}

int private_dir_open_any_mode(struct tx_root *root, struct keel_stat *out, struct keel_error *err)
{
	int rc = dir_identify(root, &root->dir, PRIVATE_NAME, out, err);

	dircache_close(&root->dirs, &root->private_dir);
	if (rc == KEEL_OK)
		rc = check_ours(root->store, out, err);
	/* DIRCACHE-1 ties every later use to the directory that was checked. */
	if (rc == KEEL_OK)
		root->private_dir.id = identity_of(out);
	return dir_error_path(&root->private_dir, NULL, rc, err);
}

int private_dir_open(struct tx_root *root, struct keel_error *err)
{
	struct keel_stat stat;

	TRY(private_dir_open_any_mode(root, &stat, err));
	if (!(stat.mode & 077) || fs_lacks_permissions(&root->store->traits))
		return KEEL_OK;
	return dir_error_path(
		&root->private_dir, NULL,
		FAIL_REASON(err, KEEL_ERECOVER, KEEL_REASON_NEEDS_FORCED_RECOVERY,
			    "has mode %03o, not 700, so keel does not trust what is in it",
			    stat.mode),
		err);
}

static struct attrs owner_only_attrs(uint32_t kind)
{
	return (struct attrs){ KEEL_ATTR_MODE, .mode = kind == KEEL_DIRECTORY ? 0700 : 0600 };
}

int private_dir_fix_mode(struct tx_root *root, struct dir *dir, const char *name,
			 struct keel_error *err)
{
	struct store_dentry dentry;
	struct keel_stat stat;
	struct attrs attrs;
	uint32_t lacking;
	int rc;

	if (root->store->privileged)
		return KEEL_OK;
	TRY(dir_store_dentry(root, dir, name, &dentry, err));
	rc = STORE(root, stat, dentry, &stat, err);
	if (rc < 0)
		return rc == KEEL_ENOENT ? KEEL_OK : dir_error_path(dir, name, rc, err);

	attrs = owner_only_attrs(stat.kind);
	lacking = store_owns(root->store, &stat) ? attrs.mode & ~stat.mode : 0;
	if (lacking && !tx_root_is_dry(root))
		rc = STORE(root, set_attrs, dentry, identity_of(&stat), &attrs, NULL, err);
	else if (lacking & ~(uint32_t)MODE_OWNER_WRITE)
		rc = FAIL_REASON(err, KEEL_EACCES, KEEL_REASON_WORKSPACE_MODE,
				 "cannot be read until a recovery has set its mode");
	return dir_error_path(dir, name, rc, err);
}

/* Make or remove the private directory. The root gets its time back, if it is ours to give. */
static int create_or_remove(struct tx_root *root, bool create, struct keel_error *err)
{
	const struct store_dentry self = { root->store->root, NULL };
	struct attrs attrs = { .mask = KEEL_ATTR_MTIME };
	struct keel_stat stat;

	TRY(STORE(root, stat, self, &stat, err));
	TRY(create ? private_dir_mkdir(root, &root->private_dir, err)
		   : dir_remove(root, &root->dir, PRIVATE_NAME, KEEL_DIRECTORY, err));
	attrs.mtime = stat.mtime;
	IGNORE(STORE(root, set_attrs, self, root->dir.id, &attrs, NULL, NULL));
	return KEEL_OK;
}

static int fail_to_create(struct tx_root *root, int rc, struct keel_error *err)
{
	error_prefix(err, "cannot create keel's working directory");
	if (rc == KEEL_EACCES)
		error_append(err, "; run as a user who may write to the directory that holds "
				  "all of the changes");
	return dir_error_path(&root->private_dir, NULL, rc, err);
}

int private_dir_check_possible(struct tx_root *root, struct keel_error *err)
{
	const struct store_dentry self = { root->store->root, NULL };
	struct keel_stat stat;
	int rc;

	TRY(STORE(root, stat, self, &stat, err));
	/* In an append-only root it could be made, but never removed. */
	if (stat.flags & STAT_LOCKED)
		rc = FAIL(err, KEEL_EPERM, "the root %s", locked_reason(stat.flags));
	else
		rc = STORE(root, check_writable, self, err);
	return rc < 0 ? fail_to_create(root, rc, err) : KEEL_OK;
}

int private_dir_create(struct tx_root *root, struct keel_error *err)
{
	int rc = create_or_remove(root, true, err);

	if (rc == KEEL_OK || rc == KEEL_EEXIST)
		return private_dir_open(root, err);
	return fail_to_create(root, rc, err);
}

void private_dir_warn_left_behind(struct tx_root *root, struct keel_error *warning)
{
	error_prefix(warning, "could not be deleted");
	tx_root_warn(root, warning);
}

void private_dir_remove(struct tx_root *root)
{
	struct keel_error warning;
	int rc;

	dircache_close(&root->dirs, &root->private_dir);
	rc = create_or_remove(root, false, &warning);
	if (rc == KEEL_OK || rc == KEEL_ENOENT || rc == KEEL_ENOTEMPTY)
		return;
	dir_name_in_error(&root->private_dir, NULL, &warning);
	private_dir_warn_left_behind(root, &warning);
}

int private_dir_check_nested(struct tx_root *root, struct dir *dir, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf listing = buf_on(root->heap);
	struct dir nested = { .parent = dir, .name = PRIVATE_NAME };
	struct keel_stat stat;
	struct span rest;
	const char *name;
	bool pending;
	int rc = dir_stat(root, dir, PRIVATE_NAME, &stat, err);

	if (rc == KEEL_ENOENT || rc == KEEL_EACCES)
		return KEEL_OK;
	TRY(rc);
	/* Another user's is not believed, or anyone could block us by planting one. */
	if (stat.kind != KEEL_DIRECTORY || (!store_owns(root->store, &stat) && stat.uid != 0))
		return KEEL_OK;

	rc = listing_read(root, &nested, &listing, err);
	dircache_close(&root->dirs, &nested);
	pending = rc == KEEL_EACCES;
	if (!pending)
		TRY(rc);
	for (rest = buf_span(&listing); (name = listing_next(&rest, NULL));)
		pending |= span_starts_with(span_str(name), PENDING_PREFIX);
	if (!pending)
		return KEEL_OK;
	rc = FAIL_REASON(err, KEEL_EPENDING, KEEL_REASON_PENDING, "has a pending transaction");
	return dir_error_path(dir, NULL, rc, err);
}

static int create_item(struct tx_root *root, struct dir *parent, const char *name,
		       struct store_item *item, struct keel_error *err)
{
	size_t done;

	item->attrs = owner_only_attrs(item->kind);
	if (item->kind == KEEL_DIRECTORY && root->inherits_group) {
		item->attrs.mask |= KEEL_ATTR_GID;
		item->attrs.mode |= MODE_SETGID;
		item->attrs.gid = root->inherited_gid;
		item->flags |= STORE_ITEM_LENIENT; /* only an entry that needs it may fail for it */
	}
	TRY(dir_store_dentry(root, parent, name, &item->dentry, err));
	return STORE(root, create, item, 1, &done, err);
}

int private_dir_mkdir(struct tx_root *root, struct dir *dir, struct keel_error *err)
{
	struct store_item item = { .kind = KEEL_DIRECTORY };

	TRY(create_item(root, dir->parent, dir->name, &item, err));
	dir->id = (struct identity){ .inode = item.inode };
	return KEEL_OK;
}

int private_file_write(struct tx_root *root, struct dir *dir, const char *name, struct span data,
		       uint32_t flags, struct keel_error *err)
{
	struct store_item item = { .kind = KEEL_FILE, .flags = flags, .data = data };

	return create_item(root, dir, name, &item, err);
}

int private_file_open(struct private_file *stream, struct tx_root *root, struct dir *dir,
		      const char *name, struct keel_error *err)
{
	*stream = (struct private_file){
		.root = root,
		.item = { .kind = KEEL_FILE,
			  .flags = STORE_ITEM_STREAM,
			  .domain = root->journal_domain },
	};
	return create_item(root, dir, name, &stream->item, err);
}

int private_file_append(void *context, struct span data, struct keel_error *err)
{
	struct private_file *stream = context;

	TRY(STORE(stream->root, write, stream->item.file, stream->size_bytes, data, err));
	stream->size_bytes += data.len;
	return KEEL_OK;
}

int private_file_close(struct private_file *stream, int rc, struct keel_error *err)
{
	if (rc == KEEL_OK)
		return STORE(stream->root, finish, &stream->item, stream->size_bytes, err);
	STORE(stream->root, close, stream->item.file);
	return rc;
}

int private_file_read(struct tx_root *root, struct dir *dir, const char *name, struct buf *out,
		      struct keel_error *err)
{
	struct store_dentry dentry;
	struct keel_stat stat;
	store_handle file;
	int rc;

	TRY(dir_store_dentry(root, dir, name, &dentry, err));
	TRY(STORE(root, stat, dentry, &stat, err));
	if (stat.kind != KEEL_FILE)
		return FAIL(err, KEEL_ERECOVER, "is a %s, not a file", keel_kind_name(stat.kind));
	if (!stat.size_bytes)
		return KEEL_OK;
	if (stat.size_bytes > SIZE_MAX / 2 || !buf_extend(out, (size_t)stat.size_bytes))
		return FAIL_MEMORY(err);

	TRY(STORE(root, open_file, dentry, false, &file, err));
	rc = STORE(root, read, file, 0, out->ptr, out->len, &out->len, err);
	STORE(root, close, file);
	return rc;
}
