/*
 * archive_pass.c - answers the events of keel-archive until it has read its input.
 *
 * The helper's timeout runs only while it has the turn, so a slow download or a slow destination
 * is never taken for a stalled server.
 */
#include "linux/image/archive_pass.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/image/layout_dir.h"
#include "linux/sys/account.h"
#include "linux/sys/child.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"
#include "proto/wire.h"

/* A helper that keeps sending events which move no data is stopped. */
#define FREE_IDLE_EVENTS 10000
#define INPUT_BYTES_PER_IDLE_EVENT 4096

/* How much of a pipe is read after an error, to find whether a wrong digest explains it. */
#define MOST_BYTES_AFTER_ERROR ((uint64_t)1 << 30)

static struct ipc_window window_of(const struct archive_pass *pass)
{
	return pass->session->process.endpoint.window;
}

static int tick(const struct archive_pass *pass, struct keel_error *err)
{
	const struct archive_plan *plan = pass->plan;

	if (pass->options->canceled && pass->options->canceled(pass->options->context))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	return plan->progress ? plan->progress(plan->context, pass->unpacked_bytes, err) : KEEL_OK;
}

static int take_chunk(struct archive_pass *pass, struct keel_error *err)
{
	do
		TRY(tick(pass, err));
	while (!feed_is_ready(&pass->feed));
	TRY(feed_take(&pass->feed, &pass->chunk, err));
	if (!pass->fed_bytes)
		pass->first_chunk = pass->chunk;
	pass->fed_bytes += pass->chunk.bytes.len;
	return KEEL_OK;
}

static int claim_slot(struct archive_pass *pass, struct keel_error *err)
{
	for (pass->batch = NULL; !pass->batch;) {
		TRY(tick(pass, err));
		TRY(unpack_claim(&pass->unpack, &pass->slot, &pass->batch, err));
	}
	return KEEL_OK;
}

static int await_workers(struct archive_pass *pass, struct keel_error *err)
{
	for (bool is_done = false; !is_done;) {
		TRY(tick(pass, err));
		TRY(unpack_drain(&pass->unpack, &is_done, err));
	}
	return KEEL_OK;
}

static int count_idle_event(struct archive_pass *pass, struct keel_error *err)
{
	uint64_t input_bytes = pass->file->size_bytes + pass->fed_bytes + pass->spool_end;

	if (++pass->idle_events > FREE_IDLE_EVENTS + input_bytes / INPUT_BYTES_PER_IDLE_EVENT)
		return pass_reject(pass, "more events than its input can explain", err);
	return tick(pass, err);
}

/* Such a chunk is not given up to learn of the end, since it may yet be copied to the spool. */
static bool holds_whole_input(const struct archive_pass *pass)
{
	return pass->archive->request.input == ARCHIVE_IN_SLOTS && pass->fed_bytes &&
	       pass->fed_bytes == pass->chunk.bytes.len && pass->fed_bytes < ARCHIVE_SLOT_BYTES;
}

static void give_file_digest(struct archive_pass *pass)
{
	uint8_t digest[SHA256_DIGEST_SIZE];

	feed_get_digest(&pass->feed, digest);
	buf_put(&pass->answer, span_of(digest, sizeof(digest)));
	sha256_update(&pass->files_digest, sizeof(digest), digest);
}

static int give_input(struct archive_pass *pass, struct keel_error *err)
{
	uint32_t bytes = 0;

	if (!pass->feed.is_running)
		return pass_reject(pass, "a request for input that it cannot have", err);
	if (!holds_whole_input(pass)) {
		TRY(take_chunk(pass, err));
		bytes = (uint32_t)pass->chunk.bytes.len;
	}
	buf_u32(&pass->answer, pass->chunk.slot);
	buf_u32(&pass->answer, bytes);
	if (!bytes && pass->file->kind == IMAGE_DIRECTORY)
		give_file_digest(pass);
	return bytes ? KEEL_OK : count_idle_event(pass, err);
}

