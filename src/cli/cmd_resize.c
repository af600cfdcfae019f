/* cmd_resize.c - `keel resize`: has keel_resize() grow a volume, and prints the sizes. */
#include <string.h>

#include "cli/flags.h"
#include "cli/json.h"
#include "cli/print.h"
#include "cli/report.h"

static int parse_new_size(struct cli *cli, const char *text, struct keel_resize_options *options,
			  struct keel_error *err)
{
	bool is_relative = text[0] == '+';
	const char *expected = parse_size(&options->size_bytes, text + is_relative);

	if (text[0] == '-')
		return fail_usage(
			cli, err,
			"a volume cannot shrink; `keel create --from` makes a smaller copy");
	if (expected)
		return fail_usage(cli, err, "SIZE must be %s, with + to add it, not '%s'", expected,
				  text);
	options->flags |= is_relative ? KEEL_RESIZE_RELATIVE : 0;
	return KEEL_OK;
}

static void record_sizes(json_t *object, const struct keel_resize_sizes *sizes)
{
	json_put_count(object, "filesystem_bytes", sizes->filesystem_bytes);
	json_put_count(object, "volume_bytes", sizes->volume_bytes);
	json_put_count(object, "disk_bytes", sizes->disk_bytes);
}

static void print_change(const char *what, uint64_t before, uint64_t after)
{
	printf("%s %s", what, format_size(before).text);
	if (after == before)
		fputs(", unchanged", stdout);
	else
		printf(" -> %s", format_size(after).text);
}

static int print_result(struct cli *cli, const struct keel_resize_result *result,
			struct keel_error *err)
{
	const struct keel_resize_sizes *before = &result->before, *after = &result->after;

	json_put_bool(cli->result, "dry_run", cli->switches & CLI_DRY_RUN);
	json_put_bool(cli->result, "changed", memcmp(before, after, sizeof(*after)) != 0);
	json_put_count(cli->result, "partition", result->partition);
	record_sizes(json_put_object(cli->result, "before"), before);
	record_sizes(json_put_object(cli->result, "after"), after);
	if (cli->switches & (CLI_JSON | CLI_QUIET))
		return KEEL_OK;
	print_name(cli, cli->args[1]);
	print_change(": filesystem", before->filesystem_bytes, after->filesystem_bytes);
	if (result->partition)
		print_change("; partition", before->volume_bytes, after->volume_bytes);
	print_change("; disk", before->disk_bytes, after->disk_bytes);
	puts(cli->switches & CLI_DRY_RUN ? " (dry run)" : "");
	return output_check(cli, err);
}

static int run(struct cli *cli, struct keel_error *err)
{
	struct keel_resize_options options = KEEL_RESIZE_OPTIONS_INIT;
	struct keel_browse_options where;
	struct keel_resize_result result;

	TRY(flags_parse(cli, NULL, err));
	if (cli->arg_count > 2)
		TRY(parse_new_size(cli, cli->args[2], &options, err));
	where = flags_for_browsing(cli, 0);
	options.flags |= cli->switches & CLI_DRY_RUN ? KEEL_RESIZE_DRY_RUN : 0;
	options.where = &where;
	options.tx = &cli->tx;
	TRY(keel_resize(cli->args[1], &options, &result, err));
	cli->committed = !(cli->switches & CLI_DRY_RUN);
	return print_result(cli, &result, err);
}

const struct command command_resize = {
	.name = "resize",
	.operands = "IMAGE [SIZE|+SIZE]",
	.summary = "Grow an ext volume, with its partition and its file",
	.description =
		"Grow the ext volume in IMAGE, or in `IMAGE@pN`, to SIZE or by +SIZE, in bytes or "
		"with `K`, `M`, `G` or `T`. Its partition and the raw or qcow2 file grow as far as "
		"that needs. With no size, it fills the room that is there. It is [safe against a "
		"crash](resize.md#after-a-crash). To shrink a volume, use `keel create --from`.",
	.min_operands = 1,
	.max_operands = 2,
	.properties = COMMAND_WRITES | COMMAND_OPENS_IMAGES | COMMAND_WRITES_IMAGES,
	.run = run,
};
