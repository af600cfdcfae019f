/* inode.c - the table of inodes: a balanced tree, since an image chooses the keys. */
#include "mount/inode.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* Longer ones are rare, and an image can have millions at no cost to itself. */
enum { KEPT_TARGET_BYTES = 255 };

static int compare(const void *one, const void *other)
{
	const struct inode *a = one, *b = other;

	return a->volume == b->volume ? COMPARE(a->node, b->node) : COMPARE(a->volume, b->volume);
}

static struct inode *find(struct inode_table *table, struct volume *volume, fs_node node)
{
	const struct inode key = { .volume = volume, .node = node };
	struct inode **found = tfind(&key, &table->tree, compare);

	return found ? *found : NULL;
}

static void release(void *item)
{
	struct inode *inode = item;

	if (inode->pin)
		volume_unpin(inode->volume, inode->pin);
	free(inode->target);
	free(inode);
}

static struct inode *add(struct inode_table *table, struct volume *volume,
			 const struct fs_item *item)
{
	struct inode *inode = malloc(sizeof(*inode));

	if (!inode)
		return NULL;
	*inode = (struct inode){ .volume = volume,
				 .node = item->entry.node,
				 .kind = item->entry.stat.kind,
				 .number = item->entry.stat.inode,
				 .size_bytes = item->entry.stat.size_bytes,
				 .before = inode,
				 .after = inode };
	if (item->target.len && item->target.len <= KEPT_TARGET_BYTES)
		inode->target = strndup((const char *)item->target.ptr, item->target.len);
	if (tsearch(inode, &table->tree, compare))
		return inode;
	release(inode);
	return NULL;
}

static void leave_ring(struct inode *inode)
{
	inode->before->after = inode->after;
	inode->after->before = inode->before;
}

static void join_ring(struct inode *dir, struct inode *file)
{
	leave_ring(file);
	file->before = dir->before;
	file->after = dir;
	dir->before->after = file;
	dir->before = file;
}

static void note(struct inode *inode, struct inode *dir, const struct fs_item *item)
{
	bool listed = item->name.len;

	inode->lookups++;
	if (!(item->entry.stat.flags & KEEL_STAT_NO_XATTRS))
		inode->has_xattrs = true;
	if (!dir)
		return;
	inode->parent_number = dir->number;
	/* A server may have called one node a file at first, and a directory later. */
	if (listed && dir->kind == KEEL_DIRECTORY && inode->kind == KEEL_FILE &&
	    inode->size_bytes && volume_is_fixed(inode->volume))
		join_ring(dir, inode);
}

struct inode *inode_remember(struct inode_table *table, struct volume *volume, struct inode *dir,
			     const struct fs_item *item)
{
	struct inode *inode;

	pthread_mutex_lock(&table->lock);
	inode = find(table, volume, item->entry.node);
	if (!inode)
		inode = add(table, volume, item);
	if (inode)
		note(inode, dir, item);
	pthread_mutex_unlock(&table->lock);
	return inode;
}

struct inode *inode_hold(struct inode_table *table, struct volume *volume, fs_node node)
{
	struct inode *inode;

	pthread_mutex_lock(&table->lock);
	inode = find(table, volume, node);
	if (inode)
		inode->lookups++;
	pthread_mutex_unlock(&table->lock);
	return inode;
}

void inode_forget(struct inode_table *table, struct inode *inode, uint64_t lookups)
{
	bool last;

	pthread_mutex_lock(&table->lock);
	inode->lookups -= lookups;
	last = !inode->lookups;
	if (last) {
		tdelete(inode, &table->tree, compare);
		leave_ring(inode);
	}
	pthread_mutex_unlock(&table->lock);
	if (last)
		release(inode);
}

void inode_table_free(struct inode_table *table)
{
	tdestroy(table->tree, release);
	table->tree = NULL;
}
