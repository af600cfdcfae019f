/* scope.c - a transaction seen from one of its directories. */
#include "jobs/common/scope.h"

#include <inttypes.h>
#include <string.h>

#include "location/request.h"
#include "tx/stage/tx.h"

int scope_begin(struct scope *scope, const char *root, const struct keel_browse_options *where,
		const struct keel_tx_options *options, struct keel_error *err)
{
	struct keel_error *refusal;
	struct request request;
	struct keel_stat stat;
	int rc;

	scope->options = options ? *options : (struct keel_tx_options)KEEL_TX_OPTIONS_INIT;
	TRY(request_parse(root, location_parse, where, &request, err));
	scope->location = request.location;
	TRY(location_begin(&scope->location, request.options.image, &scope->options, &scope->in,
			   err));
	/* A dry run has begun where a real one would not have. Its commit says so, of the root. */
	refusal = &scope->in.tx->refusal;
	IGNORE(location_root_error_path(&scope->location, refusal->code, refusal));
	rc = keel_tx_stat(scope->in.tx, scope->in.prefix, &stat, err);
	if (rc == KEEL_OK && stat.kind != KEEL_DIRECTORY)
		return error_at(err, FAIL_PLAIN(err, KEEL_ENOTDIR), root);
	return location_root_error_path(&scope->location, rc, err);
}

void scope_end(struct scope *scope)
{
	keel_tx_free(scope->in.tx);
}

const char *scope_path(const struct scope *scope, struct span path, struct scoped *out)
{
	char *end = stpcpy(out->text, scope->in.prefix);

	ASSERT(path.len < PATH_MAX);
	mem_copy(end, path.ptr, path.len);
	end[path.len] = 0;
	return out->text;
}

int scope_poll(const struct scope *scope, struct keel_error *err)
{
	if (scope->options.canceled && scope->options.canceled(scope->options.context))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	return KEEL_OK;
}

int scope_prepare_read(const struct scope *scope, const char *path, uint64_t size_bytes,
		       struct buf *into, struct keel_get *out, struct keel_error *err)
{
	const uint64_t max_bytes = MAX(scope->max_input_bytes, KEEL_INPUT_MAX);

	if (size_bytes > max_bytes)
		return error_at(
			err,
			FAIL(err, KEEL_ELIMIT,
			     "is past the limit of %" PRIu64
			     " bytes for a file that is edited in memory; raise --max-input",
			     max_bytes),
			path);
	/* One byte more shows a file that grew between its stat and the start of the watch. */
	*out = (struct keel_get){ path, .bytes = (size_t)size_bytes + 1 };
	out->data = size_bytes < SIZE_MAX ? buf_extend(into, out->bytes) : NULL;
	if (!out->data)
		return error_at(err, FAIL_MEMORY(err), path);
	into->len--;
	return KEEL_OK;
}

int scope_read_all(struct scope *scope, struct keel_get *files, size_t count,
		   struct keel_error *err)
{
	TRY(keel_tx_get(scope->in.tx, files, count, err));
	for (size_t i = 0; i < count; i++)
		if (files[i].got + 1 != files[i].bytes)
			return error_at(err,
					FAIL(err, KEEL_ECONFLICT, "it changed while it was read"),
					files[i].path);
	return KEEL_OK;
}

int scope_read(struct scope *scope, const char *path, uint64_t size_bytes, struct buf *out,
	       struct keel_error *err)
{
	struct keel_get get;

	TRY(scope_prepare_read(scope, path, size_bytes, out, &get, err));
	return scope_read_all(scope, &get, 1, err);
}

int scope_finish(struct scope *scope, int rc, struct keel_error *err)
{
	size_t len = strlen(scope->in.prefix);

	if (rc == KEEL_OK)
		rc = keel_tx_commit(scope->in.tx, err);
	if (rc == KEEL_OK)
		parted_links_warn(&scope->parted, &scope->location, scope->options.on_warning,
				  scope->options.context);
	if (rc < 0 && err && strncmp(err->path, scope->in.prefix, len) == 0)
		mem_move(err->path, err->path + len, strlen(err->path + len) + 1);
	return rc;
}
