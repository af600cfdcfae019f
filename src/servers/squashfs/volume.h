/*
 * volume.h - struct sqfs_volume, the state of a mounted SquashFS image, and the functions that the
 * files of this directory share.
 *
 * SQUASHFS-1  Every byte of the image is hostile. All of them come through sqfs_disk_view(), which
 *             stays inside the size that the superblock declares.
 * SQUASHFS-2  No allocation is sized by the image, except by its block size (at most 1 MiB), and by
 *             targets, xattrs and xz dictionaries, which have limits of their own.
 * SQUASHFS-3  Every loop over the image consumes a stream, and a stream only moves forward.
 * SQUASHFS-4  A node is an inode's address. Caches change how long an answer takes, never the
 *             answer, so replicas agree.
 * SQUASHFS-5  The server never acts on bytes that it reads back from a client's buffer.
 */
#ifndef SERVERS_SQUASHFS_VOLUME_H
#define SERVERS_SQUASHFS_VOLUME_H

#include "base/bytes.h"
#include "base/error.h"
#include "block/decoder.h"
#include "block/lru_cache.h"
#include "servers/filesystem.h"

#define SQFS_SUPER_BYTES 96
#define SQFS_METADATA_BYTES 8192 /* what one block of a table unpacks to, at most */
#define SQFS_HEADER_BYTES 2 /* before each such block: its stored size, and the bit below */
#define SQFS_HEADER_PLAIN 0x8000 /* not compressed */
#define SQFS_NO_TABLE UINT64_MAX
#define SQFS_NO_INDEX UINT32_MAX

#define SQFS_DAMAGE "corrupt SquashFS image"
#define SQFS_DAMAGED(err, ...) FAIL(err, KEEL_ECORRUPT, SQFS_DAMAGE ": " __VA_ARGS__)

/* As the superblock numbers them. */
enum sqfs_compressor { SQFS_GZIP = 1, SQFS_LZMA, SQFS_LZO, SQFS_XZ, SQFS_LZ4, SQFS_ZSTD };

struct sqfs_compression {
	const char *name;
	enum block_compression method;
};

/* A place in a table, which is a chain of separately compressed blocks. */
struct sqfs_stream {
	const char *table; /* its name, for errors */
	uint64_t block_at, end_at; /* in the image */
	uint32_t offset; /* in the unpacked block */
};

/* A table of equal records, with an index that locates each of its blocks. */
struct sqfs_array {
	const char *table;
	uint64_t index_at;
	uint32_t count, record_bytes;
};

struct sqfs_super {
	uint32_t inode_count, created, block_bytes;
	uint16_t compressor, block_log, flags;
	uint64_t root_ref, used_bytes;
	uint64_t inodes_at, directories_at, xattr_head_at, exports_at;
	struct sqfs_array ids, fragments;
	uint32_t level; /* from the compressor's options; 0 if they give none */
};

struct sqfs_inode {
	fs_node node;
	struct keel_stat stat;
	uint32_t xattr_index;
	struct sqfs_stream body; /* a file's block list, a directory's index, a symlink's target */
	struct {
		uint64_t blocks_at, block_count;
		uint32_t fragment, tail_offset; /* SQFS_NO_INDEX if the blocks are all of it */
	} file;
	struct {
		uint32_t block, offset, listing_bytes, index_count;
	} dir;
};

/* A directory being read. It holds the entry that was read last. */
struct sqfs_listing {
	fs_node dir;
	struct sqfs_stream stream, index;
	uint32_t first_offset, done_bytes, total_bytes;
	uint32_t index_left; /* the entries of `index` that the listing has not yet passed */
	uint32_t run_left, run_block; /* entries come in runs whose inodes share a block */
	uint16_t inode_offset, type, name_bytes;
	uint8_t name[KEEL_NAME_MAX];
};

/* A block of file data, or of the tails of several files. */
struct sqfs_extent {
	uint64_t at;
	uint32_t stored_bytes; /* 0 for a hole */
	bool compressed;
};

