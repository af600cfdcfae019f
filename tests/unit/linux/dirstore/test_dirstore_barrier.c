/*
 * test_dirstore_barrier.c - which fsync() and syncfs() calls a barrier makes, and what it does when
 * they fail. The calls are wrapped at link time.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "linux/dirstore/flush.h"
#include "unit/linux/dirstore/store_calls.h"

enum { MANY = 2 * FLUSH_SET_MAX + 10, THREADS = 4 };

static struct {
	atomic_uint files, directories, filesystems;
	atomic_uint strangers; /* files synced through a descriptor that did not write them */
	atomic_int failure; /* the errno of the next sync alone */
} seen;

/* Each descriptor that writes is marked, in a flag that its open file keeps. */
#define MARK O_NONBLOCK

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_fsync(int fd), __wrap_fsync(int fd), __real_syncfs(int fd), __wrap_syncfs(int fd);
ssize_t __real_pwrite64(int fd, const void *data, size_t bytes, off_t offset);
ssize_t __wrap_pwrite64(int fd, const void *data, size_t bytes, off_t offset);

ssize_t __wrap_pwrite64(int fd, const void *data, size_t bytes, off_t offset)
{
	fcntl(fd, F_SETFL, MARK);
	return __real_pwrite64(fd, data, bytes, offset);
}

int __wrap_fsync(int fd)
{
	struct stat stat = { 0 };

	fstat(fd, &stat);
	++*(S_ISDIR(stat.st_mode) ? &seen.directories : &seen.files);
	seen.strangers += S_ISREG(stat.st_mode) && !(fcntl(fd, F_GETFL) & MARK);
	errno = atomic_exchange(&seen.failure, 0);
	return errno ? -1 : __real_fsync(fd);
}

int __wrap_syncfs(int fd)
{
	seen.filesystems++;
	errno = atomic_exchange(&seen.failure, 0);
	return errno ? -1 : __real_syncfs(fd);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void watch(const char *root)
{
	memset(&seen, 0, sizeof(seen));
	open_store(root);
}

static int create_files(unsigned count, struct span data)
{
	static atomic_uint serial;

	while (count--) {
		char name[16];
		struct store_item item = item_of(name, KEEL_FILE, 0644);

		snprintf(name, sizeof(name), "%u", serial++);
		item.data = data;
		TRY(create(&item));
	}
	return KEEL_OK;
}

static void *create_share(void *result)
{
	*(int *)result = create_files(MANY / THREADS, span_str("x"));
	return NULL;
}

static bool syncs_each(void)
{
	return env.kind == ON_OVERLAY || env.flags & DIRSTORE_NO_SYNCFS;
}

static void test_a_small_set_is_synced_once_through_what_wrote_it(void **state)
{
	struct store_item scratch;

	watch(ROOT);
	scratch = item_of("scratch", KEEL_FILE, 0644);
	scratch.flags = STORE_ITEM_SCRATCH;
	assert_ok(create(&scratch));
	assert_ok(create_files(20, span_str("x")));
	assert_ok(CALL(flush_dir, env.store->root, NULL));
	assert_ok(CALL(barrier, BARRIER_PREPARE, NULL));
	assert_ok(CALL(barrier, BARRIER_WAVE, NULL));
	assert_int_equal(seen.files, 20);
	assert_int_equal(seen.directories, 1);
	assert_int_equal(seen.filesystems + seen.strangers, 0);
}

static void test_a_large_set_from_many_threads_holds_few_descriptors(void **state)
{
	size_t before = count_descriptors();
	pthread_t threads[THREADS];
	int results[THREADS];

	watch(ROOT);
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, create_share, &results[i]), 0);
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (size_t i = 0; i < THREADS; i++)
		assert_ok(results[i]);
	assert_in_range(count_descriptors(), before, before + FLUSH_SET_MAX + 8);
	assert_ok(CALL(barrier, BARRIER_PREPARE, NULL));
	assert_int_equal(seen.files, syncs_each() ? MANY / THREADS * THREADS : 0);
	assert_int_equal(seen.filesystems, !syncs_each());
	assert_int_equal(seen.strangers, 0);
}

static void test_what_cannot_be_opened_is_synced_with_its_filesystem(void **state)
{
	make_tree(ROOT, "l>x");
	watch(ROOT);
	assert_ok(CALL(flush_entry, at("l"), NULL));
	assert_ok(CALL(barrier, BARRIER_WAVE, NULL));
	assert_ok(CALL(barrier, BARRIER_WAVE, NULL));
	assert_int_equal(seen.filesystems, 1);
}

