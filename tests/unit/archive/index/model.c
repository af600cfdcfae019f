/* model.c - the reference model. Its paths look like "/a/b", and the root's is "". */
#include "unit/archive/index/model.h"

#include <string.h>

#include "base/arena.h"
#include "base/entry.h"

struct inode {
	char kind;
	bool is_implied;
	uint32_t number;
	struct span target;
};

struct name {
	const char *path;
	struct inode *inode; /* NULL once the name is removed */
	bool is_upper, replaces_symlink;
};

/* An opaque marker behind the symlink `names.at[name]`, which leads to `dir`. */
struct marker {
	size_t name;
	const char *dir;
};

struct model {
	bool is_layered, has_stripped;
	uint32_t strip;
	struct arena arena;
	VEC(struct name) names;
	VEC(struct marker) waiting;
};

static char *join(struct model *model, const char *dir, struct span name)
{
	char *path = arena_alloc(&model->arena, strlen(dir) + name.len + 2);

	REQUIRE(path, "out of memory");
	mem_copy(stpcpy(stpcpy(path, dir), "/"), name.ptr, name.len);
	return path;
}

static const char *parent_of(struct model *model, const char *path)
{
	return path[0] ? arena_copy(&model->arena,
				    span_of(path, (size_t)(strrchr(path, '/') - path)))
		       : path;
}

static struct span base_of(const char *path)
{
	return span_str(path[0] ? strrchr(path, '/') + 1 : path);
}

static bool is_below(const char *path, const char *dir)
{
	return strncmp(path, dir, strlen(dir)) == 0 && path[strlen(dir)] == '/';
}

static struct name *find(struct model *model, const char *path)
{
	for (size_t i = 0; i < model->names.count; i++)
		if (model->names.at[i].inode && strcmp(model->names.at[i].path, path) == 0)
			return &model->names.at[i];
	return NULL;
}

/* Returns how many names went. */
static size_t remove_names(struct model *model, const char *top, bool top_too, bool upper_too)
{
	size_t count = 0;

	for (struct name *name = model->names.at; name < model->names.at + model->names.count;
	     name++) {
		if (name->inode && (upper_too || !name->is_upper) &&
		    (is_below(name->path, top) || (top_too && strcmp(name->path, top) == 0))) {
			name->inode = NULL;
			count++;
		}
	}
	return count;
}

static struct inode *new_inode(struct model *model, struct inode inode)
{
	struct inode *copy = ARENA_NEW(&model->arena, struct inode);

	REQUIRE(copy, "out of memory");
	*copy = inode;
	return copy;
}

static void add_name(struct model *model, const char *path, struct inode *inode)
{
	assert_true(VEC_PUSH(HOST_HEAP, &model->names, (struct name){ path, inode, true, false }));
}

/* False if the text is refused. `*out` is NULL if it is stripped. */
static bool clean(struct model *model, struct span text, const char **out, bool *ends_in_dot)
{
	char *copy = arena_copy(&model->arena, text), *state;
	uint32_t count = 0;

	*out = model->strip ? NULL : "";
	*ends_in_dot = false;
	if (strlen(copy) != text.len)
		return false;
	for (char *name = strtok_r(copy, "/", &state); name; name = strtok_r(NULL, "/", &state)) {
		if (strcmp(name, "..") == 0)
			return false;
		if (++count <= model->strip)
			continue;
		*ends_in_dot = strcmp(name, ".") == 0;
		*out = *out ? *out : "";
		*out = *ends_in_dot ? *out : join(model, *out, span_str(name));
	}
	return true;
}

/* NULL after too many symlinks. */
static const char *resolve(struct model *model, const char *path, unsigned *symlinks)
{
	struct span rest = span_str(path), name;
	const char *at = "";

	while (model->is_layered && path_next(&rest, &name)) {
		const char *next = span_equal(name, span_str("..")) ? parent_of(model, at)
								    : join(model, at, name);
		const struct name *found = find(model, next);

		if (!found || found->inode->kind != 'l') {
			at = next;
			continue;
		}
		if (++*symlinks > 40)
			return NULL;
		at = found->inode->target.ptr[0] == '/' ? "" : at;
		rest = span_str(join(model, arena_copy(&model->arena, found->inode->target), rest));
	}
	return model->is_layered ? at : path;
}

/* Resolve all but the last component. */
static const char *locate(struct model *model, const char *path, unsigned *symlinks)
{
	const char *dir = resolve(model, parent_of(model, path), symlinks);

	return dir && path[0] ? join(model, dir, base_of(path)) : dir;
}

static bool make_parents(struct model *model, const char *path, bool may_replace)
{
	struct span rest = span_str(parent_of(model, path)), name;
	const char *at = "";

	while (path_next(&rest, &name)) {
		struct name *found = find(model, at = join(model, at, name));

		if (found && found->inode->kind == 'd') {
			found->is_upper = true;
			continue;
		}
		if (name.len > 255 || (found && (found->is_upper || !may_replace)))
			return false;
		remove_names(model, at, true, true);
		add_name(model, at,
			 new_inode(model, (struct inode){ .kind = 'd', .is_implied = true }));
	}
	return true;
}

