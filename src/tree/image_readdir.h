/*
 * image_readdir.h - lists an image's directories, and prefetches the ones that come next.
 *
 * A walk asks for one directory at a time, and a round trip to the server costs more than a small
 * listing. So each call also fetches subdirectories that have been seen and not yet asked for.
 * A directory is prefetched at most once, and only while the listings held take under 4 MiB.
 */
#ifndef TREE_IMAGE_READDIR_H
#define TREE_IMAGE_READDIR_H

#include "base/arena.h"
#include "base/table.h"
#include "base/vec.h"
#include "linux/image/image.h"
#include "tree/tree.h"

struct lister {
	struct image *image;
	enum fs_op op; /* FS_READDIR, unless it is changed before the first listing */
	uint64_t seed;
	uint32_t with; /* the enum fs_with flags with which the held listings were fetched */
	struct table known;
	/* A stack of directories to prefetch, the likeliest on top. */
	VEC(struct known_dir *) wanted;
	size_t held_bytes;
	struct arena arena;
};

struct lister lister_on(struct image *image);

/* Free the prefetched listings. The lister can be used again. */
void lister_free(struct lister *lister);

/* `dir.path` is only for the audit log: it starts at the image's root, or is NULL. */
MUST_CHECK int lister_list(struct lister *lister, struct tree_ref dir, uint32_t with,
			   tree_visit_fn *visit, void *context, struct keel_error *err);

/* Call `visit` with an item of a reply that has been validated. */
MUST_CHECK int visit_item(const struct fs_item *item, tree_visit_fn *visit, void *context,
			  struct keel_error *err);

/* For the audit log: `dir`, a slash and `rest`. NULL if `dir` is, or when out of memory. */
const char *audit_path(struct arena *arena, const char *dir, struct span rest);

#endif
