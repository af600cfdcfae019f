/*
 * json.h - the output of --json, which is one object on standard output.
 *
 * Small fields are collected in cli->result and printed at the end. One list, which may be of any
 * length, is printed first and as it grows. The object is closed whatever the result, so the
 * output is valid JSON even after a failure part-way.
 */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include "cli/print.h"

/* ASCII only, so that no name can send control sequences to a terminal. */
#define JSON_STYLE (JSON_COMPACT | JSON_ENSURE_ASCII)

/* After this, Jansson's functions do not fail for lack of memory: the process aborts. */
void json_start(struct cli *cli);

/* Bytes that are not UTF-8 become U+FFFD, and KEY_base64 is added with the exact value. */
void json_put_bytes(json_t *object, const char *key, const void *bytes, size_t len);
void json_put_text(json_t *object, const char *key, const char *text);
void json_put_count(json_t *object, const char *key, uint64_t count);
void json_put_bool(json_t *object, const char *key, bool value);
/* An array of the names of the bits that are set. */
void json_put_bits(json_t *object, const char *key, const struct bit_name *names, uint32_t bits);
/* KEY in seconds since 1970, and KEY_nsec. */
void json_put_time(json_t *object, const char *key, struct keel_time time);

/* Add an empty array or object, and return it. */
json_t *json_put_array(json_t *object, const char *key);
json_t *json_put_object(json_t *object, const char *key);
json_t *json_append_object(json_t *array);

/* Start the printed list, unless there is no --json. */
void json_begin_list(struct cli *cli, const char *key);

/* Print an item of that list, and release it. */
void json_emit(struct cli *cli, json_t *item);

/*
 * Start a streamed string instead of a list. The caller prints its contents, which must need no
 * JSON escapes.
 */
void json_begin_string(struct cli *cli, const char *key);

/* Print the rest of the object. */
void json_finish(struct cli *cli);

#endif
