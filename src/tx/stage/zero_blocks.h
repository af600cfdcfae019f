/* zero_blocks.h - writes a file's data without those of the store's blocks that are all zeros. */
#ifndef TX_STAGE_ZERO_BLOCKS_H
#define TX_STAGE_ZERO_BLOCKS_H

#include <keel/tx.h>

#include "tx/store.h"

/* The `block_bytes` for the others: a power of two, up to 1 MiB. */
uint32_t zero_blocks_size(const struct store_usage *usage);

/* Whether zero_blocks_write() would leave out any of `data`, at the start of a file. */
bool zero_blocks_found(uint32_t block_bytes, struct span data);

/* As keel_writer_write(), for a range that has not been written yet. */
MUST_CHECK int zero_blocks_write(struct keel_writer *writer, uint32_t block_bytes, uint64_t offset,
				 struct span data, struct keel_error *err);

#endif
