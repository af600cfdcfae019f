/* cmd_boot.c - keel boot --root IMAGE [--data IMAGE]. */
#include <string.h>

#include "cli/flags.h"
#include "cli/report.h"

struct disk_list {
	const char *at[KEEL_BOOT_MAX_DISKS];
	size_t count;
};

static const char *take_mib(void *target, const char *text)
{
	uint64_t mib;

	if (!take_digits(&text, KEEL_BOOT_MAX_MIB, &mib) || *text || mib < KEEL_BOOT_MIN_MIB)
		return "a number of MiB from 64 to 2048";
	*(uint32_t *)target = (uint32_t)mib;
	return NULL;
}

static const char *take_disk(void *target, const char *text)
{
	struct disk_list *disks = target;

	if (disks->count == ARRAY_LEN(disks->at))
		return "at most 16 images";
	return take_path(&disks->at[disks->count++], text);
}

static const char *take_accelerator(void *target, const char *text)
{
	static const char *const names[] = {
		[KEEL_ACCEL_AUTO] = "auto", [KEEL_ACCEL_TCG] = "tcg", [KEEL_ACCEL_KVM] = "kvm"
	};
	uint32_t *chosen = target;

	for (*chosen = 0; *chosen < ARRAY_LEN(names); ++*chosen)
		if (strcmp(text, names[*chosen]) == 0)
			return NULL;
	return "auto, kvm or tcg";
}

static int run(struct cli *cli, struct keel_error *err)
{
	struct keel_boot_options options = KEEL_BOOT_OPTIONS_INIT;
	struct disk_list disks = { 0 };
	const struct flag flags[] = {
		FLAG_VALUE(0, "root", "IMAGE", "a SquashFS image, for / under an overlay",
			   &options.root, take_path),
		FLAG_VALUE(0, "data", "IMAGE", "an ext image, for /data", &options.data, take_path),
		FLAG_VALUE(0, "disk", "IMAGE", "another disk, told by its magic number", &disks,
			   take_disk),
		FLAG_SWITCH(0, "read-only", "let the guest write to no disk", &options.flags,
			    KEEL_BOOT_READ_ONLY),
		FLAG_VALUE(0, "accel", "NAME", "kvm, tcg (emulation), or auto",
			   &options.accelerator, take_accelerator),
		FLAG_VALUE(0, "memory", "MIB", "the guest's memory (512)", &options.memory_mib,
			   take_mib),
		FLAG_VALUE(0, "kernel", "FILE", "another kernel than keel's own", &options.kernel,
			   take_path),
		FLAG_VALUE(0, "server-timeout", "SECONDS", "restart a stalled server (30; 0 never)",
			   &cli->image.server_timeout_ms, take_timeout),
		FLAG_END,
	};

	TRY(flags_parse(cli, flags, err));
	if (!options.root && !disks.count)
		return fail_usage(cli, err, "boot needs --root IMAGE");
	if (cli->switches & CLI_QUIET)
		options.flags |= KEEL_BOOT_QUIET;
	if (cli->switches & CLI_DRY_RUN)
		options.flags |= KEEL_BOOT_DRY_RUN;
	if (cli->switches & CLI_JSON)
		options.output_fd = options.error_fd;
	options.disks = disks.at;
	options.disk_count = disks.count;
	options.image = &cli->image;
	return keel_boot(&options, err);
}

const struct command command_boot = {
	.name = "boot",
	.operands = "--root IMAGE",
	.summary = "Start the microkernel in QEMU, and give its shell",
	.traits = TRAIT_WRITES,
	.run = run,
};
