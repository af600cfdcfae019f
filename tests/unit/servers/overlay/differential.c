/*
 * differential.c - random operations, done by Linux and by a server.
 *
 * They work on handles, which are open on both sides. So they also reach what has been removed,
 * and apply to every kind of entry. There are few names, so that they often collide.
 */
#include "unit/servers/overlay/differential.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/xattrs.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"

enum { HANDLES = 12, NAMES = 7, MOST_OFFSET = 6 * OVERLAY_BLOCK_BYTES, MOST_WRITE = 10000 };

struct handle {
	fs_node node;
	int fd;
	uint32_t kind;
	char proc[32];
};

struct differential {
	struct handle handles[HANDLES]; /* the first is the root throughout */
	uint64_t seed, first_seed;
	unsigned step, successes;
	bool sockets;
};

static uint64_t pick(struct differential *both, uint64_t bound)
{
	return draw(&both->seed, bound);
}

/* Nearly always of this kind, if there is one; any, for 0. */
static struct handle *pick_handle(struct differential *both, uint32_t kind)
{
	struct handle *handle = &both->handles[pick(both, HANDLES)];

	for (int tries = 0; tries < 10 && kind && handle->kind != kind; tries++)
		handle = &both->handles[pick(both, HANDLES)];
	return handle;
}

static const char *pick_name(struct differential *both)
{
	static const char *const names[NAMES] = { "a", "b", "c", "d", "e f", "\xff\n", ".g" };

	return names[pick(both, NAMES)];
}

/* Often at the edge of a block. */
static uint64_t pick_size(struct differential *both, uint64_t bound)
{
	uint64_t size = pick(both, bound);

	return pick(both, 2) ? size : size - size % OVERLAY_BLOCK_BYTES + pick(both, 2);
}

/* `result` is Linux's, with errno. Returns whether both succeeded. */
static bool agree(struct differential *both, long result, struct fs_call *ours)
{
	int want = result < 0 ? status_from_errno(errno) : KEEL_OK, got = call(ours);

	/* Linux has no errno of its own for truncating what is not a file. */
	if (want == KEEL_EINVAL && ours->request.op == FS_TRUNCATE)
		want = KEEL_EFILETYPE;
	REQUIRE(got == want, "seed %ju, step %u: %s gave %s, and Linux %s",
		(uintmax_t)both->first_seed, both->step, fs_request_name(&ours->request),
		keel_status_name(got), keel_status_name(want));
	both->successes += got == KEEL_OK;
	return got == KEEL_OK;
}

static void hold(struct handle *handle, const struct fs_entry *entry, int fd)
{
	*handle = (struct handle){ .node = entry->node, .fd = fd, .kind = entry->stat.kind };
	snprintf(handle->proc, sizeof(handle->proc), "/proc/self/fd/%d", fd);
	assert_ok(ask((struct fs_request){ FS_OPEN, .node = entry->node }));
}

static void release(struct handle *handle)
{
	compare_inode(handle->node, handle->fd, "an open entry");
	assert_ok(ask((struct fs_request){ FS_CLOSE, .node = handle->node }));
	close(handle->fd);
}

static void hold_instead(struct differential *both, const struct fs_entry *entry, int fd)
{
	struct handle *handle = &both->handles[1 + pick(both, HANDLES - 1)], old = *handle;

	hold(handle, entry, fd);
	release(&old);
}

static struct fs_call named(enum fs_op op, const struct handle *dir, const char *name)
{
	return (struct fs_call){ .request = {
					 .op = op, .node = dir->node, .name = span_str(name) } };
}

static void do_lookup(struct differential *both, struct handle *dir, const char *name)
{
	struct fs_call ours = named(FS_LOOKUP, dir, name);
	int fd = openat(dir->fd, name, O_PATH | O_NOFOLLOW);

	if (agree(both, fd, &ours))
		hold_instead(both, &ours.entry, fd);
}

