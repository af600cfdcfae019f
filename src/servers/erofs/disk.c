/*
 * disk.c - reads any byte range of the image from the block device, checking its bounds (EROFS-1).
 *
 * Metadata is read in small pieces and many times over, so it comes through a cache of pages. Data
 * is read once and mostly in order, so it comes through one buffer that reads ahead.
 */
#include "block/byte_io.h"
#include "servers/erofs/volume.h"

#define PAGE_BYTES ((size_t)4 << 10)
#define MIN_AHEAD_BYTES ((size_t)16 << 10)
#define MAX_AHEAD_BYTES ((size_t)128 << 10)

int erofs_check_range(const struct erofs_volume *vol, const char *what, uint64_t at, uint64_t bytes,
		      struct keel_error *err)
{
	if (at > vol->super.size_bytes || bytes > vol->super.size_bytes - at)
		return EROFS_DAMAGED(err, "the %s at byte %ju goes past the end of the image", what,
				     (uintmax_t)at);
	return KEEL_OK;
}

static int load_page(struct erofs_volume *vol, uint64_t at, const uint8_t **out,
		     struct keel_error *err)
{
	struct lru_slot *slot = lru_get(&vol->metadata, (struct lru_key){ .at = at }, PAGE_BYTES);

	if (!slot)
		return FAIL_MEMORY(err);
	if (!slot->filled)
		TRY(block_read_bytes(vol->device, at, slot->data, PAGE_BYTES, err));
	slot->filled = true;
	*out = slot->data;
	return KEEL_OK;
}

int erofs_metadata_read(struct erofs_volume *vol, const char *what, uint64_t at, void *to,
			size_t bytes, struct keel_error *err)
{
	TRY(erofs_check_range(vol, what, at, bytes, err));
	for (size_t done = 0; done < bytes;) {
		size_t skip = (size_t)((at + done) % PAGE_BYTES);
		size_t step = MIN(bytes - done, PAGE_BYTES - skip);
		const uint8_t *page;

		TRY(load_page(vol, at + done - skip, &page, err));
		mem_copy((uint8_t *)to + done, page + skip, step);
		done += step;
	}
	return KEEL_OK;
}

static bool input_holds(const struct erofs_volume *vol, uint64_t at, size_t bytes)
{
	return at >= vol->input_at && at + bytes <= vol->input_at + vol->input.len;
}

/* It doubles for as long as each read continues the one before. */
static size_t ahead_bytes(const struct erofs_volume *vol, uint64_t at)
{
	bool continues = at >= vol->input_at && at - vol->input_at <= vol->input.len + PAGE_BYTES;

	return continues ? MIN(2 * vol->input.len, MAX_AHEAD_BYTES) : MIN_AHEAD_BYTES;
}

static int input_fill(struct erofs_volume *vol, uint64_t at, size_t bytes, struct keel_error *err)
{
	size_t ahead = ahead_bytes(vol, at), unit = vol->device->block_bytes;
	uint64_t end_at = erofs_align(MIN(at + MAX(bytes, ahead), vol->super.size_bytes), unit);
	int rc;

	vol->input_at = at - at % unit;
	buf_reset(&vol->input);
	if (!buf_extend(&vol->input, (size_t)(end_at - vol->input_at)))
		return FAIL_MEMORY(err);
	rc = block_read_bytes(vol->device, vol->input_at, vol->input.ptr, vol->input.len, err);
	if (rc < 0)
		buf_reset(&vol->input);
	return rc;
}

int erofs_data_view(struct erofs_volume *vol, const char *what, uint64_t at, size_t bytes,
		    struct span *out, struct keel_error *err)
{
	TRY(erofs_check_range(vol, what, at, bytes, err));
	if (!input_holds(vol, at, bytes))
		TRY(input_fill(vol, at, bytes, err));
	*out = span_of(vol->input.ptr + (at - vol->input_at), bytes);
	return KEEL_OK;
}

int erofs_data_read(struct erofs_volume *vol, uint64_t at, void *to, size_t bytes,
		    struct keel_error *err)
{
	struct span data;

	TRY(erofs_check_range(vol, "data", at, bytes, err));
	if (bytes >= MIN_AHEAD_BYTES && !input_holds(vol, at, bytes))
		return block_read_bytes(vol->device, at, to, bytes, err);
	TRY(erofs_data_view(vol, "data", at, bytes, &data, err));
	mem_copy(to, data.ptr, bytes);
	return KEEL_OK;
}
