/* pieces.c - the two kinds of sequence of pieces, and the comparison of one with a file. */
#include "jobs/sync/pieces.h"

#include <string.h>

static int next_of_stream(struct pieces *pieces, struct keel_error *err)
{
	return unpack_next_piece(CONTAINER_OF(pieces, struct stream_pieces, pieces)->worker,
				 &pieces->piece, err);
}

struct stream_pieces stream_pieces_on(struct unpack_worker *worker)
{
	return (struct stream_pieces){ { .next = next_of_stream }, worker };
}

/* Afterwards `offset` is at data, or at `end`. */
static int skip_hole(struct file_pieces *file, struct keel_error *err)
{
	uint64_t start, end;

	TRY(keel_reader_next_data(file->reader, file->offset, &start, &end, err));
	file->offset = start < end ? MIN(start, file->end) : file->end;
	file->data_end = MAX(MIN(end, file->end), file->offset);
	return KEEL_OK;
}

static int next_of_file(struct pieces *pieces, struct keel_error *err)
{
	struct file_pieces *file = CONTAINER_OF(pieces, struct file_pieces, pieces);
	size_t bytes, got = 0;

	if (file->offset == file->data_end && file->offset < file->end)
		TRY(skip_hole(file, err));
	bytes = (size_t)MIN(file->data_end - file->offset, PIECE_BYTES);
	if (bytes)
		TRY(keel_reader_read(file->reader, file->offset, file->buffer, bytes, &got, err));
	pieces->piece = (struct unpacked_piece){ file->offset, span_of(file->buffer, got) };
	file->offset += got;
	return got == bytes ? KEEL_OK
			    : FAIL(err, KEEL_ECONFLICT, "changed while it was being read");
}

struct file_pieces file_pieces_on(struct keel_reader *reader, uint64_t start, uint64_t end,
				  uint8_t *buffer)
{
	return (struct file_pieces){ { .next = next_of_file }, reader, buffer, start, start, end };
}

static int is_zeros(struct file_pieces range, bool *out, struct keel_error *err)
{
	const struct span *data = &range.pieces.piece.data;

	do {
		TRY(next_of_file(&range.pieces, err));
		*out = !data->len ||
		       (!data->ptr[0] && memcmp(data->ptr, data->ptr + 1, data->len - 1) == 0);
	} while (*out && data->len);
	return KEEL_OK;
}

int pieces_compare(struct pieces *pieces, uint64_t size_bytes, struct keel_reader *other,
		   uint8_t *buffer, uint64_t *equal_bytes, struct keel_error *err)
{
	const struct unpacked_piece *piece = &pieces->piece;

	for (*equal_bytes = 0;; *equal_bytes = piece->offset + piece->data.len) {
		bool hole_matches;
		size_t got;

		TRY(pieces->next(pieces, err));
		TRY(is_zeros(file_pieces_on(other, *equal_bytes,
					    piece->data.len ? piece->offset : size_bytes, buffer),
			     &hole_matches, err));
		if (hole_matches && !piece->data.len)
			*equal_bytes = size_bytes;
		if (!hole_matches || !piece->data.len)
			return KEEL_OK;
		TRY(keel_reader_read(other, piece->offset, buffer, piece->data.len, &got, err));
		if (!span_equal(piece->data, span_of(buffer, got)))
			return KEEL_OK;
	}
}
