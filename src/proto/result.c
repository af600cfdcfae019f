/* result.c - encodes, decodes and validates the parts of a reply. */
#include "proto/result.h"

#include "base/entry.h"
#include "base/error.h"
#include "base/xattrs.h"
#include "proto/wire.h"

/* The flags that a server may set. KEEL_STAT_MOUNT is not among them. */
#define SERVER_STAT_FLAGS                                                                        \
	(KEEL_STAT_SPARSE | KEEL_STAT_IMPLIED | KEEL_STAT_NO_OWNER | KEEL_STAT_NO_XATTRS |       \
	 KEEL_STAT_IMMUTABLE | KEEL_STAT_APPEND_ONLY | KEEL_STAT_TIME32 | KEEL_STAT_EXT_VERITY | \
	 KEEL_STAT_EXT_ENCRYPT | KEEL_STAT_EXT_CASEFOLD | KEEL_STAT_LOWER_LINK |                 \
	 KEEL_STAT_XATTRS_UNREAD)

#define LARGEST_BLOCK_BYTES ((uint32_t)1 << 20)

static void encode_stat(const struct keel_stat *stat, struct buf *out)
{
	buf_u32(out, stat->kind);
	buf_u32(out, stat->mode);
	buf_u32(out, stat->uid);
	buf_u32(out, stat->gid);
	buf_u32(out, stat->links);
	buf_u32(out, stat->flags);
	buf_u32(out, stat->dev_major);
	buf_u32(out, stat->dev_minor);
	buf_u64(out, stat->inode);
	buf_u64(out, stat->generation);
	buf_u64(out, stat->size_bytes);
	buf_u64(out, stat->allocated_bytes);
	wire_put_time(out, stat->atime);
	wire_put_time(out, stat->mtime);
	wire_put_time(out, stat->ctime);
}

static void decode_stat(struct cursor *in, struct keel_stat *out)
{
	*out = (struct keel_stat){ 0 };
	out->kind = cursor_u32(in);
	out->mode = cursor_u32(in);
	out->uid = cursor_u32(in);
	out->gid = cursor_u32(in);
	out->links = cursor_u32(in);
	out->flags = cursor_u32(in);
	out->dev_major = cursor_u32(in);
	out->dev_minor = cursor_u32(in);
	out->inode = cursor_u64(in);
	out->generation = cursor_u64(in);
	out->size_bytes = cursor_u64(in);
	out->allocated_bytes = cursor_u64(in);
	out->atime = wire_time(in);
	out->mtime = wire_time(in);
	out->ctime = wire_time(in);
}

void fs_item_encode(const struct fs_item *item, struct buf *out)
{
	wire_put_span(out, item->name);
	buf_u64(out, item->next);
	buf_u64(out, item->entry.node);
	buf_u64(out, item->entry.order);
	encode_stat(&item->entry.stat, out);
	wire_put_span(out, item->target);
	wire_put_span(out, item->xattrs);
}

bool fs_item_next(struct span *items, struct fs_item *out)
{
	struct cursor in = { .rest = *items };

	if (!items->len)
		return false;
	out->name = wire_span(&in);
	out->next = cursor_u64(&in);
	out->entry.node = cursor_u64(&in);
	out->entry.order = cursor_u64(&in);
	decode_stat(&in, &out->entry.stat);
	out->target = wire_span(&in);
	out->xattrs = wire_span(&in);
	if (in.overrun)
		return false;
	*items = in.rest;
	return true;
}

static const char *stat_fault(const struct keel_stat *stat, uint32_t marks)
{
	if (!kind_is_valid(stat->kind))
		return "an unknown kind";
	if (stat->mode > MODE_ALL || stat->flags & ~(SERVER_STAT_FLAGS | marks))
		return "an invalid mode";
	if (stat->size_bytes > INT64_MAX || stat->allocated_bytes > INT64_MAX)
		return "an impossible size";
	if (!time_is_valid(stat->atime) || !time_is_valid(stat->mtime) ||
	    !time_is_valid(stat->ctime))
		return "an invalid time";
	return NULL;
}

