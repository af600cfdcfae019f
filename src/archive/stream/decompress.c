/*
 * decompress.c - the table of codecs, and the driver that takes one through a stream's members and
 * the padding and skippable frames between them.
 */
#include <stdlib.h>

#include "archive/stream/codec.h"
#include "base/bytes.h"

static const struct codec *const codecs[] = {
	&codec_gzip, &codec_xz, &codec_zstd, &codec_bzip2, &codec_lz4, &codec_lz4_legacy,
};

enum { SKIPPABLE_HEADER_BYTES = 8, PADDING_UNIT_BYTES = 4 };

/* DECOMPRESS-2. A change between lz4's two formats takes time, so it counts as this much input. */
enum { NEW_DECODER_BYTES = 16 << 10 };

/* Whether `head` has this magic, as far as both go. */
static bool agrees(struct span head, struct span magic)
{
	return mem_compare(head.ptr, magic.ptr, MIN(head.len, magic.len)) == 0;
}

/* The same, for the sixteen magics of a skippable frame, which zstd and lz4 share. */
static bool agrees_with_skippable(struct span head)
{
	return head.len && (head.ptr[0] & 0xf0) == 0x50 &&
	       agrees(span_of(head.ptr + 1, head.len - 1), span_str("\x2a\x4d\x18"));
}

static const struct codec *detect_member(struct span head)
{
	for (size_t i = 0; i < ARRAY_LEN(codecs); i++) {
		const struct codec *codec = codecs[i];

		if (head.len >= codec->magic.len && agrees(head, codec->magic))
			return !codec->is_plausible || codec->is_plausible(head) ? codec : NULL;
	}
	return NULL;
}

/* If the skippable frame is too long to see past, zstd is a guess that next_codec() corrects. */
const struct codec *codec_detect(struct span head)
{
	struct cursor in = { .rest = head };

	if (head.len < sizeof(uint32_t) || !agrees_with_skippable(head))
		return detect_member(head);
	cursor_u32(&in);
	cursor_span(&in, cursor_u32(&in));
	return detect_member(in.rest) == &codec_lz4 ? &codec_lz4 : &codec_zstd;
}

const struct codec *codec_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(codecs); i++)
		if (str_compare(codecs[i]->name, name) == 0)
			return codecs[i];
	return NULL;
}

const char *codec_name(const struct codec *codec)
{
	return codec->name;
}

bool codec_marks_end(const struct codec *codec)
{
	return !codec->lacks_end_mark;
}

static int fail_truncated(const struct decompressor *self, struct keel_error *err)
{
	return FAIL(err, KEEL_ECORRUPT, "truncated %s data", self->codec->name);
}

static void free_decoder(struct decompressor *self)
{
	if (self->decoder && self->codec->release)
		self->codec->release(self->decoder);
	free(self->decoder);
	self->decoder = NULL;
}

int decompressor_begin(struct decompressor *self, const struct codec *codec, struct keel_error *err)
{
	if (codec != self->codec) {
		free_decoder(self);
		self->excess_bytes += NEW_DECODER_BYTES;
	}
	self->codec = codec;
	if (!self->decoder)
		self->decoder = calloc(1, codec->decoder_bytes);
	if (!self->decoder)
		return FAIL_MEMORY(err);
	self->place = IN_MEMBER;
	return codec->begin(self->decoder, err);
}

/* The codec of the member that `head` starts, or would start if it were longer; or NULL. */
static const struct codec *next_codec(const struct decompressor *self, struct span head)
{
	const bool is_undecided = !self->decoder && self->codec->has_skippable_frames;

	for (size_t i = 0; i < ARRAY_LEN(codecs); i++) {
		const struct codec *codec = codecs[i];
		const bool may_follow = is_undecided
						? codec->has_skippable_frames
						: str_compare(codec->name, self->codec->name) == 0;

		if (may_follow && agrees(head, codec->magic))
			return codec;
	}
	return NULL;
}

static size_t padding_bytes(struct span head)
{
	const size_t zeros = span_leading_zeros(head);

	return zeros - zeros % PADDING_UNIT_BYTES;
}

static int begin_skippable_frame(struct decompressor *self, struct span head,
				 struct keel_error *err)
{
	if (head.len < SKIPPABLE_HEADER_BYTES)
		return fail_truncated(self, err);
	self->skippable_bytes = load_le32(head.ptr + 4);
	stream_consume(self->input, SKIPPABLE_HEADER_BYTES);
	return KEEL_OK;
}

