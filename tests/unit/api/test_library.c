/*
 * test_library.c - every job of the public API behaves well inside another program: when it runs in
 * several threads at once, and when it is canceled.
 */
#include <keel/keel.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "linux/sys/fd.h"
#include "support/long_run.h"
#include "unit/linux/dirstore/fs_matrix.h"

#define RELEASE "a=one b=two"
#define EDITED "b=2 c=one d/ d/moved=one"

enum { THREADS = 4 };

/* One thread's share. It has no say in cmocka, so it keeps its failure for later. */
struct worker {
	pthread_t thread;
	char dir[8];
	bool stops;
	struct keel_error err;

	struct keel_image_options image;
	struct keel_browse_options where;
	struct keel_tx_options tx;
	struct keel_sync_options sync;
	struct keel_edit_options edit;
};

struct path {
	char text[64];
};

#define IN(worker, name) (path_of("%s/%s", (worker)->dir, name).text)

__attribute__((format(printf, 1, 2))) static struct path path_of(const char *format, ...)
{
	struct path path;
	va_list args;

	va_start(args, format);
	vsnprintf(path.text, sizeof(path.text), format, args);
	va_end(args);
	return path;
}

static int canceled(void *context)
{
	const struct worker *worker = context;

	return worker->stops;
}

static void worker_init(struct worker *worker, int number)
{
	*worker = (struct worker){
		.dir = { 'w', (char)('0' + number) },
		.image = { 1, .jobs = 2, .helper = "keel-server" },
		.where = { 1, .image = &worker->image },
		.tx = { 1, .context = worker, .canceled = canceled },
		.sync = { 1, .jobs = 2, .image = &worker->image, .context = worker,
			  .canceled = canceled },
		.edit = { 1, .common = &worker->sync },
	};
}

static int job_sync(struct worker *worker)
{
	struct keel_sync_options options = worker->sync;

	options.flags = KEEL_SYNC_DELETE;
	return keel_sync("image", worker->dir, &options, NULL, &worker->err);
}

static int job_patch(struct worker *worker)
{
	static const char diff[] = "--- a/b\n+++ b/b\n@@ -1 +1 @@\n-two\n\\ No newline\n"
				   "+2\n\\ No newline\n";
	const struct keel_patch_input input = { NULL, diff, sizeof(diff) - 1 };
	const struct keel_patch_options options = { 1, .tx = &worker->tx };

	return keel_patch(worker->dir, &input, 1, &options, NULL, &worker->err);
}

static int job_apply(struct worker *worker)
{
	static const char set[] = "{\"ops\": [{\"op\": \"write\", \"path\": \"new\", "
				  "\"content\": \"one\"}]}";
	const struct keel_apply_options options = { 1, .tx = &worker->tx };

	return keel_apply(worker->dir, set, sizeof(set) - 1, &options, NULL, &worker->err);
}

static int job_copy(struct worker *worker)
{
	return keel_copy((const char *[]){ "image:/a" }, 1, IN(worker, "c"), &worker->edit, NULL,
			 &worker->err);
}

static int job_mkdir(struct worker *worker)
{
	return keel_make_directories((const char *[]){ IN(worker, "d") }, 1, &worker->edit, NULL,
				     &worker->err);
}

static int job_move(struct worker *worker)
{
	return keel_move((const char *[]){ IN(worker, "new") }, 1, IN(worker, "d/moved"),
			 &worker->edit, NULL, &worker->err);
}

static int job_remove(struct worker *worker)
{
	return keel_remove((const char *[]){ IN(worker, "a") }, 1, &worker->edit, NULL,
			   &worker->err);
}

static int job_export(struct worker *worker)
{
	const struct keel_export_options options = { 1, &worker->where, .context = worker,
						     .canceled = canceled };
	CLEANUP(fd_drop) int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);

	return keel_export("image", fd, &options, NULL, &worker->err);
}

static int job_convert(struct worker *worker)
{
	const struct keel_convert_options options = { 1, KEEL_CONVERT_DRY_RUN, &worker->where,
						      .context = worker, .canceled = canceled };

	return keel_convert("image", "raw", &options, NULL, &worker->err);
}

static int job_create(struct worker *worker)
{
	const struct keel_new_volume volume = { .source = "image" };
	const struct keel_create_options options = { 1, KEEL_CREATE_DRY_RUN, "gpt",
						     .fill = &worker->sync };

	return keel_create("new", &volume, 1, &options, NULL, &worker->err);
}

static int job_resize(struct worker *worker)
{
	const struct keel_resize_options options = { 1, KEEL_RESIZE_DRY_RUN | KEEL_RESIZE_RELATIVE,
						     64 << 20, &worker->where, &worker->tx };

	return keel_resize("volume", &options, NULL, &worker->err);
}

