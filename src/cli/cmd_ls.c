/*
 * cmd_ls.c - `keel ls`: prints the entries that keel_location_walk() visits.
 *
 * Each line is a whole path, so that the output of -R can be filtered. Owners are numbers, since
 * an image's users need not have the host's names.
 */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/entry_output.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/report.h"

enum ls_flag { LS_LONG = 1 << 0, LS_RECURSIVE = 1 << 1, LS_ZERO = 1 << 2, LS_ALL = 1 << 3 };

struct listing {
	struct cli *cli;
	uint32_t flags;
	const char *separator; /* between the location and a path; NULL to show the path alone */
};

#define AT(field) offsetof(struct listing, field)

static const struct flag flags[] = {
	FLAG_SWITCH('l', "long", "show mode, links, owner, size and time", AT(flags), LS_LONG,
		    .doc = "Show the mode, links, numeric owner and group, size, local time and "
			   "target."),
	FLAG_SWITCH('R', "recursive", "list everything below", AT(flags), LS_RECURSIVE,
		    .doc = "List everything below, one relative path a line. Go on past a "
			   "directory that is forbidden or encrypted, and fail at the end, "
			   "naming the first."),
	FLAG_SWITCH('a', "all", "no effect: hidden names are always listed", AT(flags), LS_ALL),
	FLAG_SWITCH('0', "zero", "end each line with NUL", AT(flags), LS_ZERO),
	FLAG_END,
};

static void print_details(const struct keel_stat *stat)
{
	char size[32];

	if (is_device(stat))
		snprintf(size, sizeof(size), "%" PRIu32 ",%" PRIu32, stat->dev_major,
			 stat->dev_minor);
	else
		snprintf(size, sizeof(size), "%" PRIu64, stat->size_bytes);
	printf("%s %3" PRIu32 " %5" PRIu32 " %5" PRIu32 " %10s %s ", format_mode(stat).text,
	       stat->links, stat->uid, stat->gid, size, format_time(stat->mtime, false).text);
}

static void show(struct listing *listing, const char *path, const struct keel_entry *entry)
{
	struct cli *cli = listing->cli;

	if (cli->switches & CLI_JSON) {
		entry_emit(cli, path, entry);
		return;
	}
	if (listing->flags & LS_LONG)
		print_details(&entry->stat);
	print_name(cli, path);
	if (listing->flags & LS_LONG && entry->target) {
		fputs(" -> ", stdout);
		print_name(cli, entry->target);
	}
	putchar(listing->flags & LS_ZERO ? 0 : '\n');
}

static bool is_inside_image(const struct cli *cli, const char *location)
{
	return !(cli->switches & CLI_LITERAL) && strstr(location, ":/");
}

/* What joins a location to a path below it. On the host, anything but a directory is an image. */
static const char *separator_for(const struct cli *cli, const char *location)
{
	struct stat st;

	if (location[strlen(location) - 1] == '/')
		return "";
	if (strcmp(location, "-") == 0 && !(cli->switches & CLI_LITERAL))
		return ":/";
	if (is_inside_image(cli, location) || (stat(location, &st) == 0 && S_ISDIR(st.st_mode)))
		return "/";
	return ":/";
}

static int visit(void *context, const struct keel_entry *entry)
{
	struct listing *listing = context;
	char *path;

	if (entry->depth == 0) {
		bool is_alone = listing->cli->arg_count <= 2 && entry->location_count == 1;

		listing->separator = is_alone ? NULL : separator_for(listing->cli, entry->location);
		if (entry->stat.kind != KEEL_DIRECTORY)
			show(listing, entry->location, entry);
		return KEEL_OK;
	}
	if (listing->separator) {
		if (asprintf(&path, "%s%s%s", entry->location, listing->separator, entry->path) < 0)
			return KEEL_ENOMEM;
		show(listing, path, entry);
		free(path);
	} else {
		show(listing, entry->path, entry);
	}
	TRY(output_check(listing->cli, NULL));
	return listing->flags & LS_RECURSIVE ? KEEL_OK : KEEL_WALK_SKIP;
}

static int list(struct listing *listing, const char *location, struct keel_error *err)
{
	struct cli *cli = listing->cli;
	struct keel_browse_options options = flags_for_browsing(
		cli, (listing->flags & LS_LONG ? 0 : KEEL_BROWSE_FOLLOW) |
			     (cli->switches & CLI_JSON ? KEEL_BROWSE_XATTRS : 0));
	int rc;

	rc = keel_location_walk(location, &options, visit, listing, err);
	TRY(output_check(cli, err));
	return rc;
}

static int run(struct cli *cli, struct keel_error *err)
{
	struct listing listing = { .cli = cli };

	TRY(flags_parse(cli, &listing, err));
	TRY(flags_check_sources(cli, (size_t)cli->arg_count - 1, err));
	json_begin_list(cli, "entries");
	if (cli->arg_count == 1)
		return list(&listing, ".", err);
	for (int i = 1; i < cli->arg_count; i++)
		TRY(list(&listing, cli->args[i], err));
	return KEEL_OK;
}

const struct command command_ls = {
	.name = "ls",
	.operands = "[LOCATION...]",
	.summary = "List directories and images",
	.description = "Print the names in a directory or an image, in byte order, hidden ones "
		       "included. With several locations, each name is a full location. As in "
		       "ls(1), a LOCATION that is a symlink is followed, unless `-l` is on and "
		       "no slash ends it. A symlink to an image always stands for that image.",
	.flags = flags,
	.max_operands = INT_MAX,
	.properties = COMMAND_OPENS_IMAGES | COMMAND_WALKS | COMMAND_READS_SOURCES,
	.run = run,
};
