/*
 * detect.c - finding the filesystems in an image, and choosing one.
 *
 * DETECT-1  A bare filesystem that keel reads is recognized without libblkid.
 * DETECT-2  Nothing is guessed. An image that reads in two ways lists both, and a volume with two
 *           signatures is refused.
 */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/server/detect_scan.h"
#include "linux/sys/errno.h"
#include "servers/squashfs/squashfs.h"

int scan_read(const struct scan *scan, uint64_t at, uint8_t *to, size_t bytes,
	      struct keel_error *err)
{
	size_t left = at < scan->size_bytes ? (size_t)MIN(bytes, scan->size_bytes - at) : 0;

	mem_zero(to, bytes);
	for (size_t done = 0; done < left;) {
		ssize_t got = pread(scan->fd, to + done, left - done, (off_t)(at + done));

		if (got < 0 && errno != EINTR)
			return fail_errno(err, errno, "reading the image");
		if (got == 0)
			break;
		done += (size_t)MAX(got, 0);
	}
	return KEEL_OK;
}

static bool has_ext_magic(const uint8_t *head)
{
	return load_le16(head + 1080) == 0xef53;
}

/* One file in 65,536 has the magic by chance. Almost none has these fields in range too. */
static bool has_ext_superblock(const uint8_t *head)
{
	uint32_t first_block = load_le32(head + 1044), block_log = load_le32(head + 1048);
	uint32_t revision = load_le32(head + 1100);

	return has_ext_magic(head) && first_block <= 1 && block_log <= 6 && revision <= 1;
}

static void set_type(struct detect_volume *volume, enum detect_format format, const char *type)
{
	volume->format = format;
	text_format(volume->type, sizeof(volume->type), "%s", type);
}

static bool has_type(const struct detect_volume *volume, const char *type)
{
	return strcmp(volume->type, type) == 0;
}

static void classify(const uint8_t *head, struct detect_volume *volume)
{
	bool squashfs = squashfs_recognize(span_of(head, SCAN_HEAD_BYTES));
	bool ext = has_ext_superblock(head);

	if (squashfs && ext)
		set_type(volume, DETECT_OTHER, TYPE_AMBIGUOUS);
	else if (squashfs)
		set_type(volume, DETECT_SQUASHFS, "squashfs");
	else if (ext)
		set_type(volume, DETECT_EXT, "ext");
	else
		set_type(volume, DETECT_OTHER, TYPE_UNKNOWN);
}

/* With nothing better to go by, the magic alone lets the ext server name the damage. */
static void classify_further(const struct scan *scan, const uint8_t *head,
			     struct detect_volume *volume)
{
	if (foreign_type(head))
		set_type(volume, DETECT_OTHER, foreign_type(head));
	else if (has_ext_magic(head))
		set_type(volume, DETECT_EXT, "ext");
	else if (volume->size_bytes)
		scan_name_filesystem(scan, volume);
}

int scan_identify(const struct scan *scan, uint64_t at, uint64_t bytes, struct detect_volume *out,
		  struct keel_error *err)
{
	uint8_t head[SCAN_HEAD_BYTES] = { 0 };

	*out = (struct detect_volume){ .offset_bytes = MIN(at, scan->size_bytes) };
	out->size_bytes = MIN(bytes, scan->size_bytes - out->offset_bytes);
	TRY(scan_read(scan, at, head, (size_t)MIN(sizeof(head), out->size_bytes), err));
	classify(head, out);
	if (bytes && !out->size_bytes)
		set_type(out, DETECT_OTHER, TYPE_MISSING);
	if (has_type(out, TYPE_UNKNOWN))
		classify_further(scan, head, out);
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
	TRY(scan_read(scan, 0, scan->head, sizeof(scan->head), err));
	TRY(scan_sif(scan, err));
	if (!scan->layout->count)
		TRY(scan_appimage(scan, err));
	return scan->layout->count ? KEEL_OK : scan_partitions(scan, err);
}

int detect_layout(int fd, uint64_t size_bytes, struct detect_layout *out, struct keel_error *err)
{
	struct scan scan = { .fd = fd, .size_bytes = size_bytes, .layout = out };
	struct detect_volume whole = { .size_bytes = size_bytes };

	if (!size_bytes)
		return FAIL(err, KEEL_EFORMAT, "not an image: the file is empty");
	TRY(scan_containers(&scan, err));
	classify(scan.head, &whole);
	if (!out->count && has_type(&whole, TYPE_UNKNOWN))
		classify_further(&scan, scan.head, &whole);

	if (whole.format != DETECT_OTHER && out->count < DETECT_MAX_VOLUMES)
		out->volumes[out->count++] = whole;
	return out->count ? KEEL_OK : foreign_refuse(whole.type, err);
}

static int fail_listing(const struct detect_layout *layout, int status, struct keel_error *err)
{
	for (size_t i = 0; i < layout->count; i++) {
		const struct detect_volume *volume = &layout->volumes[i];
		uint64_t number = volume->partition ? volume->partition : volume->offset_bytes;

		error_append(err, "%s@%s%ju (%s)", i ? ", " : "; it has ",
			     volume->partition ? "p" : "", (uintmax_t)number, volume->type);
	}
	return status;
}

static int require_readable(const struct detect_volume *volume, struct keel_error *err)
{
	return volume->format == DETECT_OTHER ? foreign_refuse(volume->type, err) : KEEL_OK;
}

static int choose_partition(const struct detect_layout *layout, uint32_t partition,
			    struct detect_volume *out, struct keel_error *err)
{
	for (size_t i = 0; i < layout->count; i++) {
		int rc;

		if (layout->volumes[i].partition != partition)
			continue;
		*out = layout->volumes[i];
		rc = require_readable(out, err);
		if (rc == KEEL_OK)
			return KEEL_OK;
		error_prefix(err, "partition %u", partition);
		return fail_listing(layout, rc, err);
	}
	return fail_listing(
		layout, FAIL(err, KEEL_ENOENT, "the image has no partition %u", partition), err);
}

/* A partition that was cut off may be the one that was meant, so it counts as a choice (DETECT-2).
 */
int detect_choose(const struct detect_layout *layout, uint32_t partition, struct detect_volume *out,
		  struct keel_error *err)
{
	size_t choices = 0;

	if (partition)
		return choose_partition(layout, partition, out, err);
	for (size_t i = 0; i < layout->count; i++) {
		const struct detect_volume *volume = &layout->volumes[i];

		if (volume->format != DETECT_OTHER || has_type(volume, TYPE_MISSING)) {
			*out = *volume;
			choices++;
		}
	}
	if (choices == 1)
		return require_readable(out, err);
	if (choices)
		error_set(err, KEEL_EINVAL,
			  "the image holds several filesystems; name one as IMAGE@pN:/");
	else
		error_set(err, KEEL_EFORMAT, "the image holds no SquashFS or ext filesystem");
	return fail_listing(layout, choices ? KEEL_EINVAL : KEEL_EFORMAT, err);
}

int detect_at(int fd, uint64_t size_bytes, uint64_t offset_bytes, struct detect_volume *out,
	      struct keel_error *err)
{
	struct detect_layout layout;
	struct scan scan = { .fd = fd, .size_bytes = size_bytes, .layout = &layout };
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
	rc = require_readable(out, err);
	if (rc < 0)
		error_prefix(err, "at byte %ju", (uintmax_t)offset_bytes);
	return rc;
}
