/*
 * tar.c - writes entries in the pax format, with hard links, holes and xattrs. Several functions
 * work around libarchive's handling of surrogates and of sparse files.
 */
#include <string.h>

#include "base/xattrs.h"
#include "jobs/export/format.h"
#include "jobs/export/pax.h"
#include "linux/sys/runtime.h"

enum { USTAR_NAME_BYTES = 100 };

static int tar_start(struct writer *writer, struct keel_error *err)
{
	TRY(writer_check(writer, writer->la.set_format_pax(writer->archive), err));
	/* The form of xattrs that GNU tar and container runtimes read. */
	return writer_check(writer, writer->la.set_options(writer->archive, "xattrheader=SCHILY"),
			    err);
}

/* `*out` is NULL if this is the inode's first name. */
static int find_first_name(struct writer *writer, const struct member *member, const char **out,
			   struct keel_error *err)
{
	struct linked_inode *linked;

	TRY(links_find(&writer->links, member->entry, &linked, err));
	*out = linked ? linked->first_name : NULL;
	if (!linked || linked->first_name)
		return KEEL_OK;
	linked->first_name = arena_copy(&writer->links.arena, span_str(member->name));
	return linked->first_name ? KEEL_OK : FAIL_MEMORY(err);
}

static int map_holes(struct writer *writer, const struct member *member, struct keel_error *err)
{
	TRY(writer_find_ranges(writer, member, err));
	/* libarchive writes the map of holes with the first data, so there has to be some. */
	if (member->entry->stat.size_bytes && !writer->ranges.count &&
	    !VEC_PUSH(HOST_HEAP, &writer->ranges, (struct range){ 0, 1 }))
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < writer->ranges.count; i++) {
		const struct range *range = &writer->ranges.at[i];

		writer->la.add_range(writer->header, (int64_t)range->start,
				     (int64_t)(range->end - range->start));
	}
	return KEEL_OK;
}

/*
 * libarchive would rewrite a pair of surrogates, which is how Java stores an emoji. It leaves
 * a header alone if any text in it is not UTF-8, and no reader finds a user of this name.
 */
static void keep_surrogates(struct writer *writer, struct span text)
{
	for (size_t i = 1; i < text.len; i++)
		if (text.ptr[i - 1] == 0xed && text.ptr[i] >= 0xa0)
			writer->la.set_uname(writer->header, "\xff");
}

/* libarchive gives a sparse file only as much of its name as the ustar fields hold. */
static int put_long_sparse_header(struct writer *writer, const char *name, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf amended = buf_on(HOST_HEAP);

	TRY(writer_hold_header(writer, err));
	pax_add_record(buf_span(&writer->held), "GNU.sparse.name", name, &amended);
	if (amended.failed)
		return FAIL_MEMORY(err);
	sink_write(&writer->sink, buf_span(&amended));
	return KEEL_OK;
}

static bool has_holes(const struct writer *writer, uint64_t size_bytes)
{
	const struct range *first = writer->ranges.at;

	return writer->ranges.count && first->end - first->start < size_bytes;
}

static int tar_add(struct writer *writer, const struct member *member, struct keel_error *err)
{
	const struct tree_entry *entry = member->entry;
	struct keel_xattr xattr;
	const char *first_name;

	keep_surrogates(writer, span_str(member->name));
	keep_surrogates(writer, entry->target);
	for (struct span rest = entry->xattrs; xattrs_next(&rest, &xattr);)
		writer->la.add_xattr(writer->header, xattr.name, xattr.value, xattr.value_bytes);
	TRY(find_first_name(writer, member, &first_name, err));
	if (first_name) {
		writer->la.set_hardlink(writer->header, first_name);
		keep_surrogates(writer, span_str(first_name));
		writer->la.set_size(writer->header, 0);
	} else if (entry->stat.kind == KEEL_FILE) {
		TRY(map_holes(writer, member, err));
	}
	if (has_holes(writer, entry->stat.size_bytes) && strlen(member->name) >= USTAR_NAME_BYTES)
		TRY(put_long_sparse_header(writer, member->name, err));
	else
		TRY(writer_put_header(writer, err));
	/* libarchive must be given zeros for the hole before each range, and discards them. */
	return writer_put_data(writer, member, 0, err);
}

const struct format format_tar = {
	.traits = { "tar", .holds_root = true, .holds_special = true, .holds_links = true,
		    .holds_holes = true, .holds_xattrs = true, .holds_any_time = true },
	.start = tar_start,
	.add = tar_add,
};
