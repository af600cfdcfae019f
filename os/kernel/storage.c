/*
 * storage.c - which disk is which, and what is stacked on each.
 *
 * The kernel reads two magic numbers from a disk, and nothing at all from one whose
 * role the command line gives.
 */
#include "kernel/storage.h"

#include "base/bytes.h"
#include "common/parse.h"
#include "kernel/audit.h"
#include "kernel/drivers/console.h"
#include "kernel/drivers/disks.h"
#include "kernel/runtime.h"
#include "kernel/supervisor.h"

#define SQUASHFS_MAGIC 0x73717368
#define EXT_MAGIC 0xef53
#define EXT_MAGIC_AT 1080
#define RAM_DISK_BYTES ((size_t)256 << 10)

enum role { ROLE_ROOT, ROLE_DATA, ROLES };

static const char *const role_names[ROLES] = { "root", "data" };

struct vfs *storage_vfs;

static struct block_server disks[ROLES], ram_disk;
static struct service squashfs = { &program_squashfs, .disk = &disks[ROLE_ROOT],
				   .rights = RIGHT_READ };
static struct service overlay = { &program_overlay, .lower = &squashfs };
static struct service ext = { &program_ext, .disk = &disks[ROLE_DATA], .rights = RIGHTS_DATA };

static int classify(struct block_device *device, enum role *out, struct keel_error *err)
{
	uint8_t head[3 * SECTOR_BYTES] = { 0 };
	size_t sectors = MIN(sizeof(head) / SECTOR_BYTES, device->block_count);
	bool is_squashfs, is_ext;

	TRY(device->ops->read(device, 0, sectors, head, err));
	is_squashfs = load_le32(head) == SQUASHFS_MAGIC;
	is_ext = load_le16(head + EXT_MAGIC_AT) == EXT_MAGIC;
	if (is_squashfs == is_ext)
		return FAIL(err, KEEL_EFORMAT, "it looks like %s",
			    is_ext ? "both SquashFS and ext" : "neither SquashFS nor ext");
	*out = is_squashfs ? ROLE_ROOT : ROLE_DATA;
	return KEEL_OK;
}

static int attach(const struct pci_function *function, const uint64_t slots[ROLES],
		  struct keel_error *err)
{
	enum role role = ROLE_ROOT;
	struct block_device *device;

	TRY(virtio_disk_open(function, &device, err));
	while (role < ROLES && slots[role] != function->address / 8)
		role++;
	if (role == ROLES) {
		TRY(classify(device, &role, err));
		if (slots[role] != UINT64_MAX)
			return FAIL(err, KEEL_EEXIST, "another is the %s disk", role_names[role]);
	}
	if (disks[role].device)
		return FAIL(err, KEEL_EEXIST, "another is the %s disk", role_names[role]);
	return block_server_start(&disks[role], device,
				  role == ROLE_ROOT ? "block-root" : "block-data", err);
}

static void find_disks(struct span settings)
{
	uint64_t slots[ROLES];
	struct keel_error err;
	struct pci_scan bus;

	for (size_t role = 0; role < ROLES; role++)
		slots[role] = setting_find(settings, role_names[role], UINT64_MAX);
	pci_scan(&bus);
	for (size_t i = 0; i < bus.count; i++)
		if (virtio_disk_matches(&bus.at[i]) && attach(&bus.at[i], slots, &err) < 0)
			report("ignoring the disk in slot %d: %s", bus.at[i].address / 8,
			       err.message);
}

static int mount_data(struct keel_error *err)
{
	struct vfs_user *kernel = vfs_user_new(storage_vfs, current->id, 1);
	vfs_handle root;

	if (!kernel)
		return FAIL_MEMORY(err);
	TRY(vfs_mount_new(storage_vfs, ext.disk->device->read_only ? VFS_READ : RIGHTS_DATA,
			  &ext.mount, err));
	TRY(vfs_grant(kernel, overlay.mount, VFS_READ, &root, err));
	TRY(vfs_bind(kernel, root, "/data", ext.mount, err));
	vfs_user_free(kernel);
	return service_start(&ext, err);
}

int storage_start(struct span settings, struct keel_error *err)
{
	struct block_device *ram;

	/* A call to the overlay may include one to SquashFS, which has to time out first. */
	squashfs.timeout_ms = ext.timeout_ms = setting_find(settings, "timeout", FS_TIMEOUT_MS);
	overlay.timeout_ms = 2 * squashfs.timeout_ms;

	storage_vfs = vfs_new(&kernel_runtime, audit_request, NULL);
	if (!storage_vfs)
		return FAIL_MEMORY(err);
	find_disks(settings);
	TRY(ram_disk_open(RAM_DISK_BYTES, &ram, err));
	TRY(block_server_start(&ram_disk, ram, "block-ram", err));
	TRY(vfs_mount_new(storage_vfs, RIGHTS_DATA, &overlay.mount, err));
	if (ext.disk->device)
		TRY(mount_data(err));
	if (squashfs.disk->device) {
		TRY(service_start(&squashfs, err));
		TRY(service_start(&overlay, err));
	}
	return KEEL_OK;
}

static int grant_mount(struct process *process, struct vfs_mount *mount, const char *path,
		       struct keel_error *err)
{
	struct capability model = { .kind = KIND_FILESYSTEM, .rights = RIGHTS_DATA | RIGHT_CROSS };

	TRY(vfs_grant(process->files, mount, model.rights, &model.file, err));
	return capability_add(process, model, path, &model.handle, err);
}

int storage_grant(struct process *process, struct keel_error *err)
{
	TRY(grant_mount(process, overlay.mount, "/", err));
	if (ext.mount)
		TRY(grant_mount(process, ext.mount, "/data", err));
	return block_server_grant(&ram_disk, process, RIGHTS_DATA, err);
}

bool storage_stop(void)
{
	struct keel_error err;

	if (service_stop(&ext, &err) == KEEL_OK)
		return true;
	report("writes to /data may have been lost: %s", err.message);
	return false;
}
