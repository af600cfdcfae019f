/* rig_walk.h - uses every operation of a server on an image that may be damaged. */
#ifndef TESTS_SERVERS_RIG_WALK_H
#define TESTS_SERVERS_RIG_WALK_H

#include "unit/servers/rig.h"

struct walk {
	struct rig rig;
	struct listing queue;
	bool retry; /* each call that fails, since the cause will have passed */
	unsigned failures;
	int status; /* of the last failure */
	uint64_t digest; /* of everything that was read */
};

/* Mount the rig, and visit all that can be reached from `node`, or from the root if that is 0. */
void walk_tree(struct walk *walk, fs_node node);

/* Fail each allocation and each read in turn. The same call must then succeed, and agree. */
void walk_with_each_failure(struct span image);

/* Change up to four bytes. */
void walk_spoil(uint64_t *seed, uint8_t *at);

#endif
