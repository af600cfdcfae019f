/*
 * test_resolver.c - base/resolver, against the kernel's resolution of random trees of symlinks.
 *
 * The callbacks here hand the kernel one name at a time and never let it follow a symlink. For
 * every path, they must reach the same inode as openat2() does, or fail with the same error.
 * RESOLVE_IN_ROOT and RESOLVE_BENEATH keep both inside the test's own directory.
 * KEEL_SEED=N runs one tree.
 */
#include "support/tool.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/resolver.h"
#include "base/text.h"
#include "linux/sys/errno.h"
#include "linux/sys/runtime.h"
#include "support/long_run.h"
#include "support/random.h"

enum { TREE_DEPTH = 3, PATHS_PER_TREE = 100, KERNEL_TRIES = 100 };

static const char *const names[] = { "a", "b", "c", "d" };

/* The test's directory. */
static char top_path[PATH_MAX];
static int top = -1;

struct rules {
	bool beneath; /* "/" and ".." may not leave the top; otherwise the top is the root */
	bool follow_last;
};

struct walker {
	struct resolver resolver;
	struct rules rules;
	int fds[TREE_DEPTH + 2]; /* O_PATH, from the top down to the current entry */
	size_t depth;
	char target[PATH_MAX];
	struct buf trace; /* each component that was looked up, with its flags */
};

static struct walker *walker_of(struct resolver *resolver)
{
	return CONTAINER_OF(resolver, struct walker, resolver);
}

static void go_up_to(struct walker *walker, size_t depth)
{
	while (walker->depth > depth)
		close(walker->fds[walker->depth--]);
}

static void trace(struct walker *walker, const struct path_component *component)
{
	buf_put(&walker->trace, component->name);
	buf_put(&walker->trace, span_of("/", component->slash_follows));
	buf_put(&walker->trace, span_of("$", component->last));
	buf_put(&walker->trace, span_of("@", component->in_target));
	buf_u8(&walker->trace, ' ');
}

static int on_lookup(struct resolver *resolver, const struct path_component *component,
		     bool *follow, struct keel_error *err)
{
	struct walker *walker = walker_of(resolver);
	int dir = walker->fds[walker->depth];
	char name[PATH_MAX];
	struct stat st;

	trace(walker, component);
	text_format(name, sizeof(name), "%.*s", SPAN_ARG(component->name));
	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return status_from_errno(errno);
	*follow = S_ISLNK(st.st_mode) && (component->slash_follows || walker->rules.follow_last);
	if (*follow) {
		mem_zero(walker->target, sizeof(walker->target));
		MUST(readlinkat(dir, name, walker->target, sizeof(walker->target) - 1));
		return KEEL_OK;
	}
	if (component->slash_follows && !S_ISDIR(st.st_mode))
		return KEEL_ENOTDIR;
	REQUIRE(++walker->depth < ARRAY_LEN(walker->fds), "deeper than the tree");
	MUST(walker->fds[walker->depth] = openat(dir, name, O_PATH | O_NOFOLLOW));
	return KEEL_OK;
}

static int on_readlink(struct resolver *resolver, struct span *target, struct keel_error *err)
{
	*target = span_str(walker_of(resolver)->target);
	return KEEL_OK;
}

static int on_parent(struct resolver *resolver, struct keel_error *err)
{
	struct walker *walker = walker_of(resolver);

	if (!walker->depth)
		return walker->rules.beneath ? KEEL_EXDEV : KEEL_OK;
	go_up_to(walker, walker->depth - 1);
	return KEEL_OK;
}

static int on_root(struct resolver *resolver, struct span *path, struct keel_error *err)
{
	struct walker *walker = walker_of(resolver);

	go_up_to(walker, 0);
	return walker->rules.beneath ? KEEL_EXDEV : KEEL_OK;
}

struct outcome {
	int status;
	ino_t inode;
	char trace[128];
};

/* Takes `pending`, and frees it. */
static struct outcome by_resolver(const char *path, struct rules rules, struct buf pending)
{
	static const struct resolver_ops ops = { on_lookup, on_readlink, on_parent, on_root };
	struct outcome outcome = { 0 };
	struct walker walker = { { &ops, pending },
				 rules,
				 { top },
				 .trace = buf_fixed(outcome.trace, sizeof(outcome.trace) - 1) };
	struct stat st;

