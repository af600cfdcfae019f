/* model.c - random trees, their form on disk, and the oracle that applies one to another. */
#include "unit/jobs/diff/model.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "support/random.h"
#include "tree/host.h"

#define XATTR_NAME "user.test"
#define LARGE_BYTES ((5 << 20) + 1) /* two segments of the read pool */

/* Zeros but for one byte. Several differ only in where that is, or in what it is. */
static const struct {
	off_t size_bytes, at;
	char byte;
} files[] = {
	{ 0, 0, 0 },	  { 3, 2, 'x' },	 { 3, 2, 'y' },
	{ 9000, 0, 'x' }, { LARGE_BYTES, 0, 0 }, { LARGE_BYTES, LARGE_BYTES - 1, 'x' },
};

static const char *const targets[] = { "a", "b", "../a" };
static char scratch[PATH_MAX];
static bool has_xattrs;

/* "a-" sorts after "a" as a name, but "a-/" before "a/" as a path. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each level */
const char *slot_path(const char *root, size_t slot)
{
	static const char *const names[] = { "a", "a-", "b" };
	static char path[64];

	if (!slot) {
		snprintf(path, sizeof(path), "%s", root);
	} else {
		size_t len = strlen(slot_path(root, PARENT(slot)));

		snprintf(path + len, sizeof(path) - len, "%s%s", len ? "/" : "",
			 names[(slot - 1) % 3]);
	}
	return path;
}

static struct entry draw_entry(uint64_t *seed, uint32_t kind)
{
	struct entry entry = { kind, .mode = 0777, .mtime = 1000000000 + (uint32_t)draw(seed, 2) };

	if (kind == KEEL_SYMLINK) {
		entry.contents = (uint32_t)draw(seed, ARRAY_LEN(targets));
	} else if (kind) {
		entry.contents = kind == KEEL_FILE ? (uint32_t)draw(seed, ARRAY_LEN(files)) : 0;
		entry.mode = draw(seed, 2) ? 0755 : 0700;
		entry.xattr = has_xattrs ? (uint32_t)draw(seed, 3) : 0;
	}
	return entry;
}

struct model model_draw(uint64_t *seed, const struct model *like, bool is_changes)
{
	static const uint32_t kinds[] = { 0,
					  KEEL_FILE,
					  KEEL_FILE,
					  KEEL_SYMLINK,
					  KEEL_DIRECTORY,
					  KEEL_DIRECTORY,
					  KEEL_DIRECTORY };
	struct model model = { .at[0] = { KEEL_DIRECTORY, .mode = 0755, .mtime = 1000000000 } };

	model.at[0].is_opaque = is_changes && !draw(seed, 10);
	for (size_t i = 1; i < SLOTS; i++) {
		struct entry *entry = &model.at[i];

		if (model.at[PARENT(i)].kind != KEEL_DIRECTORY)
			continue;
		if (like && draw(seed, 3))
			*entry = draw(seed, 2) ? like->at[i] : draw_entry(seed, like->at[i].kind);
		else
			*entry = draw_entry(seed, kinds[draw(seed, ARRAY_LEN(kinds))]);
		if (is_changes && !draw(seed, 4))
			*entry = (struct entry){ .is_whiteout = draw(seed, 2) };
		entry->is_opaque = is_changes && entry->kind == KEEL_DIRECTORY && !draw(seed, 4);
	}
	return model;
}

struct model model_apply(const struct model *dest, const struct model *source, bool deletes)
{
	struct model result = { .at[0] = dest->at[0] };
	bool hides_children[SLOTS] = { deletes || source->at[0].is_opaque };

	for (size_t i = 1; i < SLOTS; i++) {
		const struct entry *entry = &source->at[i];

		hides_children[i] = hides_children[PARENT(i)] || entry->is_opaque;
		if (entry->kind)
			result.at[i] = *entry;
		else if (!entry->is_whiteout && !hides_children[PARENT(i)] &&
			 result.at[PARENT(i)].kind == KEEL_DIRECTORY)
			result.at[i] = dest->at[i];
	}
	return result;
}

static uint32_t mode_on_disk(const struct entry *entry)
{
	return entry->mode | (entry->is_opaque ? S_ISVTX : 0);
}

static void write_file(const char *path, uint32_t contents)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	MUST(fd);
	MUST(ftruncate(fd, files[contents].size_bytes));
	if (files[contents].byte)
		MUST(pwrite(fd, &files[contents].byte, 1, files[contents].at));
	MUST(close(fd));
}

static void write_entry(const struct entry *entry, const char *path)
{
	if (entry->is_whiteout)
		MUST(mkfifo(path, 0600));
	else if (entry->kind == KEEL_DIRECTORY)
		MUST(mkdir(path, 0700));
	else if (entry->kind == KEEL_FILE)
		write_file(path, entry->contents);
	else if (entry->kind == KEEL_SYMLINK)
		MUST(symlink(targets[entry->contents], path));
	if (entry->kind == KEEL_FILE || entry->kind == KEEL_DIRECTORY)
		MUST(chmod(path, mode_on_disk(entry)));
	if (entry->xattr)
		MUST(setxattr(path, XATTR_NAME, &entry->xattr, sizeof(entry->xattr), 0));
}

