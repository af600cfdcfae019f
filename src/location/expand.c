/*
 * expand.c - expands a glob one component at a time. Each step turns the paths that match so far
 * into those that match one component more: by listing them if it has a wildcard, and by appending
 * it if not. The VFS resolves every path, so symlinks stay inside the image.
 */
#include "location/expand.h"

#include <stdlib.h>
#include <string.h>

#include "base/entry.h"
#include "base/walk_limits.h"
#include "linux/image/options.h"
#include "linux/sys/runtime.h"
#include "tree/glob.h"
#include "tree/image.h"
#include "tree/path.h"

struct expansion {
	struct image *image;
	struct walk_limits limits;
	uint64_t entries, path_bytes; /* so far */
	size_t prefix_bytes; /* of each text, up to and with the slashes before its path */
	struct matches found, next;

	/* The current step. */
	const char *component; /* as written */
	struct glob glob;
	struct span slash; /* one, if any follows the component */
	const char *dir; /* the one of `found` that is being extended */
};

void matches_free(struct matches *matches)
{
	VEC_FREE(HOST_HEAP, &matches->texts);
	arena_free(&matches->arena);
}

static void expansion_free(struct expansion *expansion)
{
	matches_free(&expansion->found);
	matches_free(&expansion->next);
}

/* Append a text that is these three, one after another. */
static int add_text(struct matches *matches, const char *dir, struct span name, struct span slash,
		    struct keel_error *err)
{
	size_t bytes = strlen(dir) + name.len + slash.len;
	struct buf text;

	matches->arena.heap = HOST_HEAP;
	text = buf_fixed(arena_alloc(&matches->arena, bytes + 1), bytes);
	if (!text.ptr || !VEC_PUSH(HOST_HEAP, &matches->texts, (const char *)text.ptr))
		return FAIL_MEMORY(err);
	buf_put(&text, span_str(dir));
	buf_put(&text, name);
	buf_put(&text, slash);
	return KEEL_OK;
}

bool location_may_be_glob(const struct location *location, const struct keel_image_options *options)
{
	return location_in_image(location) && image_options_of(options).flags & KEEL_IMAGE_GLOB &&
	       strpbrk(location->inside, GLOB_WILDCARDS);
}

/* EXPAND-5 */
static bool may_be_plain(const char *text)
{
	return !strpbrk(text, "*?");
}

bool location_is_plain_dest(const struct location *location)
{
	return !location_in_image(location) || may_be_plain(location->inside);
}

/* Whether a failed lookup only means that nothing has the path. */
static bool is_missing(int rc)
{
	return rc == KEEL_ENOENT || rc == KEEL_ENOTDIR || rc == KEEL_ELOOP ||
	       rc == KEEL_ENAMETOOLONG;
}

/* The kind of the entry at `path`, or 0. As in lstat(2), a last slash demands a directory. */
static int find_kind(struct image *image, const char *path, uint32_t *out, struct keel_error *err)
{
	struct fs_call call = { .request.op = FS_STAT };
	int rc = vfs_call_at(image->user, image->root, path, NULL, VFS_NOFOLLOW, &call, err);

	*out = rc == KEEL_OK ? call.entry.stat.kind : 0;
	return is_missing(rc) ? KEEL_OK : rc;
}

static const char *path_in(const struct expansion *expansion, const char *text)
{
	return text + expansion->prefix_bytes - 1;
}

/* EXPAND-4 */
static int count_entry(struct expansion *expansion, struct keel_error *err)
{
	return walk_check_limits(expansion->limits, ++expansion->entries, 0, err);
}

/* Symlinks can give a few entries any number of long paths. */
static int extend_dir(struct expansion *expansion, struct span name, struct keel_error *err)
{
	uint64_t allowance = walk_metadata_allowance(expansion->limits, expansion->entries);

	if (name_is_private(name))
		return KEEL_OK; /* EXPAND-3 */
	expansion->path_bytes += strlen(expansion->dir) + name.len;
	if (expansion->path_bytes > allowance)
		return FAIL_REASON(err, KEEL_ELIMIT, KEEL_REASON_MAX_ENTRIES,
				   "the paths that match take more than %ju bytes",
				   (uintmax_t)allowance);
	return add_text(&expansion->next, expansion->dir, name, expansion->slash, err);
}