const char *fs_item_fault(const struct fs_item *item, const struct fs_request *request)
{
	const struct fs_op_info *info = fs_op_info(request->op);
	uint32_t marks = request->op == FS_CHANGES ? FS_CHANGE_REMOVED | FS_CHANGE_OPAQUE : 0;
	uint32_t with = info->fields & FS_FIELD_WITH ? request->with : 0;
	uint32_t kind = item->entry.stat.kind;
	bool has_target = kind == KEEL_SYMLINK && with & FS_WITH_TARGET;

	if (info->result == FS_RESULT_LISTING ? !name_is_valid(item->name) : item->name.len > 0)
		return "an invalid name";
	if (has_target ? !target_is_valid(item->target) : item->target.len > 0)
		return "an invalid symlink target";
	if (with & FS_WITH_XATTRS ? !xattrs_are_valid(item->xattrs) : item->xattrs.len > 0)
		return "invalid xattrs";
	if ((request->op == FS_ROOT && kind != KEEL_DIRECTORY) ||
	    (request->op == FS_CREATE && kind != request->made.kind))
		return "the wrong kind";
	return stat_fault(&item->entry.stat, marks);
}

void fs_mapping_encode(const struct fs_mapping *mapping, struct buf *out)
{
	buf_u32(out, mapping->layer);
	buf_u64(out, mapping->node);
	buf_u64(out, mapping->end);
}

void fs_growth_encode(const struct fs_growth *growth, struct buf *out)
{
	buf_u64(out, growth->old_bytes);
	buf_u64(out, growth->new_bytes);
	buf_u64(out, growth->added_bytes);
	buf_u64(out, growth->added_inodes);
	buf_u8(out, growth->more);
}

void fs_usage_encode(const struct fs_usage *usage, struct buf *out)
{
	buf_u32(out, usage->block_bytes);
	buf_u64(out, usage->total_bytes);
	buf_u64(out, usage->free_bytes);
	buf_u64(out, usage->total_inodes);
	buf_u64(out, usage->free_inodes);
}

bool fs_usage_decode(struct cursor *in, struct fs_usage *out)
{
	uint32_t block_bytes = cursor_u32(in);

	out->block_bytes = block_bytes;
	out->total_bytes = cursor_u64(in);
	out->free_bytes = cursor_u64(in);
	out->total_inodes = cursor_u64(in);
	out->free_inodes = cursor_u64(in);
	return !in->overrun && block_bytes >= 512 && block_bytes <= LARGEST_BLOCK_BYTES &&
	       is_power_of_two(block_bytes);
}

void fs_traits_encode(const struct fs_traits *traits, struct buf *out)
{
	buf_u32(out, traits->flags);
	buf_u64(out, (uint64_t)traits->times.first_sec);
	buf_u64(out, (uint64_t)traits->times.last_sec);
	buf_u32(out, traits->times.step_ns);
	wire_put_text(out, traits->own_dir, sizeof(traits->own_dir));
	buf_u64(out, traits->max_file_bytes);
	buf_u32(out, traits->root_slots);
	buf_u32(out, traits->dir_slots);
}

/* A server knows its limits, so it may not leave the step to be found out. */
static bool times_are_valid(struct fs_times times)
{
	if (!times.step_ns)
		return !times.first_sec && !times.last_sec;
	if (times.first_sec >= times.last_sec)
		return false;
	for (uint64_t step = 1; step <= 1000000000; step *= 10)
		if (times.step_ns == step)
			return true;
	return times.step_ns == 2000000000;
}

