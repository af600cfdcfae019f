/* type.h - the types of archive that can be written: a format, and a compression around it. */
#ifndef JOBS_EXPORT_TYPE_H
#define JOBS_EXPORT_TYPE_H

#include "base/error.h"

enum export_format { EXPORT_TAR, EXPORT_CPIO, EXPORT_ZIP };

enum export_codec {
	EXPORT_PLAIN,
	EXPORT_GZIP,
	EXPORT_BZIP2,
	EXPORT_XZ,
	EXPORT_ZSTD,
	EXPORT_LZ4,
	/* The variants that Linux reads in an initramfs. */
	EXPORT_XZ_CRC32,
	EXPORT_LZ4_LEGACY,
};

/* All zeros is a plain tar. */
struct export_type {
	enum export_format format;
	enum export_codec codec;
};

/* `text` is as the `type` of struct keel_export_options, and may be NULL. */
MUST_CHECK int export_type_parse(const char *text, struct export_type *out, struct keel_error *err);

#endif
