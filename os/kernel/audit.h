/*
 * audit.h - the audit log: the last SYS_AUDIT_RECORDS filesystem requests, refused system calls and
 * faults, each with its process and result.
 */
#ifndef KERNEL_AUDIT_H
#define KERNEL_AUDIT_H

#include <keel/image.h>

#include "common/abi.h"

void audit_record(uint64_t process, const char *operation, const char *subject, int status);

/* The callback through which the VFS logs each request. */
keel_audit_fn audit_request;

/* The oldest record that is still kept and whose sequence is above `sequence`, or NULL. */
const struct sys_audit *audit_after(uint64_t sequence);

#endif
