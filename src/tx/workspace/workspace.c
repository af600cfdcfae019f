/* workspace.c - making, trusting, renaming and deleting what is in the private directory. */
#include "tx/workspace/workspace.h"

#include "base/acl.h"
#include "base/entry.h"
#include "base/text.h"
#include "tx/engine.h"
#include "tx/workspace/rmtree.h"
#include "tx/workspace/walk.h"

enum { ID_DIGITS = 16 };

const char journal_names[JOURNAL_NAMES][16] = {
	[JOURNAL_NEW] = "journal.new",
	[JOURNAL_PREPARED] = "journal",
	[JOURNAL_UNDO] = "journal.undo",
};

static const char prefixes[][8] = {
	[WORKSPACE_OPEN] = PENDING_PREFIX,
	[WORKSPACE_DONE] = "done-",
	[WORKSPACE_UNDONE] = "undone-",
	[WORKSPACE_PROBE] = "probe-",
};

static int check_ours(const struct store *store, const struct keel_stat *stat,
		      struct keel_error *err)
{
	if (stat->kind != KEEL_DIRECTORY || stat->flags & KEEL_STAT_MOUNT)
		return FAIL(err, KEEL_ERECOVER,
			    "keel needs this name, and did not make what is there; move it away");
	if (!store_owns(store, stat))
		return FAIL(err, KEEL_ERECOVER,
			    "belongs to user %u, and may hold a pending transaction; "
			    "run `keel recover` as that user",
			    stat->uid);
	return KEEL_OK;
}

int private_open_any_mode(struct tx_root *site, struct keel_stat *out, struct keel_error *err)
{
	int rc = dir_identify(site, &site->root, PRIVATE_NAME, out, err);

	dir_drop(site, &site->private);
	if (rc == KEEL_OK)
		rc = check_ours(site->store, out, err);
	/* ROOT-1 ties every later use to the directory that was checked. */
	if (rc == KEEL_OK)
		site->private.id = identity_of(out);
	return dir_error_path(&site->private, NULL, rc, err);
}

int private_open(struct tx_root *site, struct keel_error *err)
{
	struct keel_stat stat;

	TRY(private_open_any_mode(site, &stat, err));
	if (!(stat.mode & 077))
		return KEEL_OK;
	return dir_error_path(
		&site->private, NULL,
		FAIL(err, KEEL_ERECOVER,
		     "has mode %03o, not 700, so keel does not trust what is in it" FORCE_ADVICE,
		     stat.mode),
		err);
}

static struct attrs private_attrs(uint32_t kind)
{
	return (struct attrs){ KEEL_ATTR_MODE, .mode = kind == KEEL_DIRECTORY ? 0700 : 0600 };
}

int private_reclaim(struct tx_root *site, struct dir *dir, const char *name, struct keel_error *err)
{
	struct store_dentry dentry;
	struct keel_stat stat;
	struct attrs attrs;
	uint32_t lacking;
	int rc;

	if (site->store->privileged)
		return KEEL_OK;
	TRY(dir_place(site, dir, name, &dentry, err));
	rc = STORE(site, stat, dentry, &stat, err);
	if (rc < 0)
		return rc == KEEL_ENOENT ? KEEL_OK : dir_error_path(dir, name, rc, err);

	attrs = private_attrs(stat.kind);
	lacking = store_owns(site->store, &stat) ? attrs.mode & ~stat.mode : 0;
	if (lacking && !tx_root_is_dry(site))
		rc = STORE(site, set_attrs, dentry, identity_of(&stat), &attrs, NULL, err);
	else if (lacking & ~(uint32_t)MODE_OWNER_WRITE)
		rc = FAIL(err, KEEL_EACCES, "cannot be read until `keel recover` has set its mode");
	return dir_error_path(dir, name, rc, err);
}

