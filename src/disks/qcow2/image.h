/*
 * image.h - an open qcow2 image, and what the files of this folder call in each other.
 *
 * The file and the disk inside it are both cut into clusters: *host* and *guest* clusters. An L1
 * table points to L2 tables, whose entries map guest clusters to host clusters. A refcount table
 * points to refcount blocks, which count the references to each host cluster. A snapshot is another
 * L1 table. All numbers are big-endian.
 *
 * QCOW-1  Nothing is written until every reference in the image has been counted, and no two
 *         structures overlap. Clusters are allocated by those counts, not by the stored ones.
 * QCOW-2  A host cluster is written in place only if it has one reference.
 * QCOW-3  A cluster's contents and refcount are durable before any table points to it.
 * QCOW-4  A cluster's refcount is lowered, and the cluster reused, only when the change that
 *         dropped the reference is durable. With QCOW-3, a crash can only leak clusters.
 * QCOW-5  After a failed commit, every write and flush fails.
 * QCOW-6  Unless the device `keeps_removed`, a commit leaves no old data in the file but a
 *         snapshot's. Bytes are erased once no durable table leads to them, and that is durable
 *         before their refcount is lowered. The next writer erases whatever a crash has left.
 * QCOW-7  In a file that cannot grow, a commit is forced after MAX_UNCOUNTED_BYTES of new clusters.
 */
#ifndef DISKS_QCOW2_IMAGE_H
#define DISKS_QCOW2_IMAGE_H

#include "base/bytes.h"
#include "base/table.h"
#include "base/vec.h"
#include "block/byte_io.h"
#include "disks/disk.h"

/* Where the header's fields are. Version 2 ends before HEADER_INCOMPATIBLE. */
enum {
	HEADER_VERSION = 4,
	HEADER_BACKING_FILE = 8,
	HEADER_BACKING_FILE_BYTES = 16,
	HEADER_CLUSTER_BITS = 20,
	HEADER_SIZE = 24,
	HEADER_ENCRYPTION = 32,
	HEADER_L1_ENTRIES = 36,
	HEADER_L1 = 40,
	HEADER_REFCOUNT_TABLE = 48,
	HEADER_REFCOUNT_CLUSTERS = 56,
	HEADER_SNAPSHOT_COUNT = 60,
	HEADER_SNAPSHOTS = 64,
	HEADER_INCOMPATIBLE = 72,
	HEADER_AUTOCLEAR = 88,
	HEADER_REFCOUNT_ORDER = 96,
	HEADER_LENGTH = 100,
	HEADER_COMPRESSION = 104,
};

enum {
	INCOMPATIBLE_DIRTY = 1 << 0, /* the stored refcounts may be too low */
	INCOMPATIBLE_CORRUPT = 1 << 1,
	INCOMPATIBLE_DATA_FILE = 1 << 2,
	INCOMPATIBLE_COMPRESSION = 1 << 3,
	INCOMPATIBLE_EXTENDED_L2 = 1 << 4,
	INCOMPATIBLE_KNOWN = (1 << 5) - 1,
};

/* The bits of an entry in an L1, L2 or bitmap table. COPIED says that the refcount is 1. */
#define ENTRY_OFFSET UINT64_C(0x00fffffffffffe00)
#define ENTRY_COPIED (UINT64_C(1) << 63)
#define ENTRY_COMPRESSED (UINT64_C(1) << 62)
#define ENTRY_ZERO UINT64_C(1)
#define ENTRY_BYTES 8U

#define MAX_L1_ENTRIES (4U << 20) /* QEMU's limit */

#define SUBCLUSTERS 32U
#define ALL_SUBCLUSTERS UINT32_MAX

#define MAX_UNCOUNTED_BYTES (UINT64_C(32) << 20)

#define QCOW2_DAMAGED(err, ...) FAIL(err, KEEL_ECORRUPT, "damaged qcow2 image: " __VA_ARGS__)

struct qcow2_header {
	uint32_t version, cluster_bits, refcount_order;
	uint32_t l1_entries, refcount_clusters, snapshot_count;
	uint64_t size_bytes, l1_at, refcount_table_at, snapshots_at;
	uint64_t incompatible, autoclear;
	bool is_zstd;
	/* The directory of dirty bitmaps. The count is 0 unless they are up to date. */
	uint32_t bitmap_count;
	uint64_t bitmaps_at, bitmaps_bytes;
};

