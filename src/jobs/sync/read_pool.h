/*
 * read_pool.h - threads that read the source, each through a reader of its own.
 *
 * A shift's items are sorted by their order in the source, and cut into tasks: a whole
 * small entry, or a segment of a large file. Each worker owns a contiguous range of tasks
 * and takes from its front. One that runs out takes over the back half of the longest
 * range. So workers seldom meet in a file, a directory or a compressed block.
 */
#ifndef JOBS_SYNC_READ_POOL_H
#define JOBS_SYNC_READ_POOL_H

#include "jobs/sync/internal.h"
#include "linux/sys/thread.h"

/* The most that a worker reads at once: a multiple of any block, and kind to a core's cache. */
#define CHUNK_BYTES ((size_t)1 << 20)
#define RUN_ITEMS 256

/* What the segments of one file share. */
struct stream {
	pthread_mutex_t lock;
	struct keel_writer *writer; /* abandoned by the crew if a failure leaves it open */
	size_t segments_left;
	atomic_uint_least64_t copied_bytes;
};

struct segment {
	struct item *item;
	struct tree_ref file;
	const char *path; /* in the transaction */
	uint64_t start, end;
	struct stream *stream;
};

/* Small entries, each with all of its data. */
struct run_of_items {
	size_t count;
	struct item *items[RUN_ITEMS];
	struct keel_put puts[RUN_ITEMS];
};

struct worker {
	struct sync *sync;
	struct tree_reader *reader; /* opened at its first use, and kept between shifts */
	uint8_t *scratch; /* CHUNK_BYTES, for a shift to allocate if it wants */
	uint64_t excess_bytes; /* copied beyond what the files said that they hold */

	struct shift *shift;
	pthread_t thread;
	size_t next, end; /* its range of tasks */
};

/* The last two run on workers, and name paths in full. */
struct shift_ops {
	enum keel_phase phase;
	bool (*wants)(const struct item *item);
	int (*run)(struct worker *worker, const struct run_of_items *run, struct keel_error *err);
	int (*segment)(struct worker *worker, const struct segment *segment,
		       struct keel_error *err);
};

/* Do one shift. Meanwhile the caller's thread reports progress, and polls for cancellation. */
MUST_CHECK int crew_work(struct sync *sync, const struct shift_ops *ops, struct keel_error *err);

/* Close the readers, and with them an image's replicas. */
void crew_dismiss(struct sync *sync);

/*
 * The next range of a segment at or after `offset` that is no hole in the source.
 * `*start == *end == segment->end` if there is none.
 */
MUST_CHECK int worker_next_data(struct worker *worker, const struct segment *segment,
				uint64_t offset, uint64_t *start, uint64_t *end,
				struct keel_error *err);

/* Read from `start` towards `end`, as far as one chunk goes. KEEL_ECANCELED if the shift is off. */
MUST_CHECK int worker_read(struct worker *worker, const struct segment *segment, uint64_t start,
			   uint64_t end, struct span *out, struct keel_error *err);

#endif
