/* delegate.c - handing a mount or an unmount to keel-mount, which reads the same arguments. */
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "cli/mount.h"
#include "cli/report.h"

static int delegate(struct cli *cli, struct keel_error *err)
{
	char program[PATH_MAX];

	TRY(keel_helper_find("keel-mount", program, sizeof(program), err));
	execv(program, cli->as_typed);
	return fail_system(err, errno, program, "cannot run it");
}

int mount_start(struct cli *cli, const struct mount_request *request, struct keel_error *err)
{
	return delegate(cli, err);
}

int mount_stop(struct cli *cli, const char *point, struct keel_error *err)
{
	return delegate(cli, err);
}
