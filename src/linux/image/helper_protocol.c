/*
 * helper_protocol.c - encodes and decodes the structures that the start-up messages carry: a
 * grant, a disk, a volume, its names, and a hit of a search.
 */
#include "linux/image/helper_protocol.h"

#include "proto/wire.h"

void helper_grant_encode(const struct helper_grant *grant, struct buf *out)
{
	buf_u8(out, grant->jailed);
	buf_u64(out, grant->write_start);
	buf_u64(out, grant->write_end);
	buf_u8(out, grant->may_truncate);
	buf_u64(out, grant->overlay_bytes);
	buf_u8(out, grant->reads_spool);
	buf_u8(out, (uint8_t)grant->spare);
	buf_u64(out, grant->wrapping.member_offset);
	buf_u64(out, grant->wrapping.member_bytes);
	buf_u8(out, grant->wrapping.is_indexed);
	buf_u64(out, grant->wrapping.spool_bytes);
	buf_u8(out, grant->keeps_removed);
	buf_u8(out, grant->has_epoch);
	buf_u64(out, (uint64_t)grant->epoch);
	buf_u8(out, grant->is_draft);
}

void helper_grant_decode(struct cursor *in, struct helper_grant *out)
{
	out->jailed = cursor_u8(in);
	out->write_start = cursor_u64(in);
	out->write_end = cursor_u64(in);
	out->may_truncate = cursor_u8(in);
	out->overlay_bytes = cursor_u64(in);
	out->reads_spool = cursor_u8(in);
	out->spare = cursor_u8(in);
	out->wrapping.member_offset = cursor_u64(in);
	out->wrapping.member_bytes = cursor_u64(in);
	out->wrapping.is_indexed = cursor_u8(in);
	out->wrapping.spool_bytes = cursor_u64(in);
	out->keeps_removed = cursor_u8(in);
	out->has_epoch = cursor_u8(in);
	out->epoch = (int64_t)cursor_u64(in);
	out->is_draft = cursor_u8(in);
}

void helper_disk_encode(const struct helper_disk *disk, struct buf *out)
{
	buf_u64(out, disk->size_bytes);
	wire_put_text(out, disk->formats, sizeof(disk->formats));
	wire_put_text(out, disk->features, sizeof(disk->features));
	wire_put_text(out, disk->read_only, sizeof(disk->read_only));
	wire_put_text(out, disk->pinned_type, sizeof(disk->pinned_type));
	buf_u8(out, disk->has_snapshots);
}

void helper_disk_decode(struct cursor *in, struct helper_disk *out)
{
	out->size_bytes = cursor_u64(in);
	wire_text(in, out->formats, sizeof(out->formats));
	wire_text(in, out->features, sizeof(out->features));
	wire_text(in, out->read_only, sizeof(out->read_only));
	wire_text(in, out->pinned_type, sizeof(out->pinned_type));
	out->has_snapshots = cursor_u8(in);
}

void helper_volume_encode(const struct keel_volume *volume, struct buf *out)
{
	buf_u32(out, volume->partition);
	buf_u8(out, volume->readable != 0);
	buf_u64(out, volume->offset_bytes);
	buf_u64(out, volume->size_bytes);
	wire_put_text(out, volume->type, sizeof(volume->type));
}

bool helper_volume_decode(struct cursor *in, uint64_t image_bytes, struct keel_volume *out)
{
	*out = (struct keel_volume){ 0 };
	out->partition = cursor_u32(in);
	out->readable = cursor_u8(in) != 0;
	out->offset_bytes = cursor_u64(in);
	out->size_bytes = cursor_u64(in);
	wire_text(in, out->type, sizeof(out->type));
	return !in->overrun && out->offset_bytes <= image_bytes &&
	       out->size_bytes <= image_bytes - out->offset_bytes;
}

void helper_names_encode(const struct keel_volume_names *names, struct buf *out)
{
	wire_put_text(out, names->label, sizeof(names->label));
	wire_put_text(out, names->uuid, sizeof(names->uuid));
	wire_put_text(out, names->partition_name, sizeof(names->partition_name));
	wire_put_text(out, names->partition_uuid, sizeof(names->partition_uuid));
}

void helper_names_decode(struct cursor *in, struct keel_volume_names *out)
{
	*out = (struct keel_volume_names){ 0 };
	wire_text(in, out->label, sizeof(out->label));
	wire_text(in, out->uuid, sizeof(out->uuid));
	wire_text(in, out->partition_name, sizeof(out->partition_name));
	wire_text(in, out->partition_uuid, sizeof(out->partition_uuid));
}

void helper_hit_encode(const struct keel_found_volume *hit, struct buf *out)
{
	helper_volume_encode(&hit->volume, out);
	helper_names_encode(&hit->names, out);
	wire_put_text(out, hit->problem, sizeof(hit->problem));
	buf_u8(out, hit->is_nested != 0);
	buf_u64(out, hit->outer_offset_bytes);
}

bool helper_hit_decode(struct cursor *in, uint64_t image_bytes, struct keel_found_volume *out)
{
	bool valid = helper_volume_decode(in, INT64_MAX, &out->volume);

	helper_names_decode(in, &out->names);
	wire_text(in, out->problem, sizeof(out->problem));
	out->is_nested = cursor_u8(in) != 0;
	out->outer_offset_bytes = cursor_u64(in);
	return valid && !in->overrun && out->volume.offset_bytes < image_bytes &&
	       out->outer_offset_bytes <= out->volume.offset_bytes;
}
