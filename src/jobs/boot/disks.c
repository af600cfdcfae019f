/*
 * disks.c - turns each IMAGE[@SELECTOR] of a boot into a descriptor and a range, by asking a jailed
 * prober for the volume.
 */
#include "jobs/boot/disks.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "linux/image/helper_path.h"
#include "linux/image/session.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/inode.h"
#include "linux/sys/runtime.h"
#include "location/location.h"

/* What the caller asked for, and the file that it leads to. */
struct request {
	struct location location;
	struct stat status;
	bool changes_file;
	struct image_file file; /* its descriptor can only read */
	struct machine_disk *disk;
};

struct requests {
	struct request at[KEEL_BOOT_MAX_DISKS];
	size_t count;
};

/* A file that has the whole name wins, whatever that name looks like. */
static int parse(const char *text, struct location *out, struct keel_error *err)
{
	TRY(location_parse_tree(text, access(text, F_OK) == 0, out, err));
	if (location_in_image(out) && *out->inside)
		return FAIL(err, KEEL_EINVAL, "a disk is a whole volume, and not a path in one");
	if (out->select == SELECT_TAG)
		return FAIL(err, KEEL_EINVAL, "after '@' comes pN, label=NAME or an offset");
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
	TRY(error_at(err, parse(text, &request->location, err), text));
	if (location_stat(&request->location, &request->status) < 0)
		return error_at(err, fail_errno(err, errno, NULL), text);
	writable &= role || access(request->location.file, W_OK) == 0;
	request->changes_file = writable && !(machine->options->flags & KEEL_BOOT_DRY_RUN);
	request->file.fd = -1;
	request->disk = &machine->disks[requests->count++];
	*request->disk = (struct machine_disk){ .fd = -1, .writable = writable, .role = role };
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

/* BOOTDISK-3. The first request that changes the file locks it, or else the first that names it. */
static struct request *find_holder(struct requests *requests, const struct request *request)
{
	struct request *holder = NULL;

	for (struct request *each = requests->at; each < requests->at + requests->count; each++)
		if (is_same_file(each, request) &&
		    (!holder || each->changes_file > holder->changes_file))
			holder = each;
	return holder;
}

static int duplicate(int fd, int *out, struct keel_error *err)
{
	*out = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return *out < 0 ? fail_errno(err, errno, NULL) : KEEL_OK;
}

static int lock_file(const struct machine *machine, struct request *holder, struct keel_error *err)
{
	CLEANUP(fd_drop) int writable = -1;
	struct image_file file;

	TRY(image_file_open(holder->location.file, holder->changes_file, &machine->image, &file,
			    err));
	holder->file = file;
	if (file.kind != IMAGE_SEEKABLE)
		return FAIL(err, KEEL_EFILETYPE, "a disk must be a regular file or a block device");
	TRY(duplicate(file.fd, &holder->disk->fd, err));
	holder->disk->holds_lock = true;
	if (!holder->changes_file)
		return KEEL_OK;
	writable = fd_take(&holder->file.fd);
	return image_file_reopen(&file, holder->location.file, &holder->file.fd, err);
}

static int open_file(const struct machine *machine, struct requests *requests,
		     struct request *request, struct keel_error *err)
{
	struct request *holder = find_holder(requests, request);

	if (!holder->disk->holds_lock)
		TRY(lock_file(machine, holder, err));
	if (request == holder)
		return KEEL_OK;
	request->file = holder->file;
	TRY(duplicate(holder->file.fd, &request->file.fd, err));
	return duplicate(request->changes_file ? holder->disk->fd : holder->file.fd,
			 &request->disk->fd, err);
}

/* Those of the caller's options that say how to run a helper, and none that choose in an image. */
static struct keel_image_options prober_options(const struct keel_image_options *given,
						const struct location *location)
{
	struct keel_image_options options = KEEL_IMAGE_OPTIONS_INIT;

	options.flags = given->flags & KEEL_IMAGE_NO_SANDBOX;
	options.server_timeout_ms = given->server_timeout_ms;
	options.helper = given->helper;
	options.context = given->context;
	options.canceled = given->canceled;
	return location_image_options(location, &options);
}

static void session_drop(struct session **session)
{
	session_free(*session);
}

/* Whether the file has a partition table, or the like, and no filesystem at its start. */
static bool is_partitioned(struct session *prober)
{
	struct keel_volume volumes[HELPER_MAX_VOLUMES];
	struct keel_image_info info;
	struct keel_error unused;

	if (session_list(prober, volumes, &info, &unused) < 0)
		return false;
	for (size_t i = 0; i < info.volume_count; i++)
		if (volumes[i].readable && !volumes[i].offset_bytes)
			return false;
	return true;
}

/*
 * Without a selector, a file that is not seen to have partitions goes to the guest whole. That
 * needs no helper, and the guest's server will say what is wrong with the file.
 */
static int find_volume(const struct machine *machine, const struct request *request,
		       struct keel_volume *out, struct keel_error *err)
{
	struct keel_image_options options = prober_options(&machine->image, &request->location);
	CLEANUP(session_drop) struct session *prober = NULL;
	char helper[PATH_MAX];
	int rc = helper_path_find(options.helper, helper, err);

	options.helper = helper;
	if (rc == KEEL_OK)
		rc = session_start(&request->file, NULL, &options, &prober, err);
	if (rc == KEEL_OK)
		rc = session_open_disk(prober, err);
	if (rc == KEEL_OK && prober->disk.formats[0])
		return FAIL_REASON(err, KEEL_EFORMAT, KEEL_REASON_READ_ONLY_DISK,
				   "only a raw disk can be booted");
	*out = (struct keel_volume){ .size_bytes = request->file.size_bytes };
	if (request->location.select == SELECT_ONLY &&
	    (!request->disk->role || rc < 0 || !is_partitioned(prober)))
		return KEEL_OK;
	return rc < 0 ? rc : session_choose(prober, &options, out, err);
}

/*
 * BOOTDISK-2. Outside a partition, a volume that is named by its offset has no known end, so each
 * ends where the next starts.
 */
static int separate(const struct request *a, const struct request *b, struct keel_error *err)
{
	struct machine_disk *low = a->disk->start < b->disk->start ? a->disk : b->disk;
	const struct machine_disk *high = low == a->disk ? b->disk : a->disk;

	if (low->start == high->start)
		return FAIL(err, KEEL_EINVAL, "is given twice");
	if (!(low == a->disk ? a : b)->location.select && low->end > high->start)
		return FAIL(err, KEEL_EINVAL, "overlaps %s", b->location.text);
	low->end = MIN(low->end, high->start);
	return KEEL_OK;
}

static int attach(const struct machine *machine, struct requests *requests, struct request *request,
		  struct keel_error *err)
{
	struct machine_disk *disk = request->disk;
	struct keel_volume volume;

	TRY(open_file(machine, requests, request, err));
	TRY(find_volume(machine, request, &volume, err));
	disk->file_bytes = request->file.size_bytes;
	disk->start = volume.offset_bytes;
	disk->end = volume.offset_bytes + volume.size_bytes;
	for (const struct request *earlier = requests->at; earlier < request; earlier++)
		if (is_same_file(request, earlier))
			TRY(separate(request, earlier, err));
	return KEEL_OK;
}

static void requests_free(struct requests **requests)
{
	for (size_t i = 0; *requests && i < (*requests)->count; i++)
		fd_drop(&(*requests)->at[i].file.fd);
	heap_free(HOST_HEAP, *requests);
}

int disks_open(struct machine *machine, struct keel_error *err)
{
	CLEANUP(requests_free) struct requests *requests = HEAP_NEW(HOST_HEAP, struct requests);

	if (!requests)
		return FAIL_MEMORY(err);
	TRY(add_requests(machine, requests, err));
	for (struct request *each = requests->at; each < requests->at + requests->count; each++)
		TRY(error_at(err, attach(machine, requests, each, err), each->location.text));
	return KEEL_OK;
}

void disks_close(struct machine *machine)
{
	for (size_t i = 0; i < machine->disk_count; i++)
		fd_drop(&machine->disks[i].fd);
}
