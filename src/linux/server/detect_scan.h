/* detect_scan.h - what the files of detection share. */
#ifndef LINUX_SERVER_DETECT_SCAN_H
#define LINUX_SERVER_DETECT_SCAN_H

#include "base/bytes.h"
#include "base/error.h"
#include "linux/server/detect.h"

/* Every signature that we know ourselves lies within this many bytes of the start. */
#define SCAN_HEAD_BYTES 2048

/* Types that stand for the lack of one. */
#define TYPE_UNKNOWN "unknown"
#define TYPE_AMBIGUOUS "ambiguous"
#define TYPE_MISSING "missing"

struct scan {
	int fd;
	uint64_t size_bytes;
	struct detect_layout *layout;
	uint8_t head[SCAN_HEAD_BYTES];
};

/* Whatever lies past the end of the image reads as zeros. */
MUST_CHECK int scan_read(const struct scan *scan, uint64_t at, uint8_t *to, size_t bytes,
			 struct keel_error *err);

/* Find what a range holds, after cutting it to fit the image. */
MUST_CHECK int scan_identify(const struct scan *scan, uint64_t at, uint64_t bytes,
			     struct detect_volume *out, struct keel_error *err);

/* The same, adding it to the layout. */
MUST_CHECK int scan_add(struct scan *scan, const char *container, uint32_t partition, uint64_t at,
			uint64_t bytes, struct keel_error *err);

/* Each adds the volumes of its kind of container, and does nothing with another kind. */
MUST_CHECK int scan_appimage(struct scan *scan, struct keel_error *err);
MUST_CHECK int scan_sif(struct scan *scan, struct keel_error *err);
MUST_CHECK int scan_partitions(struct scan *scan, struct keel_error *err);

/* Set the type to libblkid's name for a filesystem that keel does not read, if it has one. */
void scan_name_filesystem(const struct scan *scan, struct detect_volume *volume);

/* The short name of a well-known format that starts with `head`, or NULL. */
const char *foreign_type(const uint8_t head[SCAN_HEAD_BYTES]);

/* Say that keel does not read a volume of this type, and any way out. Returns the status. */
int foreign_refuse(const char *type, struct keel_error *err);

#endif
