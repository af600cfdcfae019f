/*
 * create.c - creates files, directories, symlinks and special files with exactly the requested
 * attributes.
 *
 * An entry is created with its final mode and then examined with statx(), because the umask, a
 * setgid directory or a default ACL may have altered it. Only the differences are corrected, so a
 * file usually takes five calls: openat, pwrite, statx, futimens and close. The statx comes after
 * the write: once a file's times have been queried, Linux updates them at the next write, and so
 * journals the inode again.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/entry.h"
#include "base/text.h"
#include "linux/dirstore/internal.h"
#include "linux/sys/fakeroot.h"
#include "linux/sys/file_type.h"

/* Set-id bits are added later, because chown() and write() would clear them. */
static mode_t first_mode(const struct store_item *item)
{
	mode_t mode = item->attrs.mode & (ACCESSPERMS | MODE_STICKY);

	/* Under fakeroot, a mode that shuts the owner out has to come from a (fake) chmod(). */
	return fakeroot_is_loaded() ? mode | S_IRUSR | S_IWUSR : mode;
}

/* Which attributes a new entry that looks like `stat` has yet to be given. */
static struct attrs attrs_still_needed(const struct dirstore *ds, const struct store_item *item,
				       const struct keel_stat *stat)
{
	struct attrs attrs = item->attrs;

	/* `fakeroot -u` shows a new entry with its real owner. */
	if (ds->store.fakeroot) {
		attrs.uid = attrs.mask & KEEL_ATTR_UID ? attrs.uid : ds->store.uid;
		attrs.gid = attrs.mask & KEEL_ATTR_GID ? attrs.gid : ds->store.gid;
		attrs.mask |= KEEL_ATTR_UID | KEEL_ATTR_GID;
	}
	/* It may have its directory's group. If the uid is not ours, the mount sets owners. */
	if (!(attrs.mask & KEEL_ATTR_GID) && stat->gid != ds->store.gid &&
	    stat->uid == ds->store.uid && ds->store.guarantee != KEEL_GUARANTEE_UNTESTED) {
		attrs.gid = ds->store.gid;
		attrs.mask |= KEEL_ATTR_GID;
	}
	if (!attrs.xattrs.len)
		attrs.mask &= ~(uint32_t)KEEL_ATTR_XATTRS;
	if (attrs.mask == KEEL_ATTR_MODE && attrs.mode == stat->mode)
		attrs.mask = 0;
	return attrs;
}

static int apply_attrs(struct dirstore *ds, struct store_item *item, struct pin *pin,
		       struct keel_error *err)
{
	struct attrs attrs = attrs_still_needed(ds, item, &pin->stat);

	return pin_set_attrs(pin, &attrs, true,
			     item->flags & STORE_ITEM_LENIENT ? &item->lost : NULL, err);
}

int dirstore_write(struct store *store, store_handle file, uint64_t offset, struct span data,
		   struct keel_error *err)
{
	if (offset > INT64_MAX || data.len > INT64_MAX - offset)
		return fail_errno(err, EFBIG, NULL);
	for (size_t done = 0; done < data.len;) {
		ssize_t part = TEMP_FAILURE_RETRY(pwrite(handle_fd(file), data.ptr + done,
							 data.len - done, (off_t)(offset + done)));

		if (part <= 0)
			return fail_errno(err, part ? errno : ENOSPC, NULL);
		done += (size_t)part;
	}
	flush_set_hint(&dirstore_of(store)->set, handle_fd(file), offset, data.len);
	return KEEL_OK;
}

/* The file has its contents. Takes the pin's descriptor unless the attributes fail. */
static int finish_file(struct dirstore *ds, struct store_item *item, struct pin *pin,
		       struct keel_error *err)
{
	TRY(apply_attrs(ds, item, pin, err));
	if (item->flags & STORE_ITEM_SCRATCH)
		return check_call(close(fd_take(&pin->fd)), err);
	return flush_set_take(&ds->set, fd_take(&pin->fd), true, err);
}

static int create_file(struct dirstore *ds, struct store_item *item, bool inherits,
		       struct keel_error *err)
{
	CLEANUP(pin_drop) struct pin pin = { .owned = true, .stat.kind = KEEL_FILE };
	bool streamed = item->flags & STORE_ITEM_STREAM;

	pin.fd = openat(handle_fd(item->dentry.dir), item->dentry.name,
			O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, first_mode(item));
	TRY(check_call(pin.fd, err));
	if (inherits)
		TRY(pin_remove_acls(&pin, err));
	if (!streamed)
		TRY(dirstore_write(&ds->store, pin.fd, 0, item->data, err));
	TRY(dirstore_stat(&ds->store, (struct store_dentry){ pin.fd, NULL }, &pin.stat, err));
	item->inode = pin.stat.inode;
	if (!streamed)
		return finish_file(ds, item, &pin, err);
	item->file = fd_take(&pin.fd);
	return KEEL_OK;
}

int dirstore_finish(struct store *store, struct store_item *item, uint64_t size_bytes,
		    struct keel_error *err)
{
	CLEANUP(pin_drop) struct pin pin = { .fd = handle_fd(item->file), .owned = true };

	if (size_bytes > INT64_MAX)
		return fail_errno(err, EFBIG, NULL);
	TRY(dirstore_stat(store, (struct store_dentry){ item->file, NULL }, &pin.stat, err));
	if (pin.stat.size_bytes != size_bytes)
		TRY(check_call(ftruncate(pin.fd, (off_t)size_bytes), err));
	return finish_file(dirstore_of(store), item, &pin, err);
}

static int make_symlink(int dir, const char *name, struct span target)
{
	char text[KEEL_TARGET_MAX + 1];

	if (target.len > KEEL_TARGET_MAX) {
		errno = ENAMETOOLONG;
		return -1;
	}
	mem_copy(text, target.ptr, target.len);
	text[target.len] = 0;
	return symlinkat(text, dir, name);
}

