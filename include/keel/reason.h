/*
 * keel/reason.h - which case of a status a failure or a warning is.
 *
 * A status such as KEEL_EREFUSED covers many cases, and the library's messages cannot know
 * what a program calls its options. Where the caller can do something about a case,
 * keel_error.reason names it, so that the program can retry or add advice in its own words.
 */
#ifndef KEEL_REASON_H
#define KEEL_REASON_H

/*
 * Each comment gives the case and then, after the colon, what answers it. The numbers cross
 * process boundaries and never change. Treat one that you do not know as KEEL_REASON_NONE.
 */
enum keel_reason {
	KEEL_REASON_NONE = 0,

	/* --- Locations and limits --- */

	/* "IMAGE:PATH" lacks the slash after its colon: the call's LITERAL flag. */
	KEEL_REASON_MISSING_SLASH = 1,
	/* ":/" made a name an image's, and there is no such image: the call's LITERAL flag. */
	KEEL_REASON_TAKEN_FOR_IMAGE = 2,
	/* The file to list is no image: keel_location_stat(). */
	KEEL_REASON_LIST_FILE = 3,
	/* The file to read is a directory: keel_location_list(). */
	KEEL_REASON_READ_DIRECTORY = 4,
	/* A tree has too many entries, or too much metadata: `max_entries`. */
	KEEL_REASON_MAX_ENTRIES = 5,
	/* A tree is too deep: `max_depth`. */
	KEEL_REASON_MAX_DEPTH = 6,
	/* An input, or a file to edit in memory, is too large: `max_bytes`. */
	KEEL_REASON_MAX_INPUT = 7,

	/* --- Images --- */

	/* The jail cannot be built on this host: KEEL_IMAGE_NO_SANDBOX. */
	KEEL_REASON_NO_JAIL = 8,
	/* A server made no progress in time: `server_timeout_ms`. */
	KEEL_REASON_SERVER_TIMEOUT = 9,
	/* The disk under an image is full, though the volume may not be: free space on the host. */
	KEEL_REASON_HOST_DISK_FULL = 10,
	/* keel cannot write this format in place: keel_sync() to a directory. */
	KEEL_REASON_READ_ONLY_FORMAT = 11,
	/* This build has no microkernel: `kernel`. */
	KEEL_REASON_NO_KERNEL = 12,

	/* --- Transactions and recovery --- */

	/* The filesystem's behaviour in a crash is unknown: KEEL_TX_ALLOW_UNTESTED_FS. */
	KEEL_REASON_UNTESTED_FILESYSTEM = 13,
	/*
	 * The filesystem cannot survive a power cut: no KEEL_TX_REQUIRE_POWER_SAFE or
	 * KEEL_SYNC_STRICT.
	 */
	KEEL_REASON_NOT_POWER_SAFE = 14,
	/* Another root has a pending transaction: keel_recover() there. */
	KEEL_REASON_PENDING = 15,
	/* The same, and the transaction is root's: keel_recover() there, as root. */
	KEEL_REASON_PENDING_AS_ROOT = 16,
	/* Another user owns the root's ".keel": keel_recover() as that user. */
	KEEL_REASON_OTHER_OWNER = 17,
	/* A dry run cannot read what a crash left: keel_recover(). */
	KEEL_REASON_WORKSPACE_MODE = 18,
	/* The outcome is final, but the workspace remains: keel_recover(). */
	KEEL_REASON_CLEANUP_LEFT = 19,
	/* The commit may or may not have happened: keel_recover(). */
	KEEL_REASON_COMMIT_UNKNOWN = 20,
	/* The old tree is back, but a flush failed: a new mount, then keel_recover(). */
	KEEL_REASON_ROLLBACK_NOT_DURABLE = 21,
	/* An error stopped the rollback: keel_inspect(). */
	KEEL_REASON_ROLLBACK_FAILED = 22,
	/* Recovery cannot account for what it found: KEEL_TX_FORCE_RECOVERY. */
	KEEL_REASON_NEEDS_FORCED_RECOVERY = 23,
	/* A forced recovery set entries aside: moving them before the next KEEL_SYNC_DELETE. */
	KEEL_REASON_SET_ASIDE = 24,

	/* --- keel_sync() --- */

