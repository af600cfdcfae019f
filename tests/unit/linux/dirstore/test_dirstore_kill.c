/*
 * test_dirstore_kill.c - kills a process at each renameat2() and unlinkat() of a commit in turn,
 * and checks the tree after recovery.
 */
#include <signal.h>
#include <sys/wait.h>

#include "support/long_run.h"
#include "unit/linux/dirstore/fs_matrix.h"

#define OLD "conf=old dir/ dir/a=1 dir/sub/ dir/sub/b=2 gone/ gone/c=3 link>conf"
#define NEW "conf=new fresh/ fresh/d=4 link>moved moved/ moved/a=one moved/sub/ moved/sub/b=2"

static unsigned calls_left;

static void count_down(void)
{
	if (calls_left && !--calls_left)
		raise(SIGKILL);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned flags);
int __wrap_renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned flags);
int __real_unlinkat(int dir, const char *name, int flags);
int __wrap_unlinkat(int dir, const char *name, int flags);

int __wrap_renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
	count_down();
	return __real_renameat2(from_dir, from, to_dir, to, flags);
}

int __wrap_unlinkat(int dir, const char *name, int flags)
{
	count_down();
	return __real_unlinkat(dir, name, flags);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int update(struct keel_tx *tx)
{
	const struct keel_attrs closed = { .mask = KEEL_ATTR_MODE, .mode = 0500 };

	TRY(keel_tx_write(tx, "conf", "new", 3, NULL, NULL));
	TRY(keel_tx_rename(tx, "dir", "moved", NULL));
	TRY(keel_tx_write(tx, "moved/a", "one", 3, NULL, NULL));
	TRY(keel_tx_set_attrs(tx, "moved/sub/b", &closed, NULL, NULL));
	TRY(keel_tx_remove_all(tx, "gone", NULL));
	TRY(keel_tx_mkdir(tx, "fresh", &closed, NULL));
	TRY(keel_tx_write(tx, "fresh/d", "4", 1, NULL, NULL));
	TRY(keel_tx_remove(tx, "link", NULL));
	TRY(keel_tx_symlink(tx, "link", "moved", NULL, NULL));
	return keel_tx_commit(tx, NULL);
}

/* False once the update gets to its end. */
static bool is_killed_at(const char *root, unsigned call)
{
	pid_t child = fork();
	int status;

	MUST(child);
	if (!child) {
		calls_left = call;
		_exit(-update(begin(root, 0)));
	}
	MUST(waitpid(child, &status, 0));
	REQUIRE(!status || status == SIGKILL, "the update gave %s",
		keel_status_name(-WEXITSTATUS(status)));
	return status;
}

/* Put the old tree in `root`. On overlayfs it is all in a lower layer. */
static void prepare(const char *root)
{
	char lower[64], options[256];

	MUST(mkdir(root, 0755));
	if (env.kind != ON_OVERLAY) {
		make_tree(root, OLD);
		return;
	}
	snprintf(lower, sizeof(lower), "layers/%s", root);
	MUST(mkdir(lower, 0755));
	make_tree(lower, "l/ u/ w/");
	snprintf(options, sizeof(options),
		 "lowerdir=%s/l,upperdir=%s/u,workdir=%s/w,redirect_dir=off", lower, lower, lower);
	snprintf(lower, sizeof(lower), "layers/%s/l", root);
	make_tree(lower, OLD);
	mount_here("overlay", "overlay", root, options);
}

static void test_recovery_leaves_the_old_tree_or_the_new(void **state)
{
	const unsigned stride = run_is_long() ? 1 : env.flags ? 7 : 2;
	unsigned old = 0, new = 0;

	if (env.kind == ON_OVERLAY)
		mount_fresh(ON_EXT4, "layers", "rw");
	for (unsigned call = 1;; call += stride) {
		char root[32], file[64];
		struct keel_error err;
		bool killed, is_old;

		snprintf(root, sizeof(root), "%u", call);
		prepare(root);
		killed = is_killed_at(root, call);
		REQUIRE(keel_recover(root, NULL, NULL, &err) == KEEL_OK, "at call %u: %s: %s", call,
			err.path, err.message);

		is_old = killed && !new &&strcmp(tree_spec_of(root), OLD) == 0;
		if (!is_old)
			assert_tree(root, NEW);
		snprintf(file, sizeof(file), "%s/%s/sub/b", root, is_old ? "dir" : "moved");
		assert_int_equal(stat_of(file).st_mode & 0777, is_old ? 0644 : 0500);
		++*(is_old ? &old : &new);
		if (!killed)
			break;
	}
	assert_true(old && new);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_recovery_leaves_the_old_tree_or_the_new),
	};

	return FS_MATRIX_RUN(ON_ALL, tests);
}
