/*
 * test_dirstore_roots.c - opening a root: its locks, pending transactions in nested roots, a .keel
 * that someone else made, and roots that do not exist yet.
 */
#include <limits.h>

#include "linux/sys/fd.h"
#include "unit/linux/dirstore/fs_matrix.h"

static const struct keel_tx_options impatient = { .version = 1, .lock_timeout_ms = -1 };

static struct keel_error err;

/* Begin another transaction, and end it again. */
static int try_begin(const char *root, const struct keel_tx_options *options)
{
	struct keel_tx *tx;

	TRY(keel_tx_begin(root, options, &tx, &err));
	keel_tx_free(tx);
	return KEEL_OK;
}

static void assert_names(const char *text, const char *dir)
{
	char path[PATH_MAX];
	const char *found;

	assert_non_null(realpath(dir, path));
	found = strstr(text, path);
	REQUIRE(found && found[strlen(path)] != '/', "\"%s\" does not name %s", text, path);
}

static void test_a_root_excludes_what_is_above_and_below_it(void **state)
{
	const struct keel_tx_options creating = { 1, KEEL_TX_CREATE_ROOT, .lock_timeout_ms = 5 };
	struct keel_root_info info;

	make_tree(".", "alias>root/a root/a/ root/a/b/ root/sibling/");
	begin(ROOT "/a", 0);
	assert_status(try_begin("alias", &impatient), KEEL_EBUSY);
	assert_status(try_begin(ROOT, &impatient), KEEL_EBUSY);
	assert_status(try_begin(ROOT "/a/new", &creating), KEEL_EBUSY);
	assert_status(try_begin(ROOT "/a/b", &impatient), KEEL_EBUSY);
	assert_names(err.message, ROOT "/a");
	assert_status(keel_recover(ROOT "/a", &impatient, NULL, NULL), KEEL_EBUSY);
	assert_ok(try_begin(ROOT "/sibling", &impatient));
	assert_ok(keel_inspect(ROOT "/a", NULL, NULL, &info, NULL));
	assert_true(info.busy);

	end();
	assert_ok(try_begin(ROOT, &impatient));
	assert_ok(keel_inspect(ROOT "/a", NULL, NULL, &info, NULL));
	assert_false(info.busy);
	assert_tree(ROOT, "a/ a/b/ sibling/");
}

struct waiter {
	unsigned announcements, polls;
	bool gives_up;
};

static void announce(void *context, const char *path)
{
	((struct waiter *)context)->announcements++;
	assert_names(path, ROOT);
}

/* At the third poll, the holder replaces the directory that is waited for and lets go. */
static int poll_waiter(void *context)
{
	struct waiter *waiter = context;

	if (++waiter->polls == 3 && !waiter->gives_up) {
		assert_ok(keel_tx_rename(env.tx, "d", "old", NULL));
		assert_ok(keel_tx_mkdir(env.tx, "d", NULL, NULL));
		commit(KEEL_OK);
	}
	return waiter->polls >= 3 && waiter->gives_up;
}

static void test_a_wait_is_announced_once_and_can_be_canceled(void **state)
{
	struct waiter waiter = { .gives_up = true };
	const struct keel_tx_options options = { 1, .context = &waiter, .on_wait = announce,
						 .canceled = poll_waiter };
	struct keel_tx *tx;

	make_tree(ROOT, "d/");
	begin(ROOT, 0);
	assert_status(try_begin(ROOT "/d", &options), KEEL_ECANCELED);
	assert_int_equal(waiter.announcements, 1);

	waiter = (struct waiter){ 0 };
	assert_ok(keel_tx_begin(ROOT "/d", &options, &tx, NULL));
	env.tx = tx;
	assert_ok(keel_tx_write(tx, "f", "x", 1, NULL, NULL));
	commit(KEEL_OK);
	assert_tree(ROOT, "d/ d/f=x old/");
}

static void test_an_unreadable_ancestor_is_no_obstacle(void **state)
{
	make_tree(ROOT, "d/");
	MUST(chmod(ROOT, 0311));
	assert_ok(keel_tx_write(begin(ROOT "/new", KEEL_TX_CREATE_ROOT), "f", "x", 1, NULL, NULL));
	commit(KEEL_OK);
	assert_ok(try_begin(ROOT "/d", NULL));
	assert_tree(ROOT "/new", "f=x");
}

#define PENDING ".keel/ .keel/tx-0123456789abcdef/"

