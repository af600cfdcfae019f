/*
 * crash_guarantee.c - looks up the filesystem's statfs() magic number in a table, then lowers the
 * guarantee for mount options such as nobarrier, for ext4 without a journal, and for an overlay's
 * upper layer.
 *
 * Those facts come from /proc/thread-self/mountinfo, /proc/fs/ext4 and /sys/fs/ext4. Where they are
 * hidden, as in some containers, the default (a journal and barriers) is assumed, and the
 * assumption is reported.
 */
#include "linux/dirstore/crash_guarantee.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/proc_lines.h"

/* Any other type is untested, which includes every network and FUSE filesystem. */
static const struct known {
	uint32_t magic;
	struct host_fs fs;
} known[] = {
	{ EXT4_SUPER_MAGIC,
	  { "ext4", KEEL_GUARANTEE_POWER_CUT, FLUSH_EACH_OR_ALL, .has_generations = true } },
	{ XFS_SUPER_MAGIC,
	  { "xfs", KEEL_GUARANTEE_POWER_CUT, FLUSH_EACH_OR_ALL, .has_generations = true,
	    .exchange_checks_one_project = true } },
	{ BTRFS_SUPER_MAGIC,
	  { "btrfs", KEEL_GUARANTEE_POWER_CUT, FLUSH_EACH_OR_ALL, .has_generations = true } },
	{ F2FS_SUPER_MAGIC,
	  { "f2fs", KEEL_GUARANTEE_POWER_CUT, FLUSH_EACH, .has_generations = true } },
	{ 0x2fc12fc1, { "zfs", KEEL_GUARANTEE_POWER_CUT, FLUSH_EACH, .has_generations = true } },
	{ 0xca451a4e,
	  { "bcachefs", KEEL_GUARANTEE_POWER_CUT, FLUSH_EACH, .has_generations = true } },
	{ 0x24051905, { "ubifs", KEEL_GUARANTEE_POWER_CUT, FLUSH_EACH, .has_generations = false } },
	{ OVERLAYFS_SUPER_MAGIC,
	  { "overlay", KEEL_GUARANTEE_POWER_CUT, FLUSH_EACH, .is_overlayfs = true } },
	{ TMPFS_MAGIC,
	  { "tmpfs", KEEL_GUARANTEE_VOLATILE, FLUSH_NOTHING, .has_generations = true } },
	{ RAMFS_MAGIC,
	  { "ramfs", KEEL_GUARANTEE_VOLATILE, FLUSH_NOTHING, .has_generations = false } },
};

static bool kernel_is_at_least(unsigned long major, unsigned long minor)
{
	struct utsname host = { 0 };
	unsigned long found;
	char *rest;

	uname(&host);
	found = strtoul(host.release, &rest, 10);
	return found != major ? found > major : *rest && strtoul(rest + 1, NULL, 10) >= minor;
}

static bool has_line(const char *path, const char *want)
{
	CLEANUP(proc_lines_close) struct proc_lines lines = proc_lines_open(path);
	const char *line;

	while ((line = proc_lines_next(&lines)) && strcmp(line, want) != 0)
		continue;
	return line != NULL;
}

/* mountinfo omits what the superblock makes the default, so ask the ext4 driver. */
static void check_ext_journal(struct mount_identity mount, struct host_fs *fs)
{
	char path[PATH_MAX], device[PATH_MAX] = "";

	text_format(path, sizeof(path), "/sys/dev/block/%u:%u", mount.dev_major, mount.dev_minor);
	if (readlink(path, device, sizeof(device) - 1) < 0 || access("/sys/fs/ext4", F_OK) < 0) {
		fs->assumed |= KEEL_ASSUMED_JOURNAL | KEEL_ASSUMED_FLUSHES;
		return;
	}
	/* A device that is not listed there is under the ext2 driver. */
	text_format(path, sizeof(path), "/sys/fs/ext4/%s/journal_task", basename(device));
	if (access(path, F_OK) < 0 || has_line(path, "<none>"))
		fs->guarantee = KEEL_GUARANTEE_KILL;
	else if (access(path, R_OK) < 0)
		fs->assumed |= KEEL_ASSUMED_JOURNAL;

	text_format(path, sizeof(path), "/proc/fs/ext4/%s/options", basename(device));
	if (has_line(path, "barrier"))
		fs->assumed &= ~(uint32_t)KEEL_ASSUMED_FLUSHES;
	else if (has_line(path, "nobarrier"))
		fs->guarantee = KEEL_GUARANTEE_KILL;
	else
		fs->assumed |= KEEL_ASSUMED_FLUSHES;
}

