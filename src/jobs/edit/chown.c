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

/* Where there are no owners, everything shows as root's. As on Linux's vfat, no other will do. */
static int resolve_owner(const struct edit *edit, struct owner_change *change,
			 struct keel_error *err)
{
	const struct store *store = edit_store(edit);
	int rc = owner_resolve(&edit->job_tx, change->text, NULL, &change->attrs, err);

	if (!store || fs_has(&store->traits, FS_TRAIT_OWNERS) ||
	    (rc == KEEL_OK && edit->job_tx.target.image && !change->attrs.uid &&
	     !change->attrs.gid))
		return rc;
	return error_at(
		err,
		FAIL(err, KEEL_ENOTSUP, "this %s filesystem stores no owners", store->filesystem),
		edit->operands[0]);
}

static int stage(struct edit *edit, struct keel_error *err)
{
	struct owner_change *change = edit->context;

	TRY(resolve_owner(edit, change, err));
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
		.stage = stage,
	};
	struct owner_change change = { .text = owner };

	return edit_run((struct edit_request){ &ops, locations, count, NULL, options, &change },
			result, err);
}
