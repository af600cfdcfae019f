/*
 * git_binary.c - parses and applies git's binary patches. The data is in base 85 and compressed
 * with zlib, and is either the whole contents or a delta of copy and insert instructions. Also
 * computes git's SHA-1 or SHA-256 id of a file, to verify both sides.
 */
#include <libdeflate.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <string.h>

#include "base/bytes.h"
#include "jobs/patch/parser.h"
#include "linux/sys/runtime.h"

enum { DEFLATE_BEST_RATIO = 1032, DELTA_COPY = 0x80, DELTA_DEFAULT_BYTES = 0x10000 };

static int charge_limit(uint64_t *room, uint64_t bytes, struct keel_error *err)
{
	if (bytes > *room)
		return FAIL_REASON(err, KEEL_ELIMIT, KEEL_REASON_MAX_INPUT,
				   "binary data is past the limit");
	*room -= bytes;
	return KEEL_OK;
}

/* A letter for 1 to 52 bytes, then five digits for every four of them. */
static bool decode_line(struct span text, struct buf *out)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
				     "abcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
	size_t letter = span_find(span_of(digits + 10, 52), text.ptr[0]);
	size_t left = letter + 1;

	if (letter == 52 || text.len != 1 + (left + 3) / 4 * 5)
		return false;
	for (const uint8_t *next = text.ptr + 1; left;) {
		uint64_t group = 0;

		for (int i = 0; i < 5; i++, next++) {
			const char *digit = *next ? strchr(digits, *next) : NULL;

			if (!digit)
				return false;
			group = group * 85 + (uint64_t)(digit - digits);
		}
		for (int shift = 24; shift >= 0 && left; shift -= 8, left--)
			buf_u8(out, (uint8_t)(group >> shift));
	}
	return true;
}

static int inflate(struct series *series, struct span packed, uint64_t bytes, struct span *out,
		   struct keel_error *err)
{
	struct libdeflate_decompressor *inflater;
	enum libdeflate_result result;
	void *data;

	if (bytes / DEFLATE_BEST_RATIO > packed.len)
		return MALFORMED(err, "the binary data is cut short");
	TRY(charge_limit(&series->binary_bytes_left, bytes, err));
	data = arena_alloc(&series->arena, (size_t)bytes + 1);
	inflater = data ? libdeflate_alloc_decompressor() : NULL;
	if (!inflater)
		return FAIL_MEMORY(err);
	*out = span_of(data, (size_t)bytes);
	result = libdeflate_zlib_decompress(inflater, packed.ptr, packed.len, data, out->len, NULL);
	libdeflate_free_decompressor(inflater);
	return result == LIBDEFLATE_SUCCESS ? KEEL_OK
					    : MALFORMED(err, "the binary data is damaged");
}

/* Leaves `out` absent if no block starts here. */
static int parse_block(struct parser *parser, struct binary *out, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf packed = buf_on(HOST_HEAP);
	struct span text = parser->line.text;
	uint64_t bytes;

	out->is_delta = take_prefix(&text, "delta ");
	if ((!out->is_delta && !take_prefix(&text, "literal ")) || !take_number(&text, 10, &bytes))
		return KEEL_OK;
	/* A line that is not data ends the block; zlib's checksum says if that was too early. */
	do
		parser_advance(parser);
	while (parser->line.text.len && decode_line(parser->line.text, &packed));
	if (packed.failed)
		return FAIL_MEMORY(err);
	TRY(inflate(parser->series, buf_span(&packed), bytes, &out->data, err));
	/* If the data fills its last line, svn adds one that holds a NUL. */
	if (span_equal(parser->line.text, span_of("", 1)))
		parser_advance(parser);
	if (!parser->line.text.len)
		parser_advance(parser);
	return KEEL_OK;
}

