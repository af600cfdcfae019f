/* commit.h - changes, groups and commits. A change is one operation that writes. */
#ifndef SERVERS_FAT_COMMIT_H
#define SERVERS_FAT_COMMIT_H

#include "servers/fat/volume.h"

enum { CHANGE_AGAIN = 1 };

MUST_CHECK int fat_change_begin(struct volume *vol);

/*
 * `rc` is the operation's result, and a failure is undone. Returns CHANGE_AGAIN if it ran out of
 * space and a commit may have made some.
 */
MUST_CHECK int fat_change_end(struct volume *vol, int rc);

/* Run `operation` as a change, and return its result. */
#define RETURN_CHANGE(vol, operation)                          \
	for (;;) {                                             \
		int change_rc_;                                \
                                                               \
		TRY(fat_change_begin(vol));                    \
		change_rc_ = fat_change_end(vol, (operation)); \
		if (change_rc_ != CHANGE_AGAIN)                \
			return change_rc_;                     \
	}

MUST_CHECK int fat_group_begin(struct volume *vol);
MUST_CHECK int fat_group_end(struct volume *vol, bool keep);

MUST_CHECK int fat_defer_commit(struct volume *vol);

/*
 * If the deferred changes turn out not to fit, they are dropped: the volume is then as the last
 * commit left it, and only the root's node is still valid.
 */
MUST_CHECK int fat_resume_commits(struct volume *vol);

/* Commit. KEEL_EBUSY during a deferral. */
MUST_CHECK int fat_sync(struct volume *vol);

#endif
