/* fixture.c - parses scripts, and walks an index through its filesystem operations. */
#include "unit/archive/index/fixture.h"

#include <stdio.h>
#include <string.h>

#include "base/entry.h"
#include "base/xattrs.h"

static struct span take_until(struct span *text, uint8_t separator)
{
	struct span taken = { 0 }, skipped;

	span_take(text, span_find(*text, separator), &taken);
	span_take(text, 1, &skipped);
	return taken;
}

bool script_next(struct span *script, struct word *word)
{
	while (script->len) {
		struct span rest = take_until(script, ' '), kind = take_until(&rest, ':');

		if (kind.len != 1 || !kind.ptr[0] || !strchr("dflh|", kind.ptr[0]))
			continue;
		word->kind = (char)kind.ptr[0];
		word->path = take_until(&rest, ':');
		word->target = rest;
		word->number += word->kind != '|';
		if (word->kind == 'f' && rest.len)
			word->number = 0;
		for (size_t i = 0; word->kind == 'f' && i < MIN(rest.len, 4); i++)
			word->number = word->number * 10 + rest.ptr[i] % 16;
		if (word->kind != 'h' || rest.len)
			return true;
	}
	return false;
}

void listing_add(struct listing *listing, const char *format, ...)
{
	va_list args;
	char *word;
	int rc;

	va_start(args, format);
	rc = vasprintf(&word, format, args);
	va_end(args);
	REQUIRE(rc >= 0 && VEC_PUSH(HOST_HEAP, &listing->words, word), "out of memory");
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

char *listing_finish(struct listing *listing)
{
	CLEANUP(buf_free) struct buf line = buf_on(HOST_HEAP);

	if (listing->words.count)
		qsort(listing->words.at, listing->words.count, sizeof(char *), by_text);
	for (size_t i = 0; i < listing->words.count; i++) {
		buf_put(&line, span_str(i ? " " : ""));
		buf_put(&line, span_str(listing->words.at[i]));
		free(listing->words.at[i]);
	}
	VEC_FREE(HOST_HEAP, &listing->words);
	return strdup(buf_str(&line));
}

uint8_t stored_byte(uint64_t position, uint64_t offset)
{
	return (uint8_t)((position * 7 + offset) % 251 + 1);
}

static int read_stored(struct index_data *data, uint64_t position, uint64_t offset, void *out,
		       size_t bytes, struct keel_error *err)
{
	for (size_t i = 0; i < bytes; i++)
		((uint8_t *)out)[i] = stored_byte(position, offset + i);
	return KEEL_OK;
}

static void *resize(const struct heap *heap, void *ptr, size_t bytes)
{
	return meter_resize(&CONTAINER_OF(heap, struct rig, heap)->meter, ptr, bytes);
}

int rig_start(struct rig *rig)
{
	rig->heap.resize = resize;
	rig->data.read = read_stored;
	rig->options.heap = &rig->heap;
	rig->options.first_node = FIRST_NODE;
	TRY(index_new(&rig->options, &rig->index, &rig->err));
	index_begin_layer(rig->index);
	return KEEL_OK;
}

int rig_add(struct rig *rig, const struct member *member)
{
	TRY(index_add(rig->index, member, &rig->added, &rig->err));
	if (rig->added.takes_data)
		index_set_position(rig->index, rig->added.node, member->uid);
	return KEEL_OK;
}

static struct member member_of(const struct word *word)
{
	struct member member = { .path = word->path,
				 .mode = 0640,
				 .has_owner = true,
				 .uid = word->number,
				 .mtime.sec = word->number };

	if (word->kind == 'h') {
		member.link_path = word->target;
	} else if (word->kind == 'l') {
		member.kind = KEEL_SYMLINK;
		member.target = word->target;
	} else if (word->kind == 'f') {
		member.kind = KEEL_FILE;
		member.size_bytes = word->number;
	} else {
		member.kind = KEEL_DIRECTORY;
	}
	return member;
}

int rig_add_script(struct rig *rig, struct span script)
{
	for (struct word word = { 0 }; script_next(&script, &word);) {
		const struct member member = member_of(&word);

		if (word.kind == '|')
			index_begin_layer(rig->index);
		else
			TRY(rig_add(rig, &member));
	}
	return KEEL_OK;
}

int rig_mount(struct rig *rig)
{
	const struct fs_description description = { .format = "script", .read_only = "a test" };

	return index_mount(rig->index, &rig->data, &description, &rig->fs, &rig->err);
}

int rig_load(struct rig *rig, struct span script)
{
	TRY(rig_start(rig));
	TRY(rig_add_script(rig, script));
	return rig_mount(rig);
}

void rig_free(struct rig *rig)
{
	if (rig->fs)
		assert_ok(rig->fs->ops->unmount(rig->fs, NULL));
	else
		index_drop(&rig->index);
	assert_int_equal(rig->meter.live_bytes, 0);
}

struct fs_entry rig_find(struct rig *rig, const char *path)
{
	struct span rest = span_str(path), name;
	struct fs_entry entry;

	assert_ok(rig->fs->ops->stat(rig->fs, rig->fs->root, &entry, NULL));
	while (path_next(&rest, &name))
		assert_ok(rig->fs->ops->lookup(rig->fs, entry.node, name, &entry, NULL));
	return entry;
}

struct found {
	char *path;
	struct fs_entry entry;
};

/* A breadth-first walk, which takes one entry for each call so as to use every cursor. */
struct walker {
	struct rig *rig;
	VEC(struct found) found;
	struct found dir;
	uint64_t cursor;
	bool is_full;
	uint32_t subdirectories;
};

static bool take_one(void *context, struct span name, const struct fs_entry *entry, uint64_t next)
{
	struct walker *walker = context;
	struct filesystem *fs = walker->rig->fs;
	struct found found = { .entry = *entry };
	struct fs_entry again;

	if (walker->is_full)
		return false;
	assert_true(next > walker->cursor && name_is_valid(name));
	assert_ok(fs->ops->lookup(fs, walker->dir.entry.node, name, &again, NULL));
	assert_int_equal(again.node, entry->node);
	assert_true(asprintf(&found.path, "%s%s%.*s", walker->dir.path,
			     walker->dir.path[0] ? "/" : "", SPAN_ARG(name)) > 0);
	REQUIRE(VEC_PUSH(HOST_HEAP, &walker->found, found), "out of memory");
	walker->subdirectories += entry->stat.kind == KEEL_DIRECTORY;
	walker->cursor = next;
	walker->is_full = true;
	return true;
}

static void read_directory(struct walker *walker, struct found dir)
{
	struct filesystem *fs = walker->rig->fs;
	bool is_layer = walker->rig->options.mode == INDEX_ONE_LAYER;

	walker->dir = dir;
	walker->cursor = walker->subdirectories = 0;
	do {
		walker->is_full = false;
		assert_ok((is_layer ? fs->ops->changes : fs->ops->readdir)(
			fs, dir.entry.node, walker->cursor, take_one, walker, NULL));
	} while (walker->is_full);
	assert_int_equal(dir.entry.stat.links, 2 + walker->subdirectories);
}

/* This also checks that the root's xattr and the other directories' flags agree. */
static bool has_opaque_xattr(struct filesystem *fs, const struct found *dir)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	uint32_t flags = dir->entry.stat.flags;

	assert_ok(fs->ops->get_xattrs(fs, dir->entry.node, &xattrs, NULL));
	assert_int_equal(!xattrs.len, !!(flags & KEEL_STAT_NO_XATTRS));
	assert_true(!dir->path[0] || !xattrs.len == !(flags & FS_CHANGE_OPAQUE));
	return xattrs_hold(buf_span(&xattrs), &(struct keel_xattr){ XATTR_OPAQUE, "y", 1 });
}

