/*
 * tar_member.c - combines a member's header block with its GNU and pax headers. Whatever their
 * order, a pax record beats a GNU long name, and that beats the block.
 */
#include "archive/tar/tar_member.h"

#include "archive/tar/pax_xattrs.h"
#include "base/entry.h"
#include "linux/sys/runtime.h"

struct tar_member tar_member_new(void)
{
	return (struct tar_member){ .xattrs = buf_on(HOST_HEAP) };
}

void tar_member_free(struct tar_member *self)
{
	header_free(&self->header);
	VEC_FREE(HOST_HEAP, &self->map.extents);
	buf_free(&self->xattrs);
}

static struct span either(struct span preferred, struct span fallback)
{
	return preferred.ptr ? preferred : fallback;
}

static uint32_t kind_of_type(uint8_t type)
{
	switch (type) {
	case TAR_SYMLINK:
		return KEEL_SYMLINK;
	case TAR_CHAR_DEVICE:
		return KEEL_CHAR_DEVICE;
	case TAR_BLOCK_DEVICE:
		return KEEL_BLOCK_DEVICE;
	case TAR_DIRECTORY:
	case TAR_GNU_DUMPDIR:
		return KEEL_DIRECTORY;
	case TAR_FIFO:
		return KEEL_FIFO;
	default:
		return KEEL_FILE;
	}
}

static bool is_sparse(const struct tar_headers *headers)
{
	const uint8_t type = headers->block[TAR_TYPE_AT];

	return type == TAR_GNU_SPARSE ||
	       (headers->pax.is_sparse && type != TAR_HARD_LINK && kind_of_type(type) == KEEL_FILE);
}

static int decode_block(struct tar_member *self, const struct tar_headers *headers,
			struct stream *stream, struct keel_error *err)
{
	const struct span block = span_of(headers->block, TAR_BLOCK_BYTES);
	const struct header_input input = { .format = ARCHIVE_FORMAT_TAR, .start = block };

	if (headers->pax.has_size)
		self->stored_bytes = headers->pax.size_bytes;
	else
		TRY(tar_block_size(headers->block, &self->stored_bytes, err));
	TRY(tar_block_check_numbers(headers->block, err));
	if (!is_sparse(headers))
		return header_decode(&self->header, &input, err);
	return sparse_decode(&self->header, block, headers->records, &headers->pax, stream,
			     &self->stored_bytes, &self->map, err);
}

static bool conflict(struct span a, struct span b)
{
	return a.ptr && b.ptr && !span_equal(a, b);
}

static void apply_extensions(struct member *member, const struct tar_headers *headers)
{
	const struct pax *pax = &headers->pax;

	member->path = either(either(pax->sparse_path, pax->path),
			      either(headers->long_name, member->path));
	member->target = either(pax->link_path, either(headers->long_link, member->target));
	member->is_ambiguous = conflict(pax->path, headers->long_name) ||
			       conflict(pax->link_path, headers->long_link);
	if (pax->has_uid)
		member->uid = pax->uid;
	if (pax->has_gid)
		member->gid = pax->gid;
	if (pax->has_mtime)
		member->mtime = pax->mtime;
	member->has_unread_xattrs = pax->has_global_xattrs;
}

/* Only a regular file and a dumpdir have data, whatever size the header of another states. */
static void set_kind_and_size(struct tar_member *self, const struct tar_headers *headers)
{
	const uint8_t type = headers->block[TAR_TYPE_AT];
	struct member *member = &self->member;

	member->kind = kind_of_type(type);
	member->is_sparse = is_sparse(headers);
	if (type == TAR_HARD_LINK)
		member->link_path = member->target;
	else if (member->kind == KEEL_FILE && !member->is_sparse &&
		 span_ends_with(member->path, "/"))
		member->kind = KEEL_DIRECTORY;
	/* Go gives such a name its data, in which GNU tar looks for the next header. */
	member->is_ambiguous |= type && member->kind != kind_of_type(type) && self->stored_bytes;

	if (member->is_sparse) {
		member->size_bytes = self->map.file_bytes;
		member->extents = self->map.extents.at;
		member->extent_count = self->map.extents.count;
	} else if (member->kind == KEEL_FILE && type != TAR_HARD_LINK) {
		member->size_bytes = self->stored_bytes;
	} else if (type != TAR_GNU_DUMPDIR) {
		self->stored_bytes = 0;
	}
	if (member->kind != KEEL_SYMLINK)
		member->target = (struct span){ 0 };
	if (!kind_is_device(member->kind))
		member->dev_major = member->dev_minor = 0;
}

static int read_xattrs(struct tar_member *self, const struct tar_headers *headers,
		       struct keel_error *err)
{
	struct archive_entry *entry = self->header.entry;
	const struct owner_names names = {
		either(headers->pax.user, text_or_empty(archive_entry_uname(entry))),
		either(headers->pax.group, text_or_empty(archive_entry_gname(entry))),
		self->account_ids,
	};

	buf_reset(&self->xattrs);
	return pax_read_xattrs(headers->records, names, &self->xattrs, &self->member, err);
}

static int complete(struct tar_member *self, const struct tar_headers *headers,
		    struct keel_error *err)
{
	const bool is_link = headers->block[TAR_TYPE_AT] == TAR_HARD_LINK;

	if (is_link && !self->member.target.len)
		return FAIL(err, KEEL_ECORRUPT, "a hard link has no target");
	set_kind_and_size(self, headers);
	return headers->pax.has_xattrs && !is_link ? read_xattrs(self, headers, err) : KEEL_OK;
}

int tar_member_decode(struct tar_member *self, const struct tar_headers *headers,
		      struct stream *stream, struct keel_error *err)
{
	TRY(decode_block(self, headers, stream, err));
	self->member = header_to_member(&self->header);
	apply_extensions(&self->member, headers);
	if (!self->member.path.len && kind_of_type(headers->block[TAR_TYPE_AT]) != KEEL_DIRECTORY)
		return FAIL(err, KEEL_ECORRUPT, "%s gives an entry an empty name",
			    headers->pax.path.ptr ? "a pax header" : "a header");
	return member_error(self->member.path, complete(self, headers, err), err);
}
