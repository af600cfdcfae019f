/*
 * pax_acl.c - parses an ACL's entries, completes and sorts them, and encodes them as Linux does.
 *
 * libarchive's parser would turn every id above INT_MAX into INT_MAX, and takes quadratic time.
 */
#include "archive/tar/pax_acl.h"

#include "archive/tar/pax.h"
#include "base/bytes.h"
#include "base/sort.h"
#include "base/vec.h"
#include "linux/sys/runtime.h"

enum { VERSION = 2, NAMED_TAGS = ACL_TAG_USER | ACL_TAG_GROUP, ALL_TAGS = 0x3f };

#define NO_ID UINT32_MAX

struct entry {
	uint16_t tag, permissions;
	uint32_t id;
};

struct entries {
	VEC(struct entry) list;
	unsigned tags; /* those that occur */
};

static void entries_free(struct entries *entries)
{
	VEC_FREE(HOST_HEAP, &entries->list);
}

static int fail_malformed(struct keel_error *err)
{
	return FAIL(err, KEEL_ECORRUPT, "its ACL is malformed");
}

static int add_entry(struct entries *entries, struct entry entry, struct keel_error *err)
{
	if (!(entry.tag & NAMED_TAGS))
		entry.id = NO_ID;
	else if (entry.id == NO_ID)
		return fail_malformed(err);
	if (!is_power_of_two(entry.tag) || entry.tag & ~ALL_TAGS || entry.permissions > 7)
		return fail_malformed(err);
	entries->tags |= entry.tag;
	return VEC_PUSH(HOST_HEAP, &entries->list, entry) ? KEEL_OK : FAIL_MEMORY(err);
}

static int add_if_missing(struct entries *entries, uint16_t tag, uint32_t permissions,
			  struct keel_error *err)
{
	if (entries->tags & tag)
		return KEEL_OK;
	return add_entry(entries, (struct entry){ tag, permissions & 7, NO_ID }, err);
}

static int by_grantee(const void *a, const void *b)
{
	const struct entry *x = a, *y = b;

	return x->tag != y->tag ? COMPARE(x->tag, y->tag) : COMPARE(x->id, y->id);
}

static int encode(struct entries *entries, uint32_t mode, struct buf *out, struct keel_error *err)
{
	if (!entries->tags)
		return KEEL_OK;
	TRY(add_if_missing(entries, ACL_TAG_OWNER, mode >> 6, err));
	TRY(add_if_missing(entries, ACL_TAG_OWNING_GROUP, mode >> 3, err));
	TRY(add_if_missing(entries, ACL_TAG_OTHER, mode, err));
	if (entries->tags & NAMED_TAGS)
		TRY(add_if_missing(entries, ACL_TAG_MASK, mode >> 3, err));
	sort(entries->list.at, entries->list.count, sizeof(struct entry), by_grantee);

	buf_u32(out, VERSION);
	for (size_t i = 0; i < entries->list.count; i++) {
		const struct entry *entry = &entries->list.at[i];

		if (i && by_grantee(entry - 1, entry) == 0)
			return FAIL(err, KEEL_ECORRUPT, "its ACL has two entries for one grantee");
		buf_u16(out, entry->tag);
		buf_u16(out, entry->permissions);
		buf_u32(out, entry->id);
	}
	return out->failed ? FAIL_MEMORY(err) : KEEL_OK;
}

int acl_from_pax_binary(struct span value, const struct member *member, struct buf *out,
			struct keel_error *err)
{
	CLEANUP(entries_free) struct entries entries = { 0 };
	struct cursor in = { .rest = value };

	if (value.len && cursor_u32(&in) != VERSION)
		return fail_malformed(err);
	while (in.rest.len) {
		struct entry entry;

		entry.tag = cursor_u16(&in);
		entry.permissions = cursor_u16(&in);
		entry.id = cursor_u32(&in);
		TRY(in.overrun ? fail_malformed(err) : add_entry(&entries, entry, err));
	}
	return encode(&entries, member->mode, out, err);
}

static bool is_blank(uint8_t byte)
{
	return byte == ' ' || byte == '\t';
}