/* A decoded L2 entry: where a guest cluster is stored. */
struct mapping {
	uint64_t at; /* in the file; 0 if it has no host cluster */
	uint32_t compressed_bytes; /* an upper bound; 0 if it is not compressed */
	uint32_t subclusters; /* a bit for each 32nd that has data; the rest read as zeros */
	bool is_copied;
};

/* Guest bytes that are all zeros, or in one compressed cluster, or consecutive in the file. */
struct extent {
	enum { EXTENT_ZEROS, EXTENT_COMPRESSED, EXTENT_SHARED, EXTENT_EXCLUSIVE } kind;
	uint64_t at; /* in the file, for the last two kinds */
	uint64_t bytes;
	struct mapping first; /* of the cluster in which it starts */
};

/* L2 tables are read and written in slices of at most 4 KiB. */
struct slice;
#define CACHED_SLICES 256

struct l2_cache {
	struct slice *clean[CACHED_SLICES];
	struct table changed; /* since the last commit */
};

enum cluster_use { USE_FREE, USE_METADATA, USE_BITMAP, USE_L2, USE_DATA, USE_COMPRESSED };

struct host_cluster {
	uint32_t references;
	/* The rest is what the check found, and is not kept up to date. */
	uint8_t use; /* enum cluster_use */
	bool is_active; /* the current disk uses it, and not only a snapshot */
	bool is_copied; /* its entry there has ENTRY_COPIED */
	bool is_leaked; /* its stored refcount is too high */
};

/* A host cluster of the current disk, of which some or all reads as zeros whatever it holds. */
struct partial_cluster {
	uint32_t number, subclusters;
};

struct refcount_block {
	uint64_t at; /* 0 if there is none yet */
	uint32_t stale_start, stale_end; /* the bytes that the next commit must write */
	bool is_new; /* the stored refcount table does not point to it */
};

struct refcounts {
	VEC(struct host_cluster) clusters; /* those past its end are free */
	VEC(struct refcount_block) blocks;
	VEC(uint32_t) released; /* a cluster for each reference that the next commit drops */
	uint64_t first_free; /* no cluster below this is free */
	uint64_t uncounted_bytes; /* allocated since the last commit */
	/* What the check found, for qcow2_erase_leftovers(): */
	VEC(struct partial_cluster) partial;
	uint64_t leaked_end; /* no cluster from this one on is leaked */
};

/* Some bytes of the file. */
struct file_run {
	uint64_t start, end;
};

/* The data of a compressed cluster. */
struct stream {
	uint64_t at;
	uint32_t references;
	uint32_t bytes : 24; /* an upper bound, until it is measured */
	uint32_t is_measured : 1;
};

/* A walk over the bytes of one host cluster that belong to no stream in use. */
struct gaps {
	struct stream *next, *beyond;
	struct file_run rest;
};

struct decompressor;

struct qcow2 {
	struct decoded_disk disk;
	const struct heap *heap;
	struct block_device *file;
	struct qcow2_header header;
	uint32_t cluster_bytes, l2_entry_bytes, l2_entries;
	uint8_t *l1; /* as it is stored; every entry is valid */
	struct l2_cache l2;
	struct decompressor *decompressor; /* made when it is first needed */
	VEC(struct file_run) file_runs; /* between its holes, from the start as far as was needed */

	/* For writing only. */
	struct refcounts refcounts;
	VEC(struct stream) streams; /* in the file's order; empty unless qcow2_erases() */
	VEC(uint64_t) partly_zeroed; /* guest clusters that may have become all zeros */
	uint8_t *scratch; /* one cluster */
	bool has_written;
	struct keel_error failure; /* QCOW-5 */
};

static inline struct qcow2 *qcow2_of(struct block_device *device)
{
	return CONTAINER_OF(device, struct qcow2, disk.device);
}

static inline uint32_t offset_in_cluster(const struct qcow2 *image, uint64_t at)
{
	return (uint32_t)at & (image->cluster_bytes - 1);
}

