/* pax.h - one more record for an extended header that libarchive has written. */
#ifndef JOBS_EXPORT_PAX_H
#define JOBS_EXPORT_PAX_H

#include "base/buf.h"

/*
 * `headers` are an entry's extended header with its records, and then its ustar header. Put
 * them in the empty `out` with `key=value` last, where it overrides any earlier `key`.
 */
void pax_add_record(struct span headers, const char *key, const char *value, struct buf *out);

#endif
