/*
 * test_model_directory.c - compares random transactions in real directories, and on overlayfs, with
 * the reference model. The result is read back with POSIX calls.
 */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "support/unit.h"
#include "unit/tx/model/trial.h"

enum { NOBODY = 65534, UMASK = 027, SEEDS = 60 };

/* Everything is relative to a scratch directory, which is the working one. */
#define MOUNT "mount"
#define ROOT MOUNT "/root"

static char scratch[PATH_MAX];
static int layer_count;

static uint32_t kind_of(mode_t mode)
{
	if (S_ISREG(mode))
		return KEEL_FILE;
	if (S_ISDIR(mode))
		return KEEL_DIRECTORY;
	return S_ISLNK(mode) ? KEEL_SYMLINK : (S_ISFIFO(mode) ? KEEL_FIFO : 0);
}

static void observe_names(const char *path, struct observed *out)
{
	DIR *dir = opendir(path);

	REQUIRE(dir, "%s: %m", path);
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			observed_add_name(out, entry->d_name);
	closedir(dir);
}

static void observe_xattrs(const char *path, struct observed *out)
{
	char names[1024], value[1024];
	ssize_t len = llistxattr(path, names, sizeof(names));

	REQUIRE(len >= 0, "%s: %m", path);
	for (const char *name = names; name < names + len; name += strlen(name) + 1) {
		ssize_t bytes = lgetxattr(path, name, value, sizeof(value));

		observed_add_xattr(out, &(struct keel_xattr){ name, value, (size_t)bytes });
	}
}

static void observe(struct backend *backend, const char *relative, struct observed *out)
{
	char path[PATH_MAX];
	struct stat st;

	snprintf(path, sizeof(path), ROOT "/%s", relative);
	if (lstat(path, &st) < 0)
		return;
	out->stat = (struct keel_stat){
		.kind = kind_of(st.st_mode),
		.mode = st.st_mode & 07777,
		.uid = st.st_uid,
		.gid = st.st_gid,
		.links = (uint32_t)st.st_nlink,
		.inode = st.st_ino,
		.mtime = { st.st_mtim.tv_sec, (uint32_t)st.st_mtim.tv_nsec },
	};
	observe_xattrs(path, out);
	if (S_ISDIR(st.st_mode))
		observe_names(path, out);
	if (S_ISLNK(st.st_mode))
		out->size = (size_t)readlink(path, out->data, sizeof(out->data));
	if (S_ISREG(st.st_mode)) {
		int fd = open(path, O_RDONLY | O_CLOEXEC);

		REQUIRE(fd >= 0, "%s: %m", path);
		out->size = (size_t)read(fd, out->data, sizeof(out->data));
		close(fd);
	}
}

static int open_up(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	return type == FTW_D ? chmod(path, 0700) : 0;
}

static int erase(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	return walk->level ? remove(path) : 0;
}

static void empty_scratch(void)
{
	if (layer_count)
		assert_int_equal(umount(MOUNT), 0);
	layer_count = 0;
	assert_int_equal(nftw(".", open_up, 32, FTW_PHYS), 0);
	assert_int_equal(nftw(".", erase, 32, FTW_PHYS | FTW_DEPTH), 0);
}

/* Layers are numbered directories. This puts a new, writable one on top of them all. */
static int push_layer(void)
{
	char options[256] = "redirect_dir=off,lowerdir=", upper[16], work[16];

	snprintf(upper, sizeof(upper), "%d", layer_count + 1);
	snprintf(work, sizeof(work), "work%d", layer_count + 1);
	assert_int_equal(mkdir(upper, 0700) | mkdir(work, 0700), 0);
	for (int i = layer_count; i >= 0; i--)
		sprintf(strchr(options, 0), "%d%c", i, i ? ':' : ',');
	sprintf(strchr(options, 0), "upperdir=%s,workdir=%s", upper, work);
	if (mount("overlay", MOUNT, "overlay", 0, options) < 0)
		return -1;
	return ++layer_count;
}

static void clear(struct backend *backend)
{
	empty_scratch();
	assert_int_equal(mkdir(MOUNT, 0700), 0);
	if (backend->layered && (mkdir("0", 0700) < 0 || push_layer() < 0))
		skip_because("optional: cannot mount overlayfs here");
	assert_int_equal(mkdir(ROOT, 0755), 0);
	if (setxattr(ROOT, "user.a", "", 0, 0) < 0 || removexattr(ROOT, "user.a") < 0)
		skip_because("optional: TMPDIR keeps no user xattrs");
}

static void make_lower_layer(struct backend *backend, uint64_t seed)
{
	assert_int_equal(umount(MOUNT), 0);
	assert_true(push_layer() > 0);
}

static int begin(struct backend *backend, const struct keel_tx_options *options,
		 struct keel_tx **out, struct keel_error *err)
{
	return keel_tx_begin(ROOT, options, out, err);
}

static struct backend directory(void)
{
	return (struct backend){
		.caller = { getuid(), getgid(), UMASK, getuid() == 0 },
		.clear = clear,
		.begin = begin,
		.observe = observe,
	};
}

static void need_root(void)
{
	if (getuid() != 0)
		skip_because("needs root");
}

static void test_a_directory_agrees_with_the_model(void **state)
{
	struct backend backend = directory();

	trial_run(&backend, SEEDS);
}

static void test_overlayfs_agrees_with_the_model(void **state)
{
	struct backend backend = directory();

	need_root();
	backend.layered = true;
	backend.after_commit = make_lower_layer;
	trial_run(&backend, SEEDS);
}

/* Last, as there is no way back to root. */
static void test_an_ordinary_user_s_directory_agrees_with_the_model(void **state)
{
	need_root();
	empty_scratch();
	assert_int_equal(chown(".", NOBODY, NOBODY), 0);
	assert_int_equal(setgroups(0, NULL), 0);
	assert_int_equal(setgid(NOBODY), 0);
	assert_int_equal(setuid(NOBODY), 0);
	test_a_directory_agrees_with_the_model(state);
}

static int enter_scratch(void **state)
{
	const char *tmp = getenv("TMPDIR");

	/* With mounts of our own, none outlives a crash. Without, the overlay test skips. */
	if (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return -1;
	umask(UMASK);
	snprintf(scratch, sizeof(scratch), "%s/keel-model-XXXXXX", tmp ? tmp : "/tmp");
	return mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int leave_scratch(void **state)
{
	empty_scratch();
	return rmdir(scratch);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_directory_agrees_with_the_model),
		cmocka_unit_test(test_overlayfs_agrees_with_the_model),
		cmocka_unit_test(test_an_ordinary_user_s_directory_agrees_with_the_model),
	};

	return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
