/* chain.h - the clusters of a file or a directory, held as extents so that seeking is cheap. */
#ifndef SERVERS_FAT_CHAIN_H
#define SERVERS_FAT_CHAIN_H

#include "servers/fat/volume.h"

struct extent {
	uint32_t index; /* of its first cluster within the chain */
	struct run run;
};

/* All zeros is an empty chain. */
struct chain {
	VEC(struct extent) extents;
	uint32_t length; /* in clusters */
	bool is_unlinked; /* the FAT shows its clusters as free (FAT-5) */
};

/* Bytes that lie together on the disk. */
struct piece {
	uint64_t at, bytes;
	bool is_fresh;
};

/* Follow the FAT from `first`, for at most `max_length` clusters. A failure leaves `out` empty. */
MUST_CHECK int fat_chain_load(struct volume *vol, uint32_t first, uint32_t max_length,
			      struct chain *out);
void fat_chain_free(struct volume *vol, struct chain *chain);

static inline uint32_t chain_first(const struct chain *chain)
{
	return chain->length ? chain->extents.at[0].run.first : 0;
}

static inline uint64_t chain_bytes(const struct volume *vol, const struct chain *chain)
{
	return (uint64_t)chain->length * vol->layout.cluster_bytes;
}

/* The first piece of the range from `offset` to `end`, which is in the chain and not empty. */
struct piece fat_chain_piece(const struct volume *vol, const struct chain *chain, uint64_t offset,
			     uint64_t end);

/* Allocate or free clusters at the end. New ones hold whatever they did. */
MUST_CHECK int fat_chain_resize(struct volume *vol, struct chain *chain, uint32_t length);

/* Free the clusters in the FAT, but keep them. */
MUST_CHECK int fat_chain_unlink(struct volume *vol, struct chain *chain);

#endif
