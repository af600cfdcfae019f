/* copy.c - cp, and mv, which copies from one mount to another. */
#include "base/entry.h"
#include "base/text.h"
#include "shell/remove.h"

/* A stat names no mount, but two files on two mounts will not agree in all of this. */
static bool is_same(const struct keel_stat *a, const struct keel_stat *b)
{
	return a->kind == b->kind && a->inode == b->inode && a->generation == b->generation &&
	       a->size_bytes == b->size_bytes && time_equal(a->mtime, b->mtime) &&
	       time_equal(a->ctime, b->ctime);
}

struct copying {
	struct output output;
	bool write_failed;
};

static int copy_chunk(void *context, struct span chunk, struct keel_error *err)
{
	struct copying *copying = context;
	int rc = copying->output.ops->put(&copying->output, chunk, err);

	copying->write_failed = rc < 0;
	return rc;
}

/* The copy is root's, so it must not run as its owner. */
static int copy_file(const struct found *from, const struct found *to, struct keel_error *err)
{
	uint32_t mode = to->stat.kind ? TREE_USUAL_MODE : from->stat.mode & ~(uint32_t)MODE_SET_ID;
	const struct tree_ops *ops = to->place.ops;
	struct copying copying = { 0 };
	int rc;

	TRY(tree_error_path(ops->start(to->place, mode, false, &copying.output, err),
			    to->place.path, err));
	rc = from->place.ops->read(from->place, copy_chunk, &copying, err);
	return tree_error_path(ops->finish(&copying.output, rc, err),
			       (rc < 0 && !copying.write_failed ? from : to)->place.path, err);
}

/* What is there stays if both are directories or both are files, and is otherwise removed. */
static int copy_entry(const struct found *from, struct found *to, struct keel_error *err)
{
	uint32_t kind = from->stat.kind;
	char target[KEEL_TARGET_MAX + 1] = "";
	struct keel_stat stat;

	if (to->stat.kind &&
	    (kind != to->stat.kind || (kind != KEEL_FILE && kind != KEEL_DIRECTORY))) {
		TRY(tree_error_path(to->place.ops->remove(to->place, to->stat.kind, err),
				    to->place.path, err));
		to->stat.kind = 0;
	}
	if (kind == KEEL_FILE)
		return copy_file(from, to, err);
	if (to->stat.kind)
		return KEEL_OK;
	if (kind == KEEL_SYMLINK)
		TRY(tree_error_path(from->place.ops->stat(from->place, false, &stat, target, err),
				    from->place.path, err));
	return tree_error_path(to->place.ops->make(to->place, &from->stat, target, err),
			       to->place.path, err);
}

static int check_replaceable(const struct found *from, const struct found *to,
			     struct keel_error *err)
{
	if (is_same(&from->stat, &to->stat))
		return found_refuse(to, KEEL_EINVAL, "is the source itself", err);
	if (!to->stat.kind ||
	    (from->stat.kind == KEEL_DIRECTORY) == (to->stat.kind == KEEL_DIRECTORY))
		return KEEL_OK;
	if (to->stat.kind == KEEL_DIRECTORY)
		return found_refuse(to, KEEL_EISDIR, keel_status_text(KEEL_EISDIR), err);
	return found_refuse(to, KEEL_ENOTDIR, keel_status_text(KEEL_ENOTDIR), err);
}

/* For a move between mounts, which is never part of a transaction. */
static int copy_attrs(const struct found *from, const struct found *to, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HEAP);
	struct fs_call get = { .request.op = FS_GET_XATTRS, .out = &xattrs };
	struct fs_call set = { .request.op = FS_SET_ATTRS };
	const struct keel_stat *stat = &from->stat;
	sys_handle root = from->place.shell->root;

	TRY(tree_error_path(files_call_at(root, from->place.path, NULL, OPEN_NOFOLLOW, &get, err),
			    from->place.path, err));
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
	return tree_error_path(files_call_at(root, to->place.path, NULL, OPEN_NOFOLLOW, &set, err),
			       to->place.path, err);
}

/* NOLINTNEXTLINE(misc-no-recursion): to FOUND_MAX_DEPTH */
static int copy_tree(const struct found *from, struct found *to, bool moving, unsigned depth,
		     struct keel_error *err)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	char from_path[SYS_PATH_BYTES + 1], to_path[SYS_PATH_BYTES + 1];
	struct found from_child, to_child;

	TRY(check_replaceable(from, to, err));
	if (from->stat.kind == KEEL_DIRECTORY)
		TRY(found_list(from, depth, &listing, err));
	TRY(copy_entry(from, to, err));
	for (size_t i = 0; i < listing.entries.count; i++) {
		struct span name = span_str(listing.entries.at[i].name);

		TRY(found_child(from, name, 0, from_path, &from_child, err));
		TRY(found_child(to, name, FIND_WRITING | FIND_OPTIONAL, to_path, &to_child, err));
		TRY(copy_tree(&from_child, &to_child, moving, depth + 1, err));
	}
	return moving ? copy_attrs(from, to, err) : KEEL_OK;
}

