/* chmod.c - keel_change_mode(), which is chmod. The engine keeps an ACL's mask in step. */
#include "jobs/edit/mode.h"
#include "jobs/edit/set_attrs.h"

struct mode_change {
	const char *text;
	bool has_warned;
};

/* `chmod -w` reads as if it took the permission from everyone, and the umask can prevent that. */
static void warn_of_umask(struct edit *edit, const struct keel_stat *stat, uint32_t mode)
{
	struct mode_change *change = edit->context;
	uint32_t unmasked = stat->mode;
	struct keel_error warning;

	if (change->text[0] != '-' || change->has_warned || edit->job_tx.is_measuring ||
	    !mode_apply(change->text, stat->kind == KEEL_DIRECTORY, 0, &unmasked) ||
	    !(mode & ~unmasked))
		return;
	error_set(&warning, KEEL_EINVAL, "under the umask, '%s' gives the mode %o, and not %o",
		  change->text, mode, unmasked);
	edit_warn(edit, &warning);
	change->has_warned = true;
}

static struct keel_attrs choose(struct edit *edit, const struct keel_stat *stat)
{
	const struct mode_change *change = edit->context;
	struct keel_attrs attrs = { .mode = stat->mode };

	if (stat->kind == KEEL_SYMLINK || !mode_apply(change->text, stat->kind == KEEL_DIRECTORY,
						      edit_store(edit)->umask, &attrs.mode))
		return attrs;
	warn_of_umask(edit, stat, attrs.mode);
	attrs.mask = attrs.mode == stat->mode ? 0 : KEEL_ATTR_MODE;
	return attrs;
}

static int stage_one(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct operand operand;

	TRY(set_attrs_find(edit, arg, &operand, err));
	return set_attrs_stage(edit, &operand, edit_has(edit, KEEL_EDIT_RECURSIVE), choose, err);
}

/* Where there are no modes, chmod succeeds and changes nothing, as it does on Linux's vfat. */
static int stage(struct edit *edit, struct keel_error *err)
{
	const struct store *store = edit_store(edit);
	struct keel_error warning;

	TRY(edit_each(edit, stage_one, err));
	if (!store || !fs_lacks_permissions(&store->traits))
		return KEEL_OK;
	error_set(&warning, KEEL_ENOTSUP, "this %s filesystem stores no modes, so none is changed",
		  store->filesystem);
	error_under(&warning, span_str(edit->root_text));
	edit_warn(edit, &warning);
	return KEEL_OK;
}

int keel_change_mode(const char *const *locations, size_t count, const char *mode,
		     const struct keel_edit_options *options, struct keel_sync_result *result,
		     struct keel_error *err)
{
	static const struct edit_ops ops = {
		.skips_nothing = true,
		.declare = set_attrs_declare,
		.stage = stage,
	};
	struct mode_change change = { .text = mode };
	uint32_t bits = 0;

	if (result)
		*result = (struct keel_sync_result){ 0 };
	if (!mode_apply(mode, false, 0, &bits))
		return FAIL(err, KEEL_EINVAL, "'%s' is not a mode, such as 644 or u+x,go-w", mode);
	return edit_run((struct edit_request){ &ops, locations, count, NULL, options, &change },
			result, err);
}
