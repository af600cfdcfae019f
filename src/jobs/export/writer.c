/*
 * writer.c - the part of writing an archive through libarchive that is the same in every format.
 *
 * libarchive has no buffer or filter here. Its output comes straight to take_output(), so that a
 * format can hold a header back and correct it.
 */
#include <errno.h>
#include <stdlib.h>

#include "base/text.h"
#include "jobs/export/data_ranges.h"
#include "jobs/export/format.h"
#include "linux/sys/runtime.h"

/*
 * The size of the zeros that are passed for a hole. They are never written to, so they take no
 * memory, and a huge hole in a tar needs few calls.
 */
#define ZERO_BYTES ((size_t)32 << 20)

static const struct format *const formats[] = {
	[EXPORT_TAR] = &format_tar,
	[EXPORT_CPIO] = &format_cpio,
	[EXPORT_ZIP] = &format_zip,
};

const struct writer_traits *writer_traits_of(enum export_format format)
{
	return &formats[format]->traits;
}

/*
 * An error is kept for writer_check(), because libarchive leaks memory if this callback fails. It
 * fails only to keep an abandoned entry from being padded to its full size. A format that
 * compresses does not pad, and would leak its compressor.
 */
static la_ssize_t take_output(struct archive *archive, void *context, const void *data,
			      size_t bytes)
{
	struct writer *writer = context;

	if (writer->route == ROUTE_NOWHERE)
		return writer->format->traits.compresses ? (la_ssize_t)bytes : -1;
	if (writer->route == ROUTE_SINK)
		sink_write(&writer->sink, span_of(data, bytes));
	else
		buf_put(&writer->held, span_of(data, bytes));
	if (writer->route == ROUTE_END)
		writer->format->pass_end(writer);
	return (la_ssize_t)bytes;
}

/* A warning means only that a name is not UTF-8, and was marked as binary. */
int writer_check(struct writer *writer, la_ssize_t result, struct keel_error *err)
{
	TRY(error_repeat(&writer->sink.failure, err));
	if (writer->held.failed)
		return FAIL_MEMORY(err);
	if (result >= ARCHIVE_WARN)
		return KEEL_OK;
	if (writer->la.errno_of(writer->archive) == ENOMEM)
		return FAIL_MEMORY(err);
	return FAIL(err, KEEL_ELIMIT, "cannot go in a %s archive: %s", writer->format->traits.name,
		    writer->la.error_string(writer->archive));
}

int writer_open(int fd, struct export_type type, writer_progress_fn *progress, void *context,
		struct writer **out, struct keel_error *err)
{
	struct writer *writer = *out = HEAP_NEW(HOST_HEAP, struct writer);

	if (!writer)
		return FAIL_MEMORY(err);
	writer->format = formats[type.format];
	writer->progress = progress;
	writer->context = context;
	writer->held = buf_on(HOST_HEAP);
	writer->links = links_new();
	writer->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	TRY(libarchive_load(&writer->la, err));
	writer->archive = writer->la.write_new();
	writer->header = writer->la.entry_new();
	if (!writer->archive || !writer->header)
		return FAIL_MEMORY(err);

	TRY(writer->format->start(writer, err));
	TRY(writer_check(writer, writer->la.set_block(writer->archive, 0), err));
	TRY(sink_open(&writer->sink, fd, type.codec, err));
	return writer_check(writer,
			    writer->la.open(writer->archive, writer, NULL, take_output, NULL), err);
}

static int report_progress(struct writer *writer, size_t bytes, struct keel_error *err)
{
	return writer->progress ? writer->progress(writer->context, bytes, err) : KEEL_OK;
}

int writer_find_ranges(struct writer *writer, const struct member *member, struct keel_error *err)
{
	struct ranges ranges = ranges_of(member->entry, member->file.path, member->reader);

	TRY(error_at(err, tree_check_sized(member->entry, err), member->file.path));
	for (;;) {
		TRY(ranges_next(&ranges, err));
		if (ranges.start == ranges.end)
			return KEEL_OK;
		if (!VEC_PUSH(HOST_HEAP, &writer->ranges,
			      (struct range){ ranges.start, ranges.end }))
			return FAIL_MEMORY(err);
		TRY(report_progress(writer, 0, err));
	}
}

/* libarchive takes names to be in the thread's locale, and the archive must not depend on that. */
int writer_put_header(struct writer *writer, struct keel_error *err)
{
	locale_t callers = uselocale(writer->utf8);
	int result = writer->la.write_header(writer->archive, writer->header);

	uselocale(callers);
	return writer_check(writer, result, err);
}

int writer_hold_header(struct writer *writer, struct keel_error *err)
{
	int rc;

	TRY(writer_check(writer, writer->la.finish_entry(writer->archive), err));
	buf_reset(&writer->held);
	writer->route = ROUTE_HOLD;
	rc = writer_put_header(writer, err);
	writer->route = ROUTE_SINK;
	return rc;
}

