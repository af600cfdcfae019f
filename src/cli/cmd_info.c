/*
 * cmd_info.c - `keel info`: prints what keel_location_describe() says about an image, its
 * partitions and its filesystem, as text or JSON.
 */
#include <inttypes.h>
#include <string.h>

#include "cli/flags.h"
#include "cli/json.h"

static const struct bit_name jail_names[] = {
	{ KEEL_JAIL_SECCOMP, "seccomp" },
	{ KEEL_JAIL_NO_NEW_PRIVS, "no_new_privs" },
	{ KEEL_JAIL_NO_CAPABILITIES, "no_capabilities" },
	{ KEEL_JAIL_LIMITS, "limits" },
	{ 0 },
};

static void record_volume(json_t *item, const struct keel_volume *volume)
{
	json_put_count(item, "partition", volume->partition);
	json_put_text(item, "type", volume->type);
	json_put_count(item, "offset", volume->offset_bytes);
	json_put_count(item, "size", volume->size_bytes);
	json_put_bool(item, "readable", volume->readable);
}

static void record_words(json_t *array, const char *words)
{
	for (size_t len; *words; words += len + (words[len] == ' ')) {
		len = strcspn(words, " ");
		json_array_append_new(array, json_stringn(words, len));
	}
}

static void record_filesystem(json_t *item, const struct keel_filesystem_info *fs)
{
	record_volume(item, &fs->volume);
	json_put_text(item, "format", fs->format);
	record_words(json_put_array(item, "features"), fs->features);
	json_put_bool(item, "read_only", fs->read_only[0]);
	if (fs->read_only[0])
		json_put_text(item, "read_only_reason", fs->read_only);
	json_put_bool(item, "journaled", fs->journaled);
	json_put_time(item, "created", fs->created);
	json_put_count(item, "block_size", fs->block_bytes);
	json_put_count(item, "total_bytes", fs->total_bytes);
	json_put_count(item, "free_bytes", fs->free_bytes);
	json_put_count(item, "total_inodes", fs->total_inodes);
	json_put_count(item, "free_inodes", fs->free_inodes);
}

static void record_image(json_t *result, const struct keel_image_info *info)
{
	json_t *volumes = json_put_array(result, "volumes");

	for (size_t i = 0; i < info->volume_count; i++)
		record_volume(json_append_object(volumes), &info->volumes[i]);
	json_put_count(result, "size", info->size_bytes);
	json_put_text(result, "container", info->container[0] ? info->container : "none");
	if (info->filesystem)
		record_filesystem(json_put_object(result, "filesystem"), info->filesystem);
	else
		json_object_set_new(result, "filesystem", json_null());
	json_put_bits(result, "jail", jail_names, info->jail);
}

/* The label is the "@" suffix that selects this volume in a location. */
static void print_volume(const struct cli *cli, const struct keel_volume *volume)
{
	char label[32];

	if (volume->partition)
		snprintf(label, sizeof(label), "  @p%" PRIu32, volume->partition);
	else
		snprintf(label, sizeof(label), "  @%" PRIu64, volume->offset_bytes);
	print_field(cli, label, "%s, %s at byte %" PRIu64 "%s", volume->type,
		    format_size(volume->size_bytes).text, volume->offset_bytes,
		    volume->readable ? "" : " (keel does not read it)");
}

static void print_filesystem(const struct cli *cli, const struct keel_filesystem_info *fs)
{
	print_field(cli, "format", "%s", fs->format);
	print_field(cli, "features", "%s", fs->features);
	print_field(cli, "created", "%s", format_time(fs->created, false).text);
	print_field(cli, "block size", "%" PRIu32, fs->block_bytes);
	print_field(cli, "space", "%s, %s free", format_size(fs->total_bytes).text,
		    format_size(fs->free_bytes).text);
	print_field(cli, "inodes", "%" PRIu64 ", %" PRIu64 " free", fs->total_inodes,
		    fs->free_inodes);
	if (fs->read_only[0])
		print_field(cli, "read-only", "%s", fs->read_only);
	else
		print_field(cli, "journal", "%s", fs->journaled ? "yes" : "no");
}

static void print_image(const struct cli *cli, const struct keel_image_info *info)
{
	print_field(cli, "size", "%s (%" PRIu64 " bytes)", format_size(info->size_bytes).text,
		    info->size_bytes);
	if (info->container[0]) {
		print_field(cli, "container", "%s", info->container);
		for (size_t i = 0; i < info->volume_count; i++)
			print_volume(cli, &info->volumes[i]);
	}
	if (info->filesystem)
		print_filesystem(cli, info->filesystem);
	print_label("jail");
	print_bits(jail_names, info->jail);
	puts(info->jail ? "" : "off");
}

static int run(struct cli *cli, struct keel_error *err)
{
	struct keel_browse_options options;
	struct keel_image_info *info;

	TRY(flags_parse(cli, NULL, err));
	options = flags_for_browsing(cli, 0);
	TRY(keel_location_describe(cli->args[1], &options, &info, err));
	if (cli->switches & CLI_JSON)
		record_image(cli->result, info);
	else
		print_image(cli, info);
	keel_image_info_free(info);
	return KEEL_OK;
}

const struct command command_info = {
	.name = "info",
	.operands = "IMAGE",
	.summary = "Describe an image, its partitions and the jail",
	.description = "Show the container and its partitions, then the format, features and "
		       "sizes of the filesystem if there is only one or an `@` selects it, and "
		       "last what the jail had in force.",
	.min_operands = 1,
	.max_operands = 1,
	.properties = COMMAND_OPENS_IMAGES | COMMAND_READS_SOURCES,
	.run = run,
};
