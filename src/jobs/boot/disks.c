/*
 * disks.c - turns each IMAGE[@SELECTOR] of a boot into a range of a file, or of the disk that a
 * jailed helper decodes from that file.
 */
#include "jobs/boot/disks.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "jobs/boot/boot_image.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/inode.h"
#include "linux/sys/runtime.h"

/* What the caller asked for, and the file that it leads to. */
struct request {
	struct location location;
	struct stat status;
	bool changes_file;
	struct machine_disk *disk;
};

struct requests {
	struct request at[KEEL_BOOT_MAX_DISKS];
	size_t count;
};

/* A file that has the whole name wins, whatever that name looks like. */
static int locate(const char *text, struct request *out, struct keel_error *err)
{
	struct location *location = &out->location;

	TRY(location_parse_tree(text, access(text, F_OK) == 0, location, err));
	if (location_in_image(location) && *location->inside)
		return FAIL(err, KEEL_EINVAL, "a disk is a whole volume, and not a path in one");
	if (location->select == SELECT_TAG)
		return FAIL(err, KEEL_EINVAL, "after '@' comes pN, label=NAME or an offset");
	if (location_stat(location, &out->status) < 0)
		return fail_errno(err, errno, NULL);
	if (S_ISDIR(out->status.st_mode))
		return FAIL(err, KEEL_EISDIR, "is a directory, not an image");
	if (!S_ISREG(out->status.st_mode) && !S_ISBLK(out->status.st_mode))
		return FAIL(err, KEEL_EFILETYPE, "a disk must be a regular file or a block device");
	return KEEL_OK;
}

static int add_request(struct machine *machine, struct requests *requests, const char *text,
		       const char *role, bool writable, struct keel_error *err)
{
	struct request *request = requests->at + requests->count;

	if (!text)
		return KEEL_OK;
	if (requests->count == KEEL_BOOT_MAX_DISKS)
		return FAIL(err, KEEL_ELIMIT, "more than %d disks", KEEL_BOOT_MAX_DISKS);
	TRY(error_at(err, locate(text, request, err), text));
	writable &= role || access(request->location.file, W_OK) == 0;
	request->changes_file = writable && !(machine->options->flags & KEEL_BOOT_DRY_RUN);
	request->disk = &machine->disks[requests->count++];
	*request->disk = (struct machine_disk){ text, role, writable, .fd = -1 };
	machine->disk_count = requests->count;
	return KEEL_OK;
}

static int add_requests(struct machine *machine, struct requests *requests, struct keel_error *err)
{
	const struct keel_boot_options *options = machine->options;
	bool writable = !(options->flags & KEEL_BOOT_READ_ONLY);

	TRY(add_request(machine, requests, options->root, "root", false, err));
	TRY(add_request(machine, requests, options->data, "data", writable, err));
	for (size_t i = 0; i < options->disk_count; i++)
		TRY(add_request(machine, requests, options->disks[i], NULL, writable, err));
	return KEEL_OK;
}

static bool is_same_file(const struct request *a, const struct request *b)
{
	return inode_is_same(&a->status, &b->status);
}

/* BOOTDISK-3. The first request that changes the file opens it, or else the first that names it. */
static struct request *find_owner(struct requests *requests, const struct request *request)
{
	struct request *owner = NULL;

	for (struct request *each = requests->at; each < requests->at + requests->count; each++)
		if (is_same_file(each, request) &&
		    (!owner || each->changes_file > owner->changes_file))
			owner = each;
	return owner;
}

/*
 * BOOTDISK-2. Outside a partition, a volume that is named by its offset has no known end, so it
 * ends where the next starts.
 */
static int separate(const struct request *a, const struct request *b, struct keel_error *err)
{
	const struct request *low = a->disk->start < b->disk->start ? a : b;
	const uint64_t next_start = MAX(a->disk->start, b->disk->start);

	if (a->disk->start == b->disk->start)
		return FAIL(err, KEEL_EINVAL, "is given twice");
	if (low->disk->end > next_start && low->location.select != SELECT_OFFSET)
		return FAIL(err, KEEL_EINVAL, "overlaps %s", b->location.text);
	low->disk->end = MIN(low->disk->end, next_start);
	return KEEL_OK;
}

