/*
 * archive_image.h - an open archive or container image: keel-archive has read all of it into an
 * index, and serves that as a filesystem.
 *
 * The helper reads a zip, or an uncompressed tar in a file, where it lies. Anything else is a
 * stream, whose files' data passes by only once, while the archive is being opened. The job's plan
 * says what becomes of it.
 *
 * ARCHIVE-1  Data is dropped only if the job reads none, or if the input can be read again. A job
 *            that turns out to need dropped data has it fetched in a second pass, before it reads.
 * ARCHIVE-2  Opening succeeds only after the whole input has been read, and its digest checked.
 * ARCHIVE-3  A later pass fails unless it has read what the first did, whose nodes and spool it
 *            shares. A file's size and time show that, or its digest; of a directory, the digests
 *            of all the files that were read.
 */
#ifndef LINUX_IMAGE_ARCHIVE_IMAGE_H
#define LINUX_IMAGE_ARCHIVE_IMAGE_H

#include <limits.h>

#include "base/vec.h"
#include "linux/image/container_list.h"
#include "linux/image/input_digest.h"
#include "linux/image/session.h"
#include "linux/image/unpack.h"

/* What a job does about a compressed disk. */
enum disk_plan {
	DISK_ON_DEMAND, /* as little of it is decompressed as its format allows */
	DISK_PREFERRED, /* the same, and a zip whose only file looks like a disk stands for that */
	/*
	 * The job reads every byte, once. A raw disk with an index is left to replicas of
	 * keel-server. Whatever else a compressed file, a zip of one file or a pipe holds is
	 * decompressed first. After image_begin(), the image's file has those bytes. Any other file
	 * stays as it is.
	 */
	DISK_WHOLE,
	DISK_REFUSED, /* the job would write it: KEEL_EROFS, with KEEL_REASON_READ_ONLY_DISK */
};

/* All zeros keeps every file's data in the spool. */
struct archive_plan {
	bool reads_no_data;
	bool may_only_list; /* of container images: it is no error if none can be chosen */
	const char *
		below; /* if not NULL, the job probably reads only at and below this path or glob */
	/* May be NULL. A zip that lacks this path, and holds only a disk, stands for that disk. */
	const char *path;

	/* Unless the image is an archive, mount its disk or chosen volume as HELPER_RAW_FILE. */
	bool reads_raw;
	bool reads_names; /* unless the image is an archive, set its `names` */
	enum disk_plan disk;
	/*
	 * May be NULL. Under DISK_WHOLE, an empty file that is open for reading and writing. A raw
	 * disk is decompressed into it instead of the spool, with holes for its zeros, and the
	 * image's `file.compressed.is_in_output` says so. Otherwise it stays empty.
	 */
	const int *disk_output_fd;
	const char *disk_output_name; /* for a failure to write it */

	/* These run on the caller's thread, and may be NULL. Their errors are passed on as they
	 * are. */
	void *context;
	int (*progress)(void *context, uint64_t unpacked_bytes, struct keel_error *err);
	/* Called before the first file's data. It may set `*out`, to take files in its own way. */
	int (*open_sink)(void *context, struct unpack_sink **out, struct keel_error *err);
};

/* Where the data of a node is. */
enum node_data {
	DATA_IN_PLACE, /* or it has none */
	DATA_SPOOLED,
	DATA_WITH_SINK,
	DATA_DROPPED,
	DATA_WANTED, /* dropped, and to be fetched */
};

struct archive_image {
	char helper[PATH_MAX];
	struct archive_request request;
	char sha256[65]; /* or empty */
	bool is_rereadable;
	struct spool spool;

	enum archive_event outcome; /* one of those that end the exchange */
	uint64_t input_bytes; /* of the file or pipe; of a directory, those that were read */
	uint8_t files_digest[SHA256_DIGEST_SIZE]; /* ARCHIVE-3 */
	struct archive_summary summary; /* under ARCHIVE_MOUNTED */
	struct archive_disk disk; /* under ARCHIVE_DISK */
	struct container_list containers;
	VEC(uint8_t) nodes; /* of enum node_data */
	size_t dropped_count, wanted_count;
};

/* Whether keel-archive has to look at the file before keel-server may. */
bool archive_comes_first(const struct image_file *file, const struct keel_image_options *options);

/* The compression with which a pinned format starts, as in "xz,qcow2". Empty if there is none. */
struct span format_compression(const char *format);
bool format_is_raw(const char *format);

/* How much of a disk may be decoded, with its zeros, beyond what the input's size explains. */
uint64_t options_max_disk_bytes(const struct keel_image_options *options);

static inline bool options_select_volume(const struct keel_image_options *options)
{
	return options->partition || options->label || options->flags & KEEL_IMAGE_AT_OFFSET;
}

/*
 * Have keel-archive read `file`, and set `(*out)->outcome`. Under ARCHIVE_MOUNTED, `*session` is
 * the filesystem's server. Under ARCHIVE_NOT_A_STREAM, `*file` has been replaced by a private copy,
 * whose digest is checked. Under ARCHIVE_DISK, it stands for the disk inside. Call
 * archive_image_free() and session_free() whatever the result.
 */
MUST_CHECK int archive_image_open(struct image_file *file, const struct keel_image_options *options,
				  const struct archive_plan *plan, struct archive_image **out,
				  struct session **session, struct keel_error *err);
/* Accepts NULL. */
void archive_image_free(struct archive_image *archive);

/* The refusal to write to a disk inside a file of this format. */
int fail_compressed_disk(struct span compression, struct keel_error *err);

/* Start another server, which reads the archive anew. Safe from any thread. */
MUST_CHECK int archive_image_replicate(struct archive_image *archive, const struct image_file *file,
				       const struct keel_image_options *options,
				       struct session **out, struct keel_error *err);

static inline enum node_data archive_node_data(const struct archive_image *archive, fs_node node)
{
	return node < archive->nodes.count ? archive->nodes.at[node] : DATA_IN_PLACE;
}

/* ARCHIVE-1. Mark a node whose data is going to be read, and then fetch all that were dropped. */
void archive_image_want(struct archive_image *archive, fs_node node);
MUST_CHECK int archive_image_fetch_wanted(struct archive_image *archive,
					  const struct image_file *file,
					  const struct keel_image_options *options,
					  struct keel_error *err);

#endif
