/*
 * snapshot.c - takes a snapshot of a tree, through Linux's system calls or through a server, and
 * compares two.
 */
#include "unit/servers/ext/snapshot.h"

#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/entry.h"
#include "base/sort.h"
#include "base/table.h"
#include "base/xattrs.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"
#include "unit/servers/ext/mem_image.h"

/* A damaged image can loop, or claim terabytes. */
enum { MAX_PATHS = 1 << 18, MAX_PATH_BYTES = 1 << 14, MAX_DATA_BYTES = 64 << 20 };
enum { BATCH_ENTRIES = 37 }; /* few, so that cursors matter */

static uint8_t scratch[256 * CHUNK_BYTES];

uint64_t digest_data(uint64_t offset, struct span data)
{
	static const uint8_t zeros[CHUNK_BYTES];
	uint64_t digest = 0;

	for (struct span chunk = { 0 }; data.len; offset += CHUNK_BYTES) {
		span_take(&data, MIN(data.len, CHUNK_BYTES), &chunk);
		if (memcmp(chunk.ptr, zeros, chunk.len) != 0)
			digest += hash_bytes(offset, chunk);
	}
	return digest;
}

void snapshot_add(struct snapshot *snapshot, const char *path, const struct entry_info *info)
{
	const struct keel_stat *stat = &info->stat;
	bool dir = stat->kind == KEEL_DIRECTORY;
	char attributes[256] = "", *line;

	if (strcmp(path, "/lost+found") == 0)
		return;
	if (!snapshot->contents_only)
		snprintf(attributes, sizeof(attributes),
			 "mode=%o owner=%u:%u links=%u device=%u:%u mtime=%jd.%09u xattrs=%zu:%jx",
			 stat->mode, stat->uid, stat->gid, dir ? 0 : stat->links, stat->dev_major,
			 stat->dev_minor, stat->mtime.sec, stat->mtime.nsec, info->xattrs.len,
			 hash_bytes(0, info->xattrs));
	MUST(asprintf(&line, "%s %s size=%ju data=%jx %s", path, keel_kind_name(stat->kind),
		      dir ? 0 : stat->size_bytes, info->digest, attributes));
	REQUIRE(VEC_PUSH(HOST_HEAP, &snapshot->lines, line), "out of memory");
}

static uint64_t digest_host_file(const char *path)
{
	CLEANUP(fd_drop) int fd = open(path, O_RDONLY | O_CLOEXEC);
	uint64_t digest = 0;
	ssize_t got;

	MUST(fd);
	for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0; at += got) {
		MUST(got = pread(fd, scratch, 16 * CHUNK_BYTES, at));
		digest += digest_data((uint64_t)at, span_of(scratch, (size_t)got));
	}
	REQUIRE(errno == ENXIO, "%s: %s", path, strerror(errno));
	return digest;
}

static void read_host_xattrs(const char *path, struct buf *set)
{
	static char names[1 << 16];
	ssize_t bytes, got;

	MUST(bytes = llistxattr(path, names, sizeof(names)));
	for (const char *name = names; name < names + bytes; name += strlen(name) + 1) {
		MUST(got = lgetxattr(path, name, scratch, KEEL_XATTR_MAX));
		assert_ok(xattrs_add(set, span_str(name), span_of(scratch, (size_t)got), NULL));
	}
	assert_ok(xattrs_sort(set, NULL));
}

