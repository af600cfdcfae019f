/* open.c - opens a path or a node, which gives a new capability; and makes a path a mount point. */
#include "base/error.h"
#include "vfs/path.h"

/* Open `node` on the locked mount, unlock that, and give the user a capability. */
static int open_capability(struct access *access, enum capability_kind kind, fs_node node,
			   uint32_t rights, vfs_handle *out, struct keel_error *err)
{
	struct fs_call open = { .request = { .op = FS_OPEN, .node = node } };
	struct capability model = { .kind = kind,
				    .rights = rights,
				    .mount = access->held,
				    .node = node,
				    .epoch = access->held->epoch,
				    .pins = true,
				    .parent = access->capability };

	TRY(mount_call(access->held, &open, err));
	access_lock_mount(access, NULL);
	return capability_install(access->user, &model, out, err);
}

static int check_writable(const struct vfs_mount *mount, uint32_t rights, struct keel_error *err)
{
	return rights & ~mount->rights & VFS_WRITE ? FAIL_PLAIN(err, KEEL_EROFS) : KEEL_OK;
}

static int create_file(struct path_end *end, const struct attrs *attrs, struct keel_error *err)
{
	struct fs_call call = { .request = { .op = FS_CREATE,
					     .node = end->step.node,
					     .name = path_end_name(end),
					     .made = { .kind = KEEL_FILE, .attrs = *attrs } } };

	if (end->slash)
		return FAIL_PLAIN(err, KEEL_EISDIR);
	TRY(mount_call(end->step.mount, &call, err));
	end->step.node = call.entry.node;
	end->step.kind = KEEL_FILE;
	return KEEL_OK;
}

static int prepare_existing(const struct path_step *step, uint32_t flags, struct keel_error *err)
{
	struct fs_call truncate = { .request = { .op = FS_TRUNCATE, .node = step->node } };

	if (flags & VFS_EXCLUSIVE)
		return FAIL_PLAIN(err, KEEL_EEXIST);
	if (flags & (VFS_CREATE | VFS_TRUNCATE) && step->kind == KEEL_DIRECTORY)
		return FAIL_PLAIN(err, KEEL_EISDIR);
	if (flags & VFS_AS_ROOT && step->kind != KEEL_DIRECTORY)
		return FAIL_PLAIN(err, KEEL_ENOTDIR);
	return flags & VFS_TRUNCATE ? mount_call(step->mount, &truncate, err) : KEEL_OK;
}

static int check_opening(const struct vfs_opening *opening, struct keel_error *err)
{
	uint32_t flags = opening->flags;

	if (flags >= VFS_AS_ROOT << 1 || (flags & VFS_EXCLUSIVE && !(flags & VFS_CREATE)) ||
	    (flags & VFS_AS_ROOT && flags & VFS_CREATE))
		return FAIL(err, KEEL_EINVAL, "invalid flags");
	if (flags & (VFS_CREATE | VFS_TRUNCATE) && !(opening->rights & VFS_WRITE))
		return FAIL(err, KEEL_EACCES, "creating and truncating need the right to write");
	return KEEL_OK;
}

static enum path_goal goal_of(uint32_t flags)
{
	if (flags & (VFS_NOFOLLOW | VFS_EXCLUSIVE))
		return flags & VFS_CREATE ? PATH_NOFOLLOW_OR_NEW : PATH_NOFOLLOW;
	return flags & VFS_CREATE ? PATH_FOLLOW_OR_NEW : PATH_FOLLOW;
}

static int open_path(struct access *access, const char *path, const struct vfs_opening *opening,
		     vfs_handle *out, struct keel_error *err)
{
	bool as_root = opening->flags & VFS_AS_ROOT;
	struct path_end end;

	TRY(check_opening(opening, err));
	TRY(capability_check_rights(access->capability, opening->rights, err));
	TRY(path_resolve(access, path, goal_of(opening->flags), &end, err));
	/* A writable mount may lie below a directory of a read-only one. */
	if (!as_root)
		TRY(check_writable(end.step.mount, opening->rights, err));
	if (end.name_bytes)
		TRY(create_file(&end, &opening->attrs, err));
	else
		TRY(prepare_existing(&end.step, opening->flags, err));
	return open_capability(access, as_root ? CAPABILITY_SUBTREE : CAPABILITY_FILE,
			       end.step.node, opening->rights, out, err);
}

int vfs_open(struct vfs_user *user, vfs_handle root, const char *path,
	     const struct vfs_opening *opening, vfs_handle *out, struct keel_error *err)
{
	struct access access;
	unsigned tries = 0;
	int rc = access_begin(&access, user, root, CAPABILITY_FILESYSTEM, err);

	if (rc == KEEL_OK)
		do
			rc = open_path(&access, path, opening, out, err);
		while (path_retry(&access, &tries));
	return access_end(&access, "open", path, rc);
}

static int open_node(struct access *access, fs_node node, uint32_t rights, vfs_handle *out,
		     struct keel_error *err)
{
	TRY(capability_check_rights(access->capability, rights, err));
	access_lock_mount(access, access->capability->mount);
	TRY(check_writable(access->held, rights, err));
	return open_capability(access, CAPABILITY_FILE, node, rights, out, err);
}

int vfs_open_node(struct vfs_user *user, vfs_handle root, fs_node node, uint32_t rights,
		  vfs_handle *out, struct keel_error *err)
{
	struct access access;
	int rc = access_begin(&access, user, root, CAPABILITY_MOUNT, err);

	if (rc == KEEL_OK)
		rc = open_node(&access, node, rights, out, err);
	return access_end(&access, "open", NULL, rc);
}

int vfs_bind(struct vfs_user *user, vfs_handle root, const char *path, struct vfs_mount *mount,
	     struct keel_error *err)
{
	struct access access;
	struct path_end end;
	int rc = access_begin(&access, user, root, CAPABILITY_FILESYSTEM, err);

	if (rc == KEEL_OK)
		rc = path_resolve(&access, path, PATH_PARENT, &end, err);
	if (rc == KEEL_OK)
		rc = mount_bind(end.step.mount, end.step.node, path_end_name(&end), mount, err);
	return access_end(&access, "mount", path, rc);
}
