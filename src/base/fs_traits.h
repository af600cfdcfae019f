/*
 * fs_traits.h - what a filesystem can hold.
 *
 * A server states this for its volume, and linux/sys/host_traits.c for the host's filesystems.
 * It reaches the jobs in `struct store` and `struct tree`. Code that has to treat filesystems
 * differently tests one of these fields, and never the name of a format.
 */
#ifndef BASE_FS_TRAITS_H
#define BASE_FS_TRAITS_H

#include "base/error.h"
#include "base/span.h"

enum fs_trait {
	/* The format can be written. One volume of it may still be read-only. */
	FS_TRAIT_WRITABLE = 1 << 0,
	/* Without these two, stat() gives made-up owners and permission bits. */
	FS_TRAIT_OWNERS = 1 << 1,
	FS_TRAIT_MODES = 1 << 2,
	FS_TRAIT_HARD_LINKS = 1 << 3,
	FS_TRAIT_SYMLINKS = 1 << 4,
	FS_TRAIT_XATTRS = 1 << 5,
	/* The format stores POSIX ACLs, so an entry that shows none really had none. */
	FS_TRAIT_ACLS = 1 << 6,
	/* Names that differ only in case are one name, in every directory. */
	FS_TRAIT_IGNORES_CASE = 1 << 7,
	/* A file is cheap to read only from its start onwards, as it is one compressed stream. */
	FS_TRAIT_SEQUENTIAL = 1 << 8,
	/* Devices, FIFOs and sockets. */
	FS_TRAIT_SPECIAL_FILES = 1 << 9,
	/* A range of a file that was never written takes no space. */
	FS_TRAIT_HOLES = 1 << 10,
	/* An inode number stays the same through renames, but only until the unmount. */
	FS_TRAIT_TRANSIENT_INODES = 1 << 11,
	/*
	 * Names follow base/dos_name.h: some are forbidden, and case is folded as it says. A server
	 * that only reads also finds an entry by its 8.3 alias. It comes with
	 * FS_TRAIT_IGNORES_CASE.
	 */
	FS_TRAIT_DOS_NAMES = 1 << 12,
	/*
	 * Times are stored as local time, by the runtime's utc_offset(). In the hour that repeats
	 * when the clocks go back, two instants are therefore stored alike.
	 */
	FS_TRAIT_LOCAL_TIMES = 1 << 13,
	/* The root directory stores no time: setting one succeeds and changes nothing. */
	FS_TRAIT_TIMELESS_ROOT = 1 << 14,
	/* Files may share compressed blocks, so they are cheap to read only in their `order`. */
	FS_TRAIT_PACKED = 1 << 15,
};

#define FS_TRAITS_KNOWN ((FS_TRAIT_PACKED << 1) - 1)

/* All that an entry can have on Linux. */
#define FS_TRAITS_POSIX                                                               \
	(FS_TRAIT_OWNERS | FS_TRAIT_MODES | FS_TRAIT_HARD_LINKS | FS_TRAIT_SYMLINKS | \
	 FS_TRAIT_XATTRS | FS_TRAIT_ACLS | FS_TRAIT_SPECIAL_FILES | FS_TRAIT_HOLES)

/*
 * The range of mtimes that a filesystem can store, and their granularity `step_ns`. If `step_ns` is
 * 0, it stores at least this range, and tx/stage/mtime.c learns the rest by setting times and
 * reading them back. All zeros means that any time fits.
 */
struct fs_times {
	int64_t first_sec, last_sec;
	uint32_t step_ns; /* a power of ten up to one second, or two seconds */
};

#define FS_TIMES_ANY ((struct fs_times){ 0 })
#define FS_TIMES_32 ((struct fs_times){ INT32_MIN, INT32_MAX, 1000000000 })
#define FS_TIMES_34 ((struct fs_times){ INT32_MIN, INT32_MAX + ((int64_t)3 << 32), 1 })

struct fs_traits {
	uint32_t flags; /* enum fs_trait */
	struct fs_times times;
	/*
	 * The name of a directory in the root that belongs to the filesystem, and not to its user,
	 * such as the one that fsck fills. Empty if there is none, and in a store or tree whose
	 * root is not the filesystem's root.
	 */
	char own_dir[32];
	/* The size of the largest file. 0 if it is left to a write to find out. */
	uint64_t max_file_bytes;
	/*
	 * With FS_TRAIT_DOS_NAMES: how many 32-byte slots the names in the root, and in any other
	 * directory, can take in all. Those of ".", ".." and the volume's label are already
	 * deducted. 0 for no limit.
	 */
	uint32_t root_slots, dir_slots;
};

static inline bool fs_has(const struct fs_traits *traits, enum fs_trait trait)
{
	return traits->flags & trait;
}

/* Make `traits` describe a directory below the filesystem's root, as the root of a tree. */
static inline void fs_traits_below_root(struct fs_traits *traits)
{
	traits->flags &= ~(uint32_t)FS_TRAIT_TIMELESS_ROOT;
	traits->own_dir[0] = 0;
	traits->root_slots = traits->dir_slots;
}

/*
 * Whether it has neither owners nor modes, as FAT. Nobody expects those to be kept there, so they
 * are dropped in silence, and xattrs with them.
 */
static inline bool fs_lacks_permissions(const struct fs_traits *traits)
{
	return !(traits->flags & (FS_TRAIT_OWNERS | FS_TRAIT_MODES));
}

/* These two also take whole paths. They ignore case only under FS_TRAIT_DOS_NAMES. */
bool fs_names_equal(const struct fs_traits *traits, struct span a, struct span b);
uint64_t fs_name_hash(const struct fs_traits *traits, uint64_t seed, struct span name);

/* KEEL_ENOTSUP, with the cause, for a name, an enum keel_kind or a link that it cannot hold. */
MUST_CHECK int fs_check_name(const struct fs_traits *traits, struct span name,
			     struct keel_error *err);
MUST_CHECK int fs_check_kind(const struct fs_traits *traits, uint32_t kind, struct keel_error *err);
MUST_CHECK int fs_check_hard_link(const struct fs_traits *traits, struct keel_error *err);
/* KEEL_ELIMIT for a file that is too large. */
MUST_CHECK int fs_check_size(const struct fs_traits *traits, uint64_t size_bytes,
			     struct keel_error *err);

#endif
