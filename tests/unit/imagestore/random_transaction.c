/* random_transaction.c - random calls of <keel/tx.h> on a few short paths. */
#include "unit/imagestore/random_transaction.h"

enum { PATH_BYTES = 16 };

static void random_path(uint64_t *seed, char path[PATH_BYTES])
{
	size_t len = 0;

	do {
		path[len++] = (char)('a' + draw(seed, 4));
		path[len++] = '/';
	} while (len < 6 && draw(seed, 2));
	path[len - 1] = 0;
}

/* No directory is given a time: the guarantee leaves that out once its entries move. */
static int random_call(struct keel_tx *tx, uint64_t *seed, bool has_links)
{
	struct span data =
		noise(draw(seed, 1000), draw(seed, 2) ? draw(seed, 100) : draw(seed, 40000));
	const struct keel_xattr xattr = { "trusted.note", data.ptr,
					  MIN(data.len, draw(seed, 300)) };
	const struct keel_attrs attrs = {
		.mask = (uint32_t)draw(seed, 32) & ~(uint32_t)KEEL_ATTR_MTIME,
		.mode = (uint32_t)draw(seed, 010000),
		.uid = (uint32_t)draw(seed, 100000),
		.gid = (uint32_t)draw(seed, 3),
		.xattrs = &xattr,
		.xattr_count = 1,
	};
	char path[PATH_BYTES], other[PATH_BYTES];

	random_path(seed, path);
	random_path(seed, other);
	switch (has_links ? draw(seed, 12) : 3 + draw(seed, 9)) {
	case 0:
		return keel_tx_symlink(tx, path, other, &attrs, NULL);
	case 1:
		return keel_tx_mknod(tx, path, KEEL_CHAR_DEVICE, 1, 3, &attrs, NULL);
	case 2:
		return keel_tx_link(tx, path, other, NULL);
	case 3:
		return keel_tx_remove_all(tx, path, NULL);
	case 4:
		return keel_tx_set_attrs(tx, path, &attrs, NULL, NULL);
	case 5:
	case 6:
		return keel_tx_rename(tx, path, other, NULL);
	case 7:
	case 8:
	case 9:
		return keel_tx_mkdir(tx, path, &attrs, NULL);
	default:
		return keel_tx_write(tx, path, data.ptr, data.len, &attrs, NULL);
	}
}

void random_transaction(struct inprocess *inprocess, uint64_t *seed, size_t calls)
{
	struct fs_traits traits = rig_describe(&inprocess->rig).traits;
	struct keel_tx *tx = inprocess_begin(inprocess);
	struct keel_error err;

	for (size_t tries = 0; calls && tries < 1000; tries++)
		calls -= random_call(tx, seed, fs_has(&traits, FS_TRAIT_SYMLINKS)) == KEEL_OK;
	REQUIRE(keel_tx_commit(tx, &err) == KEEL_OK, "%s: %s", err.path, err.message);
	keel_tx_free(tx);
}
