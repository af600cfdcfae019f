/*
 * add.c - puts a member into the tree: implies its parents, replaces what had its name, and binds a
 * hard link to the inode that its target has at that moment.
 *
 * What GNU tar fails to extract refuses the archive. A layer may do two things more, as the OCI
 * specification says: replace a directory that has entries, and imply a directory where a lower
 * layer has a file.
 */
#include "archive/index/state.h"

#define OWN_PATH "its path"
#define LINK_PATH "its hard link's target"

/* How many members may add no new name, unless the caller has set a limit on entries. */
enum { REPEATS_BASE = 500000, REPEATS_PER_NEW_NAME = 8 };

static struct keel_time mtime_of(const struct entry *inode)
{
	return (struct keel_time){ inode->mtime_sec, inode->mtime_nsec };
}

static void copy_attrs(struct entry *to, const struct entry *from)
{
	to->attrs = from->attrs;
	to->mtime_sec = from->mtime_sec;
	to->mtime_nsec = from->mtime_nsec;
}

int index_put(struct index *index, entry_id dir, struct span name, entry_id old,
	      const struct entry *inode, entry_id *out, struct keel_error *err)
{
	const struct entry *replaced = index_entry(index, old);
	uint64_t depth = (uint64_t)index_entry(index, dir)->dir.depth + 1;

	if (name.len > KEEL_NAME_MAX)
		return FAIL(err, KEEL_ECORRUPT, "its path has a name of more than %d bytes",
			    KEEL_NAME_MAX);
	if (old && index->options.mode == INDEX_PLAIN && entry_is_directory(replaced) &&
	    replaced->dir.child_count)
		return FAIL(err, KEEL_ECORRUPT, "it would replace a directory that is not empty");
	TRY(walk_check_limits(index->limits, index->entry_count, depth, err));
	TRY(entries_put(&index->entries, dir, name, old, inode, out, err));
	index->new_name_count += !old;
	if (index_inode(index, old)->kind == KEEL_SYMLINK)
		index_entry(index, *out)->flags |= ENTRY_REPLACES_SYMLINK;
	/* What the directory replaces had already hidden the tree below this layer. */
	if (old && index->options.mode == INDEX_ONE_LAYER && entry_is_directory(inode))
		index_hide_lower(index_entry(index, *out));
	return KEEL_OK;
}

static bool yields_to_implied_directory(const struct index *index, const struct place *place)
{
	return index_entry(index, place->obstacle)->flags & ENTRY_WHITEOUT ||
	       (!index_is_upper(index, place->obstacle) && !place->is_indirect);
}

int index_make_parents(struct index *index, struct place *place, struct keel_time mtime,
		       struct keel_error *err)
{
	const struct entry implied = implied_directory(mtime);
	struct span name;

	if (place->obstacle && !yields_to_implied_directory(index, place))
		return index_refuse_obstacle(index, place->obstacle, OWN_PATH, err);
	while (path_next(&place->missing, &name)) {
		index->entry_count++;
		TRY(index_put(index, place->dir, name, place->obstacle, &implied, &place->dir,
			      err));
		place->obstacle = NO_ENTRY;
	}
	return KEEL_OK;
}

static void update_directory(struct index *index, entry_id id, const struct entry *inode)
{
	struct entry *dir = index_entry(index, id);

	/* An implied directory has been counted already, and the root does not count. */
	if (dir->attrs == ATTRS_IMPLIED || dir->attrs == ATTRS_RENEWED)
		index->entry_count--;
	copy_attrs(dir, inode);
	index_claim_directory(index, id);
	index->last_added = id;
}

/* Give `inode`, which may be a hard link, its name. Implied parents get `mtime`. */
static int add_name(struct index *index, const struct member_path *path, const struct entry *inode,
		    struct keel_time mtime, struct keel_error *err)
{
	bool is_directory = entry_is_directory(inode);
	struct place place;
	entry_id old;