	outcome.status = resolver_walk(&walker.resolver, span_str(path), NULL);
	MUST(fstat(walker.fds[walker.depth], &st));
	outcome.inode = outcome.status == KEEL_OK ? st.st_ino : 0;
	go_up_to(&walker, 0);
	buf_free(&walker.resolver.pending);
	return outcome;
}

static int kernel_open(const char *path, struct rules rules)
{
	struct open_how how = { .flags = O_PATH | (rules.follow_last ? 0 : O_NOFOLLOW),
				.resolve = rules.beneath ? RESOLVE_BENEATH : RESOLVE_IN_ROOT };

	return (int)syscall(SYS_openat2, top, path, &how, sizeof(how));
}

static struct outcome by_kernel(const char *path, struct rules rules)
{
	int fd = kernel_open(path, rules);
	struct stat st;

	if (fd < 0)
		return (struct outcome){ .status = status_from_errno(errno) };
	MUST(fstat(fd, &st));
	close(fd);
	return (struct outcome){ .inode = st.st_ino };
}

/*
 * Returns the status on which the two agree. A rename or a mount anywhere on the machine can make
 * the kernel give up or restart its walk, so it is asked again after a disagreement.
 */
static int compare(const char *path, struct rules rules, uint64_t seed)
{
	struct outcome ours = by_resolver(path, rules, buf_on(HOST_HEAP)), theirs;
	int tries = 0;

	do
		theirs = by_kernel(path, rules);
	while (theirs.status != ours.status && ++tries < KERNEL_TRIES);
	REQUIRE(ours.status == theirs.status && ours.inode == theirs.inode,
		"seed %ju, '%s', beneath %d, follow %d: %s at inode %ju, but the kernel has %s at %ju",
		(uintmax_t)seed, path, rules.beneath, rules.follow_last,
		keel_status_name(ours.status), (uintmax_t)ours.inode,
		keel_status_name(theirs.status), (uintmax_t)theirs.inode);
	return ours.status;
}

static void skip_without_openat2(void)
{
	int fd = kernel_open(".", (struct rules){ 0 });

	if (fd < 0)
		skip_because("optional: needs openat2()");
	close(fd);
}

