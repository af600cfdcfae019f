/*
 * daemon.c - keel mount: the life of the process that serves a mount.
 *
 * It is forked before any image is opened, since servers are its children. It leaves the
 * terminal only once the mount is ready, so until then Ctrl-C ends it and its failure is heard.
 */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

#include "cli/advice.h"
#include "cli/mount.h"
#include "cli/mount/umount_status.h"
#include "cli/report.h"
#include "mount/premounted.h"
#include "mount/session.h"

struct life {
	struct cli *cli;
	struct mount_options options;
	struct fs fs;
	char point[PATH_MAX];
	int parent; /* a pipe for one struct keel_error; -1 if there is none to send */
	int descriptor; /* of /dev/fuse, if another program has mounted it; or -1 */
	bool has_served;
	struct farewell_server server;
	struct farewell farewell;
};

/* In the background, standard error leads nowhere. */
static void log_error(const struct keel_error *err)
{
	syslog(LOG_DAEMON | LOG_WARNING, "%s: %s", err->path, advice_add(err).text);
}

static void warn(void *context, const struct keel_error *warning)
{
	struct life *life = context;

	life->farewell.warnings[life->farewell.warning_count++ % FAREWELL_WARNINGS] = *warning;
	if (life->options.switches & MOUNT_FOREGROUND)
		report_warning(life->cli, warning);
	else
		log_error(warning);
}

static void tell_parent(struct life *life, const struct keel_error *outcome)
{
	/* If it has gone, nobody is left to tell. */
	IGNORE(write(life->parent, outcome, sizeof(*outcome)));
	fd_drop(&life->parent);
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

static int find_point(struct life *life, struct keel_error *err)
{
	const char *given = life->options.point;

	life->descriptor = premounted_descriptor(given);
	life->fs.is_premounted = life->descriptor >= 0;
	return life->fs.is_premounted ? premounted_take(&life->descriptor, life->point, err)
				      : resolve_point(given, life->point, err);
}

static int listen_for_umount(struct life *life, struct keel_error *err)
{
	struct save *save = life->options.save_layer ? &life->fs.save : NULL;
	dev_t device;

	if (!life->fs.is_premounted)
		TRY(farewell_device(life->point, &device, err));
	else if (!premounted_device(life->descriptor, &device))
		return KEEL_OK;
	return farewell_listen(&life->server, device, save, err);
}

static int serve(struct life *life, struct fuse_session *session, struct keel_error *err)
{
	TRY(listen_for_umount(life, err));
	if (life->parent >= 0) {
		CLEANUP(fd_drop) int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);

		if (nowhere < 0 || setsid() < 0 || chdir("/") < 0)
			return fail_errno(err, errno, "cannot go into the background");
		for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
			dup2(nowhere, fd);
		tell_parent(life, &(struct keel_error){ 0 });
	}
	life->has_served = true;
	return kernel_serve(session, err);
}

static int mount_and_serve(struct life *life, struct keel_error *err)
{
	struct fuse_session *session = NULL;
	int rc;

	TRY(kernel_mount(&life->fs, life->point, &session, err));
	rc = serve(life, session, err);
	kernel_leave(session);
	farewell_stop(&life->server);
	return rc;
}

static int live(struct life *life, struct keel_error *err)
{
	const char *point = life->options.point;
	struct keel_error closing;
	int rc;

	TRY(error_at(err, find_point(life, err), point));
	rc = fs_open(&life->fs, life->point, err);
	if (rc == KEEL_OK)
		rc = error_at(err, mount_and_serve(life, err), point);
	/* What became of the user's data matters more than why the mount ended. */
	if (fs_close(&life->fs, life->has_served, &closing) < 0 &&
	    (rc == KEEL_OK || life->has_served))
		*err = closing;
	else
		err->code = rc;
	if (!err->code && life->cli->audit_errno)
		fail_system(err, life->cli->audit_errno, life->cli->audit_path,
			    "cannot write the audit log");
	life->farewell.outcome = *err;
	farewell_send(&life->server, &life->farewell);
	return err->code;
}

static _Noreturn void live_in_background(struct life *life, struct keel_error *err)
{
	int rc = live(life, err);

	if (life->parent >= 0)
		tell_parent(life, err);
	else if (rc < 0)
		log_error(err);
	_exit(rc < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void complete_options(struct life *life)
{
	struct mount_options *options = &life->options;
	const struct cli *cli = life->cli;

	options->literal = cli->switches & CLI_LITERAL;
	options->image = cli->image;
	options->max_entries = cli->max_entries;
	options->max_depth = cli->max_depth;
	options->audit_errno = &cli->audit_errno;
	options->on_warning = warn;
	options->context = life;
	life->fs.options = options;
}

int mount_start(struct cli *cli, const struct mount_options *options, struct keel_error *err)
{
	struct life life = { cli, *options, .parent = -1 };
	CLEANUP(fd_drop) int news = -1;
	int ends[2];
	pid_t child;

	complete_options(&life);
	/* Buffers of up to a piece come and go all the time, and fresh pages are dear. */
	mallopt(M_MMAP_THRESHOLD, 2 * AHEAD_PIECE_BYTES);
	mallopt(M_TRIM_THRESHOLD, 16 * AHEAD_PIECE_BYTES);
	/* An audit log that outgrows `ulimit -f` is to fail, and not to kill. */
	signal(SIGXFSZ, SIG_IGN);
	if (options->switches & MOUNT_FOREGROUND)
		return live(&life, err);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, errno, "cannot make a pipe");
	news = ends[0];
	life.parent = ends[1];
	child = fork();
	if (child == 0)
		live_in_background(&life, err);
	fd_drop(&life.parent);
	if (child < 0)
		return fail_errno(err, errno, "cannot start a process");
	if (read(news, err, sizeof(*err)) != sizeof(*err))
		return FAIL(err, KEEL_ESERVER, "keel-mount died before the mount was ready");
	return err->code;
}
