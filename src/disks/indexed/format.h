/* format.h - what xz.c and zstd.c each give to indexed.c: a reader of the index, and a decoder. */
#ifndef DISKS_INDEXED_FORMAT_H
#define DISKS_INDEXED_FORMAT_H

#include "base/vec.h"
#include "disks/indexed/indexed.h"

/* A part of the file that can be decompressed by itself. zstd calls it a frame. */
struct indexed_block {
	uint64_t stored_at, stored_bytes; /* in the file */
	uint32_t bytes; /* once it is decompressed; never 0 */
	uint32_t check; /* for xz, the type of its checksum; for zstd, the checksum */
};

struct block_index {
	VEC(struct indexed_block) blocks; /* in the order of the file */
	bool has_checksums; /* only zstd's index may */
};

/* A decoder's input and output. It advances `in` and `out_bytes`. */
struct decoding {
	struct span in;
	bool is_last_input; /* the block has nothing after `in` */
	uint8_t *out;
	size_t out_bytes, out_room;
	bool has_ended; /* the block has, with the right checksum */
};

struct indexed_format {
	const char *name;
	/*
	 * Fill the empty `index`. KEEL_EFORMAT if the file has another format or no index, and
	 * KEEL_ELIMIT if the index is past a limit: it may still be read as a stream.
	 */
	int (*read_index)(const struct heap *heap, struct block_device *file,
			  struct block_index *index, struct keel_error *err);

	size_t decoder_bytes; /* the caller allocates a decoder, and zeroes it */
	/* Prepare for a block, and consume its header from `in`, which has all of that. */
	int (*begin)(void *decoder, const struct heap *heap, const struct block_index *index,
		     const struct indexed_block *block, struct span *in, struct keel_error *err);
	/* A call that consumes nothing and gives nothing means that the block is cut short. */
	int (*decode)(void *decoder, struct decoding *step, struct keel_error *err);
	/* Free what the decoder points to. */
	void (*release)(void *decoder);
};

extern const struct indexed_format indexed_xz, indexed_zstd;

static inline int block_index_add(struct block_index *index, const struct heap *heap,
				  struct indexed_block block, struct keel_error *err)
{
	if (index->blocks.count == INDEXED_MAX_BLOCKS)
		return FAIL_PLAIN(err, KEEL_ELIMIT);
	return VEC_PUSH(heap, &index->blocks, block) ? KEEL_OK : FAIL_MEMORY(err);
}

#endif
