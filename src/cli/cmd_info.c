/*
 * cmd_info.c - `keel info`: prints what keel_location_describe() says about an image or archive,
 * its partitions or container images, and its filesystem, as text or JSON. With --scan, it lists
 * what keel_location_scan() finds.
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

/* What matters of an archive's filesystem, which has no blocks and no free space. */
struct archive_facts {
	const char *format;
	char compression[64]; /* names, separated by commas; or empty */
	uint64_t entry_count, data_bytes;
};

static struct archive_facts facts_of(const struct keel_filesystem_info *fs)
{
	struct archive_facts facts = { fs->format, .entry_count = MAX(fs->total_inodes, 1) - 1,
				       .data_bytes = fs->total_bytes };
	const char *word = strstr(fs->features, "compression=");

	if (word)
		sscanf(word, "compression=%63[^ ]", facts.compression);
	return facts;
}

static void record_known(json_t *item, const char *key, const char *text)
{
	if (text[0])
		json_put_text(item, key, text);
}

static void record_volume(json_t *item, const struct keel_volume *volume,
			  const struct keel_volume_names *names)
{
	json_put_count(item, "partition", volume->partition);
	json_put_text(item, "type", volume->type);
	json_put_count(item, "offset", volume->offset_bytes);
	json_put_count(item, "size", volume->size_bytes);
	json_put_bool(item, "readable", volume->readable);
	record_known(item, "label", names->label);
	record_known(item, "uuid", names->uuid);
	record_known(item, "partition_name", names->partition_name);
	record_known(item, "partition_uuid", names->partition_uuid);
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
	record_volume(item, &fs->volume, &fs->names);
	json_put_text(item, "format", fs->format);
	record_words(json_put_array(item, "features"), fs->features);
	json_put_bool(item, "read_only", fs->read_only[0]);
	if (fs->read_only[0])
		json_put_text(item, "read_only_reason", fs->read_only);
	json_put_bool(item, "journaled", fs->journaled);
	json_put_bool(item, "interrupted", fs->interrupted);
	json_put_time(item, "created", fs->created);
	json_put_count(item, "block_size", fs->block_bytes);
	json_put_count(item, "total_bytes", fs->total_bytes);
	json_put_count(item, "free_bytes", fs->free_bytes);
	json_put_count(item, "total_inodes", fs->total_inodes);
	json_put_count(item, "free_inodes", fs->free_inodes);
}

static void record_archive(json_t *item, struct archive_facts facts)
{
	json_put_text(item, "format", facts.format);
	record_known(item, "compression", facts.compression);
	json_put_count(item, "entries", facts.entry_count);
	json_put_count(item, "data_bytes", facts.data_bytes);
}

static void record_layer(json_t *item, const struct keel_container_layer *layer)
{
	record_known(item, "digest", layer->digest);
	json_put_text(item, "diff_id", layer->diff_id);
	record_known(item, "media_type", layer->media_type);
	json_put_count(item, "size", layer->size_bytes);
}

static void record_container(json_t *item, const struct keel_container_image *image)
{
	json_t *tags = json_put_array(item, "tags"), *layers = json_put_array(item, "layers");

	for (size_t i = 0; i < image->tag_count; i++)
		json_array_append_new(tags, json_string(image->tags[i]));
	for (size_t i = 0; i < image->layer_count; i++)
		record_layer(json_append_object(layers), &image->layers[i]);
	record_known(item, "platform", image->platform);
	record_known(item, "id", image->id);
	record_known(item, "digest", image->digest);
	json_put_bool(item, "chosen", image->chosen);
	record_known(item, "problem", image->problem);
}

static void record_containers(json_t *result, const struct keel_image_info *info)
{
	json_t *images = json_put_array(result, "images");

	for (size_t i = 0; i < info->image_count; i++)
		record_container(json_append_object(images), &info->images[i]);
	json_put_count(result, "omitted_images", info->omitted_image_count);
}

static void record_disk(json_t *item, const struct keel_image_info *info)
{
	json_put_text(item, "format", info->disk_format);
	record_words(json_put_array(item, "features"), info->disk_features);
	json_put_count(item, "size", info->disk_bytes);
}