struct sqfs_volume {
	struct filesystem fs;
	const struct heap *heap;
	struct block_device *device;
	struct sqfs_super super;
	const struct sqfs_compression *compression;
	struct block_decoder *decoder;

	struct buf input; /* the bytes of the image at `input_at` */
	uint64_t input_at;
	struct lru_cache metadata, data, block_maps;
	struct sqfs_listing paused; /* where the last readdir stopped */

	struct sqfs_array xattr_ids; /* these two are loaded on first use */
	uint64_t xattrs_at;
};

/* A node is the inode's reference plus one: it is also the inode number, which must not be 0. */
static inline fs_node sqfs_node_of(uint64_t ref)
{
	return ref + 1;
}

/* probe.c: KEEL_EFORMAT, naming the variant, for anything but standard SquashFS 4.0. */
MUST_CHECK int sqfs_check_version(struct span superblock, struct keel_error *err);
MUST_CHECK int sqfs_check_compressor(struct sqfs_volume *vol, struct keel_error *err);

/* super.c */
MUST_CHECK int sqfs_super_load(struct sqfs_volume *vol, struct keel_error *err);
void sqfs_super_describe(const struct sqfs_super *super, struct fs_description *out);

/* disk.c: `*out` lasts until the next call of either. `what` names the bytes in errors. */
MUST_CHECK int sqfs_disk_view(struct sqfs_volume *vol, const char *what, uint64_t at, size_t bytes,
			      struct span *out, struct keel_error *err);
MUST_CHECK int sqfs_disk_unpack(struct sqfs_volume *vol, const char *what,
				struct sqfs_extent extent, uint8_t *to, size_t room, size_t *got,
				struct keel_error *err);

/* metadata.c: a reference is a block's distance from `start_at`, then 16 bits of offset. */
struct sqfs_stream sqfs_stream_at(const char *table, uint64_t start_at, uint64_t end_at,
				  uint64_t ref);
/* If `to` is NULL, skips the bytes. */
MUST_CHECK int sqfs_stream_read(struct sqfs_volume *vol, struct sqfs_stream *stream, void *to,
				size_t bytes, struct keel_error *err);
MUST_CHECK int sqfs_stream_u32(struct sqfs_volume *vol, struct sqfs_stream *stream, uint32_t *out,
			       struct keel_error *err);
MUST_CHECK int sqfs_array_read(struct sqfs_volume *vol, const struct sqfs_array *array,
			       uint32_t index, void *record, struct keel_error *err);

/* inode.c: the kind is 0 for an unknown type. Owners are filled in only by sqfs_stat(). */
uint32_t sqfs_kind_of(uint16_t type);
MUST_CHECK int sqfs_inode_load(struct sqfs_volume *vol, fs_node node, struct sqfs_inode *out,
			       struct keel_error *err);

/* file.c */
uint64_t sqfs_file_order(struct sqfs_volume *vol, const struct sqfs_inode *inode);

/* The operations of servers/filesystem.h. */
int sqfs_stat(struct filesystem *fs, fs_node node, struct fs_entry *out, struct keel_error *err);
int sqfs_readlink(struct filesystem *fs, fs_node node, struct buf *out, struct keel_error *err);
int sqfs_lookup(struct filesystem *fs, fs_node dir, struct span name, struct fs_entry *out,
		struct keel_error *err);
int sqfs_readdir(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
		 void *context, struct keel_error *err);
int sqfs_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
	      size_t *got, struct keel_error *err);
int sqfs_next_data(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
		   uint64_t *end, struct keel_error *err);
int sqfs_get_xattrs(struct filesystem *fs, fs_node node, struct buf *out, struct keel_error *err);

static inline struct sqfs_volume *sqfs_volume_of(struct filesystem *fs)
{
	return CONTAINER_OF(fs, struct sqfs_volume, fs);
}

#endif
