/*
 * sources.c - checks the sources of one command against each other, before any is read: a digest
 * is that of one file, and a pipe can be read only once.
 */
#include "location/sources.h"

#include <string.h>

#include "base/vec.h"
#include "linux/sys/inode.h"
#include "linux/sys/runtime.h"
#include "location/request.h"

struct source {
	struct location location;
	struct stat file;
};

struct seen {
	VEC(struct source) pipes;
	struct source first;
};

static void seen_free(struct seen *seen)
{
	VEC_FREE(HOST_HEAP, &seen->pipes);
}

/* Standard input is, even if it is a file. A FIFO without ":/" might not be read at all. */
static bool is_read_once(const struct source *source)
{
	return location_is_stdin(&source->location) ||
	       (source->location.is_split && S_ISFIFO(source->file.st_mode));
}

static int check_pipe(struct seen *seen, const struct source *source, bool shares_images,
		      struct keel_error *err)
{
	for (size_t i = 0; i < seen->pipes.count; i++) {
		const struct source *earlier = &seen->pipes.at[i];

		if (!inode_is_same(&earlier->file, &source->file))
			continue;
		if (shares_images && earlier->location.is_split && source->location.is_split &&
		    location_same_volume(&earlier->location, &source->location))
			return KEEL_OK;
		return FAIL(
			err, KEEL_EINVAL,
			"%s can be read only once, and %s reads it too; save it to a file first",
			location_is_stdin(&source->location) ? "standard input" : "a pipe",
			earlier->location.text);
	}
	return VEC_PUSH(HOST_HEAP, &seen->pipes, *source) ? KEEL_OK : FAIL_MEMORY(err);
}

static int check_one(struct seen *seen, const struct source *source, const struct sources *sources,
		     struct keel_error *err)
{
	if (!seen->first.location.text)
		seen->first = *source;
	if (sources->image->sha256 && !inode_is_same(&seen->first.file, &source->file))
		return FAIL(err, KEEL_EINVAL, "one SHA-256 digest cannot cover both this and %s",
			    seen->first.location.text);
	return is_read_once(source) ? check_pipe(seen, source, sources->shares_images, err)
				    : KEEL_OK;
}

int sources_check(const struct sources *sources, struct keel_error *err)
{
	CLEANUP(seen_free) struct seen seen = { 0 };

	for (size_t i = 0; i < sources->count; i++) {
		const char *text = sources->texts[i];
		struct source source;

		/* A source that is malformed or missing fails when its turn comes. */
		if (location_parse_tree(text, sources->literal, &source.location, NULL) ==
			    KEEL_OK &&
		    location_stat(&source.location, &source.file) == 0)
			TRY(error_at(err, check_one(&seen, &source, sources, err), text));
	}
	return KEEL_OK;
}

int keel_location_check_sources(const char *const *locations, size_t count,
				const struct keel_browse_options *options, struct keel_error *err)
{
	struct location_request request;

	TRY(location_request_init(options, &request, err));
	return sources_check(
		&(struct sources){ locations, count, &request.image,
				   .literal = request.options.flags & KEEL_BROWSE_LITERAL },
		err);
}
