/*
 * daemon.c - the process that serves a mount for `keel mount`: it opens the images, mounts, serves
 * requests until the unmount, flushes, and reports the result to `keel umount`.
 *
 * It is forked before any image is opened, because the filesystem servers must be its children. It
 * calls setsid() only once the mount is ready. Until then Ctrl-C ends it, and the parent reads any
 * failure from a pipe and prints it.
 */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

#include "cli/advice.h"
#include "cli/mount.h"
#include "cli/mount/umount_status.h"
#include "cli/report.h"
#include "mount/premounted.h"
#include "mount/session.h"

struct daemon {
	struct cli *cli;
	struct mount_options options;
	struct mounted_fs fs;
	char point[PATH_MAX];
	int parent; /* a pipe for one struct keel_error; -1 if there is none to send */
	int descriptor; /* of /dev/fuse, if another program has mounted it; or -1 */
	bool has_served;
	struct umount_status_server server;
	struct umount_status status;
};

/* In the background, standard error leads nowhere. */
static void log_error(const struct keel_error *err)
{
	syslog(LOG_DAEMON | LOG_WARNING, "%s: %s", err->path, advice_add(err).text);
}

static void warn(void *context, const struct keel_error *warning)
{
	struct daemon *daemon = context;

	daemon->status.warnings[daemon->status.warning_count++ % UMOUNT_STATUS_WARNINGS] = *warning;
	if (daemon->options.switches & MOUNT_FOREGROUND)
		report_warning(daemon->cli, warning);
	else
		log_error(warning);
}

static void report_to_parent(struct daemon *daemon, const struct keel_error *outcome)
{
	/* A failure means that the parent has exited. */
	IGNORE(write(daemon->parent, outcome, sizeof(*outcome)));
	fd_drop(&daemon->parent);
}

static int resolve_point(const char *given, char out[PATH_MAX], struct keel_error *err)
{
	struct stat status;

	if (realpath(given, out) && stat(out, &status) == 0)
		return S_ISDIR(status.st_mode) ? KEEL_OK : FAIL_PLAIN(err, KEEL_ENOTDIR);
	if (errno == ENOTCONN)
		return FAIL(err, KEEL_EBUSY, "a dead mount is in the way; keel umount removes it");
	return fail_errno(err, errno, NULL);
}

static int find_point(struct daemon *daemon, struct keel_error *err)
{
	const char *given = daemon->options.point;

	daemon->descriptor = premounted_descriptor(given);
	daemon->fs.is_premounted = daemon->descriptor >= 0;
	return daemon->fs.is_premounted ? premounted_take(&daemon->descriptor, daemon->point, err)
					: resolve_point(given, daemon->point, err);
}

static int listen_for_umount(struct daemon *daemon, struct keel_error *err)
{
	struct save *save = daemon->options.save_layer ? &daemon->fs.save : NULL;
	dev_t device;

	if (!daemon->fs.is_premounted)
		TRY(mount_device_number(daemon->point, &device, err));
	else if (!premounted_device(daemon->descriptor, &device))
		return KEEL_OK;
	return umount_status_listen(&daemon->server, device, save, err);
}

static int serve(struct daemon *daemon, struct fuse_session *session, struct keel_error *err)
{
	TRY(listen_for_umount(daemon, err));
	if (daemon->parent >= 0) {
		CLEANUP(fd_drop) int dev_null = open("/dev/null", O_RDWR | O_CLOEXEC);

		if (dev_null < 0 || setsid() < 0 || chdir("/") < 0)
			return fail_errno(err, errno, "cannot go into the background");
		for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
			dup2(dev_null, fd);
		prctl(PR_SET_PDEATHSIG, 0);
		report_to_parent(daemon, &(struct keel_error){ 0 });
	}
	daemon->has_served = true;
	return mount_session_serve(session, err);
}

static int mount_and_serve(struct daemon *daemon, struct keel_error *err)
{
	struct fuse_session *session = NULL;
	int rc;

	TRY(mount_session_start(&daemon->fs, daemon->point, &session, err));
	rc = serve(daemon, session, err);
	mount_session_end(session);
	umount_status_stop(&daemon->server);
	return rc;
}

static int daemon_main(struct daemon *daemon, struct keel_error *err)
{
	const char *point = daemon->options.point;
	struct keel_error closing;
	int rc;

	TRY(error_at(err, find_point(daemon, err), point));
	rc = mounted_fs_open(&daemon->fs, daemon->point, err);
	if (rc == KEEL_OK)
		rc = error_at(err, mount_and_serve(daemon, err), point);
	/* What became of the user's data matters more than why the mount ended. */
	if (mounted_fs_close(&daemon->fs, daemon->has_served, &closing) < 0 &&
	    (rc == KEEL_OK || daemon->has_served))
		*err = closing;
	else
		err->code = rc;
	if (!err->code && daemon->cli->audit_errno)
		fail_system(err, daemon->cli->audit_errno, daemon->cli->audit_path,
			    "cannot write the audit log");
	daemon->status.outcome = *err;
	umount_status_send(&daemon->server, &daemon->status);
	return err->code;
}

static _Noreturn void run_in_background(struct daemon *daemon, pid_t parent, struct keel_error *err)
{
	int rc;

	/* Reading an archive can take minutes. If the command is killed, no mount may come later.
	 */
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	rc = daemon_main(daemon, err);
	if (daemon->parent >= 0)
		report_to_parent(daemon, err);
	else if (rc < 0)
		log_error(err);
	_exit(rc < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void complete_options(struct daemon *daemon)
{
	struct mount_options *options = &daemon->options;
	const struct cli *cli = daemon->cli;

	options->literal = cli->switches & CLI_LITERAL;
	options->image = cli->image;
	options->max_entries = cli->max_entries;
	options->max_depth = cli->max_depth;
	options->audit_errno = &cli->audit_errno;
	options->on_warning = warn;
	options->context = daemon;
	daemon->fs.options = options;
}

int mount_start(struct cli *cli, const struct mount_options *options, struct keel_error *err)
{
	struct daemon daemon = { cli, *options, .parent = -1 };
	CLEANUP(fd_drop) int from_child = -1;
	int ends[2];
	pid_t parent = getpid(), child;

	complete_options(&daemon);
	/* Prefetch buffers are allocated and freed constantly: keep their pages in the heap. */
	mallopt(M_MMAP_THRESHOLD, 2 * PREFETCH_RANGE_BYTES);
	mallopt(M_TRIM_THRESHOLD, 16 * PREFETCH_RANGE_BYTES);
	/* A write to the audit log past `ulimit -f` should fail, and not kill the daemon. */
	signal(SIGXFSZ, SIG_IGN);
	if (options->switches & MOUNT_FOREGROUND)
		return daemon_main(&daemon, err);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, errno, "cannot make a pipe");
	from_child = ends[0];
	daemon.parent = ends[1];
	child = fork();
	if (child == 0)
		run_in_background(&daemon, parent, err);
	fd_drop(&daemon.parent);
	if (child < 0)
		return fail_errno(err, errno, "cannot start a process");
	if (read(from_child, err, sizeof(*err)) != sizeof(*err))
		return FAIL(err, KEEL_ESERVER, "keel-mount died before the mount was ready");
	return err->code;
}
