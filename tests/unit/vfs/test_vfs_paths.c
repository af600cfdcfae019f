/* test_vfs_paths.c - VFS-2: symlinks, ".." and mounts, with Linux's own walk as the oracle. */
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/resolver.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "unit/servers/squashfs/source_tree.h"
#include "unit/vfs/fixture.h"

static void test_no_path_leaves_its_root(void **state)
{
	vfs_handle base;

	plant("secret=outside base/ base/secret=inside base/d/ base/up>../secret base/abs>/secret "
	      "base/d/far>../../../../secret base/top>/ base/out>/../base/secret");
	base = must_open("base", VFS_READ | VFS_WRITE, VFS_AS_ROOT);
	for (const char *const *path =
		     (const char *const[]){ "../secret", "/secret", "/../../secret", "up", "abs",
					    "d/far", "top/../secret", "d/../../secret", NULL };
	     *path; path++)
		assert_text(base, *path, "inside");
	assert_text(base, "out", "not_found");
	assert_text(stack.root, "base/up", "outside");

	assert_ok(op_at(base, FS_UNLINK, "top/../secret"));
	assert_text(stack.root, "secret", "outside");
	assert_text(stack.root, "base/secret", "not_found");
}

static void test_a_root_is_its_directory_wherever_that_moves(void **state)
{
	vfs_handle base;

	plant("a/ a/base/ a/base/f=mine b/ b/f=theirs");
	base = must_open("a/base", VFS_READ, VFS_AS_ROOT);
	assert_ok(move(FS_RENAME, "a/base", "b/base", FS_RENAME_NOREPLACE));
	assert_text(base, "../f", "mine");

	/* Were its node freed, the next directory would take it. */
	assert_ok(op_at(stack.root, FS_UNLINK, "b/base/f"));
	assert_ok(op_at(stack.root, FS_RMDIR, "b/base"));
	plant("new/ new/f=theirs");
	assert_text(base, "f", "not_found");
}

static void test_symlinks_are_followed_forty_times(void **state)
{
	char word[32];

	plant("l0=end self>self");
	for (int i = 1; i <= MAX_SYMLINKS + 1; i++) {
		snprintf(word, sizeof(word), "l%d>l%d", i, i - 1);
		plant(word);
	}
	assert_text(stack.root, "l40", "end");
	assert_text(stack.root, "l41", "symlink");
	assert_text(stack.root, "self", "symlink");
	assert_int_equal(entry_at("self").stat.kind, KEEL_SYMLINK);
}

static void test_names_to_change_must_be_names(void **state)
{
	char long_name[KEEL_NAME_MAX + 2] = "";

	plant("d/ f=text");
	memset(long_name, 'n', KEEL_NAME_MAX + 1);
	assert_status(op_at(stack.root, FS_CREATE, long_name), KEEL_ENAMETOOLONG);
	assert_ok(op_at(stack.root, FS_CREATE, long_name + 1));
	assert_status(op_at(stack.root, FS_RMDIR, "d/."), KEEL_EINVAL);
	assert_status(op_at(stack.root, FS_RMDIR, "d/.."), KEEL_EINVAL);
	assert_status(op_at(stack.root, FS_RMDIR, "/"), KEEL_EINVAL);
	assert_status(op_at(stack.root, FS_UNLINK, "f/"), KEEL_EINVAL);
	assert_ok(op_at(stack.root, FS_RMDIR, "d//"));
}

static void test_mounts_match_whole_names(void **state)
{
	plant("data/ data/hidden=under database/ database/f=top version=1");
	volume_mount("the data server", ALL_RIGHTS, "/data");
	plant("data/f=below data/back>../version data/abs>/version in>data/f");

	assert_text(stack.root, "/data/f", "below");
	assert_text(stack.root, "/database/f", "top");
	assert_text(stack.root, "/data/hidden", "not_found");
	assert_text(stack.root, "in", "below");
	assert_text(stack.root, "data/back", "1");
	assert_text(stack.root, "data/abs", "1");
	assert_text(stack.root, "data/../database/../data/f", "below");
}

