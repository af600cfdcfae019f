/*
 * archive_magic.c - recognizes the start of an archive or a compressed stream.
 *
 * Another helper reads those. Detection only has to know one when it sees it, because the files in
 * an archive can put any bytes where a disk has its partition table or superblock.
 */
#include "detect/scan.h"

enum { TAR_HEADER_BYTES = 512, TAR_NAME_BYTES = 100, TAR_SUM_AT = 148, TAR_SUM_BYTES = 8 };
enum { CPIO_NAME_SIZE_AT = 20, CPIO_NAME_AT = 26, CPIO_MAGIC = 070707 };

#define MAGIC(bytes) sizeof(bytes) - 1, bytes

static const struct {
	const char *type;
	size_t magic_bytes;
	const char *magic;
} magics[] = {
	{ "gzip", MAGIC("\x1f\x8b\x08") },
	{ "xz", MAGIC("\xfd\x37zXZ\0") },
	{ "zstd", MAGIC("\x28\xb5\x2f\xfd") },
	{ "bzip2", MAGIC("BZh") },
	{ "lz4", MAGIC("\x04\x22\x4d\x18") },
	{ "lz4", MAGIC("\x02\x21\x4c\x18") }, /* the legacy format, which Linux uses */
	{ "zip", MAGIC("PK\3\4") },
	{ "zip", MAGIC("PK\5\6") }, /* with no members */
	{ "zip", MAGIC("PK\7\10") }, /* the first part of a split one */
	{ "zip", MAGIC("PK00PK") }, /* one that did not have to be split after all */
	{ "cpio", MAGIC("07070") },
};

static bool is_octal(uint8_t byte)
{
	return byte >= '0' && byte <= '7';
}

/* A v7 header has no magic number, only its checksum. Some old tars summed signed bytes. */
static bool is_tar_header(const uint8_t *head)
{
	const uint8_t *digit = head + TAR_SUM_AT, *end = digit + TAR_SUM_BYTES;
	int32_t stored = 0, sum = 0, signed_sum = 0;

	while (digit < end && *digit == ' ')
		digit++;
	if (digit == end || !is_octal(*digit))
		return false;
	for (; digit < end && is_octal(*digit); digit++)
		stored = 8 * stored + (*digit - '0');
	for (size_t i = 0; i < TAR_HEADER_BYTES; i++) {
		uint8_t byte = i >= TAR_SUM_AT && i < TAR_SUM_AT + TAR_SUM_BYTES ? ' ' : head[i];

		sum += byte;
		signed_sum += (int8_t)byte;
	}
	return stored == sum || stored == signed_sum;
}

/* Its magic number has only two bytes, so the first name must also end where the header says. */
static bool is_binary_cpio(const uint8_t *head)
{
	bool swapped = __builtin_bswap16(load_le16(head)) == CPIO_MAGIC;
	uint16_t size = load_le16(head + CPIO_NAME_SIZE_AT);
	struct span name = span_of(head + CPIO_NAME_AT, PROBE_HEAD_BYTES - CPIO_NAME_AT);

	if (!swapped && load_le16(head) != CPIO_MAGIC)
		return false;
	return span_find(name, 0) + 1 == (swapped ? __builtin_bswap16(size) : size);
}

/* zstd and lz4 share these frames, and pzstd starts with one. */
static bool is_skippable_frame(const uint8_t *head)
{
	return (load_le32(head) & ~(uint32_t)0xf) == 0x184d2a50;
}

const char *archive_type(const uint8_t head[PROBE_HEAD_BYTES])
{
	if (is_tar_header(head))
		return "tar";
	for (size_t i = 0; i < ARRAY_LEN(magics); i++)
		if (mem_compare(head, magics[i].magic, magics[i].magic_bytes) == 0)
			return magics[i].type;
	if (is_skippable_frame(head))
		return "zstd";
	return is_binary_cpio(head) ? "cpio" : NULL;
}

void archive_erase_name(uint8_t head[PROBE_HEAD_BYTES])
{
	size_t len = span_find(span_of(head, TAR_NAME_BYTES), 0);

	if (!is_tar_header(head))
		return;
	for (size_t i = len; i < TAR_NAME_BYTES; i++)
		if (head[i])
			return;
	mem_zero(head, len);
}
