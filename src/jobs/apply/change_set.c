/*
 * change_set.c - parses a change set with Jansson, and checks each operation against a table of its
 * required and optional fields. docs/change-set.schema.json describes the same format.
 */
#include "jobs/apply/change_set.h"

#include <jansson.h>
#include <nettle/base16.h>
#include <nettle/base64.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/apply/json_errors.h"
#include "linux/sys/runtime.h"

#define MALFORMED(err, ...) FAIL(err, KEEL_EINVAL, __VA_ARGS__)

/* `path` is the field that holds the path. The other two are lists of fields. */
static const struct grammar {
	const char *name, *path, *required, *optional;
} grammars[] = {
	[OP_WRITE] = { "write", "path", "", "content content_base64 from_file mode uid gid" },
	[OP_REPLACE] = { "replace", "path", "find replace", "count" },
	[OP_MKDIR] = { "mkdir", "path", "", "mode uid gid" },
	[OP_RENAME] = { "rename", "from", "to", "" },
	[OP_SYMLINK] = { "symlink", "path", "target", "uid gid" },
	[OP_LINK] = { "link", "path", "target", "" },
	[OP_REMOVE] = { "remove", "path", "", "" },
	[OP_REMOVE_ALL] = { "remove_all", "path", "", "" },
	[OP_CHMOD] = { "chmod", "path", "mode", "" },
	[OP_CHOWN] = { "chown", "path", "", "uid gid" },
};

static bool word_next(const char **list, struct span *word)
{
	*word = span_of(*list, strcspn(*list, " "));
	*list += word->len + strspn(*list + word->len, " ");
	return word->len > 0;
}

static bool is_listed(const char *list, const char *key)
{
	for (struct span word; word_next(&list, &word);)
		if (span_is(word, key))
			return true;
	return false;
}

static int check_known(json_t *object, const char *list, struct keel_error *err)
{
	const char *key;
	json_t *value;

	if (!json_is_object(object))
		return MALFORMED(err, "expected a JSON object, with fields among: %s", list);
	json_object_foreach(object, key, value)
	{
		if (!is_listed(list, key))
			return MALFORMED(err, "unknown field \"%s\"; the fields here are: %s", key,
					 list);
	}
	return KEEL_OK;
}

static struct span string_of(const json_t *value)
{
	return span_of(json_string_value(value), json_string_length(value));
}

/* Each take_ function leaves `out` alone if the field is absent. */
static int take_bytes(struct arena *arena, const json_t *object, const char *key, struct span *out,
		      struct keel_error *err)
{
	const json_t *value = json_object_get(object, key);

	if (!value)
		return KEEL_OK;
	if (!json_is_string(value))
		return MALFORMED(err, "\"%s\" must be a string", key);
	*out = span_of(arena_copy(arena, string_of(value)), json_string_length(value));
	return out->ptr ? KEEL_OK : FAIL_MEMORY(err);
}

static int take_text(struct arena *arena, const json_t *object, const char *key, const char **out,
		     struct keel_error *err)
{
	struct span text = { 0 };

	TRY(take_bytes(arena, object, key, &text, err));
	if (!text.ptr)
		return KEEL_OK;
	if (!text.len || span_find(text, 0) < text.len)
		return MALFORMED(err, "\"%s\" can neither be empty nor hold a NUL", key);
	*out = (const char *)text.ptr;
	return KEEL_OK;
}

static int normalize(struct arena *arena, const char **path, struct keel_error *err)
{
	char text[PATH_MAX];

	TRY(error_at(err, path_normalize(span_str(*path), text, err), *path));
	*path = arena_copy(arena, span_str(text));
	return *path ? KEEL_OK : FAIL_MEMORY(err);
}

/* Normalizing drops a trailing slash, so first record that the operation needs a directory. */
static int normalize_operand(struct arena *arena, struct op *op, const char *key, const char **path,
			     struct keel_error *err)
{
	bool takes_root = op->verb == OP_MKDIR || op->verb == OP_CHMOD || op->verb == OP_CHOWN;
	bool never_directory = op->verb == OP_WRITE || op->verb == OP_REPLACE ||
			       op->verb == OP_SYMLINK || op->verb == OP_LINK;

	op->wants_directory |= path_wants_directory(span_str(*path));
	TRY(normalize(arena, path, err));
	TRY(error_at(err, path_check_outside_git(*path, err), *path));
	if (!**path && !takes_root)
		return MALFORMED(err, "\"%s\" names the root itself", key);
	if (op->wants_directory && never_directory)
		return MALFORMED(err, "\"%s\" ends in a slash, as only a directory's can", key);
	return KEEL_OK;
}

/* As in JSON Schema, 1.0 is a whole number. */
static int take_number(const json_t *object, const char *key, int least, uint64_t *out,
		       struct keel_error *err)
{
	const json_t *value = json_object_get(object, key);
	double number = json_number_value(value);

