/* disk.c - parses the names of pinned formats, and opens the disk in a file. */
#include "detect/disk.h"

#include "base/text.h"
#include "detect/scan.h"

static int fail_unknown_name(const char *name, struct keel_error *err)
{
	error_set(err, KEEL_EINVAL,
		  "no format is called '%s'; there are tar, cpio, zip, oci, docker, %s, "
		  "and for a disk " DISK_RAW,
		  name, formats_list(FORMATS_ALL, TITLE_NAME, "and").text);
	disk_formats_append_names(err);
	return KEEL_EINVAL;
}

static int fail_out_of_place(const char *name, struct keel_error *err)
{
	return FAIL(err, KEEL_EINVAL,
		    "the format '%s' is out of place: name at most a compression, a disk format "
		    "and a filesystem, in that order",
		    name);
}

static bool is_disk_name(const char *name)
{
	return disk_format_named(name) || str_compare(name, DISK_RAW) == 0;
}

static int pin_name(struct detect_pin *pin, const char *name, struct keel_error *err)
{
	const struct disk_format *disk = disk_format_named(name);
	const struct format *filesystem = format_named(name);
	bool is_disk = is_disk_name(name);

	if (!is_disk && !filesystem)
		return fail_unknown_name(name, err);
	if (pin->filesystem || (is_disk && pin->has_disk))
		return fail_out_of_place(name, err);
	if (is_disk)
		*pin = (struct detect_pin){ .has_disk = true, .disk = disk };
	pin->filesystem = filesystem;
	return KEEL_OK;
}

int detect_pin_parse(const char *names, struct detect_pin *out, struct keel_error *err)
{
	bool is_list = names[span_find(span_str(names), ',')];

	*out = (struct detect_pin){ 0 };
	do {
		int len = (int)span_find(span_str(names), ',');
		char name[32];

		text_format(name, sizeof(name), "%.*s", len, names);
		if (is_list && !is_disk_name(name) && !format_named(name))
			return fail_out_of_place(name, err);
		TRY(pin_name(out, name, err));
		names += len;
	} while (*names++);
	return KEEL_OK;
}

static int find_format(const struct detect_pin *pin, const struct detect_image *file,
		       const struct disk_format **out, struct keel_error *err)
{
	struct detect_volume raw;

	*out = NULL;
	if (pin->has_disk && !pin->disk)
		return KEEL_OK;
	TRY(disk_format_probe(file->device, out, err));
	if (pin->has_disk && *out != pin->disk)
		return FAIL(err, KEEL_EFORMAT, "does not have the format %s", pin->disk->name);
	/* DISK-1 */
	if (!pin->has_disk && *out && scan_finds_filesystem(file, &raw))
		return FAIL_REASON(err, KEEL_EFORMAT, KEEL_REASON_AMBIGUOUS_FORMAT,
				   "ambiguous file: it has a header of the format %s, but read "
				   "as " DISK_RAW " it holds %s at byte %ju",
				   (*out)->name, raw.type, (uintmax_t)raw.offset_bytes);
	return KEEL_OK;
}

int detect_open_disk(const struct runtime *rt, const struct detect_pin *pin,
		     struct detect_image *image, struct detect_disk *out, struct keel_error *err)
{
	struct detect_disk disk = { .device = image->device };

	TRY(find_format(pin, image, &disk.format, err));
	if (disk.format) {
		TRY(disk.format->open(rt, image->device, &disk.decoded, err));
		disk.device = &disk.decoded->device;
	}
	image->device = disk.device;
	image->pinned = pin->filesystem;
	image->is_disk = pin->has_disk || disk.format;
	*out = disk;
	return KEEL_OK;
}
