/* writer.h - writes the entries of a tree to a descriptor, one by one, as an archive. */
#ifndef JOBS_EXPORT_WRITER_H
#define JOBS_EXPORT_WRITER_H

#include "jobs/export/type.h"
#include "tree/tree.h"

struct writer;

/* What a format can hold. Every one holds directories, files, symlinks, modes and owners. */
struct writer_traits {
	const char *name;
	bool holds_root; /* an entry "." */
	bool holds_special; /* devices and FIFOs */
	bool holds_links, holds_holes, holds_xattrs;
	bool holds_any_time; /* otherwise, unsigned 32-bit seconds */
	bool compresses;
	bool counts_names; /* it needs writer_count() */
};

const struct writer_traits *writer_traits_of(enum export_format format);

/* Called with each amount of file data that has been written. A failure ends the entry. */
typedef int writer_progress_fn(void *context, size_t bytes, struct keel_error *err);

/*
 * `fd` may be SINK_NOWHERE, and `progress` NULL. Call writer_free() on `*out` whatever the result.
 */
MUST_CHECK int writer_open(int fd, struct export_type type, writer_progress_fn *progress,
			   void *context, struct writer **out, struct keel_error *err);

/* If the format `counts_names`, pass every entry here before the first is added. */
MUST_CHECK int writer_count(struct writer *writer, const struct tree_entry *entry,
			    struct keel_error *err);

/*
 * Add `entry`, which the format must be able to hold, under `name`. No format holds a socket. A
 * regular file's data is read from `file` through `reader`; an empty file needs no reader. The
 * second and later names of an inode become hard links where they can, and otherwise copies.
 */
MUST_CHECK int writer_add(struct writer *writer, const char *name, const struct tree_entry *entry,
			  struct tree_reader *reader, struct tree_ref file, struct keel_error *err);

MUST_CHECK int writer_finish(struct writer *writer, struct keel_error *err);

/* The size of the archive so far. A compressor may be holding some of it back. */
uint64_t writer_output_bytes(const struct writer *writer);

/* Whether the last failure came from writing the archive, as opposed to reading the entry. */
bool writer_output_failed(const struct writer *writer);

/* An archive that was not finished gets no end, nor does its compressed stream. Accepts NULL. */
void writer_free(struct writer *writer);

#endif
