/* mount.c - adds and removes mounts, attaches a server to each, and records the mount points. */
#include "vfs/mount.h"

#include "base/error.h"

struct vfs *vfs_new(const struct runtime *rt, keel_audit_fn *audit, void *context)
{
	struct vfs *vfs = HEAP_NEW(&rt->heap, struct vfs);

	if (!vfs)
		return NULL;
	*vfs = (struct vfs){ .rt = rt, .audit = audit, .audit_context = context };
	vfs->lock = rt->lock_new(rt);
	vfs->audit_lock = rt->lock_new(rt);
	if (vfs->lock && vfs->audit_lock)
		return vfs;
	vfs_free(vfs);
	return NULL;
}

static void mount_free(const struct runtime *rt, struct vfs_mount *mount)
{
	rt->lock_free(rt, mount->lock);
	heap_free(&rt->heap, mount);
}

void vfs_free(struct vfs *vfs)
{
	const struct runtime *rt;

	if (!vfs)
		return;
	rt = vfs->rt;
	for (size_t i = 0; i < vfs->mounts.count; i++)
		mount_free(rt, vfs->mounts.at[i]);
	VEC_FREE(&rt->heap, &vfs->mounts);
	VEC_FREE(&rt->heap, &vfs->bindings);
	rt->lock_free(rt, vfs->lock);
	rt->lock_free(rt, vfs->audit_lock);
	heap_free(&rt->heap, vfs);
}

int vfs_mount_new(struct vfs *vfs, uint32_t rights, struct vfs_mount **out, struct keel_error *err)
{
	const struct runtime *rt = vfs->rt;
	struct vfs_mount *mount = HEAP_NEW(&rt->heap, struct vfs_mount);
	bool added;

	if (!mount)
		return FAIL_MEMORY(err);
	*mount = (struct vfs_mount){ .vfs = vfs, .rights = rights, .lock = rt->lock_new(rt) };
	vfs_lock(vfs);
	added = mount->lock && VEC_PUSH(&rt->heap, &vfs->mounts, mount);
	vfs_unlock(vfs);
	if (!added) {
		mount_free(rt, mount);
		return FAIL_MEMORY(err);
	}
	*out = mount;
	return KEEL_OK;
}

static void change_server(struct vfs_mount *mount, struct fs_client *server)
{
	mount->server = server;
	mount->epoch++;
	mount->version++;
}

int vfs_mount_serve(struct vfs_mount *mount, struct fs_client *server, struct keel_error *err)
{
	struct fs_call call = { .request.op = FS_ROOT };
	int rc;

	mount_lock(mount);
	change_server(mount, server);
	rc = mount_call(mount, &call, err);
	if (rc == KEEL_OK)
		mount->root = call.entry.node;
	mount_unlock(mount);
	return rc;
}

fs_node vfs_mount_root(struct vfs_mount *mount)
{
	fs_node root;

	mount_lock(mount);
	root = mount->root;
	mount_unlock(mount);
	return root;
}

bool vfs_mount_has_failed(struct vfs_mount *mount)
{
	bool failed;

	mount_lock(mount);
	failed = mount->server && mount->server->fault.code == KEEL_ESERVER;
	mount_unlock(mount);
	return failed;
}

static void unbind(struct vfs_mount *mount)
{
	struct vfs *vfs = mount->vfs;
	size_t kept = 0;

	vfs_lock(vfs);
	for (size_t i = 0; i < vfs->bindings.count; i++)
		if (vfs->bindings.at[i].child != mount && vfs->bindings.at[i].parent != mount)
			vfs->bindings.at[kept++] = vfs->bindings.at[i];
	vfs->bindings.count = kept;
	vfs_unlock(vfs);
}

int vfs_unmount(struct vfs_mount *mount, struct keel_error *err)
{
	struct fs_call call = { .request.op = FS_UNMOUNT };
	int rc;

	mount_lock(mount);
	unbind(mount);
	rc = mount_call(mount, &call, err);
	change_server(mount, NULL);
	mount_unlock(mount);
	return rc;
}