static void record_image(json_t *result, const struct keel_image_info *info)
{
	json_t *volumes = json_put_array(result, "volumes");

	for (size_t i = 0; i < info->volume_count; i++)
		record_volume(json_append_object(volumes), &info->volumes[i], &info->names[i]);
	json_put_count(result, "size", info->size_bytes);
	if (!info->is_archive)
		record_disk(json_put_object(result, "disk"), info);
	json_put_text(result, "container", info->container[0] ? info->container : "none");
	if (info->filesystem)
		record_filesystem(json_put_object(result, "filesystem"), info->filesystem);
	else
		json_object_set_new(result, "filesystem", json_null());
	if (info->is_archive && info->filesystem)
		record_archive(json_put_object(result, "archive"), facts_of(info->filesystem));
	if (info->image_count || info->omitted_image_count)
		record_containers(result, info);
	json_put_bits(result, "jail", jail_names, info->jail);
}

static void print_known(const struct cli *cli, const char *label, const char *text)
{
	if (text[0])
		print_field(cli, label, "%s", text);
}

/* A name from the image is always escaped, so that it cannot pass for more lines of the report. */
static void print_volume_name(const char *label, const char *name)
{
	if (!name[0])
		return;
	print_label(label);
	print_escaped(stdout, name, strlen(name));
	putchar('\n');
}

/* The label is the "@" suffix that selects this volume in a location. */
static void print_volume(const struct cli *cli, const struct keel_volume *volume,
			 const struct keel_volume_names *names)
{
	char label[32];

	if (volume->partition)
		snprintf(label, sizeof(label), "  @p%" PRIu32, volume->partition);
	else
		snprintf(label, sizeof(label), "  @%" PRIu64, volume->offset_bytes);
	print_field(cli, label, "%s, %s at byte %" PRIu64 "%s", volume->type,
		    format_size(volume->size_bytes).text, volume->offset_bytes,
		    volume->readable ? "" : " (keel does not read it)");
	print_volume_name("    label", names->label);
	print_volume_name("    uuid", names->uuid);
	print_volume_name("    GPT name", names->partition_name);
	print_known(cli, "    partuuid", names->partition_uuid);
}

static void print_filesystem(const struct cli *cli, const struct keel_filesystem_info *fs)
{
	print_field(cli, "format", "%s", fs->format);
	print_volume_name("label", fs->names.label);
	print_known(cli, "uuid", fs->names.uuid);
	print_field(cli, "features", "%s", fs->features);
	if (fs->created.sec || fs->total_inodes) /* a reproducible image may be dated 0 */
		print_field(cli, "created", "%s", format_time(fs->created, false).text);
	print_field(cli, "block size", "%" PRIu32, fs->block_bytes);
	print_field(cli, "space", "%s, %s free", format_size(fs->total_bytes).text,
		    format_size(fs->free_bytes).text);
	if (fs->total_inodes)
		print_field(cli, "inodes", "%" PRIu64 ", %" PRIu64 " free", fs->total_inodes,
			    fs->free_inodes);
	if (fs->read_only[0])
		print_field(cli, "read-only", "%s", fs->read_only);
	else
		print_field(cli, "journal", "%s", fs->journaled ? "yes" : "no");
	if (fs->interrupted)
		print_field(
			cli, "state",
			"a write was interrupted, and its erasing is unfinished; see `keel inspect`");
}

static void print_bytes(const struct cli *cli, const char *label, uint64_t bytes)
{
	print_field(cli, label, "%s (%" PRIu64 " bytes)", format_size(bytes).text, bytes);
}

static void print_archive(const struct cli *cli, struct archive_facts facts)
{
	print_field(cli, "format", "%s", facts.format);
	print_known(cli, "compression", facts.compression);
	print_field(cli, "entries", "%" PRIu64, facts.entry_count);
	print_bytes(cli, "data", facts.data_bytes);
}

static void print_container(const struct cli *cli, const struct keel_container_image *image,
			    bool is_alone)
{
	print_label("image");
	for (size_t i = 0; i < image->tag_count; i++) {
		fputs(i ? ", " : "", stdout);
		print_name(cli, image->tags[i]);
	}
	printf("%s%s\n", image->tag_count ? "" : "(no tag)",
	       image->chosen && !is_alone ? " (chosen)" : "");
	print_known(cli, "  platform", image->platform);
	print_known(cli, "  id", image->id);
	print_known(cli, "  manifest", image->digest);
	print_known(cli, "  problem", image->problem);
	for (size_t i = 0; i < image->layer_count; i++) {
		const struct keel_container_layer *layer = &image->layers[i];

		print_field(cli, "  layer", "%s, %s",
			    layer->digest[0] ? layer->digest : layer->diff_id,
			    format_size(layer->size_bytes).text);
	}
}

static void print_containers(const struct cli *cli, const struct keel_image_info *info)
{
	for (size_t i = 0; i < info->image_count; i++)
		print_container(cli, &info->images[i], info->image_count == 1);
	if (info->omitted_image_count)
		print_field(cli, "not shown", "%zu more images", info->omitted_image_count);
}

