/*
 * fixture.h - builds an index from a script of members, and describes its tree in one line.
 *
 * A script is words with spaces between them. "d:PATH" is a directory, "f:PATH" a file,
 * "l:PATH:TARGET" a symlink, "h:PATH:TARGET" a hard link, and "|" starts the next layer. A member's
 * number is its place in the script, from 1, unless a file gives one as "f:PATH:NUMBER". The number
 * is its uid, its mtime and, for a file, its size and position.
 *
 * A listing is the sorted words "PATH=NUMBER", with "/" after the path of a directory and "@" after
 * that of a symlink, and "xLINKS" at the end if the inode has several names. An implied directory
 * has no number. The root's path is empty, and it is left out if there is nothing to say about it.
 * In a layer's changes, a whiteout is "PATH-", an opaque directory has "/!", and a hard link to the
 * tree below is "PATH^".
 */
#ifndef TESTS_ARCHIVE_INDEX_FIXTURE_H
#define TESTS_ARCHIVE_INDEX_FIXTURE_H

#include "archive/index/index.h"
#include "base/vec.h"
#include "support/counting_heap.h"
#include "support/unit.h"

#define FIRST_NODE 100

struct word {
	char kind;
	struct span path, target;
	uint32_t number;
};

/* `word` starts as all zeros, and is then passed back. Words of no known kind are skipped. */
bool script_next(struct span *script, struct word *word);

/* Words that are collected in any order. */
struct listing {
	VEC(char *) words;
};

PRINTF(2, 3) void listing_add(struct listing *listing, const char *format, ...);
/* Sort and join the words, and free them. The caller frees the result. */
char *listing_finish(struct listing *listing);

/* Set what you need of `options` and `meter`, and leave the rest as zeros. */
struct rig {
	struct index_options options;
	struct meter meter;
	struct heap heap;
	struct index *index;
	struct index_data data;
	struct filesystem *fs;
	struct index_added added;
	struct keel_error err;
};

/* The stored byte at `offset` of the file at `position`. It is never 0. */
uint8_t stored_byte(uint64_t position, uint64_t offset);

int rig_start(struct rig *rig);
/* The position of the member's data is its uid. */
int rig_add(struct rig *rig, const struct member *member);
int rig_add_script(struct rig *rig, struct span script);
int rig_mount(struct rig *rig);
/* Start, add and mount, until one of them fails. */
int rig_load(struct rig *rig, struct span script);
/* Requires that all memory is given back. */
void rig_free(struct rig *rig);

struct fs_entry rig_find(struct rig *rig, const char *path);

/* The listing, of the changes if it is one layer. Also checks each entry against its number. */
char *rig_list(struct rig *rig);

#endif
