/* help.c - lays out the text of `keel --help` and `keel COMMAND --help`, in 80 columns. */
#include "cli/help.h"

#include <string.h>

#include "cli/flags.h"

enum { HELP_COLUMN = 30, USAGE_WIDTH = 22 };

void help_print_overview(void)
{
	puts("Usage: keel COMMAND [FLAG...] [OPERAND...]\n\n"
	     "Change a tree whole or not at all, and read archives and disk images in a jail.\n\n"
	     "Commands:");
	for (size_t i = 0; commands[i]; i++)
		printf("  %s %-*s %s\n", commands[i]->name,
		       USAGE_WIDTH - (int)strlen(commands[i]->name), commands[i]->operands,
		       commands[i]->summary);
	puts("\nLocations:\n"
	     "  PATH                    on the host; read as a tree, a file is an image's root\n"
	     "  IMAGE:/PATH             inside a disk image, an archive or a container image\n"
	     "  IMAGE@p2:/PATH          inside its second partition\n"
	     "  IMAGE@4096:/PATH        inside the filesystem at that byte\n"
	     "  IMAGE@TAG:/PATH         inside the container image with that tag\n"
	     "  -  -:/PATH              an image or archive on standard input\n\n"
	     "See 'keel COMMAND --help' for a command's flags, and keel(1) for the rest.");
}

void help_print_command(const struct command *command)
{
	printf("Usage: keel %s [FLAG...] %s\n\n%s.\n\nFlags:\n", command->name, command->operands,
	       command->summary);
	for (const struct flag *flag = NULL; (flag = flags_next(command, flag));) {
		char letter = flags_letter(command, flag);
		int width = letter ? printf("  -%c, ", letter) : printf("%6s", "");

		width += printf(flag->optional ? "--%s[=%s]" : "--%s %s", flag->name,
				flag->value ? flag->value : "");
		printf("%*s  %s\n", MAX(HELP_COLUMN - width, 0), "", flag->help);
	}
}
