/*
 * helper_path.c - finds keel-server and keel's other helper programs.
 *
 * It looks in the directory of the file that holds this code (the program, or libkeel.so), then in
 * libexec/keel relative to that, and last in the configured libexec/keel. It never uses PATH or the
 * environment.
 */
#include "linux/image/helper_path.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "linux/image/helper_protocol.h"
#include "linux/sys/errno.h"

/* The file that holds this code: libkeel.so, or the program. Written only before main(). */
static struct {
	char loaded_as[PATH_MAX]; /* from "/" */
	bool is_library;
} own_file;

/*
 * This runs before main(), because after a chdir() a relative name could lead to someone else's
 * file. A set-id program does not use the name at all, since its caller chose it.
 */
__attribute__((constructor)) static void record_own_file(void)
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

/* `dir` is empty or ends in a slash, and starts from the one that holds our own file. */
static bool find_relative(const char *dir, const char *name, char out[PATH_MAX])
{
	char self[PATH_MAX];
	ssize_t len = find_self(self);
	const char *slash = len > 0 ? memrchr(self, '/', (size_t)len) : NULL;

	return slash &&
	       snprintf(out, PATH_MAX, "%.*s/%s%s", (int)(slash - self), self, dir, name) <
		       PATH_MAX &&
	       access(out, X_OK) == 0;
}

static int find_installed(const char *name, char out[PATH_MAX], struct keel_error *err)
{
	static const char *const libexec[] = {
		[false] = KEEL_LIBEXEC_FROM_BIN "/", [true] = KEEL_LIBEXEC_FROM_LIB "/"
	};
	char path[PATH_MAX];

	if (find_relative("", name, out) || find_relative(libexec[own_file.is_library], name, out))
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

int helper_path_find(const char *given, char out[PATH_MAX], struct keel_error *err)
{
	if (!given)
		return find_installed(HELPER_NAME, out, err);
	if (realpath(given, out))
		return KEEL_OK;
	error_set_errno(err, errno, given);
	error_prefix(err, "cannot find the helper");
	return error_recast(err, KEEL_ESERVER);
}

int helper_path_beside(const char *server, const char *name, char out[PATH_MAX],
		       struct keel_error *err)
{
	int dir_bytes = (int)(strrchr(server, '/') - server);

	if (snprintf(out, PATH_MAX, "%.*s/%s", dir_bytes, server, name) < PATH_MAX &&
	    access(out, X_OK) == 0)
		return KEEL_OK;
	return find_installed(name, out, err);
}
