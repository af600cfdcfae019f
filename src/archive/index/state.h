/* state.h - struct index, and the functions that the files of this folder share. */
#ifndef ARCHIVE_INDEX_STATE_H
#define ARCHIVE_INDEX_STATE_H

#include "archive/index/attr_sets.h"
#include "archive/index/entries.h"
#include "archive/index/index.h"
#include "archive/index/member_path.h"
#include "base/entry.h"
#include "base/walk_limits.h"

/* The attribute sets that every index starts with. */
enum { ATTRS_IMPLIED, ATTRS_RENEWED, ATTRS_WHITEOUT, ATTRS_LOWER_LINK };

/* An opaque marker whose directory is a lower layer's symlink to `dir`. */
struct waiting_marker {
	entry_id symlink, dir;
};

struct index {
	struct index_options options;
	struct entries entries;
	struct attr_sets attr_sets;
	struct arena arena; /* attribute sets, symlink targets and sparse maps */

	/* What counts against the limits. */
	struct walk_limits limits;
	uint64_t entry_count, new_name_count;
	uint64_t metadata_bytes, followed_bytes, skipped_bytes;

	bool has_acls, has_lower_links;
	uint32_t layer; /* counts from 1 */
	entry_id first_of_layer;
	VEC(struct waiting_marker) waiting_markers; /* until the layer ends */

	bool has_members, has_stripped;
	uint32_t next_strip;
	entry_id last_added;

	/* The last directory that was found without a symlink. Most members share their parent. */
	struct buf cached_path;
	entry_id cached_dir;
	struct buf missing, pending; /* for resolve.c */

	/* From index_mount() on. */
	struct filesystem fs;
	struct index_data *data;
	struct fs_description description;
	struct fs_usage usage;
};

static inline struct entry *index_entry(const struct index *index, entry_id id)
{
	return entry_at(&index->entries, id);
}

/* The inode that `id` names, which is another entry if that is a hard link. */
static inline struct entry *index_inode(const struct index *index, entry_id id)
{
	return index_entry(index, entry_inode(&index->entries, id));
}

/* inode.c */

/* Check a member that is no hard link, and fill in what entries_put() needs. */
MUST_CHECK int index_make_inode(struct index *index, const struct member *member, struct entry *out,
				struct keel_error *err);

/* The symlink that stands for the hard link `member`, whose `target` the layer does not have. */
MUST_CHECK int index_make_lower_link(struct index *index, const struct member *member,
				     const struct member_path *target, struct entry *out,
				     struct keel_error *err);

/* A directory with made-up attributes, or a whiteout. */
struct entry implied_directory(struct keel_time mtime);
struct entry whiteout_inode(struct keel_time mtime);

/* resolve.c */

/* How far a path leads. */
struct place {
	entry_id dir; /* the last directory on it that exists */
	struct span missing; /* the components after that; it lasts until the next call */
	entry_id obstacle; /* what has the first of those names, and is no directory */
	bool is_indirect; /* a symlink was followed */
};

/* Walk a member's directories. Symlinks are followed only in a container's merged layers. */
MUST_CHECK int index_resolve(struct index *index, struct span path, struct place *out,
			     struct keel_error *err);

/* Refuse a member because of the entry `obstacle` on the path that `what` describes. */
MUST_CHECK int index_refuse_obstacle(const struct index *index, entry_id obstacle, const char *what,
				     struct keel_error *err);

/* add.c */

/* Imply the directories that are missing at `place`, and move it to the last of them. */
MUST_CHECK int index_make_parents(struct index *index, struct place *place, struct keel_time mtime,
				  struct keel_error *err);

/* As entries_put(), by the rules for replacing an entry and within the limits. */
MUST_CHECK int index_put(struct index *index, entry_id dir, struct span name, entry_id old,
			 const struct entry *inode, entry_id *out, struct keel_error *err);

/* layers.c */

bool index_is_marker(const struct index *index, struct span name);

/* Carry out or record the whiteout or opaque marker at `path`. */
MUST_CHECK int index_add_marker(struct index *index, const struct member_path *path,
				struct keel_time mtime, struct keel_error *err);

/* Note that the current layer has a member at or below `dir`. */
void index_claim_directory(struct index *index, entry_id dir);

/*
 * In a single layer, `dir` takes the place of a lower entry. It is opaque, and no longer stands for
 * that entry even if it is only implied.
 */
void index_hide_lower(struct entry *dir);

/* Whether the current layer made this entry or, for a directory, claimed it. */
bool index_is_upper(const struct index *index, entry_id id);

/*
 * Whether a single layer leaves a name at `place` to the tree below it. `found` is the entry that
 * has the name, if any: a directory that is only implied may stand for a symlink there.
 */
bool index_shows_lower(const struct index *index, const struct place *place, entry_id found);

void index_end_layer(struct index *index);

#endif
