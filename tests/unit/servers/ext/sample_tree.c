/*
 * sample_tree.c - builds the sample tree. Its sizes and offsets lie on the boundaries of inline
 * data, of blocks, and of the levels of the block maps.
 */
#include "unit/servers/ext/sample_tree.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/xattrs.h"
#include "linux/sys/fd.h"
#include "unit/servers/ext/fixture.h"

void sample_write(uint64_t offset, struct span data, const char *path_format, ...)
{
	CLEANUP(fd_drop) int fd = -1;
	char path[PATH_MAX];
	va_list args;

	va_start(args, path_format);
	vsnprintf(path, sizeof(path), path_format, args);
	va_end(args);
	MUST(fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
	assert_int_equal(pwrite(fd, data.ptr, data.len, (off_t)offset), data.len);
}

struct sample_acl sample_acl(uint32_t uid, uint32_t mode)
{
	const uint32_t entries[][2] = {
		{ 0x01, mode >> 6 }, { 0x02, 5 }, { 0x04, 4 }, { 0x10, mode >> 3 }, { 0x20, mode }
	};
	struct sample_acl acl;
	struct buf out = buf_fixed(acl.bytes, sizeof(acl.bytes));

	buf_u32(&out, 2);
	for (size_t i = 0; i < ARRAY_LEN(entries); i++) {
		buf_u16(&out, (uint16_t)entries[i][0]);
		buf_u16(&out, entries[i][1] & 7);
		buf_u32(&out, entries[i][0] == 0x02 ? uid : UINT32_MAX);
	}
	return acl;
}

static void add_files(unsigned wide_entries)
{
	static const size_t sizes[] = { 0,    1,    59,	  60,	 61,	130,
					1023, 1024, 4097, 12289, 49153, 300001 };

	for (size_t i = 0; i < ARRAY_LEN(sizes); i++)
		sample_write(0, noise(i, sizes[i]), "size-%zu", sizes[i]);
	MUST(mkdir("empty", 0700));
	MUST(mkdir("few", 0755));
	for (unsigned i = 0; i < 6; i++)
		sample_write(0, noise(i, i), "few/name-%u", i);
	MUST(mkdir("wide", 0755));
	for (unsigned i = 0; i < wide_entries; i++)
		sample_write(0, noise(i, i % 16 ? 0 : 100), "wide/\xc3\xa9\xff-%0*u",
			     (int)(i % 250), i);
	MUST(link("size-4097", "few/hard"));
	MUST(chmod("size-1", 06755));
}

static void add_holes(void)
{
	for (uint64_t i = 0; i < 400; i++)
		sample_write(i * 16384 + 5000, noise(i, 700), "striped");
	sample_write(70 * MIB, noise(1, 5000), "far");
	sample_write(4096 * MIB - 3000, noise(2, 6000), "far");
	sample_write(5000 * MIB + 1, noise(3, 10), "far");
	sample_write(0, noise(4, 3000), "hole-at-end");
	MUST(truncate("hole-at-end", MIB));
}

static void add_preallocated(void)
{
	CLEANUP(fd_drop) int fd = open("preallocated", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	MUST(fallocate(fd, 0, 0, 500000));
	MUST(fallocate(fd, FALLOC_FL_KEEP_SIZE, 600000, 100000));
	sample_write(200000, noise(5, 10000), "preallocated");
}

static void add_special(void)
{
	static const size_t lengths[] = { 1, 59, 60, 100, 1023 };
	char target[1024] = "", name[32];

	for (size_t i = 0; i < ARRAY_LEN(lengths); i++) {
		memset(target, 't', lengths[i]);
		snprintf(name, sizeof(name), "link-%zu", lengths[i]);
		MUST(symlink(target, name));
	}
	MUST(mkfifo("fifo", 0640));
	MUST(mknod("socket", S_IFSOCK | 0600, 0));
	if (mknod("char", S_IFCHR | 0600, makedev(240, 3)) == 0)
		MUST(mknod("block", S_IFBLK | 0660, makedev(4000, 1000000)));
	if (chown("size-59", 100000, 4000000000U) == 0)
		MUST(lchown("link-60", 65536, 7));
}

static void set_xattr(const char *path, const char *name, struct span value)
{
	REQUIRE(setxattr(path, name, value.ptr, value.len, 0) == 0 || errno == ENOTSUP ||
			errno == EPERM,
		"setxattr: %s", strerror(errno));
}

static void add_xattrs(void)
{
	struct sample_acl acl = sample_acl((uint32_t)getuid(), 0750);

	set_xattr("size-1024", "user.small", noise(1, 5));
	set_xattr("size-1024", "user.empty", noise(1, 0));
	set_xattr("size-1024", "user.large", noise(2, 600));
	set_xattr("size-1023", "user.large", noise(2, 600));
	set_xattr("size-12289", "user.large", noise(2, 600));
	set_xattr("size-4097", "trusted.secret", noise(3, 20));
	set_xattr("size-49153", XATTR_ACL_ACCESS, span_of(&acl, sizeof(acl)));
	set_xattr("empty", XATTR_ACL_DEFAULT, span_of(&acl, sizeof(acl)));
}

static void set_times(bool fine)
{
	static const struct timespec fine_times[] = { { 1600000000, 999999999 },
						      { -86400, 1 },
						      { 2147483648, 5 },
						      { 9000000000, 123456789 } };
	FTS *walk = fts_open((char *[]){ ".", NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	time_t count = 0;

	REQUIRE(walk, "fts_open: %s", strerror(errno));
	for (const FTSENT *entry; (entry = fts_read(walk)); count++) {
		struct timespec time = fine ? fine_times[count % 4]
					    : (struct timespec){ .tv_sec = 1600000000 + count };

		MUST(utimensat(AT_FDCWD, entry->fts_path, (struct timespec[]){ time, time },
			       AT_SYMLINK_NOFOLLOW));
	}
	fts_close(walk);
}

void sample_build(const char *root, unsigned wide_entries, unsigned flags)
{
	CLEANUP(fd_drop) int back = open(".", O_PATH | O_CLOEXEC);

	REQUIRE(mkdir(root, 0755) == 0 || errno == EEXIST, "%s: %s", root, strerror(errno));
	MUST(chdir(root));
	add_files(wide_entries);
	if (flags & SAMPLE_HOLES)
		add_holes();
	if (flags & SAMPLE_PREALLOCATED)
		add_preallocated();
	add_special();
	add_xattrs();
	set_times(flags & SAMPLE_FINE_TIMES);
	MUST(fchdir(back));
}
