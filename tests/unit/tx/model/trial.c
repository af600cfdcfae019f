/*
 * trial.c - makes each random call on both the model and the engine. It compares their statuses at
 * once, and the whole tree after each transaction.
 */
#include "unit/tx/model/trial.h"

#include <stdio.h>
#include <string.h>

#include "base/compiler.h"
#include "support/long_run.h"
#include "support/unit.h"

enum { ROUNDS = 5, MAX_CALLS = 24 };

#define EXPECT(trial, condition, format, ...)                                \
	REQUIRE(condition, format "; KEEL_SEED=%ju replays it", __VA_ARGS__, \
		(uintmax_t)(trial)->seed)

struct trial {
	struct backend *backend;
	uint64_t seed, rng;
	bool traced;
	struct model model, before, scratch;
	struct keel_tx *tx; /* what the tree is read through, unless NULL */
	uint64_t calls, refusals, commits;
};

void observed_add_name(struct observed *seen, const char *name)
{
	if (name[0] >= 'a' && name[0] < 'a' + NAMES && !name[1])
		seen->names |= 1U << (name[0] - 'a');
	else
		seen->unexpected = true;
}

void observed_add_xattr(struct observed *seen, const struct keel_xattr *xattr)
{
	if (strncmp(xattr->name, "user.", 5) != 0)
		return;
	if (xattr->name[5] >= 'a' && xattr->name[5] < 'a' + XATTRS && xattr->value_bytes == 1)
		seen->xattrs[xattr->name[5] - 'a'] = *(const char *)xattr->value;
	else
		seen->unexpected = true;
}

static int see_name(void *seen, const char *name, const struct keel_stat *stat)
{
	observed_add_name(seen, name);
	return KEEL_OK;
}

static int see_xattr(void *seen, const struct keel_xattr *xattr)
{
	observed_add_xattr(seen, xattr);
	return KEEL_OK;
}

static int observe_in_tx(struct keel_tx *tx, const char *path, struct observed *out,
			 struct keel_error *err)
{
	TRY(keel_tx_stat(tx, path, &out->stat, err));
	TRY(keel_tx_xattrs(tx, path, see_xattr, out, err));
	if (out->stat.kind == KEEL_DIRECTORY)
		return keel_tx_list(tx, path, see_name, out, err);
	if (out->stat.kind == KEEL_FILE)
		return keel_tx_read(tx, path, 0, out->data, sizeof(out->data), &out->size, err);
	if (out->stat.kind == KEEL_SYMLINK)
		TRY(keel_tx_readlink(tx, path, out->data, err));
	out->size = strlen(out->data);
	return KEEL_OK;
}

/* What differs, or NULL. */
static const char *difference(const struct model_inode *want, const struct observed *got)
{
	const struct model_attrs *attrs = &want->attrs;
	unsigned names = 0;

	for (unsigned name = 0; name < NAMES; name++)
		names |= want->entries[name] ? 1U << name : 0;
	if (got->stat.kind != want->kind)
		return "kind";
	if (got->unexpected || got->names != names)
		return "list of names";
	if (got->size != want->size || memcmp(got->data, want->data, want->size) != 0)
		return "contents";
	if (got->stat.mode != attrs->mode)
		return "mode";
	if (got->stat.uid != attrs->uid || got->stat.gid != attrs->gid)
		return "owner";
	if (memcmp(got->xattrs, attrs->xattrs, XATTRS) != 0)
		return "xattrs";
	if (want->timed &&
	    (got->stat.mtime.sec != attrs->mtime.sec || got->stat.mtime.nsec != attrs->mtime.nsec))
		return "mtime";
	return NULL;
}

/* An inode keeps its number, and a new one has a number that no other in the old tree had. */
static void check_identity(struct trial *trial, uint16_t index, const char *path,
			   const struct keel_stat *stat)
{
	struct model_inode *inode = &trial->model.inodes[index];

	if (inode->kind != KEEL_DIRECTORY)
		EXPECT(trial, stat->links == model_count_links(&trial->model, MODEL_ROOT, index),
		       "'%s' has %u links", path, stat->links);
	if (trial->backend->layered)
		return;
	for (uint16_t other = MODEL_ROOT; !inode->number && other < trial->before.count; other++)
		EXPECT(trial,
		       trial->before.inodes[other].number != stat->inode ||
			       !model_count_links(&trial->before, MODEL_ROOT, other),
		       "'%s' should be a new inode", path);
	EXPECT(trial, !inode->number || inode->number == stat->inode, "'%s' changed its inode",
	       path);
	inode->number = stat->inode;
}