	if (!value)
		return KEEL_OK;
	if (!json_is_number(value) || number < least || number >= UINT32_MAX ||
	    number > (uint32_t)number)
		return MALFORMED(err, "\"%s\" must be a whole number from %d to %u", key, least,
				 UINT32_MAX - 1);
	*out = (uint64_t)number;
	return KEEL_OK;
}

static int take_attrs(const json_t *object, struct keel_attrs *out, struct keel_error *err)
{
	const json_t *mode = json_object_get(object, "mode");
	size_t digits = json_string_length(mode);
	uint64_t uid = UINT32_MAX, gid = UINT32_MAX;

	if (mode) {
		const char *text = json_string_value(mode);

		if (digits < 3 || strspn(text, "01234567") != digits ||
		    digits > 4U + (text[0] == '0'))
			return MALFORMED(err, "\"mode\" must be a string in octal, like \"644\"");
		out->mode = (uint32_t)strtoul(text, NULL, 8);
	}
	TRY(take_number(object, "uid", 0, &uid, err));
	TRY(take_number(object, "gid", 0, &gid, err));
	out->uid = (uint32_t)uid;
	out->gid = (uint32_t)gid;
	out->mask = (mode ? KEEL_ATTR_MODE : 0U) | (uid < UINT32_MAX ? KEEL_ATTR_UID : 0U) |
		    (gid < UINT32_MAX ? KEEL_ATTR_GID : 0U);
	return KEEL_OK;
}

static int take_content(struct arena *arena, const json_t *object, struct op *op,
			struct keel_error *err)
{
	const json_t *encoded = json_object_get(object, "content_base64");
	size_t len = json_string_length(encoded);
	struct base64_decode_ctx decoder;
	uint8_t *bytes;

	TRY(take_bytes(arena, object, "content", &op->content, err));
	TRY(take_text(arena, object, "from_file", &op->from_file, err));
	if ((op->content.ptr != NULL) + (op->from_file != NULL) + (encoded != NULL) != 1)
		return MALFORMED(err, "give exactly one of \"content\", \"content_base64\" and "
				      "\"from_file\"");
	if (!encoded)
		return KEEL_OK;
	bytes = arena_alloc(arena, BASE64_DECODE_LENGTH(len) + 1);
	if (!bytes)
		return FAIL_MEMORY(err);
	op->content.ptr = bytes;
	base64_decode_init(&decoder);
	if (!json_is_string(encoded) ||
	    !base64_decode_update(&decoder, &op->content.len, bytes, len,
				  json_string_value(encoded)) ||
	    !base64_decode_final(&decoder))
		return MALFORMED(err, "\"content_base64\" must be a string in padded base64");
	return KEEL_OK;
}

static int take_verb(const json_t *object, struct op *op, struct keel_error *err)
{
	struct span name = string_of(json_object_get(object, "op"));

	for (size_t i = 0; i < ARRAY_LEN(grammars); i++) {
		if (span_is(name, grammars[i].name)) {
			op->verb = (enum verb)i;
			op->name = grammars[i].name;
			return KEEL_OK;
		}
	}
	if (name.len)
		error_set(err, KEEL_EINVAL, "unknown operation \"%.*s\"", SPAN_ARG(name));
	else
		error_set(err, KEEL_EINVAL, "expected an object whose \"op\" names an operation");
	for (size_t i = 0; i < ARRAY_LEN(grammars); i++)
		error_append(err, "%s %s", i ? "," : "; there are", grammars[i].name);
	return KEEL_EINVAL;
}

static int check_fields(json_t *object, const struct grammar *grammar, struct keel_error *err)
{
	const char *required = grammar->required;
	char known[128];

	snprintf(known, sizeof(known), "op %s%s%s%s%s", grammar->path, *required ? " " : "",
		 required, *grammar->optional ? " " : "", grammar->optional);
	TRY(check_known(object, known, err));
	for (struct span word; word_next(&required, &word);)
		if (!json_object_getn(object, (const char *)word.ptr, word.len))
			return MALFORMED(err, "\"%.*s\" is missing", SPAN_ARG(word));
	return KEEL_OK;
}

static int take_operands(struct arena *arena, const json_t *object, struct op *op,
			 struct keel_error *err)
{
	const char *other = op->verb == OP_RENAME ? "to" : "target";

	switch (op->verb) {
	case OP_WRITE:
		return take_content(arena, object, op, err);
	case OP_REPLACE:
		op->count = 1;
		TRY(take_number(object, "count", 1, &op->count, err));
		TRY(take_bytes(arena, object, "replace", &op->content, err));
		TRY(take_bytes(arena, object, "find", &op->find, err));
		return op->find.len ? KEEL_OK : MALFORMED(err, "\"find\" cannot be empty");
	case OP_RENAME:
	case OP_LINK:
		TRY(take_text(arena, object, other, &op->other, err));
		return normalize_operand(arena, op, other, &op->other, err);
	case OP_SYMLINK:
		return take_text(arena, object, other, &op->other, err);
	case OP_CHOWN:
		return op->attrs.mask ? KEEL_OK : MALFORMED(err, "give \"uid\", \"gid\" or both");
	default:
		return KEEL_OK;
	}
}

