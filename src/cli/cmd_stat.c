/* cmd_stat.c - `keel stat`: prints the attributes and xattrs of each operand, as text or JSON. */
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "cli/entry_output.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/report.h"

/* The settings are one uint32_t, of enum keel_browse_flags. */
static const struct flag flags[] = {
	FLAG_SWITCH('L', "dereference", "follow a symlink", 0, KEEL_BROWSE_FOLLOW),
	FLAG_END,
};

struct output {
	struct cli *cli;
	bool has_entries;
};

/* Values are often binary, so these are escaped wherever they go. */
static void print_xattr(const struct keel_xattr *xattr)
{
	print_label("xattr");
	print_escaped(stdout, xattr->name, strlen(xattr->name));
	putchar('=');
	print_escaped(stdout, xattr->value, xattr->value_bytes);
	putchar('\n');
}

static void print_entry(struct cli *cli, const char *location, const struct keel_entry *entry)
{
	const struct keel_stat *stat = &entry->stat;

	print_field(cli, "path", "%s", location);
	print_field(cli, "type", "%s", keel_kind_name(stat->kind));
	if (entry->target)
		print_field(cli, "target", "%s", entry->target);
	if (is_device(stat))
		print_field(cli, "device", "%" PRIu32 ",%" PRIu32, stat->dev_major,
			    stat->dev_minor);
	print_field(cli, "size", "%" PRIu64, stat->size_bytes);
	print_field(cli, "allocated", "%" PRIu64, stat->allocated_bytes);
	print_field(cli, "mode", "%04" PRIo32 " (%s)", stat->mode, format_mode(stat).text);
	print_field(cli, "owner", "%" PRIu32 ":%" PRIu32, stat->uid, stat->gid);
	print_field(cli, "links", "%" PRIu32, stat->links);
	print_field(cli, "inode", "%" PRIu64, stat->inode);
	print_field(cli, "modified", "%s", format_time(stat->mtime, true).text);
	print_field(cli, "accessed", "%s", format_time(stat->atime, true).text);
	print_field(cli, "changed", "%s", format_time(stat->ctime, true).text);
	for (size_t i = 0; i < entry->xattr_count; i++)
		print_xattr(&entry->xattrs[i]);
	entry_warn(cli, location, entry);
}

static int visit(void *context, const struct keel_entry *entry)
{
	struct output *output = context;

	if (output->cli->switches & CLI_JSON) {
		entry_emit(output->cli, entry->location, entry);
		return KEEL_OK;
	}
	if (output->has_entries)
		putchar('\n');
	output->has_entries = true;
	print_entry(output->cli, entry->location, entry);
	return KEEL_OK;
}

static int run(struct cli *cli, struct keel_error *err)
{
	uint32_t wanted = KEEL_BROWSE_XATTRS;
	struct keel_browse_options options;
	struct output output = { .cli = cli };

	TRY(flags_parse(cli, &wanted, err));
	TRY(flags_check_sources(cli, (size_t)cli->arg_count - 1, err));
	options = flags_for_browsing(cli, wanted);
	json_begin_list(cli, "entries");
	for (int i = 1; i < cli->arg_count; i++) {
		TRY(keel_location_stat(cli->args[i], &options, visit, &output, err));
		TRY(output_check(cli, err));
	}
	return KEEL_OK;
}

const struct command command_stat = {
	.name = "stat",
	.operands = "LOCATION...",
	.summary = "Show an entry's attributes",
	.description = "Show the type, size, mode, owner, links, inode, times and xattrs of each "
		       "LOCATION.",
	.flags = flags,
	.min_operands = 1,
	.max_operands = INT_MAX,
	.properties = COMMAND_OPENS_IMAGES | COMMAND_READS_SOURCES,
	.run = run,
};
