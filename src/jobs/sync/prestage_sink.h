/* prestage_sink.h - the sink of a struct prestage, and what it needs of prestage.c. */
#ifndef JOBS_SYNC_PRESTAGE_SINK_H
#define JOBS_SYNC_PRESTAGE_SINK_H

#include "jobs/sync/prestage.h"

/* `free_bytes` is the space that the destination has to begin with. */
struct unpack_sink prestage_sink(uint64_t free_bytes);

/* The destination's file at a member's path, if that could be equal to the member. */
struct old_file {
	const char *path;
	uint64_t stamp;
	struct keel_reader *reader; /* NULL if there is no such file */
};

static inline void old_file_close(struct old_file *old)
{
	keel_reader_close(old->reader);
}

/* On the caller's thread: the record for a node. It never moves. */
MUST_CHECK int prestage_add(struct prestage *prestage, fs_node node, struct prestaged **out,
			    struct keel_error *err);

/* NULL if the node has no record, or no data here. */
struct prestaged *prestage_find_node(const struct prestage *prestage, fs_node node);

/* PRESTAGE-2. A hash of the inode number, the size and the times. */
uint64_t prestage_stamp(const struct prestage *prestage, const struct keel_stat *stat);

MUST_CHECK int prestage_need_buffers(struct prestage_worker *worker, struct keel_error *err);

/*
 * As the worker `index`, write an incoming file. Its first `old_bytes` are those of `old`. The
 * current piece of `rest`, unless that is NULL, and its further pieces come after them.
 */
MUST_CHECK int prestage_write(struct prestage *prestage, size_t index,
			      const struct incoming_put *put, const struct old_file *old,
			      uint64_t old_bytes, struct pieces *rest, uint64_t size_bytes,
			      struct keel_error *err);

#endif
