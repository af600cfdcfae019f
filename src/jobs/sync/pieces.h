/*
 * pieces.h - a file's data as a sequence of pieces, with its holes left out, whether it comes from
 * a stream or from a file of the transaction; and comparing such a sequence with a file.
 */
#ifndef JOBS_SYNC_PIECES_H
#define JOBS_SYNC_PIECES_H

#include <keel/tx.h>

#include "linux/image/unpack.h"

#define PIECE_BYTES ARCHIVE_SLOT_BYTES

struct pieces {
	/* Move `piece` on to the next, by ascending offset. It is empty at the end. */
	int (*next)(struct pieces *pieces, struct keel_error *err);
	struct unpacked_piece piece;
};

/* A large file that a worker is being handed. */
struct stream_pieces {
	struct pieces pieces;
	struct unpack_worker *worker;
};

struct stream_pieces stream_pieces_on(struct unpack_worker *worker);

/* A range of a file. KEEL_ECONFLICT if the file turns out to be shorter. */
struct file_pieces {
	struct pieces pieces;
	struct keel_reader *reader;
	uint8_t *buffer; /* of PIECE_BYTES */
	uint64_t offset, data_end, end;
};

struct file_pieces file_pieces_on(struct keel_reader *reader, uint64_t start, uint64_t end,
				  uint8_t *buffer);

/*
 * Compare a file of `size_bytes` with `other`, in which a hole is equal to zeros. `*equal_bytes` is
 * `size_bytes` if they are equal. Otherwise it is the length of a start that they have in common,
 * and `pieces->piece` is the first piece after that. `buffer` has PIECE_BYTES.
 */
MUST_CHECK int pieces_compare(struct pieces *pieces, uint64_t size_bytes, struct keel_reader *other,
			      uint8_t *buffer, uint64_t *equal_bytes, struct keel_error *err);

#endif
