/*
 * directory.c - listing directories, and finding names in them.
 *
 * A listing is sorted by name, and cut into runs that each have a header. A large
 * directory's inode also has an index, with the position and first name of one run
 * in each block. A cursor is the number of bytes of the listing that have been read.
 *
 * Lookups trust the order and the index, so a listing checks both as it passes them.
 * Otherwise an image could show one file to `cat` and install another.
 */
#include "base/entry.h"
#include "servers/squashfs/volume.h"

enum { RUN_HEADER_BYTES = 12, MAX_RUN_ENTRIES = 256, ENTRY_BYTES = 8, INDEX_ENTRY_BYTES = 12 };

#define BAD_INDEX "a directory's index does not match its entries"

/* An entry of a directory's index. */
struct index_entry {
	uint32_t done_bytes;
	struct sqfs_stream run; /* the listing, from there on */
	struct sqfs_stream rest; /* the index, after this entry */
	size_t name_bytes;
	uint8_t name[KEEL_NAME_MAX];
};

static struct span listing_name(const struct sqfs_listing *listing)
{
	return span_of(listing->name, listing->name_bytes);
}

static bool listing_ended(const struct sqfs_listing *listing)
{
	return listing->done_bytes == listing->total_bytes && !listing->run_left;
}

static int listing_take(struct sqfs_volume *vol, struct sqfs_listing *listing, void *to,
			uint32_t bytes, struct keel_error *err)
{
	if (bytes > listing->total_bytes - listing->done_bytes)
		return SQFS_DAMAGED(err, "a directory ends in the middle of an entry");
	listing->done_bytes += bytes;
	return sqfs_stream_read(vol, &listing->stream, to, bytes, err);
}

static int start_run(struct sqfs_volume *vol, struct sqfs_listing *listing, struct keel_error *err)
{
	uint8_t raw[RUN_HEADER_BYTES];

	TRY(listing_take(vol, listing, raw, sizeof(raw), err));
	if (load_le32(raw) >= MAX_RUN_ENTRIES)
		return SQFS_DAMAGED(err, "a directory header counts more than %d entries",
				    MAX_RUN_ENTRIES);
	listing->run_left = load_le32(raw) + 1;
	listing->run_block = load_le32(raw + 4);
	return KEEL_OK;
}

static int take_name(struct sqfs_volume *vol, struct sqfs_listing *listing, uint32_t bytes,
		     struct keel_error *err)
{
	uint8_t raw[KEEL_NAME_MAX];
	struct span name = span_of(raw, bytes);
	int order;

	if (bytes > sizeof(raw))
		return SQFS_DAMAGED(err, "a directory holds a name of %u bytes", bytes);
	TRY(listing_take(vol, listing, raw, bytes, err));
	if (!name_is_valid(name))
		return SQFS_DAMAGED(err, "a directory holds the illegal name \"%.*s\"",
				    SPAN_ARG(name));
	order = span_compare(name, listing_name(listing));
	if (order <= 0)
		return SQFS_DAMAGED(err, "a directory holds the name \"%.*s\" %s", SPAN_ARG(name),
				    order ? "out of order" : "twice");
	mem_copy(listing->name, raw, bytes);
	listing->name_bytes = (uint16_t)bytes;
	return KEEL_OK;
}

static struct sqfs_stream stream_at(const struct sqfs_volume *vol, uint32_t block, uint32_t offset)
{
	return sqfs_stream_at("directory table", vol->super.directories_at, vol->super.used_bytes,
			      (uint64_t)block << 16 | offset);
}

static int peek_index(struct sqfs_volume *vol, const struct sqfs_listing *listing,
		      struct index_entry *out, struct keel_error *err)
{
	uint8_t raw[INDEX_ENTRY_BYTES];

	out->rest = listing->index;
	TRY(sqfs_stream_read(vol, &out->rest, raw, sizeof(raw), err));
	out->done_bytes = load_le32(raw);
	out->run = stream_at(vol, load_le32(raw + 4),
			     (listing->first_offset + out->done_bytes) % SQFS_METADATA_BYTES);
	if (out->done_bytes >= listing->total_bytes || load_le32(raw + 8) >= sizeof(out->name))
		return SQFS_DAMAGED(err, BAD_INDEX);
	out->name_bytes = load_le32(raw + 8) + 1;
	return sqfs_stream_read(vol, &out->rest, out->name, out->name_bytes, err);
}

static void advance_index(struct sqfs_listing *listing, const struct index_entry *next)
{
	listing->index = next->rest;
	listing->index_left--;
}

