/* stored.c - implements the reading of stored members in stored.h. */
#include "archive/zip/stored.h"

#include <libdeflate.h>

#include "archive/stream/stream.h"

/* A reader that is no further ahead of the sum may just have had its requests reordered. */
#define MAX_GAP_BYTES ((uint64_t)16 << 20)

static struct partial_crc *find_sum(struct zip_stored *stored, uint64_t data_offset)
{
	struct partial_crc *oldest = stored->sums;

	for (struct partial_crc *sum = stored->sums; sum < stored->sums + ZIP_STORED_SUMS; sum++) {
		if (sum->data_offset == data_offset)
			return sum;
		if (sum->last_use < oldest->last_use)
			oldest = sum;
	}
	stored->has_dropped_sum |= oldest->is_unfinished;
	*oldest = (struct partial_crc){ .data_offset = data_offset };
	return oldest;
}

static void extend(struct partial_crc *sum, const struct zip_contents *contents, struct span bytes)
{
	sum->crc = libdeflate_crc32(sum->crc, bytes.ptr, bytes.len);
	sum->bytes += bytes.len;
	sum->is_unfinished = sum->bytes < contents->size_bytes;
}

static int catch_up(struct partial_crc *sum, const struct source *source,
		    const struct zip_request *request, struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *gap = NULL;
	struct span bytes;

	TRY(stream_on_source(source, sum->data_offset + sum->bytes, request->offset - sum->bytes,
			     &gap, err));
	while (sum->bytes < request->offset) {
		TRY(zip_request_check_deadline(request, err));
		TRY(stream_peek(gap, 1, &bytes, err));
		extend(sum, &request->contents, bytes);
		stream_consume(gap, bytes.len);
	}
	return KEEL_OK;
}

int zip_stored_read(struct zip_stored *stored, const struct source *source,
		    const struct zip_request *request, struct keel_error *err)
{
	const struct zip_contents *contents = &request->contents;
	const uint64_t end = request->offset + request->bytes;
	struct partial_crc *sum = find_sum(stored, contents->offset);

	sum->last_use = ++stored->use_count;
	/* Once a sum has been dropped, a jump to the end may be the last read of its reader. */
	if (sum->bytes < request->offset &&
	    (request->offset - sum->bytes <= MAX_GAP_BYTES ||
	     (zip_request_is_last(request) && stored->has_dropped_sum)))
		TRY(catch_up(sum, source, request, err));
	TRY(source->read(source, contents->offset + request->offset, request->out, request->bytes,
			 err));
	if (!request->offset) /* sum what this reader gets, in case the source has changed */
		*sum = (struct partial_crc){ sum->data_offset, .last_use = sum->last_use };
	if (request->offset <= sum->bytes && sum->bytes < end)
		extend(sum, contents,
		       span_of(request->out + (sum->bytes - request->offset),
			       (size_t)(end - sum->bytes)));
	return sum->bytes == contents->size_bytes ? zip_check_crc(contents, sum->crc, err)
						  : KEEL_OK;
}
