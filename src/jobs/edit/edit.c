/*
 * edit.c - edit_run(), the driver of every edit. It checks the options, opens the images, begins
 * the transaction, calls the job's steps and commits. Changes are reported only after that.
 */
#include <string.h>

#include "base/entry.h"
#include "base/text.h"
#include "jobs/common/job_space.h"
#include "jobs/common/owner.h"
#include "jobs/edit/edit.h"
#include "location/sources.h"
#include "tx/stage/tx.h"

#define KNOWN_FLAGS (((uint32_t)KEEL_EDIT_RELATIVE << 1) - 1)

static void edit_free(struct edit **held)
{
	struct edit *edit = *held;

	if (!edit)
		return;
	tree_drop(&edit->verified);
	stream_close(&edit->stream);
	image_set_free(&edit->image_set);
	job_tx_end(&edit->job_tx);
	table_free(&edit->marks, HOST_HEAP);
	spellings_free(&edit->spellings);
	VEC_FREE(HOST_HEAP, &edit->marked);
	VEC_FREE(HOST_HEAP, &edit->changes);
	copied_links_free(&edit->copied_links);
	matches_free(&edit->matches);
	arena_free(&edit->arena);
	heap_free(HOST_HEAP, edit);
}

static int take_options(struct edit *edit, const struct keel_edit_options *given,
			struct keel_error *err)
{
	if (given && (given->version != 1 || given->flags & ~KNOWN_FLAGS))
		return FAIL(err, KEEL_EINVAL, "the edit options have an unknown version or flag");
	if (given)
		edit->options = *given;
	TRY(job_tx_init(&edit->job_tx, edit->options.common, err));
	edit->job_tx.has_no_source = !edit->ops->reads_operands;
	edit->job_tx.skips_nothing = edit->ops->skips_nothing;
	if (job_tx_has(&edit->job_tx, KEEL_SYNC_QUICK | KEEL_SYNC_DELETE) ||
	    edit->job_tx.options.exclude_count)
		return FAIL(err, KEEL_EINVAL, "only a sync can be quick, delete or exclude");
	if (edit->dest && edit_has(edit, KEEL_EDIT_ONTO) &&
	    (edit->count > 1 || edit_has(edit, KEEL_EDIT_INTO)))
		return FAIL(err, KEEL_EINVAL, "a new name is for one source, and is no directory");
	return KEEL_OK;
}

int edit_each(struct edit *edit, edit_step_fn *step, struct keel_error *err)
{
	for (size_t i = 0; step && i < edit->count; i++) {
		TRY(job_tx_tick(&edit->job_tx, NULL, err));
		TRY(step(edit, edit->operands[i], err));
	}
	return edit->changes_failed ? FAIL_MEMORY(err) : KEEL_OK;
}

int edit_refuse_other_filesystem(const struct edit *edit, const char *text, struct keel_error *err)
{
	return error_at(err,
			FAIL_REASON(err, KEEL_EXDEV, edit->ops->across_filesystems,
				    "is on another filesystem, and a transaction stays on one"),
			text);
}

static int add_image(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct location location;

	TRY(edit_parse(edit, arg, &location, err));
	if (!edit->ops->reads_operands &&
	    location_in_image(&location) != location_in_image(&edit->job_tx.dest))
		return edit_refuse_other_filesystem(edit, arg, err);
	return image_set_add(&edit->image_set, &location, err);
}

static int check_in_volume(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct location location;

	TRY(edit_parse(edit, arg, &location, err));
	return image_set_is_written(&edit->image_set, &location)
		       ? KEEL_OK
		       : edit_refuse_other_filesystem(edit, arg, err);
}

static int check_sources(const struct edit *edit, struct keel_error *err)
{
	const struct sources sources = {
		.texts = edit->operands,
		.count = edit->count,
		.image = &edit->job_tx.image,
		.literal = job_tx_has(&edit->job_tx, KEEL_SYNC_LITERAL),
		.shares_images = true,
	};

	return sources_check(&sources, err);
}

static int begin(struct edit *edit, struct keel_error *err)
{
	struct location *dest = &edit->job_tx.dest;

	if (edit->ops->reads_operands && edit->count > 1)
		TRY(check_sources(edit, err));
	if (edit->dest)
		TRY(edit_check_new_name(edit, edit->dest, err));
	TRY(edit_parse(edit, edit->dest ? edit->dest : edit->operands[0], dest, err));
	if (location_in_image(dest)) {
		text_format(edit->root_text, sizeof(edit->root_text), "%.*s",
			    (int)(strstr(dest->text, ":/") + 2 - dest->text), dest->text);
		dest->text = edit->root_text;
		dest->inside = strchr(edit->root_text, 0);
	}
	TRY(edit_each(edit, edit->ops->prepare, err));
	if (!edit->ops->takes_text)
		TRY(edit_each(edit, add_image, err));
	TRY(image_set_open(&edit->image_set, &edit->job_tx, err));
	TRY(edit_expand_globs(edit, err));
	if (!location_in_image(dest))
		return edit_begin_on_host(edit, err);

	edit->has_root = true;
	if (!edit->ops->reads_operands && !edit->ops->takes_text)
		TRY(edit_each(edit, check_in_volume, err));
	return edit->dest ? edit_find_dest(edit, err) : KEEL_OK;
}

