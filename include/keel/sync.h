/*
 * keel/sync.h - make one tree hold the contents of another, whole or not at all.
 *
 * Kinds, modes, modification times, symlinks, hard links, holes and xattrs are
 * kept, and so are owners and devices where the caller may. A file that is equal
 * already keeps its inode. No symlink below either root is followed, and no entry
 * called ".keel" is copied.
 */
#ifndef KEEL_SYNC_H
#define KEEL_SYNC_H

#include <keel/image.h>
#include <keel/tx.h>

enum keel_sync_flags {
	/* Take files of equal size and modification time to be equal, without reading them. */
	KEEL_SYNC_QUICK = 1 << 0,
	/* Remove what the source lacks: entries, and the xattrs of entries that stay. */
	KEEL_SYNC_DELETE = 1 << 1,
	/* Allow the likely mistakes that keel_sync() lists, and replace entries of any kind. */
	KEEL_SYNC_FORCE = 1 << 2,
	/* Write through a destination symlink that leads to a directory inside the destination. */
	KEEL_SYNC_KEEP_DIRLINKS = 1 << 3,
	/* Refuse to skip anything, and refuse a filesystem that cannot survive a power cut. */
	KEEL_SYNC_STRICT = 1 << 4,
	/* Drop owners, set-id bits, devices and capabilities, whoever the caller is. */
	KEEL_SYNC_UNPRIVILEGED = 1 << 5,
	/* Report the changes, and write nothing at all. */
	KEEL_SYNC_DRY_RUN = 1 << 6,
	/* Give every entry the options' `uid`, or their `gid`. */
	KEEL_SYNC_SET_UID = 1 << 7,
	KEEL_SYNC_SET_GID = 1 << 8,
	/* Both locations are host paths, even if they contain ":/". */
	KEEL_SYNC_LITERAL = 1 << 9,
	/* As KEEL_TX_ALLOW_UNTESTED_FS. */
	KEEL_SYNC_ALLOW_UNTESTED_FS = 1 << 10,
	/* Start although the data exceeds the free space, as it may where files compress. */
	KEEL_SYNC_NO_SPACE_CHECK = 1 << 11,
	/* Leave the attributes of the directories that exist as they are. */
	KEEL_SYNC_KEEP_DIRS = 1 << 12,
	/* Copy a host's SELinux labels even where the destination has labels of its own. */
	KEEL_SYNC_COPY_LABELS = 1 << 13,
};

enum keel_change_action {
	KEEL_CHANGE_CREATE = 1, /* nothing was at the path */
	KEEL_CHANGE_REPLACE = 2, /* another inode was, of any kind */
	KEEL_CHANGE_ATTRS = 3, /* the inode stays, with other attributes */
	KEEL_CHANGE_DELETE = 4,
	KEEL_CHANGE_MOVE = 5, /* in keel_move(), and where a sync changes a name's case */
};

/* Only keel allocates this and the next, so both may grow at the end. */
struct keel_change {
	const char *path; /* from the destination */
	uint32_t action; /* enum keel_change_action */
	uint32_t kind; /* enum keel_kind: of the new entry, or of the deleted one */
	uint32_t attrs; /* for KEEL_CHANGE_ATTRS, the enum keel_attr_mask of what differs */
	uint64_t size_bytes; /* of a regular file */
	const char *from; /* for KEEL_CHANGE_MOVE; otherwise NULL */
	uint32_t parts_link; /* it breaks a hard link: the other names keep the old inode */
};

/** "create", "replace", "attrs", "delete", "move" or "unknown". Static storage. */
KEEL_API const char *keel_change_name(uint32_t action);

enum keel_phase {
	KEEL_PHASE_SCAN = 1, /* counts entries */
	KEEL_PHASE_COMPARE = 2, /* counts bytes */
	KEEL_PHASE_COPY = 3, /* counts bytes */
	KEEL_PHASE_COMMIT = 4, /* is reported once, as it begins */
	KEEL_PHASE_UNPACK = 5, /* counts the bytes from a stream, and comes first */
};

struct keel_progress {
	uint32_t phase; /* enum keel_phase; one with nothing to do is passed over */
	uint64_t done, total; /* `total` is 0 where it is unknown */
};

