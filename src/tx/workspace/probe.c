/*
 * probe.c - creates two files in .keel/probe-ID, renames them, and checks the results.
 *
 * No probe can test durability. Whether fsync() works on a directory at all is learned from the
 * prepare barrier, which precedes any change to the tree. Testing it here would cost every commit
 * another barrier.
 */
#include "tx/workspace/probe.h"

#include "tx/workspace/workspace.h"

int probe_require(const struct tx_root *root, int rc, const char *what, struct keel_error *err)
{
	if (rc != KEEL_ENOTSUP)
		return rc;
	return FAIL(err, KEEL_EFILESYSTEM, "this %s filesystem lacks %s, which keel needs",
		    root->store->filesystem, what);
}

static int make_file(struct tx_root *root, struct dir *dir, const char *name, struct identity *id,
		     struct keel_error *err)
{
	struct keel_stat stat;

	TRY(private_file_write(root, dir, name, span_of(NULL, 0), STORE_ITEM_SCRATCH, err));
	TRY(dir_identify(root, dir, name, &stat, err));
	if (stat.flags & KEEL_STAT_MOUNT)
		return probe_require(root, KEEL_ENOTSUP, "one device number for all entries", err);
	*id = identity_of(&stat);
	return KEEL_OK;
}

/* KEEL_ENOTSUP unless `name` is `id`. */
static int expect(struct tx_root *root, struct dir *dir, const char *name, struct identity id,
		  struct keel_error *err)
{
	struct keel_stat stat;

	TRY(dir_identify(root, dir, name, &stat, err));
	return identity_equal(identity_of(&stat), id) ? KEEL_OK : KEEL_ENOTSUP;
}

static int probe_no_replace(struct tx_root *root, struct dir *dir, struct keel_error *err)
{
	int rc = dir_rename(root, dir, "a", dir, "b", STORE_NOREPLACE, err);

	if (rc == KEEL_EEXIST)
		return dir_rename(root, dir, "a", dir, "c", STORE_NOREPLACE, err);
	return rc < 0 ? rc : KEEL_ENOTSUP;
}

static int probe_in(struct tx_root *root, struct dir *dir, struct features *out,
		    struct keel_error *err)
{
	struct identity a, b;
	struct keel_stat stat;
	int rc;

	TRY(make_file(root, dir, "a", &a, err));
	TRY(make_file(root, dir, "b", &b, err));

	rc = probe_no_replace(root, dir, err);
	TRY(probe_require(root, rc, "a rename that refuses to overwrite", err));

	rc = identity_equal(a, b) ? KEEL_ENOTSUP : expect(root, dir, "c", a, err);
	TRY(probe_require(root, rc, "inode numbers that survive a rename", err));

	rc = dir_rename(root, dir, "b", dir, "c", STORE_EXCHANGE, err);
	if (rc == KEEL_OK)
		rc = expect(root, dir, "b", a, err);
	if (rc != KEEL_ENOTSUP)
		TRY(rc);
	out->exchanges = rc == KEEL_OK;

	rc = dir_stat(root, dir, "C", &stat, err);
	out->folds_case = rc == KEEL_OK;
	return rc == KEEL_ENOENT ? KEEL_OK : rc;
}

int probe_filesystem(struct tx_root *root, struct features *out, struct keel_error *err)
{
	struct workspace ws;
	int rc;

	workspace_init(&ws, root, WORKSPACE_PROBE, root->rt->random(root->rt));
	TRY(private_dir_mkdir(root, &ws.dir, err));
	rc = probe_in(root, &ws.dir, out, err);
	workspace_delete(&ws, root);
	return rc;
}
