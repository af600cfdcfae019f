/*
 * session.c - sends the start-up messages of helper_protocol.h, and checks each reply. A helper
 * that sends a malformed one is killed.
 */
#include "linux/image/session.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "linux/image/archive_image.h"
#include "linux/image/options.h"
#include "linux/sys/runtime.h"
#include "proto/block.h"
#include "proto/result.h"
#include "proto/wire.h"

#define WHOLE_JAIL \
	(KEEL_JAIL_NO_NEW_PRIVS | KEEL_JAIL_LIMITS | KEEL_JAIL_NO_CAPABILITIES | KEEL_JAIL_SECCOMP)

/* The largest request that is sent. */
enum { BODY_BYTES = 1024 };

/* One request may have to erase a whole volume, at about a mebibyte a second. */
enum { SLOWEST_DISK_BYTES_PER_MS = 1024 };

#define NO_BODY ((struct span){ 0 })

int session_call(struct session *session, struct ipc_message *message, struct span body,
		 struct cursor *reply, struct keel_error *err)
{
	int status = KEEL_OK;

	TRY(fs_client_exchange(&session->client, message, body, reply, err));
	if (message->code && !fs_status_decode(message, reply, &status, err))
		return fs_client_reject(&session->client, "an invalid status", err);
	return status;
}

static int check_reply(struct session *session, const struct cursor *reply, bool valid,
		       struct keel_error *err)
{
	if (valid && wire_at_end(reply))
		return KEEL_OK;
	return fs_client_reject(&session->client, "a malformed reply", err);
}

static int enter_jail(struct session *session, const struct helper_grant *grant,
		      struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_START, .handle = HELPER_VERSION };
	uint8_t storage[BODY_BYTES];
	struct buf body = buf_fixed(storage, sizeof(storage));
	struct cursor reply;
	int rc;

	helper_grant_encode(grant, &body);
	rc = session_call(session, &message, buf_span(&body), &reply, err);
	if (rc < 0 && rc != KEEL_ESERVER && rc != KEEL_ENOMEM && !session->client.fault.code) {
		error_prefix(err, "cannot build the jail");
		error_set_reason(err, KEEL_REASON_NO_JAIL);
		return error_recast(err, KEEL_ESANDBOX);
	}
	TRY(rc);
	session->jail = cursor_u32(&reply);
	return check_reply(session, &reply, session->jail == (grant->jailed ? WHOLE_JAIL : 0), err);
}

static uint64_t timeout_of(const struct keel_image_options *options)
{
	if (options->server_timeout_ms < 0)
		return IPC_FOREVER;
	return options->server_timeout_ms ? (uint64_t)options->server_timeout_ms : FS_TIMEOUT_MS;
}

/* Which helper to start, and what it gets. */
struct launch {
	struct helper_command command;
	const char *name;
	int image_fd, spool_fd;
	struct spare_file *spare;
	uint64_t image_bytes;
	size_t window_bytes;
	struct helper_grant grant;
};

/* FAT and zip store local times. A reproducible build takes those for UTC. */
static const char *time_zone_of(const struct keel_image_options *options)
{
	return options->flags & KEEL_IMAGE_REPRODUCIBLE ? "UTC0" : secure_getenv("TZ");
}

static struct launch launch_of_server(const struct keel_image_options *options)
{
	return (struct launch){ { options->helper, time_zone_of(options) },
				HELPER_NAME,
				.image_fd = -1,
				.spool_fd = -1,
				.window_bytes = FS_WINDOW_BYTES(SESSION_DATA_BYTES) };
}

static int spawn(const struct launch *launch, const struct keel_image_options *options,
		 struct session **out, struct keel_error *err)
{
	struct session *session = HEAP_NEW(HOST_HEAP, struct session);
	int rc;

	if (!session)
		return FAIL_MEMORY(err);
	rc = process_spawn(&session->process, launch->command, launch->image_fd, launch->spool_fd,
			   launch->grant.spare ? launch->spare->fd : -1, launch->window_bytes, err);
	if (rc < 0) {
		session_free(session);
		return rc;
	}
	fs_client_init(&session->client, HOST_HEAP, &session->process.endpoint, launch->name,
		       timeout_of(options));
	*out = session;
	return KEEL_OK;
}