/* Add a mark to the file "tally". If two threads had the root at once, one would be lost. */
static int add_mark(struct keel_tx *tx, struct keel_error *err)
{
	char marks[1024];
	size_t count;

	TRY(keel_tx_read(tx, "tally", 0, marks, sizeof(marks) - 1, &count, err));
	marks[count++] = '|';
	TRY(keel_tx_write(tx, "tally", marks, count, NULL, err));
	return keel_tx_commit(tx, err);
}

static int job_tally(struct worker *worker)
{
	struct keel_tx *tx;
	int rc;

	TRY(keel_tx_begin(ROOT, &worker->tx, &tx, &worker->err));
	rc = add_mark(tx, &worker->err);
	keel_tx_free(tx);
	return rc;
}

static int job_tally_in_image(struct worker *worker)
{
	struct keel_tx *tx;
	int rc;

	TRY(keel_image_begin("volume", &worker->image, &worker->tx, &tx, &worker->err));
	rc = add_mark(tx, &worker->err);
	keel_tx_free(tx);
	return rc;
}

/* In this order, they turn whatever the worker's directory holds into EDITED. */
static int (*const jobs[])(struct worker *worker) = {
	job_sync,   job_patch,	 job_apply,  job_copy,	 job_mkdir, job_move,		job_remove,
	job_export, job_convert, job_create, job_resize, job_tally, job_tally_in_image,
};

static int rounds(void)
{
	return run_is_long() ? 20 : 1;
}

static void *work(void *context)
{
	struct worker *worker = context;

	for (size_t i = 0; i < (size_t)rounds() * ARRAY_LEN(jobs); i++)
		if (jobs[i % ARRAY_LEN(jobs)](worker) < 0)
			return &worker->err;
	return NULL;
}

static void make_inputs(void)
{
	if (env.flags && !run_is_long())
		skip_because("optional: the fallbacks for older kernels need KEEL_LONG=1");
	make_tree(".", "release/");
	make_tree("release", RELEASE);
	make_tree(ROOT, "tally=|");
	assert_true(RUN("install", HELPER_PATH, ARCHIVE_HELPER_PATH, "."));
	assert_true(RUN("mksquashfs", "release", "image", "-processors", "1", "-no-xattrs"));
	assert_true(RUN("mkfs.ext4", "-q", "-d", ROOT, "volume", "4M"));
	assert_true(RUN("chmod", "666", "image", "volume"));
}

static void run_threads(void *(*main_fn)(void *context), struct worker workers[THREADS])
{
	void *failed = NULL;

	for (int i = 0; i < THREADS; i++) {
		worker_init(&workers[i], i);
		assert_int_equal(pthread_create(&workers[i].thread, NULL, main_fn, &workers[i]), 0);
	}
	for (int i = 0; i < THREADS; i++) {
		void *result;

		assert_int_equal(pthread_join(workers[i].thread, &result), 0);
		failed = result ? result : failed;
	}
	REQUIRE(!failed, "%s: %s", ((struct keel_error *)failed)->path,
		((struct keel_error *)failed)->message);
}

static void assert_marks(const struct worker *worker, const char *location, int marks)
{
	struct keel_file *file;

	assert_ok(keel_file_open(location, &worker->where, &file, NULL));
	assert_int_equal(keel_file_stat(file)->size_bytes, marks);
	keel_file_close(file);
}