static void do_create(struct differential *both, struct handle *dir, const char *name)
{
	static const struct {
		uint32_t kind;
		mode_t type;
	} kinds[] = { { KEEL_FILE, S_IFREG }, { KEEL_FILE, S_IFREG }, { KEEL_FILE, S_IFREG },
		      { KEEL_DIRECTORY, 0 },  { KEEL_DIRECTORY, 0 },  { KEEL_DIRECTORY, 0 },
		      { KEEL_SYMLINK, 0 },    { KEEL_FIFO, S_IFIFO }, { KEEL_SOCKET, S_IFSOCK } };
	size_t choice = pick(both, ARRAY_LEN(kinds) - !both->sockets);
	struct fs_call ours = named(FS_CREATE, dir, name);
	struct fs_new_node *made = &ours.request.made;
	int result;

	made->kind = kinds[choice].kind;
	made->attrs =
		(struct attrs){ KEEL_ATTR_MODE | ATTR_OWNER, 0700 | (uint32_t)pick(both, 0100),
				.uid = geteuid(), .gid = getegid() };
	if (made->kind == KEEL_SYMLINK) {
		made->attrs.mask = ATTR_OWNER;
		made->target = span_str(pick_name(both));
		result = symlinkat((const char *)made->target.ptr, dir->fd, name);
	} else if (made->kind == KEEL_DIRECTORY) {
		result = mkdirat(dir->fd, name, made->attrs.mode);
	} else {
		result = mknodat(dir->fd, name, kinds[choice].type | made->attrs.mode, 0);
	}
	if (agree(both, result, &ours) && pick(both, 2))
		do_lookup(both, dir, name);
}

static void do_link(struct differential *both, struct handle *dir, const char *name)
{
	const struct handle *file = pick_handle(both, pick(both, 2) ? KEEL_FILE : 0);
	struct fs_call ours = named(FS_LINK, dir, name);

	ours.request.other = file->node;
	agree(both, linkat(AT_FDCWD, file->proc, dir->fd, name, AT_SYMLINK_FOLLOW), &ours);
}

static void do_remove(struct differential *both, struct handle *dir, const char *name)
{
	bool directory = pick(both, 2);
	struct fs_call ours = named(directory ? FS_RMDIR : FS_UNLINK, dir, name);

	agree(both, unlinkat(dir->fd, name, directory ? AT_REMOVEDIR : 0), &ours);
}

static void do_rename(struct differential *both, struct handle *dir, const char *name)
{
	static const unsigned flags[] = { 0, RENAME_NOREPLACE, RENAME_EXCHANGE };
	const struct handle *to = pick_handle(both, KEEL_DIRECTORY);
	struct fs_call ours = named(FS_RENAME, dir, name);
	const char *to_name = pick_name(both);

	/* Linux finds both directories before it looks in either. */
	if (to->kind != KEEL_DIRECTORY)
		to = dir;
	ours.request.other = to->node;
	ours.request.other_name = span_str(to_name);
	ours.request.how = (uint32_t)pick(both, 4) % 3;
	agree(both, renameat2(dir->fd, name, to->fd, to_name, flags[ours.request.how]), &ours);
}

static void do_write(struct differential *both, struct handle *file)
{
	CLEANUP(fd_drop) int fd = -1;
	uint8_t data[MOST_WRITE];
	struct fs_call ours = { .request = { .op = FS_WRITE, .node = file->node }, .from = data };
	uint64_t fill = pick(both, UINT64_MAX);

	if (file->kind != KEEL_FILE && file->kind != KEEL_DIRECTORY)
		return;
	ours.request.offset = pick_size(both, MOST_OFFSET);
	ours.request.data_bytes = pick_size(both, pick(both, 2) ? sizeof(data) : 20);
	for (size_t i = 0; i < ours.request.data_bytes; i++)
		data[i] = (uint8_t)(fill + i % 251);
	fd = open(file->proc, O_WRONLY);
	agree(both,
	      fd < 0 ? -1 : pwrite(fd, data, ours.request.data_bytes, (off_t)ours.request.offset),
	      &ours);
}

static void do_truncate(struct differential *both, struct handle *file)
{
	struct fs_call ours = { .request = { .op = FS_TRUNCATE, .node = file->node } };
	int result;

	ours.request.offset = pick_size(both, MOST_OFFSET);
	result = truncate(file->proc, (off_t)ours.request.offset);
	/* Filesystems differ on whether the same size is a modification. */
	if (agree(both, result, &ours))
		assert_return_code(utimensat(AT_FDCWD, file->proc, NULL, 0), errno);
}

