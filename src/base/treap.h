/*
 * treap.h - an ordered set. Items embed their tree node, so no operation allocates or fails.
 *
 * A NULL root is an empty set. Operations take O(log n) if the priorities are random, and
 * unknown to whoever chooses the keys.
 */
#ifndef BASE_TREAP_H
#define BASE_TREAP_H

#include "base/compiler.h"

struct treap {
	struct treap *left, *right;
	uint64_t priority;
};

/* Negative if `item` comes before `key`, zero if it has that key. */
typedef int treap_compare_fn(struct treap *item, const void *key);

/* The first item that is not before `key`, or NULL. */
struct treap *treap_seek(struct treap *root, treap_compare_fn *compare, const void *key);

/* `item` has its priority set, and `key` is its key, which is not yet in the set. */
void treap_add(struct treap **root, treap_compare_fn *compare, const void *key, struct treap *item);

/* `key` is in the set. */
void treap_remove(struct treap **root, treap_compare_fn *compare, const void *key);

/* Take away every item that is not before `key`, and return them as a set. */
struct treap *treap_cut(struct treap **root, treap_compare_fn *compare, const void *key);

/* Take the first item, or NULL. For emptying a set: what remains is no longer balanced. */
struct treap *treap_drain(struct treap **root);

#endif
