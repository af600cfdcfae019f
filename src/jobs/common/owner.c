/*
 * owner.c - splits "USER:GROUP", and looks each half up on the host or in a file of accounts.
 *
 * As POSIX has it, digits are a name if there is such an account, and otherwise a number. After a
 * "+" they are always a number.
 */
#include "jobs/common/owner.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "jobs/common/account_file.h"
#include "linux/sys/errno.h"
#include "linux/sys/runtime.h"
#include "tree/host.h"
#include "tree/image.h"
#include "tree/path.h"
#include "tx/stage/tx.h"

struct accounts {
	const struct job_tx *job_tx;
	const struct owner_source *source;
};

/* An /etc/passwd or /etc/group that is being read. */
struct account_file {
	const char *path; /* from the root of `place` */
	struct location place;
	struct tree *tree;
	struct tree_reader *reader;
	struct tree_entry entry;
	struct buf text;
};

static void account_file_free(struct account_file *file)
{
	if (file->reader)
		file->reader->ops->close(file->reader);
	tree_drop(&file->tree);
	buf_free(&file->text);
}

/* OWNER-1: a symlink such as etc/passwd -> /etc/passwd must not lead to the host's file. */
static int open_in_directory(struct account_file *file, struct keel_error *err)
{
	char path[2 * PATH_MAX], root[PATH_MAX], real[PATH_MAX];

	text_format(path, sizeof(path), "%s/%s", file->place.file, file->path);
	if (!realpath(file->place.file, root) || !realpath(path, real))
		return fail_errno(err, errno, NULL);
	if (!path_is_within(real + 1, root + 1))
		return FAIL(err, KEEL_EREFUSED, "leads out of the source");
	return tree_host_open(real, false, &file->tree, err);
}

static int open_in_source(struct account_file *file, const struct owner_source *source,
			  struct keel_error *err)
{
	char path[2 * PATH_MAX];

	file->place = *source->location;
	if (!source->image)
		return open_in_directory(file, err);
	text_format(path, sizeof(path), "%s/%s", file->place.inside, file->path);
	return tree_image_borrow(source->image, path, true, &file->tree, err);
}

static int take_entry(void *context, const struct tree_entry *entry, struct keel_error *err)
{
	struct account_file *file = context;

	if (entry->stat.kind != KEEL_FILE)
		return FAIL(err, KEEL_EFILETYPE, "not a regular file (%s)",
			    keel_kind_name(entry->stat.kind));
	if (entry->stat.size_bytes > ACCOUNT_FILE_MAX_BYTES)
		return FAIL(err, KEEL_ELIMIT, "is past the limit of %d bytes",
			    ACCOUNT_FILE_MAX_BYTES);
	file->entry = *entry;
	return KEEL_OK;
}

static int read_text(struct account_file *file, struct keel_error *err)
{
	TRY(file->tree->ops->root(file->tree, 0, take_entry, file, err));
	TRY(file->tree->ops->open_reader(file->tree, &file->reader, err));
	while (file->text.len < file->entry.stat.size_bytes) {
		struct tree_piece piece = {
			.file = { file->entry.node, "" },
			.offset = file->text.len,
			.bytes =
				MIN(file->entry.stat.size_bytes - file->text.len, TREE_BATCH_BYTES),
		};

		TRY(file->reader->ops->read(file->reader, &piece, 1, err));
		buf_put(&file->text, span_of(piece.data, piece.bytes));
		if (file->text.failed)
			return FAIL_MEMORY(err);
	}
	return KEEL_OK;
}

static int load(struct account_file *file, const struct accounts *accounts, struct keel_error *err)
{
	int rc = tree_image_borrow(accounts->job_tx->target.image, file->path, true, &file->tree,
				   err);

	if (rc == KEEL_ENOENT && accounts->source)
		rc = open_in_source(file, accounts->source, err);
	return rc < 0 ? rc : read_text(file, err);
}

static int find_in_image(const struct accounts *accounts, bool is_user, struct span name,
			 struct account *out, struct keel_error *err)
{
	CLEANUP(account_file_free)
	struct account_file file = { is_user ? "etc/passwd" : "etc/group", accounts->job_tx->dest,
				     .text = buf_on(HOST_HEAP) };
	int rc = load(&file, accounts, err);

