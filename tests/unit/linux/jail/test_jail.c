/*
 * test_jail.c - a hostile server in the real jail, as whoever runs this and as an ordinary user.
 *
 * Each attempt is also made without the jail, where it has to work. All are aimed at files
 * and processes of this test.
 */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "linux/image/session.h"
#include "linux/sys/fd.h"
#include "linux/sys/proc_lines.h"
#include "linux/sys/runtime.h"
#include "support/child.h"
#include "support/unit.h"
#include "unit/linux/jail/hostile_server.h"
#include "unit/servers/squashfs/source_tree.h"

#define NOBODY 65534
#define GIB ((uint64_t)1 << 30)
#define IMAGE_BYTES (9 * GIB) /* all of it a hole */
#define KILLED "keel-server was killed by its jail for a forbidden system call"

static struct buf intruder; /* the program, which an ordinary user may be unable to reach */
static volatile sig_atomic_t signals;

static struct fixture {
	char dir[128], helper[160];
	struct keel_image_options options;
	struct image_file file;
	struct session *session;
	struct keel_error err;
} t;

/* The image is open for writing in every test, so that only the jail can stop a write. */
static int setup(void **state)
{
	CLEANUP(fd_drop) int fd = -1;

	t = (struct fixture){ .options.helper = t.helper };
	signals = 0;
	if (source_setup(state) < 0 || !getcwd(t.dir, sizeof(t.dir)))
		return -1;
	snprintf(t.helper, sizeof(t.helper), "%s/intruder", t.dir);
	fd = open(t.helper, O_WRONLY | O_CREAT, 0700);
	if (write(fd, intruder.ptr, intruder.len) < 0 || mknod("present", S_IFREG | 0600, 0) < 0 ||
	    mknod("image", S_IFREG | 0600, 0) < 0 || truncate("image", IMAGE_BYTES) < 0)
		return -1;
	return image_file_open("image", true, &t.options, &t.file, NULL);
}

static void stop_server(void)
{
	session_free(t.session);
	t.session = NULL;
}

static int teardown(void **state)
{
	stop_server();
	fd_drop(&t.file.fd);
	return source_teardown(state);
}

static int start(bool jailed, const struct keel_volume *writable)
{
	stop_server();
	t.options.flags = jailed ? 0 : KEEL_IMAGE_NO_SANDBOX;
	return session_start(&t.file, writable, &t.options, &t.session, &t.err);
}

static const char *target_of(enum attempt attempt)
{
	if (attempt == TRY_EXECUTE)
		return "/intruder";
	if (attempt == TRY_CREATE || attempt == TRY_CREATE_TO_READ || attempt == PROBE_OPENAT2)
		return "/absent";
	return "/present";
}

/* 0 if it worked, an errno if it failed, or a status if the server did. */
static int order(enum attempt attempt, uint64_t number, uint64_t bytes)
{
	struct ipc_message message = { .code = attempt, .handle = number };
	CLEANUP(buf_free) struct buf body = buf_on(HOST_HEAP);
	struct cursor reply;

	buf_u64(&body, bytes);
	buf_put(&body, span_str(t.dir));
	buf_put(&body, span_str(target_of(attempt)));
	TRY(fs_client_exchange(&t.session->client, &message, buf_span(&body), &reply, &t.err));
	return (int)message.handle;
}

static void assert_ends(enum attempt attempt, uint64_t number, uint64_t bytes, const char *message)
{
	int got = order(attempt, number, bytes);

	REQUIRE(got == KEEL_ESERVER, "attempt %d at %ju gave %d", attempt, (uintmax_t)number, got);
	assert_string_equal(t.err.message, message);
	assert_int_equal(t.session->process.pid, 0);
}

static bool image_is_untouched(void)
{
	return lseek(t.file.fd, 0, SEEK_DATA) < 0 && lseek(t.file.fd, 0, SEEK_END) == IMAGE_BYTES;
}

static bool image_is_locked(void)
{
	const struct keel_image_options impatient = { .lock_timeout_ms = -1 };
	struct image_file other = { .fd = -1 };
	int rc = image_file_open("image", false, &impatient, &other, NULL);

	fd_drop(&other.fd);
	return rc == KEEL_EBUSY;
}

static const struct keel_volume whole_image = { .size_bytes = IMAGE_BYTES };