static void make_pending(const char *root)
{
	char path[64];

	make_tree(root, PENDING);
	snprintf(path, sizeof(path), "%s/.keel", root);
	MUST(chmod(path, 0700));
}

static void count_warning(void *context, const struct keel_error *warning)
{
	*(int *)context += warning->code == KEEL_EPENDING;
}

static void test_a_pending_ancestor_is_named_until_it_is_recovered(void **state)
{
	int warnings = 0;
	const struct keel_tx_options options = { 1, KEEL_TX_CREATE_ROOT, .context = &warnings,
						 .on_warning = count_warning };
	static const char *const sources[] = { ROOT, ROOT "/a/b", ROOT "/a/image", "alias" };

	make_tree(".", "alias>root/a/image root/a/ root/a/b/ root/a/image=x");
	make_pending(ROOT);
	assert_status(try_begin(ROOT "/a/b", NULL), KEEL_EPENDING);
	assert_names(err.message, ROOT);
	assert_int_equal(err.reason, KEEL_REASON_PENDING);
	assert_status(try_begin(ROOT "/new", &options), KEEL_EPENDING);
	assert_status(keel_recover(ROOT "/a", NULL, NULL, NULL), KEEL_EPENDING);
	assert_ok(keel_inspect(ROOT "/a", &options, NULL, NULL, NULL));
	assert_int_equal(warnings, 1);
	for (size_t i = 0; i < ARRAY_LEN(sources); i++) {
		assert_status(dirstore_check_not_pending(sources[i], &err), KEEL_EPENDING);
		assert_names(err.message, ROOT);
	}
	assert_ok(dirstore_check_not_pending(".", NULL));

	assert_ok(keel_recover(ROOT, NULL, NULL, NULL));
	assert_ok(try_begin(ROOT "/a/b", NULL));
	assert_ok(dirstore_check_not_pending("alias", NULL));
	assert_tree(ROOT, "a/ a/b/ a/image=x");
}

static void test_a_pending_subtree_is_not_touched(void **state)
{
	make_tree(ROOT, "d/");
	make_pending(ROOT "/d");
	assert_ok(keel_tx_remove_all(begin(ROOT, 0), "d", NULL));
	commit(KEEL_EPENDING);
	assert_tree(ROOT "/d", PENDING);
}

static void test_only_our_own_or_roots_pending_ancestor_counts(void **state)
{
	make_tree(ROOT, "d/");
	make_pending(ROOT);
	enter_root();
	MUST(chown(ROOT "/.keel", 12, 12));
	leave_root();
	assert_ok(try_begin(ROOT "/d", NULL));
	assert_status(try_begin(ROOT, NULL), KEEL_ERECOVER);

	enter_root();
	MUST(chown(ROOT "/.keel", 0, 0));
	leave_root();
	assert_status(try_begin(ROOT "/d", NULL), KEEL_EPENDING);
}

static void test_a_planted_private_directory_is_refused_and_left_alone(void **state)
{
	static const char *const plants[] = { ".keel=file", ".keel>../outside", ".keel|", PENDING };

	make_tree(".", "outside/ outside/done-0123456789abcdef/");
	MUST(chmod("outside", 0700));
	for (size_t i = 0; i < ARRAY_LEN(plants); i++) {
		char root[] = { (char)('a' + i), 0 };

		MUST(mkdir(root, 0755));
		make_tree(root, plants[i]);
		assert_status(try_begin(root, NULL), KEEL_ERECOVER);
		assert_status(keel_recover(root, NULL, NULL, NULL), KEEL_ERECOVER);
		assert_ok(keel_inspect(root, NULL, NULL, NULL, NULL));
		assert_tree(root, plants[i]);
	}
	assert_tree("outside", "done-0123456789abcdef/");
}

