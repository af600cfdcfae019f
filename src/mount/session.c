/*
 * session.c - creates libfuse's low-level session, mounts it, and runs its multithreaded loop. Also
 * unmounts, with umount2(), or with fusermount3 for a user who may not call that.
 */
#include "mount/session.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "linux/sys/signals.h"
#include "mount/handlers.h"

#define DEVICE "/dev/fuse"

enum { MAX_THREADS = 32, MAX_BACKGROUND = 64, MAX_WRITE_BYTES = 1 << 20 };

/* libfuse and fusermount3 give their reasons only on standard error. */
struct capture {
	int file, saved;
};

static struct capture capture_begin(void)
{
	struct capture capture = { memfd_create("keel-stderr", MFD_CLOEXEC),
				   fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0) };

	if (capture.saved >= 0)
		dup2(capture.file, STDERR_FILENO);
	return capture;
}

static int capture_end(struct capture *capture, bool ok, const char *what, struct keel_error *err)
{
	char text[KEEL_ERROR_TEXT_BYTES] = "no reason was given";
	ssize_t len = pread(capture->file, text, sizeof(text) - 1, 0);

	dup2(capture->saved, STDERR_FILENO);
	fd_drop(&capture->saved);
	fd_drop(&capture->file);
	if (len > 0)
		text[len - (text[len - 1] == '\n')] = 0;
	return ok ? KEEL_OK : FAIL(err, KEEL_EIO, "%s: %s", what, text);
}

/* Without HANDLE_KILLPRIV and ATOMIC_O_TRUNC, the kernel clears set-id bits and sends truncates. */
static void on_init(void *context, struct fuse_conn_info *kernel)
{
	struct mounted_fs *fs = context;

	kernel->want = kernel->capable &
		       (FUSE_CAP_ASYNC_READ | FUSE_CAP_PARALLEL_DIROPS | FUSE_CAP_READDIRPLUS |
			FUSE_CAP_CACHE_SYMLINKS | FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK);
	/* With this, the kernel turns a direct write that only partly fits into EIO. */
	if (!mounted_fs_is_writable(fs))
		kernel->want |= kernel->capable & FUSE_CAP_ASYNC_DIO;
	kernel->max_write = MAX_WRITE_BYTES;
	kernel->max_background = MAX_BACKGROUND;
	fs->no_open_support = kernel->capable & FUSE_CAP_NO_OPEN_SUPPORT;
	fs->no_opendir_support = kernel->capable & FUSE_CAP_NO_OPENDIR_SUPPORT;
}

/* The top image's name is escaped, so that no part of it can be taken for an option. */
static char *list_options(const struct mounted_fs *fs)
{
	const struct mount_options *options = fs->options;
	char *image = realpath(fs->main.name, NULL), *source = NULL, *list = NULL;
	uint32_t on = options->switches;
	bool ok = asprintf(&source, "fsname=%s", image ? image : fs->main.name) >= 0;

	ok = ok &&
	     asprintf(&list, "-osubtype=%s,default_permissions,noatime,%s,%s,%s%s%s", MOUNT_SUBTYPE,
		      mounted_fs_is_writable(fs) ? "rw" : "ro", on & MOUNT_SUID ? "suid" : "nosuid",
		      on & MOUNT_DEV ? "dev" : "nodev", on & MOUNT_NOEXEC ? ",noexec" : "",
		      on & MOUNT_ALLOW_OTHER ? ",allow_other" : "") >= 0;
	if (ok && fuse_opt_add_opt_escaped(&list, source) < 0) {
		free(list);
		ok = false;
	}
	free(source);
	free(image);
	return ok ? list : NULL;
}

static struct fuse_session *new_session(struct mounted_fs *fs)
{
	struct fuse_lowlevel_ops ops = { .init = on_init };
	char name[] = "keel", *argv[] = { name, list_options(fs) };
	struct fuse_args args = FUSE_ARGS_INIT(ARRAY_LEN(argv), argv);
	struct fuse_session *session;