static void test_a_mount_is_entered_only_by_right(void **state)
{
	struct volume *data = volume_mount("the data server", ALL_RIGHTS, "data");
	vfs_handle top_only, data_only;

	plant("version=1 data/f=below data/abs>/version in>data/f");
	assert_ok(vfs_grant(stack.user, stack.top->mount, VFS_READ, &top_only, NULL));
	assert_ok(vfs_grant(stack.user, data->mount, ALL_RIGHTS, &data_only, NULL));
	assert_text(top_only, "data/f", "cross_device");
	assert_text(top_only, "in", "cross_device");
	assert_text(data_only, "/f", "below");
	assert_text(data_only, "../version", "not_found");
	assert_text(data_only, "abs", "not_found");
}

static void test_mount_points_stay_put(void **state)
{
	struct volume *data;

	plant("a/ a/data/ a/f=top");
	data = volume_mount("the data server", ALL_RIGHTS, "a/data");
	plant("a/data/f=below");
	assert_status(op_at(stack.root, FS_RMDIR, "a/data"), KEEL_EBUSY);
	assert_status(move(FS_RENAME, "a/data", "b", FS_RENAME_REPLACE), KEEL_EBUSY);
	assert_status(move(FS_RENAME, "a/f", "a/data", FS_RENAME_EXCHANGE), KEEL_EBUSY);
	assert_status(move(FS_RENAME, "a/f", "a/data/g", FS_RENAME_REPLACE), KEEL_EXDEV);
	assert_status(move(FS_LINK, "a/g", "a/data/f", 0), KEEL_EXDEV);
	assert_status(vfs_bind(stack.user, stack.root, "a/data", data->mount, NULL), KEEL_EBUSY);
	assert_status(vfs_bind(stack.user, stack.root, "a/none", data->mount, NULL), KEEL_ENOENT);
	assert_status(vfs_bind(stack.user, stack.root, "a/f", data->mount, NULL), KEEL_ENOTDIR);
	assert_ok(move(FS_RENAME, "a/data/f", "a/data/g", FS_RENAME_REPLACE));

	assert_ok(vfs_unmount(data->mount, NULL));
	assert_int_equal(data->memfs->unmounts, 1);
	assert_ok(op_at(stack.root, FS_RMDIR, "a/data"));
}

/* While the walk is in another mount, its way back is moved out of the root, and replaced. */
static int swap_the_way_back(struct volume *volume, struct ipc_message *reply,
			     struct keel_error *err)
{
	volume->meddle = NULL;
	assert_ok(move(FS_RENAME, "base/a", "moved", FS_RENAME_NOREPLACE));
	plant("moved/f=outside base/a/ base/a/m/ base/a/m/d/ base/a/f=inside");
	return KEEL_OK;
}

static void test_a_walk_that_loses_a_race_starts_again(void **state)
{
	struct volume *data;
	vfs_handle base;

	plant("base/ base/a/ base/a/m/");
	data = volume_mount("the data server", ALL_RIGHTS, "base/a/m");
	plant("base/a/m/d/");
	base = must_open("base", ALL_RIGHTS, VFS_AS_ROOT);
	data->meddle = swap_the_way_back;
	assert_text(base, "a/m/d/../../f", "inside");
}

static void draw_path(uint64_t *seed, char out[64])
{
	static const char *const parts[] = { "a", "b", "c", "a", "b", "c", "..", "..", ".", "" };
	size_t len = 0;

	for (uint64_t left = 1 + draw(seed, 4); left--;)
		len += (size_t)sprintf(out + len, "%s%s", parts[draw(seed, ARRAY_LEN(parts))],
				       left ? "/" : "");
	if (!len)
		sprintf(out, "/");
}