int edit_defer_denial(struct edit *edit, int rc, const struct keel_error *err)
{
	if (!job_tx_is_dry_denial(&edit->job_tx, rc))
		return rc;
	error_keep_first(&edit->denial, rc, err);
	return KEEL_OK;
}

void edit_warn(const struct edit *edit, const struct keel_error *warning)
{
	const struct keel_sync_options *options = &edit->job_tx.options;

	if (options->on_warning)
		options->on_warning(options->context, warning);
}

static int commit(struct edit *edit, struct keel_error *err)
{
	struct keel_error warning;

	TRY(job_tx_commit(&edit->job_tx, &edit->result.skipped, err));
	if (edit->ops->after_commit && !job_tx_has(&edit->job_tx, KEEL_SYNC_DRY_RUN) &&
	    edit->ops->after_commit(edit, &warning) < 0)
		edit_warn(edit, &warning);
	return KEEL_OK;
}

/* An edit makes its marks in check() or in stage(), but not in both. */
static int stage(void *context, struct keel_error *err)
{
	struct edit *edit = context;

	if (!edit->checked.has_marks) {
		table_free(&edit->marks, HOST_HEAP);
		edit->marked.count = 0;
	}
	edit->changes.count = edit->checked.change_count;
	edit->result = edit->checked.result;
	copied_links_free(&edit->copied_links);
	edit->copied_links = copied_links_new();
	return edit->ops->stage(edit, err);
}

static int stage_and_commit(struct edit *edit, struct keel_error *err)
{
	TRY(job_space_stage(&edit->job_tx, stage, edit, err));
	if (!edit_tx(edit) || edit->denial.code)
		return KEEL_OK;
	return edit_defer_denial(edit, commit(edit, err), err);
}

/* An image grows only if the edit's way of doing without room has failed too. */
static int commit_or_fall_back(struct edit *edit, struct keel_error *err)
{
	bool may_grow = job_space_pause_growth(&edit->job_tx, true);
	int rc = stage_and_commit(edit, err);

	if (rc == KEEL_ENOSPC)
		rc = edit->ops->on_full_image(edit, err);
	if (rc != KEEL_ENOSPC || !may_grow)
		return rc;
	job_space_pause_growth(&edit->job_tx, false);
	TRY(edit_error_path(edit, tx_start_over(edit_tx(edit), err), err));
	return stage_and_commit(edit, err);
}

static int run_steps(struct edit *edit, struct keel_error *err)
{
	bool can_fall_back;

	TRY(begin(edit, err));
	TRY(owner_resolve_option(&edit->job_tx, NULL, err));
	TRY(edit_each(edit, edit->ops->check, err));
	edit->checked =
		(struct edit_checked){ edit->marked.count, edit->changes.count, edit->result };
	can_fall_back = edit->job_tx.target.image && edit->ops->on_full_image;
	return job_space_advise(
		&edit->job_tx,
		can_fall_back ? commit_or_fall_back(edit, err) : stage_and_commit(edit, err), err);
}

int edit_run(struct edit_request request, struct keel_sync_result *result, struct keel_error *err)
{
	CLEANUP(edit_free) struct edit *edit = HEAP_NEW(HOST_HEAP, struct edit);
	int rc;

	if (result)
		*result = (struct keel_sync_result){ 0 };
	if (!edit)
		return FAIL_MEMORY(err);
	edit->ops = request.ops;
	edit->operands = request.operands;
	edit->count = request.count;
	edit->dest = request.dest;
	edit->context = request.context;
	edit->stream = STREAM_NONE;
	edit->arena = arena_on(HOST_HEAP);
	edit->copied_links = copied_links_new();
	edit->seed = host_runtime.random(&host_runtime);
	TRY(take_options(edit, request.options, err));
	rc = edit->count ? run_steps(edit, err) : KEEL_OK;
	for (size_t i = 0; rc == KEEL_OK && i < edit->changes.count; i++)
		edit->job_tx.options.on_change(edit->job_tx.options.context, &edit->changes.at[i]);
	if (edit->denial.code)
		rc = error_repeat(&edit->denial, err);
	if (rc < 0) {
		edit_error_path_as_typed(edit, err);
		return rc;
	}
	if (result)
		*result = edit->result;
	return KEEL_OK;
}
