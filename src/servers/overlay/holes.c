/*
 * holes.c - tracks the ranges that have been punched out of a lower file. Adjacent ones are merged.
 */
#include "servers/overlay/state.h"

static struct hole *hole_of(struct treap *item)
{
	return item ? CONTAINER_OF(item, struct hole, by_offset) : NULL;
}

static int by_start(struct treap *item, const void *key)
{
	return COMPARE(hole_of(item)->start, *(const uint64_t *)key);
}

static int by_end(struct treap *item, const void *key)
{
	return COMPARE(hole_of(item)->end, *(const uint64_t *)key);
}

struct hole *overlay_hole_seek(const struct inode *file, uint64_t offset)
{
	offset++;
	return hole_of(treap_seek(file->file.holes, by_end, &offset));
}

/* The first that overlaps or touches the range, or NULL. */
static struct hole *find_touching(const struct inode *file, uint64_t start, uint64_t end)
{
	struct hole *hole = hole_of(treap_seek(file->file.holes, by_end, &start));

	return hole && hole->start <= end ? hole : NULL;
}

int overlay_hole_add(struct overlay *ov, struct inode *file, uint64_t start, uint64_t end,
		     struct keel_error *err)
{
	struct hole *merged = NULL;
	int rc;

	for (struct hole *hole; (hole = find_touching(file, start, end)); merged = hole) {
		start = MIN(start, hole->start);
		end = MAX(end, hole->end);
		treap_remove(&file->file.holes, by_start, &hole->start);
		overlay_free(ov, &ov->budget, merged, sizeof(*merged));
	}
	if (!merged)
		merged = overlay_alloc(ov, &ov->budget, sizeof(*merged), &rc, err);
	if (!merged)
		return rc;
	*merged = (struct hole){ .by_offset.priority = overlay_priority(ov), start, end };
	treap_add(&file->file.holes, by_start, &start, &merged->by_offset);
	return KEEL_OK;
}

void overlay_holes_cut(struct overlay *ov, struct inode *file, uint64_t offset)
{
	struct treap *cut = treap_cut(&file->file.holes, by_start, &offset);

	for (struct hole *hole; (hole = hole_of(treap_drain(&cut)));)
		overlay_free(ov, &ov->budget, hole, sizeof(*hole));
}
