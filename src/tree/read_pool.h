/*
 * read_pool.h - threads that read many files of one tree, each through a tree_reader of its own.
 *
 * The caller adds files to a pass and runs it. The pass sorts them by their `order` in the tree
 * and cuts them into tasks: a whole small file, or a segment of a large or sparse one. Each
 * worker owns a contiguous range of tasks and takes from its front. One that runs out steals the
 * back half of the longest range. So workers seldom meet in a file, a directory or a compressed
 * block. Readers stay open from one pass to the next, because in an image each is a process.
 *
 * In a tree with FS_TRAIT_SEQUENTIAL, a large file is a single segment. read_ordered.h has a second
 * way to run a pass, which keeps the order in which the files were added.
 */
#ifndef TREE_READ_POOL_H
#define TREE_READ_POOL_H

#include <stdatomic.h>

#include "base/arena.h"
#include "base/vec.h"
#include "linux/sys/thread.h"
#include "tree/tree.h"

/* The most that a worker reads at once: a multiple of any block size, and fits a core's cache. */
#define READ_CHUNK_BYTES ((size_t)1 << 20)
#define READ_BATCH_FILES 256
#define READ_MAX_WORKERS 64

/* The caller embeds this in its own record. An entry without contents may be given as size 0. */
struct read_file {
	uint64_t node, order; /* from its tree_entry */
	uint64_t size_bytes;
};

struct read_pool;
struct read_worker;

typedef int read_work_fn(struct read_worker *worker, struct keel_error *err);

struct read_pool_ops {
	/* From any thread: the file's path from the tree's root. */
	int (*path)(const struct read_file *file, struct arena *arena, const char **out,
		    struct keel_error *err);
	/* From any thread: complete an error's path, which is from the root. Returns `rc`. */
	int (*error_path)(struct read_pool *pool, int rc, struct keel_error *err);
	/* On the caller's thread, several times a second. A failure stops the pass. */
	int (*progress)(struct read_pool *pool, uint32_t phase, uint64_t done_bytes,
			uint64_t total_bytes, struct keel_error *err);
};

/* The caller sets the first three fields, and zeroes the rest. */
struct read_pool {
	const struct read_pool_ops *ops;
	struct tree *tree;
	uint32_t jobs; /* 0 for one worker per core, up to eight */

	struct read_worker *workers;
	size_t worker_count;
};

struct read_worker {
	size_t index; /* below READ_MAX_WORKERS, for a pass that has state for each worker */
	void *context; /* of the pass */
	struct arena arena; /* emptied after each batch or segment */

	struct read_pass *pass;
	struct tree_reader *reader; /* opened at its first use */
	pthread_t thread;
	size_t next, end; /* its range of tasks */
};

/* Small files, each with all of its data. */
struct read_batch {
	size_t count;
	struct read_file *files[READ_BATCH_FILES];
	const uint8_t *data[READ_BATCH_FILES]; /* NULL for an empty one */
};

/* What the segments of one file share. The last four fields are for the pass's callbacks. */
struct segmented_file {
	struct read_file *file;
	bool is_sparse;

	pthread_mutex_t lock;
	void *output; /* given to `abandon` if it is still set when the pass is freed */
	size_t segments_left; /* starts as the number of segments */
	atomic_uint_least64_t seen_bytes;
};

/* A range of a file, which the callback reads with read_segment_chunk(). */
struct read_segment {
	struct segmented_file *whole;
	struct tree_ref ref;
	uint64_t start, end;
};

/* The first two run on the workers. Their errors are passed on as they are. */
struct read_pass_ops {
	uint32_t phase; /* for the pool's progress() */
	int (*batch)(struct read_worker *worker, const struct read_batch *batch,
		     struct keel_error *err);
	int (*segment)(struct read_worker *worker, const struct read_segment *segment,
		       struct keel_error *err);
	void (*abandon)(void *output); /* may be NULL if no `output` is ever set */
	bool is_ordered; /* it is for read_pass_run_ordered(), which calls none of the three */
};

struct read_pass {
	struct read_pool *pool;
	const struct read_pass_ops *ops;
	void *context;
	struct arena arena;
	VEC(struct read_task) tasks;
	uint64_t total_bytes;
	uint64_t later_bytes; /* the part of that total which is left for another pass */
	atomic_uint_least64_t done_bytes;
	atomic_bool stopped;
	read_work_fn *work; /* what each worker does */
	void *schedule; /* the state that those calls share, if they need any */

	int rc; /* why it stopped */
	struct keel_error err;
	pthread_mutex_t lock; /* guards the workers' ranges */
};

/* Close the readers, and with them an image's replicas. The pool can be used again. */
void read_pool_close(struct read_pool *pool);

void read_pass_init(struct read_pass *pass, struct read_pool *pool, const struct read_pass_ops *ops,
		    void *context);
void read_pass_free(struct read_pass *pass);

/*
 * Add a file to the pass. `data_bytes` is its size without its holes, and `depth` is the number of
 * components in its path.
 */
MUST_CHECK int read_pass_add(struct read_pass *pass, struct read_file *file, bool is_sparse,
			     uint64_t data_bytes, uint32_t depth, struct keel_error *err);

/* Do every task, or stop at the first failure. The caller's thread only reports progress. */
MUST_CHECK int read_pass_run(struct read_pass *pass, struct keel_error *err);

/*
 * Find the next range of data in a segment, at or after `offset`. If there is none, `*start == *end
 * == segment->end`.
 */
MUST_CHECK int read_segment_next_data(struct read_worker *worker,
				      const struct read_segment *segment, uint64_t offset,
				      uint64_t *start, uint64_t *end, struct keel_error *err);

/* Read from `start` towards `end`, at most one chunk. KEEL_ECANCELED if the pass has stopped. */
MUST_CHECK int read_segment_chunk(struct read_worker *worker, const struct read_segment *segment,
				  uint64_t start, uint64_t end, struct span *out,
				  struct keel_error *err);

#endif
