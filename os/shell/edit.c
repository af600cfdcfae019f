/* edit.c - write, mkdir, rm, mv, cp and sync. */
#include "base/entry.h"
#include "base/text.h"
#include "shell/tree.h"

#define MAX_DEPTH 64 /* which the stack has room for */
#define SET_ID_BITS 06000U

/* A path and what is there. A `stat.kind` of 0 means nothing. */
struct found {
	struct place place;
	struct keel_stat stat;
};

enum find_flags { FOLLOW = 1 << 0, WRITING = 1 << 1, OPTIONAL = 1 << 2 };

static int find(const struct shell *shell, const char *path, uint32_t flags, struct found *out,
		struct keel_error *err)
{
	char target[KEEL_TARGET_MAX + 1];
	int rc;

	TRY(tree_place(shell, path, flags & WRITING, &out->place, err));
	rc = out->place.ops->stat(out->place, flags & FOLLOW, &out->stat, target, err);
	if (rc == KEEL_ENOENT && flags & OPTIONAL) {
		out->stat = (struct keel_stat){ 0 };
		return KEEL_OK;
	}
	return tree_blame(rc, path, err);
}

static int refuse(const struct found *found, int status, const char *cause, struct keel_error *err)
{
	return tree_blame(FAIL(err, status, "%s", cause), found->place.path, err);
}

int command_write(struct shell *shell, struct arguments args, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf text = buf_on(HEAP);
	struct output output;
	struct place place;
	int rc;

	for (size_t i = 1; i < args.count; i++) {
		buf_put(&text, span_str(i > 1 ? " " : ""));
		buf_put(&text, span_str(args.at[i]));
	}
	buf_put(&text, span_str(args.flags & SHELL_FLAG('n') ? "" : "\n"));
	if (text.failed)
		return FAIL_MEMORY(err);
	TRY(tree_place(shell, args.at[0], true, &place, err));
	rc = place.ops->start(place, TREE_USUAL_MODE, args.flags & SHELL_FLAG('a'), &output, err);
	if (rc == KEEL_OK)
		rc = place.ops->finish(&output, place.ops->put(&output, buf_span(&text), err), err);
	return tree_blame(rc, place.path, err);
}

static int make_directory(struct shell *shell, const char *path, bool may_exist,
			  struct keel_error *err)
{
	const struct keel_stat model = { .kind = KEEL_DIRECTORY, .mode = 0755 };
	struct found found;

	if (may_exist) {
		TRY(find(shell, path, FOLLOW | OPTIONAL, &found, err));
		if (found.stat.kind == KEEL_DIRECTORY)
			return KEEL_OK;
	}
	TRY(tree_place(shell, path, true, &found.place, err));
	return tree_blame(found.place.ops->make(found.place, &model, "", err), path, err);
}

/* Those above the path's mount exist, and another server may be down. */
static int make_parents(struct shell *shell, char *path, struct keel_error *err)
{
	struct place place;

	TRY(tree_place(shell, path, true, &place, err));
	for (char *end = path + (place.inside - path); *end; end++) {
		if (*end != '/')
			continue;
		*end = 0;
		TRY(make_directory(shell, path, true, err));
		*end = '/';
	}
	return KEEL_OK;
}

int command_mkdir(struct shell *shell, struct arguments args, struct keel_error *err)
{
	for (size_t i = 0; i < args.count; i++) {
		if (args.flags & SHELL_FLAG('p'))
			TRY(make_parents(shell, args.at[i], err));
		TRY(make_directory(shell, args.at[i], args.flags & SHELL_FLAG('p'), err));
	}
	return KEEL_OK;
}

static int list_children(const struct found *dir, unsigned depth, struct listing *out,
			 struct keel_error *err)
{
	if (depth >= MAX_DEPTH)
		return tree_blame(FAIL(err, KEEL_ELIMIT, "is more than %d levels down", MAX_DEPTH),
				  dir->place.path, err);
	return tree_blame(tree_list(dir->place, out, err), dir->place.path, err);
}

/* `path` is storage for the child's. */
static int find_child(const struct found *dir, struct span name, uint32_t flags,
		      char path[SYS_PATH_BYTES + 1], struct found *out, struct keel_error *err)
{
	TRY(tree_join(dir->place.path, name, path, err));
	return find(dir->place.shell, path, flags, out, err);
}

