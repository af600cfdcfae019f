/*
 * unsupported.c - recognizes by their magic numbers the files that people mistake for an image, and
 * words the refusal of any volume that keel does not read.
 */
#include "detect/scan.h"

#define USTAR_AT 257
#define MAGIC(at, bytes) at, sizeof(bytes) - 1, bytes
#define BY_OFFSET "name it as IMAGE@OFFSET"
#define QEMU_IMG(format) "convert it with `qemu-img convert -f " format " -O raw IMAGE raw.img`"

static const struct unsupported_format {
	const char *type;
	size_t magic_at, magic_bytes;
	const char *magic, *noun, *advice;
} unsupported_formats[] = {
	{ "vmdk", MAGIC(0, "KDMV"), "a VMDK disk image", QEMU_IMG("vmdk") },
	{ "vmdk", MAGIC(0, "# Disk DescriptorFile"), "a VMDK disk image", QEMU_IMG("vmdk") },
	{ "vdi", MAGIC(64, "\x7f\x10\xda\xbe"), "a VDI disk image", QEMU_IMG("vdi") },
	{ "vhd", MAGIC(0, "conectix"), "a VHD disk image", QEMU_IMG("vpc") },
	{ "vhdx", MAGIC(0, "vhdxfile"), "a VHDX disk image", QEMU_IMG("vhdx") },
	{ "qed", MAGIC(0, "QED\0"), "a QED disk image", QEMU_IMG("qed") },
	{ "parallels", MAGIC(0, "WithoutFreeSpace"), "a Parallels disk image",
	  QEMU_IMG("parallels") },
	{ "parallels", MAGIC(0, "WithouFreSpacExt"), "a Parallels disk image",
	  QEMU_IMG("parallels") },
	{ "ewf", MAGIC(0, "EVF\t\r\n\xff\0"), "an EWF disk image",
	  "convert it with `ewfexport IMAGE`" },
	{ "android-boot", MAGIC(0, "ANDROID!"), "an Android boot image",
	  "unpack it with `unpack_bootimg --boot_img IMAGE`" },
	{ "7z", MAGIC(0, "7z\xbc\xaf\x27\x1c"), "a 7z archive", "unpack it with `7z x IMAGE`" },
	{ "rar", MAGIC(0, "Rar!\x1a\x07"), "a RAR archive", "unpack it with `unrar x IMAGE`" },
	{ "deb", MAGIC(0, "!<arch>\ndebian-binary"), "a Debian package",
	  "pipe its files in from `dpkg-deb --fsys-tarfile IMAGE`" },
	{ "rpm", MAGIC(0, "\xed\xab\xee\xdb"), "an RPM package",
	  "pipe its files in from `rpm2cpio IMAGE`" },
	{ "compress", MAGIC(0, "\x1f\x9d"), "a .Z file", "pipe it in from `gzip -dc IMAGE`" },
	{ "lzip", MAGIC(0, "LZIP"), "an lzip file", "pipe it in from `lzip -dc IMAGE`" },
	{ "lzma", MAGIC(0, "\x5d\0\0"), "an LZMA file", "pipe it in from `xz -dc IMAGE`" },
	{ "lzop", MAGIC(0, "\x89LZO\0"), "an lzop file", "pipe it in from `lzop -dc IMAGE`" },
	{ "uimage", MAGIC(0, "\x27\x05\x19\x56"), "a U-Boot image",
	  "if a filesystem is inside, " BY_OFFSET },
	{ "ubi", MAGIC(0, "UBI#"), "a UBI flash image",
	  "unpack it with `ubireader_extract_images IMAGE`" },
	{ "dwarfs", MAGIC(0, "DWARFS"), "a DwarFS image",
	  "unpack it with `dwarfsextract -i IMAGE`" },
	{ "elf", MAGIC(0, "\177ELF"), "an ELF program with no filesystem after it",
	  "if one is inside, " BY_OFFSET },
};

/* The types of archive_type(). */
static const struct archive_noun {
	const char *type, *noun;
	bool is_compressor;
} archive_nouns[] = {
	{ "tar", "a tar archive", false }, { "cpio", "a cpio archive", false },
	{ "zip", "a zip archive", false }, { "gzip", "a gzip file", true },
	{ "xz", "an xz file", true },	   { "zstd", "a zstd file", true },
	{ "bzip2", "a bzip2 file", true }, { "lz4", "an lz4 file", true },
};

static const struct archive_noun *find_archive(const char *type)
{
	for (size_t i = 0; i < ARRAY_LEN(archive_nouns); i++)
		if (str_compare(archive_nouns[i].type, type) == 0)
			return &archive_nouns[i];
	return NULL;
}

static const struct unsupported_format *find_unsupported(const char *type)
{
	for (size_t i = 0; i < ARRAY_LEN(unsupported_formats); i++)
		if (str_compare(unsupported_formats[i].type, type) == 0)
			return &unsupported_formats[i];
	return NULL;
}