static void test_threads_share_images_and_roots_and_leave_nothing_behind(void **state)
{
	size_t descriptors = count_descriptors();
	struct worker workers[THREADS];

	make_inputs();
	run_threads(work, workers);
	for (int i = 0; i < THREADS; i++)
		assert_tree(workers[i].dir, EDITED);
	assert_marks(workers, ROOT "/tally", 1 + THREADS * rounds());
	assert_marks(workers, "volume:/tally", 1 + THREADS * rounds());
	assert_int_equal(count_descriptors(), descriptors);
	assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

/* The kernel then reaps the helpers itself, as a program's own handler might. */
static void test_every_job_can_be_canceled_even_with_sigchld_ignored(void **state)
{
	struct worker worker;
	int stopped[ARRAY_LEN(jobs)], finished[ARRAY_LEN(jobs)];
	size_t changed = 0;

	make_inputs();
	worker_init(&worker, 0);
	MUST(mkdir(worker.dir, 0755));
	signal(SIGCHLD, SIG_IGN);
	for (size_t i = 0; i < ARRAY_LEN(jobs); i++) {
		const struct path before = path_of("%s", tree_spec_of(worker.dir));

		worker.stops = true;
		stopped[i] = jobs[i](&worker);
		changed += strcmp(tree_spec_of(worker.dir), before.text) != 0;
		worker.stops = false;
		finished[i] = jobs[i](&worker);
	}
	signal(SIGCHLD, SIG_DFL);

	for (size_t i = 0; i < ARRAY_LEN(jobs); i++)
		REQUIRE(stopped[i] == KEEL_ECANCELED && finished[i] == KEEL_OK, "job %zu: %s, %s",
			i, keel_status_name(stopped[i]), keel_status_name(finished[i]));
	assert_int_equal(changed, 0);
	assert_tree(worker.dir, EDITED);
	assert_marks(&worker, ROOT "/tally", 2);
	assert_marks(&worker, "volume:/tally", 2);
}

static void test_a_root_with_options_of_a_later_version_is_refused(void **state)
{
	static const struct keel_browse_options futures[] = { { .version = 2 },
							      { .version = 1, .flags = 1U << 31 } };
	static const char set[] = "{\"ops\": [{\"op\": \"remove\", \"path\": \"a\"}]}";
	static const char diff[] = "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+line\n";
	const struct keel_patch_input input = { NULL, diff, sizeof(diff) - 1 };

	make_tree(ROOT, RELEASE);
	for (size_t i = 0; i < ARRAY_LEN(futures); i++) {
		const struct keel_apply_options apply = { 1, .where = &futures[i] };
		const struct keel_patch_options patch = { 1, .where = &futures[i] };

		assert_status(keel_apply(ROOT, set, sizeof(set) - 1, &apply, NULL, NULL),
			      KEEL_EINVAL);
		assert_status(keel_patch(ROOT, &input, 1, &patch, NULL, NULL), KEEL_EINVAL);
	}
	assert_tree(ROOT, RELEASE);
}

/* Under LeakSanitizer this also shows that libarchive is given no cause to leak. */
static void test_an_export_to_a_full_disk_fails_cleanly(void **state)
{
	CLEANUP(fd_drop) int fd = open("/dev/full", O_WRONLY | O_CLOEXEC);

	MUST(fd);
	for (int i = 0; i < 300; i++) /* more headers than the output's buffer holds */
		MUST(symlink("target", path_of(ROOT "/\xc3\xa9%d", i).text));
	assert_status(keel_export(ROOT, fd, NULL, NULL, NULL), KEEL_ENOSPC);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
mode_t __real_umask(mode_t mask);
mode_t __wrap_umask(mode_t mask);

/* If set, the next umask() waits twice, with its mask in force, for the test to have a look. */
static pthread_barrier_t *spyhole;

mode_t __wrap_umask(mode_t mask)
{
	pthread_barrier_t *barrier = spyhole;
	mode_t old = __real_umask(mask);

	if (barrier) {
		spyhole = NULL;
		pthread_barrier_wait(barrier);
		pthread_barrier_wait(barrier);
	}
	return old;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void *create_file(void *context)
{
	struct keel_tx *tx;
	bool failed = keel_tx_begin(ROOT, NULL, &tx, NULL) < 0 ||
		      keel_tx_write(tx, "keels", "", 0, NULL, NULL) < 0 ||
		      keel_tx_commit(tx, NULL) < 0;

	keel_tx_free(tx);
	if (spyhole)
		umask(002); /* keel has not asked, and the test is waiting */
	return failed ? context : NULL;
}

/* Without /proc, the only way to read the umask is to set it. */
static void test_no_other_thread_sees_the_umask_being_read(void **state)
{
	pthread_barrier_t barrier;
	pthread_t thread;
	void *failed;
	mode_t old;

	if (!env.can_mount)
		skip_because("needs root, to mount");
	if (!env.is_root)
		skip_because("optional: runs only in the pass as root");
	MUST(mount("none", "/proc", "tmpfs", 0, NULL));
	old = umask(002);
	pthread_barrier_init(&barrier, NULL, 2);
	spyhole = &barrier;
	assert_int_equal(pthread_create(&thread, NULL, create_file, &barrier), 0);
	pthread_barrier_wait(&barrier);
	close(creat("ours", 0666));
	pthread_barrier_wait(&barrier);
	pthread_join(thread, &failed);
	pthread_barrier_destroy(&barrier);
	umask(old);
	MUST(umount("/proc"));

	assert_null(failed);
	assert_int_equal(stat_of("ours").st_mode & 0777, 0664);
	assert_int_equal(stat_of(ROOT "/keels").st_mode & 0777, 0664);
}

static void test_a_boot_without_options_or_its_disks_is_refused(void **state)
{
	struct keel_boot_options options = KEEL_BOOT_OPTIONS_INIT;
	struct keel_error err;

	assert_int_equal(keel_boot(NULL, NULL), KEEL_EINVAL);
	assert_int_equal(keel_boot(NULL, &err), KEEL_EINVAL);
	assert_int_equal(err.code, KEEL_EINVAL);
	options.disk_count = 1;
	assert_int_equal(keel_boot(&options, &err), KEEL_EINVAL);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_threads_share_images_and_roots_and_leave_nothing_behind),
		cmocka_unit_test(test_every_job_can_be_canceled_even_with_sigchld_ignored),
		cmocka_unit_test(test_a_root_with_options_of_a_later_version_is_refused),
		cmocka_unit_test(test_a_boot_without_options_or_its_disks_is_refused),
		cmocka_unit_test(test_an_export_to_a_full_disk_fails_cleanly),
		cmocka_unit_test(test_no_other_thread_sees_the_umask_being_read),
	};

	return FS_MATRIX_RUN(ON_HOST, tests);
}
