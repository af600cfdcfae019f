/*
 * rmtree.c - rm -rf on the store. It follows no symlink, and never enters a mount or subvolume.
 *
 * A directory's files are queued and unlinked in parallel. A directory of ours that denies us
 * access is given u+rwx first. A failure does not stop the rest.
 */
#include "tx/workspace/rmtree.h"

#include "tx/workspace/dir_walk.h"
#include "tx/workspace/parallel.h"

enum { QUEUE_NAMES = 256 };

/* Non-directories of one directory, waiting to be unlinked in parallel. */
struct queue {
	struct tx_root *root;
	struct dir *dir;
	size_t count, resume;
	const char *names[QUEUE_NAMES];
};

static void locate_name(void *context, struct parallel_task *task)
{
	const struct queue *queue = context;

	task->targets[0] = (struct dir_dentry){ queue->dir, queue->names[task->index] };
}

/* After a failure, a name may be unlinked twice (PARALLEL-3). */
static int remove_name(void *context, struct parallel_task *task, struct keel_error *err)
{
	const struct queue *queue = context;
	int rc = STORE(queue->root, remove, task->dentries[0], KEEL_FILE, err);

	return rc == KEEL_ENOENT ? KEEL_OK : rc;
}

static void name_error_path(void *context, size_t index, struct keel_error *err)
{
	struct queue *queue = context;

	queue->resume = index + 1;
	dir_name_in_error(queue->dir, queue->names[index], err);
}

static int queue_flush(struct queue *queue, struct keel_error *err)
{
	static const struct parallel_ops ops = { false, locate_name, remove_name,
						 .set_error_path = name_error_path };
	int first = parallel_run(queue->root, &ops, queue, 0, queue->count, err);

	for (int rc = first; rc < 0;)
		rc = parallel_run(queue->root, &ops, queue, queue->resume, queue->count, NULL);
	queue->count = 0;
	return first;
}

static int remove_entry(struct dir_walk *walk, struct keel_error *err)
{
	struct keel_stat stat = { .kind = walk->kind };

	if (!walk->leaving && (!walk->kind || walk->kind == KEEL_DIRECTORY))
		TRY(dir_stat(walk->root, walk->dir, walk->name, &stat, err));
	if (stat.flags & KEEL_STAT_MOUNT)
		return FAIL(err, KEEL_EXDEV, "something is mounted here");
	if (walk->leaving || stat.kind != KEEL_DIRECTORY)
		return dir_remove(walk->root, walk->dir, walk->name, stat.kind, err);

	TRY(dir_grant_access(walk->root, walk->dir, walk->name, &stat, err));
	return dir_walk_enter(walk, identity_of(&stat), NULL, err);
}

/* The queued names are valid only while the walk is in their directory. */
static int remove_or_queue(struct dir_walk *walk, struct queue *queue, struct keel_error *err)
{
	int flushed, rc;

	if (walk->kind && walk->kind != KEEL_DIRECTORY) {
		queue->dir = walk->dir;
		queue->names[queue->count++] = walk->name;
		return queue->count < QUEUE_NAMES && dir_walk_has_more(walk)
			       ? KEEL_OK
			       : queue_flush(queue, err);
	}
	flushed = queue_flush(queue, err);
	rc = remove_entry(walk, flushed < 0 ? NULL : err);
	/* A program that still has a removed directory open may delete things in it too. */
	if (rc == KEEL_ENOENT)
		rc = KEEL_OK;
	return flushed < 0 ? flushed : dir_error_path(walk->dir, walk->name, rc, err);
}

int rmtree(struct tx_root *root, struct dir *parent, const char *name, struct keel_error *err)
{
	CLEANUP(dir_walk_end) struct dir_walk walk = dir_walk_at(root, parent, name);
	struct queue queue = { .root = root };
	int first = KEEL_OK;

	do {
		int rc = remove_or_queue(&walk, &queue, first < 0 ? NULL : err);

		if (first == KEEL_OK)
			first = rc;
	} while (dir_walk_next(&walk));
	return first;
}
