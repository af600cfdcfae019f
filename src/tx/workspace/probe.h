/* probe.h - finding out, by trying, whether a filesystem can carry a transaction. */
#ifndef TX_WORKSPACE_PROBE_H
#define TX_WORKSPACE_PROBE_H

#include "tx/workspace/root.h"

struct abilities {
	bool exchanges;
	bool folds_case;
};

/* KEEL_EFILESYSTEM for something that is missing. Any other failure is no verdict. */
MUST_CHECK int probe(struct tx_root *site, struct abilities *out, struct keel_error *err);

/* Turn KEEL_ENOTSUP into the verdict that the filesystem lacks `what`. Returns the status. */
MUST_CHECK int probe_verdict(const struct tx_root *site, int rc, const char *what,
			     struct keel_error *err);

#endif