	/* A tree without accounts still has this one. */
	if (rc == KEEL_ENOENT && span_is(name, "root")) {
		*out = (struct account){ 0 };
		return KEEL_OK;
	}
	if (rc < 0)
		error_prefix(err, "cannot look up the %s '%.*s'", account_kind(is_user),
			     SPAN_ARG(name));
	else
		rc = account_file_find(buf_span(&file.text), is_user, name, out, err);
	if (rc == KEEL_OK || !err)
		return rc;
	text_format(err->path, sizeof(err->path), "%s", file.path);
	/* The destination's files are in its volume's root, and the source's in the source. */
	return file.place.text == accounts->job_tx->dest.text
		       ? location_root_error_path(&file.place, rc, err)
		       : location_error_path(&file.place, rc, err);
}

static int find_name(const struct accounts *accounts, bool is_user, struct span name,
		     struct account *out, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf copy = buf_on(HOST_HEAP);

	if (location_in_image(&accounts->job_tx->dest))
		return find_in_image(accounts, is_user, name, out, err);
	buf_put(&copy, name);
	return buf_str(&copy) ? account_find(is_user, buf_str(&copy), out, err) : FAIL_MEMORY(err);
}

static int find_id(const struct accounts *accounts, bool is_user, struct span word, uint32_t *out,
		   struct keel_error *err)
{
	bool is_number = span_starts_with(word, "+");
	struct account account;
	int rc = is_number ? KEEL_ENOENT : find_name(accounts, is_user, word, &account, err);

	if (rc == KEEL_OK) {
		*out = account.id;
		return KEEL_OK;
	}
	/* A number works even where the accounts cannot be read. */
	switch (account_parse_id(span_after(word, is_number), out)) {
	case KEEL_OK:
		return KEEL_OK;
	case KEEL_EINVAL:
		if (!is_number)
			return rc;
	}
	return FAIL(err, KEEL_EINVAL, "a %s's ID is from 0 to %u, not '%.*s'",
		    account_kind(is_user), ACCOUNT_MAX_ID, SPAN_ARG(word));
}

/* "USER:" takes the group from the user's account, so a number will not do. */
static int resolve_login(const struct accounts *accounts, struct span user, struct keel_attrs *out,
			 struct keel_error *err)
{
	struct account account;

	TRY(find_name(accounts, true, user, &account, err));
	*out = (struct keel_attrs){ ATTR_OWNER, .uid = account.id, .gid = account.login_gid };
	return KEEL_OK;
}

static int resolve_split(const struct accounts *accounts, struct span text, uint8_t separator,
			 struct keel_attrs *out, struct keel_error *err)
{
	struct span user = span_of(text.ptr, span_find(text, separator));
	struct span group = span_after(text, user.len + 1);

	if (user.len && user.len + 1 == text.len)
		return resolve_login(accounts, user, out, err);
	*out = (struct keel_attrs){ .mask = (user.len ? KEEL_ATTR_UID : 0U) |
					    (group.len ? KEEL_ATTR_GID : 0U) };
	if (user.len)
		TRY(find_id(accounts, true, user, &out->uid, err));
	return group.len ? find_id(accounts, false, group, &out->gid, err) : KEEL_OK;
}

int owner_resolve(const struct job_tx *job_tx, const char *text, const struct owner_source *source,
		  struct keel_attrs *out, struct keel_error *err)
{
	const struct accounts accounts = { job_tx, source };
	int rc = resolve_split(&accounts, span_str(text), ':', out, err);

	/* "USER.GROUP" is the older spelling, but a user's name may have a dot too. */
	if (rc == KEEL_ENOENT && !strchr(text, ':') && strchr(text, '.') &&
	    resolve_split(&accounts, span_str(text), '.', out, NULL) == KEEL_OK)
		return KEEL_OK;
	return rc;
}

int owner_resolve_option(struct job_tx *job_tx, const struct owner_source *source,
			 struct keel_error *err)
{
	struct keel_sync_options *options = &job_tx->options;
	struct keel_attrs owner;

	/* A volume such as FAT drops owners, and has no accounts. */
	if (!options->owner ||
	    (job_tx->target.image && fs_lacks_permissions(&job_tx->target.tx->root.store->traits)))
		return KEEL_OK;
	TRY(owner_resolve(job_tx, options->owner, source, &owner, err));
	if (owner.mask & KEEL_ATTR_UID) {
		options->flags |= KEEL_SYNC_SET_UID;
		options->uid = owner.uid;
	}
	if (owner.mask & KEEL_ATTR_GID) {
		options->flags |= KEEL_SYNC_SET_GID;
		options->gid = owner.gid;
	}
	return KEEL_OK;
}
