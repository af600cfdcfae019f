/*
 * mem_image.c - keeps an image in a memfd, which mke2fs, e2fsck and debugfs inherit, and which a
 * loop device can mount.
 */
#include "unit/servers/ext/mem_image.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/table.h"
#include "linux/sys/fd.h"

#define EXT4_SHUTDOWN _IOR('X', 125, uint32_t)
enum { SHUTDOWN_AFTER_COMMIT = 1 };

static bool own_mounts;

int images_setup(void **state)
{
	static char dir[] = "/tmp/keel-ext-XXXXXX";
	const char *path = getenv("PATH");
	char *longer;

	if (asprintf(&longer, "%s:/usr/sbin:/sbin", path ? path : "/usr/bin") < 0)
		return -1;
	setenv("PATH", longer, 1);
	setenv("LC_ALL", "C", 1);
	free(longer);
	own_mounts =
		unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
	*state = dir;
	return mkdtemp(dir) && chdir(dir) == 0 ? mkdir(LINUX_MOUNT, 0755) : -1;
}

int images_teardown(void **state)
{
	while (own_mounts && umount2(LINUX_MOUNT, MNT_DETACH) == 0)
		print_message("a failed test left its volume mounted\n");
	return chdir("/") == 0 ? run_tool("rm -rf %s", (const char *)*state) : -1;
}

size_t effort(size_t usual, size_t thorough)
{
	return run_is_long() ? thorough : usual;
}

void image_read(const struct image *image, uint64_t offset, void *data, size_t bytes)
{
	assert_int_equal(pread(image->fd, data, bytes, (off_t)offset), bytes);
}

void image_write(const struct image *image, uint64_t offset, struct span data)
{
	assert_int_equal(pwrite(image->fd, data.ptr, data.len, (off_t)offset), data.len);
}

static int admit(struct image *image, size_t *calls, uint64_t first, size_t count,
		 struct keel_error *err)
{
	REQUIRE(first <= image->device.block_count && count <= image->device.block_count - first,
		"the server went outside its device");
	++*calls;
	if (image->reads + image->writes + image->flushes == image->fail_call)
		return FAIL_PLAIN(err, KEEL_EIO);
	return KEEL_OK;
}

static int device_read(struct block_device *device, uint64_t first, size_t count, void *data,
		       struct keel_error *err)
{
	struct image *image = CONTAINER_OF(device, struct image, device);

	TRY(admit(image, &image->reads, first, count, err));
	image_read(image, first * device->block_bytes, data, count * device->block_bytes);
	return KEEL_OK;
}

static int device_write(struct block_device *device, uint64_t first, size_t count, const void *data,
			struct keel_error *err)
{
	struct image *image = CONTAINER_OF(device, struct image, device);

	REQUIRE(!device->read_only, "the server wrote to a read-only device");
	TRY(admit(image, &image->writes, first, count, err));
	image_write(image, first * device->block_bytes, span_of(data, count * device->block_bytes));
	return KEEL_OK;
}

static int device_flush(struct block_device *device, struct keel_error *err)
{
	struct image *image = CONTAINER_OF(device, struct image, device);

	return admit(image, &image->flushes, 0, 0, err);
}

void image_set_sector(struct image *image, uint32_t bytes)
{
	image->device.block_bytes = bytes;
	image->device.block_count = image->device.size_bytes / bytes;
}

void image_create(struct image *image, uint64_t bytes)
{
	static const struct block_ops ops = {
		.read = device_read,
		.write = device_write,
		.flush = device_flush,
	};

	*image = (struct image){ .device = { .ops = &ops, .size_bytes = bytes } };
	image_set_sector(image, 512);
	MUST(image->fd = memfd_create("image", 0));
	MUST(ftruncate(image->fd, (off_t)bytes));
	snprintf(image->path, sizeof(image->path), "/proc/self/fd/%d", image->fd);
}

/* The UUID and the hash seed are fixed so that a seed always plays out the same way. */
void image_format(struct image *image, uint64_t bytes, const char *mke2fs_options)
{
	static const char uuid[] = "6b65656c-7465-4737-8473-0123456789ab";

	image_create(image, bytes);
	REQUIRE(run_tool("mke2fs -qF -U %s -E hash_seed=%s %s %s", uuid, uuid, mke2fs_options,
			 image->path) == 0,
		"mke2fs %s: %s", mke2fs_options, tool_output());
}

/* Read the next part of a file that is no hole. False at the end. */
static bool next_part(int fd, off_t *at, struct span *part)
{
	static uint8_t data[1 << 16];
	off_t start = lseek(fd, *at + (off_t)part->len, SEEK_DATA), bytes;

	if (start < 0)
		return false;
	bytes = lseek(fd, start, SEEK_HOLE) - start;
	*at = start;
	*part = span_of(data, MIN((size_t)bytes, sizeof(data)));
	assert_int_equal(pread(fd, data, part->len, start), part->len);
	return true;
}

