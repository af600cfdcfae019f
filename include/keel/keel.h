/*
 * keel/keel.h - includes every public header. These rules hold for all of the API.
 *
 * Ownership  Arguments stay the caller's, and are not kept after the call unless it says so.
 *            What a function allocates comes through `out`, which is NULL after a failure.
 * Errors     A function lists the statuses that are particular to it. Any that can fail may
 *            also give KEEL_ENOMEM, KEEL_EINVAL, or the status for a system call's errno.
 * Failure    A change that fails leaves the old tree, except under KEEL_EROLLBACK and
 *            KEEL_EUNKNOWN. Other outputs then mean nothing, unless the function says so.
 * Threads    Any function may be called from any thread. Each handle says who may share it.
 *            Locks keep threads apart as they do processes. pthread_cancel() is not supported.
 * Process    keel never prints, exits or installs a signal handler. Its descriptors close on
 *            exec. A child of fork() holds its parent's locks until then, and must not use
 *            its handles.
 */
#ifndef KEEL_KEEL_H
#define KEEL_KEEL_H

#include <keel/apply.h>
#include <keel/boot.h>
#include <keel/convert.h>
#include <keel/create.h>
#include <keel/edit.h>
#include <keel/error.h>
#include <keel/export.h>
#include <keel/image.h>
#include <keel/patch.h>
#include <keel/read.h>
#include <keel/reason.h>
#include <keel/resize.h>
#include <keel/root.h>
#include <keel/sync.h>
#include <keel/tx.h>
#include <keel/types.h>

/** The library's version, such as "1.2.3". Static storage. */
KEEL_API const char *keel_version(void);

#endif
