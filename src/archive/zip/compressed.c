/*
 * compressed.c - serves a read from the nearest place before it where decompression can go on: a
 * decoder that an earlier read left, a checkpoint, or the member's start.
 *
 * Checkpoints are saved only once some reader has seeked, so unpacking a zip spends no memory on
 * them.
 */
#include "archive/zip/compressed.h"

#include <libdeflate.h>
#include <stdlib.h>

#include "archive/zip/decoder.h"
#include "archive/zip/format.h"

enum {
	DECODERS = 16,
	CHECKPOINTS = 128,
	CHECKPOINTS_PER_MEMBER = 64,
	MIN_CHECKPOINT_GAP_BYTES = 1 << 20,
	MAX_WHOLE_BYTES = 2 << 20, /* of compressed data that is read in one piece */
};

struct slot {
	struct zip_decoder decoder;
	uint64_t last_use; /* 0 if it is closed */
};

struct checkpoint {
	uint64_t data_offset; /* says whose it is */
	struct deflate_checkpoint *state;
};

struct zip_compressed {
	struct read_buffer *buffer;
	struct libdeflate_decompressor *inflater;
	struct slot slots[DECODERS];
	uint64_t use_count;
	struct checkpoint checkpoints[CHECKPOINTS]; /* a ring */
	size_t saved_count;
	bool has_seeked;
};

struct zip_compressed *zip_compressed_new(struct read_buffer *buffer)
{
	struct zip_compressed *self = calloc(1, sizeof(*self));

	if (!self)
		return NULL;
	self->buffer = buffer;
	self->inflater = libdeflate_alloc_decompressor();
	if (self->inflater)
		return self;
	free(self);
	return NULL;
}

static void close_slot(struct slot *slot)
{
	zip_decoder_close(&slot->decoder);
	slot->last_use = 0;
}

static void close_slots(struct zip_compressed *self)
{
	for (size_t i = 0; i < DECODERS; i++)
		close_slot(&self->slots[i]);
}

void zip_compressed_free(struct zip_compressed *self)
{
	if (!self)
		return;
	close_slots(self);
	for (size_t i = 0; i < CHECKPOINTS; i++)
		free(self->checkpoints[i].state);
	libdeflate_free_decompressor(self->inflater);
	free(self);
}

/* The fast way to read a small member. If it fails, a decoder will find out why. */
static bool inflate_whole(struct zip_compressed *self, const struct zip_request *request)
{
	const struct zip_contents *contents = &request->contents;
	struct span in;
	size_t used;

	return contents->method == ZIP_DEFLATE && request->bytes == contents->size_bytes &&
	       contents->compressed_bytes <= MAX_WHOLE_BYTES &&
	       read_buffer_get(self->buffer, contents->offset, (size_t)contents->compressed_bytes,
			       &in, NULL) == KEEL_OK &&
	       libdeflate_deflate_decompress_ex(self->inflater, in.ptr, in.len, request->out,
						request->bytes, &used,
						NULL) == LIBDEFLATE_SUCCESS &&
	       used == in.len && libdeflate_crc32(0, request->out, request->bytes) == contents->crc;
}

/* The member's last checkpoint at or before `offset`, or NULL. */
static const struct deflate_checkpoint *find_checkpoint(const struct zip_compressed *self,
							const struct zip_contents *contents,
							uint64_t offset)
{
	const struct deflate_checkpoint *best = NULL;

	for (size_t i = 0; i < MIN(self->saved_count, CHECKPOINTS); i++) {
		const struct deflate_checkpoint *state = self->checkpoints[i].state;

		if (self->checkpoints[i].data_offset == contents->offset &&
		    contents->method == ZIP_DEFLATE && state->output_bytes <= offset &&
		    (!best || state->output_bytes > best->output_bytes))
			best = state;
	}
	return best;
}

/* Save one whenever the bytes from `start` on reach a multiple of the gap that has none yet. */
static void save_checkpoint(struct zip_compressed *self, struct zip_decoder *decoder,
			    uint64_t start)
{
	const struct zip_contents *contents = &decoder->contents;
	const uint64_t gap =
		MAX(contents->size_bytes / CHECKPOINTS_PER_MEMBER, MIN_CHECKPOINT_GAP_BYTES);
	const uint64_t multiple = zip_decoder_offset(decoder) / gap * gap;
	struct checkpoint *checkpoint = &self->checkpoints[self->saved_count % CHECKPOINTS];
	const struct deflate_checkpoint *known;

	if (multiple <= start || contents->method != ZIP_DEFLATE)
		return;
	known = find_checkpoint(self, contents, multiple + gap - 1);
	if (known && known->output_bytes >= multiple)
		return;
	if (!checkpoint->state)
		checkpoint->state = malloc(sizeof(*checkpoint->state));
	if (!checkpoint->state)
		return;
	checkpoint->data_offset = contents->offset;
	deflate_save(decoder->output, checkpoint->state);
	self->saved_count++;
}

