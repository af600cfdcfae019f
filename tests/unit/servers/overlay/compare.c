/* compare.c - requiring a served inode or tree to equal one of Linux's. */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/xattrs.h"
#include "linux/sys/fd.h"
#include "linux/sys/inode.h"
#include "linux/sys/runtime.h"
#include "unit/servers/overlay/differential.h"

#define SAME(path, ours, theirs)                                                              \
	REQUIRE((ours) == (theirs), "%s: %s is %ju, not %ju", path, #ours, (uintmax_t)(ours), \
		(uintmax_t)(theirs))

enum { FILE_BYTES = 1 << 16, PAGE_ENTRIES = 3 };

static void compare_xattrs(fs_node node, const char *proc, const char *path)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	char names[1024], value[1024];
	ssize_t bytes = listxattr(proc, names, sizeof(names));
	struct keel_xattr xattr;
	size_t ours = 0, theirs = 0;

	assert_ok(call(&(struct fs_call){ .request = { .op = FS_GET_XATTRS, .node = node },
					  .out = &set }));
	for (struct span rest = buf_span(&set); xattrs_next(&rest, &xattr);) {
		ssize_t got = getxattr(proc, xattr.name, value, sizeof(value));

		REQUIRE(got >= 0 && span_equal(xattr_value(&xattr), span_of(value, (size_t)got)),
			"%s: %s differs", path, xattr.name);
		ours += span_starts_with(span_str(xattr.name), "user.");
	}
	for (ssize_t at = 0; at < bytes; at += (ssize_t)strlen(names + at) + 1)
		theirs += span_starts_with(span_str(names + at), "user.");
	SAME(path, ours, theirs);
}

/* Whatever is called a hole must be zeros. */
static void compare_holes(fs_node node, struct span contents, const char *path)
{
	struct fs_call next = { .request = { .op = FS_NEXT_DATA, .node = node } };

	do {
		size_t hole_end;

		assert_ok(call(&next));
		hole_end = next.range.start < next.range.end ? next.range.start : contents.len;
		REQUIRE(next.range.start == next.range.end || next.range.end <= contents.len,
			"%s: data past the end", path);
		for (size_t at = next.request.offset; at < hole_end; at++)
			REQUIRE(!contents.ptr[at], "%s: byte %zu is not in a hole", path, at);
		next.request.offset = next.range.end;
	} while (next.range.start < next.range.end);
}

static void compare_contents(fs_node node, const char *proc, const char *path)
{
	static uint8_t theirs[FILE_BYTES];
	CLEANUP(fd_drop) int fd = open(proc, O_RDONLY);
	struct fs_call ours = { .request = {
					.op = FS_READ, .node = node, .data_bytes = FILE_BYTES } };
	size_t bytes;

	assert_ok(inode_read(fd, 0, theirs, sizeof(theirs), &bytes, NULL));
	assert_ok(call(&ours));
	REQUIRE(span_equal(span_of(ours.read.data, ours.read.bytes), span_of(theirs, bytes)),
		"%s: the contents differ", path);
	compare_holes(node, span_of(theirs, bytes), path);
}

static void compare_target(fs_node node, int fd, const char *path)
{
	CLEANUP(buf_free) struct buf ours = buf_on(HOST_HEAP);
	char theirs[KEEL_TARGET_MAX + 1];

	assert_ok(inode_readlink(fd, "", theirs, NULL));
	assert_ok(call(
		&(struct fs_call){ .request = { .op = FS_READLINK, .node = node }, .out = &ours }));
	REQUIRE(span_equal(buf_span(&ours), span_str(theirs)), "%s: the targets differ", path);
}

struct name_count {
	int dir;
	size_t names;
};

