/* workload.h - random operations, done to a server and to the model, which must agree. */
#ifndef TESTS_SERVERS_EXT_WORKLOAD_H
#define TESTS_SERVERS_EXT_WORKLOAD_H

#include "unit/servers/ext/fixture.h"
#include "unit/servers/ext/model.h"

struct workload {
	uint64_t seed;
	bool coarse_times; /* the inodes have 128 bytes */
	bool atomic; /* keep to what all recover alike from a crash: no data is overwritten */
	bool overwrites; /* but some is, a block at a time, as the block log allows */

	struct rig rig;
	struct model model;
	size_t steps, out_of_space;
};

/* Mount an empty volume. */
void workload_start(struct workload *work, struct block_device *device);
void workload_step(struct workload *work);

/* Leave whatever is open to the server. The model stays until model_free(). */
void workload_unmount(struct workload *work);

#endif
