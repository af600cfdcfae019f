/*
 * helper_protocol.h - the descriptors and start-up messages between keel and its helper process,
 * keel-server. The layouts are in docs/protocol.md.
 *
 * The helper starts with four descriptors and nothing else. It answers HELPER_START, then any
 * questions about the image, then HELPER_MOUNT, and from then on it is a filesystem server. These
 * messages are framed and answered as the filesystem protocol's are. An overlay's helper has no
 * image, and gets HELPER_OVERLAY instead.
 */
#ifndef LINUX_IMAGE_HELPER_PROTOCOL_H
#define LINUX_IMAGE_HELPER_PROTOCOL_H

#include <keel/image.h>

#include "base/buf.h"
#include "base/bytes.h"
#include "linux/image/spare_file.h"
#include "proto/client.h"
#include "proto/growth_plan.h"

#define HELPER_NAME "keel-server"

/* Changes with any message of either protocol. */
#define HELPER_VERSION 6

#define HELPER_MAX_VOLUMES 128
#define HELPER_MAX_HITS 1024
#define HELPER_CHOSEN UINT64_MAX
#define HELPER_LABEL_BYTES 257 /* a longer one is cut, and is still no volume's */
#define HELPER_FORMAT_BYTES 64 /* a longer name is cut, and is still no format's */

/* The type under which a volume's bytes are mounted as one file, and that file's name. */
#define HELPER_RAW_TYPE "raw"
#define HELPER_RAW_FILE "disk"

enum helper_fd {
	HELPER_CHANNEL_FD = 3, /* a socket: one packet is one struct ipc_message */
	HELPER_WINDOW_FD, /* the window: a memfd whose size is sealed */
	/*
	 * A pipe to which the client holds the write end and never writes. When that closes, the
	 * kernel kills the helper.
	 */
	HELPER_LIFELINE_FD,
	HELPER_IMAGE_FD,
	HELPER_SPOOL_FD, /* for keel-archive (archive_protocol.h), and for an indexed disk */
	HELPER_SPARE_FD, /* if the grant has a spare file */
	HELPER_FD_END,
};

enum helper_op {
	/*
	 * The message's `handle` is HELPER_VERSION, and its body is a struct helper_grant. The
	 * helper enters the jail, and replies with a u32 of enum keel_jail.
	 */
	HELPER_START = 128,
	/*
	 * Open the file's disk format, before any other question about it. The body is empty, or
	 * has the pinned formats. The reply is a struct helper_disk.
	 */
	HELPER_DISK,
	/* The reply has the container's name, and then as many volumes as its count says. */
	HELPER_LIST,
	/*
	 * Each replies with one volume. For HELPER_CHOOSE, `handle` is a partition number, or 0 for
	 * the only volume. For HELPER_CHOOSE_AT, it is an offset in bytes.
	 */
	HELPER_CHOOSE,
	HELPER_CHOOSE_AT,
	/* The body has the disk's format and the volume to mount. The reply has its traits. */
	HELPER_MOUNT,
	/* `handle` and the body are a struct helper_overlay. The reply has its traits. */
	HELPER_OVERLAY,
	/* As HELPER_CHOOSE. The body is a label or GPT name. */
	HELPER_CHOOSE_LABEL,
	/*
	 * `handle` is a volume's position in the list, or HELPER_CHOSEN for the one that was chosen
	 * last. The reply is a struct keel_volume_names.
	 */
	HELPER_NAMES,
	/* Search a little further. The reply's count is how far that has come, in bytes. */
	HELPER_SEARCH,
	/*
	 * `handle` is a position among the search's hits. The reply's count is 0 past the last one.
	 * Otherwise it is 1, and the reply has a struct keel_found_volume.
	 */
	HELPER_HIT,
	/*
	 * The disk, or a volume, is to be copied as it is. This fails if it is no disk. From then
	 * on any volume can be chosen, and should be mounted as HELPER_RAW_TYPE.
	 */
	HELPER_RAW,
	/*
	 * A writer may send this once, in place of a reply, to have its spare file named. keel
	 * answers with a `handle` of 1 if it has been, and goes on waiting for the reply.
	 */
	HELPER_LINK_SPARE,
	/* A writer sends this while its disk is at work. keel goes on waiting for the reply. */
	HELPER_HEARTBEAT,
	/* Each replies with a struct growth_plan. The first takes a struct disk_request. */
	HELPER_PLAN_GROWTH,
	HELPER_PLAN_RECOVERY,
	/*
	 * The body is a struct disk_range. The reply's count is how far into it the helper has
	 * come, and the reply has the enum disk_contents of that part.
	 */
	HELPER_EXAMINE,
	/* The body is a struct disk_edit. */
	HELPER_EDIT,
};

