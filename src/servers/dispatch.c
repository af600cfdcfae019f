/*
 * dispatch.c - calls the filesystem operation for one request, and encodes its result in the reply.
 *
 * A result is validated by the client's own rules before it is sent. So damage that a parser lets
 * through is reported as KEEL_ECORRUPT, and not as a server that broke the protocol.
 */
#include "servers/dispatch.h"

#include "base/error.h"
#include "proto/result.h"
#include "proto/wire.h"

/* The entries of one readdir, before their targets and xattrs are read. */
struct page {
	struct buf *items;
	size_t room_bytes;
	uint64_t room_items;
	bool more;
};

static int damaged(const char *what, struct keel_error *err)
{
	return FAIL(err, KEEL_ECORRUPT, "an entry has %s", what);
}

static int load_target(struct server *server, fs_node node, struct span *out,
		       struct keel_error *err)
{
	buf_reset(&server->target);
	TRY(server->fs->ops->readlink(server->fs, node, &server->target, err));
	*out = buf_span(&server->target);
	if (server->target.failed)
		return FAIL_MEMORY(err);
	return target_is_valid(*out) ? KEEL_OK : damaged("an invalid symlink target", err);
}

static int load_xattrs(struct server *server, fs_node node, struct span *out,
		       struct keel_error *err)
{
	buf_reset(&server->xattrs);
	TRY(server->fs->ops->get_xattrs(server->fs, node, &server->xattrs, err));
	*out = buf_span(&server->xattrs);
	if (server->xattrs.failed)
		return FAIL_MEMORY(err);
	return xattrs_are_valid(*out) ? KEEL_OK : damaged("invalid xattrs", err);
}

static int put_item(struct server *server, const struct fs_request *request, struct fs_item *item,
		    struct keel_error *err)
{
	const struct fs_entry *entry = &item->entry;
	const char *fault;

	if (request->with & FS_WITH_TARGET && entry->stat.kind == KEEL_SYMLINK)
		TRY(load_target(server, entry->node, &item->target, err));
	if (request->with & FS_WITH_XATTRS && !(entry->stat.flags & KEEL_STAT_NO_XATTRS))
		TRY(load_xattrs(server, entry->node, &item->xattrs, err));
	fault = fs_item_fault(item, request);
	if (fault)
		return damaged(fault, err);
	fs_item_encode(item, &server->reply);
	return KEEL_OK;
}

/* A span whose length is filled in by close_span(), once its bytes have been appended. */
static size_t open_span(struct buf *reply)
{
	buf_u32(reply, 0);
	return reply->len;
}

static void close_span(struct buf *reply, size_t start)
{
	if (!reply->failed)
		store_le32(reply->ptr + start - 4, (uint32_t)(reply->len - start));
}

static struct span data_of(const struct server *server, const struct fs_request *request)
{
	return span_of(server->window.ptr + request->data_offset, (size_t)request->data_bytes);
}

/* Write a new file's contents. That changes the mtime, so the requested one is set again. */
static int fill_new_file(struct server *server, const struct fs_request *request,
			 struct fs_entry *entry, struct keel_error *err)
{
	struct attrs time = { .mask = KEEL_ATTR_MTIME, .mtime = request->made.attrs.mtime };
	struct filesystem *fs = server->fs;
	fs_node node = entry->node;

	TRY(fs->ops->write(fs, node, 0, data_of(server, request), err));
	if (request->made.attrs.mask & KEEL_ATTR_MTIME)
		TRY(fs->ops->set_attrs(fs, node, &time, err));
	return fs->ops->stat(fs, node, entry, err);
}

static int create(struct server *server, const struct fs_request *request, struct fs_entry *entry,
		  struct keel_error *err)
{
	struct filesystem *fs = server->fs;
	struct keel_error second;
	int rc;

	TRY(fs->ops->create(fs, request->node, request->name, &request->made, entry, err));
	rc = request->data_bytes ? fill_new_file(server, request, entry, err) : KEEL_OK;
	if (rc < 0 && fs->ops->unlink(fs, request->node, request->name, &second) < 0) {
		error_append(err, "; part of the file remains: ");
		error_append_cause(err, &second);
	}
	return rc;
}

