/*
 * tar.c - writes a pax archive through libarchive.
 *
 * A hash table of inodes turns each further name of a file into a hard link. The output goes
 * through a stdio buffer of our own, so that a header can be captured and corrected. Several
 * functions work around libarchive's handling of locales, surrogates, times before 1970 and the
 * names of sparse files.
 */
#include "jobs/export/tar.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/table.h"
#include "base/text.h"
#include "base/vec.h"
#include "base/xattrs.h"
#include "jobs/export/data_ranges.h"
#include "jobs/export/libarchive.h"
#include "jobs/export/pax.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"

enum { USTAR_NAME_BYTES = 100, OUTPUT_BYTES = 256 << 10 };

/*
 * The size of the zeros that are passed for a hole. They are never touched, so they take no memory,
 * and a huge hole needs few calls.
 */
#define ZERO_BYTES ((size_t)32 << 20)

struct range {
	uint64_t start, end;
};

/* The first name of an inode that has several. */
struct first_name {
	uint64_t device, inode;
	uint32_t kind; /* or a server could have a directory unpacked as a link to a symlink */
	const char *name;
};

struct tar {
	struct libarchive la;
	struct archive *archive;
	struct archive_entry *header;
	locale_t utf8;

	FILE *output;
	int output_errno;
	bool refuses_output; /* so that freeing the archive cannot write its end */
	struct buf *capture; /* unless NULL, what libarchive writes goes here */
	char output_buffer[OUTPUT_BYTES];

	tar_progress_fn *progress;
	void *context;

	struct arena arena;
	struct table first_names;
	uint64_t seed;
	VEC(struct range) ranges; /* of the current file's data */
	uint8_t *zeros; /* ZERO_BYTES, from the first hole on */
};

static int fail_output(struct tar *tar, int errnum, struct keel_error *err)
{
	tar->output_errno = errnum;
	return fail_errno(err, errnum, "cannot write the archive");
}

/* A write error is kept for check(), because libarchive leaks memory if this callback fails. */
static la_ssize_t take_output(struct archive *archive, void *context, const void *data,
			      size_t bytes)
{
	struct tar *tar = context;

	if (tar->refuses_output)
		return -1;
	if (tar->capture)
		buf_put(tar->capture, span_of(data, bytes));
	else if (!tar->output_errno && fwrite(data, 1, bytes, tar->output) < bytes)
		tar->output_errno = errno;
	return (la_ssize_t)bytes;
}

static int open_output(struct tar *tar, int fd, struct keel_error *err)
{
	CLEANUP(fd_drop) int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	tar->output = copy < 0 ? NULL : fdopen(copy, "w");
	if (!tar->output)
		return fail_output(tar, errno, err);
	fd_take(&copy);
	setvbuf(tar->output, tar->output_buffer, _IOFBF, sizeof(tar->output_buffer));
	return KEEL_OK;
}

/* A warning means only that a name is not UTF-8, and was marked as binary. */
static int check(struct tar *tar, la_ssize_t result, struct keel_error *err)
{
	if (tar->output_errno)
		return fail_output(tar, tar->output_errno, err);
	if (result >= ARCHIVE_WARN)
		return KEEL_OK;
	if (tar->la.errno_of(tar->archive) == ENOMEM)
		return FAIL_MEMORY(err);
	return FAIL(err, KEEL_ELIMIT, "cannot go in a tar archive: %s",
		    tar->la.error_string(tar->archive));
}

int tar_open(int fd, tar_progress_fn *progress, void *context, struct tar **out,
	     struct keel_error *err)
{
	struct tar *tar = *out = HEAP_NEW(HOST_HEAP, struct tar);

	if (!tar)
		return FAIL_MEMORY(err);
	tar->progress = progress;
	tar->context = context;
	tar->arena = arena_on(HOST_HEAP);
	tar->seed = host_runtime.random(&host_runtime);
	tar->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	TRY(libarchive_load(&tar->la, err));
	tar->archive = tar->la.write_new();
	tar->header = tar->la.entry_new();
	if (!tar->archive || !tar->header)
		return FAIL_MEMORY(err);

	TRY(check(tar, tar->la.set_format_pax(tar->archive), err));
	/* The form of xattrs that GNU tar and container runtimes read. */
	TRY(check(tar, tar->la.set_options(tar->archive, "xattrheader=SCHILY"), err));
	/* No buffer of its own, so that a header can be told from what came before it. */
	TRY(check(tar, tar->la.set_block(tar->archive, 0), err));
	TRY(open_output(tar, fd, err));
	return check(tar, tar->la.open(tar->archive, tar, NULL, take_output, NULL), err);
}

