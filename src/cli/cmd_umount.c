/* cmd_umount.c - `keel umount`: parses its flag, and calls mount_stop(). */
#include "cli/flags.h"
#include "cli/mount.h"

static const struct flag flags[] = {
	FLAG_VALUE(0, "lock-timeout", "SECONDS", "wait this long for the images, not for ever",
		   offsetof(struct keel_tx_options, lock_timeout_ms), parse_timeout,
		   .doc = "How long to wait for the images to be unlocked. The default is for "
			  "ever."),
	FLAG_END,
};

static int run(struct cli *cli, struct keel_error *err)
{
	TRY(flags_parse(cli, &cli->tx, err));
	return mount_stop(cli, cli->args[1], err);
}

const struct command command_umount = {
	.name = "umount",
	.operands = "DIR",
	.summary = "Unmount, and wait until the images are flushed",
	.description = "Unmount, and return when the images are flushed and unlocked; fail if "
		       "they could not be. If a layer cannot be saved, fail and leave the mount.",
	.flags = flags,
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
