/*
 * encode_result.h - for proxies, which receive protocol requests, pass them to the VFS, and must
 * encode the results again: the microkernel, and the relay between an overlay and its layers.
 */
#ifndef VFS_ENCODE_RESULT_H
#define VFS_ENCODE_RESULT_H

#include "proto/client.h"

/*
 * Append the result of a call that succeeded, as its server had sent it. `call->out` holds
 * that call's payload and nothing else. The data of a read is the caller's to deliver.
 */
void vfs_encode_result(const struct fs_call *call, struct buf *reply);

#endif
