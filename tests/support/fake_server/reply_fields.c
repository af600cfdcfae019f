/*
 * reply_fields.c - a reply, copied field by field as docs/protocol.md lays it out. Each field has a
 * name by which the script can have it changed. A byte that no field covers is an ASSERT.
 */
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/image/helper_protocol.h"
#include "proto/wire.h"
#include "support/fake_server/fake_server.h"

/* Replies go here, out of the way of the next request, which flickering would spoil. */
#define REPLY_AT ((size_t)32 << 10)

struct retelling {
	const char *speaker, *op;
	struct cursor in;
	struct buf out;
	struct flicker flicker;
};

static const struct lie *lie_about(const struct retelling *tale, const char *part, bool is_text)
{
	struct field *field = script->fields;
	char name[FIELD_NAME_BYTES];

	text_format(name, sizeof(name), "%s%s.%s", tale->speaker, tale->op, part);
	while (field->name[0] && strcmp(field->name, name) != 0)
		field++;
	ASSERT(field < &script->fields[MOST_FIELDS - 1]);
	memcpy(field->name, name, sizeof(name));
	field->is_text = is_text;
	field->times_sent++;

	for (const struct lie *lie = script->lies; lie < script->lies + MOST_LIES; lie++) {
		if (strcmp(lie->field, name) != 0 || (lie->nth && lie->nth != field->times_sent))
			continue;
		script->lies_told++;
		if (lie->how == LIE_STALL)
			ppoll(NULL, 0, NULL, NULL);
		if (lie->how == LIE_EXIT)
			_exit(0);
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
	} firsts[MOST_LIES];
	size_t i = (size_t)(lie - script->lies);

	if (!firsts[i].known) {
		firsts[i].known = true;
		firsts[i].bytes = MIN(now.len, sizeof(firsts[i].value));
		mem_copy(firsts[i].value, now.ptr, firsts[i].bytes);
	}
	return span_of(firsts[i].value, firsts[i].bytes);
}

static uint64_t bend(const struct lie *lie, uint64_t truth)
{
	if (!lie || lie->how == LIE_FLICKER)
		return truth;
	if (lie->how == LIE_REPEAT)
		memcpy(&truth, first_value(lie, span_of(&truth, sizeof(truth))).ptr, sizeof(truth));
	return lie->how == LIE_SET ? lie->number : truth + lie->number;
}

static void flicker_if_asked(struct retelling *tale, const struct lie *lie, size_t at, size_t bytes)
{
	if (lie && lie->how == LIE_FLICKER)
		tale->flicker = (struct flicker){ at, MIN(bytes, sizeof(uint64_t)) };
}

/* Change the number that has been put at `at`. */
static void revise(struct retelling *tale, const char *part, size_t at, size_t width)
{
	const struct lie *lie = lie_about(tale, part, false);
	uint8_t raw[sizeof(uint64_t)] = { 0 };

	ASSERT(!tale->out.failed);
	memcpy(raw, tale->out.ptr + at, width);
	store_le64(raw, bend(lie, load_le64(raw)));
	memcpy(tale->out.ptr + at, raw, width);
	flicker_if_asked(tale, lie, REPLY_AT + at, width);
}

static void number(struct retelling *tale, const char *part, size_t width)
{
	buf_put(&tale->out, cursor_span(&tale->in, width));
	ASSERT(!tale->in.overrun);
	revise(tale, part, tale->out.len - width, width);
}

/* `parts` is names with a space after each. */
static void numbers(struct retelling *tale, const char *parts, size_t width)
{
	char part[FIELD_NAME_BYTES];

	for (const char *end; (end = strchr(parts, ' ')); parts = end + 1) {
		text_format(part, sizeof(part), "%.*s", (int)(end - parts), parts);
		number(tale, part, width);
	}
}

static void text(struct retelling *tale, const char *part)
{
	const struct lie *lie = lie_about(tale, part, true);
	struct span said = wire_span(&tale->in);
	char length[FIELD_NAME_BYTES];
	size_t at = tale->out.len;

	if (lie && lie->how == LIE_SET)
		said = span_of(lie->text, lie->text_bytes);
	if (lie && lie->how == LIE_REPEAT)
		said = first_value(lie, said);
	wire_put_span(&tale->out, said);
	flicker_if_asked(tale, lie, REPLY_AT + at + 4, said.len);
	text_format(length, sizeof(length), "%s_length", part);
	revise(tale, length, at, 4);
}

static void instant(struct retelling *tale, const char *part)
{
	char nanoseconds[FIELD_NAME_BYTES];

	text_format(nanoseconds, sizeof(nanoseconds), "%s_nsec", part);
	number(tale, part, 8);
	number(tale, nanoseconds, 4);
}

