/*
 * touch.c - keel_touch(), which is touch. It sets modification times, and creates the files that
 * are missing. A transaction has no say over access times.
 */
#include "base/entry.h"
#include "jobs/edit/set_attrs.h"
#include "tx/stage/mtime.h"

struct touch {
	const struct keel_time *given; /* NULL for the present */
	struct keel_time mtime;
	bool includes_root; /* of the transaction */
};

static bool creates(const struct edit *edit, const char *arg)
{
	return !edit_has(edit, KEEL_EDIT_MISSING_OK | KEEL_EDIT_NO_FOLLOW) &&
	       !path_ends_in_slash(arg);
}

static int declare(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct operand operand;

	TRY(set_attrs_find(edit, arg, &operand, err));
	if (operand.at.stat.kind || !creates(edit, arg))
		return set_attrs_declare(edit, arg, err);
	TRY(edit_check_new_name(edit, arg, err));
	return edit_declare(edit, &operand, operand.at.parent_bytes, err);
}

static struct keel_attrs choose(struct edit *edit, const struct keel_stat *stat)
{
	const struct touch *touch = edit->context;

	return (struct keel_attrs){ KEEL_ATTR_MTIME, .mtime = touch->mtime };
}

static int create(struct edit *edit, const struct operand *operand, struct keel_error *err)
{
	struct keel_attrs attrs = job_tx_owner(&edit->job_tx);
	const struct touch *touch = edit->context;
	struct keel_stat staged;
	const char *path;

	TRY(operand_check_parent(operand, err));
	TRY(edit_stat(edit, operand, &staged, err));
	if (staged.kind)
		return KEEL_OK; /* an earlier operand made it */
	attrs.mask |= KEEL_ATTR_MTIME;
	attrs.mtime = touch->mtime;
	TRY(edit_path(edit, operand->at.path, &path, err));
	job_tx_need(&edit->job_tx, 0);
	TRY(edit_error_path(edit, keel_tx_write(edit_tx(edit), path, "", 0, &attrs, err), err));
	edit->result.created++;
	edit_record(edit, span_str(edit_report_name(edit, operand)),
		    (struct keel_change){ .action = KEEL_CHANGE_CREATE, .kind = KEEL_FILE });
	return KEEL_OK;
}

static int stage_one(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct touch *touch = edit->context;
	struct operand operand;

	TRY(set_attrs_find(edit, arg, &operand, err));
	if (!operand.at.stat.kind && creates(edit, arg))
		return create(edit, &operand, err);
	if (!operand.at.stat.kind && edit_has(edit, KEEL_EDIT_MISSING_OK))
		return KEEL_OK;
	touch->includes_root |= strcmp(operand.at.path, edit->root) == 0;
	return set_attrs_stage(edit, &operand, false, choose, err);
}

static int stage(struct edit *edit, struct keel_error *err)
{
	const struct store *store = edit_store(edit);
	struct touch *touch = edit->context;

	if (touch->given)
		touch->mtime = *touch->given;
	else if (store && store->has_epoch)
		touch->mtime = (struct keel_time){ store->epoch, 0 };
	else
		touch->mtime = host_runtime.now(&host_runtime);
	return edit_each(edit, stage_one, err);
}

/* The commit has removed ".keel" from the root, which changed the root's time again. */
static int set_root_time(struct edit *edit, struct keel_error *err)
{
	const struct touch *touch = edit->context;

	if (!touch->includes_root)
		return KEEL_OK;
	return edit_error_path(edit, mtime_set_root(edit_tx(edit), touch->mtime, err), err);
}

int keel_touch(const char *const *locations, size_t count, const struct keel_time *mtime,
	       const struct keel_edit_options *options, struct keel_sync_result *result,
	       struct keel_error *err)
{
	static const struct edit_ops ops = {
		.skips_nothing = true,
		.declare = declare,
		.stage = stage,
		.after_commit = set_root_time,
	};
	struct touch touch = { .given = mtime };

	return edit_run((struct edit_request){ &ops, locations, count, NULL, options, &touch },
			result, err);
}
