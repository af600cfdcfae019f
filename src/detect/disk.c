/* disk.c - parses the names of pinned formats, and opens the stack of a file's disk formats. */
#include "detect/disk.h"

#include "base/text.h"
#include "detect/scan.h"

static int fail_unknown_name(struct span name, struct keel_error *err)
{
	error_set(err, KEEL_EINVAL,
		  "no format is called '%.*s'; there are tar, cpio, zip, oci, docker, %s, "
		  "and for a disk " DISK_RAW,
		  SPAN_ARG(name), formats_list(FORMATS_ALL, TITLE_NAME, "and").text);
	disk_formats_append_names(err);
	return KEEL_EINVAL;
}

/* DISK-2 */
static bool has_room_for_disk(const struct detect_pin *pin)
{
	return !pin->ends_raw && pin->disk_count < DISK_MAX_DEPTH &&
	       (!pin->disk_count || disk_format_is_compression(pin->disks[pin->disk_count - 1]));
}

static int pin_name(struct detect_pin *pin, struct span name, struct keel_error *err)
{
	const struct disk_format *disk = disk_format_named(name);
	bool is_raw = span_is(name, DISK_RAW);
	const struct format *filesystem;
	char text[32];

	text_format(text, sizeof(text), "%.*s", SPAN_ARG(name));
	filesystem = format_named(text);
	if (!disk && !is_raw && !filesystem)
		return fail_unknown_name(name, err);
	if (pin->filesystem || (disk && !has_room_for_disk(pin)) || (is_raw && pin->ends_raw))
		return FAIL(err, KEEL_EINVAL,
			    "the format '%s' is out of place: name at most a compression, a disk "
			    "format and a filesystem, in that order",
			    text);
	if (disk)
		pin->disks[pin->disk_count++] = disk;
	pin->ends_raw |= is_raw;
	pin->filesystem = filesystem;
	return KEEL_OK;
}

int detect_pin_parse(const char *names, struct detect_pin *out, struct keel_error *err)
{
	struct span rest = span_str(names);

	*out = (struct detect_pin){ 0 };
	for (;;) {
		size_t len = span_find(rest, ',');

		TRY(pin_name(out, span_of(rest.ptr, len), err));
		if (len == rest.len)
			return KEEL_OK;
		rest = span_after(rest, len + 1);
	}
}

static int fail_not_as_pinned(const struct disk_format *pinned, struct keel_error *err)
{
	return FAIL(err, KEEL_EFORMAT, "does not have the format %s", pinned->name);
}

/*
 * DISK-1. Compression that is in doubt stays undecoded, and detect_layout() then treats it like
 * any file that is both an archive and a disk. It also stays so if its index is damaged, since a
 * stream may still be read from its start.
 */
static int push_detected(const struct runtime *rt, const struct detect_image *image,
			 const struct disk_format *format, struct disk_stack *stack,
			 struct keel_error *err)
{
	struct detect_volume raw;
	bool is_in_doubt = scan_finds_filesystem(image, &raw);
	int rc;

	if (disk_format_is_compression(format)) {
		rc = is_in_doubt ? KEEL_OK : disk_stack_push(stack, rt, format, err);
		return rc == KEEL_ECORRUPT || rc == KEEL_EFORMAT ? KEEL_OK : rc;
	}
	if (is_in_doubt)
		return FAIL_REASON(err, KEEL_EFORMAT, KEEL_REASON_AMBIGUOUS_FORMAT,
				   "ambiguous file: it has a header of the format %s, but read "
				   "as " DISK_RAW " it holds %s at byte %ju",
				   format->name, raw.type, (uintmax_t)raw.offset_bytes);
	return disk_stack_push(stack, rt, format, err);
}

/* Open one more format, if there is one. `*used` counts the pinned ones that are open. */
static int push_next(const struct runtime *rt, const struct detect_pin *pin, size_t *used,
		     const struct detect_image *image, struct disk_stack *stack,
		     struct keel_error *err)
{
	const struct disk_format *pinned = *used < pin->disk_count ? pin->disks[*used] : NULL;
	const struct disk_format *found;

	if (!pinned && pin->ends_raw)
		return KEEL_OK;
	TRY(disk_format_probe(stack->device, &found, err));
	if (pinned && found == pinned) {
		++*used;
		return disk_stack_push(stack, rt, found, err);
	}
	/* Compression need not be named: no guest can give a pinned format another's header. */
	if (pinned && (!disk_format_is_compression(found) || disk_format_is_compression(pinned)))
		return fail_not_as_pinned(pinned, err);
	return found ? push_detected(rt, image, found, stack, err) : KEEL_OK;
}

int detect_disk(const struct runtime *rt, const struct detect_pin *pin, struct detect_image *image,
		struct disk_stack *stack, struct keel_error *err)
{
	size_t used = 0, depth;

	*stack = (struct disk_stack){ .device = image->device };
	image->pinned = pin->filesystem;
	do {
		depth = stack->depth;
		TRY(push_next(rt, pin, &used, image, stack, err));
		image->device = stack->device;
	} while (stack->depth > depth && disk_format_is_compression(stack->layers[depth].format));
	image->is_disk = pin->ends_raw || stack->depth;
	return used < pin->disk_count ? fail_not_as_pinned(pin->disks[used], err) : KEEL_OK;
}

int detect_reopen_disk(const struct runtime *rt, const char *formats, struct block_device *file,
		       struct disk_stack *stack, struct keel_error *err)
{
	struct detect_pin pin = { 0 };

	*stack = (struct disk_stack){ .device = file };
	if (*formats)
		TRY(detect_pin_parse(formats, &pin, err));
	for (size_t i = 0; i < pin.disk_count; i++) {
		const struct disk_format *found;

		TRY(disk_format_probe(stack->device, &found, err));
		if (found == pin.disks[i])
			TRY(disk_stack_push(stack, rt, found, err));
		if (stack->depth == i)
			return fail_not_as_pinned(pin.disks[i], err);
	}
	return KEEL_OK;
}
