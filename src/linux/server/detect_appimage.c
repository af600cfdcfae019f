/*
 * detect_appimage.c - a filesystem that follows an ELF program.
 *
 * The program is the code that mounts it, so it holds the SquashFS magic too, and a
 * search would stop there. The filesystem starts where the ELF headers say that the
 * program ends: after the section table or the last section, whichever is later.
 */
#include <elf.h>

#include "linux/server/detect_scan.h"

#define MARK_AT 8
#define MARK_SQUASHFS "AI\2"
#define MARK_ISO "AI\1"

/* A member of the Ehdr or Shdr at `raw`, in the class and byte order of the file. */
#define FIELD(ident, raw, header, member)                                             \
	((ident)[EI_CLASS] == ELFCLASS64 ? MEMBER(ident, raw, Elf64_##header, member) \
					 : MEMBER(ident, raw, Elf32_##header, member))
#define MEMBER(ident, raw, type, member) \
	load_field(ident, (raw) + offsetof(type, member), sizeof(((type *)0)->member))

static uint64_t load_field(const uint8_t *ident, const uint8_t *raw, size_t bytes)
{
	uint64_t value = 0;

	for (size_t i = 0; i < bytes; i++)
		value = value << 8 | raw[ident[EI_DATA] == ELFDATA2MSB ? i : bytes - 1 - i];
	return value;
}

static uint64_t end_of(uint64_t at, uint64_t bytes)
{
	return at + MIN(bytes, UINT64_MAX - at);
}

static int find_program_end(const struct scan *scan, uint64_t *end, struct keel_error *err)
{
	const uint8_t *head = scan->head;
	uint64_t entry_bytes = FIELD(head, head, Ehdr, e_shentsize);
	uint64_t count = FIELD(head, head, Ehdr, e_shnum);
	uint8_t last[sizeof(Elf64_Shdr)];
	uint64_t last_end;

	*end = end_of(FIELD(head, head, Ehdr, e_shoff), count * entry_bytes);
	if (!count)
		return KEEL_OK;
	TRY(scan_read(scan, *end - entry_bytes, last, sizeof(last), err));
	last_end = end_of(FIELD(head, last, Shdr, sh_offset), FIELD(head, last, Shdr, sh_size));
	if (FIELD(head, last, Shdr, sh_type) != SHT_NOBITS)
		*end = MAX(*end, last_end);
	return KEEL_OK;
}

/* Some tools erase the mark, so a filesystem in the right place is enough. */
int scan_appimage(struct scan *scan, struct keel_error *err)
{
	struct span mark = span_of(scan->head + MARK_AT, sizeof(scan->head) - MARK_AT);
	struct detect_volume payload;
	uint64_t at;

	if (mem_compare(scan->head, ELFMAG, SELFMAG) != 0)
		return KEEL_OK;
	if (span_starts_with(mark, MARK_ISO))
		return FAIL(err, KEEL_EFORMAT,
			    "a type 1 AppImage, which keel does not read; "
			    "unpack it with `bsdtar -xf IMAGE`");
	TRY(find_program_end(scan, &at, err));
	TRY(scan_identify(scan, at, UINT64_MAX, &payload, err));
	if (payload.format == DETECT_OTHER && !span_starts_with(mark, MARK_SQUASHFS))
		return KEEL_OK;
	return scan_add(scan, "appimage", 0, at, UINT64_MAX, err);
}
