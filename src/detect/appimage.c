/*
 * appimage.c - finds the filesystem that follows an ELF program, as in an AppImage.
 *
 * The program mounts that filesystem, so it contains the filesystem's magic number too, and a
 * search for the magic number would stop too early. The filesystem starts where the ELF headers say
 * that the program ends: after the section table or the last section, whichever is later.
 */
#include "detect/scan.h"

#define ELF_MAGIC "\177ELF"
#define MARK_AT 8
#define MARK_TYPE_1 "AI\1"
#define MARK_TYPE_2 "AI\2"

enum { CLASS_AT = 4, CLASS_64 = 2, ORDER_AT = 5, ORDER_BIG_ENDIAN = 2 };
enum { SECTION_HEADER_BYTES = 64, SHT_NOBITS = 8 };

/* Where a field of an ELF header is, in a 32-bit file and in a 64-bit one. */
struct field {
	uint8_t at[2], bytes[2];
};

static const struct field e_shoff = { { 32, 40 }, { 4, 8 } };
static const struct field e_shentsize = { { 46, 58 }, { 2, 2 } };
static const struct field e_shnum = { { 48, 60 }, { 2, 2 } };
static const struct field sh_type = { { 4, 4 }, { 4, 4 } };
static const struct field sh_offset = { { 16, 24 }, { 4, 8 } };
static const struct field sh_size = { { 20, 32 }, { 4, 8 } };

/* A field of `header`, in the class and byte order of the file that starts with `ident`. */
static uint64_t load_field(const uint8_t *ident, const uint8_t *header, struct field field)
{
	bool wide = ident[CLASS_AT] == CLASS_64;
	const uint8_t *raw = header + field.at[wide];
	size_t bytes = field.bytes[wide];
	uint64_t value = 0;

	for (size_t i = 0; i < bytes; i++)
		value = value << 8 | raw[ident[ORDER_AT] == ORDER_BIG_ENDIAN ? i : bytes - 1 - i];
	return value;
}

static int find_program_end(const struct scan *scan, uint64_t *end, struct keel_error *err)
{
	const uint8_t *head = scan->head;
	uint64_t entry_bytes = load_field(head, head, e_shentsize);
	uint64_t count = load_field(head, head, e_shnum);
	uint8_t last[SECTION_HEADER_BYTES];
	uint64_t last_end;

	*end = add_saturating(load_field(head, head, e_shoff), count * entry_bytes);
	if (!count)
		return KEEL_OK;
	TRY(block_read_bytes(scan->image->device, *end - entry_bytes, last, sizeof(last), err));
	last_end =
		add_saturating(load_field(head, last, sh_offset), load_field(head, last, sh_size));
	if (load_field(head, last, sh_type) != SHT_NOBITS)
		*end = MAX(*end, last_end);
	return KEEL_OK;
}

/* Some tools erase the mark, so a filesystem in the right place is enough. */
int scan_appimage(struct scan *scan, struct keel_error *err)
{
	struct span mark = span_of(scan->head + MARK_AT, sizeof(scan->head) - MARK_AT);
	struct detect_volume payload;
	uint64_t at;

	if (!span_starts_with(span_of(scan->head, sizeof(scan->head)), ELF_MAGIC))
		return KEEL_OK;
	if (span_starts_with(mark, MARK_TYPE_1))
		return FAIL(err, KEEL_EFORMAT,
			    "a type 1 AppImage, which keel does not read; "
			    "unpack it with `bsdtar -xf IMAGE`");
	TRY(find_program_end(scan, &at, err));
	TRY(scan_identify(scan, at, UINT64_MAX, &payload, err));
	if (!payload.format && !payload.superblocks && !span_starts_with(mark, MARK_TYPE_2))
		return KEEL_OK;
	return scan_add(scan, "appimage", 0, at, UINT64_MAX, err);
}