static inline uint64_t cluster_at(const struct qcow2 *image, uint64_t at)
{
	return at >> image->header.cluster_bits;
}

static inline uint64_t clusters_for(const struct qcow2 *image, uint64_t bytes)
{
	return cluster_at(image, bytes) + (offset_in_cluster(image, bytes) != 0);
}

static inline bool has_extended_l2(const struct qcow2 *image)
{
	return image->header.incompatible & INCOMPATIBLE_EXTENDED_L2;
}

static inline bool is_stored_plainly(const struct extent *extent)
{
	return extent->kind == EXTENT_SHARED || extent->kind == EXTENT_EXCLUSIVE;
}

static inline bool qcow2_erases(const struct qcow2 *image)
{
	return !image->file->keeps_removed;
}

static inline bool qcow2_file_can_grow(const struct qcow2 *image)
{
	return image->file->max_bytes > image->file->size_bytes;
}

static inline int qcow2_flush_file(struct qcow2 *image, struct keel_error *err)
{
	return image->file->ops->flush(image->file, err);
}

/* header.c */

/* Fills in `image->header` and the sizes that follow from it. */
MUST_CHECK int qcow2_read_header(struct qcow2 *image, struct keel_error *err);

/* tables.c */

/* Require that a table starts on a cluster, and is wholly in the file. `what` names it. */
MUST_CHECK int qcow2_check_table(const struct qcow2 *image, const char *what, uint64_t at,
				 uint64_t bytes, struct keel_error *err);
/* `*table_at` is 0 if the entry has no L2 table. */
MUST_CHECK int qcow2_decode_l1(const struct qcow2 *image, const uint8_t *entry, uint64_t *table_at,
			       struct keel_error *err);
MUST_CHECK int qcow2_decode_l2(const struct qcow2 *image, const uint8_t *entry, struct mapping *out,
			       struct keel_error *err);
/* Write one number of the header or of a table. */
MUST_CHECK int qcow2_write_u64(struct qcow2 *image, uint64_t at, uint64_t value,
			       struct keel_error *err);

/* l2_cache.c */

MUST_CHECK int qcow2_lookup(struct qcow2 *image, uint64_t guest_cluster, struct mapping *out,
			    struct keel_error *err);
/*
 * Map a guest cluster to the whole host cluster at `at`, or to none if that is 0, from the next
 * commit. Failure leaves the mapping as it was. This uses `scratch`, and may release one cluster.
 */
MUST_CHECK int qcow2_remap(struct qcow2 *image, uint64_t guest_cluster, uint64_t at,
			   struct keel_error *err);
/* Write the changed L2 and L1 entries. */
MUST_CHECK int qcow2_write_mappings(struct qcow2 *image, struct keel_error *err);
void qcow2_free_l2_cache(struct qcow2 *image);

/* compressed.c */

/* Read `bytes` of a compressed cluster, after the first `skipped_bytes`. */
MUST_CHECK int qcow2_read_compressed(struct qcow2 *image, const struct mapping *mapping,
				     size_t skipped_bytes, size_t bytes, uint8_t *to,
				     struct keel_error *err);
/* Lower `compressed_bytes` to the stream's length, unless it is damaged. This uses `scratch`. */
MUST_CHECK int qcow2_measure_compressed(struct qcow2 *image, struct mapping *mapping,
					struct keel_error *err);
void qcow2_free_decompressor(struct qcow2 *image);

/* streams.c */

MUST_CHECK int qcow2_add_stream(struct qcow2 *image, const struct mapping *mapping,
				uint32_t references, struct keel_error *err);
/* Call once, when all have been added. */
void qcow2_index_streams(struct qcow2 *image);
/* Drop a reference to the stream that starts at `at`, if the index has it. */
void qcow2_release_stream(struct qcow2 *image, uint64_t at);
/* Find where the streams in a host cluster end, which widens its gaps. This uses `scratch`. */
MUST_CHECK int qcow2_measure_streams(struct qcow2 *image, uint64_t cluster, struct keel_error *err);
struct gaps qcow2_gaps_of(const struct qcow2 *image, uint64_t cluster);
bool qcow2_next_gap(struct gaps *gaps, struct file_run *out);

