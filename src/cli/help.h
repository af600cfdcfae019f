/* help.h - prints --help on standard output, from the tables of commands and flags. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "cli/cli.h"

/* `keel --help`: the commands, and the forms of a location. */
void help_print_overview(void);

/* `keel COMMAND --help`: its usage, and every flag that it takes. */
void help_print_command(const struct command *command);

#endif
