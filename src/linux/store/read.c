/* read.c - the contents of directories, symlinks and files. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "linux/store/internal.h"

enum { LISTING_BYTES = 16 << 10 };

uint32_t kind_of_type(unsigned type)
{
	static const uint8_t kinds[] = {
		[DT_REG] = KEEL_FILE,	      [DT_DIR] = KEEL_DIRECTORY,
		[DT_LNK] = KEEL_SYMLINK,      [DT_FIFO] = KEEL_FIFO,
		[DT_SOCK] = KEEL_SOCKET,      [DT_CHR] = KEEL_CHAR_DEVICE,
		[DT_BLK] = KEEL_BLOCK_DEVICE,
	};

	return type < ARRAY_LEN(kinds) ? kinds[type] : 0;
}

static int list_fd(int fd, store_list_fn *visit, void *context, struct keel_error *err)
{
	_Alignas(struct dirent64) char records[LISTING_BYTES];
	ssize_t bytes;

	TRY(check_call(lseek(fd, 0, SEEK_SET), err));
	while ((bytes = getdents64(fd, records, sizeof(records))) > 0) {
		for (ssize_t at = 0; at < bytes;) {
			const struct dirent64 *entry = (const void *)(records + at);

			if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
				TRY(visit(context, entry->d_name, kind_of_type(entry->d_type)));
			at += entry->d_reclen;
		}
	}
	return check_call(bytes, err);
}

int directory_list(struct store *store, store_handle dir, store_list_fn *visit, void *context,
		   struct keel_error *err)
{
	const struct store_place self = { dir, NULL };
	struct directory *ds = directory_of(store);
	CLEANUP(pin_drop) struct pin pin = { .fd = handle_fd(dir) };
	int rc;

	/* We may have been given read permission since it was opened. */
	if (dir & HANDLE_BLIND) {
		TRY(pin_take(ds, self, &pin, err));
		TRY(pin_open(ds, self, O_RDONLY, &pin, err));
	}
	pthread_mutex_lock(&ds->listing);
	rc = list_fd(pin.fd, visit, context, err);
	pthread_mutex_unlock(&ds->listing);
	return rc;
}

int directory_readlink(struct store *store, struct store_place place,
		       char target[KEEL_TARGET_MAX + 1], struct keel_error *err)
{
	ssize_t len = readlinkat(handle_fd(place.dir), place.name, target, KEEL_TARGET_MAX + 1);

	if (len < 0 && errno == EINVAL)
		return FAIL(err, KEEL_EFILETYPE, "is not a symlink");
	TRY(check_call(len, err));
	if (len > KEEL_TARGET_MAX)
		return FAIL(err, KEEL_ENAMETOOLONG, "its target is over %d bytes", KEEL_TARGET_MAX);
	target[len] = 0;
	return KEEL_OK;
}

int directory_open_file(struct store *store, struct store_place place, bool writable,
			store_handle *out, struct keel_error *err)
{
	struct directory *ds = directory_of(store);
	CLEANUP(pin_drop) struct pin pin = PIN_NONE;

	TRY(pin_take(ds, place, &pin, err));
	if (pin.stat.kind != KEEL_FILE)
		return FAIL(err, KEEL_EFILETYPE, "is a %s, not a file",
			    keel_kind_name(pin.stat.kind));
	TRY(pin_open(ds, place, writable ? O_RDWR : O_RDONLY, &pin, err));
	*out = fd_take(&pin.fd);
	return KEEL_OK;
}

int directory_read(struct store *store, store_handle file, uint64_t offset, void *data,
		   size_t bytes, size_t *got, struct keel_error *err)
{
	/* No file reaches past INT64_MAX, and pread() refuses a range that does. */
	bytes = (size_t)MIN(bytes, INT64_MAX - MIN(offset, INT64_MAX));
	for (*got = 0; *got < bytes;) {
		ssize_t part = TEMP_FAILURE_RETRY(pread(handle_fd(file), (char *)data + *got,
							bytes - *got, (off_t)(offset + *got)));

		if (part <= 0)
			return check_call(part, err);
		*got += (size_t)part;
	}
	return KEEL_OK;
}

int directory_next_data(struct store *store, store_handle file, uint64_t offset, uint64_t *start,
			uint64_t *end, struct keel_error *err)
{
	off_t data = lseek(handle_fd(file), (off_t)MIN(offset, INT64_MAX), SEEK_DATA);
	off_t hole = data < 0 ? data : lseek(handle_fd(file), data, SEEK_HOLE);

	*start = *end = offset;
	if (hole < 0)
		return errno == ENXIO ? KEEL_OK : fail_errno(err, errno, NULL);
	*start = (uint64_t)data;
	*end = (uint64_t)hole;
	return KEEL_OK;
}