static int confine(struct session *session, struct launch *launch,
		   const struct keel_image_options *options, struct keel_error *err)
{
	struct process *process = &session->process;

	session->format = options->format;
	session->image_bytes = launch->image_bytes;
	process->spare = launch->grant.spare == SPARE_UNNAMED ? launch->spare : NULL;
	process->is_writer = grant_allows_writing(&launch->grant);
	/* A writer is never interrupted: the caller needs it in order to roll back, or to save. */
	if (!process->is_writer && !launch->grant.overlay_bytes) {
		process->canceled = options->canceled;
		process->context = options->context;
	}
	launch->grant.jailed = !(options->flags & KEEL_IMAGE_NO_SANDBOX);
	return enter_jail(session, &launch->grant, err);
}

static int start(struct launch *launch, const struct keel_image_options *options,
		 struct session **out, struct keel_error *err)
{
	struct session *session;
	int rc;

	TRY(spawn(launch, options, &session, err));
	rc = confine(session, launch, options, err);
	if (rc < 0)
		session_free(session);
	else
		*out = session;
	return rc;
}

static struct launch launch_on_file(const struct image_file *file,
				    const struct keel_volume *writable,
				    const struct keel_image_options *options)
{
	struct launch launch = launch_of_server(options);

	launch.image_fd = file->fd;
	launch.image_bytes =
		file->compressed.depth ? file->compressed.disk_bytes : file->size_bytes;
	launch.spare = file->spare;
	launch.grant.spare = file->spare ? file->spare->state : SPARE_NONE;
	launch.grant.wrapping = file->compressed.wrapping;
	if (launch.grant.wrapping.is_indexed) {
		launch.spool_fd = file->compressed.spool_fd;
		launch.grant.reads_spool = true;
	}
	launch.grant.has_epoch = options->flags & KEEL_IMAGE_REPRODUCIBLE;
	launch.grant.is_draft = options->flags & IMAGE_DRAFT;
	launch.grant.epoch = options->source_date_epoch;
	launch.grant.keeps_removed =
		options->flags & KEEL_IMAGE_NO_ERASE && !launch.grant.has_epoch;
	if (writable) {
		launch.grant.write_start = writable->offset_bytes;
		launch.grant.write_end = writable->offset_bytes + writable->size_bytes;
		launch.grant.may_truncate =
			!writable->offset_bytes && writable->size_bytes > file->size_bytes;
	}
	return launch;
}

int session_start(const struct image_file *file, const struct keel_volume *writable,
		  const struct keel_image_options *options, struct session **out,
		  struct keel_error *err)
{
	struct launch launch = launch_on_file(file, writable, options);

	return start(&launch, options, out, err);
}

int session_spawn(const struct image_file *file, const struct keel_image_options *options,
		  struct session **out, struct keel_error *err)
{
	struct launch launch = launch_on_file(file, NULL, options);

	return spawn(&launch, options, out, err);
}

int session_confine(struct session *session, const struct image_file *file,
		    const struct keel_volume *writable, const struct keel_image_options *options,
		    struct keel_error *err)
{
	struct launch launch = launch_on_file(file, writable, options);

	return confine(session, &launch, options, err);
}

int session_start_diskless(uint64_t overlay_bytes, const struct keel_image_options *options,
			   struct session **out, struct keel_error *err)
{
	struct launch launch = launch_of_server(options);

	launch.window_bytes += HELPER_LAYER_WINDOW_BYTES;
	launch.grant.overlay_bytes = overlay_bytes;
	return start(&launch, options, out, err);
}

int session_start_archive(const char *program, int image_fd, int spool_fd,
			  const struct keel_image_options *options, struct session **out,
			  struct keel_error *err)
{
	struct launch launch = {
		{ program, time_zone_of(options) },   ARCHIVE_HELPER_NAME,	image_fd, spool_fd,
		.window_bytes = ARCHIVE_WINDOW_BYTES, .grant.reads_spool = true
	};

	return start(&launch, options, out, err);
}

void session_free(struct session *session)
{
	if (!session)
		return;
	process_free(&session->process);
	fs_client_free(&session->client);
	heap_free(HOST_HEAP, session->proxy);
	heap_free(HOST_HEAP, session);
}

/* A raw disk is the file itself, and one that is pinned as raw can be nothing else. */
static bool is_disk_valid(const struct session *session)
{
	const struct helper_disk *disk = &session->disk;
	const char *pin = session->format ? session->format : "";

	if (!disk->formats[0])
		return disk->size_bytes == session->image_bytes;
	return disk->size_bytes <= INT64_MAX && strcmp(pin, "raw") != 0 &&
	       !span_starts_with(span_str(pin), "raw,");
}

