/* image_layout.c - lists the images of an OCI layout, from "index.json" through nested indexes. */
#include <string.h>

#include "archive/oci/formats.h"

enum { MAX_INDEX_DEPTH = 8 };

enum content { CONTENT_UNSTATED, CONTENT_INDEX, CONTENT_MANIFEST, CONTENT_SCHEMA_1, CONTENT_OTHER };

/* An item of an index. It is copied out of the JSON, so that only one index is parsed at a time. */
struct descriptor {
	enum content content;
	struct blob blob; /* its digest is not checked yet */
	const char *platform;
	struct reference reference;
};

struct descriptors {
	struct descriptor *at;
	size_t count;
};

static bool is(const char *text, const char *other)
{
	return strcmp(text, other) == 0;
}

static enum content content_of(const char *media_type)
{
	static const struct {
		const char *media_type;
		enum content content;
	} known[] = {
		{ "", CONTENT_UNSTATED },
		{ "application/vnd.oci.image.index.v1+json", CONTENT_INDEX },
		{ "application/vnd.oci.image.manifest.v1+json", CONTENT_MANIFEST },
		{ "application/vnd.docker.distribution.manifest.list.v2+json", CONTENT_INDEX },
		{ "application/vnd.docker.distribution.manifest.v2+json", CONTENT_MANIFEST },
		{ "application/vnd.docker.distribution.manifest.v1+json", CONTENT_SCHEMA_1 },
		{ "application/vnd.docker.distribution.manifest.v1+prettyjws", CONTENT_SCHEMA_1 },
	};

	for (size_t i = 0; i < ARRAY_LEN(known); i++) {
		if (is(media_type, known[i].media_type))
			return known[i].content;
	}
	return CONTENT_OTHER;
}

static int copy_blob(struct oci *oci, const json_t *descriptor, struct blob *out,
		     struct keel_error *err)
{
	const json_t *size = json_object_get(descriptor, "size");

	*out = (struct blob){ .has_size = json_is_integer(size) && json_integer_value(size) >= 0,
			      .size_bytes = (uint64_t)json_integer_value(size) };
	return catalog_copy(oci, json_text_at(descriptor, "digest"), &out->digest, err);
}

static int check_blob(const struct blob *blob, struct keel_error *err)
{
	TRY(digest_check(blob->digest, err));
	if (!blob->has_size)
		return FAIL(err, KEEL_ECORRUPT, "no valid size is given for %s", blob->digest);
	return KEEL_OK;
}

/* containerd and Docker give the whole name in one annotation, and its tag alone in the other. */
static int copy_tags(struct oci *oci, const json_t *annotations, struct reference *out,
		     struct keel_error *err)
{
	const char *name = json_text_at(annotations, "io.containerd.image.name");
	const char *tag = json_text_at(annotations, "org.opencontainers.image.ref.name");
	const char *colon = strrchr(name, ':');

	out->tags = arena_alloc(&oci->arena, 2 * sizeof(*out->tags));
	if (!out->tags)
		return FAIL_MEMORY(err);
	if (name[0])
		TRY(catalog_copy(oci, name, &out->tags[out->tag_count++], err));
	if (tag[0] && !is(tag, name) && !(colon && is(tag, colon + 1)))
		TRY(catalog_copy(oci, tag, &out->tags[out->tag_count++], err));
	return KEEL_OK;
}

static int copy_descriptor(struct oci *oci, const json_t *item, struct descriptor *out,
			   struct keel_error *err)
{
	const json_t *annotations = json_object_get(item, "annotations");
	const char *media_type = json_text_at(item, "mediaType");

	TRY(copy_blob(oci, item, &out->blob, err));
	TRY(catalog_copy_platform(oci, json_object_get(item, "platform"), &out->platform, err));
	out->content = content_of(media_type);
	if (is(out->platform, "unknown/unknown") ||
	    is(json_text_at(annotations, "vnd.docker.reference.type"), "attestation-manifest"))
		out->content = CONTENT_OTHER;
	out->reference.digest = out->blob.digest;
	out->reference.has_platform = out->platform[0];
	return copy_tags(oci, annotations, &out->reference, err);
}

static int copy_index(struct oci *oci, const json_t *index, struct descriptors *out,
		      struct keel_error *err)
{
	const json_t *items = json_object_get(index, "manifests");
	const size_t count = json_array_size(items);

