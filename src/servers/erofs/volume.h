/*
 * volume.h - struct erofs_volume, the state of a mounted EROFS image, and the functions that the
 * files of this directory share.
 *
 * EROFS-1  Every byte of the image is hostile. All of them come through disk.c, which stays inside
 *          the size that the superblock declares.
 * EROFS-2  No allocation is sized by the image, except by its block size (at most 64 KiB), and by
 *          clusters, targets and xattrs, which have limits of their own. hole_count.c keeps
 *          a few words for each 32 KiB that it has read.
 * EROFS-3  The packed inode has no fragment of its own, so a read nests at most once.
 * EROFS-4  A node is an inode's address. Caches change how long an answer takes, never the answer,
 *          so replicas agree.
 * EROFS-5  The server never acts on bytes that it reads back from a client's buffer.
 */
#ifndef SERVERS_EROFS_VOLUME_H
#define SERVERS_EROFS_VOLUME_H

#include "base/bytes.h"
#include "base/error.h"
#include "base/table.h"
#include "block/decoder.h"
#include "block/lru_cache.h"
#include "servers/filesystem.h"

#define EROFS_NO_BLOCK UINT32_MAX /* in place of a block's number: a hole */
#define EROFS_MAX_STORED_BYTES ((uint32_t)1 << 20) /* of one physical cluster */
#define EROFS_MAX_DECODED_BYTES ((uint32_t)12 << 20)
#define EROFS_MAX_PREFIXES 128
#define EROFS_MAX_PACK_ENTRIES 16

