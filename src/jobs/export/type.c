/* type.c - the names of the types of archive, and the type that a file's name asks for. */
#include "jobs/export/type.h"

#include <keel/export.h>
#include <string.h>

static const struct named_type {
	const char *name;
	struct export_type type;
	const char *other_names[4];
} types[] = {
	{ "tar", .type = { EXPORT_TAR, EXPORT_PLAIN } },
	{ "tar.gz", { EXPORT_TAR, EXPORT_GZIP }, { "tgz", "gz", "gzip" } },
	{ "tar.bz2", { EXPORT_TAR, EXPORT_BZIP2 }, { "tbz2", "tbz", "bz2", "bzip2" } },
	{ "tar.xz", { EXPORT_TAR, EXPORT_XZ }, { "txz", "xz" } },
	{ "tar.zst", { EXPORT_TAR, EXPORT_ZSTD }, { "tzst", "zst", "zstd" } },
	{ "tar.lz4", { EXPORT_TAR, EXPORT_LZ4 }, { "lz4" } },
	{ "cpio", .type = { EXPORT_CPIO, EXPORT_PLAIN } },
	{ "cpio.gz", { EXPORT_CPIO, EXPORT_GZIP }, { "cpgz", "cgz", "cpio.gzip" } },
	{ "cpio.bz2", { EXPORT_CPIO, EXPORT_BZIP2 }, { "cpio.bzip2" } },
	{ "cpio.xz", .type = { EXPORT_CPIO, EXPORT_XZ_CRC32 } },
	{ "cpio.zst", { EXPORT_CPIO, EXPORT_ZSTD }, { "cpio.zstd" } },
	{ "cpio.lz4", .type = { EXPORT_CPIO, EXPORT_LZ4_LEGACY } },
	{ "zip", { EXPORT_ZIP, EXPORT_PLAIN }, { "jar", "war", "ear", "whl" } },
};

/* Suffixes that promise some other format. A tar under such a name would mislead its reader. */
static const char *const unwritable[] = {
	"7z",  "age", "br",   "bz",   "cab", "deb", "gpg", "iso", "lha",
	"lrz", "lz",  "lzh",  "lzma", "lzo", "rar", "rpm", "sz",  "taz",
	"tb2", "tlz", "tlz4", "tz",   "tz2", "tzo", "xar", "z",	  "zipx",
};

#define TYPE_LIST "tar, cpio or zip, the first two also with .gz, .bz2, .xz, .zst or .lz4"

/* Ignores the case of ASCII letters, whatever the locale. `word` is in lower case. */
static bool is_word(struct span text, const char *word)
{
	if (text.len != strlen(word))
		return false;
	for (size_t i = 0; i < text.len; i++) {
		uint8_t byte = text.ptr[i];

		if ((byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte) != word[i])
			return false;
	}
	return true;
}

static bool is_among(struct span text, const char *const *words, size_t count)
{
	for (size_t i = 0; i < count && words[i]; i++)
		if (is_word(text, words[i]))
			return true;
	return false;
}

static const struct named_type *find_type(struct span name)
{
	for (const struct named_type *type = types; type < types + ARRAY_LEN(types); type++)
		if (is_word(name, type->name) ||
		    is_among(name, type->other_names, ARRAY_LEN(type->other_names)))
			return type;
	return NULL;
}

int export_type_parse(const char *text, struct export_type *out, struct keel_error *err)
{
	const struct named_type *found = text ? find_type(span_str(text)) : &types[0];

	if (!found)
		return FAIL(err, KEEL_EINVAL, "\"%s\" is no type of archive: expected " TYPE_LIST,
			    text);
	*out = found->type;
	return KEEL_OK;
}

/* What follows the last `dots` dots of `name`. Empty if it has fewer. */
static struct span suffix_of(const char *name, unsigned dots)
{
	for (size_t at = strlen(name); at--;)
		if (name[at] == '.' && --dots == 0)
			return span_str(name + at + 1);
	return span_of(name, 0);
}

static bool is_unwritable(struct span suffix)
{
	return is_among(suffix, unwritable, ARRAY_LEN(unwritable));
}

/* Whether the suffix names a compression and no format, as "gz" does and "tgz" does not. */
static bool is_bare_codec(struct span suffix)
{
	static const char *const codecs[] = { "gz", "gzip", "bz2",  "bzip2",
					      "xz", "zst",  "zstd", "lz4" };

	return is_among(suffix, codecs, ARRAY_LEN(codecs));
}

static int fail_suffix(struct span suffix, const char *path, struct keel_error *err)
{
	return error_at(err,
			FAIL_REASON(err, KEEL_EINVAL, KEEL_REASON_UNWRITABLE_TYPE,
				    "cannot write a .%.*s file, only " TYPE_LIST, SPAN_ARG(suffix)),
			path);
}

int keel_export_type_of(const char *path, const char **type, struct keel_error *err)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	struct span last = suffix_of(name, 1), both = suffix_of(name, 2);
	struct span inner = span_of(both.ptr, span_find(both, '.'));
	const struct named_type *found = find_type(both);

	if (is_unwritable(last))
		return fail_suffix(last, path, err);
	if (!found && is_bare_codec(last) && !is_word(inner, "tar") &&
	    (find_type(inner) || is_unwritable(inner)))
		return fail_suffix(both, path, err);
	if (!found)
		found = find_type(last);
	*type = found ? found->name : types[0].name;
	return KEEL_OK;
}
