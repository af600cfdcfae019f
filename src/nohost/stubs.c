/*
 * stubs.c - the calls of <keel/tx.h> that take a host path or descriptor, for a build without
 * Linux. Each fails with KEEL_EPLATFORM.
 */
#include <keel/tx.h>

#include "base/error.h"

static int refuse(struct keel_error *err)
{
	return FAIL(err, KEEL_EPLATFORM, "this build of keel has no directory store");
}

int keel_tx_begin(const char *root, const struct keel_tx_options *options, struct keel_tx **out,
		  struct keel_error *err)
{
	*out = NULL;
	return refuse(err);
}

int keel_recover(const char *root, const struct keel_tx_options *options, keel_pending_fn *report,
		 struct keel_error *err)
{
	return refuse(err);
}

int keel_inspect(const char *root, const struct keel_tx_options *options, keel_pending_fn *report,
		 struct keel_root_info *out, struct keel_error *err)
{
	return refuse(err);
}

int keel_tx_write_fd(struct keel_tx *tx, const char *path, int fd, const struct keel_attrs *attrs,
		     struct keel_error *err)
{
	return refuse(err);
}