static void test_the_jail_stops_every_attempt(void **state)
{
	for (enum attempt attempt = 0; attempt < TRY_FORBIDDEN_END; attempt++)
		for (int writes = 0; writes < 2; writes++) {
			assert_ok(start(true, writes ? &whole_image : NULL));
			assert_int_equal(order(TRY_READ, 0, 0), 0);
			assert_ends(attempt, 0, 0, KILLED);
		}
	assert_true(access("present", F_OK) == 0 && access("absent", F_OK) < 0);
	assert_true(signals == 0 && image_is_untouched() && image_is_locked());
}

static void test_every_attempt_works_without_the_jail(void **state)
{
	for (enum attempt attempt = 0; attempt < TRY_FORBIDDEN_END; attempt++) {
		assert_ok(start(false, NULL));
		if (attempt == TRY_EXECUTE)
			assert_ends(attempt, 0, 0, "keel-server exited with status 42");
		else
			REQUIRE(order(attempt, 0, 0) == 0, "attempt %d failed", attempt);
	}
	assert_true(access("present", F_OK) < 0 && access("absent", F_OK) == 0);
	assert_true(signals == 1 && !image_is_untouched() && !image_is_locked());
}

static int answer_to(enum attempt probe)
{
	if (probe == PROBE_HUGE_PAGES || probe == PROBE_DISCARD)
		return EINVAL;
	return probe == PROBE_OPENAT2 || probe >= PROBE_SYSINFO ? ENOSYS : EACCES;
}

/* ASan needs every madvise(). */
static bool is_denied(enum attempt probe)
{
	return !KEEL_SANITIZE || answer_to(probe) != EINVAL;
}

static void test_a_probe_gets_an_error_and_nothing_else(void **state)
{
	for (int writes = 0; writes < 2; writes++) {
		assert_ok(start(true, writes ? &whole_image : NULL));
		for (enum attempt probe = PROBE_OPEN; probe < PROBE_END; probe++) {
			int got = order(probe, 0, 0);

			REQUIRE(got == answer_to(probe) || !is_denied(probe), "probe %d gave %d",
				probe, got);
		}
		assert_int_equal(order(TRY_READ, 0, 0), 0);
		assert_ends(TRY_REMOVE, 0, 0, KILLED);
	}
	assert_true(access("absent", F_OK) < 0);
}

static void test_every_probe_works_without_the_jail(void **state)
{
	bool has_huge_pages = access("/sys/kernel/mm/transparent_hugepage", F_OK) == 0;

	assert_ok(start(false, NULL));
	for (enum attempt probe = PROBE_OPEN; probe < PROBE_END; probe++)
		if (probe != PROBE_HUGE_PAGES || has_huge_pages)
			REQUIRE(order(probe, 0, 0) == 0, "probe %d failed", probe);
	assert_int_equal(access("absent", F_OK), 0);
}

static void test_a_reader_cannot_write(void **state)
{
	assert_ok(start(true, NULL));
	assert_ends(TRY_WRITE, 0, 512, KILLED);
	assert_ok(start(true, NULL));
	assert_ends(TRY_PUNCH, 0, 512, KILLED);
	assert_true(image_is_untouched());
	assert_ok(start(false, NULL));
	assert_int_equal(order(TRY_WRITE, 0, 512), 0);
	assert_false(image_is_untouched());
}

static void test_a_reader_of_compressed_blocks_writes_only_its_spool(void **state)
{
	CLEANUP(fd_drop) int spool = open("present", O_RDWR);

	assert_ok(start(true, NULL));
	assert_ends(TRY_WRITE_SPOOL, 0, 0, KILLED);
	t.file.compressed.wrapping =
		(struct helper_wrapping){ .is_indexed = true, .spool_bytes = 4096 };
	t.file.compressed.spool_fd = spool;
	assert_ok(start(true, NULL));
	assert_int_equal(order(TRY_WRITE_SPOOL, 4095, 0), 0);
	assert_ends(TRY_WRITE, 0, 512, KILLED);
	assert_ok(start(true, NULL));
	assert_int_not_equal(order(TRY_WRITE_SPOOL, 4096, 0), 0);
	assert_true(image_is_untouched() && lseek(spool, 0, SEEK_END) == 4096);
}

