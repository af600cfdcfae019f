/*
 * capability.c - each user's table of capabilities, and their reference counts.
 *
 * A handle has a slot's generation in its high 32 bits, and the slot's index plus one in the low
 * 32. A slot whose generations have run out is never used again.
 */
#include "vfs/capability.h"

#include "base/error.h"

struct vfs_user *vfs_user_new(struct vfs *vfs, uint64_t process, uint32_t max_handles)
{
	struct vfs_user *user = HEAP_NEW(&vfs->rt->heap, struct vfs_user);

	if (user)
		*user = (struct vfs_user){ vfs, process, .max_handles = max_handles };
	return user;
}

void vfs_user_free(struct vfs_user *user)
{
	const struct heap *heap;

	if (!user)
		return;
	heap = &user->vfs->rt->heap;
	for (size_t i = 0; i < user->slots.count; i++)
		capability_put(user->slots.at[i].capability, NULL);
	VEC_FREE(heap, &user->slots);
	heap_free(heap, user);
}

static struct slot *find_slot(struct vfs_user *user, vfs_handle handle)
{
	uint32_t number = (uint32_t)handle;
	struct slot *slot;

	if (!number || number > user->slots.count)
		return NULL;
	slot = &user->slots.at[number - 1];
	return slot->capability && slot->generation == handle >> 32 ? slot : NULL;
}

static bool is_revoked(const struct capability *capability)
{
	while (capability && !capability->revoked)
		capability = capability->parent;
	return capability != NULL;
}

int capability_get(struct vfs_user *user, vfs_handle handle, uint32_t kinds,
		   struct capability **out, struct keel_error *err)
{
	struct slot *slot;
	int rc = KEEL_OK;

	vfs_lock(user->vfs);
	slot = find_slot(user, handle);
	if (!slot)
		rc = FAIL(err, KEEL_EBADF, "no such capability");
	else if (!(slot->capability->kind & kinds))
		rc = FAIL(err, KEEL_EBADF, "the wrong kind of capability");
	else if (is_revoked(slot->capability))
		rc = FAIL(err, KEEL_EACCES, "the capability has been revoked");
	else
		(*out = slot->capability)->references++;
	vfs_unlock(user->vfs);
	return rc;
}

/* A server that has been replaced holds nothing open. */
static int unpin(const struct capability *capability, struct keel_error *err)
{
	struct fs_call call = { .request = { .op = FS_CLOSE, .node = capability->node } };
	struct vfs_mount *mount = capability->mount;
	int rc = KEEL_OK;

	if (!capability->pins)
		return KEEL_OK;
	mount_lock(mount);
	if (capability->epoch == mount->epoch)
		rc = mount_call(mount, &call, err);
	mount_unlock(mount);
	return rc;
}

static bool drop_reference(struct capability *capability)
{
	struct vfs *vfs = capability->mount->vfs;
	bool last;

	vfs_lock(vfs);
	last = --capability->references == 0;
	vfs_unlock(vfs);
	return last;
}

int capability_put(struct capability *capability, struct keel_error *err)
{
	int first = KEEL_OK;

	while (capability && drop_reference(capability)) {
		struct capability *parent = capability->parent;
		int rc = unpin(capability, first ? NULL : err);

		first = first ? first : rc;
		heap_free(&capability->mount->vfs->rt->heap, capability);
		capability = parent;
	}
	return first;
}

int capability_check_rights(const struct capability *capability, uint32_t rights,
			    struct keel_error *err)
{
	uint32_t missing = rights & ~capability->rights;

	if (!missing)
		return KEEL_OK;
	return FAIL(err, KEEL_EACCES, "the capability does not allow %s",
		    missing & VFS_WRITE ? "writing" : (missing & VFS_READ ? "reading" : "that"));
}

int capability_check_fresh(const struct capability *capability, struct keel_error *err)
{
	if (capability->kind == CAPABILITY_MOUNT || capability->epoch == capability->mount->epoch)
		return KEEL_OK;
	return FAIL(err, KEEL_EBADF, "stale handle: its server has ended");
}

static int take_slot(struct vfs_user *user, struct slot **out, struct keel_error *err)
{
	if (user->first_free) {
		*out = &user->slots.at[user->first_free - 1];
		user->first_free = (*out)->next_free;
		return KEEL_OK;
	}
	if (user->slots.count >= user->max_handles)
		return FAIL(err, KEEL_ELIMIT, "more than %u handles", user->max_handles);
	if (!VEC_PUSH(&user->vfs->rt->heap, &user->slots, (struct slot){ 0 }))
		return FAIL_MEMORY(err);
	*out = &user->slots.at[user->slots.count - 1];
	return KEEL_OK;
}

static int insert(struct vfs_user *user, struct capability *capability, vfs_handle *out,
		  struct keel_error *err)
{
	struct slot *slot;
	size_t depth = 0;

	for (struct capability *above = capability->parent; above; above = above->parent)
		if (++depth > VFS_MAX_DERIVATIONS)
			return FAIL(err, KEEL_ELIMIT, "a capability passed on more than %d times",
				    VFS_MAX_DERIVATIONS);
	TRY(take_slot(user, &slot, err));
	slot->capability = capability;
	capability->references = 1;
	if (capability->parent)
		capability->parent->references++;
	*out = (uint64_t)slot->generation << 32 | (uint64_t)(slot - user->slots.at + 1);
	return KEEL_OK;
}

int capability_install(struct vfs_user *user, const struct capability *model, vfs_handle *out,
		       struct keel_error *err)
{
	const struct heap *heap = &user->vfs->rt->heap;
	struct capability *capability = HEAP_NEW(heap, struct capability);
	int rc;

	if (capability) {
		*capability = *model;
		vfs_lock(user->vfs);
		rc = insert(user, capability, out, err);
		vfs_unlock(user->vfs);
	} else {
		rc = FAIL_MEMORY(err);
	}
	if (rc < 0) {
		unpin(model, NULL);
		heap_free(heap, capability);
	}
	return rc;
}

int capability_remove(struct vfs_user *user, vfs_handle handle, struct capability **out,
		      struct keel_error *err)
{
	struct slot *slot;

	vfs_lock(user->vfs);
	slot = find_slot(user, handle);
	if (slot) {
		*out = slot->capability;
		slot->capability = NULL;
		if (++slot->generation) {
			slot->next_free = user->first_free;
			user->first_free = (uint32_t)handle;
		}
	}
	vfs_unlock(user->vfs);
	return slot ? KEEL_OK : FAIL(err, KEEL_EBADF, "no such capability");
}

int vfs_grant(struct vfs_user *user, struct vfs_mount *mount, uint32_t rights, vfs_handle *out,
	      struct keel_error *err)
{
	struct capability model = { .kind = CAPABILITY_MOUNT, .rights = rights, .mount = mount };

	return capability_install(user, &model, out, err);
}
