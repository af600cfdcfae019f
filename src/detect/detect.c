/*
 * detect.c - identifies the volumes of an image with the probes of servers/formats.h, and chooses
 * the one that the user named.
 *
 * DETECT-1  A bare filesystem that keel reads is recognized from one read, without the host's
 *           name_unknown().
 * DETECT-2  Nothing is guessed. An image that reads in two ways lists both, and a volume with two
 *           superblocks is refused. So is an archive in which there also seems to be a readable
 *           volume, unless the format is pinned.
 */
#include "base/text.h"
#include "block/range.h"
#include "detect/scan.h"

static void set_type(struct detect_volume *volume, const char *type)
{
	text_format(volume->type, sizeof(volume->type), "%s", type);
}

static void set_format(const struct scan *scan, struct detect_volume *volume,
		       const struct format *format)
{
	const struct format *pinned = scan->image->pinned;

	volume->format = !pinned || pinned == format ? format : NULL;
	set_type(volume, format->name);
}

/* Of several formats, the pinned one wins. */
static format_set narrow(const struct scan *scan, format_set set)
{
	format_set pinned = formats_only(scan->image->pinned);

	return set & pinned ? pinned : set;
}

/* Set the type by the superblocks in the volume. Returns the formats that found only a magic. */
static format_set classify(const struct scan *scan, const uint8_t *head,
			   struct detect_volume *volume)
{
	struct format_matches matches;
	struct block_range range;

	block_range_init(&range, scan->image->device, volume->offset_bytes, volume->size_bytes);
	matches = formats_probe(span_of(head, PROBE_HEAD_BYTES), &range.device);
	volume->superblocks = narrow(scan, matches.superblock);
	if (formats_are_several(volume->superblocks))
		set_type(volume, TYPE_AMBIGUOUS);
	else if (volume->superblocks)
		set_format(scan, volume, formats_first(volume->superblocks));
	else
		set_type(volume, TYPE_UNKNOWN);
	return narrow(scan, matches.magic_only);
}

/* With nothing better to go by, a magic number is enough: its server will name the damage. */
static void classify_unknown(const struct scan *scan, const uint8_t *head, format_set magic_only,
			     struct detect_volume *volume)
{
	if (archive_type(head))
		set_type(volume, archive_type(head));
	else if (unsupported_type(head))
		set_type(volume, unsupported_type(head));
	else if (magic_only)
		set_format(scan, volume, formats_first(magic_only));
	else if (volume->size_bytes && scan->image->name_unknown)
		scan->image->name_unknown(scan->image->device, volume, NULL);
}

int scan_identify(const struct scan *scan, uint64_t at, uint64_t bytes, struct detect_volume *out,
		  struct keel_error *err)
{
	struct block_device *device = scan->image->device;
	uint8_t head[PROBE_HEAD_BYTES] = { 0 };
	format_set magic_only;

	*out = (struct detect_volume){ .offset_bytes = MIN(at, device->size_bytes) };
	out->size_bytes = MIN(bytes, device->size_bytes - out->offset_bytes);
	out->is_cut_off = out->size_bytes < bytes;
	if (bytes && !out->size_bytes) {
		set_type(out, TYPE_MISSING);
		return KEEL_OK;
	}
	TRY(block_read_bytes(device, at, head, (size_t)MIN(sizeof(head), out->size_bytes), err));
	magic_only = classify(scan, head, out);
	if (has_type(out, TYPE_UNKNOWN))
		classify_unknown(scan, head, magic_only, out);
	return KEEL_OK;
}

int scan_add(struct scan *scan, const char *container, uint32_t partition, uint64_t at,
	     uint64_t bytes, struct keel_error *err)
{
	struct detect_layout *layout = scan->layout;

	if (layout->count == DETECT_MAX_VOLUMES)
		return FAIL(err, KEEL_ELIMIT, "more than %d partitions; name one as IMAGE@OFFSET",
			    DETECT_MAX_VOLUMES);
	text_format(layout->container, sizeof(layout->container), "%s", container);
	TRY(scan_identify(scan, at, bytes, &layout->volumes[layout->count], err));
	layout->volumes[layout->count++].partition = partition;
	return KEEL_OK;
}