static void test_a_new_root_stays_only_after_a_commit(void **state)
{
	const struct keel_tx_options creating = { .version = 1, .flags = KEEL_TX_CREATE_ROOT };

	assert_status(try_begin(ROOT "/a", NULL), KEEL_ENOENT);
	assert_status(keel_recover(ROOT "/a", &creating, NULL, NULL), KEEL_ENOENT);
	assert_status(try_begin("", &creating), KEEL_ENOENT);
	assert_status(try_begin(ROOT "/a/../b", &creating), KEEL_ENOENT);
	assert_status(try_begin(ROOT "/a/.keel", &creating), KEEL_EINVAL);
	assert_ok(keel_tx_write(begin(ROOT "/a/./b//c/", creating.flags), "f", "x", 1, NULL, NULL));
	assert_status(try_begin(ROOT "/a", &impatient), KEEL_EBUSY);
	end();
	assert_tree(ROOT, "");

	assert_ok(keel_tx_write(begin(ROOT "/a/b", creating.flags), "f", "x", 1, NULL, NULL));
	commit(KEEL_OK);
	begin("empty", creating.flags);
	commit(KEEL_OK);
	make_tree(".", "dangling>nowhere");
	assert_status(try_begin("dangling", &creating), KEEL_ENOTDIR);
	assert_status(try_begin(ROOT "/a/b/f/g", &creating), KEEL_ENOTDIR);
	assert_tree(".", "dangling>nowhere empty/ root/ root/a/ root/a/b/ root/a/b/f=x");
}

static void test_a_dry_run_writes_nothing_even_to_a_missing_root(void **state)
{
	static const char *const roots[] = { ROOT, ROOT "/a/b" };
	struct keel_stat stat;
	struct stat before;

	make_tree(ROOT, "f=old");
	before = stat_of(ROOT);
	for (size_t i = 0; i < ARRAY_LEN(roots); i++) {
		struct keel_tx *tx = begin(roots[i], KEEL_TX_DRY_RUN | KEEL_TX_CREATE_ROOT);

		assert_status(keel_tx_stat(tx, "f", &stat, NULL), i ? KEEL_ENOENT : KEEL_OK);
		assert_ok(keel_tx_mkdir(tx, "d", NULL, NULL));
		assert_ok(keel_tx_write(tx, "d/g", "new", 3, NULL, NULL));
		assert_ok(keel_tx_write(tx, "f", "new", 3, NULL, NULL));
		assert_status(keel_tx_write(tx, "none/g", "new", 3, NULL, NULL), KEEL_ENOENT);
		commit(KEEL_OK);
	}
	assert_tree(ROOT, "f=old");
	assert_int_equal(stat_of(ROOT).st_ctim.tv_nsec, before.st_ctim.tv_nsec);
}

static int always(void *context)
{
	return 1;
}

static void test_write_fd_copies_the_rest_and_a_failure_spoils(void **state)
{
	const struct keel_tx_options canceling = { .version = 1, .canceled = always };
	CLEANUP(fd_drop) int fd = open("source", O_RDWR | O_CREAT, 0644);

	assert_int_equal(pwrite(fd, "skip:text", 9, 0), 9);
	MUST(ftruncate(fd, 5 + (1 << 20)));
	MUST(lseek(fd, 5, SEEK_SET));
	assert_status(keel_tx_write_fd(begin(ROOT, 0), "none/f", fd, NULL, NULL), KEEL_ENOENT);
	assert_ok(keel_tx_write_fd(env.tx, "f", fd, NULL, NULL));
	assert_ok(keel_tx_write_fd(env.tx, "g", fd, NULL, NULL));
	commit(KEEL_OK);
	assert_int_equal(stat_of(ROOT "/f").st_size, 1 << 20);

	assert_status(keel_tx_write_fd(begin(ROOT, 0), "f", -1, NULL, NULL), KEEL_EBADF);
	commit(KEEL_EBADF);
	assert_ok(keel_tx_begin(ROOT, &canceling, &env.tx, NULL));
	assert_status(keel_tx_write_fd(env.tx, "f", fd, NULL, NULL), KEEL_ECANCELED);
	end();
	assert_tree(ROOT, "f=text g=");
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_root_excludes_what_is_above_and_below_it),
		cmocka_unit_test(test_a_wait_is_announced_once_and_can_be_canceled),
		cmocka_unit_test(test_an_unreadable_ancestor_is_no_obstacle),
		cmocka_unit_test(test_a_pending_ancestor_is_named_until_it_is_recovered),
		cmocka_unit_test(test_a_pending_subtree_is_not_touched),
		cmocka_unit_test(test_only_our_own_or_roots_pending_ancestor_counts),
		cmocka_unit_test(test_a_planted_private_directory_is_refused_and_left_alone),
		cmocka_unit_test(test_a_new_root_stays_only_after_a_commit),
		cmocka_unit_test(test_a_dry_run_writes_nothing_even_to_a_missing_root),
		cmocka_unit_test(test_write_fd_copies_the_rest_and_a_failure_spoils),
	};

	return FS_MATRIX_RUN(ON_HOST | ON_BTRFS | ON_OVERLAY, tests);
}