static int find_range(const struct machine *machine, struct requests *requests,
		      struct request *request, struct keel_error *err)
{
	struct request *owner = find_owner(requests, request);
	struct machine_disk *disk = request->disk;
	struct keel_volume volume;

	if (!owner->disk->image) {
		owner->disk->owns_image = true;
		TRY(boot_image_open(&owner->location, owner->changes_file, &machine->image,
				    &owner->disk->image, err));
	}
	disk->image = owner->disk->image;
	TRY(boot_image_find_volume(disk->image, &request->location, disk->role, &volume, err));
	disk->start = volume.offset_bytes;
	disk->end = volume.offset_bytes + volume.size_bytes;
	for (const struct request *earlier = requests->at; earlier < request; earlier++)
		if (is_same_file(request, earlier))
			TRY(separate(request, earlier, err));
	return KEEL_OK;
}

/* QEMU wants a descriptor with just the access that it uses. */
static int open_for_qemu(const struct request *request, struct keel_error *err)
{
	struct machine_disk *disk = request->disk;
	struct image *image = disk->image;

	replica_discard_session(&image->replicas[0]);
	if (image->writable && !request->changes_file)
		TRY(image_file_reopen(&image->file, request->location.file, &disk->fd, err));
	else
		disk->fd = fcntl(image->file.fd, F_DUPFD_CLOEXEC, 0);
	return disk->fd < 0 || !fd_move_above_stdio(&disk->fd) ? fail_errno(err, errno, NULL)
							       : KEEL_OK;
}

static int open_through_helper(const struct request *request, struct keel_error *err)
{
	struct machine_disk *disk = request->disk;

	disk->nbd = (struct nbd_server){ &disk->remote.device, disk->start, disk->end - disk->start,
					 .writable = request->changes_file };
	if (!disk->image->root)
		TRY(boot_image_mount_disk(disk->image, err));
	return remote_disk_open(disk->image, &disk->remote, err);
}

static int open_all(struct machine *machine, struct requests *requests, struct keel_error *err)
{
	struct request *each;

	TRY(add_requests(machine, requests, err));
	for (each = requests->at; each < requests->at + requests->count; each++)
		TRY(error_at(err, find_range(machine, requests, each, err), each->disk->name));
	for (each = requests->at; each < requests->at + requests->count; each++)
		TRY(error_at(err,
			     boot_image_is_encoded(each->disk->image)
				     ? open_through_helper(each, err)
				     : open_for_qemu(each, err),
			     each->disk->name));
	return KEEL_OK;
}

int disks_open(struct machine *machine, struct keel_error *err)
{
	struct requests *requests = HEAP_NEW(HOST_HEAP, struct requests);
	int rc = requests ? open_all(machine, requests, err) : FAIL_MEMORY(err);

	heap_free(HOST_HEAP, requests);
	return rc;
}

int disks_finish(struct machine *machine, int rc, struct keel_error *err)
{
	for (struct machine_disk *disk = machine->disks;
	     disk < machine->disks + machine->disk_count; disk++) {
		struct keel_error failure = disk->nbd.failure, late;

		if (disk->nbd.writable && disk->owns_image &&
		    image_unmount(disk->image, &late) < 0 && !failure.code)
			failure = late;
		/* The guest knows only that there was an I/O error. */
		if (failure.code && (rc == KEEL_OK || rc == KEEL_EREFUSED)) {
			failure.path[0] = 0;
			rc = error_at(err, error_repeat(&failure, err), disk->name);
		}
	}
	return rc;
}

void disks_close(struct machine *machine)
{
	for (size_t i = 0; i < machine->disk_count; i++) {
		fd_drop(&machine->disks[i].fd);
		if (machine->disks[i].owns_image)
			image_close(machine->disks[i].image);
	}
}