static int pass_skippable_frame(struct decompressor *self, struct keel_error *err)
{
	uint64_t skipped;

	TRY(stream_skip(self->input, MIN(self->skippable_bytes, 1u << 20), &skipped, err));
	self->skippable_bytes -= skipped;
	return skipped ? KEEL_OK : fail_truncated(self, err);
}

/* Outside a member: begin the next, pass over something that lies before it, or end the stream. */
static int look_for_member(struct decompressor *self, bool *has_ended, struct keel_error *err)
{
	const struct codec *codec = self->codec;
	const bool may_end = self->place == AFTER_MEMBER;
	struct span head;

	TRY(stream_peek(self->input, SKIPPABLE_HEADER_BYTES, &head, err));
	if (codec->has_skippable_frames && agrees_with_skippable(head))
		return begin_skippable_frame(self, head, err);
	if (may_end && codec->has_padding && padding_bytes(head)) {
		stream_consume(self->input, padding_bytes(head));
		return KEEL_OK;
	}
	codec = head.len ? next_codec(self, head) : NULL;
	if (codec && head.len >= codec->magic.len)
		return decompressor_begin(self, codec, err);
	if (codec || (!head.len && !may_end))
		return fail_truncated(self, err);
	if (!may_end)
		return FAIL(err, KEEL_ECORRUPT, "not %s data", self->codec->name);
	*has_ended = true;
	return KEEL_OK;
}

static int decode(struct decompressor *self, struct span *out, struct keel_error *err)
{
	const uint64_t start = self->input->consumed_bytes;
	struct decoded decoded = { 0 };

	TRY(self->codec->decode(self->decoder, self->input, &decoded, err));
	if (decoded.ends_member)
		self->place = AFTER_MEMBER;
	else if (!decoded.bytes.len && self->input->consumed_bytes == start)
		return fail_truncated(self, err);
	*out = decoded.bytes;
	return KEEL_OK;
}

/* DECOMPRESS-2 */
static int count_excess(struct decompressor *self, uint64_t input_bytes, uint64_t output_bytes,
			struct keel_error *err)
{
	const struct codec *codec = self->codec;

	self->excess_bytes += input_bytes;
	self->excess_bytes -= MIN(self->excess_bytes, 2 * output_bytes);
	if (self->excess_bytes > (uint64_t)codec->max_excess_mib << 20)
		return FAIL(
			err, KEEL_ELIMIT,
			"%s data that decompresses to almost nothing passes the limit of %u MiB",
			codec->name, codec->max_excess_mib);
	return KEEL_OK;
}

static int next_output(struct decompressor *self, struct span *out, struct keel_error *err)
{
	bool has_ended = false;

	for (*out = (struct span){ 0 }; !out->len && !has_ended;) {
		const uint64_t start = self->input->consumed_bytes;

		if (self->place == IN_MEMBER)
			TRY(decode(self, out, err));
		else if (self->skippable_bytes)
			TRY(pass_skippable_frame(self, err));
		else if (self->codec->magic.len)
			TRY(look_for_member(self, &has_ended, err));
		else
			has_ended = true;
		TRY(count_excess(self, self->input->consumed_bytes - start, out->len, err));
	}
	self->output_bytes += out->len;
	return KEEL_OK;
}

/* A library's decoder must not be called again once it has failed. */
static int fill(struct stream *stream, struct span *out, struct keel_error *err)
{
	struct decompressor *self = decompressor_of(stream);
	int rc;

	TRY(error_repeat(&self->failure, err));
	rc = next_output(self, out, err);
	if (rc < 0)
		error_keep_first(&self->failure, rc, err);
	return rc;
}

static void close_stream(struct stream *stream)
{
	free_decoder(decompressor_of(stream));
	free(decompressor_of(stream));
}

int stream_decompress(const struct codec *codec, struct stream *input, struct stream **out,
		      struct keel_error *err)
{
	static const struct stream_ops ops = { .fill = fill, .close = close_stream };
	struct decompressor *self = malloc(sizeof(*self));

	if (!self)
		return FAIL_MEMORY(err);
	*self = (struct decompressor){ .stream.ops = &ops, .input = input, .codec = codec };
	*out = &self->stream;
	return KEEL_OK;
}

void codecs_warm_up(void)
{
	for (size_t i = 0; i < ARRAY_LEN(codecs); i++) {
		struct decompressor self = { .codec = codecs[i] };
		struct stream empty = { .has_ended = true };
		struct decoded nothing = { 0 };

		/* A failure will recur, and be reported, if the codec is ever needed. */
		if (decompressor_begin(&self, codecs[i], NULL) == KEEL_OK)
			IGNORE(codecs[i]->decode(self.decoder, &empty, &nothing, NULL));
		free_decoder(&self);
	}
}
