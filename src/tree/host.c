/*
 * host.c - reads a tree on the host. Each directory is opened from its parent with openat() and
 * O_NOFOLLOW, so no symlink is followed and no path is too long.
 *
 * An entry's `node` is a hash of its device, inode number, size and times. After each read, the
 * reader calls statx() and compares the hash. So the data is from the very file that was listed,
 * and that file has not changed.
 */
#include "tree/host.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/table.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/host_traits.h"
#include "linux/sys/inode.h"
#include "linux/sys/runtime.h"
#include "linux/sys/settle_mtime.h"

#define OPEN_DIRS 6

#define FAIL_CHANGED(err) FAIL(err, KEEL_ECONFLICT, "changed while it was being read")

/* The deepest few directories on the way to the one that was used last, held open. */
struct dir_stack {
	int root; /* borrowed */
	struct buf path;
	size_t count;
	struct {
		size_t path_bytes;
		int fd;
	} dirs[OPEN_DIRS];
};

struct host_tree {
	struct tree tree;
	int fd; /* O_PATH: the root if it is a directory, and otherwise the one that holds it */
	char name[KEEL_NAME_MAX + 1]; /* of the root in `fd` */
	struct dir_stack stack;
	struct buf xattrs;
	uint64_t listings;
};

struct host_reader {
	struct tree_reader reader;
	const struct host_tree *tree;
	struct dir_stack stack;
	struct buf data;
	int fd; /* the file that was used last, or -1 */
	uint64_t node;
};

/* A directory being listed, or the one that holds the root. */
struct visit {
	struct host_tree *tree;
	int dir;
	struct mount_identity mount;
	uint32_t flags;
	tree_visit_fn *visit;
	void *context;
	struct keel_error *err;
};

static struct dir_stack dir_stack_from(int root)
{
	return (struct dir_stack){ root, .path = buf_on(HOST_HEAP) };
}

static int dir_stack_top(const struct dir_stack *stack)
{
	return stack->count ? stack->dirs[stack->count - 1].fd : stack->root;
}

static void dir_stack_pop(struct dir_stack *stack)
{
	fd_drop(&stack->dirs[--stack->count].fd);
	stack->path.len = stack->count ? stack->dirs[stack->count - 1].path_bytes : 0;
}

static void dir_stack_free(struct dir_stack *stack)
{
	while (stack->count)
		dir_stack_pop(stack);
	buf_free(&stack->path);
}

static bool dir_stack_leads_to(const struct dir_stack *stack, struct span path)
{
	size_t len = stack->path.len;

	return len <= path.len && mem_compare(stack->path.ptr, path.ptr, len) == 0 &&
	       (len == path.len || path.ptr[len] == '/');
}

/* What was listed is gone, or is now of another kind. */
static int fail_open(struct keel_error *err)
{
	if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
		return FAIL_CHANGED(err);
	return fail_errno(err, errno, NULL);
}

