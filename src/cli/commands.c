/* commands.c - the list of commands. Each is defined, with its flags, in a cmd_*.c file. */
#include "cli/cli.h"

extern const struct command command_apply, command_boot, command_cat, command_chmod, command_chown,
	command_convert, command_cp, command_create, command_export, command_info, command_inspect,
	command_ln, command_ls, command_mkdir, command_mount, command_mv, command_patch,
	command_recover, command_resize, command_rm, command_stat, command_sync, command_touch,
	command_umount;

const struct command *const commands[] = {
	&command_sync,	 &command_apply,   &command_patch,   &command_cp,      &command_mv,
	&command_rm,	 &command_mkdir,   &command_ln,	     &command_chmod,   &command_chown,
	&command_touch,	 &command_recover, &command_inspect, &command_ls,      &command_cat,
	&command_stat,	 &command_info,	   &command_export,  &command_convert, &command_create,
	&command_resize, &command_mount,   &command_umount,  &command_boot,    NULL,
};