	if (!(json_is_object(index) || json_is_null(index)) || !json_is_list(items))
		return FAIL(err, KEEL_ECORRUPT, "it has no list of manifests");
	oci->descriptor_count += count;
	TRY(catalog_check_limits(oci, err));
	out->at = arena_alloc(&oci->arena, count * sizeof(*out->at));
	if (!out->at)
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < count; i++)
		TRY(copy_descriptor(oci, json_array_get(items, i), &out->at[i], err));
	out->count = count;
	return KEEL_OK;
}

static bool is_tar_type(const char *media_type)
{
	return !media_type[0] || strstr(media_type, ".tar") || strstr(media_type, "/tar") ||
	       strstr(media_type, "/x-tar");
}

/* Signatures, SBOMs and charts have manifests too. Returns the type of such a one, or "". */
static const char *artifact_type_of(const json_t *manifest)
{
	const char *config_type = json_text_at(json_object_get(manifest, "config"), "mediaType");
	const json_t *layers = json_object_get(manifest, "layers");
	const char *layer_type = "";

	if (config_type[0] && !is(config_type, "application/vnd.oci.image.config.v1+json") &&
	    !is(config_type, "application/vnd.docker.container.image.v1+json"))
		return config_type;
	for (size_t i = 0; i < json_array_size(layers); i++) {
		layer_type = json_text_at(json_array_get(layers, i), "mediaType");
		if (is_tar_type(layer_type))
			return "";
	}
	return layer_type;
}

static int copy_layer(struct oci *oci, const json_t *item, struct layer *out,
		      struct keel_error *err)
{
	const char *type = json_text_at(item, "mediaType");

	TRY(copy_blob(oci, item, &out->blob, err));
	TRY(check_blob(&out->blob, err));
	if (strstr(type, "+encrypted"))
		return FAIL(err, KEEL_EFORMAT, "layer %s is encrypted", out->blob.digest);
	if (!is_tar_type(type))
		return FAIL(err, KEEL_EFORMAT, "layer %s has the unsupported type '%s'",
			    out->blob.digest, type);
	out->is_foreign = strstr(type, ".nondistributable.") || strstr(type, ".foreign.") ||
			  json_array_size(json_object_get(item, "urls"));
	return catalog_copy(oci, type, &out->media_type, err);
}

/* What a descriptor leads to. */
struct target {
	enum content content;
	struct descriptors children; /* of an index */
	struct blob config; /* of a manifest */
};

static int copy_manifest(struct oci *oci, const json_t *manifest, struct container *image,
			 struct target *out, struct keel_error *err)
{
	const json_t *config = json_object_get(manifest, "config");
	const json_t *layers = json_object_get(manifest, "layers");
	const char *artifact_type = artifact_type_of(manifest);

	if (artifact_type[0]) {
		out->content = CONTENT_OTHER;
		return catalog_copy(oci, artifact_type, &oci->artifact_type, err);
	}
	if (!json_is_object(config))
		return FAIL(err, KEEL_ECORRUPT, "it names no config");
	TRY(copy_blob(oci, config, &out->config, err));
	TRY(check_blob(&out->config, err));
	TRY(container_make_layers(oci, image, layers, err));
	for (size_t i = 0; i < image->layer_count; i++)
		TRY(copy_layer(oci, json_array_get(layers, i), &image->layers[i], err));
	return KEEL_OK;
}

/* A document that could pass for both an index and a manifest means two things to two programs. */
static int settle_content(const json_t *document, enum content *content, struct keel_error *err)
{
	const bool is_index = json_object_get(document, "manifests");
	const enum content found = is_index ? CONTENT_INDEX : CONTENT_MANIFEST;

	if (json_object_get(document, "fsLayers") || *content == CONTENT_SCHEMA_1)
		return FAIL(err, KEEL_EFORMAT, "Docker's schema 1 is not supported");
	if ((is_index && json_object_get(document, "layers")) ||
	    (*content != CONTENT_UNSTATED && *content != found))
		return FAIL(err, KEEL_ECORRUPT, "it is not what its media type says");
	*content = found;
	return KEEL_OK;
}

static int read_target(struct oci *oci, const struct blob *blob, struct container *image,
		       struct target *out, struct keel_error *err)
{
	CLEANUP(json_drop) json_t *document = NULL;
	int rc = catalog_read_json(oci, blob, &document, err);