static int give_file(struct archive_pass *pass, struct cursor *body, struct keel_error *err)
{
	char path[ARCHIVE_PATH_BYTES];
	uint64_t size_bytes = 0;

	wire_text(body, path, sizeof(path));
	if (body->overrun || pass->file->kind != IMAGE_DIRECTORY)
		return pass_reject(pass, "a request for a file that it cannot have", err);
	feed_stop(&pass->feed);
	fd_drop(&pass->blob_fd);
	TRY(layout_dir_open(pass->file->fd, path, &pass->blob_fd, &size_bytes, err));
	if (pass->blob_fd >= 0)
		TRY(feed_start(&pass->feed, pass->blob_fd, window_of(pass), true, err));
	buf_u8(&pass->answer, pass->blob_fd >= 0);
	buf_u64(&pass->answer, size_bytes);
	return count_idle_event(pass, err);
}

static int give_id(struct archive_pass *pass, struct cursor *body, struct keel_error *err)
{
	bool is_user = cursor_u8(body);
	char name[ARCHIVE_ACCOUNT_BYTES];
	struct account account = { 0 };
	int rc;

	wire_text(body, name, sizeof(name));
	if (body->overrun || ++pass->account_count > ARCHIVE_MAX_ACCOUNTS)
		return pass_reject(pass, "a name that it cannot have looked up", err);
	rc = account_find(is_user, name, &account, err);
	buf_u8(&pass->answer, rc == KEEL_OK);
	buf_u32(&pass->answer, account.id);
	return rc == KEEL_ENOENT ? KEEL_OK : rc;
}

static int take_hash_slot(struct archive_pass *pass, struct cursor *body, struct keel_error *err)
{
	uint32_t bytes = cursor_u32(body);
	uint8_t digest[SHA256_DIGEST_SIZE];

	if (bytes > ARCHIVE_SLOT_BYTES)
		return pass_reject(pass, "more bytes to hash than a slot holds", err);
	TRY(hash_thread_add(&pass->hasher, window_of(pass), bytes, err));
	if (bytes < ARCHIVE_SLOT_BYTES) {
		hash_thread_finish(&pass->hasher, digest);
		buf_put(&pass->answer, span_of(digest, sizeof(digest)));
	}
	return count_idle_event(pass, err);
}

static int take_output(struct archive_pass *pass, enum archive_event event, struct cursor *body,
		       struct keel_error *err)
{
	bool has_work;

	TRY(event == ARCHIVE_DISK_DATA ? archive_route_disk(pass, body, &has_work, err)
				       : archive_route_batch(pass, event, body, &has_work, err));
	if (has_work)
		TRY(unpack_queue(&pass->unpack, pass->batch, err));
	TRY(has_work ? claim_slot(pass, err) : tick(pass, err));
	buf_u32(&pass->answer, pass->slot);
	return KEEL_OK;
}

static int take_disk_data(struct archive_pass *pass, struct cursor *body, struct keel_error *err)
{
	const uint64_t start = pass->disk.end;

	TRY(take_output(pass, ARCHIVE_DISK_DATA, body, err));
	return pass->disk.end - start < ARCHIVE_PAGE_BYTES ? count_idle_event(pass, err) : KEEL_OK;
}

static int take_replaced(struct archive_pass *pass, struct cursor *body, struct keel_error *err)
{
	struct unpack_sink *sink = pass->unpack.sink;

	TRY(archive_route_replaced(pass, body, err));
	if (!sink || pass->replaced.bytes <= sink->most_replaced_bytes)
		return tick(pass, err);
	TRY(await_workers(pass, err));
	TRY(sink->discard(sink, pass->replaced.nodes.at, pass->replaced.nodes.count, err));
	pass->replaced.nodes.count = 0;
	pass->replaced.bytes = 0;
	return KEEL_OK;
}

static int answer_event(struct archive_pass *pass, enum archive_event event, struct cursor *body,
			struct keel_error *err)
{
	switch (event) {
	case ARCHIVE_NEED_INPUT:
		return give_input(pass, err);
	case ARCHIVE_NEED_FILE:
		return give_file(pass, body, err);
	case ARCHIVE_NEED_SPOOL:
		TRY(await_workers(pass, err));
		return count_idle_event(pass, err);
	case ARCHIVE_NEED_ID:
		return give_id(pass, body, err);
	case ARCHIVE_REPLACED:
		return take_replaced(pass, body, err);
	case ARCHIVE_DISK_DATA:
		return take_disk_data(pass, body, err);
	case ARCHIVE_HASH:
		return take_hash_slot(pass, body, err);
	case ARCHIVE_WORKING:
		return count_idle_event(pass, err);
	default:
		return take_output(pass, event, body, err);
	}
}