static void add_host_entry(struct snapshot *snapshot, const char *path, const char *shown,
			   const struct stat *st)
{
	static const uint8_t kinds[16] = {
		[S_IFREG >> 12] = KEEL_FILE,	     [S_IFDIR >> 12] = KEEL_DIRECTORY,
		[S_IFLNK >> 12] = KEEL_SYMLINK,	     [S_IFIFO >> 12] = KEEL_FIFO,
		[S_IFSOCK >> 12] = KEEL_SOCKET,	     [S_IFCHR >> 12] = KEEL_CHAR_DEVICE,
		[S_IFBLK >> 12] = KEEL_BLOCK_DEVICE,
	};
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	struct entry_info info = { .stat = {
					   .kind = kinds[st->st_mode >> 12],
					   .mode = st->st_mode & MODE_ALL,
					   .uid = st->st_uid,
					   .gid = st->st_gid,
					   .links = (uint32_t)st->st_nlink,
					   .dev_major = major(st->st_rdev),
					   .dev_minor = minor(st->st_rdev),
					   .size_bytes = (uint64_t)st->st_size,
					   .mtime = { st->st_mtim.tv_sec,
						      (uint32_t)st->st_mtim.tv_nsec },
				   } };
	ssize_t got;

	if (S_ISREG(st->st_mode))
		info.digest = digest_host_file(path);
	if (S_ISLNK(st->st_mode)) {
		MUST(got = readlink(path, (char *)scratch, sizeof(scratch)));
		info.digest = digest_data(0, span_of(scratch, (size_t)got));
	}
	read_host_xattrs(path, &xattrs);
	info.xattrs = buf_span(&xattrs);
	snapshot_add(snapshot, shown, &info);
}

void snapshot_of_host(struct snapshot *snapshot, const char *root)
{
	FTS *walk = fts_open((char *[]){ (char *)root, NULL }, FTS_PHYSICAL, NULL);

	REQUIRE(walk, "%s: %s", root, strerror(errno));
	for (const FTSENT *entry; (entry = fts_read(walk));) {
		REQUIRE(!entry->fts_errno, "%s: %s", entry->fts_path, strerror(entry->fts_errno));
		if (entry->fts_level && entry->fts_info != FTS_DP)
			add_host_entry(snapshot, entry->fts_accpath, entry->fts_path + strlen(root),
				       entry->fts_statp);
	}
	fts_close(walk);
}

struct pending {
	char *path;
	struct fs_entry entry;
};

struct walk {
	struct filesystem *fs;
	struct keel_error *err;
	VEC(struct pending) queue;
	const char *parent;
	uint64_t cursor;
	size_t room;
};

static void walk_free(struct walk *walk)
{
	for (size_t i = 0; i < walk->queue.count; i++)
		free(walk->queue.at[i].path);
	VEC_FREE(HOST_HEAP, &walk->queue);
}

static bool enqueue(void *context, struct span name, const struct fs_entry *entry, uint64_t next)
{
	struct walk *walk = context;
	struct pending pending = { .entry = *entry };

	REQUIRE(name_is_valid(name), "the server listed \"%.*s\"", SPAN_ARG(name));
	if (!walk->room)
		return false;
	walk->room--;
	walk->cursor = next;
	MUST(asprintf(&pending.path, "%s/%.*s", walk->parent, SPAN_ARG(name)));
	REQUIRE(VEC_PUSH(HOST_HEAP, &walk->queue, pending), "out of memory");
	return true;
}

/* Whatever is listed must also be found by name. */
static int list_dir(struct walk *walk, const char *path, fs_node dir)
{
	const struct filesystem_ops *ops = walk->fs->ops;
	size_t first = walk->queue.count;
	struct fs_entry found;

	walk->parent = path;
	walk->cursor = 0;
	do {
		walk->room = BATCH_ENTRIES;
		TRY(ops->readdir(walk->fs, dir, walk->cursor, enqueue, walk, walk->err));
		if (walk->queue.count > MAX_PATHS || strlen(path) > MAX_PATH_BYTES)
			return FAIL_PLAIN(walk->err, KEEL_ELIMIT);
	} while (!walk->room);
	for (size_t i = first; i < walk->queue.count; i++) {
		const struct pending *child = &walk->queue.at[i];

		TRY(ops->lookup(walk->fs, dir, span_str(child->path + strlen(path) + 1), &found,
				walk->err));
		if (found.node != child->entry.node)
			return FAIL(walk->err, KEEL_ECORRUPT, "%s is listed twice", child->path);
	}
	return KEEL_OK;
}

