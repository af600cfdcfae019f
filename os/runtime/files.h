/*
 * files.h - lets a ring-3 program send any request of the filesystem protocol, and open a mount as
 * a store for transactions.
 */
#ifndef RUNTIME_FILES_H
#define RUNTIME_FILES_H

#include "proto/client.h"
#include "runtime/program.h"
#include "tx/store.h"

#define FILES_DATA_BYTES (SYS_TRANSFER_BYTES / 2) /* the most in one request */

/* As vfs_call_at(), vfs_call() and vfs_submit(). `flags` may be OPEN_NOFOLLOW. */
MUST_CHECK int files_call_at(sys_handle root, const char *path, const char *other, uint32_t flags,
			     struct fs_call *call, struct keel_error *err);
MUST_CHECK int files_call(sys_handle file, struct fs_call *call, struct keel_error *err);
MUST_CHECK int files_submit(sys_handle mount, struct fs_call *calls, size_t count, enum fs_run how,
			    size_t *done, struct keel_error *err);

/* A store for tx/engine.h, from a capability for a whole mount. It takes no lock. */
MUST_CHECK int files_open_store(sys_handle mount, bool writing, struct store **out,
				struct keel_error *err);

/* Append a whole file to `out`. */
MUST_CHECK int files_load(sys_handle root, const char *path, size_t max_bytes, struct buf *out,
			  struct keel_error *err);

#endif