static int check_whole(struct archive_pass *pass, const struct cursor *body, bool is_valid,
		       struct keel_error *err)
{
	return is_valid && wire_at_end(body) ? KEEL_OK
					     : pass_reject(pass, "a malformed reply", err);
}

/* ARCHIVE-3 */
static bool has_read_same_files(struct archive_pass *pass)
{
	uint8_t digest[SHA256_DIGEST_SIZE];

	sha256_digest(&pass->files_digest, sizeof(digest), digest);
	return mem_compare(digest, pass->archive->files_digest, sizeof(digest)) == 0;
}

/* Only a first pass may end otherwise than mounted, and only it keeps what the helper says. */
static int take_outcome(struct archive_pass *pass, enum archive_event event, struct cursor *body,
			struct keel_error *err)
{
	struct archive_image *archive = pass->archive;
	const struct archive_request *request = &archive->request;
	bool is_valid = !pass->large.left_bytes;

	if (pass->kind != PASS_FIRST)
		return event == ARCHIVE_MOUNTED && is_valid && has_read_same_files(pass)
			       ? KEEL_OK
			       : FAIL_CHANGED(err);
	sha256_digest(&pass->files_digest, sizeof(archive->files_digest), archive->files_digest);
	archive->outcome = event;
	archive->input_bytes = MAX(pass->file->size_bytes, pass->fed_bytes);
	if (event == ARCHIVE_MOUNTED)
		is_valid &= archive_summary_decode(body, &archive->summary);
	if (event == ARCHIVE_DISK)
		is_valid &=
			archive_disk_decode(body, &archive->disk) && archive_disk_is_valid(pass);
	else
		is_valid &= !pass->disk.has_begun;
	if (event == ARCHIVE_LISTED)
		is_valid &= request->may_only_list;
	if (event == ARCHIVE_LISTED || archive->summary.is_container)
		is_valid &= container_list_decode(body, &archive->containers);
	if (event == ARCHIVE_UNKNOWN || event == ARCHIVE_NOT_A_STREAM)
		is_valid &= !pass->file_count;
	if (event == ARCHIVE_NOT_A_STREAM)
		is_valid &= request->input == ARCHIVE_IN_SLOTS &&
			    pass->fed_bytes == pass->first_chunk.bytes.len;
	return check_whole(pass, body, is_valid, err);
}

/* `*is_refusal` says that a failure is the helper's verdict on the input. */
static int exchange(struct archive_pass *pass, bool *is_refusal, struct keel_error *err)
{
	archive_request_encode(&pass->archive->request, &pass->answer);
	for (enum archive_op op = ARCHIVE_OPEN;; op = ARCHIVE_CONTINUE) {
		struct ipc_message message = { .code = op };
		struct cursor body;
		int rc = pass->answer.failed ? FAIL_MEMORY(err)
					     : session_call(pass->session, &message,
							    buf_span(&pass->answer), &body, err);

		*is_refusal = rc == KEEL_ECORRUPT || rc == KEEL_EFORMAT;
		TRY(rc);
		buf_reset(&pass->answer);
		pass->feed.helper_core = pass->hasher.helper_core = pass->unpack.helper_core =
			(uint32_t)(message.handle >> ARCHIVE_CORE_SHIFT);
		message.handle &= UINT32_MAX;
		if (!message.handle || message.handle > ARCHIVE_MOUNTED)
			return pass_reject(pass, "an unknown event", err);
		if (message.handle >= ARCHIVE_UNKNOWN)
			return take_outcome(pass, (enum archive_event)message.handle, &body, err);
		TRY(answer_event(pass, (enum archive_event)message.handle, &body, err));
		TRY(check_whole(pass, &body, true, err));
	}
}

static int copy_input_to_spool(struct archive_pass *pass, struct keel_error *err)
{
	struct spool *spool = &pass->archive->spool;

	if (pass->file->kind == IMAGE_SEEKABLE) {
		struct spool trial = *spool;

		TRY(spool_reserve(&trial, pass->file->size_bytes, err));
	}
	/* If that is all of the input, the helper may have gone on to take the end. */
	for (pass->chunk = pass->first_chunk; pass->chunk.bytes.len;) {
		uint64_t offset = spool->reserved_bytes;

		TRY(spool_reserve(spool, pass->chunk.bytes.len, err));
		TRY(spool_write(spool, offset, pass->chunk.bytes, err));
		pass->unpacked_bytes = spool->reserved_bytes;
		TRY(take_chunk(pass, err));
	}
	return KEEL_OK;
}

