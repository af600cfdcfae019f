/* layered.h - what overlayfs needs done differently. Each does nothing on other stores. */
#ifndef TX_LAYERED_H
#define TX_LAYERED_H

#include "tx/tx.h"

/* Have a base node get its final identity now, and not in the middle of a rename. */
MUST_CHECK int layered_copy_up(struct view *view, struct node *node, struct keel_error *err);

/* Rewrite the view into one with the same names and contents, where base directories stay put. */
MUST_CHECK int layered_pin_dirs(struct keel_tx *tx, struct keel_error *err);

#endif