	/* The source is a file, and no image: keel_copy(). */
	KEEL_REASON_SOURCE_IS_FILE = 25,
	/* An empty source would empty the destination: KEEL_SYNC_FORCE. */
	KEEL_REASON_SOURCE_EMPTY = 26,
	/* The same, once the excludes apply: KEEL_SYNC_FORCE. */
	KEEL_REASON_SOURCE_ALL_EXCLUDED = 27,
	/* A directory with the source's own name would be deleted: KEEL_SYNC_FORCE. */
	KEEL_REASON_DELETES_SAME_NAME = 28,
	/* rsync would read the operands' slashes another way: KEEL_SYNC_FORCE. */
	KEEL_REASON_TRAILING_SLASH = 29,
	/* An exclude pattern can match nothing, so it protects nothing: KEEL_SYNC_FORCE. */
	KEEL_REASON_BAD_PATTERN = 30,
	/* The source lies in the destination, and would be deleted: `excludes`. */
	KEEL_REASON_DELETES_SOURCE = 31,
	/* The source holds a ".keel": `excludes`. */
	KEEL_REASON_RESERVED_NAME = 32,
	/* A change lies on another filesystem: `excludes`. */
	KEEL_REASON_CROSSES_MOUNT = 33,
	/*
	 * A directory with entries would become another kind: KEEL_SYNC_DELETE or KEEL_SYNC_FORCE.
	 */
	KEEL_REASON_REPLACES_DIRECTORY = 34,
	/* A directory would be opened up or given away: KEEL_SYNC_KEEP_DIRS or KEEL_SYNC_FORCE. */
	KEEL_REASON_WEAKENS_DIRECTORY = 35,
	/* A directory's mode shuts out its owner: KEEL_SYNC_DELETE with no excludes. */
	KEEL_REASON_UNREADABLE_DIRECTORY = 36,
	/*
	 * A symlink would become a directory: KEEL_SYNC_KEEP_DIRLINKS, KEEL_SYNC_DELETE or
	 * KEEL_SYNC_FORCE.
	 */
	KEEL_REASON_REPLACES_SYMLINK = 37,
	/*
	 * The same, and it leads to no directory in the destination: KEEL_SYNC_DELETE or
	 * KEEL_SYNC_FORCE.
	 */
	KEEL_REASON_DIRLINK_UNUSABLE = 38,
	/*
	 * The source replaces an entry that a kept symlink leads through: no
	 * KEEL_SYNC_KEEP_DIRLINKS.
	 */
	KEEL_REASON_DIRLINK_REPLACED = 39,
	/* A kept symlink sends two entries to one path: no KEEL_SYNC_KEEP_DIRLINKS. */
	KEEL_REASON_DIRLINK_COLLISION = 40,
	/* The new data is larger than the free space: KEEL_SYNC_NO_SPACE_CHECK. */
	KEEL_REASON_SPACE_CHECK = 41,
	/* A file holds more data than the space check counted: KEEL_SYNC_NO_SPACE_CHECK. */
	KEEL_REASON_EXCESS_DATA = 42,

	/* --- keel_copy(), keel_move(), keel_remove() and keel_make_directories() --- */

	/* The source is a directory or a special file: KEEL_EDIT_RECURSIVE. */
	KEEL_REASON_COPY_NOT_RECURSIVE = 43,
	/* A directory would overwrite a symlink: KEEL_SYNC_KEEP_DIRLINKS. */
	KEEL_REASON_COPY_ONTO_SYMLINK = 44,
	/* The destination is a special file or a dangling symlink: KEEL_EDIT_REPLACE. */
	KEEL_REASON_COPY_ONTO_SPECIAL = 45,
	/* The directory to copy or move into does not exist: keel_make_directories(). */
	KEEL_REASON_NO_DIRECTORY = 46,
	/* The directory to make has no parent: KEEL_EDIT_PARENTS. */
	KEEL_REASON_NO_PARENT = 47,
	/* A move would leave its filesystem: keel_copy(), then keel_remove(). */
	KEEL_REASON_MOVE_ACROSS_FILESYSTEMS = 48,
	/* The copies would lie on several filesystems: a call for each. */
	KEEL_REASON_COPY_ACROSS_FILESYSTEMS = 49,
	/* The entries to remove lie on several filesystems: a call for each. */
	KEEL_REASON_REMOVE_ACROSS_FILESYSTEMS = 50,
	/* The directories would lie on several filesystems: a call for each. */
	KEEL_REASON_MKDIR_ACROSS_FILESYSTEMS = 51,
	/*
	 * The entry to remove is a directory: KEEL_EDIT_RECURSIVE or KEEL_EDIT_EMPTY_DIRECTORIES.
	 */
	KEEL_REASON_REMOVE_DIRECTORY = 52,
	/* The directory to remove has entries: KEEL_EDIT_RECURSIVE. */
	KEEL_REASON_REMOVE_NOT_EMPTY = 53,

	/* --- keel_apply() and keel_patch() --- */

