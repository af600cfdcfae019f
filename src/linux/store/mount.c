/* mount.c - what statx() and file handles say of where an entry is, and which it is. */
#include "linux/store/mount.h"

#include <fcntl.h>

#include "base/crc32c.h"

union file_handle_storage {
	struct file_handle handle;
	uint8_t room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

static bool get_handle(int dir, const char *name, union file_handle_storage *out, int *mount_id)
{
	out->handle.handle_bytes = MAX_HANDLE_SZ;
	return name_to_handle_at(dir, name ? name : "", &out->handle, mount_id,
				 name ? 0 : AT_EMPTY_PATH) == 0;
}

int mount_stat(int dir, const char *name, bool use_mount_id, struct statx *stat, struct mount *out)
{
	int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | (name ? 0 : AT_EMPTY_PATH);
	union file_handle_storage storage;
	int mount_id;

	if (statx(dir, name ? name : "", flags, STATX_BASIC_STATS | STATX_MNT_ID, stat) < 0)
		return -1;
	*out = (struct mount){ 0, stat->stx_dev_major, stat->stx_dev_minor };
	if (use_mount_id && stat->stx_mask & STATX_MNT_ID)
		out->id = stat->stx_mnt_id;
	else if (get_handle(dir, name, &storage, &mount_id))
		out->id = (uint64_t)mount_id;
	return 0;
}

/* Journals hold this value, so it never changes. A CRC tells any two 32-bit generations apart. */
uint64_t mount_generation(int dir, const char *name)
{
	union file_handle_storage storage;
	int mount_id;

	if (!get_handle(dir, name, &storage, &mount_id))
		return 0;
	return (uint64_t)1 << 32 |
	       crc32c(0, span_of(storage.handle.f_handle, storage.handle.handle_bytes));
}
