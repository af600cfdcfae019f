/* tar_block.c - the checksum and numbers of a tar's header block, and recognizing a tar. */
#include "archive/tar/tar_block.h"

#include "archive/tar/framing.h"
#include "archive/tar/tar.h"
#include "base/text.h"

enum { MODE_AT = 100, UID_AT = 108, GID_AT = 116, ID_BYTES = 8 };
enum { SIZE_AT = 124, SIZE_BYTES = 12, TIME_AT = 136, TIME_BYTES = 12 };
enum { SUM_AT = 148, SUM_BYTES = 8, MAGIC_AT = 257, DEVICE_AT = 329, DEVICE_BYTES = 16 };
enum { BASE_256_MARK = 0x80, BASE_256_NEGATIVE_MARK = 0xff };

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

static int read_number(struct span field, const char *name, uint64_t max, uint64_t *out,
		       struct keel_error *err)
{
	const bool is_number = field.ptr[0] == BASE_256_MARK
				       ? parse_base_256(span_of(field.ptr + 1, field.len - 1), out)
				       : parse_octal(field, out);

	if (!is_number || *out > max)
		return FAIL(err, KEEL_ECORRUPT, "damaged header: the %s is invalid", name);
	return KEEL_OK;
}

int tar_block_size(const uint8_t *block, uint64_t *out, struct keel_error *err)
{
	return read_number(span_of(block + SIZE_AT, SIZE_BYTES), "size", INT64_MAX, out, err);
}

int tar_block_check_numbers(const uint8_t *block, struct keel_error *err)
{
	uint64_t value;

	TRY(read_number(span_of(block + MODE_AT, ID_BYTES), "mode", UINT32_MAX, &value, err));
	TRY(read_number(span_of(block + UID_AT, ID_BYTES), "owner", UINT32_MAX, &value, err));
	TRY(read_number(span_of(block + GID_AT, ID_BYTES), "group", UINT32_MAX, &value, err));
	if (block[TIME_AT] == BASE_256_NEGATIVE_MARK)
		return KEEL_OK;
	return read_number(span_of(block + TIME_AT, TIME_BYTES), "time", INT64_MAX, &value, err);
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

static void set_sum(uint8_t *block)
{
	text_format((char *)block + SUM_AT, SUM_BYTES, "%06o", sum_of(block, 0));
}

void tar_block_normalize(uint8_t *block)
{
	static const size_t numbers[] = { MODE_AT, UID_AT, GID_AT, SIZE_AT, TIME_AT };
	const uint8_t type = block[TAR_TYPE_AT];

	for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
		if (!block[numbers[i]])
			block[numbers[i]] = ' ';
	if (type != TAR_CHAR_DEVICE && type != TAR_BLOCK_DEVICE)
		mem_zero(block + DEVICE_AT, DEVICE_BYTES);
	set_sum(block);
}

void tar_block_make_pax(uint8_t *block, uint32_t bytes)
{
	mem_zero(block, TAR_BLOCK_BYTES);
	block[0] = block[TAR_TYPE_AT] = TAR_PAX;
	mem_copy(block + MAGIC_AT, "ustar\00000", 8);
	text_format((char *)block + SIZE_AT, SIZE_BYTES, "%011o", bytes);
	set_sum(block);
}

bool tar_probe(struct span head)
{
	if (head.len >= TAR_END_MARKER_BYTES && head.len <= TAR_RECORD_BYTES &&
	    span_leading_zeros(head) == head.len)
		return true;
	return head.len >= TAR_BLOCK_BYTES && tar_block_is_header(head.ptr);
}
