/* ext.c - the ext server, as a flat program. */
#include "servers/ext/ext.h"
#include "servers/server.h"

int program_main(size_t count, char **words, struct keel_error *err)
{
	return server_run_on_disk(ext_mount, err);
}
