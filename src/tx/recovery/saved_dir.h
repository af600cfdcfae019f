/*
 * saved_dir.h - ROOT/.keel-saved-ID, into which a forced recovery moves what it must not delete,
 * and the list of how the recovered tree differs from the old one.
 *
 * ID is that of the transaction. The directory is made when it is first needed, is closed to other
 * users, and is never deleted by keel unless it is empty. In a dry run nothing is made or moved,
 * and the list is the same.
 */
#ifndef TX_RECOVERY_SAVED_DIR_H
#define TX_RECOVERY_SAVED_DIR_H

#include "base/arena.h"
#include "base/vec.h"
#include "tx/workspace/dir.h"

#define SAVED_NAME_BYTES 32

/*
 * An entry that was set aside by renaming it within its own directory. That directory may still
 * move, so the entry's final path is not yet known.
 */
struct renamed {
	size_t difference;
	struct dir *dir;
	const char *name;
};

/* Holds pointers into itself, so it is never copied. */
struct saved_dir {
	struct tx_root *root;
	struct dir dir;
	char name[SAVED_NAME_BYTES];
	bool exists;
	size_t count; /* of the entries in it */
	struct arena paths;
	VEC(struct keel_difference) differences;
	VEC(struct renamed) renamed;
};

void saved_dir_format_name(char name[SAVED_NAME_BYTES], uint64_t id);

void saved_dir_init(struct saved_dir *saved, struct tx_root *root, uint64_t id);
void saved_dir_free(struct saved_dir *saved);

/*
 * Add to `differences` the entries that an interrupted recovery has already moved into
 * .keel-saved-ID. That directory, if it exists, joins the flush set.
 */
MUST_CHECK int saved_dir_resume(struct saved_dir *saved, struct keel_error *err);

/* The same, for the entries that it renamed within `dir` (`in_place` in saved_dir_take()). */
MUST_CHECK int saved_dir_resume_in(struct saved_dir *saved, struct dir *dir,
				   struct keel_error *err);

/* Create .keel-saved-ID, unless it exists. From then on an ordinary recovery stops. */
MUST_CHECK int saved_dir_create(struct saved_dir *saved, struct keel_error *err);

/* List a difference at `name` in `dir`, or at `dir` itself if that is NULL. */
MUST_CHECK int saved_dir_note(struct saved_dir *saved, enum keel_difference_kind kind,
			      struct dir *dir, const char *name, struct keel_error *err);

/*
 * Whether `name` in `dir` is another user's directory that we may not write to. Linux lets us
 * give it another name in `dir`, but no other parent, since that rewrites its "..".
 */
bool saved_dir_cannot_hold(struct saved_dir *saved, struct dir *dir, const char *name);

/*
 * Set the entry `name` of `dir` aside, for the difference that was listed last. Both directories
 * join the flush set. After a failure it may be called again. If `in_place`, the entry
 * stays in `dir`, as .keel-saved-ID-NUMBER-foreign-PATH.
 */
MUST_CHECK int saved_dir_take(struct saved_dir *saved, struct dir *dir, const char *name,
			      bool in_place, struct keel_error *err);

/* Call after the last directory has moved: record the final path of each entry in `renamed`. */
MUST_CHECK int saved_dir_locate_renamed(struct saved_dir *saved, struct keel_error *err);

/* Remove the directory if it is empty, and otherwise warn that it is there. */
void saved_dir_finish(struct saved_dir *saved);

#endif
