/* model.c - a tree in memory, which predicts the result of each operation on a FAT volume. */
#include "unit/servers/fat/model.h"

#include <stdio.h>

#include "base/dos_name.h"

enum { TOP, NONE = -1 };

/* They collide in case and in their aliases, and take from one slot to seven. */
static const char *const names[] = {
	"a",
	"A",
	"b.txt",
	"B.txt",
	"Mixed.Txt",
	"longfilename.txt",
	"longfilename2.txt",
	"LONGFI~1.TXT",
	"longfi~2.txt",
	"LongFi~1.txt",
	"Ünïcödé ωmega",
	"üNÏCÖDÉ Ωmega",
	".hidden",
	"thirteen.char",
	"a name that is long enough to take seven slots of the directory, or so.tar.gz",
};

static size_t pick(struct model *model, size_t bound)
{
	return (size_t)draw(&model->random, bound);
}

static const char *pick_name(struct model *model)
{
	return names[pick(model, ARRAY_LEN(names))];
}

static bool is_named(const struct item *item)
{
	return item->is_used && item->parent != NONE;
}

static bool is_live_dir(const struct model *model, int index)
{
	return index == TOP || (is_named(&model->items[index]) && model->items[index].is_dir);
}

static int pick_dir(struct model *model)
{
	int index;

	do
		index = (int)pick(model, MODEL_ITEMS);
	while (!is_live_dir(model, index));
	return index;
}

/* Any but the top, or NULL. */
static struct item *pick_item(struct model *model)
{
	size_t start = pick(model, MODEL_ITEMS);

	for (size_t i = 0; i < MODEL_ITEMS; i++)
		if ((start + i) % MODEL_ITEMS != TOP &&
		    model->items[(start + i) % MODEL_ITEMS].is_used)
			return &model->items[(start + i) % MODEL_ITEMS];
	return NULL;
}

static struct item *child_of(struct model *model, int dir, const char *name)
{
	for (struct item *item = model->items; item < model->items + MODEL_ITEMS; item++)
		if (is_named(item) && item->parent == dir &&
		    (!name || dos_name_equal(span_str(item->name), span_str(name))))
			return item;
	return NULL;
}

static int index_of(const struct model *model, const struct item *item)
{
	return (int)(item - model->items);
}

static bool contains(const struct model *model, const struct item *item, int dir)
{
	while (dir != NONE && dir != index_of(model, item))
		dir = model->items[dir].parent;
	return dir != NONE;
}

/* Returns whether the operation happened. */
static bool expect(struct model *model, int rc, int want)
{
	bool is_excused = rc < 0 && (rc == model->excuse || (rc == KEEL_ENOSPC && !want));

	model->excused += is_excused;
	REQUIRE(rc == want || is_excused, "seed %ju: wanted %s, got %s: %s", model->seed,
		keel_status_name(want), keel_status_name(rc), rc ? model->rig->err.message : "");
	return rc == KEEL_OK;
}

static void forget(struct item *item)
{
	item->parent = NONE;
	if (item->is_open)
		return;
	free(item->data);
	*item = (struct item){ 0 };
}

static void step_create(struct model *model)
{
	struct fs_new_node new = { .kind = pick(model, 4) ? KEEL_FILE : KEEL_DIRECTORY };
	const char *name = pick_name(model);
	struct item *item = model->items;
	int dir = pick_dir(model);
	struct fs_entry entry;

	while (item < model->items + MODEL_ITEMS && item->is_used)
		item++;
	if (item < model->items + MODEL_ITEMS &&
	    expect(model,
		   CALL(model->rig, create, model->items[dir].node, span_str(name), &new, &entry),
		   child_of(model, dir, name) ? KEEL_EEXIST : KEEL_OK))
		*item = (struct item){ true,	   new.kind == KEEL_DIRECTORY, false, dir, name,
				       entry.node, .inode = entry.stat.inode };
}

static void resize(struct item *item, size_t size_bytes)
{
	item->data = realloc(item->data, size_bytes + 1);
	if (size_bytes > item->size_bytes)
		mem_zero(item->data + item->size_bytes, size_bytes - item->size_bytes);
	item->size_bytes = size_bytes;
}