/* The disk that a file holds. The offsets and sizes of volumes are within it. */
struct helper_disk {
	uint64_t size_bytes;
	char formats[32]; /* such as "qcow2", inside any compression; empty for a raw disk */
	char features[256];
	char read_only[160]; /* why keel cannot write it; empty if it can */
	char pinned_type[16]; /* the type that the pinned filesystem's volumes have, if any */
	bool has_snapshots;
};

/* As in struct overlay_options. */
struct helper_overlay {
	size_t layer_count;
	uint64_t budget_bytes, index_bytes, oci_layers;
	bool resumes_top, ignores_case;
};

/*
 * In place of a reply, an overlay may send a request for one of its layers. The layer's number is
 * then in the message's code, shifted left by this much.
 */
#define HELPER_LAYER_SHIFT 32
#define HELPER_LAYER_WINDOW_BYTES FS_WINDOW_BYTES(1 << 20)

/* Requests for layers use the end of the window. Shrink `window`, and return that end. */
static inline struct ipc_window helper_take_layer_window(struct ipc_window *window)
{
	window->bytes -= HELPER_LAYER_WINDOW_BYTES;
	return (struct ipc_window){ window->ptr + window->bytes, HELPER_LAYER_WINDOW_BYTES };
}

/* Where the disk is in a file that keel-archive has looked into. All zeros is the whole file. */
struct helper_wrapping {
	uint64_t member_offset, member_bytes; /* of a zip's stored file; the offset is never 0 */
	bool is_indexed; /* in compressed blocks (disks/indexed/indexed.h) */
	uint64_t spool_bytes; /* how much of the spool the helper may write, to keep those in */
};

/* What a helper may do. It builds its jail from this. */
struct helper_grant {
	bool jailed;
	uint64_t write_start, write_end; /* the bytes that it may write; equal for none */
	bool may_truncate; /* only if those are the whole file, and more */
	/* For an overlay, which has no image, the extra memory that it may use; otherwise 0. */
	uint64_t overlay_bytes;
	bool reads_spool;
	enum spare_state spare; /* it may write that too, if it may write the image */
	struct helper_wrapping wrapping; /* only for a helper that may not write the image */
	bool keeps_removed; /* as in struct block_device */
	bool has_epoch; /* as in struct runtime */
	int64_t epoch;
	bool is_draft; /* as IMAGE_DRAFT */
};

static inline bool grant_allows_writing(const struct helper_grant *grant)
{
	return grant->write_start < grant->write_end;
}

void helper_grant_encode(const struct helper_grant *grant, struct buf *out);
void helper_grant_decode(struct cursor *in, struct helper_grant *out);

void helper_disk_encode(const struct helper_disk *disk, struct buf *out);
void helper_disk_decode(struct cursor *in, struct helper_disk *out);

void helper_volume_encode(const struct keel_volume *volume, struct buf *out);

/* False if it is malformed, or not wholly inside an image of `image_bytes`. */
bool helper_volume_decode(struct cursor *in, uint64_t image_bytes, struct keel_volume *out);

void helper_names_encode(const struct keel_volume_names *names, struct buf *out);
void helper_names_decode(struct cursor *in, struct keel_volume_names *out);

void helper_hit_encode(const struct keel_found_volume *hit, struct buf *out);

/* False if it is malformed, or does not start inside an image of `image_bytes`. */
bool helper_hit_decode(struct cursor *in, uint64_t image_bytes, struct keel_found_volume *out);

#endif
