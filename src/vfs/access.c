/*
 * access.c - begins and ends each VFS request: looks up the capability, locks the mount and writes
 * the audit record. Also shares, revokes and closes capabilities.
 */
#include "vfs/access.h"

int access_begin(struct access *access, struct vfs_user *user, vfs_handle handle, uint32_t kinds,
		 struct keel_error *err)
{
	*access = (struct access){ .user = user };
	return capability_get(user, handle, kinds, &access->capability, err);
}

void access_lock_mount(struct access *access, struct vfs_mount *mount)
{
	if (access->held == mount)
		return;
	if (access->held)
		mount_unlock(access->held);
	access->held = mount;
	if (!mount)
		return;
	mount_lock(mount);
	access->server[0] = 0;
	if (mount->server)
		mem_copy(access->server, mount->server->name, sizeof(access->server));
}

int access_enter(struct access *access, fs_node *out, struct keel_error *err)
{
	const struct capability *capability = access->capability;

	access_lock_mount(access, capability->mount);
	*out = capability->kind == CAPABILITY_MOUNT ? capability->mount->root : capability->node;
	return capability_check_fresh(capability, err);
}

void access_log(const struct access *access, const char *operation, const char *path,
		uint64_t offset, uint64_t bytes, int status)
{
	struct vfs *vfs = access->user->vfs;
	const struct runtime *rt = vfs->rt;

	if (!vfs->audit)
		return;
	rt->lock(rt, vfs->audit_lock);
	vfs->audit(vfs->audit_context, &(struct keel_audit_record){
					       .sequence = ++vfs->audit_count,
					       .time = rt->now(rt),
					       .process = access->user->process,
					       .server = access->server,
					       .operation = operation,
					       .path = path ? path : "",
					       .offset = offset,
					       .bytes = bytes,
					       .status = status,
				       });
	rt->unlock(rt, vfs->audit_lock);
}

void access_release(struct access *access)
{
	access_lock_mount(access, NULL);
	capability_put(access->capability, NULL);
	access->capability = NULL;
}

int access_end(struct access *access, const char *operation, const char *path, int rc)
{
	access_log(access, operation, path, 0, 0, rc);
	access_release(access);
	return rc;
}

/* The copy needs no pin of its own, since it keeps its parent alive. */
static int share(struct capability *parent, uint32_t rights, struct vfs_user *to, vfs_handle *out,
		 struct keel_error *err)
{
	struct capability model = { .kind = parent->kind,
				    .rights = rights,
				    .mount = parent->mount,
				    .node = parent->node,
				    .epoch = parent->epoch,
				    .parent = parent };

	TRY(capability_check_rights(parent, rights, err));
	return capability_install(to, &model, out, err);
}

int vfs_share(struct vfs_user *user, vfs_handle handle, uint32_t rights, struct vfs_user *to,
	      vfs_handle *out, struct keel_error *err)
{
	struct access access;
	int rc = access_begin(&access, user, handle, CAPABILITY_ANY, err);

	if (rc == KEEL_OK)
		rc = share(access.capability, rights, to, out, err);
	return access_end(&access, "share", NULL, rc);
}

int vfs_revoke(struct vfs_user *user, vfs_handle handle, struct keel_error *err)
{
	struct access access;
	int rc = access_begin(&access, user, handle, CAPABILITY_ANY, err);

	if (rc == KEEL_OK) {
		vfs_lock(user->vfs);
		access.capability->revoked = true;
		vfs_unlock(user->vfs);
	}
	return access_end(&access, "revoke", NULL, rc);
}

int vfs_close(struct vfs_user *user, vfs_handle handle, struct keel_error *err)
{
	struct access access = { .user = user };
	struct capability *capability;
	int rc = capability_remove(user, handle, &capability, err);

	if (rc == KEEL_OK)
		rc = capability_put(capability, err);
	return access_end(&access, "close", NULL, rc);
}
