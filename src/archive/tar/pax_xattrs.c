/*
 * pax_xattrs.c - gathers a member's xattrs from its pax records.
 *
 *	SCHILY.xattr.NAME      the value as it is
 *	LIBARCHIVE.xattr.NAME  the value in base64; bsdtar writes both forms
 *	RHT.security.selinux   the label, without its NUL
 *	SCHILY.acl.access      an ACL as text, and SCHILY.acl.default likewise
 *
 * Of several records for one xattr the last wins, except that an ACL as text, which may lack the
 * numbers of its users, yields to one in binary.
 */
#include "archive/tar/pax_xattrs.h"

#include <nettle/base64.h>

#include "archive/tar/pax.h"
#include "base/arena.h"
#include "base/sort.h"
#include "base/vec.h"
#include "base/xattrs.h"
#include "linux/sys/runtime.h"

enum encoding { RAW, BASE64, WITHOUT_NUL, ACL_TEXT };

static const struct form {
	const char *key;
	const char *name; /* NULL if `key` is a prefix, which the name follows */
	enum encoding encoding;
} forms[] = {
	{ "SCHILY.xattr.", NULL, RAW },
	{ "LIBARCHIVE.xattr.", NULL, BASE64 },
	{ "RHT.security.selinux", XATTR_LABEL, WITHOUT_NUL },
	{ "SCHILY.acl.access", XATTR_ACL_ACCESS, ACL_TEXT },
	{ "SCHILY.acl.default", XATTR_ACL_DEFAULT, ACL_TEXT },
};

struct candidate {
	struct span name, value;
	enum encoding encoding;
	size_t rank; /* the highest for a name wins */
};

struct gathering {
	struct arena arena;
	VEC(struct candidate) candidates;
	struct buf acl;
};

static void gathering_free(struct gathering *self)
{
	arena_free(&self->arena);
	VEC_FREE(HOST_HEAP, &self->candidates);
	buf_free(&self->acl);
}

/* Its form, or NULL. The form's key is taken off `key`. */
static const struct form *take_form(struct span *key)
{
	for (const struct form *form = forms; form < forms + ARRAY_LEN(forms); form++)
		if ((!form->name || span_is(*key, form->key)) && take_prefix(key, form->key))
			return form;
	return NULL;
}

bool pax_key_is_xattr(struct span key)
{
	return take_form(&key) != NULL;
}

static unsigned hex_value(uint8_t digit)
{
	return (unsigned)span_find(span_str("0123456789ABCDEF"), digit);
}

/*
 * The byte that a "%XX" at the start of `text` stands for, or 0. Go and Python escape nothing, so
 * only the escapes that GNU tar or libarchive would have written count.
 */
static uint8_t escaped_byte(struct span text)
{
	unsigned byte;

	if (text.len < 3 || text.ptr[0] != '%' ||
	    (hex_value(text.ptr[1]) | hex_value(text.ptr[2])) > 15)
		return 0;
	byte = hex_value(text.ptr[1]) << 4 | hex_value(text.ptr[2]);
	return byte <= ' ' || byte > '~' || byte == '%' || byte == '=' ? (uint8_t)byte : 0;
}

/* `ptr` is NULL when out of memory. */
static struct span unescape(struct arena *arena, struct span name)
{
	uint8_t *out = arena_alloc(arena, name.len + 1);
	size_t len = 0;

	for (size_t at = 0; out && at < name.len; len++) {
		const uint8_t byte = escaped_byte(span_of(name.ptr + at, name.len - at));

		out[len] = byte ? byte : name.ptr[at];
		at += byte ? 3 : 1;
	}
	return span_of(out, len);
}

static bool is_linux_name(struct span name)
{
	return span_starts_with(name, "user.") || span_starts_with(name, "security.") ||
	       span_starts_with(name, "trusted.") || span_is(name, XATTR_ACL_ACCESS) ||
	       span_is(name, XATTR_ACL_DEFAULT);
}

