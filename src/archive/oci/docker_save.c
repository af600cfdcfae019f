/*
 * docker_save.c - lists the images in the "manifest.json" of `docker save`, which podman, skopeo,
 * crane and kaniko write too.
 *
 * It names files, and has no digests. But each of those programs names a config after its digest,
 * and the config has the digests of the uncompressed layers.
 */
#include <stdio.h>
#include <string.h>

#include "archive/oci/formats.h"

/*
 * Write the digest that a path states, or else "". The forms are "blobs/ALGORITHM/HEX",
 * "ALGORITHM:HEX" and, for SHA-256, "HEX" followed by `suffix`.
 */
static void digest_in_path(const char *path, const char *suffix, char out[DIGEST_TEXT_BYTES])
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	const char *blobs = strstr(path, "blobs/");
	const size_t digits = hex_digit_count(span_str(name));
	int len;

	if (digits == SHA256_HEX_DIGITS && strcmp(name + digits, suffix) == 0)
		len = snprintf(out, DIGEST_TEXT_BYTES, "sha256:%.*s", (int)digits, name);
	else
		len = snprintf(out, DIGEST_TEXT_BYTES, "%s",
			       blobs ? blobs + strlen("blobs/") : name);
	if (strchr(out, '/'))
		*strchr(out, '/') = ':';
	if (len >= (int)DIGEST_TEXT_BYTES || digest_check(out, NULL) < 0)
		out[0] = '\0';
}

static int copy_path(struct oci *oci, const json_t *value, const char *suffix, struct blob *out,
		     struct keel_error *err)
{
	char digest[DIGEST_TEXT_BYTES];
	const char *path = json_text(value);

	if (!path[0])
		return FAIL(err, KEEL_ECORRUPT,
			    "manifest.json lacks the name of a config or layer");
	digest_in_path(path, suffix, digest);
	*out = (struct blob){ 0 };
	TRY(catalog_copy(oci, path, &out->path, err));
	return catalog_copy(oci, digest, &out->digest, err);
}

/* Complete a layer whose diff_id is known. That it is missing matters only when it is read. */
static int describe_layer(struct oci *oci, const json_t *sources, struct layer *layer,
			  struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *stream = NULL;
	const json_t *source = json_object_get(sources, layer->diff_id);
	const int rc = blob_open(oci->files, &layer->blob, &stream, &layer->blob.size_bytes, err);

	if (rc < 0 && !blob_is_at_fault(rc))
		return rc;
	/* A layer that is named after its diff_id may be compressed all the same. */
	if (strcmp(layer->blob.digest, layer->diff_id) == 0)
		layer->blob.digest = "";
	layer->is_foreign = json_array_size(json_object_get(source, "urls"));
	return catalog_copy(oci, json_text_at(source, "mediaType"), &layer->media_type, err);
}

static int read_image(struct oci *oci, json_t *entry, struct container *image,
		      struct keel_error *err)
{
	const json_t *layers = json_object_get(entry, "layers");
	const json_t *sources = json_object_get(entry, "LayerSources");
	struct blob config;

	TRY(copy_path(oci, json_object_get(entry, "config"), ".json", &config, err));
	TRY(container_make_layers(oci, image, layers, err));
	for (size_t i = 0; i < image->layer_count; i++)
		TRY(copy_path(oci, json_array_get(layers, i), ".tar.gz", &image->layers[i].blob,
			      err));
	TRY(container_read_config(oci, image, &config, err));
	for (size_t i = 0; i < image->layer_count; i++)
		TRY(describe_layer(oci, sources, &image->layers[i], err));
	return KEEL_OK;
}

static int copy_tags(struct oci *oci, const json_t *tags, struct reference *out,
		     struct keel_error *err)
{
	out->digest = "";
	out->tags = arena_alloc(&oci->arena, json_array_size(tags) * sizeof(*out->tags));
	if (!out->tags)
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < json_array_size(tags); i++) {
		const char *tag = json_text(json_array_get(tags, i));

		if (tag[0])
			TRY(catalog_copy(oci, tag, &out->tags[out->tag_count++], err));
	}
	return KEEL_OK;
}