static void check_entry(struct trial *trial, uint16_t index, const char *path)
{
	struct observed seen = { 0 };
	struct keel_error err;
	const char *wrong;

	if (trial->tx)
		EXPECT(trial, observe_in_tx(trial->tx, path, &seen, &err) == KEEL_OK, "%s: %s",
		       err.path, err.message);
	else
		trial->backend->observe(trial->backend, path, &seen);
	wrong = difference(&trial->model.inodes[index], &seen);
	EXPECT(trial, !wrong, "'%s' has the wrong %s", path, wrong);
	if (!trial->tx)
		check_identity(trial, index, path, &seen.stat);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the model's tree */
static void check_tree(struct trial *trial, uint16_t index, const char *path)
{
	check_entry(trial, index, path);
	for (int name = 0; name < NAMES; name++) {
		uint16_t entry = trial->model.inodes[index].entries[name];
		char below[PATH_BYTES];

		snprintf(below, sizeof(below), "%s%s%c", path, *path ? "/" : "", 'a' + name);
		if (entry)
			check_tree(trial, entry, below);
	}
}

static bool is_worth_making(struct trial *trial, const struct op *op, bool dry)
{
	/* A dry run has no new contents to read, and overlayfs parts the links that it copies. */
	if ((dry && (op->verb == VERB_READ || op->verb == VERB_READLINK)) ||
	    (trial->backend->layered && op->verb == VERB_LINK))
		return false;
	/* Most refusals are passed over, so that trees grow. */
	trial->scratch = trial->model;
	return model_apply(&trial->scratch, op) == KEEL_OK || !random_below(&trial->rng, 4);
}

static void make_call(struct trial *trial, bool dry)
{
	struct keel_error err = { 0 };
	struct op op;
	int want, got;

	do
		op_generate(&op, &trial->model, &trial->rng);
	while (!is_worth_making(trial, &op, dry));

	want = model_apply(&trial->model, &op);
	got = op_perform(&op, trial->tx, &err);
	if (trial->traced)
		op_print(&op, got);
	EXPECT(trial, got == want, "a call gave %s (%s), not %s", keel_status_name(got),
	       err.message, keel_status_name(want));
	EXPECT(trial, got == KEEL_OK || (err.code == got && err.message[0]), "%s has no message",
	       keel_status_name(got));
	trial->calls++;
	trial->refusals += got < 0;

	/* Only now and then, as reading makes the engine load what it would otherwise not know. */
	if (!dry && got == KEEL_OK && op.verb >= VERB_READ)
		check_entry(trial, (uint16_t)model_find(&trial->model, op.targets[0].path),
			    op.targets[0].path);
	if (!dry && !random_below(&trial->rng, 50))
		check_tree(trial, MODEL_ROOT, "");
}

/* Whether a path that held a directory now holds something else. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the model's tree */
static bool displaces_directory(const struct trial *trial, uint16_t before, uint16_t after)
{
	const struct model_inode *old = &trial->before.inodes[before],
				 *new = &trial->model.inodes[after];

	if (old->kind != KEEL_DIRECTORY || after == NO_INODE)
		return false;
	for (size_t name = 0; name < NAMES; name++)
		if (displaces_directory(trial, old->entries[name], new->entries[name]))
			return true;
	return new->kind != KEEL_DIRECTORY;
}

/* Returns whether the tree is now the model's. */
static bool commit(struct trial *trial)
{
	struct keel_error err;
	int rc = keel_tx_commit(trial->tx, &err);

	if (rc == KEEL_EXDEV && trial->backend->layered &&
	    displaces_directory(trial, MODEL_ROOT, MODEL_ROOT)) {
		/* A directory whose entries moved, and moved back, has a new time. */
		for (size_t i = 0; i < trial->before.count; i++)
			trial->before.inodes[i].timed &=
				trial->before.inodes[i].kind != KEEL_DIRECTORY;
		return false;
	}
	EXPECT(trial, rc == KEEL_OK, "the commit failed: %s: %s", err.path, err.message);
	return true;
}

static void run_transaction(struct trial *trial)
{
	bool dry = !random_below(&trial->rng, 10), abandoned = !random_below(&trial->rng, 10), kept;
	struct keel_tx_options options = { .version = 1, .flags = dry ? KEEL_TX_DRY_RUN : 0 };
	struct keel_error err;

	trial->before = trial->model;
	EXPECT(trial, trial->backend->begin(trial->backend, &options, &trial->tx, &err) == KEEL_OK,
	       "cannot begin: %s: %s", err.path, err.message);
	for (uint32_t left = 1 + random_below(&trial->rng, MAX_CALLS); left; left--)
		make_call(trial, dry);
	if (trial->traced)
		printf("%s%s\n\n", abandoned ? "abandon" : "commit", dry ? " a dry run" : "");

	kept = !abandoned && commit(trial) && !dry;
	keel_tx_free(trial->tx);
	trial->tx = NULL;
	trial->commits += kept;
	if (kept)
		model_commit(&trial->model);
	else
		trial->model = trial->before;
	check_tree(trial, MODEL_ROOT, "");
	if (kept && trial->backend->after_commit) {
		trial->backend->after_commit(trial->backend, trial->rng | 1);
		/* Removing ".keel" changes the root's time, whose restoring is not flushed. */
		trial->model.inodes[MODEL_ROOT].timed = false;
		check_tree(trial, MODEL_ROOT, "");
	}
}

static void run_seed(struct trial *trial, uint64_t seed)
{
	struct observed root = { 0 };

	trial->seed = trial->rng = seed;
	trial->backend->clear(trial->backend);
	trial->backend->observe(trial->backend, "", &root);
	model_init(&trial->model, trial->backend->caller, &root.stat);
	for (int round = 0; round < ROUNDS; round++)
		run_transaction(trial);
}

void trial_run(struct backend *backend, uint64_t count)
{
	static struct trial trial;
	const char *only = getenv("KEEL_SEED");
	uint64_t first = only ? strtoull(only, NULL, 10) : 1;

	count = only ? 1 : count * (run_is_long() ? 20 : 1);
	trial = (struct trial){ .backend = backend, .traced = only != NULL };
	for (uint64_t seed = first; seed < first + count; seed++)
		run_seed(&trial, seed);
	printf("%ju calls, %ju of them refused, and %ju commits agree with the model\n",
	       (uintmax_t)trial.calls, (uintmax_t)trial.refusals, (uintmax_t)trial.commits);
}