/* read.c */

/* The extent that starts at the guest offset `at`. It has between 1 and `max_bytes` bytes. */
MUST_CHECK int qcow2_find_extent(struct qcow2 *image, uint64_t at, uint64_t max_bytes,
				 struct extent *out, struct keel_error *err);
/* The range may go on to the end of the disk's last cluster. */
MUST_CHECK int qcow2_read(struct qcow2 *image, uint64_t at, size_t bytes, uint8_t *to,
			  struct keel_error *err);

/* holes.c */

/* As `next_data` of a block device. */
MUST_CHECK int qcow2_next_data(struct qcow2 *image, uint64_t at, uint64_t *start, uint64_t *end,
			       struct keel_error *err);

/* refcounts.c */

/* Make `refcounts.clusters` hold at least `count`. */
MUST_CHECK int qcow2_track_clusters(struct qcow2 *image, uint64_t count, struct keel_error *err);
/*
 * Compare the stored refcounts with the counted ones, and have the next commit correct them.
 * KEEL_ECORRUPT if one is too low, unless the image is dirty. `*differ` is only ever set.
 */
MUST_CHECK int qcow2_compare_refcounts(struct qcow2 *image, bool *differ, struct keel_error *err);
/* `*at` is the offset of a cluster that was free, and now has one reference. */
MUST_CHECK int qcow2_allocate(struct qcow2 *image, uint64_t *at, struct keel_error *err);
/* Undo qcow2_allocate() after a failure. No table may have the cluster, even in memory. */
void qcow2_unallocate(struct qcow2 *image, uint64_t at);
/* The same for `count` clusters in a row, at the end of the file. This uses `scratch`. */
MUST_CHECK int qcow2_allocate_run(struct qcow2 *image, uint64_t count, uint64_t *at,
				  struct keel_error *err);
/* Make room for `count` calls of qcow2_release(). */
MUST_CHECK int qcow2_reserve_releases(struct qcow2 *image, size_t count, struct keel_error *err);
/* Drop a reference at the end of the next commit. */
void qcow2_release(struct qcow2 *image, uint64_t cluster);
/* Make the refcounts durable, and all that was written before. This uses `scratch`. */
MUST_CHECK int qcow2_sync_refcounts(struct qcow2 *image, struct keel_error *err);
/* Drop the released references, erase what is freed, and write the refcounts. Uses `scratch`. */
MUST_CHECK int qcow2_drop_released(struct qcow2 *image, struct keel_error *err);

/* count.c */

/* QCOW-1. Fill in `refcounts.clusters`, and the places of `refcounts.blocks`. It only reads. */
MUST_CHECK int qcow2_count_references(struct qcow2 *image, struct keel_error *err);

/* erase.c: both make the erasing durable, and use `scratch`. */

/* `refcounts.released` is sorted, and its references have been dropped. */
MUST_CHECK int qcow2_erase_released(struct qcow2 *image, struct keel_error *err);
/* Just after the check. If it found a wrong refcount, the tables must be durable. */
MUST_CHECK int qcow2_erase_leftovers(struct qcow2 *image, struct keel_error *err);

/* repair.c */

/* Check the image, and repair what a crash of keel's or QEMU's has left. */
MUST_CHECK int qcow2_check_and_repair(struct qcow2 *image, struct keel_error *err);

/* resize.c: as in struct decoded_disk. */

MUST_CHECK int qcow2_check_grow(struct decoded_disk *disk, uint64_t size_bytes,
				struct keel_error *err);
MUST_CHECK int qcow2_grow(struct decoded_disk *disk, uint64_t size_bytes, struct keel_error *err);

/* write.c */

/* Call before any change to the disk. Only the first call does anything. */
MUST_CHECK int qcow2_begin_writing(struct qcow2 *image, struct keel_error *err);
MUST_CHECK int qcow2_write(struct qcow2 *image, uint64_t at, struct span data,
			   struct keel_error *err);
MUST_CHECK int qcow2_zero(struct qcow2 *image, uint64_t at, uint64_t bytes, struct keel_error *err);
/* Make every write so far durable. */
MUST_CHECK int qcow2_commit(struct qcow2 *image, struct keel_error *err);

#endif