static bool binding_is_at(const struct binding *binding, const struct vfs_mount *mount, fs_node dir,
			  struct span name)
{
	if (binding->parent != mount ||
	    !span_equal(name, span_of(binding->name, binding->name_bytes)))
		return false;
	return binding->in_root ? dir == mount->root
				: dir == binding->dir && binding->epoch == mount->epoch;
}

struct vfs_mount *mount_below(struct vfs_mount *mount, fs_node dir, struct span name)
{
	struct vfs *vfs = mount->vfs;
	struct vfs_mount *child = NULL;

	vfs_lock(vfs);
	for (size_t i = 0; i < vfs->bindings.count && !child; i++)
		if (binding_is_at(&vfs->bindings.at[i], mount, dir, name))
			child = vfs->bindings.at[i].child;
	vfs_unlock(vfs);
	return child;
}

static int check_unbound(struct vfs_mount *mount, fs_node dir, struct span name,
			 struct keel_error *err)
{
	return mount_below(mount, dir, name) ? FAIL(err, KEEL_EBUSY, "is a mount point") : KEEL_OK;
}

int mount_bind(struct vfs_mount *mount, fs_node dir, struct span name, struct vfs_mount *child,
	       struct keel_error *err)
{
	struct binding binding = { .parent = mount,
				   .child = child,
				   .in_root = dir == mount->root,
				   .dir = dir,
				   .epoch = mount->epoch,
				   .name_bytes = name.len };
	struct fs_call lookup = { .request = { .op = FS_LOOKUP, .node = dir, .name = name } };
	struct vfs *vfs = mount->vfs;
	bool added;

	TRY(fs_request_check(&lookup.request, err));
	TRY(check_unbound(mount, dir, name, err));
	/* A real entry that cannot be removed keeps `dir` from being freed and reused. */
	if (!binding.in_root) {
		TRY(mount_call(mount, &lookup, err));
		if (lookup.entry.stat.kind != KEEL_DIRECTORY)
			return FAIL_PLAIN(err, KEEL_ENOTDIR);
	}
	mem_copy(binding.name, name.ptr, name.len);
	vfs_lock(vfs);
	added = VEC_PUSH(&vfs->rt->heap, &vfs->bindings, binding);
	vfs_unlock(vfs);
	return added ? KEEL_OK : FAIL_MEMORY(err);
}

int mount_permits(struct vfs_mount *mount, const struct fs_request *request, struct keel_error *err)
{
	uint32_t fields = fs_op_info(request->op)->fields;

	if (!fs_request_is_write(request))
		return KEEL_OK;
	if (!(mount->rights & VFS_WRITE))
		return FAIL_PLAIN(err, KEEL_EROFS);
	if (fields & FS_FIELD_NAME)
		TRY(check_unbound(mount, request->node, request->name, err));
	if (fields & FS_FIELD_MOVE)
		TRY(check_unbound(mount, request->other, request->other_name, err));
	return KEEL_OK;
}

static bool moves_nodes(enum fs_op op)
{
	return op == FS_UNLINK || op == FS_RMDIR || op == FS_RENAME;
}

int mount_run(struct vfs_mount *mount, struct fs_call *calls, size_t count, enum fs_run how,
	      size_t *done, struct keel_error *err)
{
	*done = 0;
	if (!mount->server)
		return FAIL(err, KEEL_EBADF, "the filesystem is not mounted");
	for (size_t i = 0; i < count; i++)
		mount->version += moves_nodes(calls[i].request.op);
	return fs_client_run(mount->server, calls, count, how, done, err);
}

int mount_call(struct vfs_mount *mount, struct fs_call *call, struct keel_error *err)
{
	size_t done;

	TRY(mount_permits(mount, &call->request, err));
	return mount_run(mount, call, 1, FS_RUN_ALL, &done, err);
}
