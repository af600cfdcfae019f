/* probe.h - finding out, by trying, whether a filesystem can carry a transaction. */
#ifndef TX_WORKSPACE_PROBE_H
#define TX_WORKSPACE_PROBE_H

#include "tx/workspace/dir.h"

struct features {
	bool exchanges;
	bool folds_case;
};

/* KEEL_EFILESYSTEM for something that is missing. Any other failure is no verdict. */
MUST_CHECK int probe_filesystem(struct tx_root *root, struct features *out, struct keel_error *err);

/* Turn KEEL_ENOTSUP into the verdict that the filesystem lacks `what`. Returns the status. */
MUST_CHECK int probe_require(const struct tx_root *root, int rc, const char *what,
			     struct keel_error *err);

#endif
