/* workspace.c - names, populates, renames and deletes a workspace directory. */
#include "tx/workspace/workspace.h"

#include "base/acl.h"
#include "base/text.h"
#include "tx/engine.h"
#include "tx/workspace/rmtree.h"

enum { ID_DIGITS = 16 };

const char journal_names[JOURNAL_NAMES][16] = {
	[JOURNAL_NEW] = "journal.new",
	[JOURNAL_PREPARED] = JOURNAL_NAME,
	[JOURNAL_UNDO] = UNDO_JOURNAL_NAME,
};

static const char prefixes[][8] = {
	[WORKSPACE_OPEN] = PENDING_PREFIX,
	[WORKSPACE_DONE] = "done-",
	[WORKSPACE_UNDONE] = "undone-",
	[WORKSPACE_PROBE] = "probe-",
};

static void format_name(char name[WORKSPACE_NAME_BYTES], enum workspace_state state, uint64_t id)
{
	text_format(name, WORKSPACE_NAME_BYTES, "%s%016jx", prefixes[state], (uintmax_t)id);
}

void workspace_init(struct workspace *ws, struct tx_root *root, enum workspace_state state,
		    uint64_t id)
{
	*ws = (struct workspace){
		.id = id,
		.state = state,
		.dir = { .parent = &root->private_dir, .name = ws->name },
		.staged = { .parent = &ws->dir, .name = "staged" },
		.backup = { .parent = &ws->dir, .name = "backup" },
	};
	format_name(ws->name, state, id);
}

bool workspace_parse(struct workspace *ws, struct tx_root *root, const char *name)
{
	size_t len = str_len(name);
	uint64_t id = 0;

	for (size_t i = len - MIN(len, ID_DIGITS); i < len; i++)
		id = id << 4 |
		     (uint64_t)((name[i] < 'a' ? name[i] - '0' : name[i] - 'a' + 10) & 15);
	for (unsigned state = 0; state < ARRAY_LEN(prefixes); state++) {
		workspace_init(ws, root, state, id);
		if (str_compare(ws->name, name) == 0)
			return true;
	}
	return false;
}

void workspace_close(struct workspace *ws, struct tx_root *root)
{
	dircache_close(&root->dirs, &ws->staged);
	dircache_close(&root->dirs, &ws->backup);
	dircache_close(&root->dirs, &ws->dir);
}

/*
 * Remove the ACLs, setgid bit and group that the workspace inherited from the root. A staged entry
 * must inherit from the directory that it is going to, and from nothing else.
 */
static int clear_inherited_attrs(struct tx_root *root, struct dir *dir, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf had = buf_on(root->heap);
	CLEANUP(buf_free) struct buf kept = buf_on(root->heap);
	struct attrs attrs = { .mask = KEEL_ATTR_MODE, .mode = 0700, .gid = root->store->gid };
	struct store_dentry self;
	struct keel_xattr xattr;
	struct keel_stat stat;

	TRY(dir_store_dentry(root, dir, NULL, &self, err));
	TRY(STORE(root, stat, self, &stat, err));
	TRY(STORE(root, get_xattrs, self, &had, err));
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
	return STORE(root, set_attrs, self, dir->id, &attrs, NULL, err);
}

int workspace_populate(struct workspace *ws, struct tx_root *root, struct keel_error *err)
{
	if (!root->inherits_group)
		TRY(clear_inherited_attrs(root, &ws->dir, err));
	TRY(private_dir_mkdir(root, &ws->staged, err));
	TRY(private_dir_mkdir(root, &ws->backup, err));
	/* Made now, because a rollback may have no room to create anything. */
	return private_file_write(root, &ws->dir, PROGRESS_NAME, span_of(NULL, 0), 0, err);
}

int workspace_rename(struct workspace *ws, struct tx_root *root, enum workspace_state state,
		     struct keel_error *err)
{
	char name[WORKSPACE_NAME_BYTES];

	format_name(name, state, ws->id);
	TRY(dir_rename(root, &root->private_dir, ws->name, &root->private_dir, name,
		       STORE_NOREPLACE, err));
	format_name(ws->name, state, ws->id);
	ws->state = state;
	return KEEL_OK;
}

int workspace_barrier(struct tx_root *root, enum barrier_kind kind, struct keel_error *err)
{
	TRY(dir_flush(root, &root->private_dir, err));
	return STORE(root, barrier, kind, err);
}

int workspace_settle_undone(struct workspace *ws, struct tx_root *root, struct keel_error *err)
{
	TRY(workspace_rename(ws, root, WORKSPACE_UNDONE, err));
	/* WORKSPACE-2: makes the name undone-ID durable. */
	return workspace_barrier(root, BARRIER_SETTLE, err);
}

void workspace_delete(struct workspace *ws, struct tx_root *root)
{
	struct keel_error warning;

	/*
	 * This deletes the journal even if it cannot delete everything, so what remains is ignored.
	 */
	workspace_close(ws, root);
	if (rmtree(root, &root->private_dir, ws->name, &warning) == KEEL_OK)
		return;
	private_dir_warn_left_behind(root, &warning);
	/*
	 * Otherwise a crash after the next commit could bring this journal back, and its
	 * post-commit steps would run again.
	 */
	if (ws->state == WORKSPACE_DONE)
		IGNORE(dir_flush(root, &ws->dir, NULL));
	dircache_close(&root->dirs, &ws->dir);
}