static void test_a_failed_sync_is_reported_and_never_repeated(void **state)
{
	watch(ROOT);
	seen.failure = EIO;
	assert_ok(create_files(5, span_str("x")));
	assert_status(CALL(barrier, BARRIER_PREPARE, NULL), KEEL_EIO);
	assert_int_equal(seen.files, 5);

	/* Where a set is synced in parts, this one fails long before the barrier. */
	seen.failure = ENOSPC;
	assert_ok(create_files(MANY, span_str("x")));
	assert_status(CALL(barrier, BARRIER_PREPARE, NULL), KEEL_ENOSPC);
	assert_int_equal(seen.files + seen.filesystems, 5 + (syncs_each() ? MANY : 1));

	seen.failure = EIO;
	assert_ok(create_files(MANY, span_str("x")));
	env.store->ops->forget(env.store);
	seen.failure = 0;
	assert_ok(CALL(barrier, BARRIER_SETTLE, NULL));
}

/* FLUSH-5. */
static void test_a_background_syncfs_replaces_no_sync_and_hides_no_failure(void **state)
{
	if (syncs_each())
		skip_because("optional: this store does not use syncfs()");
	for (int failure = 0; failure <= EIO; failure += EIO) {
		watch(ROOT);
		seen.failure = failure;
		assert_ok(create_files(FLUSH_SET_MAX + FLUSH_EARLY_SYNC_FILES, span_str("x")));
		for (int wait = 0; wait < 60000 && (!seen.filesystems || seen.failure); wait++)
			usleep(1000);
		assert_status(CALL(barrier, BARRIER_PREPARE, NULL), failure ? KEEL_EIO : KEEL_OK);
		assert_int_equal(seen.filesystems, 2);
		end();
	}
}

static void test_a_filesystem_that_cannot_sync_is_refused(void **state)
{
	assert_ok(keel_tx_write(begin(ROOT, 0), "f", "x", 1, NULL, NULL));
	seen.failure = EINVAL;
	commit(KEEL_EFILESYSTEM);
	assert_tree(ROOT, "");
}

static void test_the_first_barrier_covers_the_way_to_a_new_root(void **state)
{
	memset(&seen, 0, sizeof(seen));
	begin(ROOT "/a/b", KEEL_TX_CREATE_ROOT);
	commit(KEEL_OK);
	assert_int_equal(seen.directories, 3);
}

static void test_a_commit_gets_by_with_64_descriptors(void **state)
{
	struct rlimit before, few;
	char path[32];
	int rc = KEEL_OK;

	MUST(getrlimit(RLIMIT_NOFILE, &before));
	few = (struct rlimit){ 64, before.rlim_max };
	MUST(setrlimit(RLIMIT_NOFILE, &few));
	begin(ROOT, 0);
	for (int i = 0; rc == KEEL_OK && i < 2 * 80; i++) {
		snprintf(path, sizeof(path), i % 2 ? "%d/f" : "%d", i / 2);
		rc = i % 2 ? keel_tx_write(env.tx, path, "x", 1, NULL, NULL)
			   : keel_tx_mkdir(env.tx, path, NULL, NULL);
	}
	if (rc == KEEL_OK)
		rc = keel_tx_commit(env.tx, NULL);
	MUST(setrlimit(RLIMIT_NOFILE, &before));
	assert_ok(rc);
	assert_tree(ROOT "/79", "f=x");
}

/* The disk is a file on a tmpfs that has no room for it: writes fail only on their way there. */
static void test_a_real_write_error_fails_the_barrier(void **state)
{
	static const char data[64 << 10] = { 1 };

	for (unsigned count = 40; count < 2 * MANY; count += MANY) {
		char disk[16], image[32], point[16];

		snprintf(disk, sizeof(disk), "disk%u", count);
		snprintf(image, sizeof(image), "%s/image", disk);
		snprintf(point, sizeof(point), "thin%u", count);
		mount_fresh(ON_TMPFS, disk, "size=2m");
		assert_true(RUN("truncate", "-s64M", image));
		assert_true(RUN("mkfs.ext4", "-q", "-b4096", "-O^has_journal", image));
		mount_here("ext4", image, point, "errors=continue");
		watch(point);
		assert_ok(create_files(count, span_of(data, sizeof(data))));
		assert_true(CALL(barrier, BARRIER_PREPARE, NULL) < 0);
		end();
	}
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_small_set_is_synced_once_through_what_wrote_it),
		cmocka_unit_test(test_a_large_set_from_many_threads_holds_few_descriptors),
		cmocka_unit_test(test_what_cannot_be_opened_is_synced_with_its_filesystem),
		cmocka_unit_test(test_a_failed_sync_is_reported_and_never_repeated),
		cmocka_unit_test(test_a_background_syncfs_replaces_no_sync_and_hides_no_failure),
		cmocka_unit_test(test_a_filesystem_that_cannot_sync_is_refused),
		cmocka_unit_test(test_the_first_barrier_covers_the_way_to_a_new_root),
		cmocka_unit_test(test_a_commit_gets_by_with_64_descriptors),
	};
	static const struct CMUnitTest once[] = {
		cmocka_unit_test(test_a_real_write_error_fails_the_barrier),
	};

	return FS_MATRIX_RUN(ON_EXT4 | ON_OVERLAY, tests) | FS_MATRIX_RUN(ON_TMPFS, once);
}