static int gather(struct gathering *self, struct span records, struct keel_error *err)
{
	struct pax_record record;

	for (size_t place = 1; pax_next(&records, &record); place++) {
		const struct form *form = take_form(&record.key);
		struct candidate found;

		if (!form || (form->name && !record.value.len))
			continue;
		found = (struct candidate){ form->name ? span_str(form->name)
						       : unescape(&self->arena, record.key),
					    record.value, form->encoding,
					    form->encoding == ACL_TEXT ? 0 : place };
		if (!found.name.ptr ||
		    (is_linux_name(found.name) && !VEC_PUSH(HOST_HEAP, &self->candidates, found)))
			return FAIL_MEMORY(err);
	}
	return KEEL_OK;
}

static int by_name_and_rank(const void *a, const void *b)
{
	const struct candidate *x = a, *y = b;
	const int order = span_compare(x->name, y->name);

	return order ? order : COMPARE(x->rank, y->rank);
}

/* libarchive leaves out base64's padding, so the decoder is not asked whether it is complete. */
static int decode_base64(struct arena *arena, struct candidate *xattr, struct keel_error *err)
{
	uint8_t *out = arena_alloc(arena, BASE64_DECODE_LENGTH(xattr->value.len) + 1);
	struct base64_decode_ctx decoder;
	size_t bytes = 0;

	if (!out)
		return FAIL_MEMORY(err);
	base64_decode_init(&decoder);
	if (!base64_decode_update(&decoder, &bytes, out, xattr->value.len,
				  (const char *)xattr->value.ptr))
		return FAIL(err, KEEL_ECORRUPT, "the value of an xattr is not base64");
	xattr->value = span_of(out, bytes);
	return KEEL_OK;
}

static int decode_value(struct arena *arena, struct candidate *xattr, struct keel_error *err)
{
	if (xattr->encoding == BASE64)
		return decode_base64(arena, xattr, err);
	if (xattr->encoding == WITHOUT_NUL) {
		const struct span text = before_nul(xattr->value);

		xattr->value = span_of(arena_copy(arena, text), text.len + 1);
	}
	return xattr->value.ptr ? KEEL_OK : FAIL_MEMORY(err);
}

static int add_acl(struct gathering *self, const struct candidate *xattr, struct owner_names names,
		   struct buf *set, struct member *member, struct keel_error *err)
{
	const bool is_default = span_is(xattr->name, XATTR_ACL_DEFAULT);
	struct buf *acl = &self->acl;

	if (member->kind == KEEL_SYMLINK || (is_default && member->kind != KEEL_DIRECTORY))
		return KEEL_OK;
	buf_reset(acl);
	if (xattr->encoding == ACL_TEXT)
		TRY(acl_from_pax_text(xattr->value, member, names, acl, err));
	else
		TRY(acl_from_pax_binary(xattr->value, member, acl, err));
	if (!acl->len)
		return KEEL_OK;
	if (!is_default)
		member->mode = (member->mode & ~0777U) | acl_mode(buf_span(acl));
	if (is_default || acl_is_extended(buf_span(acl)))
		TRY(xattrs_add(set, xattr->name, buf_span(acl), err));
	return KEEL_OK;
}

int pax_read_xattrs(struct span records, struct owner_names names, struct buf *set,
		    struct member *member, struct keel_error *err)
{
	CLEANUP(gathering_free)
	struct gathering self = { .arena = arena_on(HOST_HEAP), .acl = buf_on(HOST_HEAP) };

	TRY(gather(&self, records, err));
	sort(self.candidates.at, self.candidates.count, sizeof(struct candidate), by_name_and_rank);
	for (size_t i = 0; i < self.candidates.count; i++) {
		struct candidate *xattr = &self.candidates.at[i];

		if (i + 1 < self.candidates.count && span_equal(xattr->name, xattr[1].name))
			continue;
		TRY(decode_value(&self.arena, xattr, err));
		if (span_starts_with(xattr->name, "system."))
			TRY(add_acl(&self, xattr, names, set, member, err));
		else
			TRY(xattrs_add(set, xattr->name, xattr->value, err));
	}
	member->xattrs = buf_span(set);
	return KEEL_OK;
}
