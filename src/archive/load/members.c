/*
 * members.c - the sink for members. Data that lies as it is in the input file or the spool is left
 * there, and any other is handed over to keel. A file's position is its offset in one of the two.
 */
#include "archive/load/members.h"
#include "base/entry.h"

#define IN_SPOOL ((uint64_t)1 << 62)

static const struct source *source_of(const struct load *load, uint64_t position)
{
	return position & IN_SPOOL ? load->output->spool : load->file;
}

static int hand_over(struct load *load, const struct member *member, struct archive_file *file,
		     struct member_data *data, uint64_t *position, struct keel_error *err)
{
	buf_reset(&load->path);
	if (file->node)
		index_last_path(load->index, &load->path);
	if (load->path.failed)
		return FAIL_MEMORY(err);
	file->path = buf_span(&load->path);
	file->size_bytes = member->size_bytes;
	file->mode = member->mode & MODE_ALL;
	file->has_owner = member->has_owner;
	file->uid = member->uid;
	file->gid = member->gid;
	file->mtime = member->mtime;
	TRY(load->output->send(load->output, file, member, data, position, err));
	*position |= IN_SPOOL;
	return KEEL_OK;
}

/* Members that make no tree by themselves, such as a link to another, are no container image. */
static int add_to_layout(struct load *load, const struct member *member, struct index_added *out,
			 struct keel_error *err)
{
	int rc;

	if (!load->layout_index || !oci_may_need(member->path))
		return KEEL_OK;
	rc = index_add(load->layout_index, member, out, err);
	if (rc == KEEL_OK || rc == KEEL_ENOMEM)
		return rc;
	index_drop(&load->layout_index);
	out->takes_data = false;
	return KEEL_OK;
}

static int add_member(struct member_sink *sink, const struct member *member,
		      struct member_data *data, struct keel_error *err)
{
	struct load *load = CONTAINER_OF(sink, struct load, sink);
	struct index_added in_tree = { 0 }, in_layout = { 0 };
	struct archive_file file;
	uint64_t position;

	TRY(index_add(load->index, member, &in_tree, err));
	if (!load->oci)
		TRY(add_to_layout(load, member, &in_layout, err));
	file = (struct archive_file){
		.node = in_tree.takes_data ? in_tree.node : 0,
		.must_be_spooled = in_layout.takes_data,
		.stored_bytes = in_tree.takes_data ? in_tree.stored_bytes : in_layout.stored_bytes,
	};
	if (!(file.node || file.must_be_spooled) || !file.stored_bytes)
		return KEEL_OK;

	/* A layer's digest covers the bytes that pass now, and the file could change later. */
	if (data->source && (!load->oci || data->source == load->output->spool))
		position = data->source_offset | (data->source == load->file ? 0 : IN_SPOOL);
	else
		TRY(hand_over(load, member, &file, data, &position, err));
	if (in_tree.takes_data)
		index_set_position(load->index, in_tree.node, position);
	if (in_layout.takes_data)
		index_set_position(load->layout_index, in_layout.node, position);
	return KEEL_OK;
}

static int read_data(struct index_data *data, uint64_t position, uint64_t offset, void *out,
		     size_t bytes, struct keel_error *err)
{
	const struct source *source = source_of(CONTAINER_OF(data, struct load, data), position);

	return source->read(source, (position & ~IN_SPOOL) + offset, out, bytes, err);
}

static int open_layout_file(struct layout_files *layout, const char *path, struct stream **out,
			    uint64_t *size_bytes, struct keel_error *err)
{
	struct load *load = CONTAINER_OF(layout, struct load, layout);
	uint64_t position = 0;

	TRY(index_find_file(load->layout_index, path, &position, size_bytes, err));
	position = *size_bytes ? position : IN_SPOOL;
	return stream_on_source(source_of(load, position), position & ~IN_SPOOL, *size_bytes, out,
				err);
}

void members_init(struct load *load)
{
	load->sink = (struct member_sink){ .add = add_member,
					   .account_ids = load->account_ids,
					   .hasher = load->hasher };
	load->data.read = read_data;
	load->layout.open = open_layout_file;
}