/* Make or remove the private directory. The root gets its time back, if it is ours to give. */
static int private_toggle(struct tx_root *site, bool create, struct keel_error *err)
{
	const struct store_dentry root = { site->store->root, NULL };
	struct attrs attrs = { .mask = KEEL_ATTR_MTIME };
	struct keel_stat stat;

	TRY(STORE(site, stat, root, &stat, err));
	TRY(create ? private_mkdir(site, &site->private, err)
		   : dir_remove(site, &site->root, PRIVATE_NAME, KEEL_DIRECTORY, err));
	attrs.mtime = stat.mtime;
	IGNORE(STORE(site, set_attrs, root, site->root.id, &attrs, NULL, NULL));
	return KEEL_OK;
}

static int fail_to_create(struct tx_root *site, int rc, struct keel_error *err)
{
	error_prefix(err, "cannot create keel's working directory");
	if (rc == KEEL_EACCES)
		error_append(err, "; run as a user who may write to the directory that holds "
				  "all of the changes");
	return dir_error_path(&site->private, NULL, rc, err);
}

int private_check_possible(struct tx_root *site, struct keel_error *err)
{
	const struct store_dentry root = { site->store->root, NULL };
	struct keel_stat stat;
	int rc;

	TRY(STORE(site, stat, root, &stat, err));
	/* In an append-only root it could be made, but never removed. */
	if (stat.flags & STAT_LOCKED)
		rc = FAIL(err, KEEL_EPERM, "the root %s", locked_reason(stat.flags));
	else
		rc = STORE(site, check_writable, root, err);
	return rc < 0 ? fail_to_create(site, rc, err) : KEEL_OK;
}

int private_create(struct tx_root *site, struct keel_error *err)
{
	int rc = private_toggle(site, true, err);

	if (rc == KEEL_OK || rc == KEEL_EEXIST)
		return private_open(site, err);
	return fail_to_create(site, rc, err);
}

static void warn_left_behind(struct tx_root *site, struct keel_error *warning)
{
	error_prefix(warning, "could not be deleted");
	tx_root_warn(site, warning);
}

void private_remove(struct tx_root *site)
{
	struct keel_error warning;
	int rc;

	dir_drop(site, &site->private);
	rc = private_toggle(site, false, &warning);
	if (rc == KEEL_OK || rc == KEEL_ENOENT || rc == KEEL_ENOTEMPTY)
		return;
	dir_name_in_error(&site->private, NULL, &warning);
	warn_left_behind(site, &warning);
}

int private_check_nested(struct tx_root *site, struct dir *dir, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf listing = buf_on(site->heap);
	struct dir nested = { .parent = dir, .name = PRIVATE_NAME };
	struct keel_stat stat;
	struct span rest;
	const char *name;
	bool pending;
	int rc = dir_stat(site, dir, PRIVATE_NAME, &stat, err);

	if (rc == KEEL_ENOENT || rc == KEEL_EACCES)
		return KEEL_OK;
	TRY(rc);
	/* Another user's is not believed, or anyone could block us by planting one. */
	if (stat.kind != KEEL_DIRECTORY || (!store_owns(site->store, &stat) && stat.uid != 0))
		return KEEL_OK;

	rc = listing_read(site, &nested, &listing, err);
	dir_drop(site, &nested);
	pending = rc == KEEL_EACCES;
	if (!pending)
		TRY(rc);
	for (rest = buf_span(&listing); (name = listing_next(&rest, NULL));)
		pending |= span_starts_with(span_str(name), PENDING_PREFIX);
	if (!pending)
		return KEEL_OK;
	rc = FAIL(err, KEEL_EPENDING, "has a pending transaction; run `keel recover` there first");
	return dir_error_path(dir, NULL, rc, err);
}

static int create_item(struct tx_root *site, struct dir *parent, const char *name,
		       struct store_item *item, struct keel_error *err)
{
	size_t done;