static int take_entry(struct sqfs_volume *vol, struct sqfs_listing *listing, struct keel_error *err)
{
	uint8_t raw[ENTRY_BYTES];

	listing->run_left--;
	TRY(listing_take(vol, listing, raw, sizeof(raw), err));
	listing->inode_offset = load_le16(raw);
	listing->type = load_le16(raw + 4);
	return take_name(vol, listing, load_le16(raw + 6) + 1U, err);
}

static int take_first_of_run(struct sqfs_volume *vol, struct sqfs_listing *listing,
			     struct keel_error *err)
{
	struct sqfs_stream run = listing->stream;
	uint32_t done_bytes = listing->done_bytes;
	struct index_entry next;

	TRY(start_run(vol, listing, err));
	TRY(take_entry(vol, listing, err));
	if (!listing->index_left)
		return KEEL_OK;
	TRY(peek_index(vol, listing, &next, err));
	if (next.done_bytes > done_bytes)
		return KEEL_OK;
	if (next.done_bytes != done_bytes || next.run.block_at != run.block_at ||
	    next.run.offset != run.offset ||
	    !span_equal(span_of(next.name, next.name_bytes), listing_name(listing)))
		return SQFS_DAMAGED(err, BAD_INDEX);
	advance_index(listing, &next);
	return KEEL_OK;
}

static int listing_next(struct sqfs_volume *vol, struct sqfs_listing *listing,
			struct keel_error *err)
{
	TRY(listing->run_left ? take_entry(vol, listing, err)
			      : take_first_of_run(vol, listing, err));
	if (listing_ended(listing) && listing->index_left)
		return SQFS_DAMAGED(err, BAD_INDEX);
	return KEEL_OK;
}

static int listing_stat(struct sqfs_volume *vol, const struct sqfs_listing *listing,
			struct fs_entry *out, struct keel_error *err)
{
	uint64_t ref = (uint64_t)listing->run_block << 16 | listing->inode_offset;

	TRY(sqfs_stat(&vol->fs, sqfs_node_of(ref), out, err));
	if (out->stat.kind != sqfs_kind_of(listing->type))
		return SQFS_DAMAGED(err, "the entry \"%.*s\" and its inode differ in type",
				    SPAN_ARG(listing_name(listing)));
	return KEEL_OK;
}

/* Start as late as the index allows: before `cursor`, and unless it is empty, by `name`. */
static int listing_open(struct sqfs_volume *vol, fs_node dir, uint64_t cursor, struct span name,
			struct sqfs_listing *out, struct keel_error *err)
{
	struct sqfs_inode inode;
	struct index_entry next;

	TRY(sqfs_inode_load(vol, dir, &inode, err));
	if (inode.stat.kind != KEEL_DIRECTORY)
		return FAIL_PLAIN(err, KEEL_ENOTDIR);
	*out = (struct sqfs_listing){ .dir = dir,
				      .stream = stream_at(vol, inode.dir.block, inode.dir.offset),
				      .index = inode.body,
				      .first_offset = inode.dir.offset,
				      .total_bytes = inode.dir.listing_bytes,
				      .index_left = inode.dir.index_count };
	while (cursor && out->index_left) {
		TRY(peek_index(vol, out, &next, err));
		if (next.done_bytes >= cursor ||
		    (name.len && span_compare(span_of(next.name, next.name_bytes), name) > 0))
			break;
		out->done_bytes = next.done_bytes;
		out->stream = next.run;
		advance_index(out, &next);
	}
	return KEEL_OK;
}

int sqfs_lookup(struct filesystem *fs, fs_node dir, struct span name, struct fs_entry *out,
		struct keel_error *err)
{
	struct sqfs_volume *vol = sqfs_volume_of(fs);
	struct sqfs_listing listing;
	int order = -1;

	TRY(listing_open(vol, dir, UINT64_MAX, name, &listing, err));
	while (order < 0 && !listing_ended(&listing)) {
		TRY(listing_next(vol, &listing, err));
		order = span_compare(listing_name(&listing), name);
	}
	return order ? FAIL_PLAIN(err, KEEL_ENOENT) : listing_stat(vol, &listing, out, err);
}

int sqfs_readdir(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
		 void *context, struct keel_error *err)
{
	struct sqfs_volume *vol = sqfs_volume_of(fs);
	struct sqfs_listing listing = vol->paused;
	struct fs_entry entry;

	if (!cursor || listing.dir != dir || listing.done_bytes != cursor)
		TRY(listing_open(vol, dir, cursor, (struct span){ 0 }, &listing, err));
	while (!listing_ended(&listing)) {
		TRY(listing_next(vol, &listing, err));
		if (listing.done_bytes <= cursor)
			continue;
		TRY(listing_stat(vol, &listing, &entry, err));
		if (!emit(context, listing_name(&listing), &entry, listing.done_bytes))
			break;
		vol->paused = listing;
	}
	return KEEL_OK;
}
