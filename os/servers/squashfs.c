/* squashfs.c - the SquashFS server, as a flat program. */
#include "servers/squashfs/squashfs.h"
#include "servers/server.h"

int program_main(size_t count, char **words, struct keel_error *err)
{
	return server_run_on_disk(squashfs_mount, err);
}
