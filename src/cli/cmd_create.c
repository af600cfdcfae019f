/* cmd_create.c - `keel create`: turns its flags into the volumes of keel_create(). */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/exclude_rules.h"
#include "cli/json.h"
#include "cli/part_spec.h"
#include "cli/progress_bar.h"
#include "cli/report.h"
#include "cli/sync_common.h"

struct settings {
	struct cli *cli;
	struct keel_create_options options;
	struct keel_sync_options fill;
	struct patterns excludes;
	struct keel_new_volume whole; /* what the flags other than --part say */
	struct part_specs parts;
	json_t *volumes;
};

#define AT(field) offsetof(struct settings, field)

static const char *parse_text(void *target, const char *text)
{
	*(const char **)target = text;
	return NULL;
}

static const char *parse_source(void *target, const char *text)
{
	return *(const char **)target ? "only one source" : parse_path(target, text);
}

static const struct flag flags[] = {
	FLAG_VALUE(0, "from", "SRC", "fill the volume from this", AT(whole.source), parse_source,
		   .doc = "Fill the volume as `sync` would from SRC: a directory, an archive, a "
			  "container image, another image, a path in one of those, or `-`."),
	FLAG_VALUE(0, "type", "TYPE", "ext4 (the default), ext3, ext2 or fat", AT(whole.type),
		   parse_text),
	FLAG_VALUE(0, "size", "SIZE", "of the file, or auto for just enough (auto)",
		   AT(whole.size_bytes), parse_size_or_auto,
		   .doc = "The size of the file, in bytes or with `K`, `M`, `G` or `T`. The "
			  "default, `auto`, is [just enough](create.md#sizes). With `--table`, the "
			  "last `auto` partition takes what the others leave."),
	FLAG_VALUE(0, "free", "SIZE", "leave this much free", AT(whole.free_bytes),
		   parse_size_or_zero,
		   .doc = "Leave this much free in the volume, or in each `auto` partition."),
	FLAG_VALUE(0, "label", "TEXT", "the volume's label", AT(whole.label), parse_text,
		   .doc = "The volume's [label](create.md#labels-and-uuids)."),
	FLAG_VALUE(0, "uuid", "UUID", "the volume's UUID, or the table's id", AT(whole.uuid),
		   parse_text,
		   .doc = "The volume's UUID, which for FAT is like `1A2B-3C4D`. With `--table`, "
			  "the disk's id: eight hex digits for an MBR, and a UUID for a GPT."),
	FLAG_OWNER(AT(fill)),
	FLAG_VALUE(0, "table", "mbr|gpt", "make a disk with a partition table", AT(options.table),
		   parse_text),
	FLAG_VALUE(0, "part", "TYPE:SIZE[:SRC]", "add a partition; TYPE,label=TEXT labels it",
		   AT(parts), parse_part,
		   .doc = "Add a [partition](create.md#partitions). TYPE may also be `efi`, and "
			  "SIZE `auto`. After TYPE, each behind a comma, may come `label=TEXT`, "
			  "`uuid=UUID`, `free=SIZE`, `boot`, `type=ID`, and in a GPT `name=TEXT` "
			  "and `partuuid=UUID`."),
	FLAG_VALUE(0, "exclude", "GLOB", "leave out what matches", AT(excludes), parse_exclude,
		   .doc = "Leave out what [matches](#patterns), in every source."),
	FLAG_VALUE(0, "include", "GLOB", "exempt what matches from later excludes", AT(excludes),
		   parse_include, .doc = "Exempt what matches from the excludes that follow."),
	FLAG_VALUE(0, "exclude-from", "FILE", "an --exclude for each line", AT(excludes),
		   parse_exclude_file, .doc = "An `--exclude` for each line of FILE."),
	FLAG_VALUE(0, "include-from", "FILE", "an --include for each line", AT(excludes),
		   parse_include_file, .doc = "The same for `--include`."),
	FLAG_SWITCH(0, "strict", "refuse to skip anything", AT(fill.flags), KEEL_SYNC_STRICT,
		    .doc = "Refuse to skip anything, such as a time that the volume cannot hold."),
	FLAG_SWITCH(0, "no-space-check", "start even if the data seems not to fit", AT(fill.flags),
		    KEEL_SYNC_NO_SPACE_CHECK,
		    .doc = "Start although the data is larger than the free space on the host's "
			   "disk, as it may be if much of it is zeros."),
	FLAG_SWITCH('f', "force", "replace an existing IMAGE", AT(options.flags),
		    KEEL_CREATE_REPLACE,
		    .doc = "Replace an existing IMAGE, which may be the source."),
	FLAG_END,
};