static int put_bytes(struct writer *writer, const void *data, size_t bytes, size_t counted,
		     struct keel_error *err)
{
	TRY(writer_check(writer, writer->la.write_data(writer->archive, data, bytes), err));
	return report_progress(writer, counted, err);
}

/* Zeros that are really written come in smaller pieces, so that the job can be canceled. */
static int put_zeros(struct writer *writer, uint64_t bytes, struct keel_error *err)
{
	size_t most = writer->format->traits.holds_holes ? ZERO_BYTES : TREE_BATCH_BYTES;

	if (bytes && !writer->zeros)
		writer->zeros = calloc(1, most);
	if (bytes && !writer->zeros)
		return FAIL_MEMORY(err);
	for (; bytes; bytes -= MIN(bytes, most))
		TRY(put_bytes(writer, writer->zeros, MIN(bytes, most), 0, err));
	return KEEL_OK;
}

int writer_put_data(struct writer *writer, const struct member *member, uint64_t end,
		    struct keel_error *err)
{
	struct tree_piece piece = { .file = member->file };

	for (size_t i = 0; i < writer->ranges.count; i++) {
		const struct range *range = &writer->ranges.at[i];

		TRY(put_zeros(writer, range->start - MIN(piece.offset, range->start), err));
		for (piece.offset = MAX(piece.offset, range->start); piece.offset < range->end;
		     piece.offset += piece.bytes) {
			piece.bytes = MIN(range->end - piece.offset, TREE_BATCH_BYTES);
			TRY(member->reader->ops->read(member->reader, &piece, 1, err));
			TRY(put_bytes(writer, piece.data, piece.bytes, piece.bytes, err));
		}
	}
	return put_zeros(writer, end - MIN(piece.offset, end), err);
}

static void describe(struct writer *writer, const char *name, const struct tree_entry *entry)
{
	static const mode_t types[] = {
		[KEEL_FILE] = AE_IFREG,	       [KEEL_DIRECTORY] = AE_IFDIR,
		[KEEL_SYMLINK] = AE_IFLNK,     [KEEL_FIFO] = AE_IFIFO,
		[KEEL_CHAR_DEVICE] = AE_IFCHR, [KEEL_BLOCK_DEVICE] = AE_IFBLK,
	};
	const struct libarchive *la = &writer->la;
	const struct keel_stat *stat = &entry->stat;
	struct archive_entry *header = la->entry_clear(writer->header);
	char target[KEEL_TARGET_MAX + 1];

	la->set_pathname(header, name);
	la->set_mode(header, types[stat->kind] | stat->mode);
	la->set_uid(header, stat->uid);
	la->set_gid(header, stat->gid);
	/* Before 1970, libarchive would count the fraction backwards. */
	la->set_mtime(header, stat->mtime.sec, stat->mtime.sec < 0 ? 0 : stat->mtime.nsec);
	la->set_major(header, stat->dev_major);
	la->set_minor(header, stat->dev_minor);
	la->set_size(header, stat->kind == KEEL_FILE ? (int64_t)stat->size_bytes : 0);
	if (text_format(target, sizeof(target), "%.*s", SPAN_ARG(entry->target)))
		la->set_symlink(header, target);
}

int writer_count(struct writer *writer, const struct tree_entry *entry, struct keel_error *err)
{
	return writer->format->count(writer, entry, err);
}

int writer_add(struct writer *writer, const char *name, const struct tree_entry *entry,
	       struct tree_reader *reader, struct tree_ref file, struct keel_error *err)
{
	ASSERT(entry->stat.kind != KEEL_SOCKET);
	writer->ranges.count = 0;
	describe(writer, name, entry);
	return writer->format->add(writer, &(struct member){ name, entry, reader, file }, err);
}

int writer_finish(struct writer *writer, struct keel_error *err)
{
	TRY(writer_check(writer, writer->la.finish_entry(writer->archive), err));
	buf_reset(&writer->held);
	writer->route = writer->format->pass_end ? ROUTE_END : ROUTE_SINK;
	TRY(writer_check(writer, writer->la.close(writer->archive), err));
	sink_write(&writer->sink, buf_span(&writer->held));
	return sink_finish(&writer->sink, err);
}

uint64_t writer_output_bytes(const struct writer *writer)
{
	return writer->sink.total_bytes;
}

bool writer_output_failed(const struct writer *writer)
{
	return writer->sink.failure.code;
}

void writer_free(struct writer *writer)
{
	if (!writer)
		return;
	writer->route = ROUTE_NOWHERE;
	if (writer->archive)
		writer->la.write_free(writer->archive);
	sink_close(&writer->sink);
	if (writer->header)
		writer->la.entry_free(writer->header);
	if (writer->utf8)
		freelocale(writer->utf8);
	free(writer->zeros);
	VEC_FREE(HOST_HEAP, &writer->ranges);
	links_free(&writer->links);
	buf_free(&writer->held);
	heap_free(HOST_HEAP, writer);
}