static bool is_same_inode(const void *item, const void *key)
{
	const struct first_name *first = item;
	const struct tree_entry *entry = key;

	return first->device == entry->device && first->inode == entry->stat.inode &&
	       first->kind == entry->stat.kind;
}

/* `*out` is NULL if this is the inode's first name. */
static int find_first_name(struct tar *tar, const char *name, const struct tree_entry *entry,
			   const char **out, struct keel_error *err)
{
	uint64_t hash = hash_u64(tar->seed, entry->stat.inode);
	struct first_name *first = table_find(&tar->first_names, hash, is_same_inode, entry);

	*out = first ? first->name : NULL;
	if (first || entry->stat.kind == KEEL_DIRECTORY || entry->stat.links < 2)
		return KEEL_OK;
	first = ARENA_NEW(&tar->arena, struct first_name);
	if (!first)
		return FAIL_MEMORY(err);
	*first = (struct first_name){ entry->device, entry->stat.inode, entry->stat.kind,
				      arena_copy(&tar->arena, span_str(name)) };
	return first->name && table_add(&tar->first_names, HOST_HEAP, hash, first)
		       ? KEEL_OK
		       : FAIL_MEMORY(err);
}

static int add_range(struct tar *tar, struct range range, struct keel_error *err)
{
	tar->la.add_range(tar->header, (int64_t)range.start, (int64_t)(range.end - range.start));
	return VEC_PUSH(HOST_HEAP, &tar->ranges, range) ? KEEL_OK : FAIL_MEMORY(err);
}

static int find_ranges(struct tar *tar, const struct tree_entry *entry, struct tree_reader *reader,
		       struct tree_ref file, struct keel_error *err)
{
	struct ranges ranges = ranges_of(entry, file.path, reader);
	const struct keel_stat *stat = &entry->stat;

	TRY(error_at(err, tree_check_sized(entry, err), file.path));
	for (;;) {
		TRY(ranges_next(&ranges, err));
		if (ranges.start == ranges.end)
			break;
		TRY(add_range(tar, (struct range){ ranges.start, ranges.end }, err));
		TRY(tar->progress ? tar->progress(tar->context, 0, err) : KEEL_OK);
	}
	/* libarchive writes the map of holes with the first data, so there has to be some. */
	return stat->size_bytes && !tar->ranges.count ? add_range(tar, (struct range){ 0, 1 }, err)
						      : KEEL_OK;
}

/*
 * libarchive would rewrite a pair of surrogates, which is how Java stores an emoji. It leaves
 * a header alone if any text in it is not UTF-8, and no reader finds a user of this name.
 */
static void keep_surrogates(struct tar *tar, const char *text)
{
	for (; (text = strchr(text, '\xed')); text++)
		if ((uint8_t)text[1] >= 0xa0)
			tar->la.set_uname(tar->header, "\xff");
}

static void describe(struct tar *tar, const char *name, const struct tree_entry *entry)
{
	static const mode_t types[] = {
		[KEEL_FILE] = AE_IFREG,	       [KEEL_DIRECTORY] = AE_IFDIR,
		[KEEL_SYMLINK] = AE_IFLNK,     [KEEL_FIFO] = AE_IFIFO,
		[KEEL_CHAR_DEVICE] = AE_IFCHR, [KEEL_BLOCK_DEVICE] = AE_IFBLK,
	};
	const struct keel_stat *stat = &entry->stat;
	struct archive_entry *header = tar->la.entry_clear(tar->header);
	char target[KEEL_TARGET_MAX + 1];
	struct keel_xattr xattr;

	tar->la.set_pathname(header, name);
	tar->la.set_mode(header, types[stat->kind] | stat->mode);
	tar->la.set_uid(header, stat->uid);
	tar->la.set_gid(header, stat->gid);
	/* Before 1970, libarchive would count the fraction backwards. */
	tar->la.set_mtime(header, stat->mtime.sec, stat->mtime.sec < 0 ? 0 : stat->mtime.nsec);
	tar->la.set_major(header, stat->dev_major);
	tar->la.set_minor(header, stat->dev_minor);
	tar->la.set_size(header, stat->kind == KEEL_FILE ? (int64_t)stat->size_bytes : 0);
	if (text_format(target, sizeof(target), "%.*s", SPAN_ARG(entry->target)))
		tar->la.set_symlink(header, target);
	keep_surrogates(tar, name);
	keep_surrogates(tar, target);
	for (struct span rest = entry->xattrs; xattrs_next(&rest, &xattr);)
		tar->la.add_xattr(header, xattr.name, xattr.value, xattr.value_bytes);
}