static int decode_op(struct arena *arena, json_t *object, struct op *op, struct keel_error *err)
{
	const struct grammar *grammar;

	TRY(take_verb(object, op, err));
	grammar = &grammars[op->verb];
	TRY(take_text(arena, object, grammar->path, &op->path, err));
	TRY(check_fields(object, grammar, err));
	if (!op->path)
		return MALFORMED(err, "\"%s\" is missing", grammar->path);
	TRY(normalize_operand(arena, op, grammar->path, &op->path, err));
	TRY(take_attrs(object, &op->attrs, err));
	return take_operands(arena, object, op, err);
}

static int decode_expectation(json_t *object, struct expectation *out, struct keel_error *err)
{
	const json_t *exists = json_object_get(object, "exists");
	const json_t *digest = json_object_get(object, "sha256");
	struct base16_decode_ctx decoder;
	size_t len;

	TRY(check_known(object, "exists sha256", err));
	if (!exists && !digest)
		return MALFORMED(err, "give \"exists\" or \"sha256\"");
	if (exists && !json_is_boolean(exists))
		return MALFORMED(err, "\"exists\" must be true or false");
	out->exists = !json_is_false(exists);
	out->has_digest = digest != NULL;
	if (!digest)
		return KEEL_OK;
	if (!out->exists)
		return MALFORMED(err, "what does not exist has no \"sha256\"");
	if (out->wants_directory)
		return MALFORMED(err,
				 "the path ends in a slash, and a directory has no \"sha256\"");
	base16_decode_init(&decoder);
	if (json_string_length(digest) != 2 * sizeof(out->digest) ||
	    !base16_decode_update(&decoder, &len, out->digest, 2 * sizeof(out->digest),
				  json_string_value(digest)) ||
	    len != sizeof(out->digest))
		return MALFORMED(err, "\"sha256\" must be 64 hexadecimal digits");
	return KEEL_OK;
}

static int decode_expectations(struct change_set *set, json_t *all, struct keel_error *err)
{
	const char *key;
	json_t *value;

	if (all && !json_is_object(all))
		return MALFORMED(err, "\"expect\" must be an object whose keys are paths");
	json_object_foreach(all, key, value)
	{
		struct expectation expectation = { key, .wants_directory = path_wants_directory(
								span_str(key)) };
		int rc = normalize(&set->arena, &expectation.path, err);

		if (rc == KEEL_OK)
			rc = decode_expectation(value, &expectation, err);
		if (rc < 0) {
			error_prefix(err, "expect");
			return error_at(err, rc, key);
		}
		if (!VEC_PUSH(HOST_HEAP, &set->expectations, expectation))
			return FAIL_MEMORY(err);
	}
	return KEEL_OK;
}

int op_error_path(const struct op *op, size_t index, int rc, struct keel_apply_result *result,
		  struct keel_error *err)
{
	if (rc >= 0)
		return rc;
	result->failed_op = (int64_t)index;
	if (op->name)
		error_prefix(err, "ops[%zu] (%s)", index, op->name);
	else
		error_prefix(err, "ops[%zu]", index);
	return op->path ? error_at(err, rc, op->path) : rc;
}

int change_set_decode(struct change_set *set, struct span text, struct keel_apply_result *result,
		      struct keel_error *err)
{
	json_error_t syntax;
	json_auto_t *top = json_loadb(text.len ? (const char *)text.ptr : "", text.len,
				      JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &syntax);
	const json_t *ops = json_object_get(top, "ops");

	if (!top)
		return explain_json_error(text, &syntax, result, err);
	TRY(check_known(top, "ops expect $schema", err));
	if (!json_is_array(ops))
		return MALFORMED(err, "a change set needs \"ops\", an array of operations");
	TRY(decode_expectations(set, json_object_get(top, "expect"), err));
	result->ops = json_array_size(ops);
	for (size_t i = 0; i < result->ops; i++) {
		struct op op = { 0 };
		int rc = decode_op(&set->arena, json_array_get(ops, i), &op, err);

		TRY(op_error_path(&op, i, rc, result, err));
		if (!VEC_PUSH(HOST_HEAP, &set->ops, op))
			return FAIL_MEMORY(err);
	}
	return KEEL_OK;
}

void change_set_free(struct change_set *set)
{
	VEC_FREE(HOST_HEAP, &set->expectations);
	VEC_FREE(HOST_HEAP, &set->ops);
	arena_free(&set->arena);
}
