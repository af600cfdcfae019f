/*
 * selection.c - walks a tree, and leaves out what is excluded, what the format cannot hold, .keel
 * directories and the archive itself.
 */
#include "jobs/export/selection.h"

#include <string.h>

#include "base/entry.h"
#include "linux/dirstore/dirstore.h"
#include "linux/sys/runtime.h"
#include "tree/path.h"

/* The kind of an entry that the format cannot hold, or NULL. */
static const char *unheld_kind(const struct writer_traits *format, uint32_t kind)
{
	if (kind == KEEL_SOCKET)
		return "a socket";
	if (format->holds_special)
		return NULL;
	if (kind == KEEL_CHAR_DEVICE || kind == KEEL_BLOCK_DEVICE)
		return "a device";
	return kind == KEEL_FIFO ? "a FIFO" : NULL;
}

static bool is_output(const struct selection *selection, const struct tree_entry *entry)
{
	return !location_in_image(selection->location) && entry->stat.kind == KEEL_FILE &&
	       entry->device == selection->output.st_dev &&
	       entry->stat.inode == selection->output.st_ino;
}

/* KEEL_EFILETYPE, with a warning in `why`, if the entry cannot go in the archive. */
static int check_fits(const struct selection *selection, const struct tree_entry *entry,
		      struct keel_error *why)
{
	const char *kind = unheld_kind(selection->format, entry->stat.kind);

	if (kind)
		return FAIL(why, KEEL_EFILETYPE, "left out: a %s archive cannot hold %s",
			    selection->format->name, kind);
	if (is_output(selection, entry))
		return FAIL(why, KEEL_EFILETYPE, "left out: it is the archive itself");
	if (name_is_private(span_str(entry->name)))
		return FAIL(why, KEEL_EFILETYPE,
			    "left out: the name " PRIVATE_NAME " is reserved for keel");
	return KEEL_OK;
}

/* The walk is at a ".keel". With a transaction pending there, the tree is neither old nor new. */
static int check_not_pending(const struct selection *selection, const char *path,
			     struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	struct span above = span_of(path, strlen(path) - strlen(PRIVATE_NAME));
	const char *dir;

	if (location_in_image(selection->location))
		return KEEL_OK;
	dir = path_join(&arena, span_str(selection->location->file), above);
	return dir ? error_at(err, dirstore_check_not_pending(dir, err), path) : FAIL_MEMORY(err);
}

static int visit_entry(const struct selection *selection, const struct selection_visitor *visitor,
		       struct walk *walk, struct keel_error *err)
{
	const struct tree_entry *entry = walk->entry;
	bool is_own_private = strcmp(walk->path, PRIVATE_NAME) == 0;
	struct keel_error why;

	if (!is_own_private && name_is_private(span_str(entry->name)))
		TRY(check_not_pending(selection, walk->path, err));
	if (is_own_private ||
	    exclude_set_matches(&selection->excludes, span_str(walk->path), entry->stat.kind)) {
		walk_skip(walk);
		return KEEL_OK;
	}
	if (error_at(&why, check_fits(selection, entry, &why), walk->path) < 0) {
		if (visitor->warn)
			visitor->warn(visitor->context, &why);
		walk_skip(walk);
		return KEEL_OK;
	}
	if (!walk->depth && entry->stat.kind == KEEL_DIRECTORY && !selection->format->holds_root)
		return KEEL_OK;
	return visitor->visit(visitor->context, walk, err);
}

int selection_visit(const struct selection *selection, const struct selection_visitor *visitor,
		    struct keel_error *err)
{
	CLEANUP(walk_free)
	struct walk walk = walk_on(selection->tree, visitor->flags, selection->limits);

	for (;;) {
		TRY(walk_next(&walk, err));
		if (!walk.entry)
			return KEEL_OK;
		TRY(visit_entry(selection, visitor, &walk, err));
	}
}
