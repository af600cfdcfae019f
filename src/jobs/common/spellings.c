/* spellings.c - a hash table of paths that ignores case, and keeps the latest spelling of each. */
#include "jobs/common/spellings.h"

#include <string.h>

#include "base/dos_name.h"
#include "linux/sys/runtime.h"

struct spelled_path {
	const char *text;
};

static bool path_matches(const void *item, const void *path)
{
	return dos_name_equal(span_str(((const struct spelled_path *)item)->text), span_str(path));
}

int spellings_add(struct spellings *set, const char *path, const char **twin,
		  struct keel_error *err)
{
	struct spelled_path *known;
	const char *copy;
	uint64_t hash;

	if (!set->seed) {
		set->seed = host_runtime.random(&host_runtime) | 1;
		set->arena = arena_on(HOST_HEAP);
	}
	hash = dos_name_hash(set->seed, span_str(path));
	known = table_find(&set->table, hash, path_matches, path);
	*twin = known && strcmp(known->text, path) != 0 ? known->text : NULL;
	if (known && !*twin)
		return KEEL_OK;

	copy = arena_copy(&set->arena, span_str(path));
	if (!copy)
		return FAIL_MEMORY(err);
	if (!known) {
		known = ARENA_NEW(&set->arena, struct spelled_path);
		if (!known || !table_add(&set->table, HOST_HEAP, hash, known))
			return FAIL_MEMORY(err);
	}
	known->text = copy;
	return KEEL_OK;
}

static const char *last_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

int spellings_claim(struct spellings *set, const char *path, struct keel_error *err)
{
	const char *twin;

	TRY(spellings_add(set, path, &twin, err));
	if (twin && strcmp(last_name(twin), last_name(path)) != 0)
		return spellings_refuse(last_name(twin), err);
	return KEEL_OK;
}

int spellings_refuse(const char *twin, struct keel_error *err)
{
	return FAIL(err, KEEL_EEXIST,
		    "differs only in case from %s, and this filesystem ignores case", twin);
}

void spellings_free(struct spellings *set)
{
	table_free(&set->table, HOST_HEAP);
	if (set->seed)
		arena_free(&set->arena);
	*set = (struct spellings){ 0 };
}
