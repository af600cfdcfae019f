/*
 * credentials.c - reads the credentials once, when a store opens: from capget(), getgroups(), and
 * the status, uid_map and gid_map files in /proc.
 */
#include "linux/dirstore/credentials.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "linux/sys/chdir_call.h"
#include "linux/sys/fakeroot.h"
#include "linux/sys/fd.h"
#include "linux/sys/proc_lines.h"
#include "linux/sys/runtime.h"

static const struct id_range every_id = { 0, UINT32_MAX };

static bool id_set_add(struct id_set *set, struct id_range range)
{
	return VEC_PUSH(HOST_HEAP, &set->ranges, range);
}

static bool id_set_holds(const struct id_set *set, uint32_t id)
{
	for (size_t i = 0; i < set->ranges.count; i++)
		if (id - set->ranges.at[i].first < set->ranges.at[i].count)
			return true;
	return false;
}

/* The IDs that exist in our user namespace. Without the file, assume that all do. */
static bool add_mapped(struct id_set *set, const char *path)
{
	CLEANUP(proc_lines_close) struct proc_lines map = proc_lines_open(path);
	bool ok = map.file || id_set_add(set, every_id);

	for (char *line; ok && (line = proc_lines_next(&map));) {
		uint32_t numbers[3];

		for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
			numbers[i] = (uint32_t)strtoul(line, &line, 10);
		ok = id_set_add(set, (struct id_range){ numbers[0], numbers[2] });
	}
	return ok;
}

static bool add_groups(struct id_set *set)
{
	int count = getgroups(0, NULL);
	gid_t *groups = heap_array(HOST_HEAP, (size_t)MAX(count, 0), sizeof(*groups));
	bool ok = groups != NULL;

	if (ok && count > 0)
		count = getgroups(count, groups);
	for (int i = 0; ok && i < count; i++)
		ok = id_set_add(set, (struct id_range){ groups[i], 1 });
	heap_free(HOST_HEAP, groups);
	return ok;
}

/* umask() can read the mask only by setting it. */
static ssize_t swap_umask_and_back(const void *context)
{
	mode_t mask = umask(077);

	umask(mask);
	return (ssize_t)mask;
}

/* Without /proc, do it in a child, so that other threads never see the change. */
static uint32_t read_umask(void)
{
	CLEANUP(fd_drop) int anywhere = -1;
	uint64_t listed;
	ssize_t mask;

	if (proc_lines_find_number("/proc/thread-self/status", "Umask:", 8, &listed))
		return (uint32_t)listed;
	anywhere = open("/", O_PATH | O_CLOEXEC);
	mask = chdir_call(anywhere, swap_umask_and_back, NULL);
	return (uint32_t)(mask < 0 ? swap_umask_and_back(NULL) : mask);
}

/* The first 32, which are all that concern files. */
static uint32_t read_capabilities(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capget, &header, data);
	return data[0].effective;
}

/* fakeroot records any owner, device or xattr, but permission bits still apply. */
static bool grant_fake_rights(struct credentials *creds)
{
	creds->makes_devices = creds->sets_capabilities = true;
	creds->keeps_setgid = creds->has_sys_admin = true;
	return id_set_add(&creds->uids, every_id) && id_set_add(&creds->gids, every_id);
}

int credentials_init(struct credentials *creds, struct keel_error *err)
{
	uint32_t capabilities = read_capabilities();
	bool outermost;

#define HAS(capability) (capabilities >> (capability)&1)
	creds->uid = geteuid();
	creds->gid = getegid();
	creds->umask = read_umask();
	creds->privileged = HAS(CAP_DAC_OVERRIDE) && HAS(CAP_FOWNER);
	if (fakeroot_is_loaded())
		return grant_fake_rights(creds) ? KEEL_OK : FAIL_MEMORY(err);

	if (capabilities && !add_mapped(&creds->uids, "/proc/self/uid_map"))
		return FAIL_MEMORY(err);
	/* Inside a user namespace, capabilities reach neither devices nor trusted xattrs. */
	outermost = creds->uids.ranges.count && creds->uids.ranges.at[0].count == every_id.count;
	creds->namespaced = creds->privileged && !outermost;
	creds->makes_devices = HAS(CAP_MKNOD) && outermost;
	creds->has_sys_admin = HAS(CAP_SYS_ADMIN) && outermost;
	creds->sets_capabilities = HAS(CAP_SETFCAP);
	creds->keeps_setgid = HAS(CAP_FSETID);

	/* A file that is given away still has to get its mode and time. */
	if (HAS(CAP_CHOWN) && creds->privileged)
		return add_mapped(&creds->gids, "/proc/self/gid_map") ? KEEL_OK : FAIL_MEMORY(err);
#undef HAS
	creds->uids.ranges.count = 0;
	return add_groups(&creds->gids) ? KEEL_OK : FAIL_MEMORY(err);
}

void credentials_free(struct credentials *creds)
{
	VEC_FREE(HOST_HEAP, &creds->uids.ranges);
	VEC_FREE(HOST_HEAP, &creds->gids.ranges);
}

bool credentials_may(const struct credentials *creds, enum store_right right, uint32_t id)
{
	if (right == STORE_MAY_OWN)
		return id == creds->uid || id_set_holds(&creds->uids, id);
	if (right == STORE_MAY_GROUP)
		return id == creds->gid || id_set_holds(&creds->gids, id);
	if (right == STORE_MAY_SETGID)
		return id == creds->gid || (id_set_holds(&creds->gids, id) &&
					    (creds->keeps_setgid || group_member(id)));
	return creds->makes_devices;
}