static void entries(struct retelling *tale)
{
	struct span all = wire_span(&tale->in);
	struct cursor after = tale->in;
	size_t at = tale->out.len;

	buf_u32(&tale->out, 0);
	for (tale->in.rest = all; tale->in.rest.len;) {
		text(tale, "name");
		numbers(tale, "next node order ", 8);
		numbers(tale, "kind mode uid gid links flags major minor ", 4);
		numbers(tale, "inode generation size allocated ", 8);
		instant(tale, "atime");
		instant(tale, "mtime");
		instant(tale, "ctime");
		text(tale, "target");
		text(tale, "xattrs");
	}
	tale->in = after;
	store_le32(tale->out.ptr + at, (uint32_t)(tale->out.len - at - 4));
	revise(tale, "entries_length", at, 4);
}

static void traits(struct retelling *tale)
{
	number(tale, "traits", 4);
	numbers(tale, "first_sec last_sec ", 8);
	number(tale, "step_ns", 4);
	text(tale, "own_dir");
}

static void result(struct retelling *tale, const struct fs_request *request)
{
	switch (fs_op_info(request->op)->result) {
	case FS_RESULT_NONE:
		break;
	case FS_RESULT_ITEM:
		entries(tale);
		break;
	case FS_RESULT_LISTING:
		entries(tale);
		number(tale, "more", 1);
		break;
	case FS_RESULT_COUNT:
		number(tale, "got", 8);
		flicker_if_asked(tale, lie_about(tale, "data", false), request->data_offset,
				 request->data_bytes);
		break;
	case FS_RESULT_RANGE:
		numbers(tale, "start end ", 8);
		break;
	case FS_RESULT_TARGET:
		text(tale, "target");
		break;
	case FS_RESULT_XATTRS:
		text(tale, "xattrs");
		break;
	case FS_RESULT_USAGE:
		number(tale, "block_size", 4);
		numbers(tale, "total_bytes free_bytes total_inodes free_inodes ", 8);
		break;
	case FS_RESULT_DESCRIPTION:
		text(tale, "format");
		text(tale, "features");
		text(tale, "read_only");
		text(tale, "packer");
		number(tale, "journaled", 1);
		instant(tale, "created");
		traits(tale);
		break;
	case FS_RESULT_MAPPING:
		number(tale, "layer", 4);
		numbers(tale, "node end ", 8);
		break;
	}
}

/* The reply's own words are then named after the last request that it deals with. */
static void filesystem_reply(struct retelling *tale, const struct exchange *exchange)
{
	const struct ipc_message *asked = &exchange->request;
	struct cursor in = { .rest = exchange->request_body };
	bool several = asked->code >= FS_BATCH;

	for (uint64_t i = 0; i < exchange->reply.handle + !!exchange->reply.code; i++) {
		uint64_t op = several ? cursor_u8(&in) : asked->code;
		struct fs_request request;

		if (!fs_request_decode(&in, op, several ? cursor_u64(&in) : 0, &request))
			break;
		tale->op = fs_op_info(op)->name;
		if (i < exchange->reply.handle)
			result(tale, &request);
	}
}

static void volume(struct retelling *tale)
{
	number(tale, "partition", 4);
	number(tale, "readable", 1);
	numbers(tale, "start size ", 8);
	text(tale, "type");
}

static void helper_reply(struct retelling *tale, const struct exchange *exchange)
{
	static const char *const names[] = { "start",	  "list",  "choose",
					     "choose_at", "mount", "stack" };
	uint64_t op = exchange->request.code;

	tale->op = names[op - HELPER_START];
	if (exchange->reply.code)
		return;
	if (op == HELPER_START)
		number(tale, "jail", 4);
	if (op == HELPER_LIST)
		text(tale, "container");
	if (op == HELPER_MOUNT || op == HELPER_OVERLAY)
		traits(tale);
	while (tale->in.rest.len)
		volume(tale);
}

struct flicker fields_retell(struct exchange *exchange, struct ipc_window window)
{
	struct ipc_message *reply = &exchange->reply;
	struct retelling tale = {
		.speaker = exchange->by_overlay ? "overlay." : "",
		.op = "unknown",
		.in.rest = exchange->reply_body,
		.out = buf_fixed(window.ptr + REPLY_AT, FS_CONTROL_BYTES - REPLY_AT),
	};
	uint64_t status;

	/* A fiction has millions of fields. */
	if (script->fiction)
		return tale.flicker;
	(exchange->request.code >= HELPER_START ? helper_reply : filesystem_reply)(&tale, exchange);

	/* A made-up failure is well formed: it has no results, and a message. */
	status = bend(lie_about(&tale, "status", false), reply->code);
	if (reply->code) {
		text(&tale, "message");
	} else if (status) {
		buf_reset(&tale.out);
		wire_put_span(&tale.out, span_str("\033[2Jmade up"));
		reply->handle = 0;
	}
	ASSERT(wire_is_spent(&tale.in));
	reply->code = status;
	reply->handle = bend(lie_about(&tale, "count", false), reply->handle);
	reply->offset = bend(lie_about(&tale, "offset", false), REPLY_AT);
	reply->bytes = bend(lie_about(&tale, "bytes", false), tale.out.len);
	return tale.flicker;
}
