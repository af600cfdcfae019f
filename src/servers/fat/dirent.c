/* dirent.c - converts between UTF-8 and the short names, long names and label of a directory. */
#include "servers/fat/dirent.h"

#include "base/entry.h"
#include "base/escape.h"
#include "base/table.h"
#include "base/text.h"

enum { LONG_ORDINAL = 0, LONG_CHECKSUM = 13, LONG_IS_LAST = 0x40 };
enum { ESCAPED_E5 = 0x05 }; /* as a first byte, where 0xe5 itself would mean a free slot */
enum { HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATE_END = 0xe000 };
enum { MAX_UNITS = MAX_LONG_SLOTS * DOS_UNITS_PER_SLOT, COUNTED_ALIASES = 9 };

static const uint8_t unit_offsets[DOS_UNITS_PER_SLOT] = { 1,  3,  5,  7,  9,  14, 16,
							  18, 20, 22, 24, 28, 30 };

/* The upper half of code page 850, which mtools and dosfstools assume too. */
static const uint16_t code_page[128] = {
	0x00c7, 0x00fc, 0x00e9, 0x00e2, 0x00e4, 0x00e0, 0x00e5, 0x00e7, 0x00ea, 0x00eb, 0x00e8,
	0x00ef, 0x00ee, 0x00ec, 0x00c4, 0x00c5, 0x00c9, 0x00e6, 0x00c6, 0x00f4, 0x00f6, 0x00f2,
	0x00fb, 0x00f9, 0x00ff, 0x00d6, 0x00dc, 0x00f8, 0x00a3, 0x00d8, 0x00d7, 0x0192, 0x00e1,
	0x00ed, 0x00f3, 0x00fa, 0x00f1, 0x00d1, 0x00aa, 0x00ba, 0x00bf, 0x00ae, 0x00ac, 0x00bd,
	0x00bc, 0x00a1, 0x00ab, 0x00bb, 0x2591, 0x2592, 0x2593, 0x2502, 0x2524, 0x00c1, 0x00c2,
	0x00c0, 0x00a9, 0x2563, 0x2551, 0x2557, 0x255d, 0x00a2, 0x00a5, 0x2510, 0x2514, 0x2534,
	0x252c, 0x251c, 0x2500, 0x253c, 0x00e3, 0x00c3, 0x255a, 0x2554, 0x2569, 0x2566, 0x2560,
	0x2550, 0x256c, 0x00a4, 0x00f0, 0x00d0, 0x00ca, 0x00cb, 0x00c8, 0x0131, 0x00cd, 0x00ce,
	0x00cf, 0x2518, 0x250c, 0x2588, 0x2584, 0x00a6, 0x00cc, 0x2580, 0x00d3, 0x00df, 0x00d4,
	0x00d2, 0x00f5, 0x00d5, 0x00b5, 0x00fe, 0x00de, 0x00da, 0x00db, 0x00d9, 0x00fd, 0x00dd,
	0x00af, 0x00b4, 0x00ad, 0x00b1, 0x2017, 0x00be, 0x00b6, 0x00a7, 0x00f7, 0x00b8, 0x00b0,
	0x00a8, 0x00b7, 0x00b9, 0x00b3, 0x00b2, 0x25a0, 0x00a0,
};

static uint32_t oem_decode(uint8_t byte, bool lower)
{
	uint32_t character;

	if (byte < 0x80)
		return lower ? ascii_lower(byte) : byte;
	character = code_page[byte - 0x80];
	for (size_t i = 0; lower && i < ARRAY_LEN(code_page); i++)
		if (code_page[i] != character && dos_upper(code_page[i]) == character)
			return code_page[i];
	return character;
}

/* Some of the bytes of a slot's name, without their padding. */
static struct span oem_part(const uint8_t *slot, size_t start, size_t len)
{
	struct span part = span_of(slot + start, span_find(span_of(slot + start, len), 0));

	while (part.len && part.ptr[part.len - 1] == ' ')
		part.len--;
	return part;
}

static void put_oem(struct buf *out, const uint8_t *slot, struct span part, bool lower)
{
	for (const uint8_t *at = part.ptr; at < part.ptr + part.len; at++)
		buf_put_utf8(out, oem_decode(at == slot && *at == ESCAPED_E5 ? 0xe5 : *at, lower));
}

void fat_short_name_decode(const uint8_t *entry, struct name *out)
{
	struct span extension = oem_part(entry, DOS_BASE_BYTES, DOS_EXTENSION_BYTES);
	struct buf text = buf_fixed(out->text, sizeof(out->text));

	put_oem(&text, entry, oem_part(entry, 0, DOS_BASE_BYTES),
		entry[ENTRY_CASE] & DOS_LOWER_BASE);
	if (extension.len)
		buf_u8(&text, '.');
	put_oem(&text, entry, extension, entry[ENTRY_CASE] & DOS_LOWER_EXTENSION);
	out->len = text.len;
}

void fat_label_decode(const uint8_t *slot, struct buf *out)
{
	put_oem(out, slot, oem_part(slot, 0, DOS_SHORT_BYTES), false);
}

static uint8_t short_name_checksum(const uint8_t *entry)
{
	uint8_t sum = 0;

	for (size_t i = 0; i < DOS_SHORT_BYTES; i++)
		sum = (uint8_t)((sum << 7 | sum >> 1) + entry[i]);
	return sum;
}

uint32_t fat_long_name_slots(const uint8_t *entry, uint32_t before)
{
	uint8_t checksum = short_name_checksum(entry);

	for (uint32_t ordinal = 1; ordinal <= MIN(before, MAX_LONG_SLOTS); ordinal++) {
		const uint8_t *slot = entry - (size_t)ordinal * SLOT_BYTES;

		if (!slot_is_long_name(slot) || slot[LONG_CHECKSUM] != checksum ||
		    (slot[LONG_ORDINAL] & ~(uint32_t)LONG_IS_LAST) != ordinal)
			break;
		if (slot[LONG_ORDINAL] & LONG_IS_LAST)
			return ordinal;
	}
	return 0;
}