/* The end of the mount's line in mountinfo: "TYPE SOURCE OPTIONS". See proc_pid_mountinfo(5). */
static char *find_mount(struct proc_lines *table, struct mount_identity mount)
{
	char start[32];

	text_format(start, sizeof(start), "%ju ", (uintmax_t)mount.id);
	for (char *line; (line = proc_lines_next(table));) {
		char *end = strstr(line, " - ");

		if (end && span_starts_with(span_str(line), start))
			return end + strlen(" - ");
	}
	return NULL;
}

static bool option_skips_flushes(const char *option)
{
	static const char *const options[] = { "nobarrier", "barrier=0", "fsync_mode=nobarrier",
					       "volatile", "fsync=volatile" };

	for (size_t i = 0; i < ARRAY_LEN(options); i++)
		if (strcmp(option, options[i]) == 0)
			return true;
	return false;
}

/* mountinfo writes a space, a comma and a few others as a backslash and three octal digits. */
static void unescape(const char *text, char out[PATH_MAX])
{
	size_t len = 0;

	while (*text && len < PATH_MAX - 1) {
		if (text[0] == '\\' && strspn(text + 1, "01234567") >= 3) {
			out[len++] =
				(char)((text[1] & 7) << 6 | (text[2] & 7) << 3 | (text[3] & 7));
			text += 4;
		} else {
			out[len++] = *text++;
		}
	}
	out[len] = 0;
}

/* `upper` receives the path of an overlay's upper layer, if the options name one. */
static void check_mount_options(struct mount_identity mount, struct host_fs *fs,
				char upper[PATH_MAX])
{
	CLEANUP(proc_lines_close)
	struct proc_lines table = proc_lines_open("/proc/thread-self/mountinfo");
	char *rest = find_mount(&table, mount);

	if (!rest) {
		fs->assumed |= KEEL_ASSUMED_FLUSHES;
		return;
	}
	text_format(fs->name, sizeof(fs->name), "%s", strsep(&rest, " "));
	strsep(&rest, " ");
	while (rest && fs->guarantee == KEEL_GUARANTEE_POWER_CUT) {
		const char *option = strsep(&rest, ",");

		if (option_skips_flushes(option))
			fs->guarantee = KEEL_GUARANTEE_KILL;
		else if (span_starts_with(span_str(option), "upperdir=/"))
			unescape(option + strlen("upperdir="), upper);
	}
}

static struct host_fs classify(const struct statfs *usage, struct mount_identity mount,
			       char upper[PATH_MAX])
{
	struct host_fs fs = { "unknown", KEEL_GUARANTEE_UNTESTED, .flush = FLUSH_EACH };

	for (size_t i = 0; i < ARRAY_LEN(known); i++)
		if (known[i].magic == (uint32_t)usage->f_type)
			fs = known[i].fs;
	if (fs.guarantee != KEEL_GUARANTEE_VOLATILE)
		check_mount_options(mount, &fs, upper);
	if (usage->f_type == EXT4_SUPER_MAGIC)
		check_ext_journal(mount, &fs);
	return fs;
}

/* An overlay is as good as its upper layer, which a container cannot see. */
static void check_upper_layer(char path[PATH_MAX], const struct statfs *overlay, struct host_fs *fs)
{
	CLEANUP(fd_drop) int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct host_fs upper;
	struct statfs usage;
	struct mount_identity mount;
	struct statx stat;

	/*
	 * An overlay reports its upper layer's size: that rules out another directory at
	 * that path.
	 */
	if (fd < 0 || fstatfs(fd, &usage) < 0 || usage.f_blocks != overlay->f_blocks ||
	    usage.f_type == OVERLAYFS_SUPER_MAGIC ||
	    mount_stat(fd, NULL, true, &stat, &mount) < 0) {
		fs->assumed |= KEEL_ASSUMED_UPPER_LAYER;
		return;
	}
	upper = classify(&usage, mount, path);
	fs->guarantee = upper.guarantee;
	fs->assumed |= upper.assumed;
}

int host_fs_describe(int fd, struct mount_identity mount, struct host_fs *out,
		     struct keel_error *err)
{
	char upper[PATH_MAX] = "";
	struct statfs usage;

	if (fstatfs(fd, &usage) < 0)
		return fail_errno(err, errno, NULL);
	*out = classify(&usage, mount, upper);
	if (out->is_overlayfs && out->guarantee == KEEL_GUARANTEE_POWER_CUT)
		check_upper_layer(upper, &usage, out);
	/* What was not seen could only have lowered this guarantee. */
	if (out->guarantee != KEEL_GUARANTEE_POWER_CUT)
		out->assumed = 0;
	/* Before Linux 5.17, syncfs() dropped the errors of the filesystem's own sync_fs(). */
	if (out->flush == FLUSH_EACH_OR_ALL && !kernel_is_at_least(5, 17))
		out->flush = FLUSH_EACH;
	return KEEL_OK;
}
