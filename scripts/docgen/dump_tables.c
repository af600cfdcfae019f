/*
 * dump_tables.c - prints the tables of commands and flags as JSON, for generate.py.
 *
 * It is linked with the same objects as the command, so it sees exactly what the parser sees.
 * It is a developer's tool, and is not installed.
 */
#include <stdlib.h>

#include "cli/flags.h"

static void append(json_t *array, json_t *item)
{
	if (json_array_append_new(array, item) == 0)
		return;
	fputs("dump-tables: a row lacks a required text, or has one that is not UTF-8\n", stderr);
	exit(EXIT_FAILURE);
}

static json_t *dump_flag(const struct flag *flag, char letter)
{
	const char letters[] = { letter, flag->other_letter, 0 };

	return json_pack("{s:s, s:s, s:s?, s:b, s:s, s:s?, s:b}", "name", flag->name, "letters",
			 letters, "value", flag->value, "optional", flag->optional, "help",
			 flag->help, "doc", flag->doc, "shared", flag->shared_by != 0);
}

static json_t *dump_command(const struct command *command)
{
	json_t *flags = json_array();

	for (const struct flag *flag = NULL; (flag = flags_next(command, flag));)
		append(flags, dump_flag(flag, flags_letter(command, flag)));
	return json_pack("{s:s, s:s, s:s, s:s?, s:o}", "name", command->name, "operands",
			 command->operands, "summary", command->summary, "description",
			 command->description, "flags", flags);
}

int main(void)
{
	json_t *list = json_array(), *shared = json_array(), *tables;
	int rc;

	for (size_t i = 0; commands[i]; i++)
		append(list, dump_command(commands[i]));
	for (const struct flag *flag = shared_flags; flag->name; flag++)
		append(shared, dump_flag(flag, flag->letter));
	tables = json_pack("{s:o, s:o}", "commands", list, "shared_flags", shared);
	rc = json_dumpf(tables, stdout, JSON_INDENT(1));
	json_decref(tables);
	return rc == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
