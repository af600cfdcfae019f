/* saved_dir.c - renames entries into .keel-saved-ID, as NUMBER-KIND-PATH, and records each one. */
#include "tx/recovery/saved_dir.h"

#include "base/entry.h"
#include "base/text.h"
#include "tx/workspace/dir_walk.h"
#include "tx/workspace/workspace.h"

/* Of a saved entry's name, this much is the end of its path. */
enum { PATH_END_BYTES = 200 };

void saved_dir_format_name(char name[SAVED_NAME_BYTES], uint64_t id)
{
	text_format(name, SAVED_NAME_BYTES, PRIVATE_NAME "-saved-%016jx", (uintmax_t)id);
}

void saved_dir_init(struct saved_dir *saved, struct tx_root *root, uint64_t id)
{
	*saved = (struct saved_dir){ root, .dir = { .parent = &root->dir, .name = saved->name },
				     .paths = arena_on(root->heap) };
	saved_dir_format_name(saved->name, id);
}

void saved_dir_free(struct saved_dir *saved)
{
	dircache_close(&saved->root->dirs, &saved->dir);
	arena_free(&saved->paths);
	VEC_FREE(saved->root->heap, &saved->differences);
	VEC_FREE(saved->root->heap, &saved->renamed);
}

/* A path from the root that lasts as long as the list, or NULL when out of memory. */
static const char *keep_path(struct saved_dir *saved, struct dir *dir, const char *name)
{
	CLEANUP(buf_free) struct buf storage = buf_on(saved->root->heap);
	const struct dir entry = { dir, .name = name };
	const char *path;

	if (!name && !dir->parent)
		return ".";
	path = dir_path(name ? &entry : dir, &saved->root->dir, &storage);
	return path ? arena_copy(&saved->paths, span_str(path)) : NULL;
}

static struct keel_difference *last_difference(struct saved_dir *saved)
{
	return &saved->differences.at[saved->differences.count - 1];
}

