/* growth_plan.c - builds, encodes and validates a plan's list of edits. */
#include "proto/growth_plan.h"

static struct disk_edit *add(struct growth_plan *plan, enum disk_edit_kind kind, uint8_t region,
			     uint64_t at, uint64_t bytes)
{
	ASSERT(plan->count < DISK_MAX_EDITS && region < DISK_MAX_REGIONS);
	plan->edits[plan->count] = (struct disk_edit){ kind, region, at, .bytes = bytes };
	return &plan->edits[plan->count++];
}

void growth_plan_flush(struct growth_plan *plan, uint8_t region)
{
	add(plan, DISK_FLUSH, region, 0, 0);
}

void growth_plan_grow(struct growth_plan *plan)
{
	add(plan, DISK_GROW, 0, plan->disk_bytes, 0);
}

void growth_plan_write(struct growth_plan *plan, uint8_t region, uint64_t at, struct span data)
{
	ASSERT(at % DISK_SECTOR_BYTES + data.len <= DISK_SECTOR_BYTES);
	mem_copy(add(plan, DISK_WRITE, region, at, data.len)->data, data.ptr, data.len);
}

void growth_plan_copy(struct growth_plan *plan, uint8_t region, struct disk_range from, uint64_t at)
{
	add(plan, DISK_COPY, region, at, from.end - from.start)->from = from.start;
}

void growth_plan_zero(struct growth_plan *plan, uint8_t region, struct disk_range range)
{
	add(plan, DISK_ZERO, region, range.start, range.end - range.start);
}

struct disk_range growth_plan_region(const struct growth_plan *plan, uint8_t region)
{
	struct disk_range all = { 0 };

	for (const struct disk_edit *edit = plan->edits; edit < plan->edits + plan->count; edit++) {
		if (edit->region != region || !disk_edit_has_range(edit))
			continue;
		all.start = all.end ? MIN(all.start, edit->at) : edit->at;
		all.end = MAX(all.end, edit->at + edit->bytes);
	}
	return all;
}

bool growth_plan_touches(const struct growth_plan *plan, struct disk_range range)
{
	for (size_t i = 0; i < DISK_MAX_REGIONS; i++) {
		struct disk_range region = growth_plan_region(plan, (uint8_t)i);

		if (region.start < range.end && range.start < region.end)
			return true;
	}
	return false;
}

void disk_edit_encode(const struct disk_edit *edit, struct buf *out)
{
	buf_u8(out, (uint8_t)edit->kind);
	buf_u8(out, edit->region);
	buf_u64(out, edit->at);
	buf_u64(out, edit->bytes);
	buf_u64(out, edit->from);
	if (edit->kind == DISK_WRITE)
		buf_put(out, span_of(edit->data, (size_t)edit->bytes));
}

bool disk_edit_decode(struct cursor *in, struct disk_edit *out)
{
	struct span data;

	*out = (struct disk_edit){ .kind = cursor_u8(in) };
	out->region = cursor_u8(in);
	out->at = cursor_u64(in);
	out->bytes = cursor_u64(in);
	out->from = cursor_u64(in);
	if (out->kind > DISK_ZERO || out->region >= DISK_MAX_REGIONS || out->at > INT64_MAX ||
	    out->from > INT64_MAX || disk_edit_has_range(out) != (out->bytes != 0) ||
	    out->bytes > (out->kind == DISK_WRITE ? sizeof(out->data) : DISK_MAX_EDIT_BYTES))
		return false;
	data = cursor_span(in, out->kind == DISK_WRITE ? (size_t)out->bytes : 0);
	mem_copy(out->data, data.ptr, data.len);
	return !in->overrun;
}

void growth_plan_encode(const struct growth_plan *plan, struct buf *out)
{
	buf_u64(out, plan->volume_bytes);
	buf_u64(out, plan->disk_bytes);
	buf_u8(out, (uint8_t)plan->recovery);
	for (size_t i = 0; i < DISK_MAX_CLAIMS; i++) {
		buf_u64(out, plan->claims[i].start);
		buf_u64(out, plan->claims[i].end);
	}
	buf_u8(out, (uint8_t)plan->count);
	for (size_t i = 0; i < plan->count; i++)
		disk_edit_encode(&plan->edits[i], out);
}

/* Follow the disk's size through the edits. */
static bool decode_edits(struct cursor *in, uint64_t disk_bytes, struct growth_plan *plan)
{
	for (struct disk_edit *edit = plan->edits; edit < plan->edits + plan->count; edit++) {
		if (!disk_edit_decode(in, edit))
			return false;
		if (edit->kind == DISK_GROW) {
			if (edit->at != plan->disk_bytes || edit->at <= disk_bytes)
				return false;
			disk_bytes = edit->at;
		}
		if (MAX(edit->at, edit->from) + edit->bytes > disk_bytes)
			return false;
	}
	return disk_bytes == plan->disk_bytes;
}

bool growth_plan_decode(struct cursor *in, uint64_t disk_bytes, struct growth_plan *out)
{
	out->volume_bytes = cursor_u64(in);
	out->disk_bytes = cursor_u64(in);
	out->recovery = cursor_u8(in);
	for (struct disk_range *claim = out->claims; claim < out->claims + DISK_MAX_CLAIMS;
	     claim++) {
		claim->start = cursor_u64(in);
		claim->end = cursor_u64(in);
		if (claim->start > claim->end || claim->end > disk_bytes)
			return false;
	}
	out->count = cursor_u8(in);
	return !in->overrun && out->recovery <= DISK_GROWTH_DROPPED &&
	       out->volume_bytes <= out->disk_bytes && out->count <= DISK_MAX_EDITS &&
	       decode_edits(in, disk_bytes, out);
}
