/*
 * capability.h - the per-process table of capabilities, through which a process reaches everything
 * outside itself: endpoints, shared memory, files, the console and other processes.
 *
 * CAP-1  A handle means something only in the table that it was made for, and only until closed.
 * CAP-2  A capability has no right that the one it came from lacks.
 * CAP-3  Revoking one revokes all that came from it, in every process, and unmaps their memory.
 * CAP-4  Only its holder closes a capability. So its object outlasts any call that uses it.
 *
 * A Filesystem or FileDescriptor capability stands for one in the VFS, which checks its rights.
 */
#ifndef KERNEL_CAPABILITY_H
#define KERNEL_CAPABILITY_H

#include "common/abi.h"
#include "kernel/memory.h"

#define KINDS_IN_VFS (KIND_FILESYSTEM | KIND_FILE_DESCRIPTOR)
#define KINDS_ALL UINT32_MAX

struct process;

/* Contiguous frames that several processes can map. */
struct region {
	physical first;
	size_t pages, references;
};

struct capability {
	sys_handle handle; /* 0 in a free slot */
	uint32_t kind, rights;
	union {
		struct endpoint *endpoint;
		struct region *region;
		uint64_t file; /* a handle of the VFS */
	};
	struct capability *parent;
	bool revoked, mapped;
	char name[SYS_NAME_BYTES];
};

/* Allocate a region. The caller owns its one reference. NULL when out of memory. */
struct region *region_new(size_t bytes);
void region_put(struct region *region);

static inline struct ipc_window region_window(const struct region *region)
{
	return (struct ipc_window){ direct(region->first), region->pages * PAGE_BYTES };
}

/* Put a copy of `model` in the table of `holder`. It takes a reference to its object. */
MUST_CHECK int capability_add(struct process *holder, struct capability model, const char *name,
			      sys_handle *out, struct keel_error *err);

/* The same for a new Endpoint or SharedMemory capability, which has no parent. */
MUST_CHECK int endpoint_grant(struct endpoint *endpoint, struct process *holder, uint32_t rights,
			      const char *name, struct keel_error *err);
MUST_CHECK int region_grant(struct region *region, struct process *holder, const char *name,
			    struct keel_error *err);

/*
 * Look up a handle of the current process, which must be one of `kinds`. It may have been revoked.
 */
MUST_CHECK int capability_find(sys_handle handle, uint32_t kinds, struct capability **out,
			       struct keel_error *err);

/* KEEL_EACCES if the capability has been revoked, or lacks one of `rights`. */
MUST_CHECK int capability_allows(const struct capability *capability, uint64_t rights,
				 struct keel_error *err);

bool capability_held(const struct process *holder, const struct region *region, uint32_t rights);

/* The rest take a capability of the current process. */

MUST_CHECK int capability_derive(struct capability *parent, uint64_t rights, struct process *holder,
				 const char *name, sys_handle *out, struct keel_error *err);
MUST_CHECK int capability_revoke(struct capability *capability, struct keel_error *err);
MUST_CHECK int capability_map(struct capability *capability, uint64_t *address,
			      struct keel_error *err);

/* Frees the slot even on failure. Capabilities derived from this one stay valid. */
int capability_close(struct capability *capability, struct keel_error *err);

#endif