int saved_dir_note(struct saved_dir *saved, enum keel_difference_kind kind, struct dir *dir,
		   const char *name, struct keel_error *err)
{
	struct keel_difference difference = { keep_path(saved, dir, name), .kind = kind };

	if (!difference.path || !VEC_PUSH(saved->root->heap, &saved->differences, difference))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

static int resume(struct saved_dir *saved, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf listing = buf_on(saved->root->heap);
	struct tx_root *root = saved->root;
	struct keel_stat stat;
	const char *name;
	int rc = dir_identify(root, &root->dir, saved->name, &stat, err);

	if (rc < 0)
		return rc == KEEL_ENOENT ? KEEL_OK : rc;
	if (stat.kind != KEEL_DIRECTORY || !store_owns(root->store, &stat))
		return FAIL(err, KEEL_EEXIST, "keel needs this name; move what is there away");
	saved->exists = true;
	saved->dir.id = identity_of(&stat);
	TRY(private_dir_fix_mode(root, &root->dir, saved->name, err));
	TRY(listing_read(root, &saved->dir, &listing, err));
	for (struct span rest = buf_span(&listing); (name = listing_next(&rest, NULL));) {
		TRY(saved_dir_note(saved, KEEL_DIFFERENCE_EARLIER, &saved->dir, name, err));
		last_difference(saved)->saved_as = last_difference(saved)->path;
		saved->count++;
	}
	return tx_root_is_dry(root) ? KEEL_OK : dir_flush(root, &saved->dir, err);
}

int saved_dir_resume(struct saved_dir *saved, struct keel_error *err)
{
	return dir_error_path(&saved->dir, NULL, resume(saved, err), err);
}

/* For the difference that was listed last. */
static int add_renamed(struct saved_dir *saved, struct dir *dir, const char *name,
		       struct keel_error *err)
{
	struct renamed renamed = { saved->differences.count - 1, dir,
				   arena_copy(&saved->paths, span_str(name)) };

	if (!renamed.name || !VEC_PUSH(saved->root->heap, &saved->renamed, renamed))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

int saved_dir_resume_in(struct saved_dir *saved, struct dir *dir, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf listing = buf_on(saved->root->heap);
	const char *name;

	TRY(dir_error_path(dir, NULL, listing_read(saved->root, dir, &listing, err), err));
	for (struct span rest = buf_span(&listing); (name = listing_next(&rest, NULL));) {
		if (!span_starts_with(span_str(name), saved->name) ||
		    name[str_len(saved->name)] != '-')
			continue;
		TRY(saved_dir_note(saved, KEEL_DIFFERENCE_EARLIER, dir, name, err));
		TRY(add_renamed(saved, dir, name, err));
	}
	return KEEL_OK;
}

int saved_dir_locate_renamed(struct saved_dir *saved, struct keel_error *err)
{
	for (size_t i = 0; i < saved->renamed.count; i++) {
		const struct renamed *renamed = &saved->renamed.at[i];
		struct keel_difference *difference = &saved->differences.at[renamed->difference];

		difference->saved_as = keep_path(saved, renamed->dir, renamed->name);
		if (!difference->saved_as)
			return FAIL_MEMORY(err);
		if (difference->kind == KEEL_DIFFERENCE_EARLIER)
			difference->path = difference->saved_as;
	}
	return KEEL_OK;
}

static int make_dir(struct saved_dir *saved, struct keel_error *err)
{
	struct tx_root *root = saved->root;

	TRY(private_dir_mkdir(root, &saved->dir, err));
	saved->exists = true;
	TRY(dir_flush(root, &saved->dir, err));
	TRY(dir_flush(root, &root->dir, err));
	/* Makes the directory durable, or a crash could lose it with what is moved into it. */
	return STORE(root, barrier, BARRIER_FORCE, err);
}

int saved_dir_create(struct saved_dir *saved, struct keel_error *err)
{
	if (saved->exists || tx_root_is_dry(saved->root))
		return KEEL_OK;
	return dir_error_path(&saved->dir, NULL, make_dir(saved, err), err);
}

/* As in "2-foreign-etc%app.conf"; after `prefix` and a dash, unless that is empty. */
static void format_entry_name(char name[KEEL_NAME_MAX + 1], const char *prefix, size_t number,
			      const struct keel_difference *difference)
{
	const char *word = difference->kind == KEEL_DIFFERENCE_DUPLICATE ? "duplicate"
			   : difference->kind == KEEL_DIFFERENCE_FOREIGN ? "foreign"
									 : "old";
	size_t len = str_len(difference->path);
	const char *end = difference->path + len - MIN(len, PATH_END_BYTES);

	/* Not from the middle of a UTF-8 character, which some filesystems refuse. */
	while (end != difference->path && ((uint8_t)*end & 0xc0) == 0x80)
		end++;
	text_format(name, KEEL_NAME_MAX + 1, "%s%s%zu-%s-%s", prefix, *prefix ? "-" : "", number,
		    word, end);
	for (; *name; name++)
		if (*name == '/')
			*name = '%';
}

bool saved_dir_cannot_hold(struct saved_dir *saved, struct dir *dir, const char *name)
{
	struct tx_root *root = saved->root;
	struct store_dentry dentry;
	struct keel_stat stat;

	return dir_stat(root, dir, name, &stat, NULL) == KEEL_OK && stat.kind == KEEL_DIRECTORY &&
	       !store_owns(root->store, &stat) &&
	       dir_store_dentry(root, dir, name, &dentry, NULL) == KEEL_OK &&
	       STORE(root, check_writable, dentry, NULL) == KEEL_EACCES;
}

static int move_aside(struct saved_dir *saved, struct dir *dir, const char *name, struct dir *to,
		      const char *new_name, struct keel_error *err)
{
	struct tx_root *root = saved->root;
	struct keel_stat stat;

	if (tx_root_is_dry(root))
		return KEEL_OK;
	TRY(saved_dir_create(saved, err));
	/* Moving a directory rewrites its "..", which takes write permission. */
	TRY(dir_stat(root, dir, name, &stat, err));
	TRY(dir_grant_access(root, dir, name, &stat, err));
	TRY(dir_rename(root, dir, name, to, new_name, STORE_NOREPLACE, err));
	TRY(dir_flush(root, dir, err));
	return dir_flush(root, to, err);
}

int saved_dir_take(struct saved_dir *saved, struct dir *dir, const char *name, bool in_place,
		   struct keel_error *err)
{
	struct keel_difference *difference = last_difference(saved);
	struct dir *to = in_place ? dir : &saved->dir;
	char new_name[KEEL_NAME_MAX + 1];
	size_t number = saved->count + saved->renamed.count, most = 2 * number;
	int rc;

	/* A crash can leave a gap in the numbers, so the next one may be taken. */
	do {
		format_entry_name(new_name, in_place ? saved->name : "", ++number, difference);
		rc = move_aside(saved, dir, name, to, new_name, err);
	} while (rc == KEEL_EEXIST && saved->exists && number <= most);
	if (rc < 0) {
		error_prefix(err, "cannot be set aside");
		return dir_error_path(dir, name, rc, err);
	}
	if (in_place)
		return add_renamed(saved, dir, new_name, err);
	saved->count++;
	difference->saved_as = keep_path(saved, to, new_name);
	return difference->saved_as ? KEEL_OK : FAIL_MEMORY(err);
}

void saved_dir_finish(struct saved_dir *saved)
{
	struct tx_root *root = saved->root;
	struct keel_error warning;

	if (tx_root_is_dry(root))
		return;
	dircache_close(&root->dirs, &saved->dir);
	if (saved->count) {
		error_set(&warning, KEEL_ECONFLICT,
			  "holds what was set aside; move what you need out of it");
		error_set_reason(&warning, KEEL_REASON_SET_ASIDE);
		dir_name_in_error(&saved->dir, NULL, &warning);
		tx_root_warn(root, &warning);
	} else if (saved->exists) {
		IGNORE(dir_remove(root, &root->dir, saved->name, KEEL_DIRECTORY, NULL));
	}
}
