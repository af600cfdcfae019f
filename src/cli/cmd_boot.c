/* cmd_boot.c - `keel boot`: turns its flags into the options of keel_boot(), which runs QEMU. */
#include <string.h>

#include "cli/flags.h"
#include "cli/report.h"

struct disk_list {
	const char *at[KEEL_BOOT_MAX_DISKS];
	size_t count;
};

static const char *parse_mib(void *target, const char *text)
{
	uint64_t mib;

	if (!take_digits(&text, KEEL_BOOT_MAX_MIB, &mib) || *text || mib < KEEL_BOOT_MIN_MIB)
		return "a number of MiB from 64 to 2048";
	*(uint32_t *)target = (uint32_t)mib;
	return NULL;
}

static const char *parse_disk(void *target, const char *text)
{
	struct disk_list *disks = target;

	if (disks->count == ARRAY_LEN(disks->at))
		return "at most 16 images";
	return parse_path(&disks->at[disks->count++], text);
}

static const char *parse_accelerator(void *target, const char *text)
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

struct settings {
	struct keel_boot_options options;
	struct disk_list disks;
	int64_t server_timeout_ms;
	uint32_t image_flags;
	const char *format;
};

#define AT(field) offsetof(struct settings, field)

static const struct flag flags[] = {
	FLAG_VALUE(0, "root", "IMAGE", "a volume for /, under an overlay", AT(options.root),
		   parse_path,
		   .doc = "A volume of any filesystem, such as `root.erofs` or `disk.img@p2`, seen "
			  "at `/` under an overlay in memory. It is never written."),
	FLAG_VALUE(0, "data", "IMAGE", "an ext or FAT volume, for /data", AT(options.data),
		   parse_path,
		   .doc = "An ext or FAT volume, mounted at `/data`. It may be in the same file as "
			  "the root."),
	FLAG_VALUE(0, "disk", "IMAGE", "another disk, told by its magic number", AT(disks),
		   parse_disk,
		   .doc = "Another disk. The kernel gives it a role that is still free by its "
			  "magic number, or ignores it."),
	FLAG_SWITCH(0, "read-only", "let the guest write to no disk", AT(options.flags),
		    KEEL_BOOT_READ_ONLY,
		    .doc = "Attach every disk read-only. With `-n` the guest can write, but to "
			   "a copy that is thrown away."),
	FLAG_VALUE(0, "accel", "NAME", "kvm, tcg (emulation), or auto", AT(options.accelerator),
		   parse_accelerator,
		   .doc = "`kvm`, or `tcg` for emulation. The default, `auto`, emulates unless "
			  "the kernel starts under KVM on VT-x or AMD-V."),
	FLAG_VALUE(0, "memory", "MIB", "the guest's memory (512)", AT(options.memory_mib),
		   parse_mib,
		   .doc = "The guest's memory, from 64 to 2048 MiB. The default is 512."),
	FLAG_VALUE(0, "kernel", "FILE", "another kernel than keel's own", AT(options.kernel),
		   parse_path,
		   .doc = "Another kernel than the `keel-kernel` beside `keel-server`."),
	FLAG_VALUE(0, "server-timeout", "SECONDS", "restart a stalled server (30; 0 never)",
		   AT(server_timeout_ms), parse_timeout,
		   .doc = "Restart a server in the guest that makes no progress for this long. "
			  "The default is 30; `0` waits for ever."),
	FLAG_VALUE(0, "format", "NAME", "read each image as this disk format", AT(format),
		   parse_format,
		   .doc = "Read each image as this [format](#formats), or not at all. With `raw`, "
			  "nothing that a guest has written is taken for a header."),
	FLAG_SWITCH(
		0, "no-sandbox", "parse images without the jail", AT(image_flags),
		KEEL_IMAGE_NO_SANDBOX,
		.doc = "Parse disk formats and partition tables without [the jail](security.md), where it cannot be "
		       "built."),
	FLAG_END,
};

static int run(struct cli *cli, struct keel_error *err)
{
	struct settings settings = { .options = KEEL_BOOT_OPTIONS_INIT };
	struct keel_boot_options *options = &settings.options;

	TRY(flags_parse(cli, &settings, err));
	if (!options->root && !settings.disks.count)
		return fail_usage(cli, err, "boot needs --root IMAGE");
	if (cli->switches & CLI_QUIET)
		options->flags |= KEEL_BOOT_QUIET;
	if (cli->switches & CLI_DRY_RUN)
		options->flags |= KEEL_BOOT_DRY_RUN;
	if (cli->switches & CLI_JSON)
		options->output_fd = options->error_fd;
	options->disks = settings.disks.at;
	options->disk_count = settings.disks.count;
	cli->image.server_timeout_ms = settings.server_timeout_ms;
	cli->image.flags |= settings.image_flags;
	cli->image.format = settings.format;
	options->image = &cli->image;
	return keel_boot(options, err);
}

const struct command command_boot = {
	.name = "boot",
	.operands = "--root IMAGE",
	.summary = "Start the microkernel in QEMU, and give its shell",
	.description = "Start the [microkernel](microkernel.md) in `qemu-system-x86_64`, with "
		       "its shell on standard input and output. Lines that are piped in all run, "
		       "and the exit code is 1 if any failed or the root or data image could not "
		       "be mounted; what the others wrote stays. Ctrl-C unmounts and powers off. "
		       "The images are locked for as long as QEMU runs.",
	.flags = flags,
	.properties = COMMAND_WRITES,
	.run = run,
};