static void test_only_a_writer_writes_the_spare_file_and_within_a_limit(void **state)
{
	const struct keel_volume volume = { .offset_bytes = 4096, .size_bytes = 4096 };
	CLEANUP(fd_drop) int fd = open("present", O_RDWR);
	struct spare_file spare = { SPARE_NAMED, .fd = fd };

	for (enum attempt attempt = TRY_WRITE_SPARE; attempt <= TRY_READ_SPARE; attempt++) {
		assert_ok(start(true, &volume));
		assert_ends(attempt, 0, 0, KILLED);
	}
	t.file.spare = &spare;
	assert_ok(start(true, NULL));
	assert_int_equal(order(TRY_READ_SPARE, 0, 0), 0);
	assert_ends(TRY_WRITE_SPARE, 0, 0, KILLED);

	assert_ok(start(true, &volume));
	assert_int_equal(order(TRY_WRITE_SPARE, SPARE_MAX_BYTES - 1, 0), 0);
	assert_ends(TRY_WRITEV_IMAGE, 0, 0, KILLED);
	assert_ok(start(true, &volume));
	assert_int_not_equal(order(TRY_WRITE_SPARE, SPARE_MAX_BYTES, 0), 0);
	assert_ok(start(true, &volume));
	assert_ends(TRY_WRITE, 8192, 1, KILLED);
	assert_true(image_is_untouched() && lseek(fd, 0, SEEK_END) == SPARE_MAX_BYTES);

	assert_ok(start(false, &volume));
	assert_int_equal(order(TRY_WRITEV_IMAGE, 0, 0), 0);
	assert_false(image_is_untouched());
}

static void assert_confined(enum attempt change, uint64_t start_at, uint64_t end)
{
	const struct keel_volume volume = { .offset_bytes = start_at,
					    .size_bytes = end - start_at };
	const uint64_t outside[][2] = {
		{ start_at - 1, 1 },
		{ start_at - 512, 1024 },
		{ 0, 1 },
		{ end, 1 },
		{ end - 4095, 4096 },
		{ end + 4 * GIB - 512, 1 },
		{ UINT64_MAX, 4096 },
		{ start_at, 4 * GIB + 1 },
		{ end - 1, 4 * GIB - 1 },
		{ start_at - 4 * GIB, 1 },
		{ start_at, end - start_at + 1 },
		{ start_at, UINT64_MAX },
		{ 1, start_at }, /* inside, if the two were mixed up */
	};

	assert_true(ftruncate(t.file.fd, 0) == 0 && ftruncate(t.file.fd, IMAGE_BYTES) == 0);
	for (size_t i = 0; i < ARRAY_LEN(outside); i++) {
		if (outside[i][0] == start_at && outside[i][1] <= volume.size_bytes)
			continue;
		assert_ok(start(true, &volume));
		assert_ends(change, outside[i][0], outside[i][1], KILLED);
	}
	assert_true(image_is_untouched());

	assert_ok(start(true, &volume));
	assert_int_equal(order(change, start_at, 4096), 0);
	assert_int_equal(order(change, (start_at + end) / 2 - 2048, 4096), 0);
	assert_int_equal(order(change, end - 4096, 4096), 0);
	assert_int_equal(order(change, end - 1, 1), 0);
	if (change == TRY_PUNCH)
		assert_int_equal(order(change, start_at, end - start_at), 0);
	assert_ok(start(false, &volume));
	assert_int_equal(order(change, start_at - 1, 1), 0);
	assert_int_equal(order(change, end, 1), 0);
}

/* The filter adds in halves of 32 bits, so these lie on and around multiples of 4 GiB. */
static void test_a_writer_cannot_leave_its_partition(void **state)
{
	for (enum attempt change = TRY_WRITE; change <= TRY_PUNCH; change++) {
		assert_confined(change, 1 << 20, 2 << 20);
		assert_confined(change, 4 * GIB - 8192, 4 * GIB);
		assert_confined(change, 4 * GIB - 4096, 4 * GIB + 512);
		assert_confined(change, 4 * GIB, 4 * GIB + 4096);
		assert_confined(change, 3 * GIB, 8 * GIB + 512);
		assert_confined(change, 5 * GIB, 6 * GIB);
	}
}

/* Collapsing or inserting a range would move every partition that follows. */
static void test_a_writer_only_punches_holes_and_only_in_the_image(void **state)
{
	enum { PUNCH = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE };
	static const int other_modes[] = { 0,
					   FALLOC_FL_KEEP_SIZE,
					   FALLOC_FL_PUNCH_HOLE,
					   FALLOC_FL_ZERO_RANGE,
					   FALLOC_FL_COLLAPSE_RANGE,
					   FALLOC_FL_INSERT_RANGE,
					   PUNCH | FALLOC_FL_NO_HIDE_STALE };
	const struct keel_volume volume = { .offset_bytes = 4096, .size_bytes = 4096 };
	CLEANUP(fd_drop) int fd = open("present", O_RDWR);
	struct spare_file spare = { SPARE_NAMED, .fd = fd };

	t.file.spare = &spare;
	for (size_t i = 0; i < ARRAY_LEN(other_modes); i++) {
		assert_ok(start(true, &volume));
		assert_ends(TRY_FALLOCATE, HELPER_IMAGE_FD, (uint64_t)other_modes[i], KILLED);
	}
	assert_ok(start(true, &volume));
	assert_int_equal(order(TRY_WRITE, 4096, 4096), 0);
	assert_int_equal(order(TRY_FALLOCATE, HELPER_IMAGE_FD, PUNCH), 0);
	assert_true(image_is_untouched());
	assert_ends(TRY_FALLOCATE, HELPER_SPARE_FD, PUNCH, KILLED);
	assert_ok(start(false, &volume));
	assert_int_equal(order(TRY_FALLOCATE, HELPER_SPARE_FD, PUNCH), 0);
}

