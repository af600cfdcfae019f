/*
 * formats.c - the table of filesystem formats, and lookups in it.
 *
 * To add a filesystem, include its header and add a row. The order of the rows is the order in
 * which messages list the formats, and it breaks a tie between two bare magic numbers.
 */
#include "servers/formats.h"

#include "base/text.h"
#include "block/decoder.h"
#include "servers/erofs/erofs.h"
#include "servers/ext/ext.h"
#include "servers/fat/fat.h"
#include "servers/squashfs/squashfs.h"

static const struct format formats[] = {
	{ "squashfs", squashfs_probe, squashfs_mount, .title = "SquashFS",
	  .identify = squashfs_identify,
	  .magics = { MAGIC_AT(0, "hsqs"), MAGIC_AT(0, "sqsh"), MAGIC_AT(0, "shsq"),
		      MAGIC_AT(0, "qshs"), MAGIC_AT(0, "hsqt"), MAGIC_AT(0, "tqsh"),
		      MAGIC_AT(0, "zlqs"), MAGIC_AT(0, "sqlz") } },
	{ "ext", ext_probe, ext_mount, "ext", "ext2/3/4", .writable = true,
	  .identify = ext_identify, .magics = { MAGIC_AT(1080, "\x53\xef") },
	  .copies_superblock = true },
	{ "erofs", erofs_probe, erofs_mount, "EROFS", .identify = erofs_identify,
	  .magics = { MAGIC_AT(1024, "\xe2\xe1\xf5\xe0") } },
	{ "vfat", fat_probe, fat_mount, "FAT", .writable = true, .identify = fat_identify,
	  .magics = { MAGIC_AT(510, "\x55\xaa"), MAGIC_AT(54, "FAT"), MAGIC_AT(82, "FAT32") },
	  .alias = "fat", .copies_superblock = true, .is_for_booting = true, .ignores_case = true },
};

_Static_assert(ARRAY_LEN(formats) <= 8 * sizeof(format_set), "a set has a bit for every row");

static format_set bit_of(size_t row)
{
	return (format_set)1 << row;
}

struct format_matches formats_probe(struct span head, struct block_device *volume)
{
	struct format_matches matches = { 0 };

	for (size_t row = 0; row < ARRAY_LEN(formats); row++) {
		enum probe_result result = formats[row].probe(head, volume);

		if (result == PROBE_SUPERBLOCK)
			matches.superblock |= bit_of(row);
		if (result == PROBE_MAGIC_ONLY)
			matches.magic_only |= bit_of(row);
	}
	return matches;
}

/* Take the format that comes first in the table out of `*set`. NULL if the set is empty. */
static const struct format *take_first(format_set *set)
{
	for (size_t row = 0; row < ARRAY_LEN(formats); row++) {
		if (*set & bit_of(row)) {
			*set &= ~bit_of(row);
			return &formats[row];
		}
	}
	return NULL;
}

const struct format *formats_first(format_set set)
{
	return take_first(&set);
}

format_set formats_only(const struct format *format)
{
	return format ? bit_of((size_t)(format - formats)) : 0;
}

bool formats_are_several(format_set set)
{
	return take_first(&set) && formats_first(set);
}

format_set formats_writable(void)
{
	format_set set = 0;

	for (size_t row = 0; row < ARRAY_LEN(formats); row++)
		if (formats[row].writable)
			set |= bit_of(row);
	return set;
}

const struct format *format_named(const char *name)
{
	for (size_t row = 0; row < ARRAY_LEN(formats); row++)
		if (str_compare(formats[row].name, name) == 0 ||
		    (formats[row].alias && str_compare(formats[row].alias, name) == 0))
			return &formats[row];
	return NULL;
}

static const char *title_of(const struct format *format, enum title_style style)
{
	if (style == TITLE_NAME)
		return format->name;
	return style == TITLE_LONG && format->long_title ? format->long_title : format->title;
}

static const char *article_of(const char *title)
{
	struct span vowels = span_str("aeiouAEIOU");

	return span_find(vowels, (uint8_t)title[0]) < vowels.len ? "an " : "a ";
}

struct format_list formats_list(format_set set, enum title_style style, const char *conjunction)
{
	struct format_list list = { "" };
	const struct format *format;
	size_t len = 0;

	while ((format = take_first(&set))) {
		bool article =
			style == TITLE_WITH_ARTICLE || (style == TITLE_FIRST_WITH_ARTICLE && !len);
		const char *title = title_of(format, style);

		if (len && formats_first(set))
			len += text_format(list.text + len, sizeof(list.text) - len, ", ");
		else if (len)
			len += text_format(list.text + len, sizeof(list.text) - len, " %s ",
					   conjunction);
		len += text_format(list.text + len, sizeof(list.text) - len, "%s%s",
				   article ? article_of(title) : "", title);
	}
	return list;
}

void formats_warm_up(const struct heap *heap)
{
	IGNORE(block_decoder_warm_up(heap));
}
