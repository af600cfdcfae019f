/*
 * handlers.h - each function here stores one file's request handlers in libfuse's table of
 * operations. session.c calls them all.
 */
#ifndef MOUNT_HANDLERS_H
#define MOUNT_HANDLERS_H

#include "mount/reply.h"

void handle_lookups(struct fuse_lowlevel_ops *ops);
void handle_listings(struct fuse_lowlevel_ops *ops);
void handle_data(struct fuse_lowlevel_ops *ops);
void handle_fallocate(struct fuse_lowlevel_ops *ops);
void handle_names(struct fuse_lowlevel_ops *ops);
void handle_attrs(struct fuse_lowlevel_ops *ops);
void handle_xattrs(struct fuse_lowlevel_ops *ops);

#endif
