/* account_file.c - splits "NAME:PASSWORD:ID[:GID]:..." lines, in one pass and with no copy. */
#include "jobs/common/account_file.h"

#include "jobs/common/input.h"

int account_parse_id(struct span digits, uint32_t *out)
{
	uint64_t id = 0;

	if (!digits.len)
		return KEEL_EINVAL;
	for (size_t i = 0; i < digits.len; i++) {
		if (digits.ptr[i] < '0' || digits.ptr[i] > '9')
			return KEEL_EINVAL;
		id = MIN(id * 10 + (digits.ptr[i] - '0'), UINT32_MAX);
	}
	*out = (uint32_t)id;
	return id > ACCOUNT_MAX_ID ? KEEL_ELIMIT : KEEL_OK;
}

/* Take off all up to the next `separator`, and that too. */
static struct span take_field(struct span *text, uint8_t separator)
{
	struct span field = span_of(text->ptr, span_find(*text, separator));

	*text = span_after(*text, field.len + 1);
	return field;
}

static bool is_blank(uint8_t byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r';
}

static struct span trim(struct span text)
{
	while (text.len && is_blank(text.ptr[text.len - 1]))
		text.len--;
	while (text.len && is_blank(text.ptr[0]))
		text = span_after(text, 1);
	return text;
}

static int take_id(struct span *line, uint32_t *out)
{
	struct span field = trim(take_field(line, ':'));

	if (span_starts_with(field, "-") &&
	    account_parse_id(span_after(field, 1), out) != KEEL_EINVAL)
		return KEEL_ELIMIT;
	return account_parse_id(field, out);
}

/* `rest` is what follows the name. Fails as account_parse_id() does. */
static int parse_ids(struct span rest, bool is_user, struct account *out)
{
	take_field(&rest, ':'); /* the password */
	TRY(take_id(&rest, &out->id));
	return is_user ? take_id(&rest, &out->login_gid) : KEEL_OK;
}

static bool has_name(struct span *line, struct span name)
{
	return line->len && line->ptr[0] != '#' && line->ptr[0] != '+' && line->ptr[0] != '-' &&
	       span_equal(take_field(line, ':'), name);
}

int account_file_find(struct span text, bool is_user, struct span name, struct account *out,
		      struct keel_error *err)
{
	size_t malformed = 0;

	if (input_check_text(&text, ACCOUNT_FILE_MAX_BYTES, err) < 0)
		return error_recast(err, KEEL_ECORRUPT);
	for (size_t number = 1; text.len; number++) {
		struct span line = trim(take_field(&text, '\n'));
		int rc = has_name(&line, name) ? parse_ids(line, is_user, out) : KEEL_ENOENT;

		if (rc == KEEL_OK)
			return KEEL_OK;
		/* C libraries disagree about such a line, so a later one may not be what counts. */
		if (rc == KEEL_ELIMIT)
			return FAIL(err, KEEL_ECORRUPT,
				    "line %zu gives '%.*s' an ID that is not from 0 to %u", number,
				    SPAN_ARG(name), ACCOUNT_MAX_ID);
		if (rc == KEEL_EINVAL && !malformed)
			malformed = number;
	}
	if (malformed)
		return FAIL(err, KEEL_ECORRUPT, "line %zu, for '%.*s', does not start as %s",
			    malformed, SPAN_ARG(name),
			    is_user ? "NAME:PASSWORD:UID:GID" : "NAME:PASSWORD:GID");
	return FAIL(err, KEEL_ENOENT, "has no %s '%.*s'", account_kind(is_user), SPAN_ARG(name));
}
