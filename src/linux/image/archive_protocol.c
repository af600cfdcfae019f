/* archive_protocol.c - encodes and decodes the structures that keel and keel-archive exchange. */
#include "linux/image/archive_protocol.h"

#include "base/entry.h"
#include "base/error.h"
#include "proto/result.h"
#include "proto/wire.h"

bool archive_format_exists(const char *name)
{
	static const char *const names[] = { "tar", "cpio", "zip", "oci", "docker" };

	for (size_t i = 0; name && i < ARRAY_LEN(names); i++)
		if (str_compare(name, names[i]) == 0)
			return true;
	return false;
}

bool archive_compression_exists(struct span name)
{
	static const char *const names[] = { "gzip", "xz", "zstd", "bzip2", "lz4", "zip" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (span_is(name, names[i]))
			return true;
	return false;
}

void archive_request_encode(const struct archive_request *request, struct buf *out)
{
	buf_u8(out, (uint8_t)request->input);
	buf_u64(out, request->file_bytes);
	wire_put_text(out, request->format, sizeof(request->format));
	wire_put_text(out, request->tag, sizeof(request->tag));
	wire_put_text(out, request->platform, sizeof(request->platform));
	buf_u8(out, request->as_layer);
	buf_u8(out, request->is_whole);
	buf_u8(out, request->may_only_list);
	buf_u32(out, request->strip_components);
	buf_u32(out, request->max_depth);
	buf_u64(out, request->max_entries);
	buf_u64(out, request->max_dropped_bytes);
	buf_u32(out, request->wants);
	wire_put_text(out, request->compression, sizeof(request->compression));
	wire_put_text(out, request->top_name, sizeof(request->top_name));
	buf_u64(out, request->max_disk_bytes);
}

bool archive_request_decode(struct cursor *in, struct archive_request *out)
{
	out->input = cursor_u8(in);
	out->file_bytes = cursor_u64(in);
	wire_text(in, out->format, sizeof(out->format));
	wire_text(in, out->tag, sizeof(out->tag));
	wire_text(in, out->platform, sizeof(out->platform));
	out->as_layer = cursor_u8(in);
	out->is_whole = cursor_u8(in);
	out->may_only_list = cursor_u8(in);
	out->strip_components = cursor_u32(in);
	out->max_depth = cursor_u32(in);
	out->max_entries = cursor_u64(in);
	out->max_dropped_bytes = cursor_u64(in);
	out->wants = cursor_u32(in);
	wire_text(in, out->compression, sizeof(out->compression));
	wire_text(in, out->top_name, sizeof(out->top_name));
	out->max_disk_bytes = cursor_u64(in);
	return wire_at_end(in) && out->input <= ARCHIVE_IN_DIRECTORY;
}

void archive_file_encode(const struct archive_file *file, struct buf *out)
{
	buf_u64(out, file->node);
	buf_u8(out, file->must_be_spooled);
	buf_u64(out, file->size_bytes);
	buf_u64(out, file->stored_bytes);
	wire_put_span(out, file->path);
	buf_u32(out, file->mode);
	buf_u8(out, file->has_owner);
	buf_u32(out, file->uid);
	buf_u32(out, file->gid);
	wire_put_time(out, file->mtime);
}

bool archive_file_decode(struct cursor *in, struct archive_file *out)
{
	out->node = cursor_u64(in);
	out->must_be_spooled = cursor_u8(in);
	out->size_bytes = cursor_u64(in);
	out->stored_bytes = cursor_u64(in);
	out->path = wire_span(in);
	out->mode = cursor_u32(in);
	out->has_owner = cursor_u8(in);
	out->uid = cursor_u32(in);
	out->gid = cursor_u32(in);
	out->mtime = wire_time(in);
	return !in->overrun && (out->node || out->must_be_spooled) && out->stored_bytes &&
	       out->stored_bytes <= out->size_bytes && out->size_bytes <= INT64_MAX &&
	       span_find(out->path, 0) == out->path.len && out->mode <= MODE_ALL &&
	       time_is_valid(out->mtime);
}

void archive_summary_encode(const struct archive_summary *summary, struct buf *out)
{
	wire_put_text(out, summary->format, sizeof(summary->format));
	fs_traits_encode(&summary->traits, out);
	buf_u8(out, summary->is_layer);
	buf_u8(out, summary->is_container);
	buf_u32(out, summary->most_replicas);
	buf_u32(out, summary->next_strip);
}

bool archive_summary_decode(struct cursor *in, struct archive_summary *out)
{
	bool has_traits;

	wire_text(in, out->format, sizeof(out->format));
	has_traits = fs_traits_decode(in, &out->traits);
	out->is_layer = cursor_u8(in);
	out->is_container = cursor_u8(in);
	out->most_replicas = cursor_u32(in);
	out->next_strip = cursor_u32(in);
	return has_traits && !in->overrun && archive_format_exists(out->format) &&
	       !fs_has(&out->traits, FS_TRAIT_WRITABLE) && out->most_replicas;
}

void archive_disk_encode(const struct archive_disk *disk, struct buf *out)
{
	wire_put_text(out, disk->compression, sizeof(disk->compression));
	buf_u8(out, (uint8_t)disk->place);
	buf_u64(out, disk->offset_bytes);
	buf_u64(out, disk->size_bytes);
}

bool archive_disk_decode(struct cursor *in, struct archive_disk *out)
{
	wire_text(in, out->compression, sizeof(out->compression));
	out->place = cursor_u8(in);
	out->offset_bytes = cursor_u64(in);
	out->size_bytes = cursor_u64(in);
	return !in->overrun &&
	       (!out->compression[0] || archive_compression_exists(span_str(out->compression))) &&
	       out->place <= DISK_STORED && out->size_bytes <= INT64_MAX;
}

int archive_check_disk_size(const struct archive_request *request, uint64_t input_bytes,
			    uint64_t disk_bytes, struct keel_error *err)
{
	const uint64_t explained_bytes =
		MIN(input_bytes, (uint64_t)1 << 52) * ARCHIVE_MOST_EXPANSION;

	if (disk_bytes <= request->max_disk_bytes + explained_bytes)
		return KEEL_OK;
	return FAIL_REASON(err, KEEL_ELIMIT, KEEL_REASON_MAX_SPOOL,
			   "decompresses to more than %ju bytes",
			   (uintmax_t)request->max_disk_bytes);
}
