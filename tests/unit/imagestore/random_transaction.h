/* random_transaction.h - a seeded transaction, for the tests that crash one. */
#ifndef TESTS_IMAGESTORE_RANDOM_TRANSACTION_H
#define TESTS_IMAGESTORE_RANDOM_TRANSACTION_H

#include "unit/imagestore/inprocess_store.h"

/* Make random calls until `calls` of them have succeeded, and commit. */
void random_transaction(struct inprocess *inprocess, uint64_t *seed, size_t calls);

#endif