int parse_binary(struct parser *parser, struct file_diff *diff, struct keel_error *err)
{
	bool reverse = parser->series->options->flags & KEEL_PATCH_REVERSE;

	diff->is_binary = true;
	if ((diff->id[OLD].len || diff->dialect != SVN_GIT) &&
	    (diff->id[OLD].len < (size_t)2 * SHA1_DIGEST_SIZE ||
	     diff->id[NEW].len != diff->id[OLD].len))
		return MALFORMED(err, "a binary patch needs an 'index' line with full ids");
	parser_advance(parser);
	TRY(parse_block(parser, &diff->makes[NEW], err));
	TRY(parse_block(parser, &diff->makes[OLD], err));
	if (!diff->makes[reverse ? OLD : NEW].data.ptr)
		return MALFORMED(err, "the binary patch has no data for this direction");
	/* svn gives no ids, but both versions in full. */
	for (enum side side = OLD; side <= NEW && !diff->id[OLD].len; side++)
		if (!diff->makes[side].data.ptr || diff->makes[side].is_delta)
			return MALFORMED(err, "a binary patch without ids needs two literals");
	return KEEL_OK;
}

bool binary_has_id(struct span contents, struct span id)
{
	const struct nettle_hash *hash =
		id.len == (size_t)2 * SHA1_DIGEST_SIZE ? &nettle_sha1 : &nettle_sha256;
	union {
		struct sha1_ctx sha1;
		struct sha256_ctx sha256;
	} state;
	uint8_t digest[SHA256_DIGEST_SIZE];
	char text[2 * SHA256_DIGEST_SIZE];
	int len = snprintf(text, sizeof(text), "blob %zu", contents.len);

	hash->init(&state);
	hash->update(&state, (size_t)len + 1, (const uint8_t *)text);
	if (contents.len)
		hash->update(&state, contents.len, contents.ptr);
	hash->digest(&state, hash->digest_size, digest);
	base16_encode_update(text, hash->digest_size, digest);
	return span_equal(id, span_of(text, (size_t)2 * hash->digest_size));
}

static uint64_t take_varint(struct cursor *in)
{
	uint64_t value = 0;
	uint8_t byte = 0x80;

	for (unsigned shift = 0; byte & 0x80 && shift < 64; shift += 7) {
		byte = cursor_u8(in);
		value |= (uint64_t)(byte & 0x7f) << shift;
	}
	return value;
}

/* A little-endian number, of which only the bytes flagged in `present` are stored. */
static size_t take_sparse(struct cursor *in, unsigned present)
{
	size_t value = 0;

	for (unsigned shift = 0; present; present >>= 1, shift += 8)
		if (present & 1)
			value |= (size_t)cursor_u8(in) << shift;
	return value;
}

/* The bytes that the next instruction gives; none if it is invalid. */
static struct span take_piece(struct cursor *in, struct span old)
{
	uint8_t code = cursor_u8(in);
	struct cursor source = { .rest = old };
	size_t bytes;

	if (!(code & DELTA_COPY))
		return cursor_span(in, code);
	cursor_span(&source, take_sparse(in, code & 0xfU));
	bytes = take_sparse(in, code >> 4 & 0x7U);
	return cursor_span(&source, bytes ? bytes : DELTA_DEFAULT_BYTES);
}

int binary_apply(const struct binary *binary, struct span old, uint64_t *room, struct buf *out,
		 struct keel_error *err)
{
	struct cursor in = { .rest = binary->data };
	uint64_t bytes;

	if (!binary->is_delta) {
		buf_put(out, binary->data);
		return KEEL_OK;
	}
	if (take_varint(&in) != old.len)
		return MALFORMED(err, "the binary delta is damaged");
	bytes = take_varint(&in);
	TRY(charge_limit(room, bytes, err));
	while (in.rest.len) {
		struct span piece = take_piece(&in, old);

		if (in.overrun || !piece.len || piece.len > bytes - out->len)
			return MALFORMED(err, "the binary delta is damaged");
		buf_put(out, piece);
	}
	return KEEL_OK;
}