static int digest_file(struct walk *walk, const struct fs_entry *entry, uint64_t *digest)
{
	const struct filesystem_ops *ops = walk->fs->ops;
	uint64_t start, end, at = 0;
	size_t got;

	for (size_t total = 0; total < MAX_DATA_BYTES; total += got) {
		TRY(ops->next_data(walk->fs, entry->node, at, &start, &end, walk->err));
		REQUIRE(entry->stat.flags & KEEL_STAT_SPARSE || start == at,
			"a file that is not sparse has a hole");
		if (start == end)
			return KEEL_OK;
		TRY(ops->read(walk->fs, entry->node, start, scratch,
			      MIN(end - start, sizeof(scratch)), &got, walk->err));
		REQUIRE(got, "a read gave nothing");
		*digest += digest_data(start, span_of(scratch, got));
		at = start + got;
	}
	return FAIL_PLAIN(walk->err, KEEL_ELIMIT);
}

static int add_served_entry(struct snapshot *snapshot, struct walk *walk, struct pending pending)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	CLEANUP(buf_free) struct buf target = buf_on(HOST_HEAP);
	const struct filesystem_ops *ops = walk->fs->ops;
	struct entry_info info = { .stat = pending.entry.stat };
	int rc = KEEL_OK;

	if (info.stat.kind == KEEL_DIRECTORY)
		rc = list_dir(walk, pending.path, pending.entry.node);
	if (rc != KEEL_ENOTSUP)
		TRY(rc);
	if (info.stat.kind == KEEL_FILE)
		TRY(digest_file(walk, &pending.entry, &info.digest));
	if (info.stat.kind == KEEL_SYMLINK) {
		TRY(ops->readlink(walk->fs, pending.entry.node, &target, walk->err));
		info.digest = digest_data(0, buf_span(&target));
	}
	if (!(info.stat.flags & KEEL_STAT_NO_XATTRS))
		TRY(ops->get_xattrs(walk->fs, pending.entry.node, &xattrs, walk->err));
	info.xattrs = buf_span(&xattrs);
	REQUIRE(xattrs_are_valid(info.xattrs), "the xattrs of %s are malformed", pending.path);
	snapshot_add(snapshot, pending.path, &info);
	return KEEL_OK;
}

int snapshot_of_server(struct snapshot *snapshot, struct filesystem *fs, fs_node dir,
		       struct keel_error *err)
{
	CLEANUP(walk_free) struct walk walk = { .fs = fs, .err = err };

	TRY(list_dir(&walk, "", dir));
	for (size_t i = 0; i < walk.queue.count; i++) {
		struct pending pending = walk.queue.at[i];

		if (pending.entry.node == dir)
			return FAIL_PLAIN(err, KEEL_ELOOP);
		TRY(error_at(err, add_served_entry(snapshot, &walk, pending), pending.path));
	}
	return KEEL_OK;
}

uint64_t snapshot_digest(const struct snapshot *snapshot)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < snapshot->lines.count; i++)
		digest += hash_bytes(0, span_str(snapshot->lines.at[i]));
	return digest;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void snapshot_require_equal(struct snapshot *want, struct snapshot *got, const char *what)
{
	if (snapshot_digest(want) == snapshot_digest(got))
		return;
	sort(want->lines.at, want->lines.count, sizeof(char *), by_text);
	sort(got->lines.at, got->lines.count, sizeof(char *), by_text);
	for (size_t i = 0; i < MAX(want->lines.count, got->lines.count); i++) {
		const char *wanted = i < want->lines.count ? want->lines.at[i] : "nothing";
		const char *found = i < got->lines.count ? got->lines.at[i] : "nothing";

		if (strcmp(wanted, found) != 0)
			fprintf(stderr, "wanted %s\n   got %s\n", wanted, found);
		REQUIRE(strcmp(wanted, found) == 0, "%s: the trees differ", what);
	}
}

void snapshot_free(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->lines.count; i++)
		free(snapshot->lines.at[i]);
	VEC_FREE(HOST_HEAP, &snapshot->lines);
}
