/* read.h - makes a struct keel_reader for a file that the engine has opened. */
#ifndef TX_STAGE_READ_H
#define TX_STAGE_READ_H

#include "tx/workspace/root.h"

/* Takes `file`, even if it fails. `path` is for errors. */
MUST_CHECK int reader_on_handle(struct tx_root *root, store_handle file, const char *path,
				struct keel_reader **out, struct keel_error *err);

#endif
