/*
 * fs_matrix.c - makes each filesystem with its mkfs on a loop device, mounts it in a private mount
 * namespace, and runs a group of tests on it: as root and as nobody, and with the store's fallbacks
 * for old kernels and for a missing /proc.
 */
#include "unit/linux/dirstore/fs_matrix.h"

#include <dirent.h>
#include <grp.h>
#include <limits.h>
#include <mntent.h>
#include <sched.h>
#include <sys/mount.h>

#include "base/vec.h"
#include "linux/sys/runtime.h"
#include "support/long_run.h"
#include "tx/engine.h"

struct test_env env;

static const struct recipe {
	const char *name, *mkfs, *option, *size;
} recipes[] = {
	{ .name = "host" },
	{ "ext4", "mkfs.ext4", "-Ohas_journal", "64M" },
	{ "ext4 without a journal", "mkfs.ext4", "-O^has_journal", "64M" },
	{ "xfs", "mkfs.xfs", "-K", "300M" },
	{ "btrfs", "mkfs.btrfs", "-K", "128M" },
	{ .name = "tmpfs" },
	{ .name = "overlay" },
};

static const struct variant {
	const char *name;
	uint32_t flags;
} variants[] = {
	{ "", 0 },
	{ ", old kernel", DIRSTORE_NO_OPENAT2 | DIRSTORE_NO_MOUNT_ID | DIRSTORE_NO_SYNCFS },
	{ ", no /proc", DIRSTORE_NO_PROC },
};

static char top[PATH_MAX]; /* all that this process makes is below it */
static char base[PATH_MAX + 16]; /* where the tests' working directories go */
static VEC(char *) mounts;
static unsigned serial;
static bool is_sampled;
static char mount_failure[512]; /* why the last mount failed, as a reason for skip.h */

static bool is_really_root(void)
{
	return getuid() == 0;
}

static void become(uid_t id)
{
	const gid_t club = EXTRA_GROUP;

	if (!is_really_root())
		return;
	MUST(seteuid(0));
	MUST(setgroups(id ? 1 : 0, &club));
	MUST(setegid(id));
	MUST(seteuid(id));
}

void enter_root(void)
{
	if (!is_really_root())
		skip_because("needs root");
	become(0);
}

void leave_root(void)
{
	become(env.is_root ? 0 : NOBODY);
}

bool run_program(const char *const *words)
{
	uid_t id = geteuid();
	int status;

	become(0);
	status = try_words(words);
	become(id);
	if (status != 0)
		fputs(tool_output(), stderr);
	return status == 0;
}

static bool fail_mount(const char *needs, const char *detail)
{
	snprintf(mount_failure, sizeof(mount_failure), "%s: %.400s", needs, detail);
	return false;
}

/* What is missing, given that mount(8) has just failed. */
static const char *mount_needs(const char *type, const char *source)
{
	struct stat status;

	if (span_starts_with(span_str(type), "fuse"))
		return "needs FUSE";
	if (strstr(tool_output(), "unknown filesystem type") || strstr(tool_output(), "bad option"))
		return "optional: needs a kernel that can mount this";
	if (strcmp(type, "none") != 0 && stat(source, &status) == 0 && S_ISREG(status.st_mode))
		return "needs a loop device";
	return "needs the right to mount";
}

static bool try_mount(const char *type, const char *source, const char *point, const char *options)
{
	char *path;

	if (!env.can_mount)
		return fail_mount("needs root, for mounts, loop devices and FUSE", type);
	if (mkdir(point, 0755) < 0 && errno != EEXIST)
		return fail_mount("cannot make the mount point", strerror(errno));
	if (!RUN("mount", "-n", "-t", type, "-o", options, source, point))
		return fail_mount(mount_needs(type, source), tool_output());
	path = realpath(point, NULL);
	REQUIRE(path && VEC_PUSH(HOST_HEAP, &mounts, path), "cannot note the mount");
	return true;
}

static void unmount_down_to(size_t count)
{
	while (mounts.count > count) {
		char *path = mounts.at[--mounts.count];

		umount2(path, MNT_DETACH);
		free(path);
	}
}

static bool try_mount_image(uint32_t kind, const char *point, const char *options)
{
	const struct recipe *recipe = &recipes[__builtin_ctz(kind)];
	char image[PATH_MAX + 16];
	bool mounted;

	snprintf(image, sizeof(image), "%s/image", top);
	if (env.can_mount && !(RUN("truncate", "-s", recipe->size, image) &&
			       RUN(recipe->mkfs, "-q", recipe->option, image)))
		mounted = fail_mount("needs a program that works", recipe->mkfs);
	else
		mounted = try_mount("auto", image, point, options);
	RUN("rm", "-f", image);
	return mounted;
}

static bool try_mount_fresh(uint32_t kind, const char *point, const char *options)
{
	if (kind == ON_TMPFS)
		return try_mount("tmpfs", "tmpfs", point, options);
	if (kind != ON_OVERLAY)
		return try_mount_image(kind, point, options);
	return try_mount_image(ON_EXT4, "layers", options) &&
	       RUN("mkdir", "layers/l", "layers/u", "layers/w") &&
	       try_mount("overlay", "overlay", point,
			 "lowerdir=layers/l,upperdir=layers/u,workdir=layers/w");
}

static void chown_or_skip(bool mounted, const char *point)
{
	uid_t id = geteuid();

	if (!mounted)
		skip_because(mount_failure);
	become(0);
	IGNORE(chown(point, id, id)); /* not every filesystem has owners */
	become(id);
}

void mount_here(const char *type, const char *source, const char *point, const char *options)
{
	chown_or_skip(try_mount(type, source, point, options), point);
}