bool fs_traits_decode(struct cursor *in, struct fs_traits *out)
{
	out->flags = cursor_u32(in);
	out->times.first_sec = (int64_t)cursor_u64(in);
	out->times.last_sec = (int64_t)cursor_u64(in);
	out->times.step_ns = cursor_u32(in);
	wire_text(in, out->own_dir, sizeof(out->own_dir));
	out->max_file_bytes = cursor_u64(in);
	out->root_slots = cursor_u32(in);
	out->dir_slots = cursor_u32(in);
	return !in->overrun && !(out->flags & ~(uint32_t)FS_TRAITS_KNOWN) &&
	       times_are_valid(out->times) &&
	       (!out->own_dir[0] || name_is_valid(span_str(out->own_dir)));
}

void fs_description_encode(const struct fs_description *description, struct buf *out)
{
	wire_put_text(out, description->format, sizeof(description->format));
	wire_put_text(out, description->features, sizeof(description->features));
	wire_put_text(out, description->read_only, sizeof(description->read_only));
	wire_put_text(out, description->packer, sizeof(description->packer));
	buf_u8(out, description->journaled);
	buf_u8(out, description->defers_commits);
	buf_u8(out, description->log_state);
	buf_u8(out, description->needs_sweep);
	wire_put_time(out, description->created);
	fs_traits_encode(&description->traits, out);
}

bool fs_description_decode(struct cursor *in, struct fs_description *out)
{
	wire_text(in, out->format, sizeof(out->format));
	wire_text(in, out->features, sizeof(out->features));
	wire_text(in, out->read_only, sizeof(out->read_only));
	wire_text(in, out->packer, sizeof(out->packer));
	out->journaled = cursor_u8(in);
	out->defers_commits = cursor_u8(in);
	out->log_state = cursor_u8(in);
	out->needs_sweep = cursor_u8(in);
	out->created = wire_time(in);
	return fs_traits_decode(in, &out->traits) && time_is_valid(out->created) &&
	       out->log_state <= LOG_OVERTAKEN &&
	       (fs_has(&out->traits, FS_TRAIT_WRITABLE) || out->read_only[0]);
}

/* A server is not trusted, so it must not make the client advise, say, dropping the jail. */
static bool server_may_give(int reason)
{
	switch (reason) {
	case KEEL_REASON_HOST_DISK_FULL:
	case KEEL_REASON_SERVER_TIMEOUT:
	case KEEL_REASON_AMBIGUOUS_FORMAT:
	case KEEL_REASON_MAX_ENTRIES:
	case KEEL_REASON_MAX_DEPTH:
	case KEEL_REASON_MAX_SPOOL:
	case KEEL_REASON_CHOOSE_TAG:
	case KEEL_REASON_CHOOSE_PLATFORM:
	case KEEL_REASON_NO_END_MARKER:
	case KEEL_REASON_SCAN:
		return true;
	default:
		return false;
	}
}

static bool decode_reason(struct cursor *in, struct keel_error *err)
{
	uint16_t reason = cursor_u16(in), end = cursor_u16(in);

	if (!server_may_give(reason))
		return false;
	error_set_reason_at(err, (enum keel_reason)reason, 0, end);
	return true;
}

void fs_status_encode(int rc, const struct keel_error *err, struct ipc_message *reply,
		      struct buf *body)
{
	reply->code = (uint64_t)-rc;
	if (rc >= 0)
		return;
	wire_put_text(body, err->message, sizeof(err->message));
	if (server_may_give(err->reason)) {
		buf_u16(body, (uint16_t)err->reason);
		buf_u16(body, err->reason_end);
	}
}

bool fs_status_decode(const struct ipc_message *reply, struct cursor *in, int *status,
		      struct keel_error *err)
{
	char message[KEEL_ERROR_TEXT_BYTES];

	/* The statuses after this one are a transaction's. */
	if (reply->code > -KEEL_EREFUSED)
		return false;
	*status = -(int)reply->code;
	if (*status < 0) {
		wire_text(in, message, sizeof(message));
		error_set(err, *status, "%s", message[0] ? message : keel_status_text(*status));
		if (in->rest.len && !decode_reason(in, err))
			return false;
	}
	return wire_at_end(in) && *status != KEEL_ECANCELED && *status != KEEL_ESANDBOX;
}