	if (!is_directory && (!path->name.len || path->ends_in_dot))
		return FAIL(err, KEEL_ECORRUPT, "only a directory can have this name");
	if (!path->name.len) {
		update_directory(index, ROOT_ENTRY, inode);
		return KEEL_OK;
	}
	TRY(index_resolve(index, path->dir, &place, err));
	TRY(index_make_parents(index, &place, mtime, err));
	old = entries_find(&index->entries, place.dir, path->name);
	if (old && is_directory && entry_is_directory(index_entry(index, old))) {
		update_directory(index, old, inode);
		return KEEL_OK;
	}
	TRY(index_put(index, place.dir, path->name, old, inode, &index->last_added, err));
	index_claim_directory(index, is_directory ? index->last_added : place.dir);
	return KEEL_OK;
}

static struct index_added data_wanted_by(const struct index *index, entry_id inode)
{
	uint64_t stored_bytes = entry_stored_bytes(index_entry(index, inode));

	return (struct index_added){ stored_bytes > 0, index->options.first_node + inode,
				     stored_bytes };
}

static int add_inode(struct index *index, const struct member *member,
		     const struct member_path *path, struct index_added *out,
		     struct keel_error *err)
{
	struct entry inode;

	TRY(index_make_inode(index, member, &inode, err));
	TRY(add_name(index, path, &inode, member->mtime, err));
	*out = data_wanted_by(index, index->last_added);
	return KEEL_OK;
}

static int refuse_link(const struct member *member, const char *why, struct keel_error *err)
{
	enum { SHOWN_BYTES = 300 };
	struct span shown = span_of(member->link_path.ptr, MIN(member->link_path.len, SHOWN_BYTES));

	return FAIL(err, KEEL_ECORRUPT, "it is a hard link to '%.*s%s', which %s", SPAN_ARG(shown),
		    shown.len < member->link_path.len ? "..." : "", why);
}

/* `*out` is NO_ENTRY if the target is left to the tree below a single layer. */
static int find_link_target(struct index *index, const struct member *member,
			    const struct member_path *target, entry_id *out, struct keel_error *err)
{
	struct place place;

	if (target->is_stripped)
		return refuse_link(member, "is stripped away", err);
	TRY(index_resolve(index, target->dir, &place, err));
	if (place.obstacle && index_inode(index, place.obstacle)->kind == KEEL_SYMLINK)
		return index_refuse_obstacle(index, place.obstacle, LINK_PATH, err);
	*out = place.missing.len ? NO_ENTRY
				 : entries_find(&index->entries, place.dir, target->name);
	if (target->name.len && index_shows_lower(index, &place, *out)) {
		*out = NO_ENTRY;
		return KEEL_OK;
	}
	if (target->name.len && (!*out || index_entry(index, *out)->flags & ENTRY_WHITEOUT))
		return refuse_link(member, "is not among the entries before it", err);
	if (entry_is_directory(index_entry(index, *out)))
		return refuse_link(member, "is a directory", err);
	return KEEL_OK;
}

static bool brings_data(const struct member *link)
{
	return link->kind == KEEL_FILE && link->size_bytes;
}

static bool awaits_data(const struct entry *inode)
{
	return inode->kind == KEEL_FILE && !entry_file_bytes(inode); /* INDEX-2 */
}

/* In a cpio archive, the last name of a file may be the one that has its data. */
static int give_data(struct index *index, const struct member *link, entry_id id,
		     struct index_added *out, struct keel_error *err)
{
	struct entry *file = index_entry(index, id), filled;

	TRY(index_make_inode(index, link, &filled, err));
	copy_attrs(file, &filled);
	file->flags |= filled.flags;
	file->file = filled.file;
	*out = data_wanted_by(index, id);
	return KEEL_OK;
}

static int add_lower_link(struct index *index, const struct member *member,
			  const struct member_path *path, const struct member_path *target,
			  struct keel_error *err)
{
	struct entry inode;

	TRY(index_make_lower_link(index, member, target, &inode, err));
	return add_name(index, path, &inode, mtime_of(&inode), err);
}

static int add_hard_link(struct index *index, const struct member *member,
			 const struct member_path *path, struct index_added *out,
			 struct keel_error *err)
{
	struct entry link = { .kind = KIND_HARD_LINK };
	struct member_path target;
	entry_id found = NO_ENTRY;
	int rc;