static int add_image(struct oci *oci, json_t *entry, struct keel_error *err)
{
	struct reference *reference = ARENA_NEW(&oci->arena, struct reference);
	struct container image = container_of_reference(reference);
	struct keel_error cause;

	if (!reference)
		return FAIL_MEMORY(err);
	oci->descriptor_count++;
	TRY(copy_tags(oci, json_object_get(entry, "RepoTags"), reference, err));
	return catalog_add(oci, &image, read_image(oci, entry, &image, &cause), &cause, err);
}

/* Other programs have a "manifest.json" too, and the names of these keys are common words. */
static int recognize(struct oci *oci, json_t *entry, bool *is_found, struct keel_error *err)
{
	CLEANUP(json_drop) json_t *config = NULL;
	const struct blob blob = blob_at(json_text_at(entry, "config"));
	char digest[DIGEST_TEXT_BYTES];
	int rc;

	if (!blob.path[0] ||
	    !(json_object_get(entry, "layers") || json_object_get(entry, "RepoTags")))
		return KEEL_OK;
	digest_in_path(blob.path, ".json", digest);
	rc = digest[0] ? KEEL_OK : catalog_read_json(oci, &blob, &config, err);
	*is_found = digest[0] || json_object_get(json_object_get(config, "rootfs"), "diff_ids");
	return blob_is_at_fault(rc) ? KEEL_OK : rc;
}

/* Whether a file that cannot be parsed starts as Docker's does: [{"Config":"...DIGEST. */
static bool starts_like_docker(struct oci *oci, const struct blob *blob)
{
	CLEANUP(stream_drop) struct stream *stream = NULL;
	char head[256] = "", path[sizeof(head)], digest[DIGEST_TEXT_BYTES];
	uint64_t size_bytes;
	struct span bytes;

	if (blob_open(oci->files, blob, &stream, &size_bytes, NULL) < 0 ||
	    stream_peek(stream, sizeof(head), &bytes, NULL) < 0)
		return false;
	mem_copy(head, bytes.ptr, MIN(bytes.len, sizeof(head) - 1));
	if (sscanf(head, " [ { \"Config\" : \"%255[^\"]", path) != 1)
		return false;
	digest_in_path(path, ".json", digest);
	return digest[0];
}

int docker_save_read(struct oci *oci, bool *is_found, struct keel_error *err)
{
	CLEANUP(json_drop) json_t *entries = NULL;
	const struct blob blob = blob_at("manifest.json");
	const int rc = catalog_read_json(oci, &blob, &entries, err);

	*is_found = false;
	if (rc < 0 && (!blob_is_at_fault(rc) || starts_like_docker(oci, &blob)))
		return blob_error("the container image's", &blob, rc, err);
	for (size_t i = 0; i < json_array_size(entries) && !*is_found; i++)
		TRY(recognize(oci, json_array_get(entries, i), is_found, err));
	for (size_t i = 0; i < json_array_size(entries) && *is_found; i++)
		TRY(add_image(oci, json_array_get(entries, i), err));
	return KEEL_OK;
}

static json_t *first_value(json_t *object)
{
	return json_object_iter_value(json_object_iter(object));
}

static bool has_old_layer(struct oci *oci, const char *id)
{
	CLEANUP(stream_drop) struct stream *stream = NULL;
	char path[SHA256_HEX_DIGITS + sizeof("/layer.tar")];
	struct blob blob = blob_at(path);

	snprintf(path, sizeof(path), "%s/layer.tar", id);
	return hex_digit_count(span_str(id)) == SHA256_HEX_DIGITS &&
	       blob_open(oci->files, &blob, &stream, &blob.size_bytes, NULL) != KEEL_ENOENT;
}

/* Docker also writes "repositories", which is { NAME: { TAG: ID } }, for the top layer's ID. */
int docker_save_check_absent(struct oci *oci, struct keel_error *err)
{
	CLEANUP(json_drop) json_t *names = NULL;
	const struct blob blob = blob_at("repositories");
	const int rc = catalog_read_json(oci, &blob, &names, err);

	if (has_old_layer(oci, json_text(first_value(first_value(names)))))
		return FAIL(err, KEEL_ECORRUPT,
			    "the container image has no valid manifest.json: it is damaged, or was "
			    "saved by a Docker before 1.10");
	return blob_is_at_fault(rc) ? KEEL_OK : rc;
}
