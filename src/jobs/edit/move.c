/*
 * move.c - keel_move(), which is mv. For each source it stages the removal of whatever has the new
 * name, and then a rename. It never copies, so all operands must be on one filesystem.
 */
#include <string.h>

#include "base/text.h"
#include "jobs/edit/edit.h"
#include "tx/stage/tx.h"

/*
 * On a volume that ignores case, `target` has been given the spelling of the entry that is there.
 * Give it back the one in `typed`. False if that changes nothing.
 */
static bool take_spelling(const struct edit *edit, const struct location *typed,
			  struct operand *target)
{
	char *path = target->at.path, *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	struct span wanted = edit_last_name(typed);
	size_t room = sizeof(target->at.path) - (size_t)(name - path);

	if (span_is(wanted, name) || wanted.len >= room ||
	    !fs_names_equal(&edit_tx(edit)->root.store->traits, wanted, span_str(name)))
		return false;
	text_format(name, room, "%.*s", SPAN_ARG(wanted));
	return true;
}

/* Whether `dest` is the one source's own path in another case, as in `mv efi EFI`. */
static bool find_respelling(struct edit *edit, const struct operand *source, struct operand *target)
{
	struct operand dest;

	if (edit->count > 1 || edit_has(edit, KEEL_EDIT_INTO) ||
	    strcmp(edit->dest_at.path, source->at.path) != 0 ||
	    edit_find(edit, edit->dest, false, &dest, NULL) < 0 ||
	    !take_spelling(edit, &dest.location, &dest))
		return false;
	*target = dest;
	return true;
}

static int find_both(struct edit *edit, const char *arg, struct operand *source,
		     struct operand *target, struct keel_error *err)
{
	TRY(edit_find(edit, arg, false, source, err));
	if (source->at.stat.kind)
		TRY(operand_check_detachable(source, "move", err));
	return edit_find_target(edit, &source->location,
				!source->at.stat.kind || source->at.stat.kind == KEEL_DIRECTORY,
				target, err);
}

static int declare(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct operand source, target;

	TRY(find_both(edit, arg, &source, &target, err));
	TRY(edit_declare(edit, &target, target.at.parent_bytes, err));
	return source.at.stat.kind ? edit_declare(edit, &source, source.at.parent_bytes, err)
				   : edit_declare_if_pending(edit, &source, err);
}

static int remove_target(struct edit *edit, const struct operand *source,
			 const struct operand *target, const char *path, struct keel_error *err)
{
	uint32_t kind = source->at.stat.kind, old_kind = target->at.stat.kind;

	if ((kind == KEEL_DIRECTORY) != (old_kind == KEEL_DIRECTORY))
		return FAIL_OPERAND(target, err,
				    kind == KEEL_DIRECTORY ? KEEL_ENOTDIR : KEEL_EISDIR,
				    "is a %s, which cannot be overwritten by a %s",
				    keel_kind_name(old_kind), keel_kind_name(kind));
	TRY(operand_check_detachable(target, "replace", err));
	edit->result.replaced++;
	return edit_error_path(edit, keel_tx_remove(edit_tx(edit), path, err), err);
}

/* Moving a symlink over the file that it leads to would lose that file. */
static int check_not_own_target(const struct edit *edit, const struct operand *source,
				const struct operand *target, struct keel_error *err)
{
	struct operand followed = *source;

	if (source->at.stat.kind != KEEL_SYMLINK || edit_follow(edit, &followed, NULL) < 0 ||
	    followed.at.stat.kind == KEEL_DIRECTORY)
		return KEEL_OK;
	return operand_check_distinct(&followed, target, err);
}

static int rename_to(struct edit *edit, const struct operand *source, const struct operand *target,
		     struct keel_error *err)
{
	const char *from, *to;

	TRY(edit_path(edit, source->at.path, &from, err));
	TRY(edit_path(edit, target->at.path, &to, err));
	TRY(edit_error_path(edit, keel_tx_rename(edit_tx(edit), from, to, err), err));
	edit->result.moved++;
	edit_record(edit, span_str(edit_report_name(edit, target)),
		    (struct keel_change){ .action = KEEL_CHANGE_MOVE,
					  .kind = source->at.stat.kind,
					  .size_bytes = source->at.stat.size_bytes,
					  .from = edit_report_name(edit, source) });
	return KEEL_OK;
}

static int stage_one(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct operand source, target;
	const char *to;

	TRY(find_both(edit, arg, &source, &target, err));
	if (!source.at.stat.kind)
		return FAIL_OPERAND(&source, err, KEEL_ENOENT, "%s", keel_status_text(KEEL_ENOENT));
	if (find_respelling(edit, &source, &target))
		return rename_to(edit, &source, &target, err);
	TRY(edit_stat(edit, &target, &target.at.stat, err));
	if (target.at.stat.kind && edit_has(edit, KEEL_EDIT_NO_CLOBBER))
		return KEEL_OK;
	TRY(edit_mark_target(edit, &target, err));
	TRY(operand_check_distinct(&source, &target, err));
	TRY(operand_check_parent(&target, err));
	TRY(check_not_own_target(edit, &source, &target, err));

	TRY(edit_path(edit, target.at.path, &to, err));
	if (target.at.stat.kind) {
		TRY(remove_target(edit, &source, &target, to, err));
		if (!edit->into)
			take_spelling(edit, &target.location, &target);
	}
	return rename_to(edit, &source, &target, err);
}

static int stage(struct edit *edit, struct keel_error *err)
{
	return edit_each(edit, stage_one, err);
}

int keel_move(const char *const *sources, size_t count, const char *dest,
	      const struct keel_edit_options *options, struct keel_sync_result *result,
	      struct keel_error *err)
{
	static const struct edit_ops ops = {
		.across_filesystems = KEEL_REASON_MOVE_ACROSS_FILESYSTEMS,
		.declare = declare,
		.stage = stage,
	};

	return edit_run((struct edit_request){ &ops, sources, count, dest, options, NULL }, result,
			err);
}
