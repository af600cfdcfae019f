/*
 * choose.c - oci_choose(): narrows the catalog down by tag and then by platform, and lists the
 * choices unless one image is left.
 */
#include <stdio.h>
#include <string.h>

#include "archive/oci/catalog.h"
#include "archive/oci/platform.h"
#include "archive/oci/tag.h"
#include "linux/sys/runtime.h"

/* The images that are still in question, in the catalog's order. */
struct candidates {
	const struct container **at;
	size_t count;
};

static void candidates_free(struct candidates *candidates)
{
	heap_free(HOST_HEAP, (void *)candidates->at);
}

/* How well an image fits `wanted`: 0 for not at all, and higher for better. */
typedef unsigned fit_fn(const struct container *image, const void *wanted);

/* An image with this fit stays beside the best ones. */
#define FIT_UNKNOWN UINT32_MAX

/* Keep those that fit best. If none fits, keep all and return false. */
static bool narrow(struct candidates *candidates, fit_fn *fit, const void *wanted)
{
	unsigned best = 0;
	size_t kept = 0;

	for (size_t i = 0; i < candidates->count; i++) {
		const unsigned score = fit(candidates->at[i], wanted);

		best = score == FIT_UNKNOWN ? best : MAX(best, score);
	}
	for (size_t i = 0; i < candidates->count; i++) {
		const unsigned score = fit(candidates->at[i], wanted);

		if (score == FIT_UNKNOWN || (score && score == best))
			candidates->at[kept++] = candidates->at[i];
	}
	if (kept)
		candidates->count = kept;
	return kept;
}

static unsigned fit_by_tag(const struct container *image, const void *typed)
{
	const struct reference *reference = image->reference;
	enum tag_fit best = TAG_DIFFERS;

	if (tag_names_digest(typed, image->id) || tag_names_digest(typed, image->digest) ||
	    tag_names_digest(typed, reference->digest))
		best = TAG_SAME;
	for (size_t i = 0; i < reference->tag_count; i++) {
		const enum tag_fit fit = tag_fit(typed, reference->tags[i]);

		best = MAX(best, fit);
	}
	return best;
}

static unsigned fit_by_platform(const struct container *image, const void *wanted)
{
	return image->platform[0] ? platform_fit(wanted, image->platform) : FIT_UNKNOWN;
}

static unsigned fit_by_presence(const struct container *image, const void *unused)
{
	(void)unused;
	return !image->is_absent;
}

/* A list for a message, without repeats. */
struct choices {
	char text[640];
	size_t len;
	const char *tags[64]; /* those that are in it */
	size_t tag_count;
	bool is_cut;
};

static bool choices_have(const struct choices *choices, const char *name)
{
	const size_t len = strlen(name);

	for (const char *at = choices->text; (at = strstr(at, name)); at++) {
		if ((at == choices->text || at[-1] == ' ') && (!at[len] || at[len] == ','))
			return true;
	}
	return false;
}

static void choices_add(struct choices *choices, const char *name)
{
	const size_t room = sizeof(choices->text) - choices->len;

	if (!name[0] || choices->is_cut || choices_have(choices, name))
		return;
	choices->is_cut = strlen(name) + sizeof(", , ...") > room;
	choices->len += (size_t)snprintf(choices->text + choices->len, room, "%s%s",
					 choices->len ? ", " : "", choices->is_cut ? "..." : name);
}

/* Docker writes "app:v2" in one format, and "docker.io/library/app:v2" in the other. */
static void choices_add_tag(struct choices *choices, const char *tag)
{
	for (size_t i = 0; i < choices->tag_count; i++) {
		if (tag_fit(tag, choices->tags[i]) == TAG_SAME)
			return;
	}
	if (choices->tag_count < ARRAY_LEN(choices->tags))
		choices->tags[choices->tag_count++] = tag;
	choices_add(choices, tag);
}

/* The ID, which is the same in both of Docker's formats; or the digest of the image's index. */
static void choices_add_digest(struct choices *choices, const struct container *image)
{
	const char *top = image->reference->digest;
	char digest[sizeof("sha256:") + SHORT_DIGEST_DIGITS];

	snprintf(digest, sizeof(digest), "%s",
		 image->id[0] && strcmp(top, image->digest) == 0 ? image->id : top);
	choices_add(choices, digest);
}

/* An image without a tag is listed by its digest, and under `with_digests` every one is. */
static struct choices list_tags(const struct candidates *candidates, bool with_digests)
{
	struct choices choices = { 0 };

	for (size_t i = 0; i < candidates->count; i++) {
		const struct container *image = candidates->at[i];
		const struct reference *reference = image->reference;

		for (size_t k = 0; k < reference->tag_count && !choices.is_cut; k++)
			choices_add_tag(&choices, reference->tags[k]);
		if (with_digests || (!reference->tag_count && !image->is_repeat))
			choices_add_digest(&choices, image);
	}
	return choices;
}

static struct choices list_platforms(const struct candidates *candidates)
{
	struct choices choices = { 0 };

