/* spare_block.h - the spare file (linux/image/spare_file.h) as the spare device of a volume. */
#ifndef LINUX_SERVER_SPARE_BLOCK_H
#define LINUX_SERVER_SPARE_BLOCK_H

#include "linux/jail/channel.h"
#include "proto/block.h"

struct spare_block {
	struct block_spare spare;
	struct block_device device;
	struct ipc_port *port;
};

/* If the channel's grant has a spare file, attach it to `volume`. */
void spare_block_attach(struct spare_block *self, struct channel *channel,
			struct block_device *volume);

#endif
