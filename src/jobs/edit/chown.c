/*
 * chown.c - keel_change_owner(), which is chown. As on Linux, a file loses its set-id bits and
 * capabilities even if it has that owner already.
 */
#include "jobs/common/owner.h"
#include "jobs/edit/set_attrs.h"

struct owner_change {
	const char *text;
	struct keel_attrs attrs;
};

static int check(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct operand operand;

	TRY(edit_parse(edit, arg, &operand.location, err));
	return set_attrs_require(edit, &operand, FS_TRAIT_OWNERS, "owners", err);
}

static struct keel_attrs choose(struct edit *edit, const struct keel_stat *stat)
{
	const struct owner_change *change = edit->context;

	return change->attrs;
}

static int stage_one(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct operand operand;

	TRY(set_attrs_find(edit, arg, &operand, err));
	return set_attrs_stage(edit, &operand, edit_has(edit, KEEL_EDIT_RECURSIVE), choose, err);
}

static int stage(struct edit *edit, struct keel_error *err)
{
	struct owner_change *change = edit->context;

	TRY(owner_resolve(&edit->job_tx, change->text, NULL, &change->attrs, err));
	change->attrs.mask |= KEEL_ATTR_DROP_PRIVILEGES;
	return edit_each(edit, stage_one, err);
}

int keel_change_owner(const char *const *locations, size_t count, const char *owner,
		      const struct keel_edit_options *options, struct keel_sync_result *result,
		      struct keel_error *err)
{
	static const struct edit_ops ops = {
		.skips_nothing = true,
		.declare = set_attrs_declare,
		.check = check,
		.stage = stage,
	};
	struct owner_change change = { .text = owner };

	return edit_run((struct edit_request){ &ops, locations, count, NULL, options, &change },
			result, err);
}