	item->attrs = private_attrs(item->kind);
	if (item->kind == KEEL_DIRECTORY && site->lends_group) {
		item->attrs.mask |= KEEL_ATTR_GID;
		item->attrs.mode |= MODE_SETGID;
		item->attrs.gid = site->lent_gid;
		item->flags |= STORE_ITEM_LENIENT; /* only an entry that needs it may fail for it */
	}
	TRY(dir_place(site, parent, name, &item->dentry, err));
	return STORE(site, create, item, 1, &done, err);
}

int private_mkdir(struct tx_root *site, struct dir *dir, struct keel_error *err)
{
	struct store_item item = { .kind = KEEL_DIRECTORY };

	TRY(create_item(site, dir->parent, dir->name, &item, err));
	dir->id = (struct identity){ .inode = item.inode };
	return KEEL_OK;
}

int private_write(struct tx_root *site, struct dir *dir, const char *name, struct span data,
		  uint32_t flags, struct keel_error *err)
{
	struct store_item item = { .kind = KEEL_FILE, .flags = flags, .data = data };

	return create_item(site, dir, name, &item, err);
}

int private_stream_open(struct private_stream *stream, struct tx_root *site, struct dir *dir,
			const char *name, struct keel_error *err)
{
	*stream = (struct private_stream){
		.site = site,
		.item = { .kind = KEEL_FILE,
			  .flags = STORE_ITEM_STREAM,
			  .domain = site->journal_domain },
	};
	return create_item(site, dir, name, &stream->item, err);
}

int private_stream_append(void *context, struct span data, struct keel_error *err)
{
	struct private_stream *stream = context;

	TRY(STORE(stream->site, write, stream->item.file, stream->size_bytes, data, err));
	stream->size_bytes += data.len;
	return KEEL_OK;
}

int private_stream_close(struct private_stream *stream, int rc, struct keel_error *err)
{
	if (rc == KEEL_OK)
		return STORE(stream->site, finish, &stream->item, stream->size_bytes, err);
	STORE(stream->site, close, stream->item.file);
	return rc;
}

int private_read(struct tx_root *site, struct dir *dir, const char *name, struct buf *out,
		 struct keel_error *err)
{
	struct store_dentry dentry;
	struct keel_stat stat;
	store_handle file;
	int rc;

	TRY(dir_place(site, dir, name, &dentry, err));
	TRY(STORE(site, stat, dentry, &stat, err));
	if (stat.kind != KEEL_FILE)
		return FAIL(err, KEEL_ERECOVER, "is a %s, not a file", keel_kind_name(stat.kind));
	if (!stat.size_bytes)
		return KEEL_OK;
	if (stat.size_bytes > SIZE_MAX / 2 || !buf_extend(out, (size_t)stat.size_bytes))
		return FAIL_MEMORY(err);

	TRY(STORE(site, open_file, dentry, false, &file, err));
	rc = STORE(site, read, file, 0, out->ptr, out->len, &out->len, err);
	STORE(site, close, file);
	return rc;
}

static void format_name(char name[WORKSPACE_NAME_BYTES], enum workspace_state state, uint64_t id)
{
	text_format(name, WORKSPACE_NAME_BYTES, "%s%016jx", prefixes[state], (uintmax_t)id);
}

void workspace_init(struct workspace *ws, struct tx_root *site, enum workspace_state state,
		    uint64_t id)
{
	*ws = (struct workspace){
		.id = id,
		.state = state,
		.dir = { .parent = &site->private, .name = ws->name },
		.staged = { .parent = &ws->dir, .name = "staged" },
		.backup = { .parent = &ws->dir, .name = "backup" },
	};
	format_name(ws->name, state, id);
}

bool workspace_parse(struct workspace *ws, struct tx_root *site, const char *name)
{
	size_t len = str_len(name);
	uint64_t id = 0;

	for (size_t i = len - MIN(len, ID_DIGITS); i < len; i++)
		id = id << 4 |
		     (uint64_t)((name[i] < 'a' ? name[i] - '0' : name[i] - 'a' + 10) & 15);
	for (unsigned state = 0; state < ARRAY_LEN(prefixes); state++) {
		workspace_init(ws, site, state, id);
		if (str_compare(ws->name, name) == 0)
			return true;
	}
	return false;
}

