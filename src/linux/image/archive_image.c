/*
 * archive_image.c - opens an archive: turns the caller's options into a request for keel-archive,
 * and runs a first pass over the input, or a later one.
 */
#include "linux/image/archive_image.h"

#include <string.h>

#include "base/entry.h"
#include "base/text.h"
#include "linux/image/archive_pass.h"
#include "linux/image/helper_path.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"

/* Data that is passed over takes only time, so there may be this many times the spool's limit. */
#define DROPPED_PER_SPOOLED 16

/* A disk's zeros take even less, so up to the default they may be this many times that limit. */
#define DISK_PER_SPOOLED 1024

/* A zip of an xz file is common enough. Any more than this is a bomb. */
#define MAX_COMPRESSIONS 3

static uint64_t max_spool_bytes(const struct keel_image_options *options)
{
	return options->max_spool_bytes ? options->max_spool_bytes : SPOOL_DEFAULT_BYTES;
}

static uint64_t max_dropped_bytes(const struct keel_image_options *options)
{
	return DROPPED_PER_SPOOLED * MIN(max_spool_bytes(options), (uint64_t)1 << 56);
}

uint64_t options_max_disk_bytes(const struct keel_image_options *options)
{
	return MAX(max_dropped_bytes(options),
		   MIN(DISK_PER_SPOOLED * MIN(max_spool_bytes(options), SPOOL_DEFAULT_BYTES),
		       DROPPED_PER_SPOOLED * SPOOL_DEFAULT_BYTES));
}

static struct span first_format(const char *format)
{
	return format ? span_of(format, strcspn(format, ",")) : (struct span){ 0 };
}

/* "zip" alone is the archive. */
struct span format_compression(const char *format)
{
	return archive_compression_exists(first_format(format)) && !archive_format_exists(format)
		       ? first_format(format)
		       : (struct span){ 0 };
}

bool format_is_raw(const char *format)
{
	return span_is(first_format(format), "raw");
}

bool archive_comes_first(const struct image_file *file, const struct keel_image_options *options)
{
	return file->kind != IMAGE_SEEKABLE || options->sha256 ||
	       archive_format_exists(options->format) || format_compression(options->format).len;
}

static int copy_text(char *out, size_t room, const char *text, const char *what,
		     struct keel_error *err)
{
	if (text && (!*text || strlen(text) >= room))
		return FAIL(err, KEEL_EINVAL, "the %s is %s", what, *text ? "too long" : "empty");
	text_format(out, room, "%s", text ? text : "");
	return KEEL_OK;
}

#define COPY_TEXT(out, text, what, err) copy_text(out, sizeof(out), text, what, err)

static enum archive_input input_of(const struct image_file *file, bool has_digest)
{
	if (file->kind == IMAGE_DIRECTORY)
		return ARCHIVE_IN_DIRECTORY;
	return file->kind == IMAGE_PIPE || has_digest ? ARCHIVE_IN_SLOTS : ARCHIVE_IN_FILE;
}

static uint32_t wants_of(const struct archive_request *request, const struct image_file *file,
			 const struct keel_image_options *options, enum disk_plan plan)
{
	const bool pins_disk = options->format && !archive_format_exists(options->format);
	const bool selects = options_select_volume(options);
	uint32_t wants = 0;

	if (plan == DISK_WHOLE)
		return WANT_NO_ARCHIVE | WANT_ZIP_MEMBER | WANT_ANY_CONTENTS | WANT_WHOLE_DISK |
		       (format_is_raw(options->format) ? WANT_AS_IT_IS : 0);
	/* keel-server has to see a pipe first, in case it only starts like a compressed file. */
	if (request->compression[0] ||
	    (request->input == ARCHIVE_IN_FILE && (file->compressed.depth || pins_disk ||
						   (selects && !options->tag && !options->format))))
		wants |= WANT_NO_ARCHIVE | WANT_ZIP_MEMBER;
	wants |= selects ? WANT_ZIP_MEMBER : 0;
	wants |= options->flags & KEEL_IMAGE_AT_OFFSET ? WANT_ANY_CONTENTS : 0;
	wants |= plan == DISK_PREFERRED ? WANT_DISK_IF_ANY : 0;
	return wants | (plan == DISK_REFUSED ? WANT_DISK_IF_ANY | WANT_NAME_ONLY : 0);
}

