/*
 * casefold.c - refuses names that differ only in case, on a filesystem that ignores case.
 *
 * There, looking up "A" finds an existing "a", and the transaction would replace it without meaning
 * to. So a name that the store found must be spelled as the directory lists it, whatever the
 * alphabet. Two new names are compared by ASCII case. Any other clash between them makes a rename
 * fail, and is rolled back.
 */
#include "base/entry.h"
#include "base/sort.h"
#include "tx/commit/planner.h"
#include "tx/workspace/dir_walk.h"

struct spelling {
	const char *name;
	bool found; /* by a lookup, and not in the listing */
};

struct spellings {
	struct buf listing;
	VEC(struct spelling) all;
};

static void spellings_free(struct spellings *names)
{
	VEC_FREE(names->listing.heap, &names->all);
	buf_free(&names->listing);
}

static int compare_folded(const char *a, const char *b)
{
	while (*a && ascii_lower((uint8_t)*a) == ascii_lower((uint8_t)*b))
		a++, b++;
	return ascii_lower((uint8_t)*a) - ascii_lower((uint8_t)*b);
}

static int by_folded_name(const void *a, const void *b)
{
	const struct spelling *x = a, *y = b;
	int order = compare_folded(x->name, y->name);

	return order ? order : x->found - y->found;
}

static int gather(struct tx_root *root, struct node *dir, struct spellings *names,
		  struct keel_error *err)
{
	bool base = !(dir->flags & NODE_STAGED);
	const char *name;

	if (base)
		TRY(listing_read(root, dir->as_dir->dir, &names->listing, err));
	for (struct span rest = buf_span(&names->listing); (name = listing_next(&rest, NULL));)
		if (!VEC_PUSH(root->heap, &names->all, (struct spelling){ name, false }))
			return FAIL_MEMORY(err);
	for (const struct dentry *dentry = dir->as_dir->dentries; dentry;
	     dentry = dentry->sibling) {
		struct spelling spelling = { dentry->name, base && dentry->was };

		if ((spelling.found || dentry->now) && !VEC_PUSH(root->heap, &names->all, spelling))
			return FAIL_MEMORY(err);
	}
	return KEEL_OK;
}

int planner_check_case(struct planner *planner, struct node *dir, struct keel_error *err)
{
	CLEANUP(spellings_free) struct spellings names = { .listing = buf_on(planner->root->heap) };

	if (!dir->as_dir->dentries)
		return KEEL_OK;
	TRY(gather(planner->root, dir, &names, err));
	sort(names.all.at, names.all.count, sizeof(struct spelling), by_folded_name);

	for (size_t i = 0; i < names.all.count; i++) {
		const struct spelling *it = &names.all.at[i];
		bool has_twin = i && compare_folded(it[-1].name, it->name) == 0;

		if (has_twin ? str_compare(it[-1].name, it->name) == 0 : !it->found)
			continue;
		error_set(err, KEEL_EEXIST, "this filesystem ignores case, and takes it for %s",
			  has_twin ? it[-1].name : "another name");
		error_under(err, span_str(it->name));
		node_name_in_error(dir, err);
		return KEEL_EEXIST;
	}
	return KEEL_OK;
}
