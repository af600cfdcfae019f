/*
 * unsupported.c - recognizes by their magic numbers the files that people mistake for an image, and
 * words the refusal of any volume that keel does not read.
 */
#include "block/scan.h"

#define MAGIC(at, bytes) at, sizeof(bytes) - 1, bytes
#define QEMU_IMG(format) "convert it with `qemu-img convert -f " format " -O raw IMAGE raw.img`"
#define DECOMPRESS(program) "decompress it with `" program " -dc IMAGE > raw.img`"

static const struct unsupported_format {
	const char *type;
	size_t magic_at, magic_bytes;
	const char *magic, *noun, *advice;
} unsupported_formats[] = {
	{ "qcow2", MAGIC(0, "QFI\xfb"), "a qcow2 disk image", QEMU_IMG("qcow2") },
	{ "vmdk", MAGIC(0, "KDMV"), "a VMDK disk image", QEMU_IMG("vmdk") },
	{ "vmdk", MAGIC(0, "# Disk DescriptorFile"), "a VMDK disk image", QEMU_IMG("vmdk") },
	{ "vdi", MAGIC(64, "\x7f\x10\xda\xbe"), "a VDI disk image", QEMU_IMG("vdi") },
	{ "vhd", MAGIC(0, "conectix"), "a VHD disk image", QEMU_IMG("vpc") },
	{ "vhdx", MAGIC(0, "vhdxfile"), "a VHDX disk image", QEMU_IMG("vhdx") },
	{ "android-sparse", MAGIC(0, "\x3a\xff\x26\xed"), "an Android sparse image",
	  "convert it with `simg2img IMAGE raw.img`" },
	{ "android-boot", MAGIC(0, "ANDROID!"), "an Android boot image",
	  "unpack it with `unpack_bootimg --boot_img IMAGE`" },
	{ "gzip", MAGIC(0, "\x1f\x8b\x08"), "a gzip file", DECOMPRESS("gzip") },
	{ "xz", MAGIC(0, "\xfd\x37zXZ\0"), "an xz file", DECOMPRESS("xz") },
	{ "zstd", MAGIC(0, "\x28\xb5\x2f\xfd"), "a zstd file", DECOMPRESS("zstd") },
	{ "bzip2", MAGIC(0, "BZh"), "a bzip2 file", DECOMPRESS("bzip2") },
	{ "lz4", MAGIC(0, "\x04\x22\x4d\x18"), "an lz4 file", DECOMPRESS("lz4") },
	{ "zip", MAGIC(0, "PK\3\4"), "a zip archive", "unpack it with `unzip IMAGE`" },
	{ "7z", MAGIC(0, "7z\xbc\xaf\x27\x1c"), "a 7z archive", "unpack it with `7z x IMAGE`" },
	{ "tar", MAGIC(257, "ustar"), "a tar archive",
	  "convert it with `sqfstar new.squashfs < IMAGE`" },
	{ "cpio", MAGIC(0, "07070"), "a cpio archive", "unpack it with `cpio -id < IMAGE`" },
	{ "uimage", MAGIC(0, "\x27\x05\x19\x56"), "a U-Boot image",
	  "if a filesystem is inside, name it as IMAGE@OFFSET" },
	{ "ubi", MAGIC(0, "UBI#"), "a UBI flash image",
	  "unpack it with `ubireader_extract_images IMAGE`" },
	{ "dwarfs", MAGIC(0, "DWARFS"), "a DwarFS image",
	  "unpack it with `dwarfsextract -i IMAGE`" },
	{ "elf", MAGIC(0, "\177ELF"), "an ELF program with no filesystem after it",
	  "if one is inside, name it as IMAGE@OFFSET" },
};

const char *unsupported_type(const uint8_t head[PROBE_HEAD_BYTES])
{
	for (size_t i = 0; i < ARRAY_LEN(unsupported_formats); i++) {
		const struct unsupported_format *format = &unsupported_formats[i];

		if (mem_compare(head + format->magic_at, format->magic, format->magic_bytes) == 0)
			return format->type;
	}
	return NULL;
}

int unsupported_refuse(const struct detect_volume *volume, struct keel_error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(unsupported_formats); i++)
		if (has_type(volume, unsupported_formats[i].type))
			return FAIL(err, KEEL_EFORMAT, "%s, which keel does not read; %s",
				    unsupported_formats[i].noun, unsupported_formats[i].advice);

	if (has_type(volume, TYPE_MISSING))
		return FAIL(err, KEEL_ECORRUPT,
			    "truncated image: it ends before its filesystem starts");
	if (has_type(volume, TYPE_AMBIGUOUS))
		return FAIL(err, KEEL_EFORMAT,
			    "ambiguous image: it has both %s superblock; "
			    "`wipefs` can erase the stale one",
			    formats_list(volume->superblocks, TITLE_WITH_ARTICLE, "and").text);
	if (has_type(volume, TYPE_UNKNOWN))
		return FAIL(err, KEEL_EFORMAT,
			    "not %s filesystem, or a disk, AppImage or SIF file that holds one",
			    formats_list(FORMATS_ALL, TITLE_FIRST_WITH_ARTICLE, "or").text);
	return FAIL(err, KEEL_EFORMAT, "holds %s, and keel reads only %s", volume->type,
		    formats_list(FORMATS_ALL, TITLE_LONG, "and").text);
}