static bool put(struct model *model, const char *written, struct inode *inode)
{
	unsigned symlinks = 0;
	const char *path = locate(model, written, &symlinks);
	struct name *old;
	bool was_symlink;

	if (!path || base_of(path).len > 255 || !make_parents(model, path, !symlinks))
		return false;
	old = find(model, path);
	if (old && old->inode->kind == 'd' && inode->kind == 'd') {
		*old = (struct name){ path, inode, true, false };
		return true;
	}
	was_symlink = old && old->inode->kind == 'l';
	if (remove_names(model, path, true, true) > 1 && !model->is_layered)
		return false;
	add_name(model, path, inode);
	find(model, path)->replaces_symlink = was_symlink;
	return true;
}

static bool apply_marker(struct model *model, const char *path)
{
	bool is_opaque = span_equal(base_of(path), span_str(".wh..wh..opq"));
	const char *name = strrchr(path, '/') + strlen("/.wh."), *dir = parent_of(model, path);
	unsigned symlinks = 0;
	const char *unfollowed = is_opaque ? locate(model, dir, &symlinks) : NULL;
	const struct name *found = unfollowed ? find(model, unfollowed) : NULL;
	const bool is_symlink = found && found->inode->kind == 'l';

	if (is_symlink && found->is_upper && found->replaces_symlink)
		return true;
	if (!is_opaque && span_starts_with(span_str(name), ".wh."))
		return true;
	symlinks = 0;
	dir = resolve(model, dir, &symlinks);
	if (!dir || !name_is_valid(span_str(name)))
		return false;
	if (is_symlink && !found->is_upper) {
		const struct marker marker = { (size_t)(found - model->names.at), dir };

		return VEC_PUSH(HOST_HEAP, &model->waiting, marker);
	}
	remove_names(model, is_opaque ? dir : join(model, dir, span_str(name)), !is_opaque, false);
	return true;
}

static struct inode *link_target(struct model *model, const char *written)
{
	unsigned symlinks = 0;
	const char *path = written ? locate(model, written, &symlinks) : NULL;
	const struct name *found = path ? find(model, path) : NULL;

	return found && found->inode->kind != 'd' ? found->inode : NULL;
}

static bool add_member(struct model *model, const struct word *word)
{
	struct inode *inode =
		new_inode(model, (struct inode){ word->kind, false, word->number, word->target });
	const char *path, *target = NULL;
	bool ends_in_dot, ignored;

	if (!clean(model, word->path, &path, &ends_in_dot))
		return false;
	if (path && model->is_layered && span_starts_with(base_of(path), ".wh."))
		return apply_marker(model, path);
	if (word->kind == 'h' && !clean(model, word->target, &target, &ignored))
		return false;
	if (!path) {
		model->has_stripped = true;
		return true;
	}
	if (word->kind == 'h')
		inode = link_target(model, target);
	if (word->kind == 'l' && (!word->target.len || word->target.len > 4095 ||
				  span_find(word->target, 0) < word->target.len))
		return false;
	return inode && (inode->kind == 'd' || (path[0] && !ends_in_dot)) &&
	       put(model, path, inode);
}

static void end_layer(struct model *model)
{
	for (size_t i = 0; i < model->waiting.count; i++)
		if (model->names.at[model->waiting.at[i].name].inode)
			remove_names(model, model->waiting.at[i].dir, false, false);
	model->waiting.count = 0;
	for (size_t i = 0; model->is_layered && i < model->names.count; i++) {
		struct name *name = &model->names.at[i];

		name->is_upper = false;
		if (strstr(name->path, "/.wh."))
			name->inode = NULL;
	}
}

static void list_name(const struct model *model, const struct name *name, struct listing *listing)
{
	const char *path = name->path + (name->path[0] == '/');
	const struct inode *inode = name->inode;
	unsigned links = 0;

	for (size_t i = 0; i < model->names.count; i++)
		links += model->names.at[i].inode == inode;
	if (!inode->is_implied)
		listing_add(listing, links == 1 ? "%s%s=%u" : "%s%s=%ux%u", path,
			    inode->kind == 'd'	 ? "/"
			    : inode->kind == 'l' ? "@"
						 : "",
			    inode->number, links);
	else if (path[0])
		listing_add(listing, "%s/", path);
}

/* NULL if the script is refused. */
static char *run(struct model *model, struct span script)
{
	struct listing listing = { 0 };

	add_name(model, "", new_inode(model, (struct inode){ .kind = 'd', .is_implied = true }));
	for (struct word word = { 0 }; script_next(&script, &word);) {
		if (word.kind == '|')
			end_layer(model);
		else if (!add_member(model, &word))
			return NULL;
	}
	end_layer(model);
	for (size_t i = 0; i < model->names.count; i++)
		if (model->names.at[i].inode)
			list_name(model, &model->names.at[i], &listing);
	if (model->has_stripped && !remove_names(model, "", false, true)) {
		free(listing_finish(&listing));
		return NULL;
	}
	return listing_finish(&listing);
}

int model_compare(struct rig *rig, struct span script)
{
	struct model model = { .is_layered = rig->options.mode == INDEX_MERGED_LAYERS,
			       .strip = rig->options.strip_components,
			       .arena = arena_on(HOST_HEAP) };
	int rc = rig_load(rig, script);
	char *want = run(&model, script), *got = rc < 0 ? NULL : rig_list(rig);

	REQUIRE(got && want ? strcmp(got, want) == 0 : got == want,
		"strip %u of: %.*s\n gave: %s\n not: %s", model.strip, SPAN_ARG(script),
		got ? got : rig->err.message, want ? want : "a refusal");
	free(got);
	free(want);
	VEC_FREE(HOST_HEAP, &model.names);
	VEC_FREE(HOST_HEAP, &model.waiting);
	arena_free(&model.arena);
	return rc;
}
