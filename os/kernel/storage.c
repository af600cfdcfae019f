/*
 * storage.c - finds the VirtIO disks on the PCI bus, gives each a role, and starts the servers
 * behind "/" and "/data".
 *
 * The root disk is served read-only, under an overlay that keeps changes in memory. The data disk
 * is served as it is. A disk's role comes from the kernel's command line, or else from its format,
 * which disk_probe.h finds.
 */
#include "kernel/storage.h"

#include "common/parse.h"
#include "kernel/audit.h"
#include "kernel/disk_probe.h"
#include "kernel/drivers/console.h"
#include "kernel/drivers/disks.h"
#include "kernel/runtime.h"
#include "kernel/supervisor.h"

#define RAM_DISK_BYTES ((size_t)256 << 10)

static const char *const role_names[ROLES] = { "root", "data" };

struct vfs *storage_vfs;

static struct block_server disks[ROLES], ram_disk;
static struct service root_fs = { .role = ROLE_ROOT,
				  .disk = &disks[ROLE_ROOT],
				  .rights = RIGHT_READ };
static struct service overlay = { &program_overlay, .lower = &root_fs };
static struct service data_fs = { .role = ROLE_DATA,
				  .disk = &disks[ROLE_DATA],
				  .rights = RIGHTS_DATA };

/* `slots` has the PCI slot that the command line gives for each role, or UINT64_MAX. */
static int attach(const struct pci_function *function, const uint64_t slots[ROLES],
		  struct keel_error *err)
{
	enum disk_role role = ROLE_ROOT;
	struct block_device *device;

	TRY(virtio_disk_open(function, &device, err));
	while (role != ROLE_UNKNOWN && slots[role] != function->address / 8)
		role++;
	if (role == ROLE_UNKNOWN) {
		TRY(probe_role(device, &role, err));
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
	TRY(vfs_mount_new(storage_vfs, data_fs.disk->device->read_only ? VFS_READ : RIGHTS_DATA,
			  &data_fs.mount, err));
	TRY(vfs_grant(kernel, overlay.mount, VFS_READ, &root, err));
	TRY(vfs_bind(kernel, root, "/data", data_fs.mount, err));
	vfs_user_free(kernel);
	return service_start(&data_fs, err);
}

int storage_start(struct span settings, struct keel_error *err)
{
	struct block_device *ram;

	/* A call to the overlay may include one to the root server, which has to time out first. */
	root_fs.timeout_ms = data_fs.timeout_ms = setting_find(settings, "timeout", FS_TIMEOUT_MS);
	overlay.timeout_ms = 2 * root_fs.timeout_ms;
	root_fs.settings = data_fs.settings = settings;

	storage_vfs = vfs_new(&kernel_runtime, audit_request, NULL);
	if (!storage_vfs)
		return FAIL_MEMORY(err);
	find_disks(settings);
	TRY(ram_disk_open(RAM_DISK_BYTES, &ram, err));
	TRY(block_server_start(&ram_disk, ram, "block-ram", err));
	TRY(vfs_mount_new(storage_vfs, RIGHTS_DATA, &overlay.mount, err));
	if (data_fs.disk->device)
		TRY(mount_data(err));
	if (root_fs.disk->device) {
		TRY(service_start(&root_fs, err));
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
	if (data_fs.mount)
		TRY(grant_mount(process, data_fs.mount, "/data", err));
	return block_server_grant(&ram_disk, process, RIGHTS_DATA, err);
}

bool storage_stop(void)
{
	struct keel_error err;

	if (service_stop(&data_fs, &err) == KEEL_OK)
		return true;
	report("writes to /data may have been lost: %s", err.message);
	return false;
}