/*
 * A transaction takes neither symlinks nor "..", so there the spelling tells. Elsewhere we climb
 * until we meet `dir`, the root, or a mount that is down.
 */
static bool is_within(struct place place, const struct found *dir)
{
	char path[SYS_PATH_BYTES + 1], target[KEEL_TARGET_MAX + 1];
	size_t len = (size_t)((const char *)path_last_name(place.path).ptr - place.path);
	struct span rest = span_str(place.path);
	struct keel_stat below = { 0 }, here;

	if (place.ops != &tree_direct)
		return path_take_prefix(&rest, dir->place.path);
	len = text_format(path, sizeof(path), "%.*s.", (int)len, place.path);
	for (place.path = path; len < SYS_PATH_BYTES; below = here) {
		if (place.ops->stat(place, true, &here, target, NULL) < 0 || is_same(&here, &below))
			return false;
		if (is_same(&here, &dir->stat))
			return true;
		len += text_format(path + len, sizeof(path) - len, "/..");
	}
	return false;
}

/* `word` names the new entry, or a directory to put it in. `path` is storage. */
static int find_destination(const struct found *from, char *word, uint32_t flags,
			    char path[SYS_PATH_BYTES + 1], struct found *out,
			    struct keel_error *err)
{
	const struct shell *shell = from->place.shell;
	struct span name = path_last_name(from->place.path);
	struct found dir;

	if (from->stat.kind == KEEL_DIRECTORY)
		path_drop_slashes(word);
	/* A copy of "a/.." goes into the directory, as one of "a/." does, and not above it. */
	if (span_equal(name, span_str("..")))
		name = span_str(".");
	flags |= FIND_WRITING | FIND_OPTIONAL;
	TRY(found_at(shell, word, flags | FIND_FOLLOW, &dir, err));
	if (dir.stat.kind == KEEL_DIRECTORY)
		TRY(found_child(&dir, name, flags, path, out, err));
	else
		TRY(found_at(shell, word, flags, out, err));
	TRY(check_replaceable(from, out, err));
	if (from->stat.kind == KEEL_DIRECTORY && is_within(out->place, from))
		return found_refuse(out, KEEL_EINVAL, "is inside the source", err);
	return KEEL_OK;
}

int command_cp(struct shell *shell, struct arguments args, struct keel_error *err)
{
	uint32_t follow = args.flags & SHELL_FLAG('r') ? 0 : FIND_FOLLOW;
	char path[SYS_PATH_BYTES + 1];
	struct found from, to;

	TRY(found_at(shell, args.at[0], follow, &from, err));
	if (follow && from.stat.kind != KEEL_FILE)
		return found_refuse(&from, KEEL_EFILETYPE, "is not a regular file; use -r", err);
	TRY(find_destination(&from, args.at[1], follow, path, &to, err));
	return copy_tree(&from, &to, false, 0, err);
}

/* Copy to a new name beside `to`, and rename that over it: a copy that fails costs `to` nothing. */
static int replace_by_copy(const struct found *from, const struct found *to, struct keel_error *err)
{
	int dir_bytes = (int)((const char *)path_last_name(to->place.path).ptr - to->place.path);
	const struct shell *shell = to->place.shell;
	char path[SYS_PATH_BYTES + 1];
	struct keel_error second;
	struct found copy;
	int rc;

	if (text_format(path, sizeof(path), "%.*s.mv-%016jx", dir_bytes, to->place.path,
			(uintmax_t)program_runtime.random(&program_runtime)) >= SYS_PATH_BYTES)
		return found_refuse(to, KEEL_ENAMETOOLONG, keel_status_text(KEEL_ENAMETOOLONG),
				    err);
	TRY(found_at(shell, path, FIND_WRITING | FIND_OPTIONAL, &copy, err));
	rc = copy_tree(from, &copy, true, 0, err);
	if (rc == KEEL_OK)
		rc = tree_error_path(copy.place.ops->rename(copy.place, to->place, err),
				     to->place.path, err);
	if (rc < 0 && found_at(shell, path, FIND_WRITING, &copy, &second) == KEEL_OK)
		IGNORE(remove_tree(&copy, 0, &second));
	return rc;
}

int command_mv(struct shell *shell, struct arguments args, struct keel_error *err)
{
	char path[SYS_PATH_BYTES + 1];
	struct found from, to;
	int rc;

	TRY(remove_find(shell, args.at[0], 0, &from, err));
	TRY(remove_check(&from, err));
	TRY(find_destination(&from, args.at[1], 0, path, &to, err));
	rc = from.place.ops->rename(from.place, to.place, err);
	if (rc != KEEL_EXDEV)
		return tree_error_path(rc, to.place.path, err);

	/* From one mount to another. As a rename does, it replaces, and never merges. */
	TRY(to.stat.kind ? replace_by_copy(&from, &to, err) : copy_tree(&from, &to, true, 0, err));
	/* The source goes only once its copy is durable. */
	TRY(command_sync(shell, args, err));
	return remove_tree(&from, 0, err);
}