static void prepare_for_disk(struct archive_request *request, const struct image_file *file,
			     const struct keel_image_options *options,
			     const struct archive_plan *plan)
{
	struct span path = span_str(plan->path ? plan->path : ""), name;

	text_format(request->compression, sizeof(request->compression), "%.*s",
		    SPAN_ARG(format_compression(options->format)));
	if (plan->disk == DISK_WHOLE && request->format[0] && !request->compression[0] &&
	    archive_compression_exists(span_str(request->format)))
		text_format(request->compression, sizeof(request->compression), "%s",
			    request->format);
	request->wants = wants_of(request, file, options, plan->disk);
	request->max_disk_bytes = options_max_disk_bytes(options);
	while (!request->top_name[0] && path_next(&path, &name))
		if (!span_is(name, ".") && !span_is(name, ".."))
			text_format(request->top_name, sizeof(request->top_name), "%.*s",
				    SPAN_ARG(name));
}

static int prepare(struct archive_image *archive, const struct image_file *file,
		   const struct keel_image_options *options, struct keel_error *err)
{
	struct archive_request *request = &archive->request;

	*request = (struct archive_request){
		.input = input_of(file, options->sha256),
		.file_bytes = file->size_bytes,
		.as_layer = options->flags & KEEL_IMAGE_AS_LAYER,
		.is_whole = options->sha256 || file->is_verified,
		.strip_components = options->strip_components,
		.max_depth = options->max_depth,
		.max_entries = options->max_entries,
		.max_dropped_bytes = max_dropped_bytes(options),
	};
	archive->is_rereadable = file->kind != IMAGE_PIPE;
	if (options->sha256)
		TRY(input_digest_check_syntax(options->sha256, err));
	if (options->sha256 && file->kind == IMAGE_DIRECTORY)
		return FAIL(err, KEEL_EINVAL, "is a directory, which has no SHA-256 digest");
	TRY(COPY_TEXT(archive->sha256, options->sha256, "digest", err));
	TRY(COPY_TEXT(request->format, options->format, "format's name", err));
	TRY(COPY_TEXT(request->tag, options->tag, "tag", err));
	TRY(COPY_TEXT(request->platform, options->platform, "platform", err));
	TRY(helper_path_beside(options->helper, ARCHIVE_HELPER_NAME, archive->helper, err));
	return spool_open(max_spool_bytes(options), &archive->spool, err);
}

/* The spool holds all of the input now, and takes its place. */
static void replace_by_spool(struct image_file *file, struct spool *spool, uint64_t size_bytes,
			     bool is_verified)
{
	fd_drop(&file->fd);
	*file = (struct image_file){ .fd = fd_take(&spool->fd),
				     .size_bytes = size_bytes,
				     .written = true,
				     .is_verified = is_verified,
				     .compressed = file->compressed };
}

static void note_compression(struct image_file *file, const struct archive_image *archive)
{
	size_t len = strlen(file->compressed.formats);

	text_format(file->compressed.formats + len, sizeof(file->compressed.formats) - len, "%s%s",
		    len ? "," : "", archive->disk.compression);
	if (!file->compressed.depth++)
		file->compressed.file_bytes = archive->input_bytes;
	file->compressed.disk_bytes = archive->disk.size_bytes;
}

int fail_compressed_disk(struct span compression, struct keel_error *err)
{
	return FAIL_REASON(err, KEEL_EROFS, KEEL_REASON_READ_ONLY_DISK,
			   "%s: the disk is compressed with %.*s", keel_status_text(KEEL_EROFS),
			   SPAN_ARG(compression));
}