static int extend_if_match(void *context, const struct tree_entry *entry, struct keel_error *err)
{
	struct expansion *expansion = context;
	bool may_be_dir = entry->stat.kind == KEEL_DIRECTORY || entry->stat.kind == KEEL_SYMLINK;

	TRY(count_entry(expansion, err));
	if ((expansion->slash.len && !may_be_dir) ||
	    !glob_matches_name(&expansion->glob, span_str(entry->name)))
		return KEEL_OK;
	return extend_dir(expansion, span_str(entry->name), err);
}

static int take_node(void *node, const struct tree_entry *entry, struct keel_error *err)
{
	*(uint64_t *)node = entry->node;
	return KEEL_OK;
}

static int extend_by_listing(struct expansion *expansion, struct keel_error *err)
{
	CLEANUP(tree_drop) struct tree *tree = NULL;
	struct tree_ref dir = { .path = "" };
	int rc = tree_image_borrow(expansion->image, path_in(expansion, expansion->dir), true,
				   &tree, err);

	if (rc < 0)
		return is_missing(rc) ? KEEL_OK : rc;
	TRY(tree->ops->root(tree, 0, take_node, &dir.node, err));
	return tree->ops->list(tree, dir, 0, extend_if_match, expansion, err);
}

static int extend_if_present(struct expansion *expansion, bool *is_present, struct keel_error *err)
{
	struct matches *next = &expansion->next;
	const char *text;
	uint32_t kind;

	TRY(count_entry(expansion, err));
	/* It has a bracket or a backslash, so it is not ".keel", and is always appended. */
	TRY(extend_dir(expansion, span_str(expansion->component), err));
	text = next->texts.at[next->texts.count - 1];
	TRY(find_kind(expansion->image, path_in(expansion, text), &kind, err));
	*is_present = kind;
	next->texts.count -= !kind;
	return KEEL_OK;
}

static int extend(struct expansion *expansion, struct keel_error *err)
{
	const char *component = expansion->component, *name = expansion->glob.only_name;
	bool is_present = false;

	if (may_be_plain(component) && strpbrk(component, "[\\"))
		TRY(error_at(err, extend_if_present(expansion, &is_present, err), expansion->dir));
	if (is_present)
		return KEEL_OK;
	return name ? extend_dir(expansion, span_str(name), err)
		    : error_at(err, extend_by_listing(expansion, err), expansion->dir);
}

static int check_canceled(const struct expansion *expansion, struct keel_error *err)
{
	const struct keel_image_options *options = &expansion->image->options;

	if (options->canceled && options->canceled(options->context))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	return KEEL_OK;
}

/* `*is_listed` says whether the new paths come from listings, and so are known to exist. */
static int step(struct expansion *expansion, struct span component, bool *is_listed,
		struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	bool ignores_case = fs_has(&expansion->image->traits, FS_TRAIT_DOS_NAMES);
	const char *text = arena_copy(&arena, component);

	if (component.len > GLOB_MAX_BYTES)
		return FAIL_PLAIN(err, KEEL_ENAMETOOLONG);
	if (!text || !glob_compile_for_names(&arena, text, ignores_case, &expansion->glob))
		return FAIL_MEMORY(err);
	expansion->component = text;
	*is_listed = !expansion->glob.only_name;
	for (size_t i = 0; i < expansion->found.texts.count; i++) {
		expansion->dir = expansion->found.texts.at[i];
		TRY(check_canceled(expansion, err));
		TRY(extend(expansion, err));
	}
	matches_free(&expansion->found);
	expansion->found = expansion->next;
	expansion->next = (struct matches){ 0 };
	return KEEL_OK;
}