/* libarchive takes names to be in the thread's locale, and the archive must not depend on that. */
static int write_header(struct tar *tar, struct keel_error *err)
{
	locale_t callers = uselocale(tar->utf8);
	int result = tar->la.write_header(tar->archive, tar->header);

	uselocale(callers);
	return check(tar, result, err);
}

/* libarchive gives a sparse file only as much of its name as the ustar fields hold. */
static int write_long_sparse_header(struct tar *tar, const char *name, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf headers = buf_on(HOST_HEAP);
	CLEANUP(buf_free) struct buf amended = buf_on(HOST_HEAP);
	int rc;

	TRY(check(tar, tar->la.finish_entry(tar->archive), err));
	tar->capture = &headers;
	rc = write_header(tar, err);
	tar->capture = NULL;
	TRY(rc);
	if (!headers.failed)
		pax_add_record(buf_span(&headers), "GNU.sparse.name", name, &amended);
	if (headers.failed || amended.failed)
		return FAIL_MEMORY(err);
	return check(tar, take_output(tar->archive, tar, amended.ptr, amended.len), err);
}

static bool has_holes(const struct tar *tar, uint64_t size_bytes)
{
	const struct range *first = tar->ranges.at;

	return tar->ranges.count && first->end - first->start < size_bytes;
}

static int write_bytes(struct tar *tar, const void *data, size_t bytes, size_t counted,
		       struct keel_error *err)
{
	TRY(check(tar, tar->la.write_data(tar->archive, data, bytes), err));
	return tar->progress ? tar->progress(tar->context, counted, err) : KEEL_OK;
}

/* libarchive must also be given zeros for the hole before each range, and discards them. */
static int write_data(struct tar *tar, struct tree_reader *reader, struct tree_ref file,
		      struct keel_error *err)
{
	struct tree_piece piece = { .file = file };

	for (size_t i = 0; i < tar->ranges.count; i++) {
		const struct range *range = &tar->ranges.at[i];

		if (piece.offset < range->start && !tar->zeros)
			tar->zeros = calloc(1, ZERO_BYTES);
		if (piece.offset < range->start && !tar->zeros)
			return FAIL_MEMORY(err);
		for (; piece.offset < range->start; piece.offset += piece.bytes) {
			piece.bytes = MIN(range->start - piece.offset, ZERO_BYTES);
			TRY(write_bytes(tar, tar->zeros, piece.bytes, 0, err));
		}
		for (; piece.offset < range->end; piece.offset += piece.bytes) {
			piece.bytes = MIN(range->end - piece.offset, TREE_BATCH_BYTES);
			TRY(reader->ops->read(reader, &piece, 1, err));
			TRY(write_bytes(tar, piece.data, piece.bytes, piece.bytes, err));
		}
	}
	return KEEL_OK;
}

int tar_add(struct tar *tar, const char *name, const struct tree_entry *entry,
	    struct tree_reader *reader, struct tree_ref file, struct keel_error *err)
{
	const char *first_name;

	ASSERT(entry->stat.kind != KEEL_SOCKET);
	tar->ranges.count = 0;
	describe(tar, name, entry);
	TRY(find_first_name(tar, name, entry, &first_name, err));
	if (first_name) {
		tar->la.set_hardlink(tar->header, first_name);
		keep_surrogates(tar, first_name);
		tar->la.set_size(tar->header, 0);
	} else if (entry->stat.kind == KEEL_FILE) {
		TRY(find_ranges(tar, entry, reader, file, err));
	}
	if (has_holes(tar, entry->stat.size_bytes) && strlen(name) >= USTAR_NAME_BYTES)
		TRY(write_long_sparse_header(tar, name, err));
	else
		TRY(write_header(tar, err));
	return write_data(tar, reader, file, err);
}

int tar_finish(struct tar *tar, struct keel_error *err)
{
	TRY(check(tar, tar->la.close(tar->archive), err));
	return fflush(tar->output) == EOF ? fail_output(tar, errno, err) : KEEL_OK;
}

bool tar_output_failed(const struct tar *tar)
{
	return tar->output_errno;
}

void tar_free(struct tar *tar)
{
	if (!tar)
		return;
	tar->refuses_output = true;
	if (tar->archive)
		tar->la.write_free(tar->archive);
	if (tar->output) {
		__fpurge(tar->output); /* after a failure, nobody waits for a stalled pipe */
		fclose(tar->output);
	}
	if (tar->header)
		tar->la.entry_free(tar->header);
	if (tar->utf8)
		freelocale(tar->utf8);
	free(tar->zeros);
	VEC_FREE(HOST_HEAP, &tar->ranges);
	table_free(&tar->first_names, HOST_HEAP);
	arena_free(&tar->arena);
	heap_free(HOST_HEAP, tar);
}
