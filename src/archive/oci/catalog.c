/* catalog.c - adds images to the catalog, within its limits, and reads an image's config. */
#include "archive/oci/catalog.h"

#include <stdio.h>
#include <string.h>

#include "base/sort.h"
#include "linux/sys/runtime.h"

int catalog_copy(struct oci *oci, const char *text, const char **out, struct keel_error *err)
{
	const char *copy = text[0] ? arena_copy(&oci->arena, span_str(text)) : "";

	if (!copy)
		return FAIL_MEMORY(err);
	*out = copy;
	return KEEL_OK;
}

int catalog_check_limits(const struct oci *oci, struct keel_error *err)
{
	if (oci->descriptor_count > MAX_DESCRIPTORS)
		return FAIL(err, KEEL_ELIMIT,
			    "more than %d container images and indexes are listed",
			    MAX_DESCRIPTORS);
	if (oci->parsed_bytes > MAX_PARSED_BYTES)
		return FAIL(err, KEEL_ELIMIT, "the container images have over %d MiB of manifests",
			    MAX_PARSED_BYTES >> 20);
	if (oci->arena.total_bytes > MAX_CATALOG_BYTES)
		return FAIL(err, KEEL_ELIMIT, "the list of tags and layers takes more than %d MiB",
			    MAX_CATALOG_BYTES >> 20);
	return KEEL_OK;
}

int catalog_add(struct oci *oci, struct container *image, int rc, const struct keel_error *cause,
		struct keel_error *err)
{
	if (rc < 0 && !blob_is_at_fault(rc))
		return error_repeat(cause, err);
	TRY(catalog_check_limits(oci, err));
	if (rc < 0) {
		image->status = rc;
		image->layer_count = 0;
		TRY(catalog_copy(oci, cause->message, &image->problem, err));
	}
	return VEC_PUSH(HOST_HEAP, &oci->images, *image) ? KEEL_OK : FAIL_MEMORY(err);
}

int catalog_read_json(struct oci *oci, const struct blob *blob, json_t **out,
		      struct keel_error *err)
{
	TRY(catalog_check_limits(oci, err));
	return blob_read_json(oci->files, blob, &oci->parsed_bytes, out, err);
}

int catalog_copy_platform(struct oci *oci, const json_t *object, const char **out,
			  struct keel_error *err)
{
	const char *os = json_text_at(object, "os"), *variant = json_text_at(object, "variant");
	const char *architecture = json_text_at(object, "architecture");
	char text[128] = "";

	if (architecture[0])
		snprintf(text, sizeof(text), "%s/%s%s%s", os[0] ? os : "linux", architecture,
			 variant[0] ? "/" : "", variant);
	return catalog_copy(oci, text, out, err);
}

int container_make_layers(struct oci *oci, struct container *image, const json_t *layers,
			  struct keel_error *err)
{
	const size_t count = json_array_size(layers);

	if (!json_is_list(layers))
		return FAIL(err, KEEL_ECORRUPT, "the manifest's layers are not a list");
	if (count > MAX_LAYERS)
		return FAIL(err, KEEL_ELIMIT, "the image has more than %d layers", MAX_LAYERS);
	image->layers = arena_alloc(&oci->arena, count * sizeof(*image->layers));
	if (!image->layers)
		return FAIL_MEMORY(err);
	image->layer_count = count;
	return KEEL_OK;
}

static int copy_diff_ids(struct oci *oci, struct container *image, const json_t *rootfs,
			 struct keel_error *err)
{
	const json_t *diff_ids = json_object_get(rootfs, "diff_ids");
	const char *type = json_text_at(rootfs, "type");

	if (type[0] && strcmp(type, "layers") != 0)
		return FAIL(err, KEEL_EFORMAT, "unsupported type of root filesystem '%s'", type);
	if (json_array_size(diff_ids) != image->layer_count)
		return FAIL(err, KEEL_ECORRUPT, "it has %zu diff_ids for %zu layers",
			    json_array_size(diff_ids), image->layer_count);
	for (size_t i = 0; i < image->layer_count; i++) {
		const char *diff_id = json_text(json_array_get(diff_ids, i));

		TRY(digest_check(diff_id, err));
		TRY(catalog_copy(oci, diff_id, &image->layers[i].diff_id, err));
	}
	return KEEL_OK;
}

static int read_config(struct oci *oci, struct container *image, const struct blob *blob,
		       struct keel_error *err)
{
	CLEANUP(json_drop) json_t *config = NULL;

	TRY(catalog_copy(oci, blob->digest, &image->id, err));
	TRY(blob_required(catalog_read_json(oci, blob, &config, err), err));
	if (!json_is_object(config))
		return FAIL(err, KEEL_ECORRUPT, "it is not a JSON object");
	if (!image->platform[0])
		TRY(catalog_copy_platform(oci, config, &image->platform, err));
	return copy_diff_ids(oci, image, json_object_get(config, "rootfs"), err);
}

int container_read_config(struct oci *oci, struct container *image, const struct blob *config,
			  struct keel_error *err)
{
	return blob_error("config", config, read_config(oci, image, config, err), err);
}

static const char *identity(const struct container *image)
{
	return image->id[0] ? image->id : image->digest;
}

static int compare_identity(const struct container *a, const struct container *b)
{
	int order = strcmp(identity(a), identity(b));

	return order ? order : strcmp(a->platform, b->platform);
}

static int compare_identity_then_place(const void *left, const void *right)
{
	const struct container *a = *(struct container *const *)left;
	const struct container *b = *(struct container *const *)right;
	int order = compare_identity(a, b);

	return order ? order : COMPARE(a, b);
}

int catalog_link_repeats(struct oci *oci, struct keel_error *err)
{
	const size_t count = oci->images.count;
	struct container **sorted = heap_array(HOST_HEAP, count, sizeof(struct container *));

	if (!sorted)
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < count; i++)
		sorted[i] = &oci->images.at[i];
	sort(sorted, count, sizeof(struct container *), compare_identity_then_place);
	for (size_t i = 1; i < count; i++) {
		if (identity(sorted[i])[0] && compare_identity(sorted[i - 1], sorted[i]) == 0) {
			sorted[i - 1]->next_repeat = sorted[i];
			sorted[i]->is_repeat = true;
		}
	}
	heap_free(HOST_HEAP, sorted);
	return KEEL_OK;
}
