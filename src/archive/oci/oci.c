/* oci.c - oci_open(): decides whether files are a container image, and builds its catalog. */
#include <stdlib.h>
#include <string.h>

#include "archive/oci/formats.h"
#include "base/entry.h"
#include "linux/sys/runtime.h"

/* Split off the first component of `path` that is not "." or empty. Empty if there is none. */
static struct span take_component(struct span *path)
{
	struct span name;

	return path_next(path, &name) ? name : (struct span){ 0 };
}

static bool is_named_by_digest(struct span name)
{
	return hex_digit_count(name) == SHA256_HEX_DIGITS || span_starts_with(name, "sha256:") ||
	       span_starts_with(name, "sha512:");
}

/* Docker's format may name any file. These are the names that programs give. */
bool oci_may_need(struct span path)
{
	const struct span first = take_component(&path), second = take_component(&path);

	if (take_component(&path).len)
		return span_is(first, "blobs") && !take_component(&path).len;
	if (second.len)
		return is_named_by_digest(second) || span_starts_with(second, "layer.") ||
		       span_ends_with(second, ".tar");
	return is_named_by_digest(first) || span_ends_with(first, ".json") ||
	       span_ends_with(first, ".tar") || span_ends_with(first, ".tar.gz") ||
	       span_is(first, "oci-layout") || span_is(first, "repositories");
}

/*
 * Docker 25.0.0 wrote the layers of an OCI manifest in no particular order. They are uncompressed,
 * so their digests are their diff_ids, and the config has those in the right order.
 */
static void restore_layer_order(struct container *image)
{
	for (size_t i = 0; i < image->layer_count; i++) {
		struct layer *layer = &image->layers[i];

		for (size_t k = i; k < image->layer_count; k++) {
			const struct blob blob = image->layers[k].blob;

			if (strcmp(blob.digest, layer->diff_id) == 0) {
				image->layers[k].blob = layer->blob;
				layer->blob = blob;
				break;
			}
		}
	}
}

static int check_not_empty(const struct oci *oci, struct keel_error *err)
{
	if (oci->images.count)
		return KEEL_OK;
	if (oci->artifact_type[0])
		return FAIL(err, KEEL_EFORMAT,
			    "the OCI layout holds no container image, but an artifact of type '%s'",
			    oci->artifact_type);
	return FAIL(err, KEEL_EFORMAT, "the OCI layout lists no container image");
}

static int read_catalog(struct oci *oci, bool *is_image, struct keel_error *err)
{
	size_t layout_count;
	bool is_layout;

	TRY(image_layout_read(oci, &is_layout, err));
	layout_count = oci->images.count;
	TRY(docker_save_read(oci, &oci->is_docker, err));
	*is_image = is_layout || oci->is_docker;
	if (!*is_image)
		return docker_save_check_absent(oci, err);
	for (size_t i = 0; oci->is_docker && i < layout_count; i++)
		restore_layer_order(&oci->images.at[i]);
	TRY(check_not_empty(oci, err));
	return catalog_link_repeats(oci, err);
}

int oci_open(struct layout_files *files, struct oci **out, struct keel_error *err)
{
	struct oci *oci = malloc(sizeof(*oci));
	bool is_image = false;
	int rc;

	*out = NULL;
	if (!oci)
		return FAIL_MEMORY(err);
	*oci = (struct oci){ .files = files, .arena = arena_on(HOST_HEAP), .artifact_type = "" };
	rc = read_catalog(oci, &is_image, err);
	if (rc < 0 || !is_image)
		oci_drop(&oci);
	*out = oci;
	return rc;
}

void oci_drop(struct oci **oci)
{
	if (!*oci)
		return;
	VEC_FREE(HOST_HEAP, &(*oci)->images);
	arena_free(&(*oci)->arena);
	free(*oci);
	*oci = NULL;
}

const char *oci_format(const struct oci *oci)
{
	return oci->is_docker ? "docker" : "oci";
}

void oci_warm_up(void)
{
	/* With 0, Jansson seeds its hash tables from /dev/urandom, which the jail cannot open. */
	json_object_seed(0);
}