static void step_write(struct model *model, struct item *item)
{
	size_t offset = pick(model, 2) ? item->size_bytes : pick(model, item->size_bytes + 1500);
	struct span data = noise(model->random, 1 + pick(model, model->max_write_bytes));

	if (!expect(model, CALL(model->rig, write, item->node, offset, data),
		    item->is_dir ? KEEL_EISDIR : KEEL_OK))
		return;
	resize(item, MAX(item->size_bytes, offset + data.len));
	mem_copy(item->data + offset, data.ptr, data.len);
}

static void step_truncate(struct model *model, struct item *item)
{
	size_t size_bytes = pick(model, 4) ? pick(model, item->size_bytes + 2000) : 0;

	if (expect(model, CALL(model->rig, truncate, item->node, size_bytes),
		   item->is_dir ? KEEL_EISDIR : KEEL_OK))
		resize(item, size_bytes);
}

static int removal_result(struct model *model, const struct item *item, bool as_dir)
{
	if (item->is_dir != as_dir)
		return as_dir ? KEEL_ENOTDIR : KEEL_EISDIR;
	return child_of(model, index_of(model, item), NULL) ? KEEL_ENOTEMPTY : KEEL_OK;
}

static void step_remove(struct model *model, struct item *item)
{
	bool as_dir = pick(model, 8) ? item->is_dir : !item->is_dir;
	fs_node dir = model->items[item->parent].node;
	int rc = as_dir ? CALL(model->rig, rmdir, dir, span_str(item->name))
			: CALL(model->rig, unlink, dir, span_str(item->name));

	REQUIRE(rc != KEEL_ENOSPC, "seed %ju: no room to remove", model->seed);
	if (expect(model, rc, removal_result(model, item, as_dir)))
		forget(item);
}

static int rename_result(struct model *model, const struct item *item, int dir,
			 const struct item *target, enum fs_rename how)
{
	if (how == FS_RENAME_EXCHANGE && !target)
		return KEEL_ENOENT;
	if (how == FS_RENAME_NOREPLACE && target)
		return KEEL_EEXIST;
	if (contains(model, item, dir) ||
	    (how == FS_RENAME_EXCHANGE && contains(model, target, item->parent)))
		return KEEL_EINVAL;
	if (how == FS_RENAME_EXCHANGE || !target || target == item)
		return KEEL_OK;
	return removal_result(model, target, item->is_dir);
}

static void step_rename(struct model *model, struct item *item)
{
	enum fs_rename how = (enum fs_rename)pick(model, 3);
	int dir = pick(model, 2) ? item->parent : pick_dir(model);
	const char *name = pick_name(model);
	struct item *target = child_of(model, dir, name);
	int rc = CALL(model->rig, rename, model->items[item->parent].node, span_str(item->name),
		      model->items[dir].node, span_str(name), how);

	if (target == item && name != item->name && how != FS_RENAME_EXCHANGE)
		target = NULL;
	if (!expect(model, rc, rename_result(model, item, dir, target, how)) || target == item)
		return;
	name = target ? target->name : name;
	if (target && how == FS_RENAME_EXCHANGE) {
		target->parent = item->parent;
		target->name = item->name;
	} else if (target) {
		forget(target);
	}
	item->parent = dir;
	item->name = name;
}

static void step_open_or_close(struct model *model, struct item *item)
{
	if (!expect(model,
		    item->is_open ? CALL(model->rig, close, item->node)
				  : CALL(model->rig, open, item->node),
		    KEEL_OK))
		return;
	item->is_open = !item->is_open;
	if (!is_named(item))
		forget(item);
}

static void step_single(struct model *model)
{
	struct item *item = pick_item(model);
	size_t choice = pick(model, 20);

	if (!item || choice < 5)
		step_create(model);
	else if (choice < 10)
		step_write(model, item);
	else if (choice < 12)
		step_truncate(model, item);
	else if (choice < 15 && is_named(item))
		step_remove(model, item);
	else if (choice < 19 && is_named(item))
		step_rename(model, item);
	else if (!model->is_grouped)
		step_open_or_close(model, item);
}

