/*
 * aliases.c - 8.3 aliases, on a volume with FS_TRAIT_DOS_NAMES.
 *
 * The server gives a long name an alias such as LONGFI~1.TXT, and no other entry can then have that
 * name. A transaction cannot foresee which aliases it will choose. So when a new name turns out to
 * be one, the entry that has it is renamed aside and back, which gives it another.
 */
#include "base/dos_name.h"
#include "base/text.h"
#include "imagestore/internal.h"

struct name_search {
	fs_node node;
	struct span alias;
	char *found; /* KEEL_NAME_MAX + 1 bytes */
	bool is_alias;
};

static int match_item(void *context, const struct fs_item *item)
{
	struct name_search *search = context;

	if (item->entry.node == search->node && !dos_name_equal(item->name, search->alias)) {
		text_format(search->found, KEEL_NAME_MAX + 1, "%.*s", SPAN_ARG(item->name));
		search->is_alias = true;
	}
	return KEEL_OK;
}

int imagestore_get_long_name(struct store *store, struct store_dentry dentry,
			     char out[KEEL_NAME_MAX + 1], struct keel_error *err)
{
	char found[KEEL_NAME_MAX + 1];
	struct name_search search = { .alias = span_str(dentry.name), .found = found };
	struct fs_entry entry;

	if (!fs_has(&store->traits, FS_TRAIT_DOS_NAMES))
		return FAIL_PLAIN(err, KEEL_ENOENT);
	TRY(imagestore_find(store, dentry, &entry, err));
	search.node = entry.node;
	TRY(imagestore_visit_items(store, dentry.dir, match_item, &search, err));
	if (!search.is_alias)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	mem_copy(out, found, str_len(found) + 1);
	return KEEL_OK;
}

int imagestore_take_alias(struct store *store, struct fs_call *call, struct store_dentry dentry,
			  struct keel_error *err)
{
	const struct runtime *rt = imagestore_of(store)->rt;
	char long_name[KEEL_NAME_MAX + 1], aside_name[16];
	const struct store_dentry holder = { dentry.dir, long_name };
	const struct store_dentry aside = { dentry.dir, aside_name };
	struct fs_call step;
	int rc = imagestore_get_long_name(store, dentry, long_name, err);

	if (rc < 0)
		return rc == KEEL_ENOENT ? FAIL_PLAIN(err, KEEL_EEXIST) : rc;
	text_format(aside_name, sizeof(aside_name), "%08x.tmp", (uint32_t)rt->random(rt));
	step = call_to_rename(holder, aside);
	TRY(imagestore_call(store, &step, err));
	rc = imagestore_call(store, call, err);
	step = call_to_rename(aside, holder);
	TRY(imagestore_call(store, &step, err));
	return rc;
}
