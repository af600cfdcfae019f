/* keel/keel.h - the whole public API. */
#ifndef KEEL_KEEL_H
#define KEEL_KEEL_H

#include <keel/apply.h>
#include <keel/boot.h>
#include <keel/edit.h>
#include <keel/error.h>
#include <keel/export.h>
#include <keel/image.h>
#include <keel/patch.h>
#include <keel/read.h>
#include <keel/root.h>
#include <keel/sync.h>
#include <keel/tx.h>
#include <keel/types.h>

/** The library's version, such as "1.2.3". Static storage. */
KEEL_API const char *keel_version(void);

#endif