static void step_group(struct model *model)
{
	struct rig *rig = model->rig;
	bool keep = pick(model, 2);
	struct model before = *model;

	if (!expect(model, rig->fs->ops->group_begin(rig->fs, &rig->err), KEEL_OK))
		return;
	for (struct item *item = before.items; item < before.items + MODEL_ITEMS; item++) {
		const uint8_t *data = item->data;

		if (!data)
			continue;
		item->data = malloc(item->size_bytes + 1);
		mem_copy(item->data, data, item->size_bytes);
	}
	model->is_grouped = true;
	for (size_t i = pick(model, 12); i > 0; i--)
		step_single(model);
	model->is_grouped = false;
	if (expect(model, CALL(rig, group_end, keep), KEEL_OK) && keep) {
		model_free(&before);
	} else {
		model_free(model);
		mem_copy(model->items, before.items, sizeof(before.items));
	}
}

static void step_sync(struct model *model)
{
	model->syncs += expect(model, CALL(model->rig, fsync, model->items[TOP].node), KEEL_OK);
}

static void step_deferred(struct model *model)
{
	struct rig *rig = model->rig;

	if (!expect(model, rig->fs->ops->defer_commit(rig->fs, &rig->err), KEEL_OK))
		return;
	for (size_t i = pick(model, 12); i > 0; i--)
		step_single(model);
	if (expect(model, rig->fs->ops->resume_commits(rig->fs, &rig->err), KEEL_OK))
		step_sync(model);
}

void model_step(struct model *model)
{
	size_t choice = pick(model, 40);

	if (choice < 2)
		step_group(model);
	else if (choice < 3 && model->may_defer)
		step_deferred(model);
	else if (choice < 5)
		step_sync(model);
	else
		step_single(model);
}

void model_start(struct model *model, struct rig *rig, fs_node top, uint64_t seed)
{
	*model = (struct model){ rig, seed, seed, .max_write_bytes = 5000 };
	model->items[TOP] = (struct item){ true, true, .parent = NONE, .node = top };
}

void model_free(struct model *model)
{
	for (size_t i = 0; i < MODEL_ITEMS; i++)
		free(model->items[i].data);
}

static void put_path(const struct model *model, const struct item *item, struct buf *out)
{
	const struct item *way[MODEL_ITEMS];
	size_t depth = 0;

	for (; is_named(item); item = &model->items[item->parent])
		way[depth++] = item;
	while (depth--) {
		buf_u8(out, '/');
		buf_put(out, span_str(way[depth]->name));
	}
}

void model_snapshot(const struct model *model, const char *top, struct snapshot *out)
{
	for (const struct item *item = model->items; item < model->items + MODEL_ITEMS; item++) {
		struct entry_info info = {
			.stat = { item->is_dir ? KEEL_DIRECTORY : KEEL_FILE,
				  .size_bytes = item->size_bytes },
			.digest = digest_data(0, span_of(item->data, item->size_bytes)),
		};
		char text[MODEL_ITEMS * 100];
		struct buf path = buf_fixed(text, sizeof(text));

		buf_put(&path, span_str(top));
		put_path(model, item, &path);
		if (is_named(item))
			snapshot_add(out, buf_str(&path), &info);
	}
}

void model_verify(struct model *model)
{
	CLEANUP(snapshot_free) struct snapshot want = { .contents_only = true };
	CLEANUP(snapshot_free) struct snapshot got = { .contents_only = true };
	struct rig *rig = model->rig;
	struct fs_entry entry;
	char what[32];

	snprintf(what, sizeof(what), "seed %ju", model->seed);
	model_snapshot(model, "", &want);
	REQUIRE(snapshot_of_server(&got, rig->fs, model->items[TOP].node, &rig->err) == KEEL_OK,
		"%s: %s", what, rig->err.message);
	snapshot_require_equal(&want, &got, what);
	for (struct item *item = model->items + 1; item < model->items + MODEL_ITEMS; item++) {
		if (!item->is_used)
			continue;
		DO(rig, stat, item->node, &entry);
		assert_int_equal(entry.stat.inode, item->inode);
		assert_int_equal(entry.stat.links, is_named(item));
		if (!item->is_dir)
			expect_data(rig, item->node, span_of(item->data, item->size_bytes));
	}
}
