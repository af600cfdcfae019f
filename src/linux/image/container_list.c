/* container_list.c - decodes and checks keel-archive's list of container images. */
#include "linux/image/container_list.h"

#include "linux/sys/runtime.h"

/* The least that each takes in a reply. */
enum { TEXT_BYTES = 2, LAYER_BYTES = 3 * TEXT_BYTES + 8, IMAGE_BYTES = 1 + 4 * TEXT_BYTES + 2 + 2 };

static bool decode_text(struct cursor *in, struct arena *arena, const char **out)
{
	struct span text = cursor_span(in, cursor_u16(in));

	*out = arena_copy(arena, text);
	return *out && !in->overrun && span_find(text, '\0') == text.len;
}

/* Read a count, and allocate that many items. NULL if the reply is too short to hold them. */
static void *decode_array(struct cursor *in, struct arena *arena, size_t encoded_bytes,
			  size_t item_bytes, size_t *count)
{
	*count = cursor_u16(in);
	if (in->overrun || *count > in->rest.len / encoded_bytes)
		return NULL;
	return arena_alloc(arena, MAX(*count, 1) * item_bytes);
}

static bool decode_tags(struct cursor *in, struct arena *arena, struct keel_container_image *image)
{
	const char **tags = decode_array(in, arena, TEXT_BYTES, sizeof(*tags), &image->tag_count);

	image->tags = tags;
	for (size_t i = 0; tags && i < image->tag_count; i++) {
		if (!decode_text(in, arena, &tags[i]))
			return false;
	}
	return tags != NULL;
}

static bool decode_layers(struct cursor *in, struct arena *arena,
			  struct keel_container_image *image)
{
	struct keel_container_layer *layers =
		decode_array(in, arena, LAYER_BYTES, sizeof(*layers), &image->layer_count);

	image->layers = layers;
	for (size_t i = 0; layers && i < image->layer_count; i++) {
		if (!decode_text(in, arena, &layers[i].digest) ||
		    !decode_text(in, arena, &layers[i].diff_id) ||
		    !decode_text(in, arena, &layers[i].media_type))
			return false;
		layers[i].size_bytes = cursor_u64(in);
	}
	return layers && !in->overrun;
}

static bool decode_image(struct cursor *in, struct arena *arena, struct keel_container_image *out)
{
	out->chosen = cursor_u8(in) != 0;
	return decode_text(in, arena, &out->id) && decode_text(in, arena, &out->digest) &&
	       decode_text(in, arena, &out->platform) && decode_text(in, arena, &out->problem) &&
	       decode_tags(in, arena, out) && decode_layers(in, arena, out);
}

bool container_list_decode(struct cursor *in, struct container_list *out)
{
	struct keel_container_image *images;
	bool is_valid;

	out->arena = arena_on(HOST_HEAP);
	out->omitted_count = cursor_u32(in);
	images = decode_array(in, &out->arena, IMAGE_BYTES, sizeof(*images), &out->count);
	out->images = images;
	is_valid = images != NULL;
	for (size_t i = 0; is_valid && i < out->count; i++)
		is_valid = decode_image(in, &out->arena, &images[i]);
	if (!is_valid)
		container_list_free(out);
	return is_valid;
}

void container_list_free(struct container_list *list)
{
	arena_free(&list->arena);
	*list = (struct container_list){ 0 };
}
