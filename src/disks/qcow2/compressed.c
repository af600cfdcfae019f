/*
 * compressed.c - decompresses clusters with libdeflate or libzstd, and caches those that are read
 * in parts.
 *
 * A whole cluster goes straight to the caller's buffer, which another process may share. Both
 * decoders read their output only to copy it and to sum it, so that is safe. keel never writes a
 * compressed cluster, so a place in the file stands for the same data as long as a table has it.
 */
#define ZSTD_STATIC_LINKING_ONLY /* for a decoder in our own memory */

#include <libdeflate.h>
#include <zstd.h>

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
	struct libdeflate_decompressor *deflate;
	void *zstd_memory;
	ZSTD_DCtx *zstd;
	uint64_t clock;
	struct cached_cluster cache[MAX_CACHED_CLUSTERS];
	uint8_t input[]; /* two clusters, the most that an entry can describe */
};

/* What QEMU calls zlib is raw deflate. Other clusters' bytes may follow the stream. */
static int unpack_deflate(struct qcow2 *image, struct span in, uint8_t *to)
{
	struct decompressor *state = image->decompressor;

	if (!state->deflate)
		state->deflate = libdeflate_alloc_decompressor();
	if (!state->deflate)
		return KEEL_ENOMEM;
	if (libdeflate_deflate_decompress(state->deflate, in.ptr, in.len, to, image->cluster_bytes,
					  NULL))
		return KEEL_ECORRUPT;
	return KEEL_OK;
}

/* A cluster may be several frames. Unpacking each in one call needs no window. */
static int unpack_zstd(struct qcow2 *image, struct span in, uint8_t *to)
{
	struct decompressor *state = image->decompressor;

	if (!state->zstd_memory) {
		state->zstd_memory = heap_alloc(image->heap, ZSTD_estimateDCtxSize());
		if (!state->zstd_memory)
			return KEEL_ENOMEM;
		state->zstd = ZSTD_initStaticDCtx(state->zstd_memory, ZSTD_estimateDCtxSize());
		ASSERT(state->zstd);
	}
	for (size_t done = 0, got; done < image->cluster_bytes; done += got) {
		size_t frame_bytes = ZSTD_findFrameCompressedSize(in.ptr, in.len);
		struct span frame;

		if (ZSTD_isError(frame_bytes) || !span_take(&in, frame_bytes, &frame))
			return KEEL_ECORRUPT;
		got = ZSTD_decompressDCtx(state->zstd, to + done, image->cluster_bytes - done,
					  frame.ptr, frame.len);
		if (ZSTD_isError(got))
			return KEEL_ECORRUPT;
	}
	return KEEL_OK;
}

static int unpack(struct qcow2 *image, const struct mapping *mapping, uint8_t *to,
		  struct keel_error *err)
{
	uint64_t left = image->file->size_bytes - mapping->at;
	uint8_t *input = image->decompressor->input;
	struct span in = span_of(input, (size_t)MIN(mapping->compressed_bytes, left));
	int rc;

	TRY(block_read_bytes(image->file, mapping->at, input, in.len, err));
	rc = image->header.is_zstd ? unpack_zstd(image, in, to) : unpack_deflate(image, in, to);
	if (rc == KEEL_ECORRUPT)
		return FAIL(err, rc, "%s qcow2 image: the cluster at byte %ju does not decompress",
			    in.len < mapping->compressed_bytes ? "truncated" : "damaged",
			    (uintmax_t)mapping->at);
	return rc < 0 ? FAIL_MEMORY(err) : KEEL_OK;
}

static bool holds(const struct cached_cluster *slot, const struct mapping *mapping)
{
	return slot->source.at == mapping->at &&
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
	image->decompressor = heap_alloc(image->heap, sizeof(struct decompressor) +
							      (size_t)2 * image->cluster_bytes);
	if (!image->decompressor)
		return FAIL_MEMORY(err);
	*image->decompressor = (struct decompressor){ 0 };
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

void qcow2_free_decompressor(struct qcow2 *image)
{
	struct decompressor *state = image->decompressor;

	if (!state)
		return;
	for (size_t i = 0; i < MAX_CACHED_CLUSTERS; i++)
		heap_free(image->heap, state->cache[i].data);
	libdeflate_free_decompressor(state->deflate);
	heap_free(image->heap, state->zstd_memory);
	heap_free(image->heap, state);
}
