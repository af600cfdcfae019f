/*
 * inode.c - the table of inodes that the kernel holds references to, keyed by backend and node.
 *
 * It is a tsearch(3) balanced tree, not a hash table, because an untrusted image chooses the keys
 * and could make them collide. One mutex protects it.
 */
#include "mount/inode.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* Longer symlink targets are not cached: they are rare, and a small image can hold millions. */
enum { KEPT_TARGET_BYTES = 255 };

static int compare(const void *one, const void *other)
{
	const struct inode *a = one, *b = other;

	return a->backend == b->backend ? COMPARE(a->node, b->node)
					: COMPARE(a->backend, b->backend);
}

static struct inode *find(struct inode_table *table, struct backend *backend, fs_node node)
{
	const struct inode key = { .backend = backend, .node = node };
	struct inode **found = tfind(&key, &table->tree, compare);

	return found ? *found : NULL;
}

static void release(void *item)
{
	struct inode *inode = item;

	if (inode->pin)
		backend_unpin(inode->backend, inode->pin);
	free(inode->target);
	free(inode);
}

static struct inode *add(struct inode_table *table, struct backend *backend,
			 const struct fs_item *item)
{
	struct inode *inode = malloc(sizeof(*inode));

	if (!inode)
		return NULL;
	*inode = (struct inode){ .backend = backend,
				 .node = item->entry.node,
				 .kind = item->entry.stat.kind,
				 .number = item->entry.stat.inode,
				 .size_bytes = item->entry.stat.size_bytes,
				 .prev = inode,
				 .next = inode };
	if (item->target.len && item->target.len <= KEPT_TARGET_BYTES)
		inode->target = strndup((const char *)item->target.ptr, item->target.len);
	if (tsearch(inode, &table->tree, compare))
		return inode;
	release(inode);
	return NULL;
}

static void leave_ring(struct inode *inode)
{
	inode->prev->next = inode->next;
	inode->next->prev = inode->prev;
}

static void join_ring(struct inode *dir, struct inode *file)
{
	leave_ring(file);
	file->prev = dir->prev;
	file->next = dir;
	dir->prev->next = file;
	dir->prev = file;
}

static void count_lookup(struct inode *inode, struct inode *dir, const struct fs_item *item)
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
	    inode->size_bytes && backend_is_immutable(inode->backend))
		join_ring(dir, inode);
}

struct inode *inode_remember(struct inode_table *table, struct backend *backend, struct inode *dir,
			     const struct fs_item *item)
{
	struct inode *inode;

	pthread_mutex_lock(&table->lock);
	inode = find(table, backend, item->entry.node);
	if (!inode)
		inode = add(table, backend, item);
	if (inode)
		count_lookup(inode, dir, item);
	pthread_mutex_unlock(&table->lock);
	return inode;
}

struct inode *inode_hold(struct inode_table *table, struct backend *backend, fs_node node)
{
	struct inode *inode;

	pthread_mutex_lock(&table->lock);
	inode = find(table, backend, node);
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