	/* The change set looks like a diff: keel_patch(). */
	KEEL_REASON_INPUT_IS_DIFF = 54,
	/* The patch looks like a change set: keel_apply(). */
	KEEL_REASON_INPUT_IS_CHANGE_SET = 55,
	/* A change set reads a file outside its directory: KEEL_APPLY_ANY_SOURCE. */
	KEEL_REASON_SOURCE_OUTSIDE = 56,
	/* A path is absolute: a path from `root`. */
	KEEL_REASON_ABSOLUTE_PATH = 57,
	/* A path leads into ".git": that directory as `root`. */
	KEEL_REASON_GIT_DIRECTORY = 58,
	/* A name in a diff is absolute: a higher `strip`. */
	KEEL_REASON_STRIP_ABSOLUTE = 59,
	/* A name in a diff has too few directories: a lower `strip`. */
	KEEL_REASON_STRIP_TOO_MANY = 60,
	/*
	 * A git diff's two names differ, with `reason_value` directories stripped: another
	 * `strip`.
	 */
	KEEL_REASON_STRIP_MISMATCH = 61,
	/* A hunk's line counts are wrong: KEEL_PATCH_RECOUNT. */
	KEEL_REASON_HUNK_MISCOUNTED = 62,
	/* A hunk's lack of context ties it to an end of the file: `fuzz`. */
	KEEL_REASON_HUNK_ANCHORED = 63,
	/* Such a hunk fits in two places: `fuzz`. */
	KEEL_REASON_HUNK_AMBIGUOUS = 64,
	/* A diff with no context reads as one of an empty file: `fuzz`. */
	KEEL_REASON_HUNK_WITHOUT_CONTEXT = 65,

	/* --- The FUSE mount --- */

	/* A writable mount was asked of a read-only format: an overlay. */
	KEEL_REASON_MOUNT_READ_ONLY_FORMAT = 66,
	/* /dev/fuse cannot be opened: keel_location_list(), keel_file_open() or keel_sync(). */
	KEEL_REASON_MOUNT_NO_DEVICE = 67,
	/* The FUSE descriptor `reason_value` has no mount: mount(2) with that descriptor. */
	KEEL_REASON_MOUNT_NOT_ATTACHED = 68,
	/*
	 * An overlay's layer cannot be saved, so the mount stays: an unmount by the system's own
	 * tools.
	 */
	KEEL_REASON_MOUNT_LAYER_NOT_SAVED = 69,

	/* --- Archives --- */

	/* An archive needs more room in a temporary file, or passes over more data:
	   `max_spool_bytes`. */
	KEEL_REASON_MAX_SPOOL = 70,
	/* There are several container images, or none with this tag: `tag`. */
	KEEL_REASON_CHOOSE_TAG = 71,
	/* The container image is for other platforms: `platform`. */
	KEEL_REASON_CHOOSE_PLATFORM = 72,
	/* A tar has no end marker, so it may have been cut: `sha256`. */
	KEEL_REASON_NO_END_MARKER = 73,
	/* A file reads as more than one format: `format`. */
	KEEL_REASON_AMBIGUOUS_FORMAT = 74,
	/* An archive holds one directory that the destination lacks: `strip_components`, as
	   `reason_value`. */
	KEEL_REASON_ONE_TOP_DIRECTORY = 75,
	/* An archive's name promises a format that cannot be written: `type`. */
	KEEL_REASON_UNWRITABLE_TYPE = 76,

	/* --- Disks --- */

	/* The disk is in a format that cannot be written in place: a raw copy of it. */
	KEEL_REASON_READ_ONLY_DISK = 77,
	/* The filesystem cannot hold an entry of the source, or its name: `excludes`. */
	KEEL_REASON_CANNOT_HOLD = 78,
	/* No filesystem starts there, but one may lie further on: keel_image_scan(). */
	KEEL_REASON_SCAN = 79,
	/* A destination reads as more than one format: `dest_format`. */
	KEEL_REASON_AMBIGUOUS_DEST = 80,
	/* The name for a raw disk promises another format: `type`. */
	KEEL_REASON_NAME_NOT_RAW = 81,

	/* --- New images --- */

	/* Something has the image's name: KEEL_CREATE_REPLACE. */
	KEEL_REASON_IMAGE_EXISTS = 82,
	/* The name of a new image promises another format: a `dest_format` of "raw". */
	KEEL_REASON_NEW_NAME_NOT_RAW = 83,
	/* A new volume or disk is too small for its contents: a larger size, or none. */
	KEEL_REASON_SIZE_TOO_SMALL = 84,
	/* The volume cannot be given that size in place: keel_create() from it. */
	KEEL_REASON_REBUILD_IMAGE = 85,

	/* --- Full volumes --- */

	/* A volume of `reason_value` bytes would do: keel_resize(), or KEEL_IMAGE_GROW. */
	KEEL_REASON_VOLUME_FULL = 86,
	/* KEEL_IMAGE_GROW was no help, since the volume cannot grow: keel_create(). */
	KEEL_REASON_CANNOT_GROW = 87,
};

#endif