#define EROFS_DAMAGE "corrupt EROFS image"
#define EROFS_DAMAGED(err, ...) FAIL(err, KEEL_ECORRUPT, EROFS_DAMAGE ": " __VA_ARGS__)
#define EROFS_UNSUPPORTED(err, feature, ...) \
	FAIL(err, KEEL_EFORMAT, "EROFS with " feature " is not supported", ##__VA_ARGS__)

/* Features that a reader may ignore. */
enum erofs_compat {
	EROFS_CHECKSUM = 1 << 0,
	EROFS_XATTR_FILTER = 1 << 2,
	EROFS_PLAIN_PREFIXES = 1 << 4, /* the long prefixes are not in the packed inode */
};

/* Features that a reader must know. Three of the bits have two meanings. */
enum erofs_incompat {
	EROFS_ZERO_PADDING = 1 << 0, /* LZ4 ends with its cluster, as the other algorithms do */
	EROFS_CONFIGS = 1 << 1, /* the algorithms are listed; or big physical clusters */
	EROFS_CHUNKS = 1 << 2,
	EROFS_DEVICES = 1 << 3, /* a table of devices; or two algorithms in one file */
	EROFS_INLINE_CLUSTERS = 1 << 4,
	EROFS_FRAGMENTS = 1 << 5, /* a packed inode; or deduplication */
	EROFS_LONG_PREFIXES = 1 << 6,
	EROFS_48_BIT = 1 << 7,
	EROFS_METABOX = 1 << 8,
};

enum erofs_algorithm { EROFS_LZ4, EROFS_LZMA, EROFS_DEFLATE, EROFS_ZSTD, EROFS_ALGORITHMS };

struct erofs_super {
	uint32_t checksum, compat, incompat;
	uint32_t block_log, block_bytes, dir_block_log, extension_slots;
	uint32_t algorithms; /* a bit for each enum erofs_algorithm */
	uint32_t extra_devices, prefix_count;
	uint64_t size_bytes, inode_count;
	uint64_t inodes_at, xattrs_at, prefixes_at;
	uint64_t root_nid, packed_nid;
	struct keel_time built; /* also the time of compact inodes */
};

enum erofs_layout {
	EROFS_FLAT,
	EROFS_COMPRESSED_FULL,
	EROFS_FLAT_INLINE, /* the last block follows the inode */
	EROFS_COMPRESSED_COMPACT,
	EROFS_CHUNKED,
	EROFS_LAYOUTS,
};

struct erofs_inode {
	struct keel_stat stat;
	enum erofs_layout layout;
	uint32_t data; /* a flat file's first block, or the format of a file's chunks */
	uint64_t xattrs_at;
	uint64_t body_at; /* an inline tail, or a table of chunks or clusters */
};

enum erofs_extent_kind { EROFS_EXTENT_HOLE, EROFS_EXTENT_PLAIN, EROFS_EXTENT_ENCODED };

/* The bytes of a file from `start` to `end`, and where they are stored. */
struct erofs_extent {
	enum erofs_extent_kind kind;
	uint64_t start, end, at;
	bool is_inline; /* it lies among the inodes */

	/* The rest is for an encoded extent. */
	bool is_prefix; /* its cluster may decode to more */
	uint32_t stored_bytes;
	enum erofs_algorithm algorithm;
};

enum erofs_cluster_type { EROFS_HEAD_PLAIN, EROFS_HEAD_1, EROFS_NOT_HEAD, EROFS_HEAD_2 };

/* What a compressed file's index says of one logical cluster. In a head, an extent starts. */
struct erofs_cluster {
	enum erofs_cluster_type type;
	uint32_t offset, block; /* of a head: where the extent starts, and where it is stored */
	bool is_prefix;
	uint32_t block_count; /* after a head: the size of its physical cluster, or 0 */
};

/* A compressed file's index. */
struct erofs_index {
	uint64_t at, count;
	uint32_t cluster_log;
	bool compact, big_clusters;
	uint64_t narrow_first, narrow_count; /* the compact entries of two bytes each */

	/* The pack of entries that was decoded last. */
	uint64_t pack_first, pack_count;
	struct erofs_cluster pack[EROFS_MAX_PACK_ENTRIES];
};

/* An inode whose data is being read. */
struct erofs_file {
	struct erofs_inode inode;
	struct erofs_extent latest;
	/* From `fragment_start` on, it is in the packed inode. That is its size if no part is. */
	uint64_t fragment_start, fragment_at;

	/* The rest is for a compressed file. */
	struct erofs_index index;
	uint32_t advice, algorithms[2];
	uint32_t inline_bytes; /* of its last physical cluster, if that follows the index */
};

/* What many xattrs' names start with: one of the standard prefixes, and more. */
struct erofs_prefix {
	uint8_t base, len;
	uint8_t text[KEEL_NAME_MAX];
};

struct erofs_volume {
	struct filesystem fs;
	const struct heap *heap;
	struct block_device *device;
	struct erofs_super super;
	struct block_decoder *decoder;

	struct buf input; /* the bytes of the image at `input_at` */
	uint64_t input_at;
	struct lru_cache metadata, directories, files, clusters;
	struct table regions; /* of hole_count.c */
	uint64_t seed;

	/* These are loaded on first use. */
	bool packed_is_open;
	struct erofs_file packed;
	struct erofs_prefix *prefixes;
};

/* A node is the inode's number plus one, since the number can be 0. */
static inline fs_node erofs_node_of(uint64_t nid)
{
	return nid + 1;
}

static inline uint64_t erofs_block_at(const struct erofs_volume *vol, uint64_t block)
{
	return block << vol->super.block_log;
}

/* How many units of 2^`log` bytes it takes to hold `bytes`, which is below 2^63. */
static inline uint64_t erofs_units(uint64_t bytes, uint32_t log)
{
	return (bytes + ((uint64_t)1 << log) - 1) >> log;
}

/* `unit` is a power of two. */
static inline uint64_t erofs_align(uint64_t at, uint64_t unit)
{
	return (at + unit - 1) & ~(unit - 1);
}

static inline bool erofs_is_compressed(const struct erofs_inode *inode)
{
	return inode->layout == EROFS_COMPRESSED_FULL || inode->layout == EROFS_COMPRESSED_COMPACT;
}

/* super.c */
MUST_CHECK int erofs_super_load(struct erofs_volume *vol, struct keel_error *err);
void erofs_super_describe(const struct erofs_super *super, struct fs_description *out);

/* disk.c: `what` names the bytes in errors. A view lasts until the next view or read of data. */
MUST_CHECK int erofs_check_range(const struct erofs_volume *vol, const char *what, uint64_t at,
				 uint64_t bytes, struct keel_error *err);
MUST_CHECK int erofs_metadata_read(struct erofs_volume *vol, const char *what, uint64_t at,
				   void *to, size_t bytes, struct keel_error *err);
MUST_CHECK int erofs_data_view(struct erofs_volume *vol, const char *what, uint64_t at,
			       size_t bytes, struct span *out, struct keel_error *err);
MUST_CHECK int erofs_data_read(struct erofs_volume *vol, uint64_t at, void *to, size_t bytes,
			       struct keel_error *err);

/* inode.c */
MUST_CHECK int erofs_inode_load(struct erofs_volume *vol, fs_node node, struct erofs_inode *out,
				struct keel_error *err);

/* plain_map.c, for files that are not compressed. An extent's `offset` is inside its file. */
MUST_CHECK int erofs_plain_check(const struct erofs_volume *vol, const struct erofs_inode *inode,
				 struct keel_error *err);
MUST_CHECK int erofs_plain_extent(struct erofs_volume *vol, const struct erofs_inode *inode,
				  uint64_t offset, struct erofs_extent *out,
				  struct keel_error *err);
MUST_CHECK int erofs_plain_hole_bytes(struct erofs_volume *vol, const struct erofs_inode *inode,
				      uint64_t *out, struct keel_error *err);

/* hole_count.c: `at` is a multiple of `entry_bytes`, and `count` entries follow it. */
MUST_CHECK int erofs_count_holes(struct erofs_volume *vol, uint64_t at, uint64_t count,
				 uint32_t entry_bytes, uint64_t *out, struct keel_error *err);
void erofs_forget_holes(struct erofs_volume *vol);

/* cluster_index.c: the index has its `at`, `cluster_log` and flags when it is laid out. */
MUST_CHECK int erofs_index_lay_out(const struct erofs_volume *vol, struct erofs_index *index,
				   uint64_t size_bytes, bool has_narrow, struct keel_error *err);
uint64_t erofs_index_end(const struct erofs_index *index);
MUST_CHECK int erofs_index_get(struct erofs_volume *vol, struct erofs_index *index, uint64_t number,
			       struct erofs_cluster *out, struct keel_error *err);

/* compressed_map.c, for compressed files that are not empty. A fragment is not an extent. */
MUST_CHECK int erofs_compressed_open(struct erofs_volume *vol, struct erofs_file *file,
				     struct keel_error *err);
MUST_CHECK int erofs_compressed_extent(struct erofs_volume *vol, struct erofs_file *file,
				       uint64_t offset, struct erofs_extent *out,
				       struct keel_error *err);
/* For struct fs_entry. It costs the same for a file of any size. */
MUST_CHECK int erofs_compressed_order(struct erofs_volume *vol, const struct erofs_inode *inode,
				      uint64_t *out, struct keel_error *err);

/* decompress.c */
const char *erofs_algorithm_name(enum erofs_algorithm algorithm);
MUST_CHECK int erofs_encoded_read(struct erofs_volume *vol, const struct erofs_extent *extent,
				  size_t skip, uint8_t *to, size_t bytes, struct keel_error *err);

/* file.c: the range that erofs_file_read() is given lies inside the file. */
MUST_CHECK int erofs_file_open(struct erofs_volume *vol, fs_node node, struct erofs_file *out,
			       struct keel_error *err);
MUST_CHECK int erofs_file_read(struct erofs_volume *vol, struct erofs_file *file, uint64_t offset,
			       uint8_t *to, size_t bytes, struct keel_error *err);
MUST_CHECK int erofs_packed_read(struct erofs_volume *vol, const char *what, uint64_t offset,
				 void *to, size_t bytes, struct keel_error *err);

/* The operations of servers/filesystem.h. */
int erofs_stat(struct filesystem *fs, fs_node node, struct fs_entry *out, struct keel_error *err);
int erofs_readlink(struct filesystem *fs, fs_node node, struct buf *out, struct keel_error *err);
int erofs_lookup(struct filesystem *fs, fs_node node, struct span name, struct fs_entry *out,
		 struct keel_error *err);
int erofs_readdir(struct filesystem *fs, fs_node node, uint64_t cursor, fs_emit_fn *emit,
		  void *context, struct keel_error *err);
int erofs_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
	       size_t *got, struct keel_error *err);
int erofs_next_data(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
		    uint64_t *end, struct keel_error *err);
int erofs_get_xattrs(struct filesystem *fs, fs_node node, struct buf *out, struct keel_error *err);

static inline struct erofs_volume *erofs_volume_of(struct filesystem *fs)
{
	return CONTAINER_OF(fs, struct erofs_volume, fs);
}

#endif
