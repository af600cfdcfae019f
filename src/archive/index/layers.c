/*
 * layers.c - the markers of an OCI layer: ".wh.NAME" removes a name, and ".wh..wh..opq" all the
 * entries of its directory. Only its name makes a member a marker, whatever its type.
 *
 * A marker acts on lower layers only, wherever it comes in its own. Merged layers share one tree,
 * so there it spares what the current layer has put in, and the directories that lead to that. A
 * single layer keeps its markers, as whiteout entries and opaque directories.
 */
#include "archive/index/state.h"

#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_MARKER ".wh..wh..opq"

bool index_is_marker(const struct index *index, struct span name)
{
	return index->options.mode != INDEX_PLAIN && span_starts_with(name, WHITEOUT_PREFIX);
}

bool index_is_upper(const struct index *index, entry_id id)
{
	const struct entry *entry = index_entry(index, id);

	return entry_is_directory(entry) ? entry->dir.layer == index->layer
					 : id >= index->first_of_layer;
}

void index_claim_directory(struct index *index, entry_id dir)
{
	for (struct entry *at = index_entry(index, dir); at->dir.layer != index->layer;
	     at = index_entry(index, at->parent)) {
		at->dir.layer = index->layer;
		if (index->options.mode == INDEX_MERGED_LAYERS)
			at->flags &= (uint8_t)~ENTRY_OPAQUE;
	}
}

/* Mark a directory as cleared in this layer. False if it is already. */
static bool start_clearing(struct index *index, entry_id id)
{
	struct entry *dir = index_entry(index, id);
	bool is_cleared = dir->flags & ENTRY_OPAQUE && index_is_upper(index, id);

	dir->flags |= ENTRY_OPAQUE;
	return !is_cleared;
}

/*
 * Remove all that lower layers have below `top`. However many markers a layer has, each entry that
 * stays is visited once, and each that goes is taken out of its list.
 */
static void clear_lower(struct index *index, entry_id top)
{
	entry_id dir = top, *link = &index_entry(index, top)->dir.first_child;

	if (!start_clearing(index, top))
		return;
	while (*link || dir != top) {
		struct entry *entry = index_entry(index, *link ? *link : dir);

		if (!*link) {
			dir = entry->parent;
			link = &entry->next_sibling;
		} else if (entry->flags & ENTRY_REMOVED || !index_is_upper(index, *link)) {
			entries_remove(&index->entries, *link);
			*link = entry->next_sibling;
		} else if (entry_is_directory(entry) && start_clearing(index, *link)) {
			dir = *link;
			link = &entry->dir.first_child;
		} else {
			link = &entry->next_sibling;
		}
	}
}

/* `*out` is NO_ENTRY if there is no such name. A symlink that has it is not followed. */
static int find_name(struct index *index, struct span dir, struct span name, entry_id *out,
		     struct keel_error *err)
{
	struct place place;

	TRY(index_resolve(index, dir, &place, err));
	*out = place.missing.len ? NO_ENTRY : entries_find(&index->entries, place.dir, name);
	return KEEL_OK;
}

static int apply_whiteout(struct index *index, struct span dir, struct span name,
			  struct keel_error *err)
{
	entry_id id;

	TRY(find_name(index, dir, name, &id, err));
	if (id && !index_is_upper(index, id))
		entries_remove(&index->entries, id);
	else if (id && entry_is_directory(index_entry(index, id)))
		clear_lower(index, id);
	return KEEL_OK;
}

/*
 * If `dir` is a lower layer's symlink, the marker is for the directory that it points to, unless
 * this layer replaces the symlink. A later member may yet do that, so such a marker waits.
 */
