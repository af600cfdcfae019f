/* listing.c - oci_encode_images(): the catalog, in the format of linux/image/container_list.h. */
#include <string.h>

#include "archive/oci/catalog.h"
#include "archive/oci/tag.h"
#include "linux/sys/runtime.h"

enum { MAX_LIST_BYTES = (256 << 10) - 6 /* for the two counts */, MAX_LISTED_TAGS = 256 };

static void put_text(struct buf *out, const char *text)
{
	buf_u16(out, (uint16_t)strlen(text));
	buf_put(out, span_str(text));
}

/* One image, with what its repeats add to it. */
struct listed_image {
	const struct container *image;
	bool is_chosen;
	const char *tags[MAX_LISTED_TAGS];
	size_t tag_count;
};

/* Docker writes "app:v2" in one format, and "docker.io/library/app:v2" in the other. */
static void add_tag(struct listed_image *listed, const char *tag)
{
	for (size_t i = 0; i < listed->tag_count; i++) {
		if (strcmp(tag, listed->tags[i]) == 0 || tag_fit(tag, listed->tags[i]) == TAG_SAME)
			return;
	}
	listed->tags[listed->tag_count++] = tag;
}

static void gather(const struct oci *oci, const struct container *image, struct listed_image *out)
{
	size_t tries = MAX_LISTED_TAGS;

	*out = (struct listed_image){ .image = image };
	for (; image; image = image->next_repeat) {
		if (image == oci->chosen) {
			out->image = image;
			out->is_chosen = true;
		}
		for (size_t i = 0; i < image->reference->tag_count && tries; i++, tries--)
			add_tag(out, image->reference->tags[i]);
	}
}

static void put_image(const struct listed_image *listed, struct buf *out)
{
	const struct container *image = listed->image;

	buf_u8(out, listed->is_chosen);
	put_text(out, image->id);
	put_text(out, image->digest);
	put_text(out, image->platform);
	put_text(out, image->problem);
	buf_u16(out, (uint16_t)listed->tag_count);
	for (size_t i = 0; i < listed->tag_count; i++)
		put_text(out, listed->tags[i]);
	buf_u16(out, (uint16_t)image->layer_count);
	for (size_t i = 0; i < image->layer_count; i++) {
		put_text(out, image->layers[i].blob.digest);
		put_text(out, image->layers[i].diff_id);
		put_text(out, image->layers[i].media_type);
		buf_u64(out, image->layers[i].blob.size_bytes);
	}
}

static bool leads_to_chosen(const struct oci *oci, const struct container *image)
{
	while (image && image != oci->chosen)
		image = image->next_repeat;
	return image;
}

/* Append an image and return true, unless that would take `out` past `limit` bytes. */
static bool try_image(const struct oci *oci, const struct container *image, size_t limit,
		      struct buf *out)
{
	const size_t start = out->len;
	struct listed_image listed;

	gather(oci, image, &listed);
	put_image(&listed, out);
	if (!out->failed && out->len <= limit)
		return true;
	out->len = start;
	return false;
}

void oci_encode_images(const struct oci *oci, struct buf *out)
{
	CLEANUP(buf_free) struct buf images = buf_on(HOST_HEAP);
	size_t count = 0, omitted = 0;

	/* The chosen image has half of the room to itself, so that it is listed among any number.
	 */
	for (size_t i = 0; i < oci->images.count; i++) {
		const struct container *image = &oci->images.at[i];
		bool is_listed;

		if (image->is_repeat)
			continue;
		if (leads_to_chosen(oci, image))
			is_listed = try_image(oci, image, MAX_LIST_BYTES, &images);
		else
			is_listed = !omitted && try_image(oci, image, MAX_LIST_BYTES / 2, &images);
		count += is_listed;
		omitted += !is_listed;
	}
	buf_u32(out, (uint32_t)omitted);
	buf_u16(out, (uint16_t)count);
	buf_put(out, buf_span(&images));
}