/* How far before its entry a unit of the long name is. */
static size_t unit_distance(size_t index)
{
	return (index / DOS_UNITS_PER_SLOT + 1) * SLOT_BYTES -
	       unit_offsets[index % DOS_UNITS_PER_SLOT];
}

bool fat_long_name_decode(const uint8_t *entry, uint32_t before, struct name *out)
{
	size_t units = (size_t)fat_long_name_slots(entry, before) * DOS_UNITS_PER_SLOT;
	struct buf text = buf_fixed(out->text, sizeof(out->text));

	for (size_t i = 0; i < units; i++) {
		uint32_t character = load_le16(entry - unit_distance(i));

		if (!character)
			break;
		if (character >= HIGH_SURROGATE && character < SURROGATE_END) {
			uint32_t low = ++i < units ? load_le16(entry - unit_distance(i)) : 0;

			if (character >= LOW_SURROGATE || low < LOW_SURROGATE ||
			    low >= SURROGATE_END)
				return false;
			character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
		}
		buf_put_utf8(&text, character);
	}
	out->len = text.len;
	return !text.failed && name_is_valid(name_span(out));
}

void fat_name_decode(const uint8_t *entry, uint32_t before, struct name *out)
{
	if (!fat_long_name_decode(entry, before, out))
		fat_short_name_decode(entry, out);
}

/* `name` is valid UTF-8, and not empty. */
static uint32_t take_character(struct span *name)
{
	uint32_t character;

	*name = span_after(*name, utf8_decode(name->ptr, name->len, &character));
	return character;
}

static size_t to_utf16(struct span name, uint16_t units[MAX_UNITS])
{
	size_t count = 0;

	while (name.len) {
		uint32_t character = take_character(&name);

		if (character > 0xffff) {
			units[count++] = (uint16_t)(HIGH_SURROGATE | (character - 0x10000) >> 10);
			character = LOW_SURROGATE | (character & 0x3ff);
		}
		units[count++] = (uint16_t)character;
	}
	return count;
}

void fat_long_name_encode(struct span name, uint8_t *entry, uint32_t count)
{
	uint16_t units[MAX_UNITS];
	size_t len = to_utf16(name, units);

	for (uint32_t ordinal = 1; ordinal <= count; ordinal++) {
		uint8_t *slot = entry - (size_t)ordinal * SLOT_BYTES;

		mem_zero(slot, SLOT_BYTES);
		slot[LONG_ORDINAL] = (uint8_t)(ordinal == count ? ordinal | LONG_IS_LAST : ordinal);
		slot[ENTRY_ATTRIBUTES] = FAT_LONG_NAME;
		slot[LONG_CHECKSUM] = short_name_checksum(entry);
	}
	for (size_t i = 0; i < (size_t)count * DOS_UNITS_PER_SLOT; i++)
		store_le16(entry - unit_distance(i), i < len ? units[i] : i == len ? 0 : 0xffff);
}

/* Spell `part` as a short name can, and pad it. Returns its length without the padding. */
static size_t abbreviate(struct span part, uint8_t *out, size_t room)
{
	size_t len = 0;

	while (part.len && len < room) {
		uint32_t character = dos_upper(take_character(&part));

		if (character != ' ' && character != '.')
			out[len++] = dos_short_allows(character) ? (uint8_t)character : '_';
	}
	for (size_t i = len; i < room; i++)
		out[i] = ' ';
	return len;
}

/* Where the dot before the extension is, or name.len. Leading dots belong to the base. */
static size_t extension_dot(struct span name)
{
	size_t start = 0, dot = name.len;

	while (start < name.len && (name.ptr[start] == '.' || name.ptr[start] == ' '))
		start++;
	for (size_t i = start; i < name.len; i++)
		if (name.ptr[i] == '.')
			dot = i;
	return dot;
}

static bool spells(const struct dos_short_name *alias, struct span name)
{
	uint8_t entry[SLOT_BYTES] = { 0 };
	struct name text;

	entry_set_short_name(entry, alias);
	fat_short_name_decode(entry, &text);
	return dos_name_equal(name_span(&text), name);
}

/*
 * A name that fits 8.3 but for its case is its own alias. Others get "~1" to "~9", and then a hash,
 * so that the attempts do not grow with the number of similar names.
 */
void fat_alias_propose(struct span name, uint32_t attempt, struct dos_short_name *out)
{
	size_t dot = extension_dot(name), tail_len;
	size_t len = abbreviate(span_of(name.ptr, dot), out->bytes, DOS_BASE_BYTES);
	uint64_t hash = hash_bytes(attempt, name);
	char tail[DOS_BASE_BYTES + 1];

	abbreviate(span_after(name, dot), out->bytes + DOS_BASE_BYTES, DOS_EXTENSION_BYTES);
	out->lower = 0;
	if (!attempt && spells(out, name))
		return;
	if (attempt < COUNTED_ALIASES)
		tail_len = text_format(tail, sizeof(tail), "~%u", attempt + 1);
	else
		tail_len = text_format(tail, sizeof(tail), "%04x~%u", (unsigned)(hash & 0xffff),
				       (unsigned)((hash >> 16) % 9 + 1));
	len = MIN(len, DOS_BASE_BYTES - tail_len);
	for (size_t i = 0; i < tail_len; i++)
		out->bytes[len + i] = (uint8_t)dos_upper((uint8_t)tail[i]);
}
