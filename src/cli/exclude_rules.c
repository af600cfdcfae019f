/*
 * exclude_rules.c - turns --exclude, --include and the files of --exclude-from and --include-from
 * into one list of rules in rsync's syntax, where an include starts with "+ ".
 */
#include "cli/exclude_rules.h"

#include <stdlib.h>
#include <string.h>

#include "cli/read_input.h"
#include "cli/report.h"

#define FILE_MAX_BYTES ((uint64_t)16 << 20)
#define STDIN_PATH "/dev/stdin"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

struct pattern_flag {
	const char *value;
	bool includes, names_file;
};

static const char *take(struct patterns *patterns, struct pattern_flag flag)
{
	patterns->flags[patterns->flag_count++] = flag;
	if (*flag.value)
		return NULL;
	return flag.names_file ? "a file" : "a pattern";
}

const char *parse_exclude(void *target, const char *text)
{
	return take(target, (struct pattern_flag){ .value = text });
}

const char *parse_include(void *target, const char *text)
{
	return take(target, (struct pattern_flag){ text, .includes = true });
}

const char *parse_exclude_file(void *target, const char *text)
{
	return take(target, (struct pattern_flag){ text, .names_file = true });
}

const char *parse_include_file(void *target, const char *text)
{
	return take(target, (struct pattern_flag){ text, .includes = true, .names_file = true });
}

int patterns_init(const struct cli *cli, struct patterns *patterns, struct keel_error *err)
{
	patterns->flags = calloc((size_t)cli->arg_count, sizeof(*patterns->flags));
	return patterns->flags ? KEEL_OK : fail_memory(err);
}

/* "+ x", "- x" and "!" mean the same under either flag. */
static bool has_own_sign(const char *text, size_t len)
{
	return len == 1 ? *text == '!' : (*text == '+' || *text == '-') && text[1] == ' ';
}

static int add_rule(struct patterns *patterns, const char *text, size_t len, bool includes,
		    struct keel_error *err)
{
	const char *sign = includes && !has_own_sign(text, len) ? "+ " : "";

	if (patterns->count == patterns->room) {
		size_t room = 2 * patterns->room + 16;
		char **rules = reallocarray(patterns->rules, room, sizeof(*rules));

		if (!rules)
			return fail_memory(err);
		patterns->rules = rules;
		patterns->room = room;
	}
	if (asprintf(&patterns->rules[patterns->count], "%s%.*s", sign, (int)len, text) < 0)
		return fail_memory(err);
	patterns->count++;
	return KEEL_OK;
}

static bool is_in_stdin(const char *location, bool literal)
{
	size_t len = literal ? strlen(location) : strcspn(location, ":@");

	return (len == 1 && *location == '-' && !literal) ||
	       (len == strlen(STDIN_PATH) && strncmp(location, STDIN_PATH, len) == 0);
}

static int check_not_source(struct cli *cli, const char *file, struct keel_error *err)
{
	if ((strcmp(file, "-") != 0 && strcmp(file, STDIN_PATH) != 0) ||
	    !is_in_stdin(cli->args[1], cli->switches & CLI_LITERAL))
		return KEEL_OK;
	return fail_usage(cli, err, "standard input cannot hold both the patterns and SRC");
}

static int add_file(struct cli *cli, struct patterns *patterns, const struct pattern_flag *flag,
		    struct keel_error *err)
{
	CLEANUP(input_free) struct input file = { 0 };
	size_t mark_bytes = strlen(BYTE_ORDER_MARK), start = 0;
	int rc;

	TRY(check_not_source(cli, flag->value, err));
	rc = input_read(cli, flag->value, FILE_MAX_BYTES, &file, err);
	if (rc == KEEL_ELIMIT)
		return fail(err, rc, flag->value, "a file of patterns has at most 16 MiB");
	TRY(rc);
	if (memchr(file.data, 0, file.bytes))
		return fail(err, KEEL_EINVAL, flag->value,
			    "has a NUL byte, as UTF-16 does; save it as UTF-8, one pattern a line");
	if (file.bytes >= mark_bytes && memcmp(file.data, BYTE_ORDER_MARK, mark_bytes) == 0)
		start = mark_bytes;

	for (size_t end = start; start < file.bytes; start = ++end) {
		const char *line = file.data + start;

		while (end < file.bytes && file.data[end] != '\n' && file.data[end] != '\r')
			end++;
		if (end > start && *line != '#' && *line != ';')
			TRY(add_rule(patterns, line, end - start, flag->includes, err));
	}
	return KEEL_OK;
}

int patterns_load(struct cli *cli, struct patterns *patterns, struct keel_error *err)
{
	for (size_t i = 0; i < patterns->flag_count; i++) {
		const struct pattern_flag *flag = &patterns->flags[i];

		TRY(flag->names_file ? add_file(cli, patterns, flag, err)
				     : add_rule(patterns, flag->value, strlen(flag->value),
						flag->includes, err));
	}
	return KEEL_OK;
}

void patterns_free(struct patterns *patterns)
{
	for (size_t i = 0; i < patterns->count; i++)
		free(patterns->rules[i]);
	free(patterns->rules);
	free(patterns->flags);
}