static void list_directory(struct filesystem *fs, const struct found *dir, struct listing *listing)
{
	const char *mark = has_opaque_xattr(fs, dir) ? "!" : "";

	if (!(dir->entry.stat.flags & KEEL_STAT_IMPLIED))
		listing_add(listing, "%s/%s=%u", dir->path, mark, dir->entry.stat.uid);
	else if (dir->path[0] || mark[0])
		listing_add(listing, "%s/%s", dir->path, mark);
}

static void list_other(const struct found *found, struct listing *listing)
{
	const struct keel_stat *stat = &found->entry.stat;
	const char *mark = stat->kind == KEEL_SYMLINK ? "@" : "";

	if (stat->flags & FS_CHANGE_REMOVED) {
		assert_true(stat->kind == KEEL_CHAR_DEVICE && !stat->dev_major && !stat->dev_minor);
		listing_add(listing, "%s-", found->path);
		return;
	}
	if (stat->flags & KEEL_STAT_LOWER_LINK) {
		assert_int_equal(stat->kind, KEEL_SYMLINK);
		listing_add(listing, "%s^", found->path);
		return;
	}
	assert_int_equal(stat->mtime.sec, stat->uid);
	if (stat->kind == KEEL_FILE)
		assert_true(stat->size_bytes == stat->uid && found->entry.order == stat->uid);
	listing_add(listing, stat->links == 1 ? "%s%s=%u" : "%s%s=%ux%u", found->path, mark,
		    stat->uid, stat->links);
}

char *rig_list(struct rig *rig)
{
	const struct found root = { strdup(""), rig_find(rig, "") };
	struct walker walker = { .rig = rig };
	struct listing listing = { 0 };

	REQUIRE(VEC_PUSH(HOST_HEAP, &walker.found, root), "out of memory");
	for (size_t i = 0; i < walker.found.count; i++) {
		const struct found found = walker.found.at[i];

		if (found.entry.stat.kind == KEEL_DIRECTORY) {
			list_directory(rig->fs, &found, &listing);
			read_directory(&walker, found);
		} else {
			list_other(&found, &listing);
		}
		free(found.path);
	}
	VEC_FREE(HOST_HEAP, &walker.found);
	return listing_finish(&listing);
}
