/*
 * keel/image.h - the options with which every call opens a disk image, keel_image_describe(),
 * which reports an image's partitions and filesystem, and keel_image_scan(), which searches one.
 *
 * The calling process never parses an image. It starts the helper keel-server in a
 * jail, and checks every answer. The helpers are its children, each in a process
 * group of its own; keel reaps them, and they end when the caller does.
 */
#ifndef KEEL_IMAGE_H
#define KEEL_IMAGE_H

#include <keel/types.h>

/* One request to a filesystem, allowed or refused. */
struct keel_audit_record {
	uint64_t sequence; /* from 1, without gaps, for each opening of an image */
	struct keel_time time;
	uint64_t process; /* who asked */
	const char *server; /* such as "the squashfs server"; "" if none was reached */
	const char *operation; /* such as "lookup", "readdir" or "read" */
	const char *path; /* in the image, and may hold any bytes; "" for a request by handle */
	uint64_t offset, bytes; /* of a read or write */
	int status;
	uint64_t reserved[4];
};

/* Called from any thread, but from one at a time. It must not call keel. */
typedef void keel_audit_fn(void *context, const struct keel_audit_record *record);

enum keel_image_flags {
	/* Parse the image without a jail. It is still another process that parses. */
	KEEL_IMAGE_NO_SANDBOX = 1 << 0,
	/* Use the filesystem at `offset_bytes`, which may be 0, and ignore `partition`. */
	KEEL_IMAGE_AT_OFFSET = 1 << 1,
	/* Read an archive as an OCI layer, in which ".wh.NAME" is a whiteout. */
	KEEL_IMAGE_AS_LAYER = 1 << 2,
	/* For speed, leave the data of removed files in the image's free space. */
	KEEL_IMAGE_NO_ERASE = 1 << 3,
	/*
	 * Write the same bytes for the same input, with no time later than `source_date_epoch`.
	 * That needs erasing, so it overrides KEEL_IMAGE_NO_ERASE.
	 */
	KEEL_IMAGE_REPRODUCIBLE = 1 << 4,
	/* Grow an image that is written as far as the change needs. Only ext can. */
	KEEL_IMAGE_GROW = 1 << 5,
	/*
	 * A location's path in an image that has "*", "?" or "[" and does not exist is a glob. It
	 * stands for its matches, in byte order, or for itself if there is none. Where a call takes
	 * one entry, such as a destination, several matches are KEEL_EINVAL.
	 */
	KEEL_IMAGE_GLOB = 1 << 6,
};

/* Wherever these are taken, NULL means the defaults. */
struct keel_image_options {
	uint32_t version;
	uint32_t flags; /* enum keel_image_flags */
	uint32_t partition; /* 0 for the only filesystem that keel reads */
	uint32_t jobs; /* the most servers to run; 0 for one per core, and at most eight */
	uint64_t offset_bytes;
	int64_t server_timeout_ms; /* without progress; 0 for 30 s; negative waits for ever */
	int64_t lock_timeout_ms; /* 0 waits for ever; negative does not wait */
	/* The path of keel-server; NULL for what keel_helper_find() gives. */
	const char *helper;

	void *context; /* for the callbacks, each of which may be NULL */
	keel_audit_fn *on_audit;
	/* Called once before waiting for the lock; `path` is the image. */
	void (*on_wait)(void *context, const char *path);
	/*
	 * Polled while waiting for the lock or for a server that only reads, from any thread.
	 * Nonzero gives KEEL_ECANCELED.
	 */
	int (*canceled)(void *context);

	/* From version 2. Each string may be NULL. */

	/*
	 * Read it as this or not at all; NULL goes by its contents. It is an archive's format such
	 * as "tar", a disk's such as "raw" or "qcow2", a filesystem's, or both as in "raw,ext".
	 */
	const char *format;
	/* Of several container images, the one with this tag, and for this "OS/ARCH[/VARIANT]". */
	const char *tag, *platform;
	/* 64 hex digits. Unless they are the SHA-256 of the bytes that were read, KEEL_ECORRUPT. */
	const char *sha256;
	uint32_t strip_components; /* taken off each name in an archive, as by GNU tar */
	/* Limits on an archive, which is read whole when it is opened. 0 for the call's own. */
	uint32_t max_depth;
	uint64_t max_entries;
	uint64_t max_spool_bytes; /* the most to keep in a temporary file; 0 for 16 GiB */

