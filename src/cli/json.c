/*
 * json.c - builds and prints the object of --json, with Jansson. JSON strings must be UTF-8 and
 * file names need not be, so such a name also gets a second field in base64.
 */
#include "cli/json.h"

#include <nettle/base64.h>
#include <stdlib.h>
#include <string.h>

#include "base/escape.h"

/*
 * Out of memory, abort: every exit code states the condition of the tree, which is unknown here.
 * Recovery treats this like any other crash.
 */
static void *allocate(size_t bytes)
{
	void *memory = malloc(MAX(bytes, 1));

	if (!memory) {
		fputs("keel: out of memory\n", stderr);
		abort();
	}
	return memory;
}

void json_start(struct cli *cli)
{
	json_set_alloc_funcs(allocate, free);
	cli->result = json_object();
	cli->warnings = json_array();
}

static json_t *string_with_replacements(const uint8_t *bytes, size_t len)
{
	static const uint8_t replacement[] = { 0xef, 0xbf, 0xbd }; /* U+FFFD */
	char *text = allocate(len * sizeof(replacement)), *end = text;
	json_t *string;

	for (size_t at = 0, taken; at < len; at += MAX(taken, 1)) {
		uint32_t character;

		taken = utf8_decode(bytes + at, len - at, &character);
		end = taken ? mempcpy(end, bytes + at, taken)
			    : mempcpy(end, replacement, sizeof(replacement));
	}
	string = json_stringn(text, (size_t)(end - text));
	free(text);
	return string;
}

static json_t *string_in_base64(const uint8_t *bytes, size_t len)
{
	char *text = allocate(BASE64_ENCODE_RAW_LENGTH(len));
	json_t *string;

	base64_encode_raw(text, len, bytes);
	string = json_stringn(text, BASE64_ENCODE_RAW_LENGTH(len));
	free(text);
	return string;
}

static void put_suffixed(json_t *object, const char *key, const char *suffix, json_t *value)
{
	char name[64];

	snprintf(name, sizeof(name), "%s_%s", key, suffix);
	json_object_set_new(object, name, value);
}

void json_put_bytes(json_t *object, const char *key, const void *bytes, size_t len)
{
	json_t *exact = json_stringn(len ? bytes : "", len);

	json_object_set_new(object, key, exact ? exact : string_with_replacements(bytes, len));
	if (!exact)
		put_suffixed(object, key, "base64", string_in_base64(bytes, len));
}

void json_put_text(json_t *object, const char *key, const char *text)
{
	json_put_bytes(object, key, text, strlen(text));
}

/* Jansson's integers are signed. */
void json_put_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key,
			    count <= INT64_MAX ? json_integer((json_int_t)count)
					       : json_real((double)count));
}

void json_put_bool(json_t *object, const char *key, bool value)
{
	json_object_set_new(object, key, json_boolean(value));
}

void json_put_bits(json_t *object, const char *key, const struct bit_name *names, uint32_t bits)
{
	json_t *array = json_put_array(object, key);

	for (; names->bit; names++)
		if (bits & names->bit)
			json_array_append_new(array, json_string(names->name));
}

void json_put_time(json_t *object, const char *key, struct keel_time time)
{
	json_object_set_new(object, key, json_integer(time.sec));
	put_suffixed(object, key, "nsec", json_integer(time.nsec));
}

json_t *json_put_array(json_t *object, const char *key)
{
	json_object_set_new(object, key, json_array());
	return json_object_get(object, key);
}

json_t *json_put_object(json_t *object, const char *key)
{
	json_object_set_new(object, key, json_object());
	return json_object_get(object, key);
}

json_t *json_append_object(json_t *array)
{
	json_array_append_new(array, json_object());
	return json_array_get(array, json_array_size(array) - 1);
}

static void begin_field(struct cli *cli, const char *key, char opening, char closing)
{
	if (cli->switches & CLI_JSON) {
		printf("{\"%s\":%c", key, opening);
		cli->json_closing = closing;
	}
}

void json_begin_list(struct cli *cli, const char *key)
{
	begin_field(cli, key, '[', ']');
}

void json_begin_string(struct cli *cli, const char *key)
{
	begin_field(cli, key, '"', '"');
}

void json_emit(struct cli *cli, json_t *item)
{
	if (cli->list_has_items)
		putchar(',');
	cli->list_has_items = true;
	json_dumpf(item, stdout, JSON_STYLE);
	json_decref(item);
}

void json_finish(struct cli *cli)
{
	if (cli->json_closing)
		printf("%c,", cli->json_closing);
	else
		putchar('{');
	json_object_set(cli->result, "warnings", cli->warnings);
	json_dumpf(cli->result, stdout, JSON_STYLE | JSON_EMBED);
	puts("}");
}
