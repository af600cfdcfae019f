/*
 * pending_tx.h - gives a fuzz target one of the pending transactions in
 * tests/unit/tx/recovery/format1, to tamper with and then recover.
 */
#ifndef TESTS_FUZZ_PENDING_TX_H
#define TESTS_FUZZ_PENDING_TX_H

#include "fuzz/fuzz.h"
#include "unit/tx/recovery/listing.h"
#include "unit/tx/recovery/pending.h"

/* The input's first byte is taken, and chooses among the fixtures in the order of their names. */
struct fixture fixture_take(struct span *input);

/* Require that inspecting foresees a refusal, that neither writes, and that nothing leaks. */
int fixture_recover(struct sim *sim, struct keel_error *err);

#endif
