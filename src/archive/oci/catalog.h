/*
 * catalog.h - struct oci: the images that a layout lists, whichever format lists them.
 *
 * An image whose manifests are damaged or unsupported stays in the catalog, with its problem. That
 * becomes an error when the image is chosen, so it does not make the other images unreadable.
 *
 * No string here is NULL, and one that is unknown is empty.
 */
#ifndef ARCHIVE_OCI_CATALOG_H
#define ARCHIVE_OCI_CATALOG_H

#include "archive/oci/blob.h"
#include "base/arena.h"
#include "base/vec.h"

enum {
	MAX_LAYERS = 512, /* of one image */
	MAX_DESCRIPTORS = 16384, /* in all indexes; one that is reached twice counts twice */
	MAX_PARSED_BYTES = 64 << 20, /* of all JSON */
	MAX_CATALOG_BYTES = 16 << 20,
};

struct layer {
	struct blob blob;
	const char *diff_id, *media_type;
	bool is_foreign; /* the image says that it may be left out */
};

/* What a tag names: one image, or an index with an image for each platform. */
struct reference {
	const char **tags;
	size_t tag_count;
	const char *digest;
	bool has_platform; /* it is for one platform, and others may have the same tag */
};

/* An image that several references lead to is in the catalog once for each. */
struct container {
	const struct reference *reference;
	const char *id, *digest; /* the digests of its config and its manifest */
	const char *platform;
	struct layer *layers;
	size_t layer_count;

	int status; /* if not KEEL_OK, `problem` is the message */
	const char *problem;
	bool is_absent; /* the layout leaves its manifest out, as it may */

	/* Of those with the same ID and platform, the first links to the others. */
	bool is_repeat;
	struct container *next_repeat;
};

struct oci {
	struct layout_files *files;
	struct arena arena;
	VEC(struct container) images;
	const struct container *chosen;
	bool is_docker;
	const char *artifact_type; /* of something that was passed over as no image */
	uint64_t descriptor_count, parsed_bytes;
};

static inline struct container container_of_reference(const struct reference *reference)
{
	return (struct container){ reference, .id = "", .digest = "", .platform = "",
				   .problem = "" };
}

/* Set `*out` to a copy of `text` that lasts as long as the catalog. */
MUST_CHECK int catalog_copy(struct oci *oci, const char *text, const char **out,
			    struct keel_error *err);

/* KEEL_ELIMIT once any total is past its limit. */
MUST_CHECK int catalog_check_limits(const struct oci *oci, struct keel_error *err);

/*
 * Add an image, whose reading ended with `rc` and `cause`. A failure that is not the image's own,
 * such as an I/O error, is returned.
 */
MUST_CHECK int catalog_add(struct oci *oci, struct container *image, int rc,
			   const struct keel_error *cause, struct keel_error *err);

/* blob_read_json(), counted towards MAX_PARSED_BYTES. */
MUST_CHECK int catalog_read_json(struct oci *oci, const struct blob *blob, json_t **out,
				 struct keel_error *err);

/* Copy the "OS/ARCH[/VARIANT]" that a config, or a descriptor's "platform", states. */
MUST_CHECK int catalog_copy_platform(struct oci *oci, const json_t *object, const char **out,
				     struct keel_error *err);

/* Allocate as many layers as the array `layers` has. It may be null or missing. */
MUST_CHECK int container_make_layers(struct oci *oci, struct container *image, const json_t *layers,
				     struct keel_error *err);

/* Give `image` its ID, the diff_ids of its layers, and its platform unless it has one. */
MUST_CHECK int container_read_config(struct oci *oci, struct container *image,
				     const struct blob *config, struct keel_error *err);

/* After the last image: set `is_repeat` and `next_repeat`. */
MUST_CHECK int catalog_link_repeats(struct oci *oci, struct keel_error *err);

#endif
