/* root.c - a locked root, and a bounded cache of the directories open below it. */
#include "tx/workspace/root.h"

#include "base/entry.h"

#define KNOWN_FLAGS                                                                 \
	(KEEL_TX_ALLOW_UNTESTED_FS | KEEL_TX_CREATE_ROOT | KEEL_TX_SKIP_FORBIDDEN | \
	 KEEL_TX_REQUIRE_POWER_SAFE | KEEL_TX_DRY_RUN | KEEL_TX_FORCE_RECOVERY)

int tx_root_init(struct tx_root *site, const struct runtime *rt, struct store *store,
		 const struct keel_tx_options *options, struct keel_error *err)
{
	struct keel_stat root;

	*site = (struct tx_root){ .rt = rt, .heap = &rt->heap, .store = store };
	site->open_room = MIN(MAX(store->spare_handles, TX_ROOT_LEAST_OPEN), TX_ROOT_MOST_OPEN);
	site->private = (struct dir){ .parent = &site->root, .name = PRIVATE_NAME };
	if (options && (options->version > 1 || options->flags & ~(uint32_t)KNOWN_FLAGS))
		return FAIL(err, KEEL_EINVAL, "these options are for a later version of keel");
	if (options)
		site->options = *options;

	TRY(dir_identify(site, &site->root, NULL, &root, err));
	site->root.id = identity_of(&root);
	site->lent_gid = root.gid;
	site->lends_group = root.mode & MODE_SETGID && !(store->umask & MODE_OWNER_ALL) &&
			    !STORE(site, may, STORE_MAY_GROUP, root.gid);
	return KEEL_OK;
}

void tx_root_close_dirs(struct tx_root *site)
{
	for (size_t i = 0; i < site->open_room; i++)
		if (site->open[i].dir)
			dir_drop(site, site->open[i].dir);
}

int tx_root_check_guarantee(const struct tx_root *site, struct keel_error *err)
{
	const struct store *store = site->store;
	uint32_t flags = site->options.flags;

	if (store->guarantee == KEEL_GUARANTEE_UNTESTED && !(flags & KEEL_TX_ALLOW_UNTESTED_FS))
		return FAIL(err, KEEL_EFILESYSTEM,
			    "keel cannot know what a %s mount does in a crash; "
			    "--allow-untested-fs goes on regardless",
			    store->filesystem);
	if (store->guarantee != KEEL_GUARANTEE_POWER_CUT && flags & KEEL_TX_REQUIRE_POWER_SAFE)
		return FAIL(err, KEEL_EFILESYSTEM,
			    "this %s filesystem cannot keep a change whole through a power cut, "
			    "which --strict requires",
			    store->filesystem);
	return KEEL_OK;
}

void tx_root_warn_of_guarantee(const struct tx_root *site)
{
	const struct store *store = site->store;
	struct keel_error warning;

	if (store->guarantee == KEEL_GUARANTEE_KILL)
		error_set(&warning, KEEL_EFILESYSTEM,
			  "this %s filesystem keeps no durable journal: the change stays whole "
			  "through a kill, but not through a power cut",
			  store->filesystem);
	else if (store->guarantee == KEEL_GUARANTEE_ERRORS)
		error_set(&warning, KEEL_EFILESYSTEM,
			  "this %s volume has no journal, so it needs e2fsck if keel crashes "
			  "while writing; `tune2fs -j` adds one",
			  store->filesystem);
	else
		return;
	tx_root_warn(site, &warning);
}

int tx_root_check_canceled(const struct tx_root *site, struct keel_error *err)
{
	if (site->options.canceled && site->options.canceled(site->options.context))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	return KEEL_OK;
}

void tx_root_warn(const struct tx_root *site, const struct keel_error *warning)
{
	if (site->options.on_warning)
		site->options.on_warning(site->options.context, warning);
}

int tx_root_conclude(struct tx_root *site, struct keel_error *err)
{
	struct keel_error fault;

	if (!site->store->ops->conclude || STORE(site, conclude, &fault) == KEEL_OK)
		return KEEL_OK;
	if (fault.code == KEEL_EUNKNOWN)
		return FAIL(err, KEEL_EUNKNOWN, "%s", fault.message);
	error_append(&fault, "; `keel recover` will finish tidying up");
	tx_root_warn(site, &fault);
	return KEEL_OK;
}

bool stat_is_inode(const struct keel_stat *stat, uint32_t kind, struct identity id)
{
	bool was_faked = stat->kind == KEEL_FILE && !stat->size_bytes && kind != KEEL_DIRECTORY &&
			 kind != KEEL_SYMLINK && id.generation && stat->generation;

	return (stat->kind == kind || was_faked) && identity_equal(identity_of(stat), id);
}

int tx_root_expect(struct tx_root *site, struct store_dentry dentry, uint32_t kind,
		   struct identity id, struct keel_stat *out, struct keel_error *err)
{
	TRY(absence_is_conflict(STORE(site, identify, dentry, out, err), err));
	if (!stat_is_inode(out, kind, id))
		return FAIL_CONFLICT(err);
	return KEEL_OK;
}

bool tx_root_has_lost(struct tx_root *site, struct store_dentry dentry, uint32_t kind,
		      struct identity id, enum tolerance tolerance)
{
	struct keel_stat stat;
	int rc = tolerance ? STORE(site, identify, dentry, &stat, NULL) : KEEL_EINVAL;

