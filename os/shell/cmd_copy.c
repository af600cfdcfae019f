/*
 * cmd_copy.c - the commands cp and mv. Between two mounts, mv copies, syncs and then removes the
 * source.
 */
#include "base/entry.h"
#include "base/text.h"
#include "shell/remove.h"

/*
 * Whether two stats are of one file. A stat has no device number, but files on different mounts
 * will not agree in all these fields.
 */
static bool is_same(const struct keel_stat *a, const struct keel_stat *b)
{
	return a->kind == b->kind && a->inode == b->inode && a->generation == b->generation &&
	       a->size_bytes == b->size_bytes && time_equal(a->mtime, b->mtime) &&
	       time_equal(a->ctime, b->ctime);
}

struct copy_state {
	struct output output;
	bool write_failed;
};

static int copy_chunk(void *context, struct span chunk, struct keel_error *err)
{
	struct copy_state *copy_state = context;
	int rc = copy_state->output.ops->put(&copy_state->output, chunk, err);

	copy_state->write_failed = rc < 0;
	return rc;
}

/* The copy belongs to root, so it must lose the set-user-ID and set-group-ID bits. */
static int copy_file(const struct lookup *from, const struct lookup *to, struct keel_error *err)
{
	uint32_t mode = to->stat.kind ? DEFAULT_MODE : from->stat.mode & ~(uint32_t)MODE_SET_ID;
	const struct file_ops *ops = to->ref.ops;
	struct copy_state copy_state = { 0 };
	int rc;

	TRY(set_error_path(ops->start(to->ref, mode, false, &copy_state.output, err), to->ref.path,
			   err));
	rc = from->ref.ops->read(from->ref, copy_chunk, &copy_state, err);
	return set_error_path(ops->finish(&copy_state.output, rc, err),
			      (rc < 0 && !copy_state.write_failed ? from : to)->ref.path, err);
}

/* What is there stays if both are directories or both are files, and is otherwise removed. */
static int copy_entry(const struct lookup *from, struct lookup *to, struct keel_error *err)
{
	uint32_t kind = from->stat.kind;
	char target[KEEL_TARGET_MAX + 1] = "";
	struct keel_stat stat;

	if (to->stat.kind &&
	    (kind != to->stat.kind || (kind != KEEL_FILE && kind != KEEL_DIRECTORY))) {
		TRY(set_error_path(to->ref.ops->remove(to->ref, to->stat.kind, err), to->ref.path,
				   err));
		to->stat.kind = 0;
	}
	if (kind == KEEL_FILE)
		return copy_file(from, to, err);
	if (to->stat.kind)
		return KEEL_OK;
	if (kind == KEEL_SYMLINK)
		TRY(set_error_path(from->ref.ops->stat(from->ref, false, &stat, target, err),
				   from->ref.path, err));
	return set_error_path(to->ref.ops->make(to->ref, &from->stat, target, err), to->ref.path,
			      err);
}

static int check_replaceable(const struct lookup *from, const struct lookup *to,
			     struct keel_error *err)
{
	if (is_same(&from->stat, &to->stat))
		return lookup_fail(to, KEEL_EINVAL, "is the source itself", err);
	if (!to->stat.kind ||
	    (from->stat.kind == KEEL_DIRECTORY) == (to->stat.kind == KEEL_DIRECTORY))
		return KEEL_OK;
	if (to->stat.kind == KEEL_DIRECTORY)
		return lookup_fail(to, KEEL_EISDIR, keel_status_text(KEEL_EISDIR), err);
	return lookup_fail(to, KEEL_ENOTDIR, keel_status_text(KEEL_ENOTDIR), err);
}

/* For a move between mounts, which is never part of a transaction. */
static int copy_attrs(const struct lookup *from, const struct lookup *to, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HEAP);
	struct fs_call get = { .request.op = FS_GET_XATTRS, .out = &xattrs };
	struct fs_call set = { .request.op = FS_SET_ATTRS };
	const struct keel_stat *stat = &from->stat;
	sys_handle root = from->ref.shell->root;

	TRY(set_error_path(files_call_at(root, from->ref.path, NULL, OPEN_NOFOLLOW, &get, err),
			   from->ref.path, err));
	set.request.made.attrs = (struct attrs){
		.mask = ATTR_OWNER | KEEL_ATTR_MTIME |
			(stat->kind == KEEL_SYMLINK ? 0 : KEEL_ATTR_MODE) |
			(xattrs.len ? KEEL_ATTR_XATTRS : 0),
		.mode = stat->mode,
		.uid = stat->uid,
		.gid = stat->gid,
		.mtime = stat->mtime,
		.xattrs = buf_span(&xattrs),
	};
	return set_error_path(files_call_at(root, to->ref.path, NULL, OPEN_NOFOLLOW, &set, err),
			      to->ref.path, err);
}

/* NOLINTNEXTLINE(misc-no-recursion): to LOOKUP_MAX_DEPTH */
static int copy_tree(const struct lookup *from, struct lookup *to, bool moving, unsigned depth,
		     struct keel_error *err)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	char from_path[SYS_PATH_BYTES + 1], to_path[SYS_PATH_BYTES + 1];
	struct lookup from_child, to_child;

	TRY(check_replaceable(from, to, err));
	if (from->stat.kind == KEEL_DIRECTORY)
		TRY(lookup_list(from, depth, &listing, err));
	TRY(copy_entry(from, to, err));
	for (size_t i = 0; i < listing.entries.count; i++) {
		struct span name = span_str(listing.entries.at[i].name);

		TRY(lookup_child(from, name, 0, from_path, &from_child, err));
		TRY(lookup_child(to, name, LOOKUP_WRITING | LOOKUP_OPTIONAL, to_path, &to_child,
				 err));
		TRY(copy_tree(&from_child, &to_child, moving, depth + 1, err));
	}
	return moving ? copy_attrs(from, to, err) : KEEL_OK;
}

