/*
 * archive_protocol.h - the messages with which keel has the helper keel-archive read an archive.
 * The layouts are in docs/protocol.md.
 *
 * The helper starts as keel-server does, and then gets ARCHIVE_OPEN. While it reads the members, it
 * replies with events: it needs input, or has data to hand over. keel answers each with
 * ARCHIVE_CONTINUE. After ARCHIVE_MOUNTED the helper is a filesystem server.
 *
 * The data of all the files that are handed over, without their holes, makes one sequence of bytes.
 * keel writes whichever files it wants to read later into the spool, at their offsets in that
 * sequence. So the helper knows where to read a file without being told which ones are there.
 *
 * A compressed disk is handed over in place of files, and keel writes it into the spool as it is.
 */
#ifndef LINUX_IMAGE_ARCHIVE_PROTOCOL_H
#define LINUX_IMAGE_ARCHIVE_PROTOCOL_H

#include "linux/image/helper_protocol.h"

#define ARCHIVE_HELPER_NAME "keel-archive"

/* After its control area, the window is cut into slots: for input, output and hashing. */
#define ARCHIVE_SLOT_BYTES ((size_t)512 << 10)
#define ARCHIVE_INPUT_SLOTS 3
#define ARCHIVE_OUTPUT_SLOTS 24
#define ARCHIVE_HASH_SLOTS 4
#define ARCHIVE_SLOTS (ARCHIVE_INPUT_SLOTS + ARCHIVE_OUTPUT_SLOTS + ARCHIVE_HASH_SLOTS)
#define ARCHIVE_WINDOW_BYTES (FS_CONTROL_BYTES + ARCHIVE_SLOTS * ARCHIVE_SLOT_BYTES)

/* The most files, or pieces of one file, in an output slot. */
#define ARCHIVE_SLOT_ITEMS 256

/* A page of a disk that is all zeros is not handed over. */
#define ARCHIVE_PAGE_BYTES 4096U

/* Beyond the limits, data is decompressed only up to this many times the input's size. */
#define ARCHIVE_MOST_EXPANSION 100

static inline uint8_t *archive_input_slot(struct ipc_window window, size_t slot)
{
	return window.ptr + FS_CONTROL_BYTES + slot * ARCHIVE_SLOT_BYTES;
}

static inline uint8_t *archive_output_slot(struct ipc_window window, size_t slot)
{
	return archive_input_slot(window, ARCHIVE_INPUT_SLOTS + slot);
}

static inline uint8_t *archive_hash_slot(struct ipc_window window, size_t slot)
{
	return archive_output_slot(window, ARCHIVE_OUTPUT_SLOTS + slot);
}

enum archive_op {
	ARCHIVE_OPEN = 160, /* the body is a struct archive_request; output starts in slot 0 */
	ARCHIVE_CONTINUE,
};

/*
 * Above its event, a `handle` may have the helper's core, counted from 1, for keel's threads to
 * keep off. Decompressing sets the pace, and in a virtual machine Linux often wakes a thread on the
 * waker's core although another is idle.
 */
#define ARCHIVE_CORE_SHIFT 32

/* The `handle` of a reply that is no failure. Each comment gives its body, then keel's answer. */
enum archive_event {
	ARCHIVE_WORKING = 1, /* nothing; nothing. It only shows that the helper has not stalled */
	/* Nothing; u32 input slot, u32 bytes. At the end, 0 and a directory file's SHA-256. */
	ARCHIVE_NEED_INPUT,
	ARCHIVE_NEED_FILE, /* a path in the directory; u8 found, u64 size. It becomes the input */
	ARCHIVE_NEED_SPOOL, /* nothing; nothing, once the spool has all that was handed over */
	ARCHIVE_NEED_ID, /* u8 1 for a user or 0 for a group, and a name; u8 found, u32 number */
	ARCHIVE_REPLACED, /* files that have left the tree, each a u64 node and stored bytes;
			     nothing */
	/* These four hand over the output slot, and are answered with a u32: the next one. */
	ARCHIVE_SMALL_FILES, /* files, whose contents fill the slot one after another */
	ARCHIVE_LARGE_FILE, /* a file, then its first pieces: each a u64 offset and a u32 length */
	ARCHIVE_MORE_PIECES, /* further pieces, until they add up to its stored bytes */
	ARCHIVE_DISK_DATA, /* u8 raw, u64 how much of the disk has passed, and pieces of it */
	/* u32 bytes in the next hash slot. If it is not full, it is the last: their SHA-256. */
	ARCHIVE_HASH,
	/* These end the exchange. */
	ARCHIVE_UNKNOWN, /* the input is no archive */
	ARCHIVE_NOT_A_STREAM, /* it may be a zip or a disk image. Only one slot has been read */
	ARCHIVE_LISTED, /* the container images, of which none could be chosen */
	ARCHIVE_DISK, /* a struct archive_disk */
	ARCHIVE_MOUNTED, /* a struct archive_summary, and then any container images */
};

