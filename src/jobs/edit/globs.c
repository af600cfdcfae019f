/*
 * globs.c - replaces each of an edit's operands that is a glob by its matches, before any step sees
 * them. The images are open by then, and the one that is written is locked and recovered.
 *
 * A shell would turn all but the last match of a destination into sources. That is never what was
 * meant, so here a destination may have only one.
 */
#include "jobs/edit/edit.h"

static int expand_operand(struct edit *edit, const char *arg, struct keel_error *err)
{
	size_t first = edit->matches.texts.count;
	struct location location;
	struct image *image;

	TRY(edit_parse(edit, arg, &location, err));
	if (edit->ops->creates_operands && location_is_plain_dest(&location))
		return VEC_PUSH(HOST_HEAP, &edit->matches.texts, arg) ? KEEL_OK : FAIL_MEMORY(err);
	image = image_set_image(&edit->image_set, &location);
	TRY(location_expand(&location, image, &edit->matches, err));
	if (!location_may_be_glob(&location, &edit->job_tx.image))
		return KEEL_OK;
	return location_fetch_matches(&location, image, edit->matches.texts.at + first,
				      edit->matches.texts.count - first,
				      edit_has(edit, KEEL_EDIT_FOLLOW), err);
}

static int expand_dest(struct edit *edit, struct keel_error *err)
{
	struct location dest;

	TRY(edit_parse(edit, edit->dest, &dest, err));
	if (location_is_plain_dest(&dest))
		return KEEL_OK;
	TRY(location_expand_to_one(&dest, edit->job_tx.target.image, &edit->matches, err));
	edit->dest = dest.text;
	return KEEL_OK;
}

int edit_expand_globs(struct edit *edit, struct keel_error *err)
{
	const char *first = edit->operands[0];

	if (!(edit->job_tx.image.flags & KEEL_IMAGE_GLOB))
		return KEEL_OK;
	if (edit->dest)
		TRY(expand_dest(edit, err));
	if (edit->ops->takes_text)
		return KEEL_OK;
	TRY(edit_each(edit, expand_operand, err));
	edit->operands = edit->matches.texts.at;
	edit->count = edit->matches.texts.count;
	if (!edit->dest || !edit_has(edit, KEEL_EDIT_ONTO) || edit->count == 1)
		return KEEL_OK;
	return error_at(err,
			FAIL(err, KEEL_EINVAL, "matches %zu entries, and a new name is for one",
			     edit->count),
			first);
}