void workspace_close(struct workspace *ws, struct tx_root *site)
{
	dir_drop(site, &ws->staged);
	dir_drop(site, &ws->backup);
	dir_drop(site, &ws->dir);
}

/* What is staged inherits from where it is going, so it must inherit nothing from the root. */
static int disinherit(struct tx_root *site, struct dir *dir, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf had = buf_on(site->heap);
	CLEANUP(buf_free) struct buf kept = buf_on(site->heap);
	struct attrs attrs = { .mask = KEEL_ATTR_MODE, .mode = 0700, .gid = site->store->gid };
	struct store_dentry self;
	struct keel_xattr xattr;
	struct keel_stat stat;

	TRY(dir_place(site, dir, NULL, &self, err));
	TRY(STORE(site, stat, self, &stat, err));
	TRY(STORE(site, get_xattrs, self, &had, err));
	for (struct span rest = buf_span(&had); xattrs_next(&rest, &xattr);)
		if (!xattr_is_acl(xattr.name))
			TRY(xattrs_add(&kept, span_str(xattr.name), xattr_value(&xattr), err));

	attrs.xattrs = buf_span(&kept);
	if (kept.len != had.len)
		attrs.mask |= KEEL_ATTR_XATTRS;
	if (stat.gid != attrs.gid)
		attrs.mask |= KEEL_ATTR_GID;
	if (attrs.mask == KEEL_ATTR_MODE && stat.mode == attrs.mode)
		return KEEL_OK;
	return STORE(site, set_attrs, self, dir->id, &attrs, NULL, err);
}

int workspace_furnish(struct workspace *ws, struct tx_root *site, struct keel_error *err)
{
	if (!site->lends_group)
		TRY(disinherit(site, &ws->dir, err));
	TRY(private_mkdir(site, &ws->staged, err));
	TRY(private_mkdir(site, &ws->backup, err));
	/* Made now, because a rollback may have no room to create anything. */
	return private_write(site, &ws->dir, PROGRESS_NAME, span_of(NULL, 0), 0, err);
}

int workspace_rename(struct workspace *ws, struct tx_root *site, enum workspace_state state,
		     struct keel_error *err)
{
	char name[WORKSPACE_NAME_BYTES];

	format_name(name, state, ws->id);
	TRY(dir_rename(site, &site->private, ws->name, &site->private, name, STORE_NOREPLACE, err));
	format_name(ws->name, state, ws->id);
	ws->state = state;
	return KEEL_OK;
}

int workspace_barrier(struct tx_root *site, enum barrier_kind kind, struct keel_error *err)
{
	TRY(dir_flush(site, &site->private, err));
	return STORE(site, barrier, kind, err);
}

int workspace_settle_undone(struct workspace *ws, struct tx_root *site, struct keel_error *err)
{
	TRY(workspace_rename(ws, site, WORKSPACE_UNDONE, err));
	/* WORKSPACE-3: makes the name undone-ID durable. */
	return workspace_barrier(site, BARRIER_SETTLE, err);
}

void workspace_delete(struct workspace *ws, struct tx_root *site)
{
	struct keel_error warning;

	/* This deletes the journal too, even if it cannot delete all, so leftovers are inert. */
	workspace_close(ws, site);
	if (sweep(site, &site->private, ws->name, &warning) == KEEL_OK)
		return;
	warn_left_behind(site, &warning);
	/* Or the journal could come back after the next commit, and its last steps run again. */
	if (ws->state == WORKSPACE_DONE)
		IGNORE(dir_flush(site, &ws->dir, NULL));
	dir_drop(site, &ws->dir);
}
