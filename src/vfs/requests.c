/*
 * requests.c - checks a user's rights, and sends its request to the mount's server. A request names
 * its target by open file, by path or by node.
 */
#include "base/error.h"
#include "vfs/path.h"

/* These would let one user free what another has open, or end the server. */
static bool is_reserved(enum fs_op op)
{
	return op == FS_ROOT || op == FS_OPEN || op == FS_CLOSE || op == FS_UNMOUNT;
}

static int authorize(const struct access *access, const struct fs_request *request,
		     struct keel_error *err)
{
	const struct fs_op_info *info = fs_op_info(request->op);

	if (!info || is_reserved(request->op))
		return FAIL(err, KEEL_EINVAL, "not an operation that a user can request");
	return capability_check_rights(access->capability, info->rights, err);
}

static void log_call(const struct access *access, const struct fs_call *call, int rc)
{
	const struct fs_request *request = &call->request;
	const struct fs_op_info *info = fs_op_info(request->op);
	bool has_data = info && info->fields & FS_FIELD_DATA;

	access_log(access, info ? fs_request_name(request) : "unknown", call->path,
		   has_data ? request->offset : 0, has_data ? request->data_bytes : 0, rc);
}

static int end_call(struct access *access, const struct fs_call *call, int rc)
{
	log_call(access, call, rc);
	access_release(access);
	return rc;
}

static int call_on_file(struct access *access, struct fs_call *call, struct keel_error *err)
{
	TRY(authorize(access, &call->request, err));
	if (fs_op_info(call->request.op)->fields & FS_FIELD_NAME)
		return FAIL(err, KEEL_EBADF, "a name needs a Filesystem capability");
	TRY(access_enter(access, &call->request.node, err));
	return mount_call(access->held, call, err);
}

int vfs_call(struct vfs_user *user, vfs_handle file, struct fs_call *call, struct keel_error *err)
{
	struct access access;
	int rc = access_begin(&access, user, file, CAPABILITY_FILE, err);

	return end_call(&access, call, rc < 0 ? rc : call_on_file(&access, call, err));
}

/* `whole` is a read or write of any size. It is given the position at which it started. */
static int transfer(struct access *access, struct fs_call *whole, size_t *done,
		    struct keel_error *err)
{
	size_t bytes = (size_t)whole->request.data_bytes, moved, asked;
	struct capability *file = access->capability;
	bool reads = whole->request.op == FS_READ;

	TRY(authorize(access, &whole->request, err));
	TRY(access_enter(access, &whole->request.node, err));
	whole->request.offset = file->position;
	do {
		struct fs_call part = *whole;

		asked = MIN(bytes - *done, fs_client_data_bytes(file->mount->server));
		part.request.offset = file->position;
		part.request.data_bytes = asked;
		if (reads && asked)
			part.into = (uint8_t *)whole->into + *done;
		else if (asked)
			part.from = (const uint8_t *)whole->from + *done;
		TRY(mount_call(file->mount, &part, err));
		moved = reads ? part.read.bytes : asked;
		file->position += moved;
		*done += moved;
	} while (moved == asked && *done < bytes);
	return KEEL_OK;
}

static int stream(struct vfs_user *user, vfs_handle file, struct fs_call *call, size_t *done,
		  struct keel_error *err)
{
	struct access access;
	int rc = access_begin(&access, user, file, CAPABILITY_FILE, err);

	*done = 0;
	return end_call(&access, call, rc < 0 ? rc : transfer(&access, call, done, err));
}

int vfs_read(struct vfs_user *user, vfs_handle file, void *data, size_t bytes, size_t *done,
	     struct keel_error *err)
{
	struct fs_call call = { .request = { .op = FS_READ, .data_bytes = bytes }, .into = data };

	return stream(user, file, &call, done, err);
}

int vfs_write(struct vfs_user *user, vfs_handle file, const void *data, size_t bytes, size_t *done,
	      struct keel_error *err)
{
	struct fs_call call = { .request = { .op = FS_WRITE, .data_bytes = bytes }, .from = data };