/* Take all up to the next `separator`, and return it without blanks at either end. */
static struct span take_field(struct span *text, uint8_t separator)
{
	struct cursor in = { .rest = *text };
	struct span field = cursor_span(&in, span_find(*text, separator));

	cursor_u8(&in);
	*text = in.rest;
	while (field.len && is_blank(field.ptr[0]))
		field = span_of(field.ptr + 1, field.len - 1);
	while (field.len && is_blank(field.ptr[field.len - 1]))
		field.len--;
	return field;
}

/* 0 for an unknown word. Each may be cut to its first letter. */
static uint16_t parse_tag(struct span word, bool is_named)
{
	if (span_is(word, "user") || span_is(word, "u"))
		return is_named ? ACL_TAG_USER : ACL_TAG_OWNER;
	if (span_is(word, "group") || span_is(word, "g"))
		return is_named ? ACL_TAG_GROUP : ACL_TAG_OWNING_GROUP;
	if (span_is(word, "mask") || span_is(word, "m"))
		return is_named ? 0 : ACL_TAG_MASK;
	if (span_is(word, "other") || span_is(word, "o"))
		return is_named ? 0 : ACL_TAG_OTHER;
	return 0;
}

static bool parse_permissions(struct span letters, uint16_t *out)
{
	*out = 0;
	for (size_t i = 0; i < letters.len; i++) {
		const size_t bit = span_find(span_str("xwr-"), letters.ptr[i]);

		if (bit > 3)
			return false;
		*out |= 1U << bit & 7;
	}
	return letters.len > 0;
}

/* KEEL_ENOENT if neither the archive nor this machine knows the name. */
static int find_id(struct span name, const struct member *member, struct owner_names names,
		   struct entry *entry, struct keel_error *err)
{
	const bool is_user = entry->tag == ACL_TAG_USER;

	if (parse_id(name, &entry->id))
		return KEEL_OK;
	if (span_equal(name, is_user ? names.user : names.group))
		entry->id = is_user ? member->uid : member->gid;
	else if (span_is(name, "root"))
		entry->id = 0;
	else if (names.others)
		return names.others->find(names.others, is_user, name, &entry->id, err);
	else
		return FAIL_PLAIN(err, KEEL_ENOENT);
	return KEEL_OK;
}

static int parse_entry(struct span text, const struct member *member, struct owner_names names,
		       struct entry *out, struct keel_error *err)
{
	struct span word = take_field(&text, ':'), name, permissions, number;

	if (span_is(word, "default") || span_is(word, "d"))
		word = take_field(&text, ':');
	name = take_field(&text, ':');
	permissions = take_field(&text, ':');
	number = take_field(&text, ':');
	if (!permissions.len) { /* Solaris writes "other:r--" */
		permissions = name;
		name.len = 0;
	}

	*out = (struct entry){ .tag = parse_tag(word, name.len > 0) };
	if (!out->tag || text.len || !parse_permissions(permissions, &out->permissions))
		return fail_malformed(err);
	if (!name.len)
		return KEEL_OK;
	if (number.len)
		return parse_id(number, &out->id) ? KEEL_OK : fail_malformed(err);
	return find_id(name, member, names, out, err);
}

static int add_text_entry(struct entries *entries, struct span text, struct member *member,
			  struct owner_names names, struct keel_error *err)
{
	struct entry entry = { 0 };
	const int rc = parse_entry(text, member, names, &entry, err);

	if (rc != KEEL_ENOENT)
		return rc < 0 ? rc : add_entry(entries, entry, err);
	entries->tags |= entry.tag; /* so the ACL keeps its mask */
	member->has_unread_xattrs = true;
	return KEEL_OK;
}

int acl_from_pax_text(struct span text, struct member *member, struct owner_names names,
		      struct buf *out, struct keel_error *err)
{
	CLEANUP(entries_free) struct entries entries = { 0 };

	for (text = before_nul(text); text.len;) {
		for (struct span line = take_field(&text, '\n'); line.len;) {
			struct span commented = take_field(&line, ',');
			struct span item = take_field(&commented, '#');

			if (item.len)
				TRY(add_text_entry(&entries, item, member, names, err));
		}
	}
	return encode(&entries, member->mode, out, err);
}
