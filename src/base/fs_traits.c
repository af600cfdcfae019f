/* fs_traits.c - judges names and entries by a filesystem's traits. */
#include "base/fs_traits.h"

#include "base/dos_name.h"
#include "base/entry.h"
#include "base/table.h"

bool fs_names_equal(const struct fs_traits *traits, struct span a, struct span b)
{
	return fs_has(traits, FS_TRAIT_DOS_NAMES) ? dos_name_equal(a, b) : span_equal(a, b);
}

uint64_t fs_name_hash(const struct fs_traits *traits, uint64_t seed, struct span name)
{
	return fs_has(traits, FS_TRAIT_DOS_NAMES) ? dos_name_hash(seed, name)
						  : hash_bytes(seed, name);
}

int fs_check_name(const struct fs_traits *traits, struct span name, struct keel_error *err)
{
	if (fs_has(traits, FS_TRAIT_DOS_NAMES) && dos_name_check(name, err) < 0)
		return error_recast(err, KEEL_ENOTSUP);
	return KEEL_OK;
}

int fs_check_kind(const struct fs_traits *traits, uint32_t kind, struct keel_error *err)
{
	if (kind == KEEL_FILE || kind == KEEL_DIRECTORY)
		return KEEL_OK;
	if (fs_has(traits, kind == KEEL_SYMLINK ? FS_TRAIT_SYMLINKS : FS_TRAIT_SPECIAL_FILES))
		return KEEL_OK;
	return FAIL(err, KEEL_ENOTSUP, "this filesystem has no %s",
		    kind == KEEL_SYMLINK  ? "symlinks"
		    : kind == KEEL_FIFO	  ? "FIFOs"
		    : kind == KEEL_SOCKET ? "sockets"
					  : "devices");
}

int fs_check_hard_link(const struct fs_traits *traits, struct keel_error *err)
{
	if (fs_has(traits, FS_TRAIT_HARD_LINKS))
		return KEEL_OK;
	return FAIL(err, KEEL_ENOTSUP, "this filesystem has no hard links");
}

int fs_check_size(const struct fs_traits *traits, uint64_t size_bytes, struct keel_error *err)
{
	const uint64_t most = traits->max_file_bytes, gib = (uint64_t)1 << 30;

	if (!most || size_bytes <= most)
		return KEEL_OK;
	error_set(err, KEEL_ELIMIT,
		  "is too large: it has %ju bytes, and a file on this filesystem ",
		  (uintmax_t)size_bytes);
	if ((most + 1) % gib == 0)
		error_append(err, "must be smaller than %ju GiB", (uintmax_t)((most + 1) / gib));
	else
		error_append(err, "has at most %ju", (uintmax_t)most);
	return KEEL_ELIMIT;
}
