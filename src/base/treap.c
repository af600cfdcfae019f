/*
 * treap.c - a treap: a binary search tree by key that is also a heap by random priority, which
 * keeps it balanced. No function recurses.
 */
#include "base/treap.h"

struct treap *treap_seek(struct treap *root, treap_compare_fn *compare, const void *key)
{
	struct treap *found = NULL;

	while (root) {
		int order = compare(root, key);

		if (order == 0)
			return root;
		if (order > 0)
			found = root;
		root = order > 0 ? root->left : root->right;
	}
	return found;
}

struct treap *treap_cut(struct treap **root, treap_compare_fn *compare, const void *key)
{
	struct treap *cut = NULL, **before = root, **after = &cut;

	for (struct treap *item = *root; item;) {
		if (compare(item, key) < 0) {
			*before = item;
			before = &item->right;
			item = item->right;
		} else {
			*after = item;
			after = &item->left;
			item = item->left;
		}
	}
	*before = *after = NULL;
	return cut;
}

void treap_add(struct treap **root, treap_compare_fn *compare, const void *key, struct treap *item)
{
	while (*root && (*root)->priority > item->priority)
		root = compare(*root, key) < 0 ? &(*root)->right : &(*root)->left;
	item->left = *root;
	item->right = treap_cut(&item->left, compare, key);
	*root = item;
}

void treap_remove(struct treap **root, treap_compare_fn *compare, const void *key)
{
	struct treap *left, *right;

	for (int order; (order = compare(*root, key)) != 0;)
		root = order < 0 ? &(*root)->right : &(*root)->left;
	left = (*root)->left;
	right = (*root)->right;
	while (left && right) {
		if (left->priority > right->priority) {
			*root = left;
			root = &left->right;
			left = left->right;
		} else {
			*root = right;
			root = &right->left;
			right = right->left;
		}
	}
	*root = left ? left : right;
}

struct treap *treap_drain(struct treap **root)
{
	struct treap *first = *root;

	while (first && first->left) {
		struct treap *earlier = first->left;

		first->left = earlier->right;
		earlier->right = first;
		first = earlier;
	}
	*root = first ? first->right : NULL;
	return first;
}
