/*
 * spawn.c - executes the helper with posix_spawn(), so that it inherits nothing of the caller's.
 *
 * It gets none of the environment, no standard streams, default signals and "/" to work in. It
 * leads its own process group, so Ctrl-C leaves it alive for the caller's rollback.
 */
#include "linux/image/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"

/*
 * Each descriptor is first copied above HELPER_FD_END, so that no dup2() overwrites the source of a
 * later one.
 */
static int arrange_fds(posix_spawn_file_actions_t *actions, const int fds[SPAWN_FDS],
		       int high[SPAWN_FDS])
{
	int errnum = 0;

	for (int i = 0; i < SPAWN_FDS && !errnum; i++) {
		if (fds[i] < 0) {
			errnum = posix_spawn_file_actions_addclose(actions, HELPER_CHANNEL_FD + i);
			continue;
		}
		high[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, HELPER_FD_END);
		errnum = high[i] < 0 ? errno
				     : posix_spawn_file_actions_adddup2(actions, high[i],
									HELPER_CHANNEL_FD + i);
	}
	for (int fd = 0; fd < HELPER_CHANNEL_FD && !errnum; fd++)
		errnum = posix_spawn_file_actions_addclose(actions, fd);
	return errnum ? errnum : posix_spawn_file_actions_addclosefrom_np(actions, HELPER_FD_END);
}

static void arrange_signals(posix_spawnattr_t *attributes)
{
	sigset_t signals;

	sigemptyset(&signals);
	posix_spawnattr_setsigmask(attributes, &signals);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(attributes, &signals);
	posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						     POSIX_SPAWN_SETPGROUP);
}

int spawn_helper(struct helper_command command, const int fds[SPAWN_FDS], pid_t *out,
		 struct keel_error *err)
{
	char name[NAME_MAX + 1], zone[PATH_MAX], *arguments[] = { name, NULL };
	char *environment[] = { command.time_zone ? zone : NULL, NULL };
	const char *program = command.program;
	int high[SPAWN_FDS] = { -1, -1, -1, -1, -1, -1 };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int errnum;

	text_format(name, sizeof(name), "%s", strrchr(program, '/') + 1);
	text_format(zone, sizeof(zone), "TZ=%s", command.time_zone ? command.time_zone : "");
	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	arrange_signals(&attributes);
	errnum = arrange_fds(&actions, fds, high);
	if (!errnum)
		errnum = posix_spawn_file_actions_addchdir_np(&actions, "/");
	if (!errnum)
		errnum = posix_spawn(out, program, &actions, &attributes, arguments, environment);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	for (int i = 0; i < SPAWN_FDS; i++)
		fd_drop(&high[i]);
	if (!errnum)
		return KEEL_OK;
	error_set_errno(err, errnum, NULL);
	error_prefix(err, "cannot run %s", program);
	return error_recast(err, KEEL_ESERVER);
}
