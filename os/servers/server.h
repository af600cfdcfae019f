/*
 * server.h - serves a filesystem from a ring-3 program. Requests arrive on the endpoint capability
 * "port", and their data in the shared region "window".
 */
#ifndef SERVERS_SERVER_H
#define SERVERS_SERVER_H

#include "runtime/program.h"
#include "servers/filesystem.h"

/* Until the client unmounts. `before_each`, unless NULL, is called ahead of every message. */
MUST_CHECK int server_run(struct filesystem *fs, void (*before_each)(void), struct keel_error *err);

#endif
