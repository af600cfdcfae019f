/*
 * report.c - counts and lists what a sync changed. The list is given to the caller after the
 * commit, when the items have been freed.
 *
 * So each change, and each directory that may hold one, is first written to a buffer as a record
 * with its name and the length of its directory's path. Nothing is allocated after the commit,
 * so listing the changes cannot fail.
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

/* A new spelling is reported only for an entry that keeps its inode. */
static uint8_t action_of(const struct sync *sync, const struct item *item)
{
	return item->may_stay && sync_respells(sync, item) ? KEEL_CHANGE_MOVE : item->action;
}

static void count_items(struct sync *sync)
{
	struct keel_sync_result *counts = &sync->counts;
	uint64_t *const by_action[] = {
		[ITEM_UNCHANGED] = &counts->unchanged,
		[KEEL_CHANGE_CREATE] = &counts->created,
		[KEEL_CHANGE_REPLACE] = &counts->replaced,
		[KEEL_CHANGE_ATTRS] = &counts->attrs_changed,
		[KEEL_CHANGE_DELETE] = &counts->deleted,
		[KEEL_CHANGE_MOVE] = &counts->moved,
	};

	FOR_EACH_ITEM(item, &sync->diff) {
		*by_action[action_of(sync, item)] += is_counted(sync, item);
		if (item->kind == KEEL_FILE && item_is_written(item))
			counts->copied_bytes += item->file.size_bytes;
	}
}

/* Paths are from what the source's root becomes. */
static struct span own_name(const struct item *item)
{
	return span_str(item->parent ? item->name : "");
}

static void make_room(struct buf *path, size_t bytes)
{
	if (bytes >= path->len)
		buf_extend(path, bytes + 1 - path->len);
}

static void add_record(struct sync *sync, const struct item *item, uint8_t action)
{
	struct buf *records = &sync->changes;
	struct span name = own_name(item);
	size_t dir_bytes = 0;

	for (const struct item *above = item->parent; above && above->parent; above = above->parent)
		dir_bytes += strlen(above->name) + 1;
	buf_u32(records, (uint32_t)dir_bytes);
	buf_u8(records, (uint8_t)name.len);
	buf_put(records, name);
	buf_u8(records, action);
	buf_u8(records, action == KEEL_CHANGE_DELETE ? item->old_kind : item->kind);
	buf_u8(records, item->changed_attrs);
	buf_u8(records, item_parts_link(item));
	buf_u64(records, item->file.size_bytes);
	make_room(&sync->change_path, dir_bytes + name.len);
	if (action != KEEL_CHANGE_MOVE)
		return;

	name = span_str(item->extra->old_name);
	buf_u8(records, (uint8_t)name.len);
	buf_put(records, name);
	make_room(&sync->old_path, dir_bytes + name.len);
}

int report_prepare(struct sync *sync, struct keel_error *err)
{
	count_items(sync);
	if (!sync->options->on_change)
		return KEEL_OK;
	sync->changes = sync->change_path = sync->old_path = buf_on(HOST_HEAP);
	FOR_EACH_ITEM(item, &sync->diff) {
		uint8_t action = is_counted(sync, item) ? action_of(sync, item) : ITEM_UNCHANGED;

		if (action != ITEM_UNCHANGED || item->child)
			add_record(sync, item, action);
	}
	if (sync->changes.failed || sync->change_path.failed || sync->old_path.failed)
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

/* `path` holds that of the record before, which begins with this one's directory. */
static struct keel_change take_record(struct cursor *records, char *path, char *old_path)
{
	struct keel_change change = { .path = path };
	size_t dir_bytes = cursor_u32(records);
	struct span name = cursor_span(records, cursor_u8(records));

	if (dir_bytes)
		path[dir_bytes - 1] = '/';
	mem_copy(path + dir_bytes, name.ptr, name.len);
	path[dir_bytes + name.len] = 0;
	change.action = cursor_u8(records);
	change.kind = cursor_u8(records);
	change.attrs = cursor_u8(records);
	change.parts_link = cursor_u8(records);
	change.size_bytes = cursor_u64(records);
	if (change.action != KEEL_CHANGE_MOVE)
		return change;

	name = cursor_span(records, cursor_u8(records));
	mem_copy(old_path, path, dir_bytes);
	mem_copy(old_path + dir_bytes, name.ptr, name.len);
	old_path[dir_bytes + name.len] = 0;
	change.from = old_path;
	return change;
}

void sync_report(struct sync *sync, sync_change_fn *on_change, void *context,
		 struct keel_sync_result *result)
{
	for (struct cursor records = { .rest = buf_span(&sync->changes) }; records.rest.len;) {
		struct keel_change change = take_record(&records, (char *)sync->change_path.ptr,
							(char *)sync->old_path.ptr);

		if (on_change && change.action != ITEM_UNCHANGED)
			on_change(context, &change);
	}
	result->unchanged += sync->counts.unchanged;
	result->created += sync->counts.created;
	result->replaced += sync->counts.replaced;
	result->attrs_changed += sync->counts.attrs_changed;
	result->deleted += sync->counts.deleted;
	result->moved += sync->counts.moved;
	result->copied_bytes += sync->counts.copied_bytes;
	result->parted_links += sync->counts.parted_links;
}