int session_open_disk(struct session *session, struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_DISK };
	uint8_t storage[BODY_BYTES];
	struct buf body = buf_fixed(storage, sizeof(storage));
	struct cursor reply;

	if (session->has_disk)
		return KEEL_OK;
	if (session->format)
		wire_put_span(&body, span_of(session->format,
					     strnlen(session->format, HELPER_FORMAT_BYTES - 1)));
	TRY(session_call(session, &message, buf_span(&body), &reply, err));
	helper_disk_decode(&reply, &session->disk);
	TRY(check_reply(session, &reply, is_disk_valid(session), err));
	session->has_disk = true;
	return KEEL_OK;
}

/* Make a call that detects the image's volumes. */
static int call_detection(struct session *session, struct ipc_message *message, struct span body,
			  struct cursor *reply, struct keel_error *err)
{
	TRY(session_open_disk(session, err));
	return session_call(session, message, body, reply, err);
}

int session_list(struct session *session, struct keel_volume volumes[HELPER_MAX_VOLUMES],
		 struct keel_image_info *out, struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_LIST };
	struct cursor reply;
	bool valid;

	TRY(call_detection(session, &message, NO_BODY, &reply, err));
	wire_text(&reply, out->container, sizeof(out->container));
	valid = message.handle <= HELPER_MAX_VOLUMES;
	for (out->volume_count = 0; valid && out->volume_count < message.handle;)
		valid = helper_volume_decode(&reply, session->disk.size_bytes,
					     &volumes[out->volume_count++]);
	return check_reply(session, &reply, valid, err);
}

static bool is_as_asked(const struct helper_disk *disk, const struct keel_volume *volume,
			const struct keel_image_options *options)
{
	if (disk->pinned_type[0] && strcmp(volume->type, disk->pinned_type) != 0)
		return false;
	if (options->flags & KEEL_IMAGE_AT_OFFSET)
		return volume->offset_bytes == options->offset_bytes;
	return options->label || !options->partition || volume->partition == options->partition;
}

int session_choose(struct session *session, const struct keel_image_options *options,
		   struct keel_volume *out, struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_CHOOSE, .handle = options->partition };
	uint8_t storage[BODY_BYTES];
	struct buf body = buf_fixed(storage, sizeof(storage));
	struct cursor reply;
	bool valid;

	if (options->flags & KEEL_IMAGE_AT_OFFSET) {
		message.code = HELPER_CHOOSE_AT;
		message.handle = options->offset_bytes;
	} else if (options->label) {
		message.code = HELPER_CHOOSE_LABEL;
		wire_put_span(&body,
			      span_of(options->label, strnlen(options->label, HELPER_LABEL_BYTES)));
	}
	TRY(call_detection(session, &message, buf_span(&body), &reply, err));
	valid = helper_volume_decode(&reply, session->disk.size_bytes, out);
	return check_reply(session, &reply,
			   valid && out->readable && is_as_asked(&session->disk, out, options),
			   err);
}

int session_choose_raw(struct session *session, const struct keel_image_options *options,
		       struct keel_volume *out, struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_RAW };
	struct cursor reply;

	TRY(call_detection(session, &message, NO_BODY, &reply, err));
	TRY(check_reply(session, &reply, true, err));
	*out = (struct keel_volume){ .readable = true, .size_bytes = session->disk.size_bytes };
	if (options_select_volume(options))
		TRY(session_choose(session, options, out, err));
	text_format(out->type, sizeof(out->type), HELPER_RAW_TYPE);
	return KEEL_OK;
}

int session_names(struct session *session, uint64_t index, struct keel_volume_names *out,
		  struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_NAMES, .handle = index };
	struct cursor reply;

	TRY(call_detection(session, &message, NO_BODY, &reply, err));
	helper_names_decode(&reply, out);
	return check_reply(session, &reply, true, err);
}

int session_search(struct session *session, uint64_t *position, struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_SEARCH };
	uint64_t before = *position;
	struct cursor reply;

	TRY(call_detection(session, &message, NO_BODY, &reply, err));
	*position = message.handle;
	return check_reply(session, &reply,
			   *position > before && *position <= session->disk.size_bytes, err);
}

int session_hit(struct session *session, size_t index, struct keel_found_volume *out, bool *exists,
		struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_HIT, .handle = index };
	struct cursor reply;

	TRY(call_detection(session, &message, NO_BODY, &reply, err));
	*exists = message.handle;
	return check_reply(session, &reply,
			   !*exists || (index < HELPER_MAX_HITS &&
					helper_hit_decode(&reply, session->disk.size_bytes, out)),
			   err);
}