static void print_disk(const struct cli *cli, const struct keel_image_info *info)
{
	print_field(cli, "disk", "%s", info->disk_format);
	print_known(cli, "  features", info->disk_features);
	print_bytes(cli, "  size", info->disk_bytes);
}

static void print_image(const struct cli *cli, const struct keel_image_info *info)
{
	print_bytes(cli, "size", info->size_bytes);
	if (!info->is_archive && strcmp(info->disk_format, "raw") != 0)
		print_disk(cli, info);
	if (info->container[0]) {
		print_field(cli, "container", "%s", info->container);
		for (size_t i = 0; i < info->volume_count; i++)
			print_volume(cli, &info->volumes[i], &info->names[i]);
	}
	if (info->filesystem && info->is_archive)
		print_archive(cli, facts_of(info->filesystem));
	else if (info->filesystem)
		print_filesystem(cli, info->filesystem);
	print_containers(cli, info);
	print_label("jail");
	print_bits(jail_names, info->jail);
	puts(info->jail ? "" : "off");
}

static void record_found(struct cli *cli, const struct keel_found_volume *found)
{
	json_t *item = json_object();

	record_volume(item, &found->volume, &found->names);
	record_known(item, "problem", found->problem);
	if (found->is_nested)
		json_put_count(item, "inside", found->outer_offset_bytes);
	json_emit(cli, item);
}

/* Scripts read these lines, so a label is escaped even if they go to no terminal. */
static void print_found(const struct keel_found_volume *found)
{
	const struct keel_volume *volume = &found->volume;
	const char *label = found->names.label;

	printf("%-12" PRIu64 " 0x%-10" PRIx64 " %10s  ", volume->offset_bytes, volume->offset_bytes,
	       format_size(volume->size_bytes).text);
	print_escaped(stdout, volume->type, strlen(volume->type));
	printf("%*s", *label ? MAX(10 - (int)strlen(volume->type), 1) : 0, "");
	print_escaped(stdout, label, strlen(label));
	if (found->is_nested)
		printf("  (inside the one at %" PRIu64 ")", found->outer_offset_bytes);
	if (!volume->readable || found->problem[0]) {
		fputs(found->problem[0] ? "  (" : "  (keel does not read it", stdout);
		print_escaped(stdout, found->problem, strlen(found->problem));
		putchar(')');
	}
	putchar('\n');
}

struct scan_report {
	struct cli *cli;
	size_t count;
};

static int report_found(void *context, const struct keel_found_volume *found,
			struct keel_error *err)
{
	struct scan_report *report = context;

	if (report->cli->switches & CLI_JSON) {
		record_found(report->cli, found);
		return KEEL_OK;
	}
	if (!report->count++)
		printf("%-12s %-12s %10s  %-9s %s\n", "OFFSET", "HEX", "SIZE", "TYPE", "LABEL");
	print_found(found);
	return KEEL_OK;
}

static int scan(struct cli *cli, struct keel_error *err)
{
	const struct keel_browse_options options = flags_for_browsing(cli, 0);
	struct scan_report report = { .cli = cli };

	json_begin_list(cli, "volumes");
	TRY(keel_location_scan(cli->args[1], &options, report_found, &report, err));
	if (!report.count && !(cli->switches & (CLI_JSON | CLI_QUIET)))
		fputs("keel: no filesystem was found\n", stderr);
	return KEEL_OK;
}

enum { INFO_SCAN = 1 << 0 };

static const struct flag flags[] = {
	FLAG_SWITCH(
		0, "scan", "list every filesystem, at any offset", 0, INFO_SCAN,
		.doc = "[Search](images.md#searching-firmware) every byte of IMAGE for the start "
		       "of a filesystem, and list the offset, size, type and label of each."),
	FLAG_END,
};

static int run(struct cli *cli, struct keel_error *err)
{
	struct keel_browse_options options;
	struct keel_image_info *info;
	uint32_t switches = 0;

	TRY(flags_parse(cli, &switches, err));
	if (switches & INFO_SCAN)
		return scan(cli, err);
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
	.description =
		"Show the disk's format, its container, and each partition with its label, "
		"UUID and GPT name. Then show the format, features and "
		"sizes of the filesystem if there is only one or an `@` selects it, and "
		"last what the jail had in force. For an archive, show its compression, "
		"entries and data, and for container images their tags, platforms and layers.",
	.flags = flags,
	.min_operands = 1,
	.max_operands = 1,
	.properties = COMMAND_OPENS_IMAGES | COMMAND_READS_SOURCES,
	.run = run,
};