static void random_path(uint64_t *seed, char out[PATH_MAX])
{
	static const char *const others[] = { "..", "..", ".", "missing" };
	static const char *const ends[] = { "", "", "", "", "", "/", "//", "/." };
	size_t len = text_format(out, PATH_MAX, "%s", draw(seed, 6) ? "" : "/");

	for (uint64_t left = 1 + draw(seed, 3); left--;) {
		const char *name = draw(seed, 4) ? names[draw(seed, ARRAY_LEN(names))]
						 : others[draw(seed, ARRAY_LEN(others))];
		const char *after = !left	    ? ends[draw(seed, ARRAY_LEN(ends))]
				    : draw(seed, 8) ? "/"
						    : "//";

		len += text_format(out + len, PATH_MAX - len, "%s%s", name, after);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_DEPTH */
static void make_random_tree(uint64_t *seed, int dir, unsigned depth)
{
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		uint64_t kind = draw(seed, 8);
		char target[PATH_MAX];
		int child;

		if (kind < 3 && depth < TREE_DEPTH) {
			MUST(mkdirat(dir, names[i], 0700));
			MUST(child = openat(dir, names[i], O_PATH));
			make_random_tree(seed, child, depth + 1);
			close(child);
		} else if (kind < 7) {
			random_path(seed, target);
			MUST(symlinkat(target, dir, names[i]));
		} else {
			MUST(mknodat(dir, names[i], S_IFREG | 0600, 0));
		}
	}
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *at)
{
	return at->level ? remove(path) : 0;
}

static int empty_top(void **state)
{
	return nftw(top_path, remove_entry, TREE_DEPTH + 2, FTW_DEPTH | FTW_PHYS);
}

static void test_random_trees_resolve_as_in_the_kernel(void **state)
{
	static const int statuses[] = { KEEL_OK, KEEL_ENOENT, KEEL_ENOTDIR, KEEL_ELOOP,
					KEEL_EXDEV };
	const char *chosen = getenv("KEEL_SEED");
	uint64_t first = chosen ? strtoull(chosen, NULL, 10) : 1;
	uint64_t trees = chosen ? 1 : run_is_long() ? 2000 : 100;
	size_t seen[ARRAY_LEN(statuses)] = { 0 };

	skip_without_openat2();
	for (uint64_t tree = first; tree < first + trees; tree++) {
		uint64_t seed = tree;

		make_random_tree(&seed, top, 0);
		for (unsigned i = 0; i < PATHS_PER_TREE; i++) {
			char path[PATH_MAX];
			int status;

			random_path(&seed, path);
			status = compare(path, (struct rules){ i & 1, i & 2 }, tree);
			for (size_t j = 0; j < ARRAY_LEN(statuses); j++)
				seen[j] += status == statuses[j];
		}
		MUST(empty_top(state));
	}
	for (size_t j = 0; j < ARRAY_LEN(statuses) && !chosen; j++)
		REQUIRE(seen[j] >= trees, "few paths gave %s", keel_status_name(statuses[j]));
}

static void test_the_limit_counts_every_symlink_of_the_path(void **state)
{
	const struct rules follow = { .follow_last = true }, keep = { 0 };

	skip_without_openat2();
	/* The link that is named N leads to the top through N symlinks. */
	for (int i = 1; i <= MAX_SYMLINKS + 1; i++) {
		char name[8], target[8] = ".";

		text_format(name, sizeof(name), "%d", i);
		if (i > 1)
			text_format(target, sizeof(target), "%d", i - 1);
		MUST(symlinkat(target, top, name));
	}
	assert_ok(compare("40", follow, 0));
	assert_status(compare("41", follow, 0), KEEL_ELOOP);
	assert_ok(compare("20/20", follow, 0));
	assert_status(compare("20/21", follow, 0), KEEL_ELOOP);
	assert_ok(compare("40/41", keep, 0));
	assert_status(compare("40/1/", keep, 0), KEEL_ELOOP);
}

static void test_a_component_says_where_it_stands(void **state)
{
	/* "/" is `slash_follows`, "$" is `last` and "@" is `in_target`. */
	static const struct {
		const char *path, *trace;
	} cases[] = {
		{ "", "" },
		{ "./", "" },
		{ "dir", "dir$ " },
		{ "dir/.", "dir/$ " },
		{ "dir/..", "dir/ " },
		{ "link", "link$ dir$@ " },
		{ "link/", "link/$ dir/$@ " },
		{ "link//x", "link/ dir/@ x$ " },
		{ "nested/x", "nested/ link/@ dir/@ dir/@ x$ " },
		{ "link/../link", "link/ dir/@ link$ dir$@ " },
	};

	MUST(mkdirat(top, "dir", 0700));
	MUST(symlinkat("dir", top, "link"));
	MUST(symlinkat("link/../dir/", top, "nested"));
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct outcome outcome = by_resolver(
			cases[i].path, (struct rules){ .follow_last = true }, buf_on(HOST_HEAP));

		assert_string_equal(outcome.trace, cases[i].trace);
	}
}

static void *never_allocate(const struct heap *heap, void *ptr, size_t bytes)
{
	return NULL;
}

static void test_only_a_symlink_needs_room(void **state)
{
	static const struct heap full = { never_allocate };
	const struct rules rules = { 0 };
	char room[sizeof("dir/..") - 1];

	MUST(mkdirat(top, "dir", 0700));
	MUST(symlinkat("dir", top, "l"));
	assert_ok(by_resolver("dir/../dir", rules, buf_on(&full)).status);
	assert_status(by_resolver("l/..", rules, buf_on(&full)).status, KEEL_ENOMEM);
	assert_ok(by_resolver("l/..", rules, buf_fixed(room, sizeof(room))).status);
	assert_status(by_resolver("l/..", rules, buf_fixed(room, sizeof(room) - 1)).status,
		      KEEL_ENAMETOOLONG);
}

static int make_top(void **state)
{
	const char *temporary = getenv("TMPDIR");

	text_format(top_path, sizeof(top_path), "%s/keel-resolver-XXXXXX",
		    temporary ? temporary : "/tmp");
	top = mkdtemp(top_path) ? open(top_path, O_PATH | O_DIRECTORY) : -1;
	return top < 0;
}

static int remove_top(void **state)
{
	close(top);
	return rmdir(top_path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(test_random_trees_resolve_as_in_the_kernel, empty_top),
		cmocka_unit_test_teardown(test_the_limit_counts_every_symlink_of_the_path,
					  empty_top),
		cmocka_unit_test_teardown(test_a_component_says_where_it_stands, empty_top),
		cmocka_unit_test_teardown(test_only_a_symlink_needs_room, empty_top),
	};

	return cmocka_run_group_tests(tests, make_top, remove_top);
}