const char *unsupported_type(const uint8_t head[PROBE_HEAD_BYTES])
{
	for (size_t i = 0; i < ARRAY_LEN(unsupported_formats); i++) {
		const struct unsupported_format *format = &unsupported_formats[i];

		if (mem_compare(head + format->magic_at, format->magic, format->magic_bytes) == 0)
			return format->type;
	}
	/* archive_type() wants a header that is whole. */
	return mem_compare(head + USTAR_AT, "ustar", 5) == 0 ? "tar" : NULL;
}

/* For a whole file, the user sees this only after the reader of archives has turned it down. */
static int refuse_archive(const struct archive_noun *archive, const struct detect_volume *volume,
			  struct keel_error *err)
{
	if (volume->offset_bytes)
		return FAIL(err, KEEL_EFORMAT, "%s, which keel reads only as a whole file",
			    archive->noun);
	if (!archive->is_compressor)
		return FAIL(err, KEEL_EFORMAT, "starts like %s, but is not a valid one",
			    archive->noun);
	return FAIL(err, KEEL_EFORMAT, "%s, and no disk image", archive->noun);
}

/* Whether a filesystem could be somewhere inside. None is smaller than a page. */
static int advise_search(const struct detect_volume *volume, struct keel_error *err)
{
	if (volume->size_bytes > 4096)
		error_set_reason(err, KEEL_REASON_SCAN);
	return KEEL_EFORMAT;
}

static int refuse_unknown(const struct detect_volume *volume, struct keel_error *err)
{
	error_set(err, KEEL_EFORMAT,
		  "not %s filesystem, a disk, AppImage or SIF file that holds one, "
		  "or a tar, cpio or zip archive",
		  formats_list(FORMATS_ALL, TITLE_FIRST_WITH_ARTICLE, "or").text);
	return advise_search(volume, err);
}

static int refuse_file(const struct unsupported_format *format, const struct detect_volume *volume,
		       struct keel_error *err)
{
	error_set(err, KEEL_EFORMAT, "%s, which keel does not read; %s", format->noun,
		  format->advice);
	return span_ends_with(span_str(format->advice), BY_OFFSET) ? advise_search(volume, err)
								   : KEEL_EFORMAT;
}

int unsupported_refuse(const struct detect_volume *volume, struct keel_error *err)
{
	const struct unsupported_format *format = find_unsupported(volume->type);
	const struct archive_noun *archive = find_archive(volume->type);

	if (format)
		return refuse_file(format, volume, err);
	if (archive)
		return refuse_archive(archive, volume, err);
	if (has_type(volume, TYPE_MISSING))
		return FAIL(err, KEEL_ECORRUPT,
			    "truncated image: it ends before its filesystem starts");
	if (has_type(volume, TYPE_AMBIGUOUS))
		return FAIL_REASON(
			err, KEEL_EFORMAT, KEEL_REASON_AMBIGUOUS_FORMAT,
			"ambiguous image: it has both %s superblock; "
			"`wipefs` can erase the stale one",
			formats_list(volume->superblocks, TITLE_WITH_ARTICLE, "and").text);
	if (has_type(volume, TYPE_UNKNOWN))
		return refuse_unknown(volume, err);
	return FAIL(err, KEEL_EFORMAT, "holds %s, and keel reads only %s", volume->type,
		    formats_list(FORMATS_ALL, TITLE_LONG, "and").text);
}

int unsupported_refuse_other(const struct detect_volume *volume, const struct format *pinned,
			     struct keel_error *err)
{
	const struct unsupported_format *format = find_unsupported(volume->type);
	const struct archive_noun *archive = find_archive(volume->type);

	error_set(err, KEEL_EFORMAT, "not %s filesystem",
		  formats_list(formats_only(pinned), TITLE_WITH_ARTICLE, "").text);
	if (format || archive)
		error_append(err, ", but %s", format ? format->noun : archive->noun);
	else if (!has_type(volume, TYPE_UNKNOWN))
		error_append(err, ": it holds %s", volume->type);
	return KEEL_EFORMAT;
}

int unsupported_refuse_in_disk(const char *archive, struct keel_error *err)
{
	return FAIL(err, KEEL_EFORMAT, "the disk starts as %s, and holds no filesystem",
		    find_archive(archive)->noun);
}

int unsupported_refuse_both(const char *archive, const struct detect_volume *volume,
			    struct keel_error *err)
{
	return FAIL_REASON(err, KEEL_EFORMAT, KEEL_REASON_AMBIGUOUS_FORMAT,
			   "ambiguous file: it starts as %s, and has %s filesystem at byte %ju",
			   find_archive(archive)->noun,
			   formats_list(volume->superblocks, TITLE_WITH_ARTICLE, "or").text,
			   (uintmax_t)volume->offset_bytes);
}

int unsupported_refuse_as_disk(const char *archive, struct keel_error *err)
{
	return FAIL(err, KEEL_EFORMAT, "%s, and no disk image", find_archive(archive)->noun);
}