static int answer_item(struct server *server, const struct fs_request *request,
		       struct keel_error *err)
{
	struct filesystem *fs = server->fs;
	size_t start = open_span(&server->reply);
	struct fs_item item = { 0 };

	if (request->op == FS_CREATE)
		TRY(create(server, request, &item.entry, err));
	else if (request->op == FS_LOOKUP)
		TRY(fs->ops->lookup(fs, request->node, request->name, &item.entry, err));
	else
		TRY(fs->ops->stat(fs, request->op == FS_ROOT ? fs->root : request->node,
				  &item.entry, err));
	TRY(put_item(server, request, &item, err));
	close_span(&server->reply, start);
	return KEEL_OK;
}

static bool collect(void *context, struct span name, const struct fs_entry *entry, uint64_t next)
{
	struct fs_item item = { .name = name, .next = next, .entry = *entry };
	struct page *page = context;

	if (page->items->len >= page->room_bytes || !page->room_items || page->items->failed) {
		page->more = true;
		return false;
	}
	fs_item_encode(&item, page->items);
	page->room_items--;
	return true;
}

static int answer_listing(struct server *server, const struct fs_request *request,
			  struct keel_error *err)
{
	struct page page = { .items = &server->listed,
			     .room_bytes = REPLY_FULL_BYTES - server->reply.len,
			     .room_items = request->limit ? request->limit : UINT64_MAX };
	size_t start = open_span(&server->reply);
	struct filesystem *fs = server->fs;
	struct fs_item item;
	struct span rest;

	buf_reset(page.items);
	TRY((request->op == FS_CHANGES ? fs->ops->changes : fs->ops->readdir)(
		fs, request->node, request->offset, collect, &page, err));
	if (page.items->failed)
		return FAIL_MEMORY(err);
	for (rest = buf_span(page.items); fs_item_next(&rest, &item);) {
		int rc = put_item(server, request, &item, err);

		if (rc < 0) {
			error_prefix(err, "%.*s", SPAN_ARG(item.name));
			return rc;
		}
		if (server->reply.len >= REPLY_FULL_BYTES)
			break;
	}
	close_span(&server->reply, start);
	buf_u8(&server->reply, page.more || rest.len);
	return KEEL_OK;
}

static int answer_read(struct server *server, const struct fs_request *request,
		       struct keel_error *err)
{
	size_t got = 0;

	TRY(server->fs->ops->read(server->fs, request->node, request->offset,
				  server->window.ptr + request->data_offset,
				  (size_t)request->data_bytes, &got, err));
	buf_u64(&server->reply, got);
	return KEEL_OK;
}

static int answer_range(struct server *server, const struct fs_request *request,
			struct keel_error *err)
{
	uint64_t start = 0, end = 0;

	TRY(server->fs->ops->next_data(server->fs, request->node, request->offset, &start, &end,
				       err));
	buf_u64(&server->reply, start);
	buf_u64(&server->reply, end);
	return KEEL_OK;
}

static int answer_mapping(struct server *server, const struct fs_request *request,
			  struct keel_error *err)
{
	struct fs_mapping mapping = { 0 };

	TRY(server->fs->ops->locate(server->fs, request->node, request->offset,
				    request->limit ? request->limit : UINT64_MAX, &mapping, err));
	fs_mapping_encode(&mapping, &server->reply);
	return KEEL_OK;
}

static int no_layers(struct keel_error *err)
{
	return FAIL(err, KEEL_ENOTSUP, "this filesystem is not an overlay");
}

static int answer_bytes(struct server *server, const struct fs_request *request,
			struct keel_error *err)
{
	struct span bytes;

	TRY((request->op == FS_READLINK ? load_target : load_xattrs)(server, request->node, &bytes,
								     err));
	wire_put_span(&server->reply, bytes);
	return KEEL_OK;
}

static int answer_usage(struct server *server)
{
	struct fs_usage usage = { 0 };

	server->fs->ops->usage(server->fs, &usage);
	fs_usage_encode(&usage, &server->reply);
	return KEEL_OK;
}