static int apply_opaque(struct index *index, struct span dir, struct keel_error *err)
{
	struct member_path path;
	struct place place;
	entry_id id;

	TRY(member_path_parse(dir, 0, "its path", &path, err));
	TRY(find_name(index, path.dir, path.name, &id, err));
	if (index_is_upper(index, id) && index_inode(index, id)->kind == KEEL_SYMLINK &&
	    index_entry(index, id)->flags & ENTRY_REPLACES_SYMLINK)
		return KEEL_OK;
	TRY(index_resolve(index, dir, &place, err));
	if (place.missing.len)
		return KEEL_OK;
	if (id == place.dir || !id || index_is_upper(index, id))
		clear_lower(index, place.dir);
	else if (!VEC_PUSH(index->arena.heap, &index->waiting_markers,
			   (struct waiting_marker){ id, place.dir }))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

static void apply_waiting_markers(struct index *index)
{
	for (size_t i = 0; i < index->waiting_markers.count; i++) {
		const struct waiting_marker marker = index->waiting_markers.at[i];

		if (!(index_entry(index, marker.symlink)->flags & ENTRY_REMOVED))
			clear_lower(index, marker.dir);
	}
	index->waiting_markers.count = 0;
}

void index_hide_lower(struct entry *dir)
{
	dir->flags |= ENTRY_OPAQUE;
	if (dir->attrs == ATTRS_IMPLIED)
		dir->attrs = ATTRS_RENEWED;
}

bool index_shows_lower(const struct index *index, const struct place *place, entry_id found)
{
	entry_id dir = place->dir;

	if (index->options.mode != INDEX_ONE_LAYER || place->obstacle ||
	    (found && index_inode(index, found)->attrs != ATTRS_IMPLIED))
		return false;
	while (dir != ROOT_ENTRY && !(index_entry(index, dir)->flags & ENTRY_OPAQUE))
		dir = index_entry(index, dir)->parent;
	return !(index_entry(index, dir)->flags & ENTRY_OPAQUE);
}

/* A name that this layer also has stays, and a directory then hides the one below it. */
static int record_whiteout(struct index *index, entry_id dir, struct span name,
			   struct keel_time mtime, struct keel_error *err)
{
	const struct entry whiteout = whiteout_inode(mtime);
	entry_id id = entries_find(&index->entries, dir, name);

	if (!id || !index_is_upper(index, id))
		return index_put(index, dir, name, id, &whiteout, &id, err);
	if (entry_is_directory(index_entry(index, id)))
		index_hide_lower(index_entry(index, id));
	return KEEL_OK;
}

/* `name` is empty for an opaque marker. */
static int record_marker(struct index *index, struct span dir, struct span name,
			 struct keel_time mtime, struct keel_error *err)
{
	struct place place;

	TRY(index_resolve(index, dir, &place, err));
	/* Below a file or a whiteout, nothing is left to remove. */
	if (place.obstacle && index_inode(index, place.obstacle)->kind != KEEL_SYMLINK)
		return KEEL_OK;
	TRY(index_make_parents(index, &place, mtime, err));
	if (name.len)
		return record_whiteout(index, place.dir, name, mtime, err);
	index_entry(index, place.dir)->flags |= ENTRY_OPAQUE;
	return KEEL_OK;
}

int index_add_marker(struct index *index, const struct member_path *path, struct keel_time mtime,
		     struct keel_error *err)
{
	bool is_merged = index->options.mode == INDEX_MERGED_LAYERS;
	struct span name = path->name, prefix;

	if (span_is(name, OPAQUE_MARKER))
		return is_merged ? apply_opaque(index, path->dir, err)
				 : record_marker(index, path->dir, (struct span){ 0 }, mtime, err);
	span_take(&name, str_len(WHITEOUT_PREFIX), &prefix);
	if (index_is_marker(index, name))
		return KEEL_OK; /* AUFS's own files, such as ".wh..wh.aufs" */
	if (!name_is_valid(name))
		return FAIL(err, KEEL_ECORRUPT, "it is a whiteout without a valid name to remove");
	return is_merged ? apply_whiteout(index, path->dir, name, err)
			 : record_marker(index, path->dir, name, mtime, err);
}

/*
 * A directory with a marker's name can still be implied. It lasts as long as its layer, since AUFS
 * keeps files in ".wh..wh.plnk" to which later members are hard links.
 */
void index_end_layer(struct index *index)
{
	apply_waiting_markers(index);
	for (entry_id id = index->first_of_layer; id < index->entries.count; id++)
		if (index_is_marker(index, entry_name(&index->entries, index_entry(index, id))))
			entries_remove(&index->entries, id);
}

void index_begin_layer(struct index *index)
{
	if (index->options.mode != INDEX_MERGED_LAYERS)
		return;
	index_end_layer(index);
	index->first_of_layer = index->entries.count;
	index->layer++;
}