/* In a directory that merges with no other, overlayfs lists whiteouts, which it cannot find. */
static int count_name(void *context, const char *name, uint32_t kind)
{
	struct name_count *name_count = context;

	name_count->names += faccessat(name_count->dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
	return KEEL_OK;
}

static void compare_names(fs_node node, const char *proc, const char *path)
{
	CLEANUP(buf_free) struct buf items = buf_on(HOST_HEAP);
	CLEANUP(fd_drop) int fd = open(proc, O_RDONLY);
	struct fs_call list = {
		.request = { .op = FS_READDIR, .node = node, .limit = PAGE_ENTRIES }, .out = &items
	};
	struct name_count theirs = { fd, 0 };
	size_t ours = 0;
	char name[KEEL_NAME_MAX + 1];
	struct fs_item item;

	do {
		assert_ok(call(&list));
		list.request.offset = list.listing.next;
	} while (list.listing.more);
	for (struct span rest = buf_span(&items); fs_item_next(&rest, &item); ours++) {
		snprintf(name, sizeof(name), "%.*s", SPAN_ARG(item.name));
		REQUIRE(faccessat(fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0, "%s has %s", path,
			name);
	}
	/* Linux refuses to list a directory that has been removed. */
	IGNORE(inode_list(fd, count_name, &theirs, NULL));
	SAME(path, ours, theirs.names);
}

void compare_inode(fs_node node, int fd, const char *path)
{
	struct fs_call stat = { .request = { .op = FS_STAT, .node = node } };
	const struct keel_stat *ours = &stat.entry.stat;
	struct keel_stat theirs;
	struct mount_identity mount;
	char proc[32];

	snprintf(proc, sizeof(proc), "/proc/self/fd/%d", fd);
	assert_ok(inode_stat(fd, NULL, false, &theirs, &mount, NULL));
	assert_ok(call(&stat));
	SAME(path, ours->kind, theirs.kind);
	SAME(path, ours->mode, theirs.mode);
	SAME(path, ours->uid, theirs.uid);
	SAME(path, ours->gid, theirs.gid);
	SAME(path, ours->dev_major, theirs.dev_major);
	SAME(path, ours->dev_minor, theirs.dev_minor);
	SAME(path, MIN(ours->mtime.sec, EXPLICIT_TIMES_END),
	     MIN(theirs.mtime.sec, EXPLICIT_TIMES_END));
	/* Some filesystems do not count a directory's links, and say 1. */
	if (ours->kind != KEEL_DIRECTORY || theirs.links != 1)
		SAME(path, ours->links, theirs.links);
	compare_xattrs(node, proc, path);
	if (ours->kind == KEEL_DIRECTORY) {
		compare_names(node, proc, path);
		return;
	}
	SAME(path, ours->size_bytes, theirs.size_bytes);
	if (ours->kind == KEEL_FILE)
		compare_contents(node, proc, path);
	else if (ours->kind == KEEL_SYMLINK)
		compare_target(node, fd, path);
}

struct numbers {
	uint64_t ours, theirs;
};

static struct {
	size_t prefix_bytes;
	VEC(struct numbers) met;
} walk;

static int compare_entry(const char *path, const struct stat *st, int type, struct FTW *where)
{
	CLEANUP(fd_drop) int fd = open(path, O_PATH | O_NOFOLLOW);
	struct numbers numbers;
	struct fs_entry entry;

	if (type == FTW_NS) {
		assert_status(find(path + walk.prefix_bytes, &entry), KEEL_ENOENT);
		return 0;
	}
	entry = must_find(path + walk.prefix_bytes);
	numbers = (struct numbers){ entry.stat.inode, st->st_ino };
	compare_inode(entry.node, fd, path);
	if (S_ISDIR(st->st_mode))
		return 0;
	for (size_t i = 0; i < walk.met.count; i++)
		SAME(path, walk.met.at[i].ours == numbers.ours,
		     walk.met.at[i].theirs == numbers.theirs);
	return !VEC_PUSH(HOST_HEAP, &walk.met, numbers);
}

void compare_tree(const char *dir)
{
	walk.prefix_bytes = strlen(dir);
	assert_int_equal(nftw(dir, compare_entry, 16, FTW_PHYS), 0);
	VEC_FREE(HOST_HEAP, &walk.met);
}
