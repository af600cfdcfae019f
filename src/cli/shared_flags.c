/*
 * shared_flags.c - the table of the flags that several commands take. A command's properties select
 * its rows, and the values are stored in struct cli.
 */
#include "cli/flags.h"

#define AT(field) offsetof(struct cli, field)

const struct flag shared_flags[] = {
	FLAG_SWITCH('n', "dry-run", "say what would change; write nothing", AT(switches),
		    CLI_DRY_RUN, .shared_by = COMMAND_WRITES,
		    .doc = "Say what would change, and write nothing to the tree. Without write "
			   "access, list the changes and then fail as the real run would. To `ln`, "
			   "`-n` is `--no-dereference`."),
	FLAG_SWITCH(0, "allow-untested-fs", "work on a network or FUSE mount", AT(tx.flags),
		    KEEL_TX_ALLOW_UNTESTED_FS, .shared_by = COMMAND_OPENS_ROOTS,
		    .doc = "Work on a network or FUSE mount, where the guarantee is unknown."),
	FLAG_VALUE(0, "lock-timeout", "SECONDS", "wait this long for a lock, not for ever",
		   AT(tx.lock_timeout_ms), parse_timeout,
		   .shared_by = COMMAND_WRITES | COMMAND_OPENS_IMAGES,
		   .doc = "How long to wait for another keel. `0` does not wait; the default is "
			  "for ever."),
	FLAG_SWITCH(0, "literal", "do not split locations at ':/'", AT(switches), CLI_LITERAL,
		    .shared_by = COMMAND_OPENS_IMAGES,
		    .doc = "Take every location as a host path, and `-` as a file."),
	FLAG_SWITCH(0, "no-glob", "take *, ? and [ in an image's paths as they are", AT(switches),
		    CLI_NO_GLOB, .shared_by = COMMAND_OPENS_IMAGES,
		    .doc = "Take no path in an image for a [glob](#globs). For a script that "
			   "passes on names which it does not control."),
	FLAG_VALUE(0, "format", "NAME", "read it as this format, or not at all", AT(image.format),
		   parse_format, .shared_by = COMMAND_OPENS_IMAGES,
		   .doc = "Read each image or archive as this [format](#formats), or not at all. "
			  "For `sync` and `cp`, that is each source, or the destination if it is "
			  "the only image."),
	FLAG_VALUE(0, "dest-format", "NAME", "the same for the image that is written",
		   AT(image.dest_format), parse_format, .shared_by = COMMAND_HAS_DEST,
		   .doc = "Open the destination as this [format](#formats), or not at all. For "
			  "`mount`, that is the volume of `--data`."),
	FLAG_SWITCH(0, "grow", "grow an image as far as the change needs", AT(image.flags),
		    KEEL_IMAGE_GROW, .shared_by = COMMAND_GROWS,
		    .doc = "If the change does not fit in an image, [grow "
			   "it](resize.md#growing-as-needed) as far as that needs."),
	FLAG_SWITCH(0, "no-erase", "for speed, leave removed data in an image", AT(image.flags),
		    KEEL_IMAGE_NO_ERASE, .shared_by = COMMAND_WRITES_IMAGES | COMMAND_MOUNTS,
		    .doc = "For speed, leave the data of removed files in an image's free space."),
	FLAG_VALUE(0, "sha256", "HEX", "fail unless the source has this digest", AT(sha256),
		   parse_sha256,
		   .shared_by = COMMAND_READS_SOURCES | COMMAND_READS_CHANGES | COMMAND_READS_DISK,
		   .doc = "Exit with 2, and change nothing, unless the file or pipe that is read "
			  "has this [digest](#digests)."),
	FLAG_VALUE(0, "strip-components", "N", "take N directories off an archive's names",
		   AT(image.strip_components), parse_uint16, .shared_by = COMMAND_READS_SOURCES,
		   .doc = "Take N leading components off each name in an archive, and leave out "
			  "an entry that has no more, as tar(1) does."),
	FLAG_VALUE(0, "platform", "OS/ARCH", "choose among container images (the host's)",
		   AT(image.platform), parse_platform, .shared_by = COMMAND_READS_SOURCES,
		   .doc = "Read the container image for this platform, such as `linux/arm64` or "
			  "`linux/arm/v7`. The default is the host's."),
	FLAG_VALUE('j', "jobs", "N", "threads and servers (one per core, up to 8)", AT(image.jobs),
		   parse_small_count, .shared_by = COMMAND_OPENS_IMAGES,
		   .doc = "The most threads and servers, apart from threads that wait for a "
			  "flush. The default is one per core, up to eight. There is at most "
			  "one for every 32 descriptors of `ulimit -n`."),
	FLAG_VALUE(0, "audit", "FILE", "append each request to an image, as JSON Lines",
		   AT(audit_path), parse_path, .shared_by = COMMAND_OPENS_IMAGES,
		   .doc = "Append [a line of JSON](#the-audit-log) to FILE for each request to "
			  "an image."),
	FLAG_SWITCH(0, "no-sandbox", "parse images without the jail", AT(image.flags),
		    KEEL_IMAGE_NO_SANDBOX, .shared_by = COMMAND_OPENS_IMAGES,
		    .doc = "Parse images without [the jail](security.md), where it cannot be "
			   "built."),
	FLAG_VALUE(0, "server-timeout", "SECONDS", "give up on a stalled server (30; 0 never)",
		   AT(image.server_timeout_ms), parse_timeout, .shared_by = COMMAND_OPENS_IMAGES,
		   .doc = "Give up on a server that makes no progress for this long. The "
			  "default is 30; `0` waits for ever."),
	FLAG_VALUE(0, "max-entries", "N", "refuse a larger tree (10000000)", AT(max_entries),
		   parse_count, .shared_by = COMMAND_WALKS | COMMAND_READS_SOURCES | COMMAND_GROWS,
		   .doc = "The [limit](#limits) on entries in a tree, or in one directory of a "
			  "mount. The default is 10,000,000."),
	FLAG_VALUE(0, "max-depth", "N", "refuse a deeper tree (2048)", AT(max_depth),
		   parse_small_count,
		   .shared_by = COMMAND_WALKS | COMMAND_READS_SOURCES | COMMAND_GROWS,
		   .doc = "The limit on levels in a tree. The default is 2,048."),
	FLAG_VALUE(0, "max-spool", "SIZE", "refuse to keep more in a temporary file (16G)",
		   AT(image.max_spool_bytes), parse_size,
		   .shared_by = COMMAND_READS_SOURCES | COMMAND_READS_DISK,
		   .doc = "The [limit](#limits) on an archive's data in a temporary file, in "
			  "bytes or with `K`, `M`, `G` or `T`. The default is 16G."),
	FLAG_SWITCH(0, "json", "print one JSON object", AT(switches), CLI_JSON,
		    .shared_by = COMMAND_ANY,
		    .doc = "Print [one JSON object](#json), with `ok` and `warnings`, and on "
			   "failure `kind`, `error` and perhaps `path`. A string that is not "
			   "UTF-8 has its exact bytes in a second field, whose name ends in "
			   "`_base64`."),
	FLAG_SWITCH('q', "quiet", "print no progress or summary", AT(switches), CLI_QUIET,
		    .shared_by = COMMAND_ANY,
		    .doc = "Print no progress bar, summary or list of changes. Warnings and "
			   "errors remain."),
	FLAG_SWITCH('v', "verbose", "print more", AT(switches), CLI_VERBOSE,
		    .shared_by = COMMAND_ANY, .doc = "List each change; `sync` also sums up."),
	FLAG_SWITCH('h', "help", "print this help", AT(switches), CLI_HELP,
		    .shared_by = COMMAND_ANY,
		    .doc = "Print the command's usage and flags, and exit. To `chmod`, `chown` and "
			   "`touch`, `-h` with other arguments is `--no-dereference`."),
	FLAG_SWITCH(0, "version", "print the version", AT(switches), CLI_VERSION,
		    .shared_by = COMMAND_ANY, .doc = "Print the version, and exit."),
	FLAG_END,
};

struct keel_browse_options flags_for_browsing(const struct cli *cli, uint32_t flags)
{
	struct keel_browse_options options = KEEL_BROWSE_OPTIONS_INIT;

	options.flags = flags | (cli->switches & CLI_LITERAL ? KEEL_BROWSE_LITERAL : 0);
	options.max_entries = cli->max_entries;
	options.max_depth = cli->max_depth;
	options.image = &cli->image;
	return options;
}

int flags_check_sources(const struct cli *cli, size_t count, struct keel_error *err)
{
	const struct keel_browse_options options = flags_for_browsing(cli, 0);

	if (count < 2)
		return KEEL_OK;
	return keel_location_check_sources((const char *const *)cli->args + 1, count, &options,
					   err);
}
