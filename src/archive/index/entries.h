/*
 * entries.h - the tree inside an index: an array of entries, and a hash table by parent and name.
 *
 * An entry is a name together with the inode that its member made. A hard link is an entry that
 * refers to another's inode. Entries never move and their numbers are never reused, so an inode
 * outlives its first name. Nothing here recurses.
 */
#ifndef ARCHIVE_INDEX_ENTRIES_H
#define ARCHIVE_INDEX_ENTRIES_H

#include "archive/index/sparse_map.h"
#include "base/buf.h"
#include "base/vec.h"

typedef uint32_t entry_id;

/* The root is nobody's child, so its number can also end a list. */
enum { ROOT_ENTRY = 0, NO_ENTRY = 0 };

enum { ENTRIES_PER_CHUNK = 1024, NAME_CHUNK_BYTES = 1 << 16 };

/* Beside those of enum keel_kind. */
enum { KIND_HARD_LINK = 0 };

enum entry_flags {
	ENTRY_REMOVED = 1 << 0, /* the name is gone, though the inode may have others */
	ENTRY_SPARSE = 1 << 1,
	ENTRY_WHITEOUT = 1 << 2, /* a 0:0 character device that stands for a removed name */
	ENTRY_OPAQUE = 1 << 3, /* nothing of a lower layer is left below it, as of `dir.layer` */
	ENTRY_REPLACES_SYMLINK = 1 << 4,
};

struct entry {
	entry_id parent;
	entry_id next_sibling; /* removed entries stay in this list until it is next walked */
	entry_id next_in_bucket;
	uint32_t name_offset;
	uint8_t name_bytes;

	uint8_t kind, flags;
	uint32_t links; /* 0 once the inode is gone */
	uint32_t attrs; /* its number in attr_sets.h */
	uint32_t mtime_nsec;
	int64_t mtime_sec;
	union {
		struct {
			uint64_t position;
			union {
				uint64_t size_bytes;
				const struct sparse_map *map; /* under ENTRY_SPARSE */
			};
		} file;
		struct {
			entry_id first_child;
			uint32_t child_count, depth;
			uint32_t layer; /* the last one that had a member at or below it */
		} dir;
		struct {
			uint32_t major, minor;
		} device;
		struct span target;
		entry_id inode; /* of a hard link */
	};
};

_Static_assert(sizeof(struct entry) <= 56, "an archive may have millions of entries");

struct entries {
	const struct heap *heap;
	uint64_t seed;
	VEC(struct entry *) chunks;
	VEC(uint8_t *) name_chunks;
	entry_id *buckets;
	uint32_t count, named_count, bucket_count;
	uint32_t names_end;
	uint64_t dropped_bytes; /* the stored bytes of the files that have lost all their names */
	void (*on_dropped)(struct entries *entries, entry_id file); /* may be NULL */
};

static inline struct entry *entry_at(const struct entries *entries, entry_id id)
{
	return &entries->chunks.at[id / ENTRIES_PER_CHUNK][id % ENTRIES_PER_CHUNK];
}

/* The entry that holds the inode which `id` names. */
static inline entry_id entry_inode(const struct entries *entries, entry_id id)
{
	const struct entry *entry = entry_at(entries, id);

	return entry->kind == KIND_HARD_LINK ? entry->inode : id;
}

static inline bool entry_is_directory(const struct entry *entry)
{
	return entry->kind == KEEL_DIRECTORY;
}

/* Not for the root. */
struct span entry_name(const struct entries *entries, const struct entry *entry);

/* Both are 0 for anything but a regular file. */
uint64_t entry_file_bytes(const struct entry *entry);
uint64_t entry_stored_bytes(const struct entry *entry);

/* Start a tree with an empty root. Even after a failure, call entries_free(). */
MUST_CHECK int entries_init(struct entries *entries, const struct heap *heap, uint64_t seed,
			    struct keel_error *err);
void entries_free(struct entries *entries);
uint64_t entries_memory_bytes(const struct entries *entries);

entry_id entries_find(const struct entries *entries, entry_id dir, struct span name);

/*
 * Give a valid name in `dir` to a copy of `inode`, in which the caller has set the kind, the flags,
 * the attributes and the kind's own fields. `old` is the entry that has this name, if any, and is
 * removed.
 */
MUST_CHECK int entries_put(struct entries *entries, entry_id dir, struct span name, entry_id old,
			   const struct entry *inode, entry_id *out, struct keel_error *err);

/* Remove a name, and all that is below it. */
void entries_remove(struct entries *entries, entry_id id);

/* Leave in each directory's list only the entries that it still has, in ascending order. */
void entries_sort_children(struct entries *entries);

/* Append an entry's path from the root. */
void entries_path(const struct entries *entries, entry_id id, struct buf *out);

#endif
