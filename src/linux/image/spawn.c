/*
 * spawn.c - finding the helper, and executing it with nothing of the caller's.
 *
 * It gets no environment, no standard streams, default signals and "/" to work in. It
 * leads its own process group, so Ctrl-C leaves it alive for the caller's rollback.
 */
#include "linux/image/spawn.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "linux/host.h"

/* The file that holds this code: libkeel.so, or the program. Written only before main(). */
static struct {
	char loaded_as[PATH_MAX]; /* from "/" */
	bool is_library;
} own_file;

/* Later, a relative name could lead to a stranger's file. A set-id program trusts no name. */
__attribute__((constructor)) static void note_own_file(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const char *name = (const char *)getauxval(AT_EXECFN);
	char here[PATH_MAX] = "";
	struct link_map *map;
	Dl_info info;

	own_file.is_library =
		dladdr1(&own_file, &info, (void **)&map, RTLD_DL_LINKMAP) && map->l_name[0];
	if (own_file.is_library)
		name = map->l_name;
	if (!name || getauxval(AT_SECURE) || (*name != '/' && !getcwd(here, sizeof(here))) ||
	    snprintf(own_file.loaded_as, PATH_MAX, "%s/%s", here, name) >= PATH_MAX)
		own_file.loaded_as[0] = 0;
}

static ssize_t find_self(char out[PATH_MAX])
{
	ssize_t len = own_file.is_library ? -1 : readlink("/proc/self/exe", out, PATH_MAX);

	return len < 0 && realpath(own_file.loaded_as, out) ? (ssize_t)strlen(out) : len;
}

/* `folder` is empty or ends in a slash, and starts from the one that holds our own file. */
static bool find_near(const char *folder, const char *name, char out[PATH_MAX])
{
	char self[PATH_MAX];
	ssize_t len = find_self(self);
	const char *slash = len > 0 ? memrchr(self, '/', (size_t)len) : NULL;

	return slash &&
	       snprintf(out, PATH_MAX, "%.*s/%s%s", (int)(slash - self), self, folder, name) <
		       PATH_MAX &&
	       access(out, X_OK) == 0;
}

static int find_installed(const char *name, char out[PATH_MAX], struct keel_error *err)
{
	static const char *const libexec[] = {
		[false] = KEEL_LIBEXEC_FROM_BIN "/", [true] = KEEL_LIBEXEC_FROM_LIB "/"
	};
	char path[PATH_MAX];

	if (find_near("", name, out) || find_near(libexec[own_file.is_library], name, out))
		return KEEL_OK;
	snprintf(path, sizeof(path), KEEL_LIBEXEC "/%s", name);
	if (realpath(path, out))
		return KEEL_OK;
	error_set_errno(err, errno, path);
	error_prefix(err, "cannot find %s beside %s, nor installed", name,
		     own_file.is_library ? "libkeel" : "this program");
	return error_recast(err, KEEL_ESERVER);
}

int keel_helper_find(const char *name, char *out, size_t room, struct keel_error *err)
{
	char path[PATH_MAX];

	TRY(find_installed(name, path, err));
	if (strlen(path) >= room)
		return FAIL_PLAIN(err, KEEL_ENAMETOOLONG);
	mem_copy(out, path, strlen(path) + 1);
	return KEEL_OK;
}

int spawn_find_helper(const char *given, char out[PATH_MAX], struct keel_error *err)
{
	if (!given)
		return find_installed(HELPER_NAME, out, err);
	if (realpath(given, out))
		return KEEL_OK;
	error_set_errno(err, errno, given);
	error_prefix(err, "cannot find the helper");
	return error_recast(err, KEEL_ESERVER);
}

/* Going by way of numbers above all of them keeps one move from undoing another. */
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

int spawn_helper(const char *program, const int fds[SPAWN_FDS], pid_t *out, struct keel_error *err)
{
	char name[] = HELPER_NAME, *arguments[] = { name, NULL }, *environment[] = { NULL };
	int high[SPAWN_FDS] = { -1, -1, -1, -1 };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int errnum;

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