static int scan_containers(struct scan *scan, struct keel_error *err)
{
	scan->layout->container[0] = 0;
	scan->layout->count = 0;
	TRY(block_read_bytes(scan->image->device, 0, scan->head, sizeof(scan->head), err));
	scan->archive = archive_type(scan->head);
	archive_erase_name(scan->head);
	TRY(scan_sif(scan, err));
	if (!scan->layout->count)
		TRY(scan_appimage(scan, err));
	return scan->layout->count ? KEEL_OK : scan_partitions(scan, err);
}

bool scan_finds_filesystem(const struct detect_image *image, struct detect_volume *out)
{
	struct detect_layout layout;
	struct scan scan = { .image = image, .layout = &layout };

	/* The volumes that were found before a failure still count. */
	IGNORE(scan_containers(&scan, NULL));
	*out = (struct detect_volume){ .size_bytes = image->device->size_bytes };
	classify(&scan, scan.head, out);
	for (size_t i = 0; i < layout.count && has_type(out, TYPE_UNKNOWN); i++)
		if (!has_type(&layout.volumes[i], TYPE_MISSING))
			*out = layout.volumes[i];
	return !has_type(out, TYPE_UNKNOWN);
}

static int refuse(const struct format *pinned, const struct detect_volume *volume,
		  struct keel_error *err)
{
	if (pinned && !has_type(volume, TYPE_MISSING))
		return unsupported_refuse_other(volume, pinned, err);
	return unsupported_refuse(volume, err);
}

/* DETECT-2. In an archive, what looks like a partition table is data, unless it leads somewhere. */
static int settle_archive(const struct scan *scan, struct detect_volume *whole,
			  struct keel_error *err)
{
	const struct detect_layout *layout = scan->layout;
	const struct detect_volume *found = whole->superblocks ? whole : NULL;

	for (size_t i = 0; i < layout->count; i++)
		if (layout->volumes[i].superblocks)
			found = &layout->volumes[i];
	if (found)
		return layout->pinned || scan->image->is_disk
			       ? KEEL_OK
			       : unsupported_refuse_both(scan->archive, found, err);
	if (scan->image->is_disk && !layout->pinned)
		return unsupported_refuse_in_disk(scan->archive, err);
	set_type(whole, scan->archive);
	return refuse(layout->pinned, whole, err);
}

int detect_layout(const struct detect_image *image, struct detect_layout *out,
		  struct keel_error *err)
{
	struct detect_volume whole = { .size_bytes = image->device->size_bytes };
	struct scan scan = { .image = image, .layout = out };
	format_set magic_only;
	int rc;

	out->pinned = image->pinned;
	if (!whole.size_bytes)
		return FAIL(err, KEEL_EFORMAT, "not an archive or image: the file is empty");
	rc = scan_containers(&scan, err);
	if (rc < 0 && (!scan.archive || image->pinned || rc == KEEL_EIO))
		return rc;
	magic_only = classify(&scan, scan.head, &whole);
	if (scan.archive)
		TRY(settle_archive(&scan, &whole, err));
	if (!out->count && has_type(&whole, TYPE_UNKNOWN))
		classify_unknown(&scan, scan.head, magic_only, &whole);

	if (whole.format && out->count < DETECT_MAX_VOLUMES)
		out->volumes[out->count++] = whole;
	return out->count ? KEEL_OK : refuse(image->pinned, &whole, err);
}

void scan_append_selector(const struct detect_volume *volume, const char *separator,
			  struct keel_error *err)
{
	uint64_t number = volume->partition ? volume->partition : volume->offset_bytes;

	error_append(err, "%s@%s%ju", separator, volume->partition ? "p" : "", (uintmax_t)number);
}

