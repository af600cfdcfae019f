/*
 * keel/convert.h - write the disk that a file holds as a sparse raw file.
 *
 * The source is a qcow2 or Android sparse image, a disk inside xz, gzip, zstd, bzip2 or a zip of
 * one file, several of those nested, or a raw file or block device. It need hold no filesystem that
 * keel reads. It is parsed only in the jail.
 */
#ifndef KEEL_CONVERT_H
#define KEEL_CONVERT_H

#include <keel/read.h>
#include <keel/sync.h>

struct keel_convert_result {
	uint64_t size_bytes; /* of the raw file */
	uint64_t data_bytes; /* the same, without its holes */
	uint64_t reserved[6];
};

enum keel_convert_flags {
	/* Read and check all of the source, and that `dest` may be written. Write nothing. */
	KEEL_CONVERT_DRY_RUN = 1 << 0,
};

struct keel_convert_options {
	uint32_t version;
	uint32_t flags; /* enum keel_convert_flags */
	/* May be NULL. Its LITERAL flag and its lock timeout also apply to `dest`. */
	const struct keel_browse_options *source;
	/* "raw", whatever `dest` is called. NULL refuses a name such as "a.qcow2" or "a.img.xz". */
	const char *type;

	/* Each callback may be NULL. */
	void *context;
	/* The phases UNPACK and COPY count bytes of the disk, and COMMIT is the flush. */
	void (*on_progress)(void *context, const struct keel_progress *progress);
	/* Polled until `dest` is replaced. Nonzero gives KEEL_ECANCELED. */
	int (*canceled)(void *context);
};

#define KEEL_CONVERT_OPTIONS_INIT \
	{                         \
		.version = 1      \
	}

/**
 * Write the disk at `source` to the host file `dest`, with a hole for each 4 KiB of zeros.
 *
 * `source` is IMAGE, or "-" for standard input. IMAGE@pN or IMAGE@label=NAME is that partition
 * alone, and IMAGE@OFFSET runs from there to the end of its partition or of the disk.
 *
 * `dest` appears whole and durable, or stays as it was, whatever kills the process or cuts the
 * power. If it exists, it is replaced by a file with the same permissions; a symlink is followed.
 * That waits for its lock, as a write to an image does. A failure leaves it as it was, unless what
 * failed was the last step, the flush of its directory.
 *
 * @param options  may be NULL
 * @param result   may be NULL; untouched after a failure
 *
 * @retval KEEL_EFORMAT    The source is an archive, or a disk in a format that keel does not read.
 * @retval KEEL_ECORRUPT   The source is truncated or damaged.
 * @retval KEEL_EREFUSED   `dest` is the source.
 * @retval KEEL_EFILETYPE  `dest` is a device or a FIFO, which cannot be written whole or not at
 * all.
 * @retval KEEL_EBUSY      `dest` is mounted, or its lock was not released within the timeout.
 * @retval KEEL_ELIMIT     The source expands past what the image options' `max_spool_bytes` allows.
 * @retval KEEL_ENOSPC     The disk's data does not fit.
 */
KEEL_API KEEL_MUST_CHECK int keel_convert(const char *source, const char *dest,
					  const struct keel_convert_options *options,
					  struct keel_convert_result *result,
					  struct keel_error *err);

#endif
