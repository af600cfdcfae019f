/*
 * unpack.h - threads that take the files which keel-archive hands over, while it decompresses the
 * next ones.
 *
 * The caller's thread checks each batch of files, and gives every file a route: to the job's sink,
 * to the spool, or nowhere. A worker then takes a whole batch of small files, or all the batches of
 * one large file in order. A second worker joins in only while batches are piling up, so as not to
 * take the helper's core.
 */
#ifndef LINUX_IMAGE_UNPACK_H
#define LINUX_IMAGE_UNPACK_H

#include <stdatomic.h>

#include "linux/image/archive_protocol.h"
#include "linux/image/spool.h"
#include "linux/sys/thread.h"

#define UNPACK_MAX_WORKERS 4

enum unpack_route { ROUTE_NOWHERE, ROUTE_SPOOL, ROUTE_SINK };

struct unpacked_file {
	struct archive_file file; /* its `path` has a NUL after it */
	enum unpack_route route;
	uint64_t spool_offset;
	const uint8_t *data; /* of a small file */
	void *record; /* the sink's, under ROUTE_SINK */
};

/* A range of a large file that is no hole. */
struct unpacked_piece {
	uint64_t offset;
	struct span data;
};

struct unpack_batch {
	enum { BATCH_FREE, BATCH_FILLING, BATCH_QUEUED, BATCH_TAKEN } state;
	enum archive_event event;
	uint64_t serial; /* the batches of a large file have consecutive ones */
	size_t count;
	struct unpacked_file files[ARCHIVE_SLOT_ITEMS]; /* of a large file, only the first */
	struct unpacked_piece pieces[ARCHIVE_SLOT_ITEMS];
	struct buf paths;
};

struct unpack_worker {
	struct unpack *unpack;
	size_t index; /* below UNPACK_MAX_WORKERS, for a sink that has state for each worker */
	pthread_t thread;
	struct core_avoidance avoidance; /* only the first worker keeps off the helper's core */
	struct unpack_batch *batch;
	size_t next_piece;
	/* Of the large file. */
	uint64_t left_bytes;
	struct buf large_path;
};

/* What takes files in place of the spool, on the workers. Its errors are passed on as they are. */
struct unpack_sink {
	/* On the caller's thread: take the file by setting its `record`, or leave that NULL. */
	int (*offer)(struct unpack_sink *sink, struct unpacked_file *file, struct keel_error *err);
	int (*take_small)(struct unpack_sink *sink, struct unpack_worker *worker,
			  const struct unpacked_file *const *files, size_t count,
			  struct keel_error *err);
	/* It must call unpack_next_piece() until the end, unless it fails. */
	int (*take_large)(struct unpack_sink *sink, struct unpack_worker *worker,
			  const struct unpacked_file *file, struct keel_error *err);
	/*
	 * On the caller's thread, while the workers are idle: these files, which the sink took,
	 * have left the tree. It is called once they have more than `most_replaced_bytes`.
	 */
	int (*discard)(struct unpack_sink *sink, const fs_node *nodes, size_t count,
		       struct keel_error *err);
	uint64_t most_replaced_bytes;
};

/* The next piece, by ascending offset, which lasts until the next call. It is empty at the end. */
MUST_CHECK int unpack_next_piece(struct unpack_worker *worker, struct unpacked_piece *out,
				 struct keel_error *err);

struct unpack {
	const struct spool *spool;
	struct unpack_sink *sink; /* the caller sets this before it routes a file there */
	size_t most_workers, worker_count;
	struct unpack_worker workers[UNPACK_MAX_WORKERS];
	_Atomic uint32_t helper_core; /* the caller may set this; see ARCHIVE_CORE_SHIFT */

	pthread_mutex_t lock; /* guards the fields below, and the batches' states */
	pthread_cond_t queued, freed;
	struct unpack_batch *batches[ARCHIVE_OUTPUT_SLOTS]; /* each allocated at its first use */
	uint64_t next_serial;
	size_t queued_count;
	bool is_draining; /* no more batches are coming for now, so all workers should help */
	struct keel_error failure; /* if its `code` is set, the workers stop */
};

/* `jobs` limits the workers, and 0 gives one for each core. */
void unpack_init(struct unpack *unpack, const struct spool *spool, uint32_t jobs);
/* Stop the workers, whatever is still queued. */
void unpack_free(struct unpack *unpack);

/*
 * The calls below are for the caller's thread, and fail if a worker has. The two that wait do so
 * only briefly, so that the caller can report progress and be canceled.
 */

/* Claim the free slot with the lowest number, and its batch. `*out` is NULL if none is free yet. */
MUST_CHECK int unpack_claim(struct unpack *unpack, uint32_t *slot, struct unpack_batch **out,
			    struct keel_error *err);

/* Queue a batch that was claimed and has been filled in. */
MUST_CHECK int unpack_queue(struct unpack *unpack, struct unpack_batch *batch,
			    struct keel_error *err);

/* Find whether the workers have finished all that was queued. */
MUST_CHECK int unpack_drain(struct unpack *unpack, bool *is_done, struct keel_error *err);

#endif
