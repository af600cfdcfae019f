/*
 * image_readdir.c - keeps a stack of the directories to prefetch, in the order of a depth-first
 * walk, and a hash table by node that holds each one's first page until the walk asks for it.
 */
#include "tree/image_readdir.h"

#include <errno.h>

#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "tree/path.h"

#define MOST_HELD_BYTES ((size_t)4 << 20)
#define DIRS_PER_CALL 128

/* A part of a directory's listing. */
struct page {
	struct buf items;
	uint64_t next;
	bool more;
};

struct known_dir {
	fs_node node;
	const char *path;
	enum { DIR_WANTED, DIR_HELD, DIR_DONE } state;
	struct page page; /* its first, while it is held */
};

const char *audit_path(struct arena *arena, const char *dir, struct span rest)
{
	return dir ? path_join(arena, span_str(dir), rest) : NULL;
}

int visit_item(const struct fs_item *item, tree_visit_fn *visit, void *context,
	       struct keel_error *err)
{
	CLEANUP(buf_free) struct buf unmarked = buf_on(HOST_HEAP);
	char name[KEEL_NAME_MAX + 1];
	struct tree_entry entry = {
		.name = name,
		.stat = item->entry.stat,
		.node = item->entry.node,
		.order = item->entry.order,
		.target = item->target,
		.xattrs = item->xattrs,
		.xattr_errno = item->entry.stat.flags & KEEL_STAT_XATTRS_UNREAD ? EOPNOTSUPP : 0,
		.is_whiteout = item->entry.stat.flags & FS_CHANGE_REMOVED,
		.is_opaque = item->entry.stat.flags & FS_CHANGE_OPAQUE,
	};

	mem_copy(name, item->name.ptr, item->name.len);
	name[item->name.len] = 0;
	/* A server that also shows the mark as an xattr does not mean that xattr to be copied. */
	if (entry.is_opaque) {
		TRY(xattrs_add_except(&unmarked, item->xattrs, XATTR_OPAQUE, err));
		entry.xattrs = buf_span(&unmarked);
	}
	return visit(context, &entry, err);
}

struct lister lister_on(struct image *image)
{
	return (struct lister){ .image = image,
				.op = FS_READDIR,
				.seed = host_runtime.random(&host_runtime),
				.arena = arena_on(HOST_HEAP) };
}

void lister_free(struct lister *lister)
{
	for (size_t i = 0; i < lister->known.room; i++) {
		struct known_dir *dir = lister->known.items[i];

		if (dir)
			buf_free(&dir->page.items);
	}
	table_free(&lister->known, HOST_HEAP);
	VEC_FREE(HOST_HEAP, &lister->wanted);
	arena_free(&lister->arena);
	lister->held_bytes = 0;
}

static bool has_node(const void *item, const void *key)
{
	return ((const struct known_dir *)item)->node == *(const fs_node *)key;
}

static struct known_dir *find(const struct lister *lister, fs_node node)
{
	return table_find(&lister->known, hash_u64(lister->seed, node), has_node, &node);
}

/* Without memory for it, the directory is simply not fetched ahead. */
static void want(struct lister *lister, const char *parent, const struct fs_item *item)
{
	fs_node node = item->entry.node;
	struct known_dir *dir;

	if (find(lister, node) || !VEC_RESERVE(HOST_HEAP, &lister->wanted, 1))
		return;
	dir = ARENA_NEW(&lister->arena, struct known_dir);
	if (!dir || !table_add(&lister->known, HOST_HEAP, hash_u64(lister->seed, node), dir))
		return;
	dir->node = node;
	dir->path = audit_path(&lister->arena, parent, item->name);
	dir->page.items = buf_on(HOST_HEAP);
	lister->wanted.at[lister->wanted.count++] = dir;
}

