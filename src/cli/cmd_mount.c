/*
 * cmd_mount.c - `keel mount`: parses its flags and the -o list, refuses combinations that
 * contradict each other, and calls mount_start().
 */
#include "cli/mount.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/output_name.h"
#include "cli/report.h"

static const char *parse_overlay(void *target, const char *text)
{
	struct mount_options *options = target;

	options->switches |= MOUNT_OVERLAY;
	return text ? parse_size(&options->overlay_bytes, text) : NULL;
}

static bool take_id(const char **text, const char *key, uint32_t *out)
{
	const char *digits;
	uint64_t id;

	if (strncmp(*text, key, strlen(key)) != 0)
		return false;
	digits = *text + strlen(key);
	if (!take_digits(&digits, MOUNT_NO_ID - 1, &id))
		return false;
	*text = digits;
	*out = (uint32_t)id;
	return true;
}

static bool take_word(const char **text, uint32_t *switches)
{
	static const struct {
		const char *name;
		uint32_t set, clear;
	} words[] = {
		{ "ro", MOUNT_RO, MOUNT_RW },
		{ "rw", MOUNT_RW, MOUNT_RO },
		{ "suid", MOUNT_SUID, 0 },
		{ "nosuid", 0, MOUNT_SUID },
		{ "dev", MOUNT_DEV, 0 },
		{ "nodev", 0, MOUNT_DEV },
		{ "noexec", MOUNT_NOEXEC, 0 },
		{ "exec", 0, MOUNT_NOEXEC },
		{ "allow_other", MOUNT_ALLOW_OTHER, 0 },
		{ "noatime", 0, 0 },
		{ "default_permissions", 0, 0 },
	};
	size_t len = strcspn(*text, ",");

	for (size_t i = 0; i < ARRAY_LEN(words); i++) {
		if (strlen(words[i].name) == len && strncmp(*text, words[i].name, len) == 0) {
			*switches = (*switches & ~words[i].clear) | words[i].set;
			*text += len;
			return true;
		}
	}
	return false;
}

static const char *parse_options(void *target, const char *text)
{
	struct mount_options *options = target;

	while (take_id(&text, "uid=", &options->uid) || take_id(&text, "gid=", &options->gid) ||
	       take_word(&text, &options->switches)) {
		if (!*text)
			return NULL;
		if (*text++ != ',')
			break;
	}
	return "a list of uid=N, gid=N, allow_other, ro, rw, [no]suid, [no]dev and [no]exec";
}

#define AT(field) offsetof(struct mount_options, field)

/* --overlay and --options set several fields, so their target is the whole struct. */
static const struct flag flags[] = {
	FLAG_SWITCH(0, "rw", "write to an ext image", AT(switches), MOUNT_RW),
	FLAG_VALUE(0, "overlay", "SIZE", "add a writable layer in RAM (a quarter of it)", 0,
		   parse_overlay, .optional = true,
		   .doc = "Add a writable layer in RAM, of SIZE bytes, `K`, `M`, `G` or `T`. "
			  "The default is a quarter of RAM."),
	FLAG_VALUE(0, "data", "IMAGE", "an ext image, writable at DIR/data", AT(data), parse_path,
		   .doc = "Put an ext image, writable, at `DIR/data`."),
	FLAG_VALUE(0, "save-layer", "FILE", "at unmount, write the changes as an OCI layer",
		   AT(save_layer), parse_path,
		   .doc = "At unmount, write the overlay's changes as an OCI layer. FILE must "
			  "be absent or empty, or be the last IMAGE, whose changes it then keeps. "
			  "If it cannot be written after a plain umount(8) "
			  "or a signal, the changes go to a file that the log names."),
	FLAG_SWITCH('f', "foreground", "stay until it is unmounted", AT(switches), MOUNT_FOREGROUND,
		    .doc = "Stay until the unmount, and print warnings. SIGTERM unmounts "
			   "cleanly."),
	FLAG_VALUE('o', "options", "LIST", "uid=N, gid=N, allow_other, ro, suid, dev", 0,
		   parse_options,
		   .doc = "[Mount options](mount.md#options), with commas between: any of "
			  "`uid=N`, `gid=N`, `allow_other`, `ro`, `rw`, `suid`, `dev` and "
			  "`noexec`. The default is `nosuid,nodev`. May be repeated."),
	FLAG_END,
};

static size_t count_standard_inputs(const struct mount_options *options)
{
	size_t count = 0;

	for (size_t i = 0; i < options->image_count; i++)
		count += strcmp(options->images[i], "-") == 0;
	return count;
}

static int check_options(struct cli *cli, const struct mount_options *options,
			 struct keel_error *err)
{
	uint32_t on = options->switches;

	if (on & MOUNT_RW && on & MOUNT_RO)
		return fail_usage(cli, err, "--rw contradicts -o ro");
	if (on & MOUNT_RW && (on & MOUNT_OVERLAY || options->image_count > 1))
		return fail_usage(cli, err, "--rw writes to one ext image, with no layer over it");
	if (cli->image.sha256 && options->image_count > 1)
		return fail_usage(cli, err, "--sha256 is the digest of one image, not of several");
	if (count_standard_inputs(options) > 1)
		return fail_usage(cli, err, "standard input can be only one of the images");
	if (options->save_layer && !(on & MOUNT_OVERLAY))
		return fail_usage(cli, err, "--save-layer needs --overlay");
	if (options->save_layer && strcmp(options->save_layer, "-") == 0)
		return fail_usage(cli, err,
				  "--save-layer writes at unmount, and only to a file; "
				  "./- names one called '-'");
	return options->save_layer ? output_check_name(cli, options->save_layer, err) : KEEL_OK;
}

/* An optional value needs its "=", so in `--overlay 1G` the size is an image's name. */
static int check_overlay_size_has_equals(const struct mount_options *options,
					 struct keel_error *err)
{
	for (size_t i = 0; options->switches & MOUNT_OVERLAY && i < options->image_count; i++) {
		const char *name = options->images[i];
		uint64_t bytes;

		if (!parse_size(&bytes, name) && access(name, F_OK) < 0)
			return fail(err, KEEL_ENOENT, name,
				    "no such image; for a size, write --overlay=%s", name);
	}
	return KEEL_OK;
}

static int run(struct cli *cli, struct keel_error *err)
{
	struct mount_options options = { .uid = MOUNT_NO_ID, .gid = MOUNT_NO_ID };

	TRY(flags_parse(cli, &options, err));
	options.images = cli->args + 1;
	options.image_count = (size_t)cli->arg_count - 2;
	options.point = cli->args[cli->arg_count - 1];
	TRY(check_options(cli, &options, err));
	TRY(check_overlay_size_has_equals(&options, err));
	TRY(flags_check_sources(cli, options.image_count, err));
	return mount_start(cli, &options, err);
}

const struct command command_mount = {
	.name = "mount",
	.operands = "IMAGE... DIR",
	.summary = "Mount images through FUSE, the last on top",
	.description = "Mount the images at DIR through FUSE, the last on top, and return when "
		       "the mount is ready. It is read-only unless a flag says otherwise. DIR "
		       "may be `/dev/fd/N`, [a descriptor](mount.md#mounting-on-a-descriptor) of "
		       "`/dev/fuse` that the caller has mounted.",
	.flags = flags,
	.min_operands = 2,
	.max_operands = INT_MAX,
	.properties = COMMAND_OPENS_IMAGES | COMMAND_WALKS | COMMAND_READS_SOURCES |
		      COMMAND_HAS_DEST | COMMAND_MOUNTS,
	.run = run,
};
