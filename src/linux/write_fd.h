/* write_fd.h - the copying that keel_tx_write_fd() does, for a writer that is open already. */
#ifndef LINUX_WRITE_FD_H
#define LINUX_WRITE_FD_H

#include <keel/tx.h>

#include "base/compiler.h"

/*
 * Write what is left to read from `fd` at `*size_bytes`, and move that to its end. The copy gets
 * holes only if `is_sparse`.
 */
MUST_CHECK int writer_copy_fd(struct keel_tx *tx, int fd, bool is_sparse,
			      struct keel_writer *writer, uint64_t *size_bytes,
			      struct keel_error *err);

#endif
