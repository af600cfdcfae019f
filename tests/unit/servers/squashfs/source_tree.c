/* source_tree.c - trees on the host, and the images that mksquashfs makes of them. */
#include "unit/servers/squashfs/source_tree.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"
#include "support/tool.h"

static int enter_new_dir(const char *pattern, void **state)
{
	char *dir = strdup(pattern);

	*state = dir;
	return dir && mkdtemp(dir) && chdir(dir) == 0 ? mkdir("tree", 0755) : -1;
}

int source_setup(void **state)
{
	return enter_new_dir("/tmp/keel-squashfs-XXXXXX", state);
}

int source_setup_in_memory(void **state)
{
	return enter_new_dir("/dev/shm/keel-squashfs-XXXXXX", state);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *where)
{
	return remove(path);
}

int source_teardown(void **state)
{
	int rc = chdir("/") == 0 ? nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS) : -1;

	free(*state);
	return rc;
}

static void write_text(int fd, uint64_t seed, off_t at, size_t bytes, unsigned alphabet)
{
	CLEANUP(buf_free) struct buf text = buf_on(HOST_HEAP);

	while (text.len < bytes && !text.failed) {
		uint8_t letter = (uint8_t)('a' + draw(&seed, alphabet));

		buf_u32(&text, alphabet < 256 ? letter * 0x01010101U : (uint32_t)draw(&seed, ~0U));
	}
	assert_int_equal(pwrite(fd, text.ptr, bytes, at), bytes);
}

static int create(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);

	MUST(fd);
	return fd;
}

void source_file(uint64_t seed, size_t bytes, const char *path_format, ...)
{
	CLEANUP(fd_drop) int fd = -1;
	char path[PATH_MAX];
	va_list args;

	va_start(args, path_format);
	vsnprintf(path, sizeof(path), path_format, args);
	va_end(args);
	fd = create(path);
	write_text(fd, seed, 0, bytes, 26);
}

static void add_files(size_t block_bytes)
{
	const size_t sizes[] = { 0, 1, block_bytes - 1, block_bytes, 2 * block_bytes + 77 };
	CLEANUP(fd_drop) int noise = create("tree/noise");
	CLEANUP(fd_drop) int holes = create("tree/holes");
	CLEANUP(fd_drop) int islands = create("tree/islands");

	for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
		source_file(i, sizes[i], "tree/size-%zu", sizes[i]);
		source_file(i, sizes[i], "tree/deep/er/duplicate-%zu", sizes[i]);
	}
	write_text(noise, 9, 0, block_bytes + 300, 256);
	MUST(ftruncate(holes, (off_t)(3 * block_bytes + 5)));
	write_text(islands, 10, (off_t)(2 * block_bytes), 100, 26);
	write_text(islands, 11, (off_t)(5 * block_bytes), 100, 26);
}

/* mksquashfs stores a value out of line when it meets it for the second time. */
static void add_xattrs(void)
{
	static const char shared[] = "a value that is longer than a reference to it";

	if (setxattr("tree/noise", "user.shared", shared, sizeof(shared), 0) < 0) {
		print_message("this filesystem has no user xattrs, so the sample has none\n");
		return;
	}
	MUST(setxattr("tree/noise", "user.empty", "", 0, 0));
	MUST(setxattr("tree/deep", "user.z", "last", 4, 0));
	MUST(setxattr("tree/deep", "user.again", shared, sizeof(shared), 0));
}

void source_sample(size_t block_bytes, unsigned wide_entries)
{
	static const struct timespec after_2038[2] = { { 4000000000, 0 }, { 4000000000, 0 } };

	MUST(mkdir("tree/deep", 02750));
	MUST(mkdir("tree/deep/er", 01777));
	MUST(mkdir("tree/empty", 0700));
	MUST(mkdir("tree/wide", 0755));
	add_files(block_bytes);
	add_xattrs();
	for (unsigned i = 0; i < wide_entries; i++)
		source_file(100 + i, i % 50, "tree/wide/%0*u", 1 + (int)(i * 37 % 255), i);
	source_file(12, 12, "tree/\xff\x01 not text");
	MUST(link("tree/noise", "tree/deep/link"));
	MUST(symlink("../noise", "tree/deep/symlink"));
	MUST(mkfifo("tree/fifo", 0600));
	MUST(mknod("tree/socket", S_IFSOCK | 0644, 0));
	MUST(chmod("tree/size-1", 04755));
	MUST(utimensat(AT_FDCWD, "tree/size-1", after_2038, 0));
}

struct buf source_load(const char *path)
{
	CLEANUP(fd_drop) int fd = open(path, O_RDONLY);
	struct buf contents = buf_on(HOST_HEAP);
	struct stat st;

	MUST(fstat(fd, &st));
	if (st.st_size)
		assert_int_equal(
			read(fd, buf_extend(&contents, (size_t)st.st_size), (size_t)st.st_size),
			st.st_size);
	return contents;
}

struct buf source_pack(const char *options)
{
	REQUIRE(run_tool("mksquashfs tree image -noappend -processors 1 -mem 64M %s", options) == 0,
		"mksquashfs %s: %s", options, tool_output());
	return source_load("image");
}
