/*
 * report.c - what a sync did, told after the commit, when its items are gone.
 *
 * Each change, and each directory that may hold one, leaves a note with its name, and the
 * length of the path before that. Nothing is allocated once the commit is past.
 */
#include <string.h>

#include "base/bytes.h"
#include "jobs/sync/internal.h"

const char *keel_change_name(uint32_t action)
{
	static const char *const names[] = { "unknown", "create", "replace",
					     "attrs",	"delete", "move" };

	return names[action < ARRAY_LEN(names) ? action : 0];
}

static bool is_counted(const struct sync *sync, const struct item *item)
{
	return (item->parent || !sync->request.contents_only) &&
	       (item->action != ITEM_UNCHANGED || item->may_stay);
}

static void count_items(struct sync *sync)
{
	struct keel_sync_result *tally = &sync->tally;
	uint64_t *const counts[] = {
		[ITEM_UNCHANGED] = &tally->unchanged,
		[KEEL_CHANGE_CREATE] = &tally->created,
		[KEEL_CHANGE_REPLACE] = &tally->replaced,
		[KEEL_CHANGE_ATTRS] = &tally->attrs_changed,
		[KEEL_CHANGE_DELETE] = &tally->deleted,
	};

	FOR_EACH_ITEM(item, sync) {
		*counts[item->action] += is_counted(sync, item);
		if (item->kind == KEEL_FILE && item_is_written(item))
			tally->copied_bytes += item->size_bytes;
	}
}

/* Paths are from what the source's root becomes. */
static struct span own_name(const struct item *item)
{
	return span_str(item->parent ? item->name : "");
}

static void note(struct sync *sync, const struct item *item, uint8_t action)
{
	struct buf *notes = &sync->changes;
	struct span name = own_name(item);
	size_t dir_bytes = 0;

	for (const struct item *above = item->parent; above && above->parent; above = above->parent)
		dir_bytes += strlen(above->name) + 1;
	buf_u32(notes, (uint32_t)dir_bytes);
	buf_u8(notes, (uint8_t)name.len);
	buf_put(notes, name);
	buf_u8(notes, action);
	buf_u8(notes, action == KEEL_CHANGE_DELETE ? item->old_kind : item->kind);
	buf_u8(notes, item->changed_attrs);
	buf_u8(notes, item_parts_link(item));
	buf_u64(notes, item->kind == KEEL_FILE ? item->size_bytes : 0);

	if (dir_bytes + name.len >= sync->change_path.len)
		buf_extend(&sync->change_path, dir_bytes + name.len + 1 - sync->change_path.len);
}

int report_prepare(struct sync *sync, struct keel_error *err)
{
	count_items(sync);
	if (!sync->options->on_change)
		return KEEL_OK;
	sync->changes = sync->change_path = buf_on(HOST_HEAP);
	FOR_EACH_ITEM(item, sync) {
		uint8_t action = is_counted(sync, item) ? item->action : ITEM_UNCHANGED;

		if (action != ITEM_UNCHANGED || item->child)
			note(sync, item, action);
	}
	return sync->changes.failed || sync->change_path.failed ? FAIL_MEMORY(err) : KEEL_OK;
}

/* `path` holds that of the note before, which begins with this one's directory. */
static struct keel_change take_note(struct cursor *notes, char *path)
{
	struct keel_change change = { .path = path };
	size_t dir_bytes = cursor_u32(notes);
	struct span name = cursor_span(notes, cursor_u8(notes));

	if (dir_bytes)
		path[dir_bytes - 1] = '/';
	mem_copy(path + dir_bytes, name.ptr, name.len);
	path[dir_bytes + name.len] = 0;
	change.action = cursor_u8(notes);
	change.kind = cursor_u8(notes);
	change.attrs = cursor_u8(notes);
	change.parts_link = cursor_u8(notes);
	change.size_bytes = cursor_u64(notes);
	return change;
}

void sync_report(struct sync *sync, sync_change_fn *on_change, void *context,
		 struct keel_sync_result *result)
{
	for (struct cursor notes = { .rest = buf_span(&sync->changes) }; notes.rest.len;) {
		struct keel_change change = take_note(&notes, (char *)sync->change_path.ptr);

		if (on_change && change.action != ITEM_UNCHANGED)
			on_change(context, &change);
	}
	result->unchanged += sync->tally.unchanged;
	result->created += sync->tally.created;
	result->replaced += sync->tally.replaced;
	result->attrs_changed += sync->tally.attrs_changed;
	result->deleted += sync->tally.deleted;
	result->copied_bytes += sync->tally.copied_bytes;
	result->parted_links += sync->tally.parted_links;
}
