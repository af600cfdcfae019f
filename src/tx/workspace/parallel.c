/* parallel.c - gathers tasks into rounds of up to 256, and runs each round with parallel_for(). */
#include "tx/workspace/parallel.h"

enum {
	ROUND_TASKS = 256,
	SLOTS_PER_DIR = 2, /* one for it, and one for the ancestor from which it is opened */
};

struct parallel {
	struct tx_root *root;
	const struct parallel_ops *ops;
	void *context;
	size_t next, end;

	/* The round. */
	struct parallel_task *tasks;
	size_t count, room;
	size_t slots; /* an upper bound on the dircache slots that it uses */
};

static int set_error_path(const struct parallel *parallel, const struct parallel_task *task, int rc,
			  struct keel_error *err)
{
	if (rc < 0 && parallel->ops->set_error_path && (!err || !err->path[0]))
		parallel->ops->set_error_path(parallel->context, task->index, err);
	return rc;
}

static int open_targets(struct parallel *parallel, struct parallel_task *task,
			struct keel_error *err)
{
	for (size_t i = 0; i < TASK_DENTRIES && task->targets[i].dir; i++) {
		struct dir_dentry target = task->targets[i];

		TRY(dir_store_dentry(parallel->root, target.dir, target.name, &task->dentries[i],
				     err));
		if (!parallel->count || target.dir != task[-1].targets[i].dir)
			parallel->slots += SLOTS_PER_DIR;
	}
	return KEEL_OK;
}

/* PARALLEL-2. */
static bool round_is_full(const struct parallel *parallel)
{
	return parallel->count == parallel->room ||
	       parallel->slots + (size_t)TASK_DENTRIES * SLOTS_PER_DIR >
		       parallel->root->dirs.slot_count;
}

static int round_fill(struct parallel *parallel, struct keel_error *err)
{
	for (parallel->count = parallel->slots = 0;
	     parallel->next < parallel->end && !round_is_full(parallel);) {
		struct parallel_task *task = &parallel->tasks[parallel->count];
		int rc;

		*task = (struct parallel_task){ .index = parallel->next++ };
		parallel->ops->locate(parallel->context, task);
		if (!task->targets[0].dir)
			continue;
		if (parallel->ops->cancelable)
			TRY(tx_root_check_canceled(parallel->root, err));
		rc = open_targets(parallel, task, err);
		if (rc < 0 && parallel->ops->should_skip &&
		    parallel->ops->should_skip(parallel->context, task->index, rc)) {
			parallel->slots += (size_t)TASK_DENTRIES * SLOTS_PER_DIR;
			continue;
		}
		TRY(set_error_path(parallel, task, absence_is_conflict(rc, err), err));
		parallel->count++;
	}
	return KEEL_OK;
}

static int work(void *context, size_t index, struct keel_error *err)
{
	struct parallel *parallel = context;

	return parallel->ops->work(parallel->context, &parallel->tasks[index], err);
}

static int round_run(struct parallel *parallel, struct keel_error *err)
{
	const struct parallel_task *tasks = parallel->tasks;
	size_t done = 0;
	int rc = parallel->count == 1 ? work(parallel, 0, err)
				      : STORE(parallel->root, parallel_for, parallel->count, work,
					      parallel, &done, err);

	TRY(set_error_path(parallel, &tasks[done], rc, err));
	for (size_t i = 0; parallel->ops->finish && i < parallel->count; i++)
		TRY(set_error_path(parallel, &tasks[i],
				   parallel->ops->finish(parallel->context, &tasks[i], err), err));
	return KEEL_OK;
}

static int run_rounds(struct parallel *parallel, struct keel_error *err)
{
	while (parallel->next < parallel->end) {
		TRY(round_fill(parallel, err));
		if (parallel->count)
			TRY(round_run(parallel, err));
	}
	return KEEL_OK;
}

int parallel_run(struct tx_root *root, const struct parallel_ops *ops, void *context, size_t first,
		 size_t end, struct keel_error *err)
{
	size_t room = root->store->ops->parallel_for ? MIN(end - first, ROUND_TASKS) : 1;
	struct parallel_task one,
		*many = room > 1 ? heap_array(root->heap, room, sizeof(one)) : NULL;
	struct parallel parallel = {
		root, ops, context, first, end, .tasks = many ? many : &one, .room = many ? room : 1
	};
	int rc = run_rounds(&parallel, err);

	heap_free(root->heap, many);
	return rc;
}