	return stream(user, file, &call, done, err);
}

static bool is_for_directory(const struct fs_request *request)
{
	return request->op == FS_RMDIR ||
	       (request->op == FS_CREATE && request->made.kind == KEEL_DIRECTORY);
}

/* Resolve the second path of a rename or link, and come back to the first. */
static int resolve_other(struct access *access, const char *other, const struct path_end *first,
			 enum fs_op op, struct path_end *out, struct keel_error *err)
{
	TRY(path_resolve(access, other, op == FS_RENAME ? PATH_PARENT : PATH_NOFOLLOW, out, err));
	if (out->step.mount != first->step.mount)
		return FAIL_PLAIN(err, KEEL_EXDEV);
	return path_return(access, &first->step, err);
}

static int call_on_path(struct access *access, const char *other, uint32_t flags,
			struct fs_call *call, struct keel_error *err)
{
	enum path_goal goal = flags & VFS_NOFOLLOW ? PATH_NOFOLLOW : PATH_FOLLOW;
	struct fs_request *request = &call->request;
	struct path_end end, other_end = { 0 };
	uint32_t fields;
	int rc;

	TRY(authorize(access, request, err));
	fields = fs_op_info(request->op)->fields;
	if (!other != !(fields & FS_FIELD_OTHER) || request->op == FS_LOOKUP)
		return FAIL(err, KEEL_EINVAL, "the wrong paths for this operation");
	TRY(path_resolve(access, call->path, fields & FS_FIELD_NAME ? PATH_PARENT : goal, &end,
			 err));
	if (other)
		TRY(resolve_other(access, other, &end, request->op, &other_end, err));
	if ((end.slash || other_end.slash) && !is_for_directory(request))
		return FAIL(err, KEEL_EINVAL, "the name is followed by a slash");

	request->node = end.step.node;
	request->name = path_end_name(&end);
	request->other = other_end.step.node;
	request->other_name = path_end_name(&other_end);
	rc = mount_call(access->held, call, err);
	request->name = request->other_name = (struct span){ 0 };
	return rc;
}

int vfs_call_at(struct vfs_user *user, vfs_handle root, const char *path, const char *other,
		uint32_t flags, struct fs_call *call, struct keel_error *err)
{
	struct access access;
	unsigned tries = 0;
	int rc = access_begin(&access, user, root, CAPABILITY_FILESYSTEM, err);

	call->path = path;
	if (rc == KEEL_OK)
		do
			rc = call_on_path(&access, other, flags, call, err);
		while (path_retry(&access, &tries));
	return end_call(&access, call, rc);
}

/* On failure, `*refused` is the index of the call that was refused. */
static int authorize_all(struct access *access, const struct fs_call *calls, size_t count,
			 size_t *refused, struct keel_error *err)
{
	access_lock_mount(access, access->capability->mount);
	for (*refused = 0; *refused < count; ++*refused) {
		TRY(authorize(access, &calls[*refused].request, err));
		TRY(mount_permits(access->held, &calls[*refused].request, err));
	}
	return KEEL_OK;
}

int vfs_submit(struct vfs_user *user, vfs_handle root, struct fs_call *calls, size_t count,
	       enum fs_run how, size_t *done, struct keel_error *err)
{
	struct access access;
	size_t failed = 0;
	int rc = access_begin(&access, user, root, CAPABILITY_MOUNT, err);

	*done = 0;
	if (rc == KEEL_OK)
		rc = authorize_all(&access, calls, count, &failed, err);
	if (rc == KEEL_OK) {
		rc = mount_run(access.held, calls, count, how, done, err);
		failed = *done;
	}
	/* What a failed group had done was undone. */
	for (size_t i = 0; i < *done; i++)
		log_call(&access, &calls[i], rc && how == FS_RUN_GROUP ? KEEL_ECANCELED : KEEL_OK);
	if (rc < 0 && failed < count)
		log_call(&access, &calls[failed], rc);
	access_release(&access);
	return rc;
}
