/*
 * reply_fields.c - a reply, copied field by field as docs/protocol.md lays it out. Each field has a
 * name by which the script can have it changed. A byte that no field covers is an ASSERT.
 */
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/image/helper_protocol.h"
#include "proto/wire.h"
#include "support/fake_server/fake_server.h"

/* Replies go here, out of the way of the next request, which flickering would spoil. */
#define REPLY_AT ((size_t)32 << 10)

struct rewriter {
	const char *prefix, *op;
	struct cursor in;
	struct buf out;
	struct flicker flicker;
};

static const struct lie *lie_about(const struct rewriter *rewriter, const char *part, bool is_text)
{
	struct field *field = script->fields;
	char name[FIELD_NAME_BYTES];

	text_format(name, sizeof(name), "%s%s.%s", rewriter->prefix, rewriter->op, part);
	while (field->name[0] && strcmp(field->name, name) != 0)
		field++;
	ASSERT(field < &script->fields[MAX_FIELDS - 1]);
	memcpy(field->name, name, sizeof(name));
	field->is_text = is_text;
	field->times_sent++;

	for (const struct lie *lie = script->lies; lie < script->lies + MAX_LIES; lie++) {
		if (strcmp(lie->field, name) != 0 || (lie->nth && lie->nth != field->times_sent))
			continue;
		script->lies_told++;
		if (lie->how == LIE_STALL)
			ppoll(NULL, 0, NULL, NULL);
		if (lie->how == LIE_EXIT)
			_exit(0);
		while (lie->how == LIE_DAWDLE)
			send(HELPER_CHANNEL_FD, &(struct ipc_message){ .code = HELPER_HEARTBEAT },
			     sizeof(struct ipc_message), MSG_NOSIGNAL);
		return lie;
	}
	return NULL;
}

/* What the field of a LIE_REPEAT held the first time, given what it holds now. */
static struct span first_value(const struct lie *lie, struct span now)
{
	static struct {
		bool known;
		size_t bytes;
		uint8_t value[TEXT_BYTES];
	} firsts[MAX_LIES];
	size_t i = (size_t)(lie - script->lies);

	if (!firsts[i].known) {
		firsts[i].known = true;
		firsts[i].bytes = MIN(now.len, sizeof(firsts[i].value));
		mem_copy(firsts[i].value, now.ptr, firsts[i].bytes);
	}
	return span_of(firsts[i].value, firsts[i].bytes);
}

static uint64_t falsify(const struct lie *lie, uint64_t truth)
{
	if (!lie || lie->how == LIE_FLICKER)
		return truth;
	if (lie->how == LIE_REPEAT)
		memcpy(&truth, first_value(lie, span_of(&truth, sizeof(truth))).ptr, sizeof(truth));
	return lie->how == LIE_SET ? lie->number : truth + lie->number;
}

static void flicker_if_asked(struct rewriter *rewriter, const struct lie *lie, size_t at,
			     size_t bytes)
{
	if (lie && lie->how == LIE_FLICKER)
		rewriter->flicker = (struct flicker){ at, MIN(bytes, sizeof(uint64_t)) };
}

/* Change the number that has been put at `at`. */
static void rewrite_number(struct rewriter *rewriter, const char *part, size_t at, size_t width)
{
	const struct lie *lie = lie_about(rewriter, part, false);
	uint8_t raw[sizeof(uint64_t)] = { 0 };

	ASSERT(!rewriter->out.failed);
	memcpy(raw, rewriter->out.ptr + at, width);
	store_le64(raw, falsify(lie, load_le64(raw)));
	memcpy(rewriter->out.ptr + at, raw, width);
	flicker_if_asked(rewriter, lie, REPLY_AT + at, width);
}

static void number(struct rewriter *rewriter, const char *part, size_t width)
{
	buf_put(&rewriter->out, cursor_span(&rewriter->in, width));
	ASSERT(!rewriter->in.overrun);
	rewrite_number(rewriter, part, rewriter->out.len - width, width);
}

/* `parts` is names with a space after each. */
static void numbers(struct rewriter *rewriter, const char *parts, size_t width)
{
	char part[FIELD_NAME_BYTES];

	for (const char *end; (end = strchr(parts, ' ')); parts = end + 1) {
		text_format(part, sizeof(part), "%.*s", (int)(end - parts), parts);
		number(rewriter, part, width);
	}
}

