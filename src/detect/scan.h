/*
 * scan.h - the state of one detection, shared by detect.c and the parser of each kind of container.
 */
#ifndef DETECT_SCAN_H
#define DETECT_SCAN_H

#include "base/bytes.h"
#include "block/byte_io.h"
#include "detect/detect.h"

/* The type of a volume with no superblock, with several, and past the end of the image. */
#define TYPE_UNKNOWN "unknown"
#define TYPE_AMBIGUOUS "ambiguous"
#define TYPE_MISSING "missing"

struct scan {
	const struct detect_image *image;
	struct detect_layout *layout;
	/* The start of the image, where every kind of container has its magic number. */
	uint8_t head[PROBE_HEAD_BYTES];
	const char *archive; /* the type of archive that the image starts as, or NULL */
};

static inline bool has_type(const struct detect_volume *volume, const char *type)
{
	return str_compare(volume->type, type) == 0;
}

/* Find what a range holds, after cutting it to fit the image. */
MUST_CHECK int scan_identify(const struct scan *scan, uint64_t at, uint64_t bytes,
			     struct detect_volume *out, struct keel_error *err);

/* The same, adding it to the layout. */
MUST_CHECK int scan_add(struct scan *scan, const char *container, uint32_t partition, uint64_t at,
			uint64_t bytes, struct keel_error *err);

/* Whether the image leads to a filesystem as it is, with no disk format. `*out` is then one. */
bool scan_finds_filesystem(const struct detect_image *image, struct detect_volume *out);

/* Add `separator` and the "@pN" or "@OFFSET" that selects the volume to the error's message. */
void scan_append_selector(const struct detect_volume *volume, const char *separator,
			  struct keel_error *err);

void names_from_identity(const struct volume_identity *identity, struct keel_volume_names *out);

/* Each adds the volumes of its kind of container, and does nothing with another kind. */
MUST_CHECK int scan_appimage(struct scan *scan, struct keel_error *err);
MUST_CHECK int scan_sif(struct scan *scan, struct keel_error *err);
MUST_CHECK int scan_partitions(struct scan *scan, struct keel_error *err);

/* "tar", "cpio", "zip" or a compressor's name, if such a file starts with `head`; or NULL. */
const char *archive_type(const uint8_t head[PROBE_HEAD_BYTES]);

/*
 * If `head` starts with a tar header that has a plain name, put zeros in its place. A name such as
 * "sqlzoo/" would otherwise pass for a magic number.
 */
void archive_erase_name(uint8_t head[PROBE_HEAD_BYTES]);

/* The short name of another well-known format that starts with `head`, or NULL. */
const char *unsupported_type(const uint8_t head[PROBE_HEAD_BYTES]);

/* Say that keel does not read this volume, and how to convert it. Returns the status. */
int unsupported_refuse(const struct detect_volume *volume, struct keel_error *err);

/* Say that the volume is not of the `pinned` format, and what it is. Returns the status. */
int unsupported_refuse_other(const struct detect_volume *volume, const struct format *pinned,
			     struct keel_error *err);

/* Say that a disk starts with an archive of this type, and has no volume. Returns the status. */
int unsupported_refuse_in_disk(const char *archive, struct keel_error *err);

/* Say that the file is both an archive of this type and a disk. Returns the status. */
int unsupported_refuse_both(const char *archive, const struct detect_volume *volume,
			    struct keel_error *err);

/* Refuse a file of this archive_type() to a job that needs a disk. */
int unsupported_refuse_as_disk(const char *archive, struct keel_error *err);

#endif