	/* From version 3. Each string may be NULL. */

	/*
	 * Use the volume with this label or GPT name, and ignore `partition`. KEEL_ENOENT if there
	 * is none, and KEEL_EINVAL if there are several. KEEL_IMAGE_AT_OFFSET goes before it.
	 */
	const char *label;
	/* For a call that reads sources and writes to an image, `format` for the latter. */
	const char *dest_format;

	/* From version 4. */

	int64_t source_date_epoch; /* in seconds since 1970, under KEEL_IMAGE_REPRODUCIBLE */
	/*
	 * Under KEEL_IMAGE_GROW: called once as the image is closed, if its volume has grown, or
	 * would have but for a dry run. The change may have failed all the same.
	 */
	void (*on_grow)(void *context, uint64_t old_bytes, uint64_t new_bytes);
};

#define KEEL_IMAGE_OPTIONS_INIT \
	{                       \
		.version = 4    \
	}

/* A partition, or whatever else holds a filesystem. Every string ends in a NUL. */
struct keel_volume {
	uint32_t partition; /* the N of IMAGE@pN, or 0 if it has no number */
	uint32_t readable; /* nonzero if it is of a type that keel reads */
	uint64_t offset_bytes, size_bytes;
	char type[16]; /* "squashfs", "ext", "vfat", "erofs", another such as "xfs", or "unknown" */
	uint64_t reserved[4];
};

/* The names of a volume, as blkid has them. Each ends in a NUL, and is empty if there is none. */
struct keel_volume_names {
	char label[256]; /* may hold any bytes */
	char uuid[64];
	char partition_name[112]; /* in a GPT; UTF-8 */
	char partition_uuid[40]; /* in a GPT; in an MBR, the disk's id and the partition's number */
	uint64_t reserved[4];
};

struct keel_filesystem_info {
	struct keel_volume volume;
	char format[32]; /* such as "squashfs 4.0" */
	char features[512]; /* words, separated by single spaces: "compression=xz xattrs" */
	char read_only[160]; /* why keel cannot write to it; empty if it can */
	uint32_t journaled;
	uint32_t block_bytes;
	struct keel_time created;
	uint64_t total_bytes, free_bytes;
	uint64_t total_inodes, free_inodes;
	struct keel_volume_names names;
	uint32_t interrupted; /* a write of keel's awaits recovery, if only to finish erasing */
};

/* The restrictions that the helper applied to itself before it read the image. */
enum keel_jail {
	KEEL_JAIL_NO_NEW_PRIVS = 1 << 0,
	KEEL_JAIL_LIMITS = 1 << 1,
	KEEL_JAIL_NO_CAPABILITIES = 1 << 2,
	KEEL_JAIL_SECCOMP = 1 << 3,
};

/* One layer of a container image. No string is NULL. */
struct keel_container_layer {
	const char *digest; /* of the layer as it is stored; empty if the image states none */
	const char *diff_id; /* the digest of its uncompressed tar */
	const char *media_type; /* may be empty */
	uint64_t size_bytes; /* as it is stored */
	uint64_t reserved[4];
};

/* One container image, for one platform. No string is NULL, and one that is unknown is empty. */
struct keel_container_image {
	const char *id; /* the digest of its configuration */
	const char *digest; /* of its manifest */
	const char *platform; /* "OS/ARCH[/VARIANT]" */
	const char *problem; /* why keel cannot read it; empty if its manifests show no reason */
	const char *const *tags;
	size_t tag_count;
	const struct keel_container_layer *layers; /* from the lowest */
	size_t layer_count;
	uint32_t chosen; /* nonzero for the one that the options choose */
	uint64_t reserved[4];
};

