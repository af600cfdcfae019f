/* output_name.c - refuses an output file whose name looks like an image's path or a remote one. */
#include "cli/output_name.h"

#include "output/fail.h"

int output_check_name(const struct cli *cli, const char *name, struct keel_error *err)
{
	if (cli->switches & CLI_LITERAL || keel_location_is_host_path(name))
		return KEEL_OK;
	return fail(err, KEEL_EINVAL, name,
		    "this file cannot go into an image or to another machine; "
		    "pass --literal for a host file of this name");
}
