/* fixture.h - builds tar and cpio archives in memory, and reads them into a line for each member.
 */
#ifndef TESTS_UNIT_ARCHIVE_TAR_FIXTURE_H
#define TESTS_UNIT_ARCHIVE_TAR_FIXTURE_H

#include "archive/tar/tar.h"
#include "base/buf.h"
#include "linux/sys/runtime.h"
#include "support/unit.h"
#include "unit/archive/memory_input.h"

#define BUF(name) CLEANUP(buf_free) struct buf name = buf_on(HOST_HEAP)

/* A string literal, with any NULs inside it. */
#define BYTES(literal) span_of(literal, sizeof(literal) - 1)

extern const char *const codec_names[5];

void put_zeros(struct buf *out, size_t bytes);
void put_compressed(struct buf *out, const char *codec, struct span bytes);

/* A ustar header with mode 640, owner ann (7), group staff (8) and time 9. */
void put_tar_header(struct buf *out, char type, const char *name, uint64_t size);
/* Overwrite part of the last header, and correct its checksum. */
void patch_tar_header(struct buf *out, size_t at, struct span bytes);
void put_padded(struct buf *out, struct span data);
void put_tar(struct buf *out, char type, const char *name, struct span data);
/* A pax header from records "key=value", with a '|' between them. */
void put_pax(struct buf *out, char type, const char *records);

struct newc {
	const char *name, *data;
	uint32_t inode, links;
	uint32_t mode; /* 0 for a regular file */
	uint32_t sum; /* if not 0, the format is crc */
};

void put_newc(struct buf *out, struct newc member);
void put_trailer(struct buf *out);

/* A whole archive with one symlink `count` times, written by libarchive in `format`. */
void put_symlinks(struct buf *out, const char *format, size_t count, const char *name,
		  const char *target);

struct reading {
	struct stream_archive archive;
	struct keel_error err;
	bool leaves_data; /* the sink reads none */
	size_t member_count;
	struct member last; /* without what it points to */
	/* Such as "d(directory) f=data{user.a=1} l->target h=>f sparse@2+1/5=x". It may be cut. */
	char lines[1024];
	struct member_sink sink;
};

int read_stream(struct reading *reading, struct stream *input);

/*
 * Read `bytes` as a file, and as pipes of several widths, which must all agree. Of `*reading`, only
 * `archive` need be set.
 */
int read_bytes(struct reading *reading, struct span bytes);

/* `start`, and then `unit` for ever. */
int read_endless(struct reading *reading, struct span start, struct span unit);

void expect_members(struct span bytes, const char *lines);
void expect_failure(struct span bytes, int status, const char *words);

#endif
