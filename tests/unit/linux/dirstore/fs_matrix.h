/*
 * fs_matrix.h - runs tests on real filesystems, as root and as an ordinary user.
 *
 * Mounts live in a namespace of the test's own, and so end with it. Each test starts
 * in a new working directory, which holds an empty directory ROOT.
 */
#ifndef TESTS_LINUX_DIRSTORE_FS_MATRIX_H
#define TESTS_LINUX_DIRSTORE_FS_MATRIX_H

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "linux/dirstore/dirstore.h"
#include "support/tool.h"

#define ROOT "root"
#define NOBODY 65534
#define EXTRA_GROUP 4242 /* a further group of that user's */

enum fs_kinds {
	ON_HOST = 1 << 0, /* wherever TMPDIR is: the only one that needs no root */
	ON_EXT4 = 1 << 1,
	ON_EXT4_UNJOURNALED = 1 << 2,
	ON_XFS = 1 << 3,
	ON_BTRFS = 1 << 4,
	ON_TMPFS = 1 << 5,
	ON_OVERLAY = 1 << 6,
	ON_ALL = (1 << 7) - 1,
	/* For slow tests. Except in the long run, each filesystem and user gets one kind of kernel.
	 */
	SAMPLED = 1 << 7,
};

struct test_env {
	uint32_t kind; /* one of enum fs_kinds */
	uint32_t flags; /* enum dirstore_flags */
	bool is_root, can_mount;
	struct store *store; /* these two are freed after the test */
	struct keel_tx *tx;
};

extern struct test_env env;

/* Run the tests on each of `kinds`, as each user, with and without each kernel feature. */
#define FS_MATRIX_RUN(kinds, tests) fs_matrix_run(kinds, tests, ARRAY_LEN(tests))
int fs_matrix_run(uint32_t kinds, const struct CMUnitTest *tests, size_t count);

/* Open `path` with this run's flags. `flags` are enum keel_tx_flags. */
struct store *open_store(const char *path);
struct keel_tx *begin(const char *path, uint32_t flags);
/* Commit, and free. A failure that is not `want` is printed. */
void commit(int want);
void end(void);

/* Be root until the matching call, or skip the test. */
void enter_root(void);
void leave_root(void);

/* Run a program as root. False if it fails or is missing. */
#define RUN(...) run_program((const char *const[]){ __VA_ARGS__, NULL })
bool run_program(const char *const *words);

/* Mount on `point` until the test ends, or skip it. The user gets the top directory. */
void mount_here(const char *type, const char *source, const char *point, const char *options);
void mount_fresh(uint32_t kind, const char *point, const char *options);

size_t count_descriptors(void);

/*
 * tree_spec.c: a tree described in one line of text. "d/" is a directory,
 * "d/f=text" a file, "l>target" a symlink and "p|" anything else.
 */
void make_tree(const char *dir, const char *spec);
/* In the order of a sorted walk. Lasts until the next call. */
const char *tree_spec_of(const char *dir);
#define assert_tree(dir, spec) assert_string_equal(tree_spec_of(dir), spec)

struct stat stat_of(const char *path);

#endif
