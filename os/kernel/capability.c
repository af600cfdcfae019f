/*
 * capability.c - grants, derives, revokes, maps and closes capabilities. A handle is its slot's
 * index plus SYS_HANDLES times a serial number. Those are never reused, so a stale handle matches
 * nothing.
 */
#include "base/text.h"
#include "kernel/ipc.h"
#include "kernel/runtime.h"
#include "kernel/scheduler.h"
#include "vfs/vfs.h"

#define FOR_EACH_CAPABILITY(name, holder)                         \
	for (struct capability * (name) = (holder)->capabilities; \
	     (holder)->space && (name) < (holder)->capabilities + SYS_HANDLES; (name)++)

struct region *region_new(size_t bytes)
{
	struct region *region = HEAP_NEW(HEAP, struct region);
	size_t pages = pages_for(bytes);

	if (region && frames_available_to_user(pages))
		*region = (struct region){ frames_alloc(pages), pages, .references = 1 };
	if (region && region->first)
		return region;
	heap_free(HEAP, region);
	return NULL;
}

void region_put(struct region *region)
{
	if (--region->references)
		return;
	frames_free(region->first, region->pages);
	heap_free(HEAP, region);
}

static int take_slot(struct process *holder, const struct capability *parent,
		     struct capability **out, struct keel_error *err)
{
	for (size_t depth = 1; parent; parent = parent->parent)
		if (depth++ > VFS_MAX_DERIVATIONS)
			return FAIL(err, KEEL_ELIMIT, "a capability passed on more than %d times",
				    VFS_MAX_DERIVATIONS);
	FOR_EACH_CAPABILITY(slot, holder) {
		*out = slot;
		if (!slot->handle)
			return KEEL_OK;
	}
	return FAIL(err, KEEL_ELIMIT, "more than %d handles", SYS_HANDLES);
}

int capability_add(struct process *holder, struct capability model, const char *name,
		   sys_handle *out, struct keel_error *err)
{
	static uint64_t serial;
	struct capability *slot;
	int rc = take_slot(holder, model.parent, &slot, err);

	if (rc < 0) {
		if (model.kind & KINDS_IN_VFS)
			IGNORE(vfs_close(holder->files, model.file, NULL)); /* rc says more */
		return rc;
	}
	*slot = model;
	/* Opening a file takes time, in which its Filesystem capability may have been revoked. */
	slot->revoked = model.parent && model.parent->revoked;
	slot->handle = *out = ++serial * SYS_HANDLES + (uint64_t)(slot - holder->capabilities);
	text_format(slot->name, sizeof(slot->name), "%s", name);
	if (slot->kind == KIND_ENDPOINT)
		slot->endpoint->references++;
	if (slot->kind == KIND_SHARED_MEMORY)
		slot->region->references++;
	return KEEL_OK;
}

int endpoint_grant(struct endpoint *endpoint, struct process *holder, uint32_t rights,
		   const char *name, struct keel_error *err)
{
	struct capability model = { .kind = KIND_ENDPOINT, .rights = rights, .endpoint = endpoint };

	return capability_add(holder, model, name, &model.handle, err);
}

int region_grant(struct region *region, struct process *holder, const char *name,
		 struct keel_error *err)
{
	struct capability model = { .kind = KIND_SHARED_MEMORY,
				    .rights = RIGHTS_DATA,
				    .region = region };

	return capability_add(holder, model, name, &model.handle, err);
}

int capability_find(sys_handle handle, uint32_t kinds, struct capability **out,
		    struct keel_error *err)
{
	*out = &current->capabilities[handle % SYS_HANDLES];
	if (!handle)
		return FAIL(err, KEEL_EACCES, "that needs a capability");
	if ((*out)->handle != handle)
		return FAIL(err, KEEL_EBADF, "no such capability");
	return (*out)->kind & kinds ? KEEL_OK
				    : FAIL(err, KEEL_EBADF, "the wrong kind of capability");
}

int capability_allows(const struct capability *capability, uint64_t rights, struct keel_error *err)
{
	if (capability->revoked)
		return FAIL(err, KEEL_EACCES, "the capability has been revoked");
	if (rights & ~(uint64_t)capability->rights)
		return FAIL(err, KEEL_EACCES, "the capability lacks a right");
	return KEEL_OK;
}

bool capability_held(const struct process *holder, const struct region *region, uint32_t rights)
{
	for (const struct capability *held = holder->capabilities;
	     held < holder->capabilities + SYS_HANDLES; held++)
		if (held->kind == KIND_SHARED_MEMORY && held->region == region &&
		    capability_allows(held, rights, NULL) == KEEL_OK)
			return true;
	return false;
}

int capability_derive(struct capability *parent, uint64_t rights, struct process *holder,
		      const char *name, sys_handle *out, struct keel_error *err)
{
	struct capability model = *parent;

	TRY(capability_allows(parent, rights, err));
	model.rights = (uint32_t)rights;
	model.parent = parent;
	model.mapped = false;
	if (model.kind & KINDS_IN_VFS)
		TRY(vfs_share(current->files, parent->file, model.rights, holder->files,
			      &model.file, err));
	return capability_add(holder, model, name, out, err);
}

/*
 * Each slot has its own addresses, with a gap after them. The gap is an odd number of pages, or a
 * copy from one region to another would keep evicting a single entry of QEMU's TLB.
 */
static uint64_t address_of(const struct capability *capability)
{
	return USER_REGIONS +
	       capability->handle % SYS_HANDLES * (SYS_REGION_BYTES + 37 * PAGE_BYTES);
}

int capability_map(struct capability *capability, uint64_t *address, struct keel_error *err)
{
	const struct region *region = capability->region;

	*address = address_of(capability);
	if (!capability->mapped && frames_available_to_user(0))
		capability->mapped =
			space_share(current->space, *address, region->first, region->pages,
				    capability->rights & RIGHT_WRITE ? PAGE_DATA : PAGE_CONSTANT);
	return capability->mapped ? KEEL_OK : FAIL_MEMORY(err);
}

static void disable(struct process *holder, struct capability *capability)
{
	if (capability->mapped)
		space_unmap(holder->space, address_of(capability), capability->region->pages);
	capability->mapped = false;
	capability->revoked = true;
	if (capability->kind == KIND_ENDPOINT && capability->rights & RIGHT_SERVE)
		endpoint_leave(capability->endpoint, holder);
}

static bool comes_from(const struct capability *capability, const struct capability *ancestor)
{
	while (capability && capability != ancestor)
		capability = capability->parent;
	return capability != NULL;
}

int capability_revoke(struct capability *capability, struct keel_error *err)
{
	if (capability->kind & KINDS_IN_VFS)
		TRY(vfs_revoke(current->files, capability->file, err));
	FOR_EACH_PROCESS(holder) {
		FOR_EACH_CAPABILITY(held, holder) {
			if (!comes_from(held, capability))
				continue;
			disable(holder, held);
			process_wake(holder); /* it may be waiting on it */
		}
	}
	return KEEL_OK;
}

int capability_close(struct capability *capability, struct keel_error *err)
{
	struct capability closed = *capability;

	disable(current, capability);
	FOR_EACH_PROCESS(holder)
		FOR_EACH_CAPABILITY(held, holder)
			if (held->parent == capability)
				held->parent = closed.parent;
	*capability = (struct capability){ 0 };

	if (closed.kind == KIND_ENDPOINT)
		endpoint_put(closed.endpoint);
	if (closed.kind == KIND_SHARED_MEMORY)
		region_put(closed.region);
	return closed.kind & KINDS_IN_VFS ? vfs_close(current->files, closed.file, err) : KEEL_OK;
}
