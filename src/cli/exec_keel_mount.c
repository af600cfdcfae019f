/* exec_keel_mount.c - executes keel-mount, with the same arguments, for a mount or an unmount. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/mount.h"
#include "cli/report.h"

#define FAKEROOT_LIBRARY "libfakeroot"

/*
 * A mount outlives a fakeroot session, whose library ends any process that calls it after that.
 * A mount also deals with the kernel and fusermount3, which know only the real user.
 */
static int leave_fakeroot(void)
{
	const char *preload = getenv("LD_PRELOAD");
	char *list = preload ? strdup(preload) : NULL;
	int result;

	if (!list)
		return preload ? -1 : 0;
	/* Spaces and colons both separate its entries. */
	for (char *entry = list; *entry; entry += strspn(entry, " :")) {
		size_t len = strcspn(entry, " :");

		if (memmem(entry, len, FAKEROOT_LIBRARY, strlen(FAKEROOT_LIBRARY)))
			memset(entry, ' ', len);
		entry += len;
	}
	result = setenv("LD_PRELOAD", list, 1);
	free(list);
	return result;
}

static int exec_keel_mount(struct cli *cli, struct keel_error *err)
{
	char program[PATH_MAX];

	TRY(keel_helper_find("keel-mount", program, sizeof(program), err));
	if (leave_fakeroot() == 0)
		execv(program, cli->as_typed);
	return fail_system(err, errno, program, "cannot run it");
}

int mount_start(struct cli *cli, const struct mount_options *options, struct keel_error *err)
{
	return exec_keel_mount(cli, err);
}

int mount_stop(struct cli *cli, const char *point, struct keel_error *err)
{
	return exec_keel_mount(cli, err);
}
