/*
 * model.h - a minimal in-memory filesystem, the reference that random operations are checked
 * against. It shares no code with any server.
 */
#ifndef TESTS_SERVERS_EXT_MODEL_H
#define TESTS_SERVERS_EXT_MODEL_H

#include "unit/servers/ext/snapshot.h"

struct chunk {
	uint64_t offset;
	uint8_t bytes[CHUNK_BYTES];
};

struct model_inode {
	fs_node node; /* on the server */
	struct keel_stat stat; /* a directory has one link until it is removed */
	uint64_t target_digest;
	struct buf xattrs;
	VEC(struct chunk *) chunks;
	unsigned opens;
};

struct model_name {
	struct model_inode *dir, *inode; /* the second is NULL if there is no such name */
	char text[KEEL_NAME_MAX + 1];
};

struct model {
	VEC(struct model_inode *) inodes; /* the root, then all that are named or open */
	VEC(struct model_name) names;
	struct keel_time now;
};

void model_init(struct model *model, fs_node root);
void model_free(struct model *model);
void model_snapshot(const struct model *model, struct snapshot *snapshot);

/* Fill in `name->inode`. */
void model_resolve(const struct model *model, struct model_name *name);

/* Each gives the status that the server should, for names that have been resolved. */
int model_may_add(const struct model_name *name);
int model_may_remove(const struct model *model, const struct model_name *name, bool directory);
int model_may_rename(const struct model *model, const struct model_name *from,
		     const struct model_name *to, enum fs_rename how);

/* Each does what has been found possible. */
struct model_inode *model_create(struct model *model, fs_node node,
				 const struct fs_new_node *new_node);
void model_link(struct model *model, const struct model_name *name, struct model_inode *inode);
void model_remove(struct model *model, const struct model_name *name);
void model_rename(struct model *model, const struct model_name *from, const struct model_name *to,
		  enum fs_rename how);
void model_set_attrs(struct model_inode *inode, const struct attrs *attrs);
void model_write(struct model *model, struct model_inode *inode, uint64_t offset, struct span data);
void model_truncate(struct model *model, struct model_inode *inode, uint64_t size_bytes);
void model_fallocate(struct model *model, struct model_inode *inode, enum fs_fallocate how,
		     uint64_t offset, uint64_t end);
void model_close(struct model *model, struct model_inode *inode);

/* `data` is zeros to begin with. */
void model_read(const struct model_inode *inode, uint64_t offset, uint8_t *data, size_t bytes);

#endif
