/*
 * sources.c - opens the source of each volume. They stay open, and locked, from the survey until
 * the last volume is filled, so a stream is decompressed once and its data waits in the spool.
 */
#include "location/sources.h"

#include <string.h>

#include "jobs/create/id_text.h"
#include "jobs/create/internal.h"
#include "linux/image/image.h"
#include "location/expand.h"
#include "tree/path.h"

static void warn(const struct creation *job, const struct part *part, struct keel_error *warning)
{
	const struct keel_sync_options *options = &job->reader.options;

	error_under(warning, span_str(part->source.text));
	if (options->on_warning)
		options->on_warning(options->context, warning);
}

/* Hardly anyone wants a volume of an OCI layout's blobs, and they can still write "DIR/.". */
static void take_layout_as_image(const struct creation *job, struct part *part)
{
	struct location *source = &part->source;
	const char *last_slash = strrchr(source->file, '/');
	struct keel_error warning;

	if (location_in_image(source) || !path_is_oci_layout(source->file) ||
	    (last_slash && strcmp(last_slash, "/.") == 0))
		return;
	source->inside = "";
	error_set(&warning, KEEL_EINVAL,
		  "is an OCI layout, so its container image is used; write %s:/ to say so, or "
		  "%s%s. for the directory's own files",
		  source->file, source->file, path_ends_in_slash(source->file) ? "" : "/");
	warn(job, part, &warning);
}

/* sources_check() is for images alone: a digest covers one file, and a pipe is read once. */
static int parse_all(struct creation *job, struct keel_error *err)
{
	const char *texts[MOST_GPT_VOLUMES];
	struct sources in_images = { texts, 0, &job->reader.image,
				     job_tx_has(&job->reader, KEEL_SYNC_LITERAL),
				     .shares_images = true };

	FOR_EACH_PART(part, job) {
		if (!part->given.source)
			continue;
		TRY(location_parse_tree(part->given.source, in_images.literal, &part->source, err));
		if (!in_images.literal)
			take_layout_as_image(job, part);
		TRY(image_set_add(&job->images, &part->source, err));
		if (location_in_image(&part->source))
			texts[in_images.count++] = part->given.source;
	}
	return sources_check(&in_images, err);
}

/* The options for archives and images are refused only if no source is one. */
static int open_tree(struct creation *job, struct part *part, struct keel_error *err)
{
	TRY(location_expand_to_one(&part->source, image_set_image(&job->images, &part->source),
				   &job->matches, err));
	if (!location_in_image(&part->source) && job->images.images.count)
		TRY(location_open(&part->source, true, NULL, &part->tree, err));
	else
		TRY(image_set_open_tree(&job->images, &part->source, true, &part->tree, err));
	return image_set_check_not_pending(&job->images, &part->source, err);
}

static bool is_first_of_its_source(const struct creation *job, const struct part *part)
{
	for (const struct part *other = job->parts; other < part; other++)
		if (other->tree && location_in_image(&other->source) && !*other->source.inside &&
		    location_same_volume(&other->source, &part->source))
			return false;
	return true;
}

/* A shrunk volume must still be found by its fstab and its boot loader. */
static void inherit_names(const struct creation *job, struct part *part)
{
	const struct image *image = image_set_image(&job->images, &part->source);
	const struct mkfs_family *family = part->mkfs.type->family;
	uint8_t uuid[UUID_RAW_BYTES];
	struct keel_error flaw;

	if (!image || *part->source.inside || strcmp(image->volume.type, family->name) != 0 ||
	    !is_first_of_its_source(job, part))
		return;
	if (!part->given.uuid &&
	    id_parse(image->names.uuid, family->uuid_pattern, "UUID", uuid, NULL) == KEEL_OK)
		mem_copy(part->mkfs.uuid, uuid, sizeof(uuid));
	if (part->given.label)
		return;
	if (family->check_label(image->names.label, &flaw) == KEEL_OK) {
		text_format(part->mkfs.label, sizeof(part->mkfs.label), "%s", image->names.label);
	} else {
		error_append(&flaw, "; the new volume has none");
		warn(job, part, &flaw);
	}
}

static bool has_any_source(const struct creation *job)
{
	FOR_EACH_PART(part, job)
		if (part->given.source)
			return true;
	return false;
}

int sources_open(struct creation *job, struct keel_error *err)
{
	if (job->reader.image.sha256 && !has_any_source(job))
		return FAIL(err, KEEL_EINVAL, "there is no source for the SHA-256 digest to cover");
	TRY(parse_all(job, err));
	job->images.reads_names = true;
	TRY(image_set_open(&job->images, &job->reader, err));
	FOR_EACH_PART(part, job) {
		if (!part->given.source)
			continue;
		TRY(open_tree(job, part, err));
		inherit_names(job, part);
	}
	return KEEL_OK;
}

void sources_close(struct creation *job)
{
	FOR_EACH_PART(part, job) {
		tree_drop(&part->tree);
		part->tree = NULL;
	}
	image_set_free(&job->images);
}