static int make_entry(const struct store_item *item, const char *name)
{
	int dir = handle_fd(item->dentry.dir);
	dev_t device = kind_is_device(item->kind) ? makedev(item->dev_major, item->dev_minor) : 0;
	mode_t mode = kind_to_mode(item->kind) | first_mode(item);

	if (item->kind == KEEL_SYMLINK)
		return make_symlink(dir, name, item->data);
	if (fakeroot_is_loaded())
		return fakeroot_make_entry(dir, name, mode, device);
	if (item->kind == KEEL_DIRECTORY)
		return mkdirat(dir, name, first_mode(item));
	return mknodat(dir, name, mode, device);
}

/* Anything but a regular file, under `name`. */
static int create_other(struct dirstore *ds, struct store_item *item, const char *name,
			bool inherits, struct keel_error *err)
{
	const struct store_dentry dentry = { item->dentry.dir, name };
	CLEANUP(pin_drop) struct pin pin = PIN_NONE;

	if (make_entry(item, name) < 0) {
		if (errno != EPERM || !kind_is_device(item->kind) ||
		    !(item->flags & STORE_ITEM_LENIENT))
			return fail_errno(err, errno, NULL);
		item->lost |= STORE_LOST_DEVICE;
		return KEEL_OK;
	}
	TRY(dirstore_stat(&ds->store, dentry, &pin.stat, err));
	item->inode = pin.stat.inode;
	inherits &= item->kind != KEEL_SYMLINK;
	if (!inherits && !attrs_still_needed(ds, item, &pin.stat).mask)
		return KEEL_OK;

	TRY(pin_for_attrs(ds, dentry, &pin, err));
	TRY(pin_check_identity(ds, &pin, (struct identity){ .inode = item->inode }, err));
	if (inherits)
		TRY(pin_remove_acls(&pin, err));
	return apply_attrs(ds, item, &pin, err);
}

/*
 * STORE-6. A symlink or node cannot be fsynced, and a flush of its directory is bound to
 * cover only what came before the entry. So it gets its attributes first, and its name last.
 */
static int create_then_name(struct dirstore *ds, struct store_item *item, bool inherits,
			    struct keel_error *err)
{
	int dir = handle_fd(item->dentry.dir), rc;
	char name[32];

	text_format(name, sizeof(name), PRIVATE_NAME "-%016jx",
		    (uintmax_t)host_runtime.random(&host_runtime));
	rc = create_other(ds, item, name, inherits, err);
	if (rc == KEEL_OK && !(item->lost & STORE_LOST_DEVICE))
		rc = check_call(renameat2(dir, name, dir, item->dentry.name, RENAME_NOREPLACE),
				err);
	if (rc < 0)
		unlinkat(dir, name, 0);
	return rc;
}

static int create_item(struct dirstore *ds, struct store_item *item, bool inherits,
		       struct keel_error *err)
{
	item->inode = item->lost = 0;
	if (item->kind == KEEL_FILE)
		return create_file(ds, item, inherits, err);
	if (item->kind == KEEL_DIRECTORY || flush_set_covers_all(&ds->set))
		return create_other(ds, item, item->dentry.name, inherits, err);
	return create_then_name(ds, item, inherits, err);
}

/* Items that go in one directory, and have one domain. */
struct creation {
	struct dirstore *ds;
	struct store_item *items;
	struct temp_parent via; /* where they are created, if they have a domain */
	bool inherits;
};

static int create_and_move(const struct creation *creation, struct store_item *item,
			   struct keel_error *err)
{
	const store_handle final_dir = item->dentry.dir;
	const char *name = item->dentry.name;
	int rc;

	item->dentry.dir = creation->via.fd;
	rc = create_item(creation->ds, item, creation->inherits, err);
	item->dentry.dir = final_dir;
	if (rc < 0 || item->lost & STORE_LOST_DEVICE)
		return rc;
	rc = check_call(
		renameat2(creation->via.fd, name, handle_fd(final_dir), name, RENAME_NOREPLACE),
		err);
	if (rc < 0 && item->flags & STORE_ITEM_STREAM)
		close(handle_fd(item->file));
	return rc;
}

static int create_nth(void *context, size_t index, struct keel_error *err)
{
	const struct creation *creation = context;
	struct store_item *item = &creation->items[index];

	if (item->domain)
		return create_and_move(creation, item, err);
	return create_item(creation->ds, item, creation->inherits, err);
}

static int create_siblings(struct dirstore *ds, struct store_item *items, size_t count,
			   size_t *done, struct keel_error *err)
{
	struct creation creation = { ds, items, TEMP_PARENT_NONE,
				     handle_has_default_acl(items->dentry.dir) };
	int rc = KEEL_OK;

	*done = 0;
	if (items->domain)
		rc = temp_parent_make(ds, handle_fd(items->dentry.dir), items->domain,
				      &creation.via, err);
	if (rc == KEEL_OK)
		rc = dirstore_parallel_for(&ds->store, count, create_nth, &creation, done, err);
	temp_parent_remove(&creation.via);
	return rc;
}

int dirstore_create(struct store *store, struct store_item *items, size_t count, size_t *done,
		    struct keel_error *err)
{
	for (*done = 0; *done < count;) {
		struct store_item *first = &items[*done];
		size_t siblings = 1, made;
		int rc;

		while (*done + siblings < count &&
		       first[siblings].dentry.dir == first->dentry.dir &&
		       first[siblings].domain == first->domain)
			siblings++;
		rc = create_siblings(dirstore_of(store), first, siblings, &made, err);
		*done += made;
		TRY(rc);
	}
	return KEEL_OK;
}