enum archive_input {
	ARCHIVE_IN_FILE, /* the helper reads HELPER_IMAGE_FD */
	ARCHIVE_IN_SLOTS, /* keel reads a pipe, or a file whose digest it computes */
	ARCHIVE_IN_DIRECTORY, /* keel reads each file that the helper asks for */
};

#define ARCHIVE_FORMAT_BYTES 16
#define ARCHIVE_PATH_BYTES 256 /* of a file in a directory */
#define ARCHIVE_ACCOUNT_BYTES 256 /* of the name of a user or group */
#define ARCHIVE_MAX_ACCOUNTS 4096
#define ARCHIVE_TAG_BYTES 512
#define ARCHIVE_PLATFORM_BYTES 128
#define ARCHIVE_NAME_BYTES 256

/* What keel wants of an input that is, or may be, a compressed disk. */
enum archive_want {
	WANT_NO_ARCHIVE = 1 << 0, /* an archive gives ARCHIVE_UNKNOWN */
	WANT_ZIP_MEMBER = 1 << 1, /* a zip stands for its only file */
	WANT_DISK_IF_ANY = 1 << 2, /* it does so if that file looks like a disk */
	WANT_ANY_CONTENTS = 1 << 3, /* the decompressed bytes need not start as a disk does */
	WANT_WHOLE_DISK = 1 << 4, /* hand all of it over, whatever it holds */
	WANT_NAME_ONLY = 1 << 5, /* hand none of it over */
	WANT_AS_IT_IS = 1 << 6, /* hand the input over, even if it looks compressed */
};

struct archive_request {
	enum archive_input input;
	uint64_t file_bytes; /* under ARCHIVE_IN_FILE */
	char format[ARCHIVE_FORMAT_BYTES], tag[ARCHIVE_TAG_BYTES], platform[ARCHIVE_PLATFORM_BYTES];
	bool as_layer;
	bool is_whole; /* keel will know from a digest if the input was cut */
	bool may_only_list; /* ARCHIVE_LISTED is as good as ARCHIVE_MOUNTED */
	uint32_t strip_components, max_depth;
	uint64_t max_entries, max_dropped_bytes;

	uint32_t wants; /* enum archive_want */
	char compression[ARCHIVE_FORMAT_BYTES]; /* if it is pinned; only with WANT_NO_ARCHIVE */
	/* The first name in the job's path. If a zip lacks it, that is as WANT_DISK_IF_ANY. */
	char top_name[ARCHIVE_NAME_BYTES];
	uint64_t max_disk_bytes; /* with its zeros, and beyond what the input's size explains */
};

/* Whether a pinned format is one for keel-archive, and not for keel-server. */
bool archive_format_exists(const char *name);

/* Whether a disk can be inside a file of this format: "gzip", "zip" and so on. */
bool archive_compression_exists(struct span name);

void archive_request_encode(const struct archive_request *request, struct buf *out);
bool archive_request_decode(struct cursor *in, struct archive_request *out);

/* A regular file whose data is handed over. */
struct archive_file {
	/* 0 for a file that is not in the tree. Otherwise a node is handed over at most once. */
	fs_node node;
	bool must_be_spooled; /* the helper may read it back, as part of a container image */
	uint64_t size_bytes, stored_bytes; /* with and without its holes; neither is 0 */

	/* These only predict: a later member may replace the file, or give it other names. */
	struct span path;
	uint32_t mode, uid, gid;
	bool has_owner;
	struct keel_time mtime;
};

void archive_file_encode(const struct archive_file *file, struct buf *out);
/* False if it is cut short or invalid. `out->path` points into `in`, and has no NUL. */
bool archive_file_decode(struct cursor *in, struct archive_file *out);

struct archive_summary {
	char format[ARCHIVE_FORMAT_BYTES];
	struct fs_traits traits;
	bool is_layer, is_container;
	uint32_t most_replicas; /* how many servers of it are worth their time and memory */
	uint32_t next_strip; /* the `strip_components` that would take one more level off */
};

void archive_summary_encode(const struct archive_summary *summary, struct buf *out);
bool archive_summary_decode(struct cursor *in, struct archive_summary *out);

enum disk_place {
	DISK_NOT_READ, /* under WANT_NAME_ONLY */
	DISK_HANDED_OVER,
	DISK_INDEXED, /* keel-server can decompress any part of it (disks/indexed/indexed.h) */
	DISK_STORED, /* it lies as it is in a zip, at `offset_bytes` */
};

struct archive_disk {
	char compression[ARCHIVE_FORMAT_BYTES]; /* empty for a pipe that was handed over as it is */
	enum disk_place place;
	uint64_t offset_bytes, size_bytes;
};

void archive_disk_encode(const struct archive_disk *disk, struct buf *out);
bool archive_disk_decode(struct cursor *in, struct archive_disk *out);

/* KEEL_ELIMIT if `input_bytes` may not be decompressed to as much as `disk_bytes`. */
MUST_CHECK int archive_check_disk_size(const struct archive_request *request, uint64_t input_bytes,
				       uint64_t disk_bytes, struct keel_error *err);

#endif
