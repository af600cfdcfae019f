/*
 * cpio.c - writes entries in the "newc" format, which is that of a Linux initramfs.
 *
 * Hard links are entries with one inode number, of which the first has the data. Each also says
 * how many there are, so the names are counted beforehand. Inodes are numbered in the order in
 * which they are written. Neither figure then depends on where the tree is stored.
 */
#include <string.h>

#include "jobs/export/format.h"

#define END_NAME "TRAILER!!!"

static int cpio_start(struct writer *writer, struct keel_error *err)
{
	return writer_check(writer, writer->la.set_format_newc(writer->archive), err);
}

static int check_size(const struct tree_entry *entry, struct keel_error *err)
{
	if (entry->stat.kind == KEEL_FILE && entry->stat.size_bytes > UINT32_MAX)
		return FAIL(err, KEEL_ELIMIT,
			    "cannot go in a cpio archive, whose files must be smaller than 4 GiB");
	return KEEL_OK;
}

/* Readers make a new symlink for each name, so each needs its target. */
static int find_linked(struct writer *writer, const struct tree_entry *entry,
		       struct linked_inode **out, struct keel_error *err)
{
	*out = NULL;
	return entry->stat.kind == KEEL_SYMLINK ? KEEL_OK
						: links_find(&writer->links, entry, out, err);
}

static int cpio_count(struct writer *writer, const struct tree_entry *entry, struct keel_error *err)
{
	struct linked_inode *linked;

	TRY(check_size(entry, err));
	TRY(find_linked(writer, entry, &linked, err));
	if (linked)
		linked->names++;
	return KEEL_OK;
}

/* Set the header's inode number and count of links, and say whether the inode is a new one. */
static int set_inode(struct writer *writer, const struct tree_entry *entry, bool *is_new,
		     struct keel_error *err)
{
	struct linked_inode alone = { .names = entry->stat.kind == KEEL_DIRECTORY ? 2 : 1 };
	struct linked_inode *linked;

	TRY(find_linked(writer, entry, &linked, err));
	/* A name that has appeared since the count becomes a copy. */
	if (!linked || linked->names_written == linked->names)
		linked = &alone;
	*is_new = linked->names_written++ == 0;
	if (*is_new && writer->last_inode == UINT32_MAX)
		return FAIL(err, KEEL_ELIMIT, "a cpio archive has no more inode numbers");
	if (*is_new)
		linked->number = ++writer->last_inode;
	writer->la.set_inode(writer->header, linked->number);
	writer->la.set_links(writer->header, linked->names);
	return KEEL_OK;
}

static int cpio_add(struct writer *writer, const struct member *member, struct keel_error *err)
{
	const struct keel_stat *stat = &member->entry->stat;
	bool is_new;

	TRY(check_size(member->entry, err));
	TRY(set_inode(writer, member->entry, &is_new, err));
	if (strcmp(member->name, END_NAME) == 0)
		writer->la.set_pathname(writer->header, "./" END_NAME);
	if (stat->kind != KEEL_FILE || !is_new) {
		writer->la.set_size(writer->header, 0);
		return writer_put_header(writer, err);
	}
	TRY(writer_find_ranges(writer, member, err));
	TRY(writer_put_header(writer, err));
	return writer_put_data(writer, member, stat->size_bytes, err);
}

const struct format format_cpio = {
	.traits = { "cpio", .holds_root = true, .holds_special = true, .holds_links = true,
		    .counts_names = true },
	.start = cpio_start,
	.count = cpio_count,
	.add = cpio_add,
};
