/*
 * cmd_inspect.c - `keel inspect`: prints a root's pending transactions, and which failures a
 * commit on its filesystem survives, from keel_location_inspect().
 */
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/pending.h"

static const struct {
	const char *name, *text;
} guarantees[] = {
	[KEEL_GUARANTEE_POWER_CUT] = { "power_cut", "survives kills and power cuts" },
	[KEEL_GUARANTEE_KILL] = { "kill", "survives kills, but not power cuts: the filesystem has "
					  "no journal, or does not sync" },
	[KEEL_GUARANTEE_VOLATILE] = { "volatile", "survives kills; the filesystem is in memory" },
	[KEEL_GUARANTEE_READ_ONLY] = { "read_only",
				       "keel cannot write here; `keel info` says why" },
	[KEEL_GUARANTEE_UNTESTED] = { "untested", "unknown: a network or FUSE mount, which needs "
						  "--allow-untested-fs" },
};

static const struct bit_name assumption_names[] = {
	{ KEEL_ASSUMED_JOURNAL, "journal" },
	{ KEEL_ASSUMED_FLUSHES, "flushes" },
	{ KEEL_ASSUMED_UPPER_LAYER, "upper_layer" },
	{ 0 },
};

static const struct bit_name assumption_texts[] = {
	{ KEEL_ASSUMED_JOURNAL, "the filesystem has a journal; /sys does not say" },
	{ KEEL_ASSUMED_FLUSHES, "the mount skips no flush; /proc or /sys hides its options" },
	{ KEEL_ASSUMED_UPPER_LAYER,
	  "the overlay's upper layer survives power cuts; it cannot be seen from here" },
	{ 0 },
};

static void print_guarantee(struct cli *cli, const struct keel_root_info *info)
{
	print_field(cli, "guarantee", "%s%s", guarantees[info->guarantee].text,
		    info->assumed ? " (assumed, not seen)" : "");
	for (const struct bit_name *text = assumption_texts; text->bit; text++)
		if (info->assumed & text->bit)
			print_field(cli, "assumed", "%s", text->name);
}

static int run(struct cli *cli, struct keel_error *err)
{
	struct keel_browse_options where;
	struct keel_root_info info;

	TRY(flags_parse(cli, NULL, err));
	where = flags_for_browsing(cli, 0);
	cli->switches |= CLI_DRY_RUN;
	json_begin_list(cli, "pending");
	TRY(keel_location_inspect(pending_root(cli), &where, &cli->tx, pending_report, &info, err));
	ASSERT(info.guarantee < ARRAY_LEN(guarantees));

	if (cli->switches & CLI_JSON) {
		json_put_text(cli->result, "filesystem", info.filesystem);
		json_put_text(cli->result, "guarantee", guarantees[info.guarantee].name);
		json_put_bits(cli->result, "assumed", assumption_names, (uint32_t)info.assumed);
		json_put_bool(cli->result, "busy", info.busy);
		return KEEL_OK;
	}
	if (info.busy)
		print_field(cli, "pending", "unknown: another process holds the lock");
	else if (cli->pending_count)
		print_field(cli, "pending", "%zu", cli->pending_count);
	else
		print_field(cli, "pending", "nothing");
	print_field(cli, "filesystem", "%s", info.filesystem);
	print_guarantee(cli, &info);
	return KEEL_OK;
}

const struct command command_inspect = {
	.name = "inspect",
	.operands = "[ROOT]",
	.summary = "Say what is pending, and what a commit would survive",
	.description = "Say what is pending at ROOT, what recovery would do, what a commit on "
		       "this filesystem survives, and whether that is assumed and not seen, as "
		       "in a container. It changes nothing, and exits with 0 whatever it finds.",
	.max_operands = 1,
	.properties = COMMAND_OPENS_ROOTS | COMMAND_OPENS_IMAGES,
	.run = run,
};
