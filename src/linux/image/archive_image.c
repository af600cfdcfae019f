/*
 * archive_image.c - opens an archive: turns the caller's options into a request for keel-archive,
 * and runs a first pass over the input, or a later one.
 */
#include "linux/image/archive_image.h"

#include <string.h>

#include "base/text.h"
#include "linux/image/archive_pass.h"
#include "linux/image/helper_path.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"

/* Data that is passed over takes only time, so there may be this many times the spool's limit. */
#define DROPPED_PER_SPOOLED 16

bool archive_comes_first(const struct image_file *file, const struct keel_image_options *options)
{
	return file->kind != IMAGE_SEEKABLE || options->sha256 ||
	       archive_format_exists(options->format);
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

static int prepare(struct archive_image *archive, const struct image_file *file,
		   const struct keel_image_options *options, struct keel_error *err)
{
	uint64_t spool_bytes =
		options->max_spool_bytes ? options->max_spool_bytes : SPOOL_DEFAULT_BYTES;
	struct archive_request *request = &archive->request;

	*request = (struct archive_request){
		.input = input_of(file, options->sha256),
		.file_bytes = file->size_bytes,
		.as_layer = options->flags & KEEL_IMAGE_AS_LAYER,
		.is_whole = options->sha256 || file->is_verified,
		.strip_components = options->strip_components,
		.max_depth = options->max_depth,
		.max_entries = options->max_entries,
		.max_dropped_bytes = DROPPED_PER_SPOOLED * MIN(spool_bytes, (uint64_t)1 << 56),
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
	return spool_open(spool_bytes, &archive->spool, err);
}

/* The spool holds all of the input now, and takes its place. */
static void replace_by_spool(struct image_file *file, struct spool *spool, bool is_verified)
{
	fd_drop(&file->fd);
	*file = (struct image_file){ .fd = fd_take(&spool->fd),
				     .size_bytes = spool->reserved_bytes,
				     .written = true,
				     .is_verified = is_verified };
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
	TRY(archive_pass_run(archive, PASS_FIRST, file, options, plan, session, err));
	if (archive->outcome == ARCHIVE_NOT_A_STREAM)
		replace_by_spool(file, &archive->spool, options->sha256);
	return KEEL_OK;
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