static void text(struct rewriter *rewriter, const char *part)
{
	const struct lie *lie = lie_about(rewriter, part, true);
	struct span value = wire_span(&rewriter->in);
	char length[FIELD_NAME_BYTES];
	size_t at = rewriter->out.len;

	if (lie && lie->how == LIE_SET)
		value = span_of(lie->text, lie->text_bytes);
	if (lie && lie->how == LIE_REPEAT)
		value = first_value(lie, value);
	wire_put_span(&rewriter->out, value);
	flicker_if_asked(rewriter, lie, REPLY_AT + at + 4, value.len);
	text_format(length, sizeof(length), "%s_length", part);
	rewrite_number(rewriter, length, at, 4);
}

static void timestamp(struct rewriter *rewriter, const char *part)
{
	char nanoseconds[FIELD_NAME_BYTES];

	text_format(nanoseconds, sizeof(nanoseconds), "%s_nsec", part);
	number(rewriter, part, 8);
	number(rewriter, nanoseconds, 4);
}

static void entries(struct rewriter *rewriter)
{
	struct span all = wire_span(&rewriter->in);
	struct cursor after = rewriter->in;
	size_t at = rewriter->out.len;

	buf_u32(&rewriter->out, 0);
	for (rewriter->in.rest = all; rewriter->in.rest.len;) {
		text(rewriter, "name");
		numbers(rewriter, "next node order ", 8);
		numbers(rewriter, "kind mode uid gid links flags major minor ", 4);
		numbers(rewriter, "inode generation size allocated ", 8);
		timestamp(rewriter, "atime");
		timestamp(rewriter, "mtime");
		timestamp(rewriter, "ctime");
		text(rewriter, "target");
		text(rewriter, "xattrs");
	}
	rewriter->in = after;
	store_le32(rewriter->out.ptr + at, (uint32_t)(rewriter->out.len - at - 4));
	rewrite_number(rewriter, "entries_length", at, 4);
}

static void traits(struct rewriter *rewriter)
{
	number(rewriter, "traits", 4);
	numbers(rewriter, "first_sec last_sec ", 8);
	number(rewriter, "step_ns", 4);
	text(rewriter, "own_dir");
	number(rewriter, "max_file_bytes", 8);
	number(rewriter, "root_slots", 4);
	number(rewriter, "dir_slots", 4);
}

static void result(struct rewriter *rewriter, const struct fs_request *request)
{
	switch (fs_op_info(request->op)->result) {
	case FS_RESULT_NONE:
		break;
	case FS_RESULT_ITEM:
		entries(rewriter);
		break;
	case FS_RESULT_LISTING:
		entries(rewriter);
		number(rewriter, "more", 1);
		break;
	case FS_RESULT_COUNT:
		number(rewriter, "got", 8);
		flicker_if_asked(rewriter, lie_about(rewriter, "data", false), request->data_offset,
				 request->data_bytes);
		break;
	case FS_RESULT_RANGE:
		numbers(rewriter, "start end ", 8);
		break;
	case FS_RESULT_TARGET:
		text(rewriter, "target");
		break;
	case FS_RESULT_XATTRS:
		text(rewriter, "xattrs");
		break;
	case FS_RESULT_USAGE:
		number(rewriter, "block_size", 4);
		numbers(rewriter, "total_bytes free_bytes total_inodes free_inodes ", 8);
		break;
	case FS_RESULT_DESCRIPTION:
		text(rewriter, "format");
		text(rewriter, "features");
		text(rewriter, "read_only");
		text(rewriter, "packer");
		number(rewriter, "journaled", 1);
		number(rewriter, "defers_commits", 1);
		number(rewriter, "log_state", 1);
		number(rewriter, "needs_sweep", 1);
		timestamp(rewriter, "created");
		traits(rewriter);
		break;
	case FS_RESULT_GROWTH:
		numbers(rewriter, "old_bytes new_bytes added_bytes added_inodes ", 8);
		number(rewriter, "more", 1);
		break;
	case FS_RESULT_MAPPING:
		number(rewriter, "layer", 4);
		numbers(rewriter, "node end ", 8);
		break;
	}
}

/* The reply's own words are then named after the last request that it deals with. */
static void filesystem_reply(struct rewriter *rewriter, const struct exchange *exchange)
{
	const struct ipc_message *asked = &exchange->request;
	struct cursor in = { .rest = exchange->request_body };
	bool several = asked->code >= FS_BATCH;

	for (uint64_t i = 0; i < exchange->reply.handle + !!exchange->reply.code; i++) {
		uint64_t op = several ? cursor_u8(&in) : asked->code;
		struct fs_request request;

		if (!fs_request_decode(&in, op, several ? cursor_u64(&in) : 0, &request))
			break;
		rewriter->op = fs_op_info(op)->name;
		if (i < exchange->reply.handle)
			result(rewriter, &request);
	}
}