static int fail_listing(const struct detect_layout *layout, int status, struct keel_error *err)
{
	for (size_t i = 0; i < layout->count; i++) {
		scan_append_selector(&layout->volumes[i], i ? ", " : "; it has ", err);
		error_append(err, " (%s)", layout->volumes[i].type);
	}
	return status;
}

static int require_readable(const struct format *pinned, const struct detect_volume *volume,
			    struct keel_error *err)
{
	return volume->format ? KEEL_OK : refuse(pinned, volume, err);
}

static int choose_partition(const struct detect_layout *layout, uint32_t partition,
			    struct detect_volume *out, struct keel_error *err)
{
	for (size_t i = 0; i < layout->count; i++) {
		int rc;

		if (layout->volumes[i].partition != partition)
			continue;
		*out = layout->volumes[i];
		rc = require_readable(layout->pinned, out, err);
		if (rc == KEEL_OK)
			return KEEL_OK;
		error_prefix(err, "partition %u", partition);
		return fail_listing(layout, rc, err);
	}
	return fail_listing(
		layout, FAIL(err, KEEL_ENOENT, "the image has no partition %u", partition), err);
}

/* DETECT-2. A partition that was cut off may be the one that was meant, so it is a choice too. */
static size_t count_choices(const struct detect_layout *layout, bool for_booting,
			    struct detect_volume *last)
{
	size_t choices = 0;

	for (size_t i = 0; i < layout->count; i++) {
		const struct detect_volume *volume = &layout->volumes[i];

		if (volume->format ? volume->format->is_for_booting == for_booting
				   : has_type(volume, TYPE_MISSING)) {
			*last = *volume;
			choices++;
		}
	}
	return choices;
}

int detect_choose(const struct detect_layout *layout, uint32_t partition, struct detect_volume *out,
		  struct keel_error *err)
{
	format_set wanted = layout->pinned ? formats_only(layout->pinned) : FORMATS_ALL;
	size_t choices;

	if (partition)
		return choose_partition(layout, partition, out, err);
	choices = count_choices(layout, false, out);
	if (!choices || (layout->pinned && layout->pinned->is_for_booting))
		choices = count_choices(layout, true, out);
	if (choices == 1)
		return require_readable(layout->pinned, out, err);
	if (choices)
		error_set(err, KEEL_EINVAL,
			  "the image holds several filesystems; name one as IMAGE@pN:/");
	else
		error_set(err, KEEL_EFORMAT, "the image holds no %s filesystem",
			  formats_list(wanted, TITLE_PLAIN, "or").text);
	return fail_listing(layout, choices ? KEEL_EINVAL : KEEL_EFORMAT, err);
}

int detect_at(const struct detect_image *image, uint64_t offset_bytes, struct detect_volume *out,
	      struct keel_error *err)
{
	struct detect_layout layout;
	struct scan scan = { .image = image, .layout = &layout };
	uint64_t size_bytes = image->device->size_bytes;
	uint64_t bytes = size_bytes - offset_bytes;
	int rc;

	if (offset_bytes >= size_bytes)
		return FAIL(err, KEEL_EINVAL,
			    "byte %ju is past the end of the image, which has %ju",
			    (uintmax_t)offset_bytes, (uintmax_t)size_bytes);

	/* An offset is also the way into a container that is damaged or unknown. */
	IGNORE(scan_containers(&scan, NULL));
	for (size_t i = 0; i < layout.count; i++) {
		const struct detect_volume *around = &layout.volumes[i];

		if (offset_bytes - around->offset_bytes < around->size_bytes)
			bytes = MIN(bytes,
				    around->offset_bytes + around->size_bytes - offset_bytes);
	}
	TRY(scan_identify(&scan, offset_bytes, bytes, out, err));
	rc = require_readable(image->pinned, out, err);
	if (rc < 0)
		error_prefix(err, "at byte %ju", (uintmax_t)offset_bytes);
	return rc;
}
