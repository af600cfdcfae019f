/*
 * browse.c - keel_location_stat(), _list(), _walk() and _describe(). The first three are one tree
 * walk that visits a range of depths: 0 for a stat, 1 for a listing, and all for a walk.
 */
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/vec.h"
#include "base/xattrs.h"
#include "jobs/browse/match_reader.h"
#include "linux/sys/runtime.h"
#include "tree/walk.h"

struct visitor {
	keel_visit_fn *visit;
	void *context;
	uint32_t first_depth, last_depth;
	struct match_reader reader;
	uint64_t entry_count; /* below the earlier matches, since the limit is for them all */

	/* The current entry's, in their public form. */
	struct buf target;
	VEC(struct keel_xattr) xattrs;

	/* The error for the first directory that could not be listed. Its code is 0 if none. */
	struct keel_error unreadable;
	uint64_t more_unreadable;
};

/* Returns what the caller's visitor does. */
static int visit_entry(struct visitor *visitor, const struct walk *walk, struct keel_error *err)
{
	struct span xattrs = walk->entry->xattrs;
	struct keel_xattr xattr;
	struct keel_entry entry = {
		.path = walk->path,
		.name = walk->entry->name,
		.depth = walk->depth,
		.stat = walk->entry->stat,
		.location = visitor->reader.request.location.text,
		.location_count = visitor->reader.matches.texts.count,
	};
	int rc;

	if (entry.stat.kind == KEEL_SYMLINK) {
		buf_reset(&visitor->target);
		buf_put(&visitor->target, walk->entry->target);
		entry.target = buf_str(&visitor->target);
		if (!entry.target)
			return FAIL_MEMORY(err);
	}
	if (walk->entry->xattr_errno)
		entry.stat.flags |= KEEL_STAT_XATTRS_UNREAD;
	visitor->xattrs.count = 0;
	while (xattrs_next(&xattrs, &xattr))
		if (!VEC_PUSH(HOST_HEAP, &visitor->xattrs, xattr))
			return FAIL_MEMORY(err);
	entry.xattrs = visitor->xattrs.at;
	entry.xattr_count = visitor->xattrs.count;

	rc = visitor->visit(visitor->context, &entry);
	return rc < 0 ? error_at(err, FAIL_PLAIN(err, rc), walk->path) : rc;
}

/* If a directory is forbidden or encrypted, skip its contents and report that at the end. */
static int open_or_skip(struct visitor *visitor, struct walk *walk, struct keel_error *err)
{
	const struct tree_entry *entries;
	struct keel_error failure;
	size_t count;
	int rc = walk_peek(walk, &entries, &count, &failure);

	if (rc != KEEL_EACCES && rc != KEEL_ENOTSUP) {
		if (rc < 0 && err)
			*err = failure;
		return rc;
	}
	location_error_path(&visitor->reader.request.location, rc, &failure);
	if (visitor->unreadable.code)
		visitor->more_unreadable++;
	else
		visitor->unreadable = failure;
	walk_skip(walk);
	return KEEL_OK;
}

static int report_unreadable(struct visitor *visitor, struct keel_error *err)
{
	if (visitor->more_unreadable)
		error_append(&visitor->unreadable, "; %ju more could not be listed",
			     (uintmax_t)visitor->more_unreadable);
	if (visitor->unreadable.code && err)
		*err = visitor->unreadable;
	return visitor->unreadable.code;
}

static int visit_tree(struct visitor *visitor, struct tree *tree,
		      const struct keel_browse_options *options, struct keel_error *err)
{
	struct walk_limits limits = { options->max_entries, options->max_depth };
	CLEANUP(walk_free)
	struct walk walk =
		walk_on(tree, options->flags & KEEL_BROWSE_XATTRS ? TREE_WITH_XATTRS : 0, limits);

	walk.entry_count = visitor->entry_count;
	for (;;) {
		int rc = KEEL_OK;

		TRY(walk_next(&walk, err));
		visitor->entry_count = walk.entry_count;
		if (!walk.entry)
			return KEEL_OK;
		if (walk.depth >= visitor->first_depth)
			rc = visit_entry(visitor, &walk, err);
		else if (walk.entry->stat.kind != KEEL_DIRECTORY)
			rc = FAIL_PLAIN(err, KEEL_ENOTDIR);
		TRY(rc);
		if (rc == KEEL_WALK_SKIP || walk.depth == visitor->last_depth)
			walk_skip(&walk);
		else if (walk.entry->stat.kind == KEEL_DIRECTORY)
			TRY(open_or_skip(visitor, &walk, err));
	}
}

