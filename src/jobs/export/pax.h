/*
 * pax.h - adds a record to a pax extended header that libarchive has already formatted. tar.c needs
 * this to give a sparse file a long name.
 */
#ifndef JOBS_EXPORT_PAX_H
#define JOBS_EXPORT_PAX_H

#include "base/buf.h"

/*
 * `headers` are an entry's extended header with its records, and then its ustar header. Put
 * them in the empty `out` with `key=value` last, where it overrides any earlier `key`.
 */
void pax_add_record(struct span headers, const char *key, const char *value, struct buf *out);

#endif