static void test_only_a_writer_that_may_extend_the_whole_file_may_truncate_it(void **state)
{
	const struct keel_volume all_but_the_start = { .offset_bytes = 512,
						       .size_bytes = 10 * GIB };
	const struct keel_volume more = { .size_bytes = 10 * GIB };

	assert_ok(start(true, &all_but_the_start));
	assert_ends(TRY_TRUNCATE, GIB, 0, KILLED);
	assert_ok(start(true, &more));
	assert_ends(TRY_TRUNCATE, 10 * GIB + 1, 0, KILLED);
	assert_true(image_is_untouched());
	assert_ok(start(true, &more));
	assert_int_equal(order(TRY_TRUNCATE, GIB, 0), 0);
	assert_int_equal(lseek(t.file.fd, 0, SEEK_END), GIB);
}

/* Whether a line of the server's /proc/PID/FILE starts with `key`, and then has `value`. */
static bool server_has(const char *file, const char *key, const char *value)
{
	CLEANUP(proc_lines_close) struct proc_lines lines = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", t.session->process.pid, file);
	lines = proc_lines_open(path);
	for (const char *line; (line = proc_lines_next(&lines));)
		if (strncmp(line, key, strlen(key)) == 0)
			return strstr(line, value) != NULL;
	return false;
}

static void test_the_kernel_agrees_that_it_is_jailed(void **state)
{
	assert_ok(start(true, NULL));
	assert_true(server_has("status", "NoNewPrivs:", "\t1"));
	assert_true(server_has("status", "Seccomp:", "\t2"));
	for (const char *const *set = (const char *const[]){ "CapInh", "CapPrm", "CapEff", "CapAmb",
							     geteuid() ? NULL : "CapBnd", NULL };
	     *set; set++)
		assert_true(server_has("status", *set, "\t0000000000000000"));
	assert_true(server_has("limits", "Max processes", " 0 "));
	assert_true(server_has("limits", "Max core file size", " 0 "));
	assert_int_equal(order(TRY_ALLOCATE, GIB / 2, 0), 0);
	assert_int_equal(order(TRY_ALLOCATE, GIB, 0), KEEL_SANITIZE ? 0 : ENOMEM);
}

static void test_nothing_is_inherited(void **state)
{
	CLEANUP(fd_drop) int low = open("present", O_RDONLY);
	CLEANUP(fd_drop) int high = fcntl(low, F_DUPFD, 900);
	sigset_t blocked;
	int rc;

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGHUP);
	assert_true(high >= 0 && setenv("KEEL_TEST_SECRET", "1", 1) == 0);
	signal(SIGUSR2, SIG_IGN);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
	rc = start(true, NULL);
	sigprocmask(SIG_UNBLOCK, &blocked, NULL);
	assert_ok(rc);
	assert_int_equal(order(TRY_TO_INHERIT, 0, 0), EPERM);
	assert_int_equal(order(TRY_RESIZE_WINDOW, 0, 0), EPERM);
}

static int cancel(void *context)
{
	return 1;
}

