/* cpio_header.c - reads the few fields of a cpio header that tell its format and its length. */
#include "archive/tar/cpio_header.h"

#include <stdlib.h>

#include "archive/tar/framing.h"
#include "archive/tar/tar.h"
#include "base/bytes.h"
#include "linux/sys/file_type.h"

enum { NEWC_BYTES = CPIO_HEAD_BYTES, ODC_BYTES = 76, BINARY_BYTES = 26, BINARY_MAGIC = 070707 };

struct field {
	uint8_t at, bytes;
};

struct format {
	unsigned fixed_bytes, alignment;
	int base; /* of its digits; 0 if its numbers are binary */
	struct field mode, name_size, data_size, sum;
};

static const struct format newc = {
	NEWC_BYTES, 4, 16, { 14, 8 }, { 94, 8 }, { 54, 8 }, { 102, 8 }
};
static const struct format odc = { ODC_BYTES, 1, 8, { 18, 6 }, { 59, 6 }, { 65, 11 }, { 0 } };
static const struct format binary = { BINARY_BYTES, 2, 0, { 6, 2 }, { 20, 2 }, { 22, 4 }, { 0 } };

/* 16-bit words, the highest first, each in the byte order that the magic shows. */
static uint64_t binary_number(struct span head, struct field field)
{
	const bool is_swapped = load_le16(head.ptr) != BINARY_MAGIC;
	uint64_t number = 0;

	for (size_t i = 0; i < field.bytes; i += 2) {
		const uint16_t word = load_le16(head.ptr + field.at + i);

		number = number << 16 | (is_swapped ? __builtin_bswap16(word) : word);
	}
	return number;
}

static uint64_t number_at(const struct format *format, struct span head, struct field field)
{
	char digits[12] = "";

	if (!format->base)
		return binary_number(head, field);
	mem_copy(digits, head.ptr + field.at, field.bytes);
	return strtoull(digits, NULL, format->base);
}

/* Whether the first `bytes` of `head`, or all if it is shorter, are among `digits`. */
static bool is_made_of(struct span head, size_t bytes, const char *digits)
{
	const struct span set = span_str(digits);

	for (size_t i = 0; i < MIN(bytes, head.len); i++)
		if (span_find(set, head.ptr[i]) == set.len)
			return false;
	return true;
}

static bool has_newc_magic(struct span head)
{
	return span_starts_with(head, "070701") || span_starts_with(head, "070702");
}

static bool is_ascii_header(struct span head)
{
	if (has_newc_magic(head))
		return is_made_of(head, NEWC_BYTES, "0123456789ABCDEFabcdef");
	return span_starts_with(head, "070707") && is_made_of(head, ODC_BYTES, "01234567");
}

/* Its magic has only two bytes, so the name must have the stated length too. */
static bool is_binary_header(struct span head)
{
	uint64_t name_bytes;

	if (head.len <= BINARY_BYTES || binary_number(head, (struct field){ 0, 2 }) != BINARY_MAGIC)
		return false;
	name_bytes = binary_number(head, binary.name_size);
	head = span_after(head, BINARY_BYTES);
	return name_bytes > 1 && head.ptr[0] &&
	       (name_bytes > head.len || !head.ptr[name_bytes - 1]);
}

bool cpio_probe(struct span head)
{
	return is_ascii_header(head) || is_binary_header(head);
}

int cpio_layout_of(struct span head, struct cpio_layout *out, struct keel_error *err)
{
	const struct format *format = has_newc_magic(head)    ? &newc
				      : is_ascii_header(head) ? &odc
							      : &binary;
	uint64_t bytes;

	if (head.len > BINARY_BYTES && !cpio_probe(head))
		return FAIL(err, KEEL_ECORRUPT, "damaged header");
	if (head.len <= BINARY_BYTES || head.len < format->fixed_bytes)
		return FAIL_TRUNCATED(err);
	bytes = format->fixed_bytes + number_at(format, head, format->name_size);
	bytes += padding_after(bytes, format->alignment);
	if (kind_from_mode((mode_t)number_at(format, head, format->mode)) == KEEL_SYMLINK)
		bytes += number_at(format, head, format->data_size);
	*out = (struct cpio_layout){ bytes, format->alignment,
				     (uint32_t)number_at(format, head, format->sum) };
	return KEEL_OK;
}