	image->is_absent = rc == KEEL_ENOENT;
	TRY(blob_required(rc, err));
	TRY(settle_content(document, &out->content, err));
	if (out->content == CONTENT_INDEX)
		return copy_index(oci, document, &out->children, err);
	return copy_manifest(oci, document, image, out, err);
}

/* Read an index as far as its descriptors, or an image with its config. */
static int follow(struct oci *oci, const struct blob *blob, struct container *image,
		  struct target *out, struct keel_error *err)
{
	int rc;

	TRY(check_blob(blob, err));
	image->digest = blob->digest;
	rc = read_target(oci, blob, image, out, err);
	TRY(blob_error(out->content == CONTENT_INDEX ? "index" : "manifest", blob, rc, err));
	if (out->content != CONTENT_MANIFEST)
		return KEEL_OK;
	TRY(container_read_config(oci, image, &out->config, err));
	if (is(image->platform, "unknown/unknown"))
		out->content = CONTENT_OTHER;
	return KEEL_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_INDEX_DEPTH bounds it. */
static int add_images(struct oci *oci, const struct reference *reference,
		      const struct descriptor *descriptor, unsigned depth, struct keel_error *err)
{
	struct container image = container_of_reference(reference);
	struct target target = { .content = descriptor->content };
	struct keel_error cause;
	int rc;

	if (target.content == CONTENT_OTHER)
		return KEEL_OK;
	image.platform = descriptor->platform;
	rc = follow(oci, &descriptor->blob, &image, &target, &cause);
	if (rc == KEEL_OK && target.content == CONTENT_INDEX && depth == MAX_INDEX_DEPTH)
		rc = FAIL(&cause, KEEL_ELIMIT, "indexes are nested more than %d deep",
			  MAX_INDEX_DEPTH);
	if (rc < 0 || target.content == CONTENT_MANIFEST)
		return catalog_add(oci, &image, rc, &cause, err);
	for (size_t i = 0; i < target.children.count; i++)
		TRY(add_images(oci, reference, &target.children.at[i], depth + 1, err));
	return KEEL_OK;
}

/* `*is_found` if there is an "oci-layout" that says what it should. */
static int read_marker(struct oci *oci, bool *is_found, struct keel_error *err)
{
	CLEANUP(json_drop) json_t *marker = NULL;
	const struct blob blob = blob_at("oci-layout");
	const int rc = catalog_read_json(oci, &blob, &marker, err);
	const char *version = json_text_at(marker, "imageLayoutVersion");

	if (rc < 0 && !blob_is_at_fault(rc))
		return rc;
	*is_found = version[0];
	if (*is_found && !span_starts_with(span_str(version), "1."))
		return FAIL(err, KEEL_EFORMAT, "unsupported version '%s' of OCI layout", version);
	return KEEL_OK;
}

/* Without its marker, a layout is known by an index that names a blob which is there. */
static bool names_a_blob(struct oci *oci, const json_t *index)
{
	const json_t *items = json_object_get(index, "manifests");

	for (size_t i = 0; i < MIN(json_array_size(items), MAX_DESCRIPTORS); i++) {
		CLEANUP(stream_drop) struct stream *stream = NULL;
		struct blob blob = { .digest = json_text_at(json_array_get(items, i), "digest") };

		if (digest_check(blob.digest, NULL) == KEEL_OK &&
		    blob_open(oci->files, &blob, &stream, &blob.size_bytes, NULL) != KEEL_ENOENT)
			return true;
	}
	return false;
}

static int read_top_index(struct oci *oci, bool *is_found, struct descriptors *out,
			  struct keel_error *err)
{
	CLEANUP(json_drop) json_t *index = NULL;
	const struct blob blob = blob_at("index.json");
	int rc = catalog_read_json(oci, &blob, &index, err);

	if (rc < 0 && !blob_is_at_fault(rc))
		return rc;
	*is_found = *is_found || names_a_blob(oci, index);
	if (!*is_found)
		return KEEL_OK;
	rc = rc < 0 ? blob_required(rc, err) : copy_index(oci, index, out, err);
	return blob_error("the OCI layout's", &blob, rc, err);
}

int image_layout_read(struct oci *oci, bool *is_found, struct keel_error *err)
{
	struct descriptors top = { 0 };

	TRY(read_marker(oci, is_found, err));
	TRY(read_top_index(oci, is_found, &top, err));
	for (size_t i = 0; i < top.count; i++)
		TRY(add_images(oci, &top.at[i].reference, &top.at[i], 0, err));
	return KEEL_OK;
}