static void disk(struct rewriter *rewriter)
{
	number(rewriter, "size", 8);
	text(rewriter, "formats");
	text(rewriter, "features");
	text(rewriter, "read_only");
	text(rewriter, "pinned_type");
	number(rewriter, "has_snapshots", 1);
}

static void volume(struct rewriter *rewriter)
{
	number(rewriter, "partition", 4);
	number(rewriter, "readable", 1);
	numbers(rewriter, "start size ", 8);
	text(rewriter, "type");
}

static void volume_names(struct rewriter *rewriter)
{
	text(rewriter, "label");
	text(rewriter, "uuid");
	text(rewriter, "partition_name");
	text(rewriter, "partition_uuid");
}

static void hit(struct rewriter *rewriter)
{
	volume(rewriter);
	volume_names(rewriter);
	text(rewriter, "problem");
	number(rewriter, "is_nested", 1);
	number(rewriter, "outer", 8);
}

static void plan(struct rewriter *rewriter)
{
	numbers(rewriter, "volume_size disk_size ", 8);
	number(rewriter, "recovery", 1);
	for (size_t i = 0; i < DISK_MAX_CLAIMS; i++)
		numbers(rewriter, "claim_start claim_end ", 8);
	number(rewriter, "edits", 1);
	while (rewriter->in.rest.len) {
		struct cursor ahead = rewriter->in;
		struct disk_edit edit;

		ASSERT(disk_edit_decode(&ahead, &edit));
		numbers(rewriter, "kind region ", 1);
		numbers(rewriter, "at size from ", 8);
		buf_put(&rewriter->out,
			cursor_span(&rewriter->in, rewriter->in.rest.len - ahead.rest.len));
	}
}

static void helper_reply(struct rewriter *rewriter, const struct exchange *exchange)
{
	static const char *const names[] = {
		"start",      "disk",	      "list",	     "choose",	      "choose_at", "mount",
		"stack",      "choose_label", "names",	     "search",	      "hit",	   "raw",
		"link_spare", "heartbeat",    "plan_growth", "plan_recovery", "examine",   "edit",
	};
	uint64_t op = exchange->request.code;

	rewriter->op = names[op - HELPER_START];
	if (exchange->reply.code)
		return;
	if (op == HELPER_START)
		number(rewriter, "jail", 4);
	if (op == HELPER_DISK)
		disk(rewriter);
	if (op == HELPER_NAMES)
		volume_names(rewriter);
	if (op == HELPER_HIT && exchange->reply.handle)
		hit(rewriter);
	if (op == HELPER_PLAN_GROWTH || op == HELPER_PLAN_RECOVERY)
		plan(rewriter);
	if (op == HELPER_EXAMINE)
		number(rewriter, "contents", 1);
	if (op == HELPER_LIST)
		text(rewriter, "container");
	if (op == HELPER_MOUNT || op == HELPER_OVERLAY)
		traits(rewriter);
	while (rewriter->in.rest.len)
		volume(rewriter);
}

struct flicker reply_rewrite(struct exchange *exchange, struct ipc_window window)
{
	struct ipc_message *reply = &exchange->reply;
	struct rewriter rewriter = {
		.prefix = exchange->by_overlay ? "overlay." : "",
		.op = "unknown",
		.in.rest = exchange->reply_body,
		.out = buf_fixed(window.ptr + REPLY_AT, FS_CONTROL_BYTES - REPLY_AT),
	};
	uint64_t status;

	/* A fake tree has millions of fields. */
	if (script->fake_tree)
		return rewriter.flicker;
	(exchange->request.code >= HELPER_START ? helper_reply : filesystem_reply)(&rewriter,
										   exchange);

	/* A made-up failure is well formed: it has no results, and a message. */
	status = falsify(lie_about(&rewriter, "status", false), reply->code);
	if (reply->code) {
		text(&rewriter, "message");
	} else if (status) {
		buf_reset(&rewriter.out);
		wire_put_span(&rewriter.out, span_str("\033[2Jmade up"));
		reply->handle = 0;
	}
	ASSERT(wire_at_end(&rewriter.in));
	reply->code = status;
	reply->handle = falsify(lie_about(&rewriter, "count", false), reply->handle);
	reply->offset = falsify(lie_about(&rewriter, "offset", false), REPLY_AT);
	reply->bytes = falsify(lie_about(&rewriter, "bytes", false), rewriter.out.len);
	return rewriter.flicker;
}