/* Make `file` stand for the disk that keel-archive has found in it. */
static int take_disk(struct image_file *file, struct archive_image *archive, struct keel_error *err)
{
	const struct archive_disk *disk = &archive->disk;
	struct helper_wrapping *wrapping = &file->compressed.wrapping;

	if (disk->place == DISK_NOT_READ)
		return fail_compressed_disk(span_str(disk->compression), err);
	if (file->compressed.depth == MAX_COMPRESSIONS)
		return FAIL(err, KEEL_ELIMIT, "is compressed more than %d times over",
			    MAX_COMPRESSIONS);
	if (disk->compression[0])
		note_compression(file, archive);
	if (disk->place == DISK_STORED) {
		wrapping->member_offset = disk->offset_bytes;
		wrapping->member_bytes = disk->size_bytes;
	} else if (disk->place == DISK_INDEXED) {
		wrapping->is_indexed = true;
		wrapping->spool_bytes =
			archive->request.wants & WANT_WHOLE_DISK ? 0 : spool_room(&archive->spool);
		file->compressed.spool_fd = fd_take(&archive->spool.fd);
	} else {
		TRY(spool_extend(&archive->spool, disk->size_bytes, err));
		file->compressed.is_in_output = archive->spool.output_name;
		file->compressed.data_bytes = MIN(archive->spool.reserved_bytes, disk->size_bytes);
		replace_by_spool(file, &archive->spool, disk->size_bytes, false);
	}
	return KEEL_OK;
}

int archive_image_open(struct image_file *file, const struct keel_image_options *options,
		       const struct archive_plan *plan, struct archive_image **out,
		       struct session **session, struct keel_error *err)
{
	struct archive_image *archive = *out = HEAP_NEW(HOST_HEAP, struct archive_image);

	if (!archive)
		return FAIL_MEMORY(err);
	archive->spool.fd = -1;
	TRY(prepare(archive, file, options, err));
	archive->request.may_only_list = plan->may_only_list;
	prepare_for_disk(&archive->request, file, options, plan);
	TRY(archive_pass_run(archive, PASS_FIRST, file, options, plan, session, err));
	if (archive->outcome == ARCHIVE_NOT_A_STREAM)
		replace_by_spool(file, &archive->spool, archive->spool.reserved_bytes,
				 options->sha256);
	return archive->outcome == ARCHIVE_DISK ? take_disk(file, archive, err) : KEEL_OK;
}

void archive_image_free(struct archive_image *archive)
{
	if (!archive)
		return;
	fd_drop(&archive->spool.fd);
	container_list_free(&archive->containers);
	VEC_FREE(HOST_HEAP, &archive->nodes);
	heap_free(HOST_HEAP, archive);
}

static int read_again(struct archive_image *archive, enum pass_kind kind,
		      const struct image_file *file, const struct keel_image_options *options,
		      struct session **out, struct keel_error *err)
{
	struct session *session = NULL;
	int rc;

	if (!archive->is_rereadable)
		return FAIL(err, KEEL_ESERVER,
			    "the %s server has failed, and a pipe cannot be read again",
			    archive->summary.format);
	rc = archive_pass_run(archive, kind, file, options, &(struct archive_plan){ 0 }, &session,
			      err);
	if (rc < 0 || !out)
		session_free(session);
	else
		*out = session;
	return rc;
}

int archive_image_replicate(struct archive_image *archive, const struct image_file *file,
			    const struct keel_image_options *options, struct session **out,
			    struct keel_error *err)
{
	return read_again(archive, PASS_REPLICA, file, options, out, err);
}

void archive_image_want(struct archive_image *archive, fs_node node)
{
	if (archive_node_data(archive, node) != DATA_DROPPED)
		return;
	archive->nodes.at[node] = DATA_WANTED;
	archive->dropped_count--;
	archive->wanted_count++;
}

int archive_image_fetch_wanted(struct archive_image *archive, const struct image_file *file,
			       const struct keel_image_options *options, struct keel_error *err)
{
	if (archive->wanted_count)
		TRY(read_again(archive, PASS_FETCH, file, options, NULL, err));
	return archive->wanted_count ? FAIL_CHANGED(err) : KEEL_OK;
}
