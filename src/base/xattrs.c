/* xattrs.c - building, checking and searching sets of extended attributes. */
#include "base/xattrs.h"

#include "base/bytes.h"
#include "base/error.h"
#include "base/sort.h"
#include "base/vec.h"

static bool record_is_valid(struct span name, struct span value)
{
	return name.len >= 1 && name.len <= KEEL_NAME_MAX && span_find(name, 0) == name.len &&
	       value.len <= KEEL_XATTR_MAX;
}

bool xattrs_next(struct span *set, struct keel_xattr *out)
{
	struct cursor in = { .rest = *set };
	size_t name_bytes = cursor_u8(&in);
	size_t value_bytes = cursor_u32(&in);
	struct span name = cursor_span(&in, name_bytes);
	uint8_t terminator = cursor_u8(&in);
	struct span value = cursor_span(&in, value_bytes);

	if (in.overrun || terminator || !record_is_valid(name, value))
		return false;
	*out = (struct keel_xattr){ (const char *)name.ptr, value.ptr, value.len };
	*set = in.rest;
	return true;
}

bool xattrs_find(struct span set, const char *name, struct keel_xattr *out)
{
	struct keel_xattr xattr;

	while (xattrs_next(&set, &xattr)) {
		if (str_compare(xattr.name, name) != 0)
			continue;
		if (out)
			*out = xattr;
		return true;
	}
	return false;
}

bool xattrs_hold(struct span set, const struct keel_xattr *xattr)
{
	struct keel_xattr held;

	return xattrs_find(set, xattr->name, &held) &&
	       span_equal(xattr_value(&held), xattr_value(xattr));
}

bool xattrs_are_valid(struct span set)
{
	const char *previous = "";
	struct keel_xattr xattr;

	if (set.len > XATTRS_MAX_BYTES)
		return false;
	while (xattrs_next(&set, &xattr)) {
		if (str_compare(previous, xattr.name) >= 0)
			return false;
		previous = xattr.name;
	}
	return set.len == 0;
}

int xattrs_add(struct buf *set, struct span name, struct span value, struct keel_error *err)
{
	if (!record_is_valid(name, value))
		return FAIL(err, KEEL_EINVAL,
			    "an xattr needs a name of 1 to %d bytes and a value of at most %d",
			    KEEL_NAME_MAX, KEEL_XATTR_MAX);
	buf_u8(set, (uint8_t)name.len);
	buf_u32(set, (uint32_t)value.len);
	buf_put(set, name);
	buf_u8(set, 0);
	buf_put(set, value);
	if (set->failed)
		return FAIL_MEMORY(err);
	if (set->len > XATTRS_MAX_BYTES)
		return FAIL(err, KEEL_ELIMIT, "more than %zu KiB of xattrs on one entry",
			    XATTRS_MAX_BYTES >> 10);
	return KEEL_OK;
}

int xattrs_add_except(struct buf *set, struct span from, const char *name, struct keel_error *err)
{
	struct keel_xattr xattr;

	while (xattrs_next(&from, &xattr))
		if (str_compare(xattr.name, name) != 0)
			TRY(xattrs_add(set, span_str(xattr.name), xattr_value(&xattr), err));
	return KEEL_OK;
}

static int by_name(const void *a, const void *b)
{
	const struct keel_xattr *x = a, *y = b;

	return str_compare(x->name, y->name);
}

int xattrs_sort(struct buf *set, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf unsorted = buf_on(set->heap);
	VEC(struct keel_xattr) records = { 0 };
	struct span rest = buf_span(set);
	struct keel_xattr xattr;
	int rc = KEEL_OK;

	if (xattrs_are_valid(rest))
		return KEEL_OK;
	unsorted = *set;
	*set = buf_on(unsorted.heap);

	while (rc == KEEL_OK && xattrs_next(&rest, &xattr))
		if (!VEC_PUSH(set->heap, &records, xattr))
			rc = FAIL_MEMORY(err);
	sort(records.at, records.count, sizeof(xattr), by_name);
	for (size_t i = 0; rc == KEEL_OK && i < records.count; i++) {
		xattr = records.at[i];
		if (i && by_name(&xattr, &records.at[i - 1]) == 0)
			rc = FAIL(err, KEEL_EINVAL, "the xattr %s appears twice", xattr.name);
		else
			rc = xattrs_add(set, span_str(xattr.name), xattr_value(&xattr), err);
	}
	VEC_FREE(set->heap, &records);
	return rc;
}