/* Not every filesystem zeroes a range, so Linux punches it out and reserves it again. */
static void do_fallocate(struct differential *both, struct handle *file)
{
	CLEANUP(fd_drop) int fd = -1;
	struct fs_call ours = { .request = { .op = FS_FALLOCATE, .node = file->node } };
	uint32_t how =
		pick(both, 2) ? FS_FALLOCATE_PUNCH : (uint32_t)pick(both, FS_FALLOCATE_PUNCH);
	off_t offset = (off_t)pick_size(both, MOST_OFFSET);
	off_t bytes = (off_t)pick_size(both, MOST_WRITE - 1);
	int result = 0;

	if (file->kind != KEEL_FILE || !bytes)
		return;
	ours.request.how = how;
	ours.request.offset = (uint64_t)offset;
	ours.request.space_bytes = (uint64_t)bytes;
	fd = open(file->proc, O_WRONLY);
	if (fs_fallocate_zeroes(how))
		result = fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
	if (result == 0 && how != FS_FALLOCATE_PUNCH)
		result = fallocate(fd, fs_fallocate_grows(how) ? 0 : FALLOC_FL_KEEP_SIZE, offset,
				   bytes);
	/* Filesystems differ on which of these is a modification. */
	if (agree(both, result, &ours))
		assert_return_code(futimens(fd, NULL), errno);
}

static void do_set_attrs(struct differential *both, struct handle *any)
{
	struct fs_call ours = { .request = { .op = FS_SET_ATTRS, .node = any->node } };
	struct attrs *attrs = &ours.request.made.attrs;
	uint64_t choice = pick(both, 4);

	if (choice == 0 && any->kind != KEEL_SYMLINK) {
		*attrs =
			(struct attrs){ KEEL_ATTR_MODE, .mode = 0700 | (uint32_t)pick(both, 0100) };
		agree(both, chmod(any->proc, attrs->mode), &ours);
	} else if (choice == 1 && geteuid() == 0) {
		*attrs = (struct attrs){ ATTR_OWNER, .uid = 0, .gid = (uint32_t)pick(both, 3) };
		attrs->uid = attrs->gid * 1000;
		/* A user namespace may not map them. */
		if (chown(any->proc, attrs->uid, attrs->gid) == 0)
			agree(both, 0, &ours);
	} else {
		struct timespec time = { .tv_sec = (time_t)pick(both, EXPLICIT_TIMES_END) };

		*attrs = (struct attrs){ KEEL_ATTR_MTIME, .mtime.sec = time.tv_sec };
		agree(both, utimensat(AT_FDCWD, any->proc, (struct timespec[]){ time, time }, 0),
		      &ours);
	}
}

static void do_set_xattrs(struct differential *both, struct handle *any)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	struct fs_call ours = { .request = { .op = FS_SET_ATTRS, .node = any->node } };

	for (char name[] = "user.0"; name[5] < '2'; name[5]++) {
		struct span value = span_of("some\0value", pick(both, 10));

		/* Not every kind of entry, or filesystem, has them. */
		if (removexattr(any->proc, name) < 0 && errno != ENODATA)
			return;
		if (pick(both, 2) && setxattr(any->proc, name, value.ptr, value.len, 0) == 0)
			assert_ok(xattrs_add(&set, span_str(name), value, NULL));
	}
	ours.request.made.attrs = (struct attrs){ KEEL_ATTR_XATTRS, .xattrs = buf_span(&set) };
	agree(both, 0, &ours);
}

static void step(struct differential *both)
{
	static void (*const by_name[])(struct differential *, struct handle *, const char *) = {
		do_lookup, do_lookup, do_lookup, do_lookup, do_lookup, do_create, do_create,
		do_create, do_link,   do_remove, do_remove, do_rename, do_rename, do_rename,
	};
	static void (*const by_node[])(struct differential *, struct handle *) = {
		do_write, do_write, do_truncate, do_fallocate, do_set_attrs, do_set_xattrs,
	};
	size_t choice = pick(both, ARRAY_LEN(by_name) + ARRAY_LEN(by_node));
	struct handle *handle;

	if (choice >= ARRAY_LEN(by_node)) {
		handle = pick_handle(both, KEEL_DIRECTORY);
		by_name[choice - ARRAY_LEN(by_node)](both, handle, pick_name(both));
	} else {
		handle = pick_handle(both, choice < 4 ? KEEL_FILE : 0);
		by_node[choice](both, handle);
	}
}

unsigned differential_run(const char *dir, uint64_t seed, unsigned steps, bool sockets)
{
	struct differential both = { .seed = seed, .first_seed = seed, .sockets = sockets };
	struct fs_entry root = must_find("");

	for (size_t i = 0; i < HANDLES; i++)
		hold(&both.handles[i], &root, open(dir, O_PATH));
	for (; both.step < steps; both.step++)
		step(&both);
	for (size_t i = 0; i < HANDLES; i++)
		release(&both.handles[i]);
	return both.successes;
}
