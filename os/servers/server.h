/* server.h - a program that serves a filesystem, on its capabilities "port" and "window". */
#ifndef SERVERS_SERVER_H
#define SERVERS_SERVER_H

#include "runtime/program.h"
#include "servers/filesystem.h"

/* Until the client unmounts. `before_each`, unless NULL, is called ahead of every message. */
MUST_CHECK int server_run(struct filesystem *fs, void (*before_each)(void), struct keel_error *err);

/* Mount what is on the program's disk, and serve that. */
MUST_CHECK int server_run_on_disk(filesystem_mount_fn *mount, struct keel_error *err);

#endif
