/* read_task.h - the tasks of a read pass, and the steps that both ways of running one share. */
#ifndef TREE_READ_TASK_H
#define TREE_READ_TASK_H

#include "tree/read_pool.h"

#define READ_MAX_DEPTH 0x7fff

struct read_task {
	union {
		struct read_file *small;
		struct segmented_file *whole;
	};
	uint32_t serial; /* counts the tasks as they are added */
	uint16_t segment; /* counted from 1; 0 for a small file */
	uint16_t depth : 15;
	uint16_t is_spooled : 1; /* see read_scattered.h */
};

/* By ascending `order` in the tree, and then by `serial`. */
void read_tasks_sort(struct read_task *tasks, size_t count);

/* How many of the first `count` tasks go together: a batch of small files, or one segment. */
size_t read_tasks_batch_length(const struct read_task *tasks, size_t count);

/* Read a batch. Its data lasts until the worker reads again. */
MUST_CHECK int read_tasks_load(struct read_worker *worker, const struct read_task *tasks,
			       size_t count, struct read_batch *out, struct keel_error *err);

MUST_CHECK int read_task_segment(struct read_worker *worker, const struct read_task *task,
				 struct read_segment *out, struct keel_error *err);

/* Call `work` on each of the pool's threads, and report progress until all have returned. */
MUST_CHECK int read_pass_run_workers(struct read_pass *pass, read_work_fn *work,
				     struct keel_error *err);

#endif
