/* cmd_umount.c - keel umount DIR. */
#include "cli/flags.h"
#include "cli/mount.h"

static int run(struct cli *cli, struct keel_error *err)
{
	const struct flag flags[] = {
		FLAG_VALUE(0, "lock-timeout", "SECONDS",
			   "wait this long for the images, not for ever", &cli->tx.lock_timeout_ms,
			   take_timeout),
		FLAG_END,
	};

	TRY(flags_parse(cli, flags, err));
	return mount_stop(cli, cli->args[1], err);
}

const struct command command_umount = {
	.name = "umount",
	.operands = "DIR",
	.summary = "Unmount, and wait until the images are flushed",
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
