/*
 * directory.c - the names in one merged directory, in treaps ordered by name and by readdir cursor.
 *
 * A name keeps its first cursor, so a listing shows once each name that was there throughout.
 * Names from the layers count up from FIRST_CURSOR, in the layers' own order. Names made here
 * count down from it, so a listing that has begun never meets them, and always ends.
 */
#include "base/dos_name.h"
#include "servers/overlay/state.h"

#define FIRST_CURSOR ((uint64_t)1 << 62)

static struct name *name_of(struct treap *by_text)
{
	return by_text ? CONTAINER_OF(by_text, struct name, by_text) : NULL;
}

static int by_bytes(struct treap *item, const void *key)
{
	return span_compare(name_text(name_of(item)), *(const struct span *)key);
}

static int by_letters(struct treap *item, const void *key)
{
	return dos_name_compare(name_text(name_of(item)), *(const struct span *)key);
}

static int by_letters_then_bytes(struct treap *item, const void *key)
{
	int order = by_letters(item, key);

	return order ? order : by_bytes(item, key);
}

/* For seeking the name that follows `key` in that order. */
static int up_to(struct treap *item, const void *key)
{
	return by_letters_then_bytes(item, key) <= 0 ? -1 : 1;
}

/* Where case is ignored, the spellings of one name are neighbours. */
static treap_compare_fn *text_order(const struct overlay *ov)
{
	return ov->ignores_case ? by_letters_then_bytes : by_bytes;
}

static int by_cursor(struct treap *item, const void *key)
{
	return COMPARE(CONTAINER_OF(item, struct name, by_cursor)->cursor, *(const uint64_t *)key);
}

struct name *overlay_name_find(const struct overlay *ov, struct inode *dir, struct span text)
{
	struct treap *item = treap_seek(dir->dir.by_text, text_order(ov), &text);

	return item && by_bytes(item, &text) == 0 ? name_of(item) : NULL;
}

struct name *overlay_name_resolve(const struct overlay *ov, struct inode *dir, struct span text)
{
	struct name *exact = overlay_name_find(ov, dir, text);
	struct treap *item;

	if (!ov->ignores_case || (exact && exact->inode))
		return exact;
	item = treap_seek(dir->dir.by_text, by_letters, &text);
	while (item && by_letters(item, &text) == 0) {
		struct span spelling = name_text(name_of(item));

		if (name_of(item)->inode)
			return name_of(item);
		item = treap_seek(dir->dir.by_text, up_to, &spelling);
	}
	return exact;
}

struct name *overlay_name_after(struct treap *names, uint64_t cursor)
{
	struct treap *item = ++cursor ? treap_seek(names, by_cursor, &cursor) : NULL;

	return item ? CONTAINER_OF(item, struct name, by_cursor) : NULL;
}

static struct treap **list_of(struct inode *dir, const struct name *name)
{
	return name->inode ? &dir->dir.present : &dir->dir.removed;
}

static struct quota *quota_of(struct overlay *ov, uint32_t layer)
{
	return layer ? &ov->index : &ov->budget;
}

int overlay_name_add(struct overlay *ov, struct inode *dir, struct span text, uint32_t layer,
		     struct name **out, struct keel_error *err)
{
	int rc;
	struct name *name =
		overlay_alloc(ov, quota_of(ov, layer), sizeof(*name) + text.len, &rc, err);

	if (!name)
		return rc;
	name->by_text.priority = name->by_cursor.priority = overlay_priority(ov);
	name->cursor = layer ? FIRST_CURSOR + ov->names_added++ : FIRST_CURSOR - ++ov->names_added;
	name->layer = layer;
	name->bytes = (uint8_t)text.len;
	mem_copy(name->text, text.ptr, text.len);
	treap_add(&dir->dir.by_text, text_order(ov), &text, &name->by_text);
	treap_add(&dir->dir.removed, by_cursor, &name->cursor, &name->by_cursor);
	*out = name;
	return KEEL_OK;
}

void overlay_name_set_inode(struct inode *dir, struct name *name, struct inode *inode)
{
	treap_remove(list_of(dir, name), by_cursor, &name->cursor);
	if (name->inode)
		name->inode->names--;
	name->inode = inode;
	treap_add(list_of(dir, name), by_cursor, &name->cursor, &name->by_cursor);
	if (!inode)
		return;
	inode->names++;
	if (is_directory(inode)) {
		inode->dir.parent = dir;
		inode->dir.name = name;
	}
}

static void name_free(struct overlay *ov, struct name *name)
{
	overlay_free(ov, quota_of(ov, name->layer), name, sizeof(*name) + name->bytes);
}

void overlay_name_free_if_unused(struct overlay *ov, struct inode *dir, struct name *name)
{
	struct span text = name_text(name);

	if (name->inode || name->in_layers)
		return;
	treap_remove(&dir->dir.by_text, text_order(ov), &text);
	treap_remove(&dir->dir.removed, by_cursor, &name->cursor);
	name_free(ov, name);
}

void overlay_directory_free(struct overlay *ov, struct inode *dir)
{
	for (struct treap *item; (item = treap_drain(&dir->dir.by_text));)
		name_free(ov, name_of(item));
	overlay_sources_free(ov, dir);
}
