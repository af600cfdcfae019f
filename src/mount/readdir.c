/*
 * readdir.c - the FUSE opendir and readdirplus handlers. Entries always come with their attributes,
 * so the kernel needs no lookups after a listing.
 *
 * A directory offset is one of the constants below, or a server's cursor plus AT_CURSORS.
 */
#include <errno.h>
#include <stdlib.h>

#include "base/text.h"
#include "mount/handlers.h"
#include "mount/tree_limits.h"

enum { AT_SELF, AT_PARENT, AT_DATA, AT_CURSORS };
#define AT_END INT64_MAX /* so the kernel's last request needs no server */

/* The least room that an entry takes. */
enum { LEAST_ENTRY_BYTES = 160 };

struct listing {
	fuse_req_t req;
	struct mounted_fs *fs;
	struct inode *dir;
	char *bytes;
	size_t len, room;
	bool full;
};

static bool has_room(struct listing *listing, const char *name)
{
	size_t bytes = fuse_add_direntry_plus(listing->req, NULL, 0, name, NULL, 0);

	listing->full |= bytes > listing->room - listing->len;
	return !listing->full;
}

static void put(struct listing *listing, const char *name, const struct fuse_entry_param *entry,
		off_t next)
{
	if (has_room(listing, name))
		listing->len +=
			fuse_add_direntry_plus(listing->req, listing->bytes + listing->len,
					       listing->room - listing->len, name, entry, next);
}

/* An entry without an inode, which the kernel looks up if it wants to. */
static void put_name(struct listing *listing, const char *name, const struct backend *backend,
		     uint64_t number, off_t next)
{
	const struct keel_stat stat = { .kind = KEEL_DIRECTORY, .inode = number };

	put(listing, name,
	    &(struct fuse_entry_param){ .attr = to_fuse_stat(listing->fs, backend, &stat) }, next);
}

static int put_item(struct listing *listing, const struct fs_item *item, off_t next)
{
	struct fuse_entry_param entry;
	char name[KEEL_NAME_MAX + 1];
	struct inode *inode;

	text_format(name, sizeof(name), "%.*s", SPAN_ARG(item->name));
	if (is_data_mount_point(listing->fs, listing->dir, item->name) || !has_room(listing, name))
		return KEEL_OK;
	TRY(tree_limits_count_entry(listing->fs, listing->dir, item->next));
	inode = inode_remember(&listing->fs->inodes, listing->dir->backend, listing->dir, item);
	if (!inode)
		return KEEL_ENOMEM;
	/* Its name is listed, so that the rest can be. Looking it up fails. */
	if (tree_limits_check_dentry(listing->fs, listing->dir, item->name, inode) < 0) {
		put_name(listing, name, inode->backend, inode->number, next);
		inode_forget(&listing->fs->inodes, inode, 1);
		return KEEL_OK;
	}
	entry = to_fuse_entry(listing->fs, inode, &item->entry.stat);
	put(listing, name, &entry, next);
	return KEEL_OK;
}

static int put_items(struct listing *listing, uint64_t cursor)
{
	CLEANUP(buf_free) struct buf items = buf_on(HOST_HEAP);
	struct fs_call call = inode_call(listing->dir, FS_READDIR);
	struct fs_item item;

	call.request.with = FS_WITH_TARGET;
	call.request.offset = cursor;
	/* One may be hidden by the data volume, and an empty reply would mean the end. */
	call.request.limit = (listing->room - listing->len) / LEAST_ENTRY_BYTES + 2;
	call.out = &items;
	if (!cursor)
		tree_limits_rewind(listing->dir);
	TRY(backend_call(listing->dir->backend, &call));
	for (struct span rest = buf_span(&items); !listing->full && fs_item_next(&rest, &item);) {
		bool last = !rest.len && !call.listing.more;

		if (!last && item.next >= AT_END - AT_CURSORS)
			return KEEL_EIO;
		TRY(put_item(listing, &item, last ? AT_END : (off_t)item.next + AT_CURSORS));
	}
	return KEEL_OK;
}

static int fill(struct listing *listing, off_t at)
{
	const struct inode *dir = listing->dir;
	struct mounted_fs *fs = listing->fs;

	if (at <= AT_SELF)
		put_name(listing, ".", dir->backend, dir->number, AT_PARENT);
	if (at <= AT_PARENT)
		put_name(listing, "..", dir == fs->data_root ? &fs->main : dir->backend,
			 dir == fs->root ? dir->number : dir->parent_number, AT_DATA);
	if (at <= AT_DATA && fs->data_root && dir == fs->root)
		put_name(listing, DATA_NAME, &fs->data, fs->data_root->number, AT_CURSORS);
	if (at == AT_END)
		return KEEL_OK;
	return put_items(listing, (uint64_t)(MAX(at, AT_CURSORS) - AT_CURSORS));
}

/* What was listed before a failure is sent. The next request meets the failure again. */
static void on_readdirplus(fuse_req_t req, fuse_ino_t ino, size_t room, off_t at,
			   struct fuse_file_info *file)
{
	struct listing listing = { req, fs_of(req), inode_of(req, ino), malloc(room),
				   .room = room };
	int rc = listing.bytes ? fill(&listing, at) : KEEL_ENOMEM;

	if (rc < 0 && !listing.len)
		reply_status(req, rc);
	else
		fuse_reply_buf(req, listing.bytes, listing.len);
	free(listing.bytes);
}

static void on_opendir(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
	file->keep_cache = file->cache_readdir = true;
	if (fs_of(req)->no_opendir_support)
		fuse_reply_err(req, ENOSYS);
	else
		fuse_reply_open(req, file);
}

void handle_listings(struct fuse_lowlevel_ops *ops)
{
	ops->opendir = on_opendir;
	ops->readdirplus = on_readdirplus;
}
