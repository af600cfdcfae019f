/*
 * compressed.c - decompresses clusters, and caches those that are read in parts.
 *
 * A whole cluster goes straight to the caller's buffer. Another process may share that, which is
 * safe with both codecs. keel never writes a compressed cluster, so a place in the file stands for
 * the same data as long as a table points to it.
 */
#include <zstd.h>

#include "block/decoder.h"
#include "disks/qcow2/image.h"

#define CACHE_BYTES (2U << 20)
#define MIN_CACHED_CLUSTERS 2U
#define MAX_CACHED_CLUSTERS 64U

struct cached_cluster {
	struct mapping source; /* all zeros if it holds nothing */
	uint64_t last_use;
	uint8_t *data;
};

struct decompressor {
	struct block_decoder *decoder;
	uint64_t clock;
	struct cached_cluster cache[MAX_CACHED_CLUSTERS];
	uint8_t input[]; /* two clusters, the most that an entry can describe */
};

/*
 * What QEMU calls zlib is raw deflate. Other clusters' bytes may follow the stream, and the stream
 * may go on past the end of the cluster, though QEMU's never do.
 */
static int unpack_deflate(struct qcow2 *image, struct span in, uint8_t *to)
{
	struct block_decoder *decoder = image->decompressor->decoder;
	size_t got;
	int rc = block_decode(decoder, BLOCK_DEFLATE, in, to, image->cluster_bytes, &got);

	if (rc == KEEL_ECORRUPT)
		return block_decode_prefix(decoder, BLOCK_DEFLATE, in, to, image->cluster_bytes);
	return rc == KEEL_OK && got != image->cluster_bytes ? KEEL_ECORRUPT : rc;
}

/* A cluster may be several frames, and other clusters may follow. `in` is cut before those. */
static int unpack_zstd(struct qcow2 *image, struct span *in, uint8_t *to)
{
	struct span rest = *in;

	for (size_t done = 0, got; done < image->cluster_bytes; done += got) {
		size_t frame_bytes = ZSTD_findFrameCompressedSize(rest.ptr, rest.len);
		struct span frame;

		if (ZSTD_isError(frame_bytes) || !span_take(&rest, frame_bytes, &frame))
			return KEEL_ECORRUPT;
		TRY(block_decode(image->decompressor->decoder, BLOCK_ZSTD, frame, to + done,
				 image->cluster_bytes - done, &got));
	}
	in->len -= rest.len;
	return KEEL_OK;
}

static int read_input(struct qcow2 *image, const struct mapping *mapping, struct span *out,
		      struct keel_error *err)
{
	uint64_t left = image->file->size_bytes - mapping->at;
	uint8_t *input = image->decompressor->input;

	*out = span_of(input, (size_t)MIN(mapping->compressed_bytes, left));
	return block_read_bytes(image->file, mapping->at, input, out->len, err);
}

static int unpack(struct qcow2 *image, const struct mapping *mapping, uint8_t *to,
		  struct keel_error *err)
{
	struct span in;
	int rc;

	TRY(read_input(image, mapping, &in, err));
	rc = image->header.is_zstd ? unpack_zstd(image, &in, to) : unpack_deflate(image, in, to);
	if (rc == KEEL_ECORRUPT)
		return FAIL(err, rc, "%s qcow2 image: the cluster at byte %ju does not decompress",
			    in.len < mapping->compressed_bytes ? "truncated" : "damaged",
			    (uintmax_t)mapping->at);
	return rc < 0 ? FAIL_MEMORY(err) : KEEL_OK;
}

static bool holds(const struct cached_cluster *slot, const struct mapping *mapping)
{
	return slot->data && slot->source.at == mapping->at &&
	       slot->source.compressed_bytes == mapping->compressed_bytes;
}

/* The slot that holds the cluster, or else the one that was used least recently. */
static struct cached_cluster *find_slot(const struct qcow2 *image, const struct mapping *mapping)
{
	size_t fitting = MAX(CACHE_BYTES / image->cluster_bytes, MIN_CACHED_CLUSTERS);
	size_t count = MIN(fitting, MAX_CACHED_CLUSTERS);
	struct cached_cluster *cache = image->decompressor->cache, *oldest = cache;

	for (struct cached_cluster *slot = cache; slot < cache + count; slot++) {
		if (holds(slot, mapping))
			return slot;
		if (slot->last_use < oldest->last_use)
			oldest = slot;
	}
	return oldest;
}

static int fill_slot(struct qcow2 *image, const struct mapping *mapping,
		     struct cached_cluster *slot, struct keel_error *err)
{
	slot->source = (struct mapping){ 0 };
	if (!slot->data)
		slot->data = heap_alloc(image->heap, image->cluster_bytes);
	if (!slot->data)
		return FAIL_MEMORY(err);
	TRY(unpack(image, mapping, slot->data, err));
	slot->source = *mapping;
	return KEEL_OK;
}

static int make_decompressor(struct qcow2 *image, struct keel_error *err)
{
	size_t input_bytes = (size_t)2 * image->cluster_bytes;
	struct decompressor *state = heap_alloc(image->heap, sizeof(*state) + input_bytes);
	struct block_decoder *decoder = state ? block_decoder_new(image->heap) : NULL;

	if (!decoder) {
		heap_free(image->heap, state);
		return FAIL_MEMORY(err);
	}
	*state = (struct decompressor){ .decoder = decoder };
	image->decompressor = state;
	return KEEL_OK;
}

int qcow2_read_compressed(struct qcow2 *image, const struct mapping *mapping, size_t skipped_bytes,
			  size_t bytes, uint8_t *to, struct keel_error *err)
{
	struct cached_cluster *slot;

	if (!image->decompressor)
		TRY(make_decompressor(image, err));
	slot = find_slot(image, mapping);
	if (!holds(slot, mapping)) {
		if (bytes == image->cluster_bytes)
			return unpack(image, mapping, to, err);
		TRY(fill_slot(image, mapping, slot, err));
	}
	slot->last_use = ++image->decompressor->clock;
	mem_copy(to, slot->data + skipped_bytes, bytes);
	return KEEL_OK;
}

int qcow2_measure_compressed(struct qcow2 *image, struct mapping *mapping, struct keel_error *err)
{
	struct span in;
	int rc;

	if (!image->decompressor)
		TRY(make_decompressor(image, err));
	TRY(read_input(image, mapping, &in, err));
	rc = image->header.is_zstd ? unpack_zstd(image, &in, image->scratch)
				   : block_measure_deflate(image->decompressor->decoder, &in,
							   image->scratch, image->cluster_bytes);
	if (rc == KEEL_OK)
		mapping->compressed_bytes = (uint32_t)in.len;
	return rc == KEEL_ENOMEM ? FAIL_MEMORY(err) : KEEL_OK;
}

void qcow2_free_decompressor(struct qcow2 *image)
{
	struct decompressor *state = image->decompressor;

	if (!state)
		return;
	for (size_t i = 0; i < MAX_CACHED_CLUSTERS; i++)
		heap_free(image->heap, state->cache[i].data);
	block_decoder_free(state->decoder);
	heap_free(image->heap, state);
}
