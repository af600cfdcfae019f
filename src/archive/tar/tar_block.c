/* tar_block.c - the checksum and size of a tar's header block, and recognizing a tar by them. */
#include "archive/tar/tar_block.h"

#include "archive/tar/framing.h"
#include "archive/tar/tar.h"
#include "base/text.h"

enum { SIZE_AT = 124, SIZE_BYTES = 12, SUM_AT = 148, SUM_BYTES = 8, MAGIC_AT = 257 };
enum { BASE_256_MARK = 0x80 };

/* Digits, which spaces may precede, and which a space, a NUL or the field's end must follow. */
static bool parse_octal(struct span field, uint64_t *out)
{
	size_t at = 0;

	while (at < field.len && field.ptr[at] == ' ')
		at++;
	for (*out = 0; at < field.len && field.ptr[at] >= '0' && field.ptr[at] <= '7'; at++)
		*out = *out << 3 | (field.ptr[at] & 7U);
	return at == field.len || field.ptr[at] == ' ' || field.ptr[at] == '\0';
}

static bool parse_base_256(struct span digits, uint64_t *out)
{
	*out = 0;
	for (size_t i = 0; i < digits.len; i++) {
		if (*out > INT64_MAX >> 8)
			return false;
		*out = *out << 8 | digits.ptr[i];
	}
	return true;
}

bool tar_block_size(const uint8_t *block, uint64_t *out)
{
	if (block[SIZE_AT] == BASE_256_MARK)
		return parse_base_256(span_of(block + SIZE_AT + 1, SIZE_BYTES - 1), out);
	return parse_octal(span_of(block + SIZE_AT, SIZE_BYTES), out);
}

/* Of all bytes with `flip` applied to each, where those of the checksum count as spaces. */
static uint32_t sum_of(const uint8_t *block, uint8_t flip)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < TAR_BLOCK_BYTES; i++)
		sum += (uint8_t)(block[i] ^ flip);
	for (size_t i = SUM_AT; i < SUM_AT + SUM_BYTES; i++)
		sum += (uint32_t)((' ' ^ flip) - (block[i] ^ flip));
	return sum;
}

bool tar_block_is_header(const uint8_t *block)
{
	uint64_t stated;

	if (!parse_octal(span_of(block + SUM_AT, SUM_BYTES), &stated) || !stated)
		return false;
	/* Flipping the top bit of a signed byte adds 128 to it. */
	return stated == sum_of(block, 0) || stated + 128 * TAR_BLOCK_BYTES == sum_of(block, 128);
}

void tar_block_make_pax(uint8_t *block, uint32_t bytes)
{
	mem_zero(block, TAR_BLOCK_BYTES);
	block[0] = block[TAR_TYPE_AT] = TAR_PAX;
	mem_copy(block + MAGIC_AT, "ustar\00000", 8);
	text_format((char *)block + SIZE_AT, SIZE_BYTES, "%011o", bytes);
	text_format((char *)block + SUM_AT, SUM_BYTES, "%06o", sum_of(block, 0));
}

bool tar_probe(struct span head)
{
	if (head.len >= TAR_END_MARKER_BYTES && head.len <= TAR_RECORD_BYTES &&
	    leading_zeros(head) == head.len)
		return true;
	return head.len >= TAR_BLOCK_BYTES && tar_block_is_header(head.ptr);
}