/* The disk grows no further than the volume needs, with a tail for the table. */
static bool is_plan_as_asked(const struct session *session, const struct keel_volume *volume,
			     uint64_t wanted_bytes, const struct growth_plan *plan)
{
	uint64_t end = volume->offset_bytes + plan->volume_bytes;
	bool disk_grows = plan->disk_bytes > session->disk.size_bytes;

	if (end > plan->disk_bytes || plan->volume_bytes < volume->size_bytes ||
	    plan->volume_bytes < wanted_bytes - wanted_bytes % BLOCK_MAX_BYTES)
		return false;
	if (disk_grows &&
	    (plan->volume_bytes > wanted_bytes || plan->disk_bytes - end > 2 * DISK_MAX_EDIT_BYTES))
		return false;
	return !growth_plan_touches(
		plan, (struct disk_range){ volume->offset_bytes,
					   volume->offset_bytes + volume->size_bytes });
}

int session_plan_growth(struct session *session, const struct keel_volume *volume,
			const struct disk_request *request, struct growth_plan *out,
			struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_PLAN_GROWTH };
	uint8_t storage[BODY_BYTES];
	struct buf body = buf_fixed(storage, sizeof(storage));
	struct cursor reply;

	buf_u64(&body, request->offset_bytes);
	buf_u64(&body, request->used_bytes);
	buf_u64(&body, request->volume_bytes);
	TRY(call_detection(session, &message, buf_span(&body), &reply, err));
	return check_reply(session, &reply,
			   growth_plan_decode(&reply, session->disk.size_bytes, out) &&
				   is_plan_as_asked(session, volume, request->volume_bytes, out),
			   err);
}

int session_plan_recovery(struct session *session, struct growth_plan *out, struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_PLAN_RECOVERY };
	struct cursor reply;

	TRY(call_detection(session, &message, NO_BODY, &reply, err));
	return check_reply(session, &reply,
			   growth_plan_decode(&reply, session->disk.size_bytes, out) &&
				   out->disk_bytes == session->disk.size_bytes &&
				   !out->count == !out->recovery,
			   err);
}

int session_examine(struct session *session, struct disk_range *range, enum disk_contents *out,
		    struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_EXAMINE };
	uint64_t least = MIN(range->end, range->start + DISK_EXAMINED_BYTES);
	uint8_t storage[BODY_BYTES];
	struct buf body = buf_fixed(storage, sizeof(storage));
	struct cursor reply;

	buf_u64(&body, range->start);
	buf_u64(&body, range->end);
	TRY(call_detection(session, &message, buf_span(&body), &reply, err));
	range->start = message.handle;
	*out = cursor_u8(&reply);
	return check_reply(session, &reply,
			   range->start >= least && range->start <= range->end &&
				   *out <= DISK_HAS_GROWTH,
			   err);
}

int session_edit_disk(struct session *session, const struct disk_edit *edit, struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_EDIT };
	uint8_t storage[BODY_BYTES];
	struct buf body = buf_fixed(storage, sizeof(storage));
	struct cursor reply;

	disk_edit_encode(edit, &body);
	TRY(call_detection(session, &message, buf_span(&body), &reply, err));
	return check_reply(session, &reply, true, err);
}

int session_mount(struct session *session, const struct helper_disk *disk,
		  const struct keel_volume *volume, struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_MOUNT };
	uint8_t storage[BODY_BYTES];
	struct buf body = buf_fixed(storage, sizeof(storage));
	struct cursor reply;

	text_format(session->client.name, sizeof(session->client.name), "the %s server",
		    volume->type);
	session->process.overtime_ms = volume->size_bytes / SLOWEST_DISK_BYTES_PER_MS;
	wire_put_text(&body, disk->formats, sizeof(disk->formats));
	helper_volume_encode(volume, &body);
	TRY(session_call(session, &message, buf_span(&body), &reply, err));
	return check_reply(session, &reply, fs_traits_decode(&reply, &session->traits), err);
}

int session_overlay(struct session *session, const struct helper_overlay *overlay,
		    struct keel_error *err)
{
	struct ipc_message message = { .code = HELPER_OVERLAY, .handle = overlay->layer_count };
	uint8_t storage[BODY_BYTES];
	struct buf body = buf_fixed(storage, sizeof(storage));
	struct cursor reply;

	text_format(session->client.name, sizeof(session->client.name), "the overlay server");
	buf_u64(&body, overlay->budget_bytes);
	buf_u64(&body, overlay->index_bytes);
	buf_u64(&body, overlay->oci_layers);
	buf_u8(&body, overlay->resumes_top);
	buf_u8(&body, overlay->ignores_case);
	TRY(session_call(session, &message, buf_span(&body), &reply, err));
	return check_reply(session, &reply, fs_traits_decode(&reply, &session->traits), err);
}