/* The member's decoder that is nearest to the request, and from `least` to it; or NULL. */
static struct slot *find_slot(struct zip_compressed *self, const struct zip_request *request,
			      uint64_t least)
{
	struct slot *best = NULL;

	for (struct slot *slot = self->slots; slot < self->slots + DECODERS; slot++) {
		const struct zip_decoder *decoder = &slot->decoder;

		if (slot->last_use && decoder->contents.offset == request->contents.offset &&
		    zip_decoder_offset(decoder) >= least &&
		    zip_decoder_offset(decoder) <= request->offset) {
			best = slot;
			least = zip_decoder_offset(decoder);
		}
	}
	return best;
}

static struct slot *free_oldest_slot(struct zip_compressed *self)
{
	struct slot *oldest = self->slots;

	for (struct slot *slot = self->slots; slot < self->slots + DECODERS; slot++)
		if (slot->last_use < oldest->last_use)
			oldest = slot;
	close_slot(oldest);
	return oldest;
}

/* Take one step towards the offset `end`. The bytes go to `out`, unless that is NULL. */
static int advance(struct zip_compressed *self, struct zip_decoder *decoder, uint64_t end,
		   uint8_t *out, struct keel_error *err)
{
	const uint64_t start = zip_decoder_offset(decoder);
	struct span bytes;

	TRY(zip_decoder_next(decoder, end - start, &bytes, err));
	if (out)
		mem_copy(out, bytes.ptr, bytes.len);
	if (self->has_seeked)
		save_checkpoint(self, decoder, start);
	return KEEL_OK;
}

/* Stops short of the request's offset if the deadline passes. */
static int seek(struct zip_compressed *self, struct zip_decoder *decoder,
		const struct zip_request *request, struct keel_error *err)
{
	while (zip_decoder_offset(decoder) < request->offset) {
		self->has_seeked = true;
		TRY(advance(self, decoder, request->offset, NULL, err));
		if (zip_request_check_deadline(request, NULL) < 0)
			break;
	}
	return KEEL_OK;
}

static int copy_out(struct zip_compressed *self, struct zip_decoder *decoder,
		    const struct zip_request *request, struct keel_error *err)
{
	const uint64_t end = request->offset + request->bytes;

	for (uint64_t at; (at = zip_decoder_offset(decoder)) < end;)
		TRY(advance(self, decoder, end, request->out + (at - request->offset), err));
	return zip_request_is_last(request) ? zip_decoder_finish(decoder, err) : KEEL_OK;
}

static int read_with_decoder(struct zip_compressed *self, const struct zip_request *request,
			     struct keel_error *err)
{
	const struct deflate_checkpoint *from =
		find_checkpoint(self, &request->contents, request->offset);
	struct slot *slot = find_slot(self, request, from ? from->output_bytes : 0);
	int rc = KEEL_OK;

	if (!slot) {
		slot = free_oldest_slot(self);
		rc = zip_decoder_open(&slot->decoder, self->buffer->source, &request->contents,
				      from, err);
	}
	slot->last_use = ++self->use_count;
	if (rc == KEEL_OK)
		rc = seek(self, &slot->decoder, request, err);
	if (rc == KEEL_OK && zip_decoder_offset(&slot->decoder) < request->offset)
		return zip_request_check_deadline(request, err);
	if (rc == KEEL_OK)
		rc = copy_out(self, &slot->decoder, request, err);
	if (rc < 0 || zip_request_is_last(request))
		close_slot(slot);
	return rc;
}

int zip_compressed_read(struct zip_compressed *self, const struct zip_request *request,
			struct keel_error *err)
{
	int rc = inflate_whole(self, request) ? KEEL_OK : read_with_decoder(self, request, err);

	if (rc != KEEL_ENOMEM)
		return rc;
	close_slots(self); /* the other decoders may hold large dictionaries */
	return read_with_decoder(self, request, err);
}