	TRY(member_path_parse(member->link_path, index->options.strip_components, LINK_PATH,
			      &target, err));
	if (path->is_stripped && !brings_data(member))
		return KEEL_OK;
	rc = find_link_target(index, member, &target, &found, err);
	if (rc < 0)
		return path->is_stripped && rc == KEEL_ECORRUPT ? KEEL_OK : rc;
	if (!found)
		return path->is_stripped ? KEEL_OK
					 : add_lower_link(index, member, path, &target, err);

	link.inode = entry_inode(&index->entries, found);
	out->node = index->options.first_node + link.inode;
	if (brings_data(member) && awaits_data(index_entry(index, link.inode)))
		TRY(give_data(index, member, link.inode, out, err));
	/* A name that is stripped still brings the data for one that is not. */
	if (path->is_stripped) {
		index->last_added = found;
		return KEEL_OK;
	}
	return add_name(index, path, &link, mtime_of(index_entry(index, link.inode)), err);
}

/* The first member implies the root, and shows how the archive spells its paths. */
static void note_member(struct index *index, const struct member *member,
			const struct member_path *path)
{
	if (!index->has_members) {
		const struct entry implied = implied_directory(member->mtime);

		copy_attrs(index_entry(index, ROOT_ENTRY), &implied);
	}
	if (!index->next_strip)
		index->next_strip = path->next_strip;
	index->has_members = true;
	index->has_stripped |= path->is_stripped;
	index->last_added = ROOT_ENTRY;
	index->entry_count++;
}

/* The reader still has to pass over data that no node takes. */
static void skip_data(struct index *index, const struct member *member)
{
	uint64_t bytes = member->is_sparse ? 0 : member->size_bytes;

	for (size_t i = 0; member->is_sparse && i < member->extent_count; i++)
		bytes = add_saturating(bytes, member->extents[i].bytes);
	if (member->kind == KEEL_FILE)
		index->skipped_bytes = add_saturating(index->skipped_bytes, bytes);
}

/* This ends a stream that repeats itself long before the default limit on entries would. */
static int check_repeats(const struct index *index, struct keel_error *err)
{
	uint64_t most = REPEATS_BASE + index->new_name_count * REPEATS_PER_NEW_NAME;

	if (index->limits.entries || index->entry_count - index->new_name_count <= most)
		return KEEL_OK;
	return FAIL_REASON(err, KEEL_ELIMIT, KEEL_REASON_MAX_ENTRIES,
			   "the archive has more than %ju entries that add no new name",
			   (uintmax_t)most);
}

static int check_totals(const struct index *index, struct keel_error *err)
{
	uint64_t most_bytes = index->options.max_replaced_bytes;

	if (most_bytes &&
	    add_saturating(index->entries.dropped_bytes, index->skipped_bytes) > most_bytes)
		return FAIL_REASON(
			err, KEEL_ELIMIT, KEEL_REASON_MAX_SPOOL,
			"the archive has more than %ju bytes in files that are replaced or skipped",
			(uintmax_t)most_bytes);
	TRY(check_repeats(index, err));
	return walk_check_limits(index->limits, index->entry_count, 0, err);
}

static int add_member(struct index *index, const struct member *member, struct index_added *out,
		      struct keel_error *err)
{
	struct member_path path;

	TRY(member_path_parse(member->path, index->options.strip_components, OWN_PATH, &path, err));
	if (member->is_ambiguous && index->options.mode == INDEX_MERGED_LAYERS)
		return FAIL(err, KEEL_ECORRUPT, "tar programs disagree on what its headers mean");
	note_member(index, member, &path);
	if (index_is_marker(index, path.name))
		TRY(index_add_marker(index, &path, member->mtime, err));
	else if (member->link_path.len)
		TRY(add_hard_link(index, member, &path, out, err));
	else if (!path.is_stripped)
		TRY(add_inode(index, member, &path, out, err));
	if (!out->takes_data)
		skip_data(index, member);
	return check_totals(index, err);
}

int index_add(struct index *index, const struct member *member, struct index_added *out,
	      struct keel_error *err)
{
	int rc;

	*out = (struct index_added){ 0 };
	rc = add_member(index, member, out, err);
	if (rc == KEEL_ENOMEM)
		return FAIL(err, rc, "no memory is left to index the archive, after %ju entries",
			    (uintmax_t)index->entry_count);
	return member_error(member->path, rc, err);
}