void image_copy(struct image *image, int from_fd)
{
	struct span part = { 0 };

	image_create(image, (uint64_t)lseek(from_fd, 0, SEEK_END));
	for (off_t at = 0; next_part(from_fd, &at, &part);)
		image_write(image, (uint64_t)at, part);
}

void image_from_corpus(struct image *image, const char *name, uint64_t offset)
{
	CLEANUP(fd_drop) int fd = -1;

	REQUIRE(run_tool("zstd -qdf %s/ext/%s.img.zst -o whole", getenv("KEEL_CORPUS"), name) == 0,
		"%s", tool_output());
	assert_int_equal(
		run_tool("dd if=whole of=volume bs=64K iflag=skip_bytes conv=sparse skip=%ju",
			 offset),
		0);
	MUST(fd = open("volume", O_RDONLY | O_CLOEXEC));
	image_copy(image, fd);
	image->device.read_only = true;
}

uint64_t image_digest(const struct image *image)
{
	struct span part = { 0 };
	uint64_t digest = 0;

	for (off_t at = 0; next_part(image->fd, &at, &part);)
		digest += hash_bytes((uint64_t)at, part);
	return digest;
}

void image_free(struct image *image)
{
	fd_drop(&image->fd);
}

bool image_is_marked_clean(const struct image *image)
{
	uint8_t state[2];

	image_read(image, 1024 + 0x3a, state, sizeof(state));
	return load_le16(state) == 1;
}

bool image_has_anchor(const struct image *image)
{
	uint8_t anchor[32];

	image_read(image, 1024 + 0x3dc, anchor, sizeof(anchor));
	return span_leading_zeros(span_of(anchor, sizeof(anchor))) < sizeof(anchor);
}

void image_check(const struct image *image)
{
	int status = run_tool("e2fsck -fn %s", image->path);
	size_t lines = 0;

	for (const char *at = tool_output(); (at = strchr(at, '\n')); at++)
		lines++;
	/* Its version, five passes and a summary. */
	REQUIRE(status == 0 && lines == 7, "e2fsck gave %d:\n%.3000s", status, tool_output());
	REQUIRE(image_is_marked_clean(image), "the volume is not marked clean");
}

const char *image_debug(const struct image *image, const char *format, ...)
{
	FILE *script = fopen("script", "we");
	va_list args;

	REQUIRE(script, "cannot write a script");
	va_start(args, format);
	vfprintf(script, format, args);
	va_end(args);
	MUST(fclose(script));
	REQUIRE(run_tool("debugfs %s -f script %s", image->device.read_only ? "" : "-w",
			 image->path) == 0,
		"debugfs: %s", tool_output());
	return tool_output();
}

/* It detaches by itself once it is closed and unmounted. Another process may get there first. */
static int attach_loop(const struct image *image, char path[32])
{
	CLEANUP(fd_drop) int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
	struct loop_config config = { .fd = (uint32_t)image->fd,
				      .info.lo_flags = LO_FLAGS_AUTOCLEAR };

	for (int tries = 0; control >= 0 && tries < 100; tries++) {
		CLEANUP(fd_drop) int loop = -1;

		snprintf(path, 32, "/dev/loop%d", ioctl(control, LOOP_CTL_GET_FREE));
		loop = open(path, O_RDWR | O_CLOEXEC);
		if (loop >= 0 && ioctl(loop, LOOP_CONFIGURE, &config) == 0)
			return fd_take(&loop);
	}
	return -1;
}

static int try_mount(const struct image *image, const char *options)
{
	char path[32];
	CLEANUP(fd_drop) int loop = attach_loop(image, path);

	return loop < 0 ? -1 : mount(path, LINUX_MOUNT, "ext4", MS_NOATIME, options);
}

#define NO_LINUX_MOUNT "needs root, a loop device and the ext4 driver"

/* Callers leave out their comparison with Linux if this is false, so it counts as a skip. */
bool linux_can_mount(void)
{
	static enum { UNKNOWN, NO, YES } answer;
	static bool skip_reported;
	struct image image;

	if (answer == UNKNOWN && own_mounts) {
		image_format(&image, MIB, "-t ext2");
		answer = try_mount(&image, "") == 0 && umount(LINUX_MOUNT) == 0 ? YES : NO;
		image_free(&image);
	}
	if (answer != YES && !skip_reported) {
		REQUIRE(skip_is_allowed(NO_LINUX_MOUNT), "cannot compare with Linux");
		skip_reported = true;
	}
	return answer == YES;
}

void skip_unless_linux_can_mount(void)
{
	if (!linux_can_mount())
		skip_because(NO_LINUX_MOUNT);
}

void linux_mount(const struct image *image, const char *options)
{
	MUST(try_mount(image, options));
}

void linux_unmount(void)
{
	MUST(umount(LINUX_MOUNT));
}

void linux_crash(int open_fd)
{
	uint32_t how = SHUTDOWN_AFTER_COMMIT;

	MUST(ioctl(open_fd, EXT4_SHUTDOWN, &how));
	MUST(close(open_fd));
	linux_unmount();
}