static int answer_growth(struct server *server, const struct fs_request *request,
			 struct keel_error *err)
{
	struct filesystem *fs = server->fs;
	struct fs_description description = { 0 };
	struct fs_growth growth = { 0 };

	if (!fs->ops->grow) {
		fs->ops->describe(fs, &description);
		return FAIL(err, KEEL_ENOTSUP, "a volume of the format %s cannot grow",
			    description.format);
	}
	TRY((request->op == FS_GROW ? fs->ops->grow : fs->ops->check_grow)(fs, request->offset,
									   &growth, err));
	fs_growth_encode(&growth, &server->reply);
	return KEEL_OK;
}

static int answer_description(struct server *server, fs_node node)
{
	struct fs_description description = { 0 };

	server->fs->ops->describe(server->fs, &description);
	if (node != server->fs->root)
		fs_traits_below_root(&description.traits);
	fs_description_encode(&description, &server->reply);
	return KEEL_OK;
}

int server_dispatch(struct server *server, const struct fs_request *request, struct keel_error *err)
{
	struct filesystem *fs = server->fs;
	const struct filesystem_ops *ops = fs->ops;
	fs_node node = request->node;

	switch (request->op) {
	case FS_ROOT:
	case FS_STAT:
	case FS_LOOKUP:
	case FS_CREATE:
		return answer_item(server, request, err);
	case FS_READDIR:
		return answer_listing(server, request, err);
	case FS_OPEN:
		return ops->open ? ops->open(fs, node, err) : KEEL_OK;
	case FS_CLOSE:
		return ops->close ? ops->close(fs, node, err) : KEEL_OK;
	case FS_READ:
		return answer_read(server, request, err);
	case FS_NEXT_DATA:
		return answer_range(server, request, err);
	case FS_READLINK:
	case FS_GET_XATTRS:
		return answer_bytes(server, request, err);
	case FS_STATFS:
		return answer_usage(server);
	case FS_DESCRIBE:
		return answer_description(server, request->node);
	case FS_WRITE:
		return ops->write(fs, node, request->offset, data_of(server, request), err);
	case FS_TRUNCATE:
		return ops->truncate(fs, node, request->offset, err);
	case FS_FALLOCATE:
		if (!ops->fallocate)
			return FAIL(err, KEEL_ENOTSUP, "this filesystem has no fallocate");
		return ops->fallocate(fs, node, (enum fs_fallocate)request->how, request->offset,
				      request->space_bytes, err);
	case FS_SET_ATIME:
		if (!ops->set_atime)
			return FAIL(err, KEEL_ENOTSUP, "this filesystem keeps no access times");
		return ops->set_atime(fs, node, request->time, err);
	case FS_SET_ATTRS:
		return ops->set_attrs(fs, node, &request->made.attrs, err);
	case FS_LINK:
		return ops->link(fs, request->other, node, request->name, err);
	case FS_UNLINK:
		return ops->unlink(fs, node, request->name, err);
	case FS_RMDIR:
		return ops->rmdir(fs, node, request->name, err);
	case FS_RENAME:
		return ops->rename(fs, node, request->name, request->other, request->other_name,
				   (enum fs_rename)request->how, err);
	case FS_FSYNC:
		return server->rights & FS_RIGHT_WRITE ? ops->fsync(fs, node, err) : KEEL_OK;
	case FS_DEFER_COMMIT:
		if (!ops->defer_commit)
			return FAIL(err, KEEL_ENOTSUP, "this filesystem cannot defer a commit");
		return ops->defer_commit(fs, err);
	case FS_RESUME_COMMITS:
		return ops->resume_commits ? ops->resume_commits(fs, err) : KEEL_OK;
	case FS_CHECK_GROW:
	case FS_GROW:
		return answer_growth(server, request, err);
	case FS_LOCATE:
		return ops->locate ? answer_mapping(server, request, err) : no_layers(err);
	case FS_CHANGES:
		return ops->changes ? answer_listing(server, request, err) : no_layers(err);
	case FS_UNMOUNT:
		server->fs = NULL;
		return ops->unmount(fs, err);
	default:
		return FAIL(err, KEEL_EINVAL, "unknown operation");
	}
}