struct keel_sync_options {
	uint32_t version;
	uint32_t flags; /* enum keel_sync_flags */
	uint32_t jobs; /* threads, and servers for an image; 0 for one per core, at most eight */
	uint32_t uid, gid;
	uint32_t max_depth; /* 0 for 2,048 levels */
	uint64_t max_entries; /* in either tree; 0 for 10 million */
	int64_t lock_timeout_ms; /* 0 waits for ever; negative does not wait */

	/*
	 * What matches one of these is neither copied nor deleted, nor is anything below it.
	 * Each is an argument of rsync's --exclude, for a source with a last slash: the first
	 * that matches decides, "+ " in front makes one an exception to those that follow, and
	 * "!" cancels those before it. One that can match nothing is a warning, or KEEL_EREFUSED
	 * under KEEL_SYNC_DELETE without KEEL_SYNC_FORCE.
	 */
	const char *const *excludes;
	size_t exclude_count;

	/* May be NULL. Where its `jobs` or `lock_timeout_ms` is 0, the one above applies. */
	const struct keel_image_options *image;

	/* Each callback may be NULL. They run on the caller's thread, and must not call keel. */
	void *context;
	keel_warning_fn *on_warning;
	void (*on_wait)(void *context, const char *path);
	void (*on_progress)(void *context, const struct keel_progress *progress);
	/*
	 * Called once the commit or the dry run has succeeded, a directory before its entries.
	 * Also before a dry run fails because the caller may not make these changes.
	 */
	void (*on_change)(void *context, const struct keel_change *change);
	/* Polled up to the commit point. Nonzero gives KEEL_ECANCELED. */
	int (*canceled)(void *context);

	/* Since version 2. */

	/*
	 * NULL, or an owner for every entry, spelled as for keel_change_owner(). It overrides `uid`
	 * and `gid`. If the root of an image receives a source and has no /etc/passwd or /etc/group
	 * yet, names are looked up in the source's.
	 */
	const char *owner;
};

#define KEEL_SYNC_OPTIONS_INIT \
	{                      \
		.version = 2   \
	}

struct keel_sync_result {
	/* Entries, by enum keel_change_action, and those of the source that needed nothing. */
	uint64_t created, replaced, attrs_changed, deleted, unchanged;
	uint64_t copied_bytes; /* the sizes of the files that were written */
	struct keel_skipped skipped; /* for lack of privilege; also summed up in one warning */
	uint64_t moved;
	uint64_t parted_links; /* changes with `parts_link`; the first few also get warnings */
	uint64_t reserved[6];
};

/**
 * Make `dest` hold the contents of `source`, in one transaction. A `dest` that exists keeps
 * its own owner, mode and xattrs. A missing one takes those of `source`, less the umask, and
 * so does one that an interrupted sync has left empty, with the mode 1700.
 *
 * Without KEEL_SYNC_DELETE, an entry whose contents are equal keeps the xattrs that only
 * `dest` has.
 *
 * Likely mistakes are refused unless KEEL_SYNC_FORCE is set. Without KEEL_SYNC_DELETE, they are
 * to widen an existing directory's permissions, to drop its sticky or setgid bit, or to change
 * its owner. With it, they are: a source that is empty once its excludes apply; deleting a
 * directory of the source's name; and a source "a" with a host `dest` "b/", which to rsync
 * means "b/a".
 *
 * @param source   a directory, an image, or IMAGE[@pN|@OFFSET]:/PATH
 * @param dest     a directory, or IMAGE[@pN|@OFFSET]:/PATH
 * @param options  may be NULL
 * @param result   may be NULL; all zeros after a failure
 *
 * Failures are those of keel_tx_begin(), keel_tx_commit() and reading an image, and the
 * following. Under any but KEEL_EROLLBACK and KEEL_EUNKNOWN, `dest` is as it was.
 *
 * @retval KEEL_EREFUSED   The request looks like a mistake; the message has the way out.
 * @retval KEEL_ENOSPC     The data does not fit.
 * @retval KEEL_ELIMIT     A tree is past `max_entries` or `max_depth`.
 * @retval KEEL_ECONFLICT  A source file or image changed while it was read.
 * @retval KEEL_EPENDING   The source needs keel_recover() first.
 */
KEEL_API KEEL_MUST_CHECK int keel_sync(const char *source, const char *dest,
				       const struct keel_sync_options *options,
				       struct keel_sync_result *result, struct keel_error *err);

#endif