/*
 * A symlink to a file is first tried as an image. If that file is no image, use the symlink itself.
 */
static int open_tree(struct match_reader *reader, struct tree **out, struct keel_error *err)
{
	struct location_request *request = &reader->request;
	struct location *location = &request->location;
	bool follow = request->options.flags & KEEL_BROWSE_FOLLOW;
	struct stat link;
	int rc;

	rc = match_reader_open(reader, follow, out, err);
	if ((rc != KEEL_EFORMAT && rc != KEEL_EACCES) || follow || request->image.format ||
	    request->image.sha256 || !location_is_bare(location) || location_is_stdin(location) ||
	    lstat(location->file, &link) < 0 || !S_ISLNK(link.st_mode))
		return location_error_reason(location, rc, KEEL_REASON_LIST_FILE, err);
	location->inside = NULL;
	return location_open(location, false, NULL, out, err);
}

static int visit_match(struct visitor *visitor, struct keel_error *err)
{
	struct match_reader *reader = &visitor->reader;
	CLEANUP(tree_drop) struct tree *tree = NULL;
	int rc = open_tree(reader, &tree, err);

	/* A symlink that leads nowhere must not end the listing of a glob. */
	if (reader->image && visitor->last_depth &&
	    (rc == KEEL_ENOENT || rc == KEEL_ENOTDIR || rc == KEEL_ELOOP))
		rc = match_reader_open(reader, false, &tree, err);
	TRY(rc);
	return location_error_path(&reader->request.location,
				   visit_tree(visitor, tree, &reader->request.options, err), err);
}

static int visit_matches(struct visitor *visitor, struct keel_error *err)
{
	TRY(match_reader_expand(&visitor->reader, err));
	while (match_reader_advance(&visitor->reader))
		TRY(visit_match(visitor, err));
	return report_unreadable(visitor, err);
}

static int browse(const char *text, location_parse_fn *parse,
		  const struct keel_browse_options *options, struct visitor visitor,
		  struct keel_error *err)
{
	int rc;

	TRY(location_request_parse(text, parse, options, &visitor.reader.request, err));
	visitor.reader.request.location.is_only_listed = true;
	visitor.target = buf_on(HOST_HEAP);
	rc = visit_matches(&visitor, err);
	buf_free(&visitor.target);
	VEC_FREE(HOST_HEAP, &visitor.xattrs);
	match_reader_close(&visitor.reader);
	return rc;
}

int keel_location_stat(const char *location, const struct keel_browse_options *options,
		       keel_visit_fn *visit, void *context, struct keel_error *err)
{
	struct visitor visitor = { .visit = visit, .context = context };

	return browse(location, location_parse, options, visitor, err);
}

int keel_location_list(const char *location, const struct keel_browse_options *options,
		       keel_visit_fn *visit, void *context, struct keel_error *err)
{
	struct visitor visitor = { visit, context, .first_depth = 1, .last_depth = 1 };

	return browse(location, location_parse_listed, options, visitor, err);
}

int keel_location_walk(const char *location, const struct keel_browse_options *options,
		       keel_visit_fn *visit, void *context, struct keel_error *err)
{
	struct visitor visitor = { visit, context, .last_depth = UINT32_MAX };

	return browse(location, location_parse_listed, options, visitor, err);
}

int keel_location_describe(const char *location, const struct keel_browse_options *options,
			   struct keel_image_info **out, struct keel_error *err)
{
	struct location_request request;

	*out = NULL;
	TRY(location_request_parse(location, location_parse_tree, options, &request, err));
	return location_describe(&request.location, request.options.image, out, err);
}

int keel_location_scan(const char *location, const struct keel_browse_options *options,
		       keel_found_fn *report, void *context, struct keel_error *err)
{
	struct location_request request;
	const struct location *image = &request.location;

	TRY(location_request_parse(location, location_parse_tree, options, &request, err));
	if (image->select != SELECT_ONLY || (location_in_image(image) && *image->inside))
		return error_at(err, FAIL(err, KEEL_EINVAL, "only a whole image can be searched"),
				location);
	return keel_image_scan(image->file, request.options.image, report, context, err);
}
