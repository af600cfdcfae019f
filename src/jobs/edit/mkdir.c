/*
 * mkdir.c - keel_make_directories(), which is mkdir. With KEEL_EDIT_PARENTS it also creates missing
 * parents, and accepts a directory that exists.
 */
#include <string.h>

#include "base/entry.h"
#include "jobs/edit/edit.h"

static int find(struct edit *edit, const char *arg, struct operand *operand, struct keel_error *err)
{
	TRY(edit_find(edit, arg, edit_has(edit, KEEL_EDIT_PARENTS), operand, err));
	if (operand->at.dangling)
		return FAIL_OPERAND(operand, err, KEEL_ENOENT, DANGLING_SYMLINK);
	return KEEL_OK;
}

static int declare(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct operand operand;

	TRY(edit_check_new_name(edit, arg, err));
	TRY(find(edit, arg, &operand, err));
	return operand.at.stat.kind ? edit_declare_if_pending(edit, &operand, err)
				    : edit_declare(edit, &operand, operand.at.parent_bytes, err);
}

/* `text` without its last `count` names. A "." is no name. */
static struct span text_above(const char *text, size_t count)
{
	size_t len = strlen(text);

	for (;; count--) {
		while (len > 1 &&
		       (text[len - 1] == '/' || (text[len - 1] == '.' && text[len - 2] == '/')))
			len--;
		if (!count)
			return span_of(text, len);
		while (len && text[len - 1] != '/')
			len--;
	}
}

/* POSIX gives the owner write and search permission on a new parent, whatever the umask. */
static int give_owner_access(struct keel_tx *tx, const char *path, struct keel_error *err)
{
	struct keel_attrs attrs = { .mask = KEEL_ATTR_MODE };
	struct keel_stat stat;

	TRY(keel_tx_stat(tx, path, &stat, err));
	attrs.mode = stat.mode | MODE_OWNER_WRITE | MODE_OWNER_SEARCH;
	return attrs.mode == stat.mode ? KEEL_OK : keel_tx_set_attrs(tx, path, &attrs, NULL, err);
}

/* `below` more directories of the operand are to come after this one. */
static int make(struct edit *edit, const struct operand *operand, size_t below,
		struct keel_error *err)
{
	struct keel_attrs attrs = job_tx_owner(&edit->job_tx);
	const char *path;
	int rc;

	if (!below && edit_has(edit, KEEL_EDIT_SET_MODE))
		attrs.mask |= KEEL_ATTR_MODE;
	attrs.mode = edit->options.mode;
	TRY(edit_path(edit, operand->at.path, &path, err));
	job_tx_need(&edit->job_tx, 1);
	rc = keel_tx_mkdir(edit_tx(edit), path, &attrs, err);
	/* An earlier operand made it. */
	if (rc == KEEL_EEXIST && edit_has(edit, KEEL_EDIT_PARENTS))
		return KEEL_OK;
	if (rc == KEEL_ENOENT)
		return error_reason(err,
				    FAIL_OPERAND(operand, err, rc, "its directory does not exist"),
				    KEEL_REASON_NO_PARENT);
	if (rc == KEEL_OK && below)
		rc = give_owner_access(edit_tx(edit), path, err);
	TRY(edit_error_path(edit, rc, err));
	edit->result.created++;
	/* A name that comes from the resolved path ends at this directory already. */
	edit_record(edit,
		    text_above(edit_report_name(edit, operand),
			       operand->at.through_symlink ? 0 : below),
		    (struct keel_change){ .action = KEEL_CHANGE_CREATE, .kind = KEEL_DIRECTORY });
	return KEEL_OK;
}

static int make_parents(struct edit *edit, struct operand *operand, struct keel_error *err)
{
	char *first = strchr(operand->at.path + operand->at.parent_bytes + 1, '/');
	size_t below = 0;

	for (const char *slash = first; slash; slash = strchr(slash + 1, '/'))
		below++;
	for (char *slash = first; slash; slash = strchr(slash + 1, '/')) {
		*slash = 0;
		TRY(make(edit, operand, below--, err));
		*slash = '/';
	}
	return KEEL_OK;
}

static int stage_one(struct edit *edit, const char *arg, struct keel_error *err)
{
	bool parents = edit_has(edit, KEEL_EDIT_PARENTS);
	struct operand operand;

	TRY(find(edit, arg, &operand, err));
	if (operand.at.stat.kind == KEEL_DIRECTORY && parents)
		return KEEL_OK;
	if (operand.at.stat.kind)
		return FAIL_OPERAND(&operand, err, KEEL_EEXIST, "%s",
				    keel_status_text(KEEL_EEXIST));
	if (parents)
		TRY(make_parents(edit, &operand, err));
	return make(edit, &operand, 0, err);
}

static int stage(struct edit *edit, struct keel_error *err)
{
	return edit_each(edit, stage_one, err);
}

int keel_make_directories(const char *const *locations, size_t count,
			  const struct keel_edit_options *options, struct keel_sync_result *result,
			  struct keel_error *err)
{
	static const struct edit_ops ops = {
		.creates_operands = true,
		.across_filesystems = KEEL_REASON_MKDIR_ACROSS_FILESYSTEMS,
		.declare = declare,
		.stage = stage,
	};

	return edit_run((struct edit_request){ &ops, locations, count, NULL, options, NULL },
			result, err);
}