/*
 * Whether a path is inside `dir`. A transaction follows neither symlinks nor "..", so there the two
 * paths can be compared as text. Elsewhere we follow ".." until we meet `dir`, the root, or a mount
 * that is down.
 */
static bool is_within(struct path_ref ref, const struct lookup *dir)
{
	char path[SYS_PATH_BYTES + 1], target[KEEL_TARGET_MAX + 1];
	size_t len = (size_t)((const char *)path_last_name(ref.path).ptr - ref.path);
	struct span rest = span_str(ref.path);
	struct keel_stat below = { 0 }, here;

	if (ref.ops != &file_ops_syscall)
		return path_take_prefix(&rest, dir->ref.path);
	len = text_format(path, sizeof(path), "%.*s.", (int)len, ref.path);
	for (ref.path = path; len < SYS_PATH_BYTES; below = here) {
		if (ref.ops->stat(ref, true, &here, target, NULL) < 0 || is_same(&here, &below))
			return false;
		if (is_same(&here, &dir->stat))
			return true;
		len += text_format(path + len, sizeof(path) - len, "/..");
	}
	return false;
}

/* `word` names the new entry, or a directory to put it in. `path` is storage. */
static int find_destination(const struct lookup *from, char *word, uint32_t flags,
			    char path[SYS_PATH_BYTES + 1], struct lookup *out,
			    struct keel_error *err)
{
	const struct shell *shell = from->ref.shell;
	struct span name = path_last_name(from->ref.path);
	struct lookup dir;

	if (from->stat.kind == KEEL_DIRECTORY)
		path_drop_slashes(word);
	/* A copy of "a/.." goes into the directory, as one of "a/." does, and not above it. */
	if (span_equal(name, span_str("..")))
		name = span_str(".");
	flags |= LOOKUP_WRITING | LOOKUP_OPTIONAL;
	TRY(shell_lookup(shell, word, flags | LOOKUP_FOLLOW, &dir, err));
	if (dir.stat.kind == KEEL_DIRECTORY)
		TRY(lookup_child(&dir, name, flags, path, out, err));
	else
		TRY(shell_lookup(shell, word, flags, out, err));
	TRY(check_replaceable(from, out, err));
	if (from->stat.kind == KEEL_DIRECTORY && is_within(out->ref, from))
		return lookup_fail(out, KEEL_EINVAL, "is inside the source", err);
	return KEEL_OK;
}

int command_cp(struct shell *shell, struct arguments args, struct keel_error *err)
{
	uint32_t follow = args.flags & SHELL_FLAG('r') ? 0 : LOOKUP_FOLLOW;
	char path[SYS_PATH_BYTES + 1];
	struct lookup from, to;

	TRY(shell_lookup(shell, args.at[0], follow, &from, err));
	if (follow && from.stat.kind != KEEL_FILE)
		return lookup_fail(&from, KEEL_EFILETYPE, "is not a regular file; use -r", err);
	TRY(find_destination(&from, args.at[1], follow, path, &to, err));
	return copy_tree(&from, &to, false, 0, err);
}

/* Copy to a new name beside `to`, and rename that over it: if the copy fails, `to` is intact. */
static int replace_by_copy(const struct lookup *from, const struct lookup *to,
			   struct keel_error *err)
{
	int dir_bytes = (int)((const char *)path_last_name(to->ref.path).ptr - to->ref.path);
	const struct shell *shell = to->ref.shell;
	char path[SYS_PATH_BYTES + 1];
	struct keel_error second;
	struct lookup copy;
	int rc;

	if (text_format(path, sizeof(path), "%.*s.mv-%016jx", dir_bytes, to->ref.path,
			(uintmax_t)program_runtime.random(&program_runtime)) >= SYS_PATH_BYTES)
		return lookup_fail(to, KEEL_ENAMETOOLONG, keel_status_text(KEEL_ENAMETOOLONG), err);
	TRY(shell_lookup(shell, path, LOOKUP_WRITING | LOOKUP_OPTIONAL, &copy, err));
	rc = copy_tree(from, &copy, true, 0, err);
	if (rc == KEEL_OK)
		rc = set_error_path(copy.ref.ops->rename(copy.ref, to->ref, err), to->ref.path,
				    err);
	if (rc < 0 && shell_lookup(shell, path, LOOKUP_WRITING, &copy, &second) == KEEL_OK)
		IGNORE(remove_tree(&copy, 0, &second));
	return rc;
}

int command_mv(struct shell *shell, struct arguments args, struct keel_error *err)
{
	char path[SYS_PATH_BYTES + 1];
	struct lookup from, to;
	int rc;

	TRY(remove_find(shell, args.at[0], 0, &from, err));
	TRY(remove_check(&from, err));
	TRY(find_destination(&from, args.at[1], 0, path, &to, err));
	rc = from.ref.ops->rename(from.ref, to.ref, err);
	if (rc != KEEL_EXDEV)
		return set_error_path(rc, to.ref.path, err);

	/* From one mount to another. As a rename does, it replaces, and never merges. */
	TRY(to.stat.kind ? replace_by_copy(&from, &to, err) : copy_tree(&from, &to, true, 0, err));
	/* The source goes only once its copy is durable. */
	TRY(command_sync(shell, args, err));
	return remove_tree(&from, 0, err);
}