/* Read what the helper has left, and compare the digest. KEEL_ELIMIT if a pipe does not end. */
static int check_digest(struct archive_pass *pass, struct keel_error *err)
{
	uint64_t most = MAX(pass->fed_bytes, pass->file->size_bytes) + MOST_BYTES_AFTER_ERROR;

	if (!pass->archive->sha256[0])
		return KEEL_OK;
	do
		TRY(take_chunk(pass, err));
	while (pass->chunk.bytes.len && pass->fed_bytes <= most);
	if (pass->chunk.bytes.len)
		return FAIL(err, KEEL_ELIMIT, "it goes on long after the archive has ended");
	return feed_check_digest(&pass->feed, pass->archive->sha256, err);
}

/* If the bytes are not the ones that were meant, that says more than what is wrong with them. */
static int explain_refusal(struct archive_pass *pass, int rc, struct keel_error *err)
{
	struct keel_error mismatch;

	return check_digest(pass, &mismatch) == KEEL_ECORRUPT ? error_repeat(&mismatch, err) : rc;
}

static int start(struct archive_pass *pass, struct keel_error *err)
{
	const struct archive_image *archive = pass->archive;
	bool is_fed = archive->request.input == ARCHIVE_IN_SLOTS;

	TRY(session_start_archive(archive->helper,
				  archive->request.input == ARCHIVE_IN_FILE ? pass->file->fd : -1,
				  archive->spool.fd, pass->options, &pass->session, err));
	if (is_fed && archive->is_rereadable && lseek(pass->file->fd, 0, SEEK_SET) < 0)
		return fail_errno(err, errno, NULL);
	if (is_fed)
		TRY(feed_start(&pass->feed, pass->file->fd, window_of(pass), archive->sha256[0],
			       err));
	return claim_slot(pass, err);
}

/* ARCHIVE-2 */
static int run(struct archive_pass *pass, struct keel_error *err)
{
	bool is_refusal = false;
	int rc;

	TRY(start(pass, err));
	rc = exchange(pass, &is_refusal, err);
	if (rc < 0)
		return is_refusal ? explain_refusal(pass, rc, err) : rc;
	if (pass->archive->outcome == ARCHIVE_NOT_A_STREAM) {
		child_reap(&pass->session->process.pid); /* the copy goes through its window */
		TRY(copy_input_to_spool(pass, err));
	}
	TRY(await_workers(pass, err));
	return check_digest(pass, err);
}

/* From here on it is a server like any other. Its slots' memory is given back. */
static void become_server(const struct archive_pass *pass)
{
	struct session *session = pass->session;

	text_format(session->client.name, sizeof(session->client.name), "the %s server",
		    pass->archive->summary.format);
	session->traits = pass->archive->summary.traits;
	madvise(archive_input_slot(window_of(pass), 0), ARCHIVE_WINDOW_BYTES - FS_CONTROL_BYTES,
		MADV_REMOVE);
}

int archive_pass_run(struct archive_image *archive, enum pass_kind kind,
		     const struct image_file *file, const struct keel_image_options *options,
		     const struct archive_plan *plan, struct session **session,
		     struct keel_error *err)
{
	struct archive_pass pass = { archive, kind, file, options, plan, .blob_fd = -1 };
	int rc;

	pass.answer = buf_on(HOST_HEAP);
	sha256_init(&pass.files_digest);
	unpack_init(&pass.unpack, &archive->spool, options->jobs);
	rc = run(&pass, err);
	feed_stop(&pass.feed);
	hash_thread_stop(&pass.hasher);
	unpack_free(&pass.unpack);
	fd_drop(&pass.blob_fd);
	buf_free(&pass.answer);
	VEC_FREE(HOST_HEAP, &pass.replaced.nodes);
	if (rc == KEEL_OK && archive->outcome == ARCHIVE_MOUNTED)
		become_server(&pass);
	*session = pass.session;
	return image_file_check_unchanged(file, rc, err);
}
