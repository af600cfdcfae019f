/* trial.c - every status is compared at once, and the whole tree after each transaction. */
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
	struct ground *ground;
	uint64_t seed, dice;
	bool traced;
	struct model model, before, scratch;
	struct keel_tx *tx; /* what looks go through, unless NULL */
	uint64_t calls, refusals, commits;
};

void sight_add_name(struct sight *sight, const char *name)
{
	if (name[0] >= 'a' && name[0] < 'a' + NAMES && !name[1])
		sight->names |= 1U << (name[0] - 'a');
	else
		sight->stranger = true;
}

void sight_add_xattr(struct sight *sight, const struct keel_xattr *xattr)
{
	if (strncmp(xattr->name, "user.", 5) != 0)
		return;
	if (xattr->name[5] >= 'a' && xattr->name[5] < 'a' + XATTRS && xattr->value_bytes == 1)
		sight->xattrs[xattr->name[5] - 'a'] = *(const char *)xattr->value;
	else
		sight->stranger = true;
}

static int see_name(void *sight, const char *name, const struct keel_stat *stat)
{
	sight_add_name(sight, name);
	return KEEL_OK;
}

static int see_xattr(void *sight, const struct keel_xattr *xattr)
{
	sight_add_xattr(sight, xattr);
	return KEEL_OK;
}

static int look_through(struct keel_tx *tx, const char *path, struct sight *out,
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
static const char *difference(const struct model_inode *want, const struct sight *got)
{
	const struct traits *traits = &want->traits;
	unsigned names = 0;

	for (unsigned name = 0; name < NAMES; name++)
		names |= want->entries[name] ? 1U << name : 0;
	if (got->stat.kind != want->kind)
		return "kind";
	if (got->stranger || got->names != names)
		return "list of names";
	if (got->size != want->size || memcmp(got->data, want->data, want->size) != 0)
		return "contents";
	if (got->stat.mode != traits->mode)
		return "mode";
	if (got->stat.uid != traits->uid || got->stat.gid != traits->gid)
		return "owner";
	if (memcmp(got->xattrs, traits->xattrs, XATTRS) != 0)
		return "xattrs";
	if (want->timed && (got->stat.mtime.sec != traits->mtime.sec ||
			    got->stat.mtime.nsec != traits->mtime.nsec))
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
	if (trial->ground->layered)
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
	struct sight sight = { 0 };
	struct keel_error err;
	const char *wrong;

	if (trial->tx)
		EXPECT(trial, look_through(trial->tx, path, &sight, &err) == KEEL_OK, "%s: %s",
		       err.path, err.message);
	else
		trial->ground->look(trial->ground, path, &sight);
	wrong = difference(&trial->model.inodes[index], &sight);
	EXPECT(trial, !wrong, "'%s' has the wrong %s", path, wrong);
	if (!trial->tx)
		check_identity(trial, index, path, &sight.stat);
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
	    (trial->ground->layered && op->verb == VERB_LINK))
		return false;
	/* Most refusals are passed over, so that trees grow. */
	trial->scratch = trial->model;
	return model_apply(&trial->scratch, op) == KEEL_OK || !roll(&trial->dice, 4);
}

static void make_call(struct trial *trial, bool dry)
{
	struct keel_error err = { 0 };
	struct op op;
	int want, got;

	do
		op_generate(&op, &trial->model, &trial->dice);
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

	/* Only now and then, as a look makes the engine load what it would otherwise not know. */
	if (!dry && got == KEEL_OK && op.verb >= VERB_READ)
		check_entry(trial, (uint16_t)model_find(&trial->model, op.targets[0].path),
			    op.targets[0].path);
	if (!dry && !roll(&trial->dice, 50))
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

	if (rc == KEEL_EXDEV && trial->ground->layered &&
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
	bool dry = !roll(&trial->dice, 10), abandoned = !roll(&trial->dice, 10), kept;
	struct keel_tx_options options = { .version = 1, .flags = dry ? KEEL_TX_DRY_RUN : 0 };
	struct keel_error err;

	trial->before = trial->model;
	EXPECT(trial, trial->ground->begin(trial->ground, &options, &trial->tx, &err) == KEEL_OK,
	       "cannot begin: %s: %s", err.path, err.message);
	for (uint32_t left = 1 + roll(&trial->dice, MAX_CALLS); left; left--)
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
	if (kept && trial->ground->settle) {
		trial->ground->settle(trial->ground, trial->dice | 1);
		/* Removing ".keel" changes the root's time, whose restoring is not flushed. */
		trial->model.inodes[MODEL_ROOT].timed = false;
		check_tree(trial, MODEL_ROOT, "");
	}
}

static void run_seed(struct trial *trial, uint64_t seed)
{
	struct sight root = { 0 };

	trial->seed = trial->dice = seed;
	trial->ground->clear(trial->ground);
	trial->ground->look(trial->ground, "", &root);
	model_init(&trial->model, trial->ground->caller, &root.stat);
	for (int round = 0; round < ROUNDS; round++)
		run_transaction(trial);
}

void trial_run(struct ground *ground, uint64_t count)
{
	static struct trial trial;
	const char *only = getenv("KEEL_SEED");
	uint64_t first = only ? strtoull(only, NULL, 10) : 1;

	count = only ? 1 : count * (run_is_long() ? 20 : 1);
	trial = (struct trial){ .ground = ground, .traced = only != NULL };
	for (uint64_t seed = first; seed < first + count; seed++)
		run_seed(&trial, seed);
	printf("%ju calls, %ju of them refused, and %ju commits agree with the model\n",
	       (uintmax_t)trial.calls, (uintmax_t)trial.refusals, (uintmax_t)trial.commits);
}