/* The same random tree here and in `host`. Each entry's mode is its own. */
static void grow(uint64_t *seed, int host)
{
	char paths[40][16] = { "." };
	size_t count = 1;
	uint32_t mode = 0700;

	for (size_t dir = 0; dir < count; dir++) {
		for (char name = 'a'; name <= 'c' && strlen(paths[dir]) < 7; name++) {
			struct fs_call call = { .request.op = FS_CREATE };
			struct fs_new_node *made = &call.request.made;
			char path[32], target[64];

			snprintf(path, sizeof(path), "%.8s/%c", paths[dir], name);
			made->attrs = (struct attrs){ .mask = KEEL_ATTR_MODE, .mode = ++mode };
			made->kind = KEEL_FILE + (uint32_t)MIN(draw(seed, 5), 2);
			if (made->kind == KEEL_SYMLINK && draw(seed, 3) == 0)
				made->kind = KEEL_DIRECTORY;
			if (made->kind == KEEL_SYMLINK) {
				draw_path(seed, target);
				made->target = span_str(target);
				made->attrs.mode = 0777;
				assert_int_equal(symlinkat(target, host, path), 0);
			} else if (made->kind == KEEL_DIRECTORY) {
				assert_int_equal(mkdirat(host, path, mode), 0);
				memcpy(paths[count++], path, sizeof(paths[0]));
			} else {
				assert_int_equal(mknodat(host, path, S_IFREG | mode, 0), 0);
			}
			assert_ok(call_at(stack.root, path, &call));
		}
	}
}

/* The mode of what Linux finds, or a status. EAGAIN means that some rename was under way. */
static int resolve_on_host(int host, const char *path, bool follow)
{
	struct open_how how = { .flags = O_PATH | (follow ? 0 : O_NOFOLLOW),
				.resolve = RESOLVE_IN_ROOT };
	CLEANUP(fd_drop) int fd = -1;
	struct stat status;

	do
		fd = (int)syscall(SYS_openat2, host, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN);
	if (fd < 0 || fstat(fd, &status) < 0)
		return status_from_errno(errno);
	return (int)(status.st_mode & 0777);
}

static void compare_with_linux(uint64_t tree, unsigned *found)
{
	CLEANUP(fd_drop) int host = -1;
	uint64_t seed = tree << 32;
	char path[64];

	snprintf(path, sizeof(path), "tree/%ju", (uintmax_t)tree);
	assert_int_equal(mkdir(path, 0755), 0);
	host = open(path, O_PATH | O_CLOEXEC);
	stack_teardown(NULL);
	assert_ok(stack_setup(NULL));
	grow(&seed, host);
	for (unsigned i = 0; i < 300; i++) {
		struct fs_call call = { .request.op = FS_STAT };
		int want, got;

		draw_path(&seed, path);
		want = resolve_on_host(host, path, i % 2);
		got = vfs_call_at(stack.user, stack.root, path, NULL, i % 2 ? 0 : VFS_NOFOLLOW,
				  &call, NULL);
		got = got < 0 ? got : (int)call.entry.stat.mode;
		REQUIRE(got == want, "tree %ju, %s: %d, and Linux has %d", (uintmax_t)tree, path,
			got, want);
		*found += got > 0;
	}
}

static void test_paths_resolve_as_in_linux(void **state)
{
	unsigned found = 0;

	if (resolve_on_host(AT_FDCWD, ".", true) < 0)
		skip_because("optional: openat2() is not available");
	umask(0);
	assert_ok(stack_setup(NULL));
	for (uint64_t tree = 0; tree < 60; tree++)
		compare_with_linux(tree, &found);
	stack_teardown(NULL);
	assert_true(found > 5000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STACK_TEST(test_no_path_leaves_its_root),
		STACK_TEST(test_a_root_is_its_directory_wherever_that_moves),
		STACK_TEST(test_symlinks_are_followed_forty_times),
		STACK_TEST(test_names_to_change_must_be_names),
		STACK_TEST(test_mounts_match_whole_names),
		STACK_TEST(test_a_mount_is_entered_only_by_right),
		STACK_TEST(test_mount_points_stay_put),
		STACK_TEST(test_a_walk_that_loses_a_race_starts_again),
		SOURCE_TEST(test_paths_resolve_as_in_linux),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