void model_write(const struct model *model, const char *root)
{
	MUST_RUN("rm", "-rf", root);
	for (size_t i = 0; i < SLOTS; i++)
		write_entry(&model->at[i], slot_path(root, i));
	for (size_t i = 0; i < SLOTS; i++) {
		const struct timespec time = { .tv_sec = model->at[i].mtime };

		if (model->at[i].kind)
			MUST(utimensat(AT_FDCWD, slot_path(root, i),
				       (const struct timespec[]){ time, time },
				       AT_SYMLINK_NOFOLLOW));
	}
}

static bool file_matches(const char *path, const struct stat *stat, uint32_t contents)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char byte = 0;

	MUST(fd);
	MUST(pread(fd, &byte, 1, files[contents].byte ? files[contents].at : LARGE_BYTES - 1));
	MUST(close(fd));
	return stat->st_size == files[contents].size_bytes && byte == files[contents].byte;
}

static bool entry_matches(const struct entry *entry, const char *path)
{
	char target[16] = "";
	uint32_t xattr = 0;
	struct stat stat;

	if (lstat(path, &stat) < 0)
		return !entry->kind;
	if (lgetxattr(path, XATTR_NAME, &xattr, sizeof(xattr)) < 0)
		xattr = 0;
	if (xattr != entry->xattr || (stat.st_mode & ALLPERMS) != entry->mode)
		return false;
	if (entry->kind == KEEL_DIRECTORY)
		return S_ISDIR(stat.st_mode);
	if (stat.st_mtime != entry->mtime)
		return false;
	if (entry->kind == KEEL_FILE)
		return S_ISREG(stat.st_mode) && file_matches(path, &stat, entry->contents);
	return entry->kind == KEEL_SYMLINK && readlink(path, target, sizeof(target) - 1) > 0 &&
	       strcmp(target, targets[entry->contents]) == 0;
}

void model_check(const struct model *model, const char *root, uint64_t seed)
{
	for (size_t i = 1; i < SLOTS; i++)
		if (model->at[PARENT(i)].kind == KEEL_DIRECTORY)
			REQUIRE(entry_matches(&model->at[i], slot_path(root, i)),
				"seed %ju: %s is wrong", (uintmax_t)seed, slot_path(root, i));
}

struct changes {
	struct tree tree, *inner;
};

struct translation {
	tree_visit_fn *visit;
	void *context;
};

static struct tree *inner_of(struct tree *tree)
{
	return CONTAINER_OF(tree, struct changes, tree)->inner;
}

static int translate(void *context, const struct tree_entry *on_disk, struct keel_error *err)
{
	const struct translation *translation = context;
	struct tree_entry entry = *on_disk;

	entry.is_whiteout = entry.stat.kind == KEEL_FIFO;
	entry.is_opaque = entry.stat.mode & S_ISVTX;
	entry.stat.mode &= ~(uint32_t)S_ISVTX;
	return translation->visit(translation->context, &entry, err);
}

static int changes_root(struct tree *tree, uint32_t flags, tree_visit_fn *visit, void *context,
			struct keel_error *err)
{
	return inner_of(tree)->ops->root(inner_of(tree), flags, translate,
					 &(struct translation){ visit, context }, err);
}

static int changes_list(struct tree *tree, struct tree_ref dir, uint32_t flags,
			tree_visit_fn *visit, void *context, struct keel_error *err)
{
	return inner_of(tree)->ops->list(inner_of(tree), dir, flags, translate,
					 &(struct translation){ visit, context }, err);
}

static int changes_open_reader(struct tree *tree, struct tree_reader **out, struct keel_error *err)
{
	return inner_of(tree)->ops->open_reader(inner_of(tree), out, err);
}

static void changes_close(struct tree *tree)
{
	inner_of(tree)->ops->close(inner_of(tree));
	free(CONTAINER_OF(tree, struct changes, tree));
}

struct tree *changes_open(const char *root)
{
	static const struct tree_ops ops = { changes_root, changes_list, changes_open_reader,
					     changes_close };
	struct changes *changes;
	struct tree *inner;

	assert_ok(tree_host_open(root, true, &inner, NULL));
	changes = malloc(sizeof(*changes));
	REQUIRE(changes, "out of memory");
	*changes = (struct changes){ *inner, inner };
	changes->tree.ops = &ops;
	changes->tree.is_changes = true;
	return &changes->tree;
}

int enter_scratch(void **state)
{
	const char *parent = getenv("TMPDIR");

	snprintf(scratch, sizeof(scratch), "%s/keel-diff-XXXXXX", parent ? parent : "/tmp");
	if (!mkdtemp(scratch) || chdir(scratch) < 0)
		return -1;
	has_xattrs = setxattr(".", XATTR_NAME, "", 0, 0) == 0;
	return 0;
}

int leave_scratch(void **state)
{
	return chdir("/") < 0 ? -1 : run_words((const char *const[]){ "rm", "-rf", scratch, NULL });
}