static int dir_stack_push(struct dir_stack *stack, struct span name, struct keel_error *err)
{
	size_t old_len = stack->path.len;
	const char *path;
	int fd;

	if (old_len)
		buf_u8(&stack->path, '/');
	buf_put(&stack->path, name);
	path = buf_str(&stack->path);
	fd = path ? openat(dir_stack_top(stack), path + stack->path.len - name.len,
			   O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
		  : -1;
	if (fd < 0) {
		stack->path.len = old_len;
		return path ? fail_open(err) : FAIL_MEMORY(err);
	}
	if (stack->count == OPEN_DIRS) {
		fd_drop(&stack->dirs[0].fd);
		mem_move(stack->dirs, stack->dirs + 1, --stack->count * sizeof(*stack->dirs));
	}
	stack->dirs[stack->count].path_bytes = stack->path.len;
	stack->dirs[stack->count++].fd = fd;
	return KEEL_OK;
}

/* Make the directory at `path` the stack's top. */
static int dir_stack_seek(struct dir_stack *stack, struct span path, struct keel_error *err)
{
	while (stack->count && !dir_stack_leads_to(stack, path))
		dir_stack_pop(stack);
	while (stack->path.len < path.len) {
		size_t at = stack->path.len + (stack->count != 0);
		struct span rest = span_of(path.ptr + at, path.len - at);

		TRY(dir_stack_push(stack, span_of(rest.ptr, span_find(rest, '/')), err));
	}
	return KEEL_OK;
}

static uint64_t digest(struct mount_identity mount, const struct keel_stat *stat)
{
	const uint64_t facts[] = {
		makedev(mount.dev_major, mount.dev_minor),
		stat->inode,
		stat->size_bytes,
		(uint64_t)stat->mtime.sec,
		(uint64_t)stat->ctime.sec,
		(uint64_t)stat->mtime.nsec << 32 | stat->ctime.nsec,
	};

	return hash_bytes(0, span_of(facts, sizeof(facts)));
}

/* Reading such a file to find out could take its contents away, as from /proc/kmsg. */
static bool is_on_kernel_filesystem(int dir, const char *name)
{
	static const uint32_t magics[] = {
		PROC_SUPER_MAGIC, SYSFS_MAGIC,	  CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
		DEBUGFS_MAGIC,	  TRACEFS_MAGIC,  SECURITYFS_MAGIC,   SELINUX_MAGIC,
		SMACK_MAGIC,	  BINFMTFS_MAGIC, BPF_FS_MAGIC,	      RDTGROUP_SUPER_MAGIC,
	};
	CLEANUP(fd_drop) int fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct statfs fs;

	if (fstatfs(fd < 0 ? dir : fd, &fs) < 0)
		return false;
	for (size_t i = 0; i < ARRAY_LEN(magics); i++)
		if ((uint32_t)fs.f_type == magics[i])
			return true;
	return false;
}

/* A file that cannot be opened stays as it seems, and fails when it is read. */
static void confirm_holes(int dir, const char *name, struct keel_stat *stat)
{
	CLEANUP(fd_drop)
	int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd >= 0 && !inode_has_holes(fd))
		stat->flags &= ~(uint32_t)KEEL_STAT_SPARSE;
}

static int visit_entry(const struct visit *visit, const char *name, const char *shown_name)
{
	struct tree_entry entry = { .name = shown_name, .order = visit->tree->listings };
	struct buf *xattrs = &visit->tree->xattrs;
	struct keel_error *err = visit->err;
	char target[KEEL_TARGET_MAX + 1];
	struct mount_identity mount;

	/* Looking up "." would take the permission to search the root. */
	TRY(inode_stat(visit->dir, strcmp(name, ".") ? name : NULL, true, &entry.stat, &mount,
		       err));
	entry.device = makedev(mount.dev_major, mount.dev_minor);
	entry.node = digest(mount, &entry.stat);
	entry.is_unsized = entry.stat.kind == KEEL_FILE && !entry.stat.size_bytes &&
			   !mount.dev_major && is_on_kernel_filesystem(visit->dir, name);
	if (*shown_name && !mount_equal(mount, visit->mount))
		entry.stat.flags |= KEEL_STAT_MOUNT;
	if (visit->flags & TREE_CONFIRM_HOLES && entry.stat.flags & KEEL_STAT_SPARSE)
		confirm_holes(visit->dir, name, &entry.stat);
	if (entry.stat.kind == KEEL_SYMLINK) {
		TRY(inode_readlink(visit->dir, name, target, err));
		entry.target = span_str(target);
	}
	if (visit->flags & TREE_WITH_XATTRS) {
		buf_reset(xattrs);
		TRY(inode_xattrs(visit->dir, name, xattrs, &entry.xattr_errno, err));
		entry.xattrs = buf_span(xattrs);
	}
	return visit->visit(visit->context, &entry, err);
}