static int drop_missing(struct expansion *expansion, struct keel_error *err)
{
	struct matches *found = &expansion->found;
	size_t kept = 0;

	for (size_t i = 0; i < found->texts.count; i++) {
		const char *text = found->texts.at[i];
		uint32_t kind;

		TRY(check_canceled(expansion, err));
		TRY(error_at(err, find_kind(expansion->image, path_in(expansion, text), &kind, err),
			     text));
		if (kind)
			found->texts.at[kept++] = text;
	}
	found->texts.count = kept;
	return KEEL_OK;
}

static int find_matches(struct expansion *expansion, const struct location *location,
			struct keel_error *err)
{
	const struct span none = { 0 };
	bool is_listed = false;
	uint32_t kind, depth = 0;

	TRY(find_kind(expansion->image, path_in(expansion, location->text), &kind, err));
	if (kind)
		return KEEL_OK; /* EXPAND-1 */
	TRY(add_text(&expansion->found, "", span_of(location->text, expansion->prefix_bytes), none,
		     err));
	for (const char *rest = location->inside; *rest && expansion->found.texts.count;) {
		struct span component = span_of(rest, strcspn(rest, "/"));

		rest += component.len;
		expansion->slash = span_of(rest, *rest == '/');
		rest += strspn(rest, "/");
		TRY(walk_check_limits(expansion->limits, 0, ++depth, err));
		TRY(step(expansion, component, &is_listed, err));
	}
	return is_listed && !expansion->slash.len ? KEEL_OK : drop_missing(expansion, err);
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int location_expand(const struct location *location, struct image *image, struct matches *out,
		    struct keel_error *err)
{
	CLEANUP(expansion_free) struct expansion expansion = { .image = image };
	struct matches *found = &expansion.found;
	const struct span none = { 0 };

	if (image && location_may_be_glob(location, &image->options)) {
		expansion.limits = (struct walk_limits){ image->options.max_entries,
							 image->options.max_depth };
		expansion.prefix_bytes = (size_t)(location->inside - location->text);
		TRY(error_at(err, find_matches(&expansion, location, err), location->text));
	}
	if (!found->texts.count)
		return VEC_PUSH(HOST_HEAP, &out->texts, location->text) ? KEEL_OK
									: FAIL_MEMORY(err);
	qsort(found->texts.at, found->texts.count, sizeof(*found->texts.at), by_text);
	for (size_t i = 0; i < found->texts.count; i++)
		TRY(add_text(out, found->texts.at[i], none, none, err));
	return KEEL_OK;
}

int location_expand_to_one(struct location *location, struct image *image, struct matches *storage,
			   struct keel_error *err)
{
	size_t first = storage->texts.count, count;
	const char *const *texts;

	TRY(location_expand(location, image, storage, err));
	texts = storage->texts.at + first;
	count = storage->texts.count - first;
	storage->texts.count = first;
	if (count > 1)
		return error_at(err,
				FAIL(err, KEEL_EINVAL,
				     "must name one entry, but matches %zu, such as %s and %s",
				     count, texts[0], texts[1]),
				location->text);
	location_take_match(location, texts[0]);
	return KEEL_OK;
}

int location_fetch_matches(const struct location *location, struct image *image,
			   const char *const *matches, size_t count, bool follow,
			   struct keel_error *err)
{
	struct location match = *location;

	if (!image || !image->archive || !image->archive->dropped_count)
		return KEEL_OK;
	for (size_t i = 0; i < count; i++) {
		CLEANUP(tree_drop) struct tree *tree = NULL;

		location_take_match(&match, matches[i]);
		/* One that cannot be opened fails when its turn comes. */
		if (tree_image_borrow(image, match.inside, follow, &tree, NULL) == KEEL_OK)
			TRY(location_error_path(&match, tree_image_want(tree, err), err));
	}
	return error_at(
		err, archive_image_fetch_wanted(image->archive, &image->file, &image->options, err),
		location->text);
}