	for (size_t i = 0; i < candidates->count; i++) {
		if (!candidates->at[i]->is_absent)
			choices_add(&choices, candidates->at[i]->platform);
	}
	return choices;
}

static int narrow_by_tag(struct candidates *candidates, const char *tag, struct keel_error *err)
{
	if (!tag[0] || narrow(candidates, fit_by_tag, tag))
		return KEEL_OK;
	return FAIL_REASON(err, KEEL_ENOENT, KEEL_REASON_CHOOSE_TAG,
			   "no container image has the tag '%s'; the choices are %s", tag,
			   list_tags(candidates, false).text);
}

static bool has_one_platform(const struct candidates *candidates)
{
	struct platform first;
	bool has_first = false;

	for (size_t i = 0; i < candidates->count; i++) {
		const char *platform = candidates->at[i]->platform;

		if (!platform[0] && candidates->at[i]->status < 0)
			return false; /* it may be the one for the host */
		if (has_first && platform[0] && platform_fit(&first, platform) != PLATFORM_SAME)
			return false;
		has_first = has_first || platform_parse(platform, &first);
	}
	return true;
}

/* The absent are no choices, but they are kept to say what is missing when nothing else fits. */
static int narrow_by_platform(struct candidates *candidates, const char *name,
			      struct keel_error *err)
{
	struct platform wanted;

	if (!name[0]) {
		narrow(candidates, fit_by_presence, NULL);
		if (candidates->at[0]->is_absent || has_one_platform(candidates))
			return KEEL_OK;
		name = platform_of_host(&wanted);
	} else if (!platform_parse(name, &wanted)) {
		return FAIL(err, KEEL_EINVAL, "the platform '%s' is not OS/ARCH[/VARIANT]", name);
	}
	if (!narrow(candidates, fit_by_platform, &wanted))
		return FAIL_REASON(err, KEEL_ENOENT, KEEL_REASON_CHOOSE_PLATFORM,
				   "there is no container image for %s; the choices are %s", name,
				   list_platforms(candidates).text);
	narrow(candidates, fit_by_presence, NULL);
	return KEEL_OK;
}

static bool have_same_tag(const struct reference *a, const struct reference *b)
{
	return a->tag_count && b->tag_count && strcmp(a->tags[0], b->tags[0]) == 0;
}

/* Whether they are in one list of images by platform, where the first that fits is the one. */
static bool are_alternatives(const struct container *a, const struct container *b)
{
	return a->reference == b->reference ||
	       (a->reference->has_platform && b->reference->has_platform &&
		have_same_tag(a->reference, b->reference));
}

/* Of alternatives keep the first, and prefer one that states its platform. */
static void drop_alternatives(struct candidates *candidates)
{
	size_t kept = 1;

	for (size_t i = 1; i < candidates->count; i++) {
		const struct container *image = candidates->at[i],
				       **last = &candidates->at[kept - 1];

		if (!are_alternatives(*last, image))
			candidates->at[kept++] = image;
		else if (!(*last)->platform[0] && image->platform[0] && (*last)->status == KEEL_OK)
			*last = image;
	}
	candidates->count = kept;
}

static int check_readable(const struct container *image, struct keel_error *err)
{
	return image->status < 0 ? FAIL(err, image->status, "%s", image->problem) : KEEL_OK;
}

static int check_one_image(const struct candidates *candidates, struct keel_error *err)
{
	const struct container *first = candidates->at[0];

	for (size_t i = 1; i < candidates->count; i++) {
		const struct container *other = candidates->at[i];
		const bool share_tag = have_same_tag(first->reference, other->reference);

		if (first->id[0] && strcmp(first->id, other->id) == 0)
			continue;
		/* Docker lists an image in both formats, and damage can hide that it is the same.
		 */
		if (!first->id[0] && !other->digest[0])
			TRY(check_readable(first, err));
		return FAIL_REASON(err, KEEL_EINVAL, KEEL_REASON_CHOOSE_TAG,
				   "there are several container images; the choices are %s",
				   list_tags(candidates, share_tag).text);
	}
	return KEEL_OK;
}

int oci_choose(struct oci *oci, const char *tag, const char *platform, struct keel_error *err)
{
	CLEANUP(candidates_free) struct candidates candidates = { 0 };

	oci->chosen = NULL;
	candidates.at = heap_array(HOST_HEAP, oci->images.count, sizeof(struct container *));
	if (!candidates.at)
		return FAIL_MEMORY(err);
	for (; candidates.count < oci->images.count; candidates.count++)
		candidates.at[candidates.count] = &oci->images.at[candidates.count];
	TRY(narrow_by_tag(&candidates, tag, err));
	TRY(narrow_by_platform(&candidates, platform, err));
	drop_alternatives(&candidates);
	TRY(check_one_image(&candidates, err));
	TRY(check_readable(candidates.at[0], err));
	oci->chosen = candidates.at[0];
	return KEEL_OK;
}
