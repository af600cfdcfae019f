/*
 * read.c - the store's operations that list a directory, read a symlink, and open and read a file.
 * They unwrap the handles, and leave the system calls to linux/sys/inode.h.
 */
#include <fcntl.h>

#include "linux/dirstore/internal.h"

int dirstore_list(struct store *store, store_handle dir, store_list_fn *visit, void *context,
		  struct keel_error *err)
{
	const struct store_dentry self = { dir, NULL };
	struct dirstore *ds = dirstore_of(store);
	CLEANUP(pin_drop) struct pin pin = { .fd = handle_fd(dir) };
	int rc;

	/* We may have been given read permission since it was opened. */
	if (dir & HANDLE_OPATH) {
		TRY(pin_take(ds, self, &pin, err));
		TRY(pin_open(ds, self, O_RDONLY, &pin, err));
	}
	pthread_mutex_lock(&ds->listing);
	rc = inode_list(pin.fd, visit, context, err);
	pthread_mutex_unlock(&ds->listing);
	return rc;
}

int dirstore_readlink(struct store *store, struct store_dentry dentry,
		      char target[KEEL_TARGET_MAX + 1], struct keel_error *err)
{
	return inode_readlink(handle_fd(dentry.dir), dentry.name, target, err);
}

int dirstore_open_file(struct store *store, struct store_dentry dentry, bool writable,
		       store_handle *out, struct keel_error *err)
{
	struct dirstore *ds = dirstore_of(store);
	CLEANUP(pin_drop) struct pin pin = PIN_NONE;
	int access = writable ? O_RDWR : O_RDONLY, rc;

	*out = open_regular(ds, dentry, access);
	if (*out >= 0)
		return KEEL_OK;
	TRY(pin_take(ds, dentry, &pin, err));
	if (pin.stat.kind != KEEL_FILE)
		return FAIL(err, KEEL_EFILETYPE, "is a %s, not a file",
			    keel_kind_name(pin.stat.kind));
	rc = pin_open(ds, dentry, access, &pin, err);
	if (rc < 0 && errno == ENOKEY)
		return FAIL(err, KEEL_EACCES,
			    "is encrypted, and its key is not loaded; unlock the encrypted "
			    "directories first");
	TRY(rc);
	*out = fd_take(&pin.fd);
	return KEEL_OK;
}

int dirstore_read(struct store *store, store_handle file, uint64_t offset, void *data, size_t bytes,
		  size_t *got, struct keel_error *err)
{
	return inode_read(handle_fd(file), offset, data, bytes, got, err);
}

int dirstore_next_data(struct store *store, store_handle file, uint64_t offset, uint64_t *start,
		       uint64_t *end, struct keel_error *err)
{
	return inode_next_data(handle_fd(file), offset, start, end, err);
}