static void print_volume(struct cli *cli, const struct keel_volume *volume,
			 const struct keel_volume_names *names)
{
	bar_erase(cli);
	fputs(cli->switches & CLI_DRY_RUN ? "dry run: " : "", stdout);
	print_name(cli, cli->args[1]);
	if (volume->partition)
		printf("@p%" PRIu32, volume->partition);
	printf(": %s, %s, UUID %s", volume->type, format_size(volume->size_bytes).text,
	       names->uuid);
	if (names->partition_uuid[0])
		printf(", PARTUUID %s", names->partition_uuid);
	if (names->label[0]) {
		fputs(", label ", stdout);
		print_name(cli, names->label);
	}
	putchar('\n');
}

static void on_volume(void *context, const struct keel_volume *volume,
		      const struct keel_volume_names *names)
{
	struct settings *settings = context;
	struct cli *cli = settings->cli;
	json_t *object;

	if (!settings->volumes)
		settings->volumes = json_put_array(cli->result, "volumes");
	object = json_append_object(settings->volumes);
	json_put_count(object, "partition", volume->partition);
	json_put_text(object, "type", volume->type);
	json_put_count(object, "offset", volume->offset_bytes);
	json_put_count(object, "size", volume->size_bytes);
	json_put_text(object, "label", names->label);
	json_put_text(object, "uuid", names->uuid);
	json_put_text(object, "partition_name", names->partition_name);
	json_put_text(object, "partition_uuid", names->partition_uuid);
	if (!(cli->switches & (CLI_JSON | CLI_QUIET)) &&
	    (cli->on_terminal || cli->switches & (CLI_VERBOSE | CLI_DRY_RUN)))
		print_volume(cli, volume, names);
}

/* With a table, the flags of the one volume are about the whole disk, or make no sense. */
static int apply_to_disk(struct cli *cli, struct settings *settings, struct keel_error *err)
{
	const struct keel_new_volume *whole = &settings->whole;
	bool has_auto = false;

	if (!settings->options.table || !settings->parts.count)
		return fail_usage(cli, err,
				  "--table mbr or --table gpt, and --part, need each other");
	if (whole->source || whole->type || whole->label)
		return fail_usage(cli, err,
				  "with --table, write --from, --type and --label as "
				  "--part TYPE,label=TEXT:SIZE:SRC");
	settings->options.disk_bytes = whole->size_bytes;
	settings->options.disk_id = whole->uuid;
	for (size_t i = 0; i < settings->parts.count; i++) {
		struct keel_new_volume *part = &settings->parts.volumes[i];

		has_auto |= !part->size_bytes;
		if (!part->size_bytes && !part->free_bytes)
			part->free_bytes = whole->free_bytes;
	}
	if (whole->free_bytes && !has_auto)
		return fail_usage(cli, err, "--free is for partitions of the size auto");
	return KEEL_OK;
}

static int parse(struct cli *cli, struct settings *settings, struct keel_error *err)
{
	TRY(patterns_init(cli, &settings->excludes, err));
	TRY(part_specs_init(cli, &settings->parts, err));
	TRY(flags_parse(cli, settings, err));
	if (settings->options.table || settings->parts.count)
		TRY(apply_to_disk(cli, settings, err));
	TRY(patterns_load(cli, &settings->excludes, err));
	settings->fill.excludes = (const char *const *)settings->excludes.rules;
	settings->fill.exclude_count = settings->excludes.count;
	sync_common_pass_flags(cli, &settings->fill);
	settings->options.fill = &settings->fill;
	settings->options.context = settings;
	settings->options.on_volume = on_volume;
	return KEEL_OK;
}

static void settings_free(struct settings *settings)
{
	patterns_free(&settings->excludes);
	part_specs_free(&settings->parts);
}

static int run(struct cli *cli, struct keel_error *err)
{
	CLEANUP(settings_free)
	struct settings settings = { cli, KEEL_CREATE_OPTIONS_INIT,
				     .fill = KEEL_SYNC_OPTIONS_INIT };
	const struct part_specs *parts = &settings.parts;
	struct keel_create_result result;

	TRY(parse(cli, &settings, err));
	TRY(keel_create(cli->args[1], parts->count ? parts->volumes : &settings.whole,
			MAX(parts->count, 1), &settings.options, &result, err));
	sync_common_finish(cli, &result.filled);
	json_put_count(cli->result, "size_bytes", result.size_bytes);
	return KEEL_OK;
}

const struct command command_create = {
	.name = "create",
	.operands = "IMAGE",
	.summary = "Make an ext or FAT image, or a disk with partitions",
	.description = "[Make](create.md) the sparse raw file IMAGE, which appears whole or not at "
		       "all: one volume, or with `--table` a disk of several. Each is empty, or "
		       "holds the contents of a source. It needs no root, but `mke2fs` for ext and "
		       "`mkfs.fat` for FAT. A dry run prints the volumes with their sizes.",
	.flags = flags,
	.min_operands = 1,
	.max_operands = 1,
	.properties = COMMAND_WRITES | COMMAND_WRITES_IMAGES | COMMAND_OPENS_IMAGES |
		      COMMAND_WALKS | COMMAND_READS_SOURCES | COMMAND_HAS_DEST,
	.run = run,
};