/* Only keel allocates this, so it and keel_filesystem_info may grow at the end. */
struct keel_image_info {
	uint64_t size_bytes;
	char container[16]; /* "mbr", "gpt", "appimage", "sif", or "" for a bare filesystem */
	const struct keel_volume *volumes;
	size_t volume_count;
	/* NULL if the options chose none, and the image has not exactly one that keel reads. */
	const struct keel_filesystem_info *filesystem;
	uint32_t jail; /* enum keel_jail; 0 under KEEL_IMAGE_NO_SANDBOX */
	/*
	 * The container images that it holds, if any. The list is bounded, and counts those that it
	 * leaves out. Unless one of them is chosen, `filesystem` is NULL.
	 */
	const struct keel_container_image *images;
	size_t image_count, omitted_image_count;
	/*
	 * Nonzero for an archive or a container image. Its filesystem's `total_bytes` is then the
	 * data of its files, without holes, and `total_inodes` counts them and the root.
	 */
	uint32_t is_archive;
	const struct keel_volume_names *names; /* one for each of `volumes` */
	/* The disk that the file holds, within which the volumes' offsets are. */
	char disk_format[32]; /* "raw", or from the outside in, as in "xz,qcow2"; "" for an archive
			       */
	char disk_features[256]; /* words, separated by single spaces */
	uint64_t disk_bytes;
};

/**
 * Describe an image file or block device, changing nothing.
 *
 * @param out  receives the description, for keel_image_info_free(); NULL after a failure
 *
 * @retval KEEL_EFORMAT   It holds nothing that keel knows; the message names what it is.
 * @retval KEEL_ECORRUPT  It is truncated or damaged.
 * @retval KEEL_EBUSY     A writer did not release its lock within the timeout.
 * @retval KEEL_ESANDBOX  The jail could not be built, and nothing was read.
 * @retval KEEL_ESERVER   The helper is missing, died or stalled.
 */
KEEL_API KEEL_MUST_CHECK int keel_image_describe(const char *path,
						 const struct keel_image_options *options,
						 struct keel_image_info **out,
						 struct keel_error *err);

/* A filesystem that keel_image_scan() found. Only keel allocates this, so it may grow. */
struct keel_found_volume {
	/*
	 * The size is what its superblock says, even if the image ends sooner. It is `readable` if
	 * it mounted, and then KEEL_IMAGE_AT_OFFSET opens it.
	 */
	struct keel_volume volume;
	struct keel_volume_names names;
	/* Why it did not mount, or that it is truncated. Empty if keel has no server for it. */
	char problem[256];
	uint32_t is_nested; /* nonzero if it starts within an earlier one, as a file there may */
	uint64_t outer_offset_bytes; /* where that one starts */
};

/* Return a negative status to stop. `found` lasts only for the call. */
typedef int keel_found_fn(void *context, const struct keel_found_volume *found,
			  struct keel_error *err);

/**
 * Search every byte of an image, after decoding its disk formats, for the start of a filesystem.
 * Call `report` for each, in the order of their offsets. Finding none is no failure.
 *
 * It fails as keel_image_describe() does, but first reports what it found until then.
 *
 * @param options  may pin the format, and so limit the search, but cannot choose a volume
 *
 * @retval KEEL_ELIMIT  There are more than 1,024, or too many superblocks that lead to none.
 */
KEEL_API KEEL_MUST_CHECK int keel_image_scan(const char *path,
					     const struct keel_image_options *options,
					     keel_found_fn *report, void *context,
					     struct keel_error *err);

/** Free a description, with all that it points to. NULL is fine. */
KEEL_API void keel_image_info_free(struct keel_image_info *info);

/**
 * Copy to `out` the absolute path of a helper program such as "keel-server": near libkeel.so,
 * or near the executable if keel is linked statically, or else where it was to be installed.
 * PATH is never searched. A failure leaves `out` as it was.
 *
 * @retval KEEL_ESERVER       There is none.
 * @retval KEEL_ENAMETOOLONG  The path does not fit in `room` bytes.
 */
KEEL_API KEEL_MUST_CHECK int keel_helper_find(const char *name, char *out, size_t room,
					      struct keel_error *err);

#endif
