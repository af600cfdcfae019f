/* part_spec.c - cuts the value of --part into fields, and sets a volume's by their keys. */
#include "cli/part_spec.h"

#include <stdlib.h>
#include <string.h>

#include "cli/report.h"

#define EXPECTED_PART "TYPE:SIZE or TYPE:SIZE:SRC, such as fat,label=BOOT:256M:boot/"

int part_specs_init(const struct cli *cli, struct part_specs *specs, struct keel_error *err)
{
	size_t bytes = 1;

	for (int i = 0; i < cli->arg_count; i++)
		bytes += strlen(cli->args[i]) + 1;
	specs->volumes = calloc((size_t)cli->arg_count, sizeof(*specs->volumes));
	specs->strings = specs->strings_end = malloc(bytes);
	return specs->volumes && specs->strings ? KEEL_OK : fail_memory(err);
}

void part_specs_free(struct part_specs *specs)
{
	free(specs->volumes);
	free(specs->strings);
}

static const char *parse_size_or(void *target, const char *text, const char *nothing)
{
	*(uint64_t *)target = 0;
	return strcmp(text, nothing) == 0 ? NULL : parse_size(target, text);
}

const char *parse_size_or_auto(void *target, const char *text)
{
	return parse_size_or(target, text, "auto") ? "auto, or a size such as 512M or 2G" : NULL;
}

const char *parse_size_or_zero(void *target, const char *text)
{
	return parse_size_or(target, text, "0");
}

/* Copy `*text` up to a comma, a colon or the end, and leave it there. */
static const char *take_field(struct part_specs *specs, const char **text)
{
	const char *field = specs->strings_end, *at = *text;

	for (; *at && *at != ',' && *at != ':'; at++) {
		at += *at == '\\' && at[1];
		*specs->strings_end++ = *at;
	}
	*specs->strings_end++ = 0;
	*text = at;
	return field;
}

/* What follows "KEY=" in `option`, or NULL. */
static const char *value_of(const char *option, const char *key)
{
	size_t len = strlen(key);

	return strncmp(option, key, len) == 0 && option[len] == '=' ? option + len + 1 : NULL;
}

static const char *set_option(struct keel_new_volume *volume, const char *option)
{
	const struct {
		const char *key, **field;
	} texts[] = {
		{ "label", &volume->label },	     { "uuid", &volume->uuid },
		{ "name", &volume->partition_name }, { "partuuid", &volume->partition_uuid },
		{ "type", &volume->partition_type },
	};

	if (strcmp(option, "boot") == 0) {
		volume->flags |= KEEL_NEW_VOLUME_BOOTABLE;
		return NULL;
	}
	if (value_of(option, "free"))
		return parse_size_or_zero(&volume->free_bytes, value_of(option, "free"));
	for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
		if (value_of(option, texts[i].key)) {
			*texts[i].field = value_of(option, texts[i].key);
			return NULL;
		}
	}
	return "label=, uuid=, free=, boot, type=, name= or partuuid= after a comma";
}

const char *parse_part(void *target, const char *text)
{
	struct part_specs *specs = target;
	struct keel_new_volume *volume = &specs->volumes[specs->count++];
	const char *expected = NULL;

	volume->type = take_field(specs, &text);
	while (*text == ',' && !expected) {
		text++;
		expected = set_option(volume, take_field(specs, &text));
	}
	if (expected)
		return expected;
	if (*text++ != ':' || parse_size_or_auto(&volume->size_bytes, take_field(specs, &text)))
		return EXPECTED_PART;
	if (!*text)
		return NULL;
	volume->source = text + 1;
	return *text == ':' && text[1] ? NULL : EXPECTED_PART;
}