	/* With no generation, as on overlayfs, it may be a successor with the same number. */
	if (rc == KEEL_OK && (!stat_is_inode(&stat, kind, id) || !stat.generation))
		rc = stat.flags & KEEL_STAT_MOUNT ? KEEL_EXDEV : KEEL_ECONFLICT;
	return status_is_tolerated(rc, tolerance);
}

/* The handle of the root, or of a directory that is open. */
static store_handle dir_use(struct tx_root *site, const struct dir *dir)
{
	if (!dir->parent)
		return site->store->root;
	site->open[dir->slot - 1].last_use = ++site->uses;
	return site->open[dir->slot - 1].handle;
}

static const struct dir *nearest_open_ancestor(const struct dir *dir)
{
	do
		dir = dir->parent;
	while (dir->parent && !dir->slot);
	return dir;
}

const char *dir_path(const struct dir *dir, const struct dir *top, struct buf *path)
{
	size_t bytes = 0;
	uint8_t *end;

	for (const struct dir *at = dir; at != top; at = at->parent)
		bytes += str_len(at->name) + 1;
	end = buf_extend(path, bytes);
	if (!end)
		return NULL;
	end += bytes;
	for (const struct dir *at = dir; at != top; at = at->parent) {
		size_t len = str_len(at->name);

		*--end = at == dir ? 0 : '/';
		end -= len;
		mem_copy(end, at->name, len);
	}
	return (const char *)end;
}

int dir_open(struct tx_root *site, struct dir *dir, store_handle *out, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf storage = buf_on(site->heap);
	const struct dir *from = nearest_open_ancestor(dir);
	const char *path = dir_path(dir, from, &storage);
	struct keel_stat stat;

	if (!path)
		return FAIL_MEMORY(err);
	TRY(STORE(site, open_dir, dir_use(site, from), path, out, &stat, err));
	if (dir->id.inode && !identity_equal(dir->id, identity_of(&stat))) {
		STORE(site, close, *out);
		return FAIL_CONFLICT(err);
	}
	dir->id = identity_of(&stat);
	return KEEL_OK;
}

int dir_get(struct tx_root *site, struct dir *dir, store_handle *out, struct keel_error *err)
{
	if (dir->parent && !dir->slot) {
		struct open_dir *oldest = site->open;

		for (size_t i = 1; i < site->open_room; i++)
			if (site->open[i].last_use < oldest->last_use)
				oldest = &site->open[i];
		/* Closed first, so that a rollback needs no descriptor that the commit lacked. */
		if (oldest->dir)
			dir_drop(site, oldest->dir);
		TRY(dir_open(site, dir, &oldest->handle, err));
		oldest->dir = dir;
		dir->slot = (uint32_t)(oldest - site->open) + 1;
	}
	*out = dir_use(site, dir);
	return KEEL_OK;
}

void dir_drop(struct tx_root *site, struct dir *dir)
{
	if (!dir->slot)
		return;
	STORE(site, close, site->open[dir->slot - 1].handle);
	site->open[dir->slot - 1] = (struct open_dir){ 0 };
	dir->slot = 0;
}

int dir_place(struct tx_root *site, struct dir *dir, const char *name, struct store_dentry *out,
	      struct keel_error *err)
{
	out->name = name;
	return dir_get(site, dir, &out->dir, err);
}

int dir_stat(struct tx_root *site, struct dir *dir, const char *name, struct keel_stat *out,
	     struct keel_error *err)
{
	struct store_dentry dentry;

	TRY(dir_place(site, dir, name, &dentry, err));
	return STORE(site, stat, dentry, out, err);
}

int dir_identify(struct tx_root *site, struct dir *dir, const char *name, struct keel_stat *out,
		 struct keel_error *err)
{
	struct store_dentry dentry;

	TRY(dir_place(site, dir, name, &dentry, err));
	return STORE(site, identify, dentry, out, err);
}

int dir_remove(struct tx_root *site, struct dir *dir, const char *name, uint32_t kind,
	       struct keel_error *err)
{
	struct store_dentry dentry;

	TRY(dir_place(site, dir, name, &dentry, err));
	return STORE(site, remove, dentry, kind, err);
}

int dir_rename(struct tx_root *site, struct dir *from_dir, const char *from, struct dir *to_dir,
	       const char *to, enum store_rename how, struct keel_error *err)
{
	struct store_dentry source, destination;

	TRY(dir_place(site, from_dir, from, &source, err));
	TRY(dir_place(site, to_dir, to, &destination, err));
	return STORE(site, rename, source, destination, how, err);
}

int dir_flush(struct tx_root *site, struct dir *dir, struct keel_error *err)
{
	store_handle handle;

	TRY(dir_get(site, dir, &handle, err));
	return STORE(site, flush_dir, handle, err);
}

int dir_open_up(struct tx_root *site, struct dir *dir, const char *name,
		const struct keel_stat *stat, struct keel_error *err)
{
	const struct attrs attrs = { KEEL_ATTR_MODE, .mode = stat->mode | MODE_OWNER_ALL };
	struct store_dentry dentry;

	if (stat->kind != KEEL_DIRECTORY || site->store->privileged ||
	    !store_owns(site->store, stat) || stat->mode == attrs.mode)
		return KEEL_OK;
	TRY(dir_place(site, dir, name, &dentry, err));
	return STORE(site, set_attrs, dentry, identity_of(stat), &attrs, NULL, err);
}

void dir_name_in_error(const struct dir *dir, const char *name, struct keel_error *err)
{
	if (name)
		error_under(err, span_str(name));
	for (; dir->parent; dir = dir->parent)
		error_under(err, span_str(dir->name));
}