/* Push a listing's subdirectories on the stack, so that the first of them is on top. */
static void want_below(struct lister *lister, const struct fs_call *call)
{
	struct span items = buf_span(call->out);
	size_t low = lister->wanted.count;
	struct fs_item item;

	while (fs_item_next(&items, &item))
		if (item.entry.stat.kind == KEEL_DIRECTORY)
			want(lister, call->path, &item);
	for (size_t high = lister->wanted.count; low + 1 < high; low++, high--) {
		struct known_dir *swapped = lister->wanted.at[low];

		lister->wanted.at[low] = lister->wanted.at[high - 1];
		lister->wanted.at[high - 1] = swapped;
	}
}

static struct fs_call call_for(const struct lister *lister, struct tree_ref dir, struct page *page)
{
	return (struct fs_call){ .request = { .op = lister->op,
					      .node = dir.node,
					      .with = lister->with,
					      .offset = page->next },
				 .path = dir.path,
				 .out = &page->items };
}

/* Take directories off the wanted stack into `ahead[1]` onwards, and return the next index. */
static size_t plan_ahead(struct lister *lister, struct fs_call *calls, struct known_dir **ahead)
{
	size_t count = 1;

	while (count < DIRS_PER_CALL && lister->wanted.count &&
	       lister->held_bytes < MOST_HELD_BYTES) {
		struct known_dir *dir = lister->wanted.at[--lister->wanted.count];

		if (dir->state != DIR_WANTED)
			continue;
		ahead[count] = dir;
		calls[count++] =
			call_for(lister, (struct tree_ref){ dir->node, dir->path }, &dir->page);
	}
	return count;
}

static void finish_page(struct lister *lister, const struct fs_call *call, struct page *page)
{
	page->next = call->listing.next;
	page->more = call->listing.more;
	want_below(lister, call);
}

/*
 * Fetch the next page of `dir`, and with its first page whatever else is wanted. A fault
 * in one of those is left for whoever asks for it, if anyone does.
 */
static int fetch(struct lister *lister, struct tree_ref dir, struct page *page,
		 struct keel_error *err)
{
	struct image *image = lister->image;
	struct known_dir *ahead[DIRS_PER_CALL];
	struct fs_call calls[DIRS_PER_CALL];
	size_t count, done;
	int rc;

	buf_reset(&page->items);
	calls[0] = call_for(lister, dir, page);
	count = page->next ? 1 : plan_ahead(lister, calls, ahead);
	rc = vfs_submit(image->user, image->root, calls, count, FS_RUN_SOME, &done, err);
	TRY(image_file_check_unchanged(&image->file, KEEL_OK, err));
	if (rc < 0 && !done)
		return rc;
	if (rc < 0)
		ahead[done]->state = DIR_DONE;

	/* Taking them off the stack left room to put them back. */
	while (count > MAX(done, 1))
		lister->wanted.at[lister->wanted.count++] = ahead[--count];
	while (count-- > 1) {
		finish_page(lister, &calls[count], &ahead[count]->page);
		ahead[count]->state = DIR_HELD;
		lister->held_bytes += ahead[count]->page.items.room;
	}
	finish_page(lister, &calls[0], page);
	return KEEL_OK;
}

static int first_page(struct lister *lister, struct tree_ref dir, struct page *page,
		      struct keel_error *err)
{
	struct known_dir *known = find(lister, dir.node);
	bool held = known && known->state == DIR_HELD;

	if (known)
		known->state = DIR_DONE;
	if (!held)
		return fetch(lister, dir, page, err);
	*page = known->page;
	known->page.items = buf_on(HOST_HEAP);
	lister->held_bytes -= page->items.room;
	return KEEL_OK;
}

static void page_free(struct page *page)
{
	buf_free(&page->items);
}

int lister_list(struct lister *lister, struct tree_ref dir, uint32_t with, tree_visit_fn *visit,
		void *context, struct keel_error *err)
{
	CLEANUP(page_free) struct page page = { .items = buf_on(HOST_HEAP) };

	if (with != lister->with)
		lister_free(lister);
	lister->with = with;
	TRY(first_page(lister, dir, &page, err));
	for (;;) {
		struct span items = buf_span(&page.items);
		struct fs_item item;

		while (fs_item_next(&items, &item))
			TRY(visit_item(&item, visit, context, err));
		if (!page.more)
			return KEEL_OK;
		TRY(fetch(lister, dir, &page, err));
	}
}