/* NOLINTNEXTLINE(misc-no-recursion): to MAX_DEPTH */
static int remove_tree(const struct found *found, unsigned depth, struct keel_error *err)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	char path[SYS_PATH_BYTES + 1];
	struct found child;

	if (found->stat.kind == KEEL_DIRECTORY)
		TRY(list_children(found, depth, &listing, err));
	for (size_t i = 0; i < listing.entries.count; i++) {
		TRY(find_child(found, span_str(listing.entries.at[i].name), WRITING, path, &child,
			       err));
		TRY(remove_tree(&child, depth + 1, err));
	}
	return tree_blame(found->place.ops->remove(found->place, found->stat.kind, err),
			  found->place.path, err);
}

static struct span last_name(const char *path)
{
	struct span rest = span_str(path);
	size_t start;

	while (rest.len && path[rest.len - 1] == '/')
		rest.len--;
	for (start = rest.len; start && path[start - 1] != '/';)
		start--;
	return span_of(path + start, rest.len - start);
}

/*
 * Removing a tree empties it first, so whether it can go at all is asked beforehand. The kernel
 * knows a mount point under any spelling, and refuses even to rename one onto itself.
 */
static int check_removable(const struct found *found, struct keel_error *err)
{
	const struct place *place = &found->place;

	if (!*place->inside || !name_is_valid(last_name(place->path)))
		return refuse(found, KEEL_EBUSY, "is a mount point, or does not end in a name",
			      err);
	if (place->ops != &tree_direct || found->stat.kind != KEEL_DIRECTORY)
		return KEEL_OK;
	return tree_blame(place->ops->rename(*place, *place, err), place->path, err);
}

/* Returns whether there were any. */
static bool drop_final_slashes(char *word)
{
	size_t whole = str_len(word), len = whole;

	while (len > 1 && word[len - 1] == '/')
		word[--len] = 0;
	return len < whole;
}

/* What is to be removed or moved. A final slash demands a directory, and not a link to one. */
static int find_victim(const struct shell *shell, char *word, uint32_t flags, struct found *out,
		       struct keel_error *err)
{
	bool slash = drop_final_slashes(word);

	TRY(find(shell, word, flags | WRITING, out, err));
	if (slash && out->stat.kind && out->stat.kind != KEEL_DIRECTORY)
		return refuse(out, KEEL_ENOTDIR, keel_status_text(KEEL_ENOTDIR), err);
	return KEEL_OK;
}

int command_rm(struct shell *shell, struct arguments args, struct keel_error *err)
{
	for (size_t i = 0; i < args.count; i++) {
		struct found found;

		TRY(find_victim(shell, args.at[i], args.flags & SHELL_FLAG('f') ? OPTIONAL : 0,
				&found, err));
		if (!found.stat.kind)
			continue;
		if (args.flags & SHELL_FLAG('r')) {
			TRY(check_removable(&found, err));
			TRY(remove_tree(&found, 0, err));
		} else {
			TRY(tree_blame(found.place.ops->remove(found.place, found.stat.kind, err),
				       args.at[i], err));
		}
	}
	return KEEL_OK;
}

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
	uint32_t mode = to->stat.kind ? TREE_USUAL_MODE : from->stat.mode & ~SET_ID_BITS;
	const struct tree_ops *ops = to->place.ops;
	struct copying copying = { 0 };
	int rc;

	TRY(tree_blame(ops->start(to->place, mode, false, &copying.output, err), to->place.path,
		       err));
	rc = from->place.ops->read(from->place, copy_chunk, &copying, err);
	return tree_blame(ops->finish(&copying.output, rc, err),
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
		TRY(tree_blame(to->place.ops->remove(to->place, to->stat.kind, err), to->place.path,
			       err));
		to->stat.kind = 0;
	}
	if (kind == KEEL_FILE)
		return copy_file(from, to, err);
	if (to->stat.kind)
		return KEEL_OK;
	if (kind == KEEL_SYMLINK)
		TRY(tree_blame(from->place.ops->stat(from->place, false, &stat, target, err),
			       from->place.path, err));
	return tree_blame(to->place.ops->make(to->place, &from->stat, target, err), to->place.path,
			  err);
}

static int check_replaceable(const struct found *from, const struct found *to,
			     struct keel_error *err)
{
	if (is_same(&from->stat, &to->stat))
		return refuse(to, KEEL_EINVAL, "is the source itself", err);
	if (!to->stat.kind ||
	    (from->stat.kind == KEEL_DIRECTORY) == (to->stat.kind == KEEL_DIRECTORY))
		return KEEL_OK;
	if (to->stat.kind == KEEL_DIRECTORY)
		return refuse(to, KEEL_EISDIR, keel_status_text(KEEL_EISDIR), err);
	return refuse(to, KEEL_ENOTDIR, keel_status_text(KEEL_ENOTDIR), err);
}

