/*
 * gzip.c - the gzip codec (RFC 1952). ISA-L inflates, and checks the trailer.
 *
 * The header is parsed here, because isal_inflate() forgets the flags and the checksum of one that
 * is split between two inputs.
 */
#include <isa-l/crc.h>

#include "archive/stream/inflater.h"
#include "base/bytes.h"

enum { METHOD_AT = 2, FLAGS_AT = 3, FIXED_HEADER_BYTES = 10, METHOD_DEFLATE = 8 };
enum { HAS_CRC = 0x02, HAS_EXTRA = 0x04, HAS_NAME = 0x08, HAS_COMMENT = 0x10, RESERVED = 0xe0 };

/* The parts of a member, in order. */
enum part { FIXED_HEADER, EXTRA_LENGTH, EXTRA, NAME, COMMENT, HEADER_CRC, BODY };

/* The flag without which a part is absent. */
static const uint8_t part_flags[BODY + 1] = {
	[EXTRA_LENGTH] = HAS_EXTRA, [EXTRA] = HAS_EXTRA,    [NAME] = HAS_NAME,
	[COMMENT] = HAS_COMMENT,    [HEADER_CRC] = HAS_CRC,
};

struct gzip {
	enum part part;
	uint8_t flags;
	size_t extra_bytes; /* that are left */
	uint32_t header_crc;
	struct inflater inflater;
};

static bool is_plausible(struct span head)
{
	return head.len <= METHOD_AT || head.ptr[METHOD_AT] == METHOD_DEFLATE;
}

static int begin(void *decoder, struct keel_error *err)
{
	struct gzip *self = decoder;

	self->part = FIXED_HEADER;
	self->header_crc = 0;
	inflater_begin(&self->inflater, "gzip", ISAL_GZIP_NO_HDR_VER);
	return KEEL_OK;
}

static void next_part(struct gzip *self)
{
	do
		self->part++;
	while (self->part != BODY && !(self->flags & part_flags[self->part]));
}

/* Parse as much of the current part as `in` holds. If that is too little, `*used` stays zero. */
static int parse_part(struct gzip *self, struct span in, size_t *used, struct keel_error *err)
{
	switch (self->part) {
	case FIXED_HEADER:
		if (in.len < FIXED_HEADER_BYTES)
			return KEEL_OK;
		self->flags = in.ptr[FLAGS_AT];
		if (in.ptr[METHOD_AT] != METHOD_DEFLATE || (self->flags & RESERVED))
			return FAIL_DAMAGED(err, "gzip", "unknown method or flags");
		*used = FIXED_HEADER_BYTES;
		break;
	case EXTRA_LENGTH:
		if (in.len < sizeof(uint16_t))
			return KEEL_OK;
		self->extra_bytes = load_le16(in.ptr);
		*used = sizeof(uint16_t);
		if (!self->extra_bytes)
			self->flags &= (uint8_t)~HAS_EXTRA;
		break;
	case EXTRA:
		*used = MIN(in.len, self->extra_bytes);
		self->extra_bytes -= *used;
		if (self->extra_bytes)
			return KEEL_OK;
		break;
	case NAME:
	case COMMENT:
		*used = span_find(in, '\0');
		if (*used == in.len)
			return KEEL_OK;
		++*used;
		break;
	default:
		if (in.len < sizeof(uint16_t))
			return KEEL_OK;
		if (load_le16(in.ptr) != (uint16_t)self->header_crc)
			return FAIL_DAMAGED(err, "gzip", "wrong checksum of a header");
		*used = sizeof(uint16_t);
	}
	next_part(self);
	return KEEL_OK;
}

static int decode(void *decoder, struct stream *input, struct decoded *out, struct keel_error *err)
{
	struct gzip *self = decoder;
	size_t used = 0;
	struct span in;

	if (self->part == BODY)
		return inflater_decode(&self->inflater, input, out, err);
	TRY(stream_peek(input, FIXED_HEADER_BYTES, &in, err));
	TRY(parse_part(self, in, &used, err));
	self->header_crc = crc32_gzip_refl(self->header_crc, in.ptr, used);
	stream_consume(input, used);
	return KEEL_OK;
}

const struct codec codec_gzip = {
	.name = "gzip",
	.magic = CODEC_MAGIC("\x1f\x8b"),
	.is_plausible = is_plausible,
	.max_excess_mib = INFLATER_MAX_EXCESS_MIB,
	.decoder_bytes = sizeof(struct gzip),
	.begin = begin,
	.decode = decode,
};