void mount_fresh(uint32_t kind, const char *point, const char *options)
{
	chown_or_skip(try_mount_fresh(kind, point, options), point);
}

struct store *open_store(const char *path)
{
	assert_ok(dirstore_open(path, NULL, env.flags, &env.store, NULL));
	return env.store;
}

struct keel_tx *begin(const char *path, uint32_t flags)
{
	const struct keel_tx_options options = { .version = 1, .flags = flags };
	struct store *store;

	if (!env.flags) {
		assert_ok(keel_tx_begin(path, &options, &env.tx, NULL));
		return env.tx;
	}
	assert_ok(dirstore_open(path, &options, env.flags, &store, NULL));
	assert_ok(tx_begin(&host_runtime, store, &options, &env.tx, NULL));
	return env.tx;
}

void commit(int want)
{
	struct keel_error err = { 0 };
	int rc = keel_tx_commit(env.tx, &err);

	end();
	REQUIRE(rc == want, "the commit gave %s, not %s: %s: %s", keel_status_name(rc),
		keel_status_name(want), err.path, err.message);
}

void end(void)
{
	keel_tx_free(env.tx);
	if (env.store)
		env.store->ops->release(env.store, false);
	env.tx = NULL;
	env.store = NULL;
}

size_t count_descriptors(void)
{
	DIR *listing = opendir("/proc/self/fd");
	size_t count = 0;

	REQUIRE(listing, "cannot list descriptors");
	while (readdir(listing))
		count++;
	closedir(listing);
	return count;
}

static size_t mounts_before, descriptors_before;

static int set_up(void **state)
{
	char name[16];

	snprintf(name, sizeof(name), "%u", serial++);
	umask(022);
	leave_root();
	MUST(chdir(base));
	MUST(mkdir(name, 0755));
	MUST(chdir(name));
	MUST(mkdir(ROOT, 0755));
	mounts_before = mounts.count;
	descriptors_before = count_descriptors();
	return 0;
}

static int tear_down(void **state)
{
	end();
	become(0);
	unmount_down_to(mounts_before);
	assert_int_equal(count_descriptors(), descriptors_before);
	return 0;
}

static int run_variants(const char *name, const struct CMUnitTest *tests, size_t count)
{
	struct CMUnitTest *wrapped = heap_array(HOST_HEAP, count, sizeof(*wrapped));
	static size_t turn;
	int failures = 0;

	REQUIRE(wrapped, "out of memory");
	for (size_t i = 0; i < count; i++)
		wrapped[i] = (struct CMUnitTest){ tests[i].name, tests[i].test_func, set_up,
						  tear_down, NULL };
	for (int is_root = is_really_root(); is_root >= 0; is_root--, turn++) {
		for (size_t i = 0; i < ARRAY_LEN(variants); i++) {
			if (is_sampled && i != turn % ARRAY_LEN(variants))
				continue;
			env.is_root = is_root;
			env.flags = variants[i].flags;
			print_message("On %s, as %s%s\n", name, is_root ? "root" : "a user",
				      variants[i].name);
			failures += _cmocka_run_group_tests(name, wrapped, count, NULL, NULL);
		}
	}
	heap_free(HOST_HEAP, wrapped);
	return failures;
}

/* The images are kept in memory, where their flushes cost nothing. */
static int run_kind(uint32_t kind, const struct CMUnitTest *tests, size_t count)
{
	const char *name = recipes[__builtin_ctz(kind)].name;
	int failures = 0;

	env.kind = kind;
	snprintf(base, sizeof(base), "%s%s", top, kind == ON_HOST ? "" : "/base");
	if (kind == ON_HOST || (try_mount("tmpfs", "tmpfs", top, "mode=755") && chdir(top) == 0 &&
				try_mount_fresh(kind, base, "rw"))) {
		MUST(chmod(base, 0777));
		failures = run_variants(name, tests, count);
	} else {
		print_message("On %s\n", name);
		failures = !skip_is_allowed(mount_failure);
	}
	MUST(chdir("/"));
	unmount_down_to(0);
	return failures;
}

/* A new namespace copies the mounts of other tests, which would then outlast their umount. */
static bool enter_namespace(const char *tmp)
{
	FILE *table;

	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return false;
	table = setmntent("/proc/self/mounts", "re");
	REQUIRE(table, "cannot list the mounts");
	for (const struct mntent *entry; (entry = getmntent(table));)
		if (span_starts_with(span_str(entry->mnt_fsname), "/dev/loop") &&
		    span_starts_with(span_str(entry->mnt_dir), tmp) && entry->mnt_dir[strlen(tmp)])
			umount2(entry->mnt_dir, MNT_DETACH);
	endmntent(table);
	return true;
}

int fs_matrix_run(uint32_t kinds, const struct CMUnitTest *tests, size_t count)
{
	const char *tmp = getenv("TMPDIR");
	char path[PATH_MAX];
	int failures = 0;

	snprintf(path, sizeof(path), "%s:/usr/sbin:/sbin", getenv("PATH"));
	MUST(setenv("PATH", path, 1));
	tmp = tmp ? tmp : "/tmp";
	is_sampled = kinds & SAMPLED && !run_is_long();
	env.can_mount = is_really_root() && enter_namespace(tmp);
	snprintf(path, sizeof(path), "%s/keel-store-XXXXXX", tmp);
	REQUIRE(mkdtemp(path) && realpath(path, top), "cannot make %s", path);

	for (uint32_t kind = 1; kind & ON_ALL; kind <<= 1)
		if (kinds & kind)
			failures += run_kind(kind, tests, count);
	VEC_FREE(HOST_HEAP, &mounts);
	RUN("chmod", "-R", "u+rwX", top);
	RUN("rm", "-rf", "--one-file-system", top);
	return failures != 0;
}