	handle_lookups(&ops);
	handle_listings(&ops);
	handle_data(&ops);
	handle_fallocate(&ops);
	handle_names(&ops);
	handle_attrs(&ops);
	handle_xattrs(&ops);
	session = argv[1] ? fuse_session_new(&args, &ops, sizeof(ops), fs) : NULL;
	fs->session = session;
	fuse_opt_free_args(&args);
	free(argv[1]);
	return session;
}

/* libfuse's message gives no errno and no remedy, so check the device itself. */
static int explain_device(int rc, struct keel_error *err)
{
	if (rc == KEEL_OK || access(DEVICE, R_OK | W_OK) == 0)
		return rc;
	rc = fail_errno(err, errno, "cannot mount: " DEVICE);
	error_append(err, "; %s",
		     rc == KEEL_ENOENT ? "load the fuse module or give the container that device"
				       : "have root give you access to it");
	return error_reason(err, rc, KEEL_REASON_MOUNT_NO_DEVICE);
}

static void send_sigterm(int number)
{
	kill(getpid(), SIGTERM);
}

/* libfuse ends the session on a few signals. Each of the others is turned into one of those. */
static bool catch_signals(struct fuse_session *session)
{
	static const int stops[] = { STOP_SIGNALS };
	/* No SA_RESTART, since libfuse notices the end only when its wait is interrupted. */
	const struct sigaction forward = { .sa_handler = send_sigterm };
	struct sigaction old;

	if (fuse_set_signal_handlers(session) != 0)
		return false;
	for (size_t i = 0; i < ARRAY_LEN(stops); i++)
		if (sigaction(stops[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(stops[i], &forward, NULL);
	return true;
}

int mount_session_start(struct mounted_fs *fs, const char *point, struct fuse_session **out,
			struct keel_error *err)
{
	struct capture capture = capture_begin();
	struct fuse_session *session = new_session(fs);
	bool ok = session && catch_signals(session) && fuse_session_mount(session, point) == 0;
	int rc;

	if (ok)
		*out = session;
	else if (session)
		mount_session_end(session);
	rc = capture_end(&capture, ok, "cannot mount", err);
	return fs->is_premounted ? rc : explain_device(rc, err);
}

int mount_session_serve(struct fuse_session *session, struct keel_error *err)
{
	struct fuse_loop_config *config = fuse_loop_cfg_create();
	int result;

	if (!config)
		return FAIL_MEMORY(err);
	fuse_loop_cfg_set_max_threads(config, MAX_THREADS);
	result = fuse_session_loop_mt(session, config);
	fuse_loop_cfg_destroy(config);
	return result < 0 ? fail_errno(err, -result, "the connection to the kernel failed")
			  : KEEL_OK;
}

/* A second signal must not cut short the flush that follows. */
void mount_session_end(struct fuse_session *session)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	fuse_session_unmount(session);
	fuse_remove_signal_handlers(session);
	fuse_session_destroy(session);
}

static int run_fusermount(const char *point, struct keel_error *err)
{
	const char *argv[] = { "fusermount3", "-u", "--", point, NULL };
	struct capture capture = capture_begin();
	int status = -1, errnum, rc;
	pid_t pid;

	errnum = posix_spawnp(&pid, argv[0], NULL, NULL, (char *const *)argv, environ);
	if (!errnum)
		waitpid(pid, &status, 0);
	rc = capture_end(&capture, status == 0, "cannot unmount", err);
	return errnum ? fail_errno(err, errnum, "cannot run fusermount3") : rc;
}

int unmount_point(const char *point, struct keel_error *err)
{
	if (umount2(point, 0) == 0)
		return KEEL_OK;
	return errno == EPERM ? run_fusermount(point, err)
			      : fail_errno(err, errno, "cannot unmount");
}
