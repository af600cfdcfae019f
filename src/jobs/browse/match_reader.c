/* match_reader.c - keeps a glob's image open, and borrows a tree from it for each match. */
#include "jobs/browse/match_reader.h"

#include "tree/image.h"
#include "tree/path.h"

int match_reader_expand(struct match_reader *reader, struct keel_error *err)
{
	const struct location *location = &reader->request.location;

	if (location_may_be_glob(location, &reader->request.image))
		TRY(location_open_image(location, &reader->request.image, &reader->image, err));
	TRY(location_expand(location, reader->image, &reader->matches, err));
	if (location->is_only_listed)
		return KEEL_OK;
	return location_fetch_matches(location, reader->image, reader->matches.texts.at,
				      reader->matches.texts.count, true, err);
}

bool match_reader_advance(struct match_reader *reader)
{
	if (reader->next == reader->matches.texts.count)
		return false;
	location_take_match(&reader->request.location, reader->matches.texts.at[reader->next++]);
	return true;
}

int match_reader_open(struct match_reader *reader, bool follow, struct tree **out,
		      struct keel_error *err)
{
	const struct location *location = &reader->request.location;

	if (!reader->image)
		return location_open(location, follow, &reader->request.image, out, err);
	follow |= path_ends_in_slash(location->text);
	return error_at(err, tree_image_borrow(reader->image, location->inside, follow, out, err),
			location->text);
}

void match_reader_close(struct match_reader *reader)
{
	image_close(reader->image);
	matches_free(&reader->matches);
}