/* For a move between mounts, which is never part of a transaction. */
static int copy_attrs(const struct found *from, const struct found *to, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HEAP);
	struct fs_call get = { .request.op = FS_GET_XATTRS, .out = &xattrs };
	struct fs_call set = { .request.op = FS_SET_ATTRS };
	const struct keel_stat *stat = &from->stat;
	sys_handle root = from->place.shell->root;

	TRY(tree_blame(files_call_at(root, from->place.path, NULL, OPEN_NOFOLLOW, &get, err),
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
	return tree_blame(files_call_at(root, to->place.path, NULL, OPEN_NOFOLLOW, &set, err),
			  to->place.path, err);
}

/* NOLINTNEXTLINE(misc-no-recursion): to MAX_DEPTH */
static int copy_tree(const struct found *from, struct found *to, bool moving, unsigned depth,
		     struct keel_error *err)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	char from_path[SYS_PATH_BYTES + 1], to_path[SYS_PATH_BYTES + 1];
	struct found from_child, to_child;

	TRY(check_replaceable(from, to, err));
	if (from->stat.kind == KEEL_DIRECTORY)
		TRY(list_children(from, depth, &listing, err));
	TRY(copy_entry(from, to, err));
	for (size_t i = 0; i < listing.entries.count; i++) {
		struct span name = span_str(listing.entries.at[i].name);

		TRY(find_child(from, name, 0, from_path, &from_child, err));
		TRY(find_child(to, name, WRITING | OPTIONAL, to_path, &to_child, err));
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
	size_t len = (size_t)((const char *)last_name(place.path).ptr - place.path);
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
	struct span name = last_name(from->place.path);
	struct found dir;

	if (from->stat.kind == KEEL_DIRECTORY)
		drop_final_slashes(word);
	/* A copy of "a/.." goes into the directory, as one of "a/." does, and not above it. */
	if (span_equal(name, span_str("..")))
		name = span_str(".");
	flags |= WRITING | OPTIONAL;
	TRY(find(shell, word, flags | FOLLOW, &dir, err));
	if (dir.stat.kind == KEEL_DIRECTORY)
		TRY(find_child(&dir, name, flags, path, out, err));
	else
		TRY(find(shell, word, flags, out, err));
	TRY(check_replaceable(from, out, err));
	if (from->stat.kind == KEEL_DIRECTORY && is_within(out->place, from))
		return refuse(out, KEEL_EINVAL, "is inside the source", err);
	return KEEL_OK;
}

int command_cp(struct shell *shell, struct arguments args, struct keel_error *err)
{
	uint32_t follow = args.flags & SHELL_FLAG('r') ? 0 : FOLLOW;
	char path[SYS_PATH_BYTES + 1];
	struct found from, to;

	TRY(find(shell, args.at[0], follow, &from, err));
	if (follow && from.stat.kind != KEEL_FILE)
		return refuse(&from, KEEL_EFILETYPE, "is not a regular file; use -r", err);
	TRY(find_destination(&from, args.at[1], follow, path, &to, err));
	return copy_tree(&from, &to, false, 0, err);
}

int command_mv(struct shell *shell, struct arguments args, struct keel_error *err)
{
	char path[SYS_PATH_BYTES + 1];
	struct found from, to;
	int rc;

	TRY(find_victim(shell, args.at[0], 0, &from, err));
	TRY(check_removable(&from, err));
	TRY(find_destination(&from, args.at[1], 0, path, &to, err));
	rc = from.place.ops->rename(from.place, to.place, err);
	if (rc != KEEL_EXDEV)
		return tree_blame(rc, to.place.path, err);

	/* From one mount to another. As a rename does, it replaces, and never merges. */
	if (to.stat.kind)
		TRY(tree_blame(to.place.ops->remove(to.place, to.stat.kind, err), to.place.path,
			       err));
	to.stat.kind = 0;
	TRY(copy_tree(&from, &to, true, 0, err));
	/* The source goes only once its copy is durable. */
	TRY(command_sync(shell, args, err));
	return remove_tree(&from, 0, err);
}

/* The overlay is memory, and has nothing to flush. */
int command_sync(struct shell *shell, struct arguments args, struct keel_error *err)
{
	const struct mount *data = &shell->mounts[MOUNT_DATA];
	struct fs_call fsync = { .request.op = FS_FSYNC };

	if (!data->handle)
		return KEEL_OK;
	return tree_blame(files_call_at(data->handle, "/", NULL, 0, &fsync, err), data->path, err);
}
