/* format.h - what writer.c shares with the code for each format: tar.c, cpio.c and zip.c. */
#ifndef JOBS_EXPORT_FORMAT_H
#define JOBS_EXPORT_FORMAT_H

#include <locale.h>

#include "base/buf.h"
#include "base/vec.h"
#include "jobs/export/libarchive.h"
#include "jobs/export/links.h"
#include "jobs/export/sink.h"
#include "jobs/export/writer.h"

struct range {
	uint64_t start, end;
};

/* The arguments of writer_add(). */
struct member {
	const char *name;
	const struct tree_entry *entry;
	struct tree_reader *reader;
	struct tree_ref file;
};

struct format {
	struct writer_traits traits;
	/* Choose the format in the new archive. */
	int (*start)(struct writer *writer, struct keel_error *err);
	/* Only for `counts_names`. */
	int (*count)(struct writer *writer, const struct tree_entry *entry, struct keel_error *err);
	/* The writer's `header` already has what all formats share. */
	int (*add)(struct writer *writer, const struct member *member, struct keel_error *err);
	/* If not NULL, the archive's end is `held`, and this is called whenever that has grown. */
	void (*pass_end)(struct writer *writer);
};

extern const struct format format_tar, format_cpio, format_zip;

enum writer_route {
	ROUTE_SINK,
	ROUTE_HOLD, /* to `held` */
	ROUTE_END, /* to `held`, and on through the format's pass_end() */
	ROUTE_NOWHERE, /* the archive is being abandoned */
};

struct writer {
	const struct format *format;
	struct libarchive la;
	struct archive *archive;
	struct archive_entry *header;
	locale_t utf8;

	enum writer_route route; /* of what libarchive writes */
	struct buf held;
	struct sink sink;

	writer_progress_fn *progress;
	void *context;

	struct links links;
	uint32_t last_inode; /* the last number that was given out */
	VEC(struct range) ranges; /* of the current file's data */
	uint8_t *zeros; /* from the first hole on */
};

/* Turn a result of libarchive's, or an earlier failure of the output, into a status. */
MUST_CHECK int writer_check(struct writer *writer, la_ssize_t result, struct keel_error *err);

/* Fill `ranges`, which is empty, for a regular file. */
MUST_CHECK int writer_find_ranges(struct writer *writer, const struct member *member,
				  struct keel_error *err);

MUST_CHECK int writer_put_header(struct writer *writer, struct keel_error *err);

/* Format the header into `held`, for the caller to correct and pass to the sink. */
MUST_CHECK int writer_hold_header(struct writer *writer, struct keel_error *err);

/* Give libarchive the data in `ranges`, and zeros for the holes up to the offset `end`. */
MUST_CHECK int writer_put_data(struct writer *writer, const struct member *member, uint64_t end,
			       struct keel_error *err);

#endif