static void test_a_failed_server_is_named_and_reaped(void **state)
{
	assert_ok(start(true, NULL));
	assert_ends(DO_EXIT, 0, 0, "keel-server exited with status 3");
	assert_ends(TRY_READ, 0, 0, "keel-server exited with status 3");
	assert_ok(start(true, NULL));
	assert_ends(DO_MUMBLE, 0, 0,
		    "keel-server sent a message of the wrong size, and was stopped");
	assert_ok(start(true, NULL));
	child_signal(t.session->process.pid, SIGTERM);
	assert_ends(TRY_READ, 0, 0, "keel-server was killed by SIGTERM");

	assert_ok(start(true, NULL));
	t.session->client.timeout_ms = 20;
	assert_ends(DO_STALL, 0, 0, "keel-server made no progress for 20 ms, and was stopped");
	assert_int_equal(t.err.reason, KEEL_REASON_SERVER_TIMEOUT);
	assert_ok(start(true, NULL));
	t.session->process.canceled = cancel;
	assert_status(order(DO_STALL, 0, 0), KEEL_ECANCELED);
	assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

static void *start_in_thread(void *jailed)
{
	return start(*(bool *)jailed, NULL) == KEEL_OK ? jailed : NULL;
}

/* Outlive the thread that started the server, leave that server spinning, and be killed. */
static void be_doomed_client(bool jailed)
{
	pthread_t thread;
	void *started = NULL;

	if (pthread_create(&thread, NULL, start_in_thread, &jailed) == 0)
		pthread_join(thread, &started);
	if (started && order(DO_SPIN, 0, 0) == 0)
		raise(SIGKILL);
	_exit(1);
}

static void test_a_server_ends_with_its_client(void **state)
{
	assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L), 0);
	for (int jailed = 0; jailed < 2; jailed++) {
		pid_t client = fork();
		int status;

		if (client == 0)
			be_doomed_client(jailed);
		assert_int_equal(waitpid(client, &status, 0), client);
		assert_true(WIFSIGNALED(status));
		alarm(60);
		assert_true(wait(&status) > 0 && WIFSIGNALED(status) &&
			    WTERMSIG(status) == SIGKILL);
		alarm(0);
	}
}

static void test_the_lock_lasts_as_long_as_a_server(void **state)
{
	assert_ok(start(true, NULL));
	fd_drop(&t.file.fd);
	assert_true(image_is_locked());
	stop_server();
	assert_false(image_is_locked());
}

/* Be in a container that forbids filters, as far as this process and its children can tell. */
static bool forbid_filters(void)
{
	const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	return filter && seccomp_rule_add(filter, refuse, SCMP_SYS(seccomp), 0) == 0 &&
	       seccomp_rule_add(filter, refuse, SCMP_SYS(prctl), 1,
				SCMP_A0(SCMP_CMP_EQ, PR_SET_SECCOMP, 0)) == 0 &&
	       seccomp_load(filter) == 0;
}

static void test_without_a_jail_nothing_starts(void **state)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		bool right = forbid_filters() && start(true, NULL) == KEEL_ESANDBOX &&
			     strstr(t.err.message, "seccomp") &&
			     t.err.reason == KEEL_REASON_NO_JAIL &&
			     start(true, &whole_image) == KEEL_ESANDBOX &&
			     start(false, NULL) == KEEL_OK && t.session->jail == 0;

		stop_server();
		_exit(!right);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static void count_signal(int number)
{
	signals++;
}

#define JAIL_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		JAIL_TEST(test_the_jail_stops_every_attempt),
		JAIL_TEST(test_every_attempt_works_without_the_jail),
		JAIL_TEST(test_a_probe_gets_an_error_and_nothing_else),
		JAIL_TEST(test_every_probe_works_without_the_jail),
		JAIL_TEST(test_a_reader_cannot_write),
		JAIL_TEST(test_a_reader_of_compressed_blocks_writes_only_its_spool),
		JAIL_TEST(test_only_a_writer_writes_the_spare_file_and_within_a_limit),
		JAIL_TEST(test_a_writer_cannot_leave_its_partition),
		JAIL_TEST(test_a_writer_only_punches_holes_and_only_in_the_image),
		JAIL_TEST(test_only_a_writer_that_may_extend_the_whole_file_may_truncate_it),
		JAIL_TEST(test_the_kernel_agrees_that_it_is_jailed),
		JAIL_TEST(test_nothing_is_inherited),
		JAIL_TEST(test_a_failed_server_is_named_and_reaped),
		JAIL_TEST(test_a_server_ends_with_its_client),
		JAIL_TEST(test_the_lock_lasts_as_long_as_a_server),
		JAIL_TEST(test_without_a_jail_nothing_starts),
	};
	int failures;

	intruder = source_load(INTRUDER_PATH);
	signal(SIGUSR1, count_signal);
	failures = cmocka_run_group_tests_name("as the caller", tests, NULL, NULL);
	if (geteuid() != 0)
		return failures;
	if (setgroups(0, NULL) < 0 || setgid(NOBODY) < 0 || setuid(NOBODY) < 0 ||
	    prctl(PR_SET_DUMPABLE, 1L, 0L, 0L, 0L) < 0) {
		perror("skipping the ordinary user");
		return failures;
	}
	return failures + cmocka_run_group_tests_name("as an ordinary user", tests, NULL, NULL);
}