static int host_root(struct tree *base, uint32_t flags, tree_visit_fn *fn, void *context,
		     struct keel_error *err)
{
	struct host_tree *tree = CONTAINER_OF(base, struct host_tree, tree);
	const struct visit visit = { tree, tree->fd, { 0 }, flags, fn, context, err };

	return visit_entry(&visit, tree->name, "");
}

static int visit_listed(void *context, const char *name, uint32_t kind)
{
	const struct visit *visit = context;
	int rc = visit_entry(visit, name, name);

	/* What was removed just now might as well have been removed a moment sooner. */
	if (rc == KEEL_ENOENT && faccessat(visit->dir, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
	    errno == ENOENT)
		return KEEL_OK;
	return error_at(visit->err, rc, name);
}

static int list_dir(struct visit *visit, const char *path, struct keel_error *err)
{
	struct dir_stack *stack = &visit->tree->stack;
	struct keel_stat stat;

	TRY(dir_stack_seek(stack, span_str(*path ? path : "."), err));
	visit->dir = dir_stack_top(stack);
	visit->tree->listings++;
	TRY(inode_stat(visit->dir, NULL, true, &stat, &visit->mount, err));
	return inode_list(visit->dir, visit_listed, visit, err);
}

static int host_list(struct tree *base, struct tree_ref dir, uint32_t flags, tree_visit_fn *fn,
		     void *context, struct keel_error *err)
{
	struct host_tree *tree = CONTAINER_OF(base, struct host_tree, tree);
	struct visit visit = { tree, -1, { 0 }, flags, fn, context, err };
	int rc = strcmp(tree->name, ".") == 0 ? list_dir(&visit, dir.path, err)
					      : FAIL_PLAIN(err, KEEL_ENOTDIR);

	if (rc < 0)
		error_under(err, span_str(dir.path));
	return rc;
}

/* Should a FIFO or terminal have taken the file's place, it neither blocks us nor is read. */
static int select_file(struct host_reader *reader, struct tree_ref file, struct keel_error *err)
{
	const char *slash = strrchr(file.path, '/');
	const char *name = slash ? slash + 1 : file.path;

	if (reader->fd >= 0 && reader->node == file.node)
		return KEEL_OK;
	fd_drop(&reader->fd);
	TRY(dir_stack_seek(&reader->stack,
			   span_of(file.path, slash ? (size_t)(slash - file.path) : 0), err));
	reader->node = file.node;
	reader->fd = openat(dir_stack_top(&reader->stack), *name ? name : reader->tree->name,
			    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (reader->fd < 0)
		return fail_open(err);
	settle_mtime(reader->fd);
	return KEEL_OK;
}

/* A change explains a failure better than `rc` does. */
static int check_unchanged(const struct host_reader *reader, int rc, struct keel_error *err)
{
	struct keel_stat stat;
	struct mount_identity mount;

	TRY(inode_stat(reader->fd, NULL, true, &stat, &mount, err));
	return digest(mount, &stat) == reader->node ? rc : FAIL_CHANGED(err);
}

static int read_piece(struct host_reader *reader, struct tree_piece *piece, uint8_t *data,
		      struct keel_error *err)
{
	size_t got = 0;

	TRY(select_file(reader, piece->file, err));
	TRY(check_unchanged(
		reader, inode_read(reader->fd, piece->offset, data, piece->bytes, &got, err), err));
	piece->data = data;
	return got == piece->bytes ? KEEL_OK : FAIL(err, KEEL_EIO, "is shorter than its size says");
}

static int host_read(struct tree_reader *base, struct tree_piece *pieces, size_t count,
		     struct keel_error *err)
{
	struct host_reader *reader = CONTAINER_OF(base, struct host_reader, reader);
	uint8_t *data = tree_pieces_room(pieces, count, &reader->data);

	if (!data)
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < count; data += pieces[i++].bytes)
		TRY(error_at(err, read_piece(reader, &pieces[i], data, err), pieces[i].file.path));
	return KEEL_OK;
}

static int host_next_data(struct tree_reader *base, struct tree_ref file, uint64_t offset,
			  uint64_t *start, uint64_t *end, struct keel_error *err)
{
	struct host_reader *reader = CONTAINER_OF(base, struct host_reader, reader);
	int rc = select_file(reader, file, err);

	if (rc == KEEL_OK)
		rc = check_unchanged(reader, inode_next_data(reader->fd, offset, start, end, err),
				     err);
	return error_at(err, rc, file.path);
}

static void host_close_reader(struct tree_reader *base)
{
	struct host_reader *reader = CONTAINER_OF(base, struct host_reader, reader);

	fd_drop(&reader->fd);
	dir_stack_free(&reader->stack);
	buf_free(&reader->data);
	heap_free(HOST_HEAP, reader);
}

static int host_open_reader(struct tree *base, struct tree_reader **out, struct keel_error *err)
{
	static const struct tree_reader_ops ops = { host_read, host_next_data, host_close_reader };
	const struct host_tree *tree = CONTAINER_OF(base, struct host_tree, tree);
	struct host_reader *reader = HEAP_NEW(HOST_HEAP, struct host_reader);

	if (!reader)
		return FAIL_MEMORY(err);
	*reader = (struct host_reader){
		.reader.ops = &ops,
		.tree = tree,
		.stack = dir_stack_from(tree->fd),
		.data = buf_on(HOST_HEAP),
		.fd = -1,
	};
	*out = &reader->reader;
	return KEEL_OK;
}

static void host_close(struct tree *base)
{
	struct host_tree *tree = CONTAINER_OF(base, struct host_tree, tree);

	dir_stack_free(&tree->stack);
	buf_free(&tree->xattrs);
	fd_drop(&tree->fd);
	heap_free(HOST_HEAP, tree);
}

/* A root that is no directory is held by its name in the directory that it is in. */
static int open_root(struct host_tree *tree, const char *path, bool follow, struct keel_error *err)
{
	char whole[PATH_MAX];
	const char *name;
	struct stat st;

	tree->fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW));
	if (tree->fd >= 0)
		return KEEL_OK;
	if (errno != ENOTDIR || lstat(path, &st) < 0)
		return fail_errno(err, errno, NULL);
	mem_copy(whole, path, strlen(path) + 1); /* lstat() took it, so it fits */
	if (follow && S_ISLNK(st.st_mode) && !realpath(path, whole))
		return fail_errno(err, errno, NULL);

	name = basename(whole);
	if (strlen(name) > KEEL_NAME_MAX)
		return FAIL_PLAIN(err, KEEL_ENAMETOOLONG);
	mem_copy(tree->name, name, strlen(name) + 1);
	tree->fd = open(dirname(whole), O_PATH | O_DIRECTORY | O_CLOEXEC);
	return tree->fd < 0 ? fail_errno(err, errno, NULL) : KEEL_OK;
}

int tree_host_open(const char *path, bool follow, struct tree **out, struct keel_error *err)
{
	static const struct tree_ops ops = { host_root, host_list, host_open_reader, host_close };
	struct host_tree *tree = HEAP_NEW(HOST_HEAP, struct host_tree);
	int rc;

	*out = NULL;
	if (!tree)
		return FAIL_MEMORY(err);
	*tree = (struct host_tree){
		.tree = { &ops, .block_bytes = 4096 },
		.name = ".",
		.xattrs = buf_on(HOST_HEAP),
	};
	rc = open_root(tree, path, follow, err);
	tree->stack = dir_stack_from(tree->fd);
	tree->tree.traits = host_traits(strcmp(tree->name, ".") == 0 ? tree->fd : -1);
	if (rc < 0)
		host_close(&tree->tree);
	else
		*out = &tree->tree;
	return error_at(err, rc, path);
}
