/*
 * model.c - applies each call of <keel/tx.h> to the reference model, or returns the error that the
 * engine must give.
 */
#include "unit/tx/model/model.h"

#include <string.h>
#include <sys/stat.h>

#include "base/compiler.h"

/* One name in one directory. The root is at no name, which is -1. */
struct slot {
	uint16_t dir;
	int name;
};

void model_init(struct model *model, struct caller caller, const struct keel_stat *root)
{
	*model = (struct model){ .caller = caller, .count = MODEL_ROOT + 1 };
	model->inodes[MODEL_ROOT] = (struct model_inode){
		.kind = KEEL_DIRECTORY,
		.attrs = { .mode = root->mode, .uid = root->uid, .gid = root->gid },
	};
}

static uint16_t occupant(const struct model *model, struct slot slot)
{
	return slot.name < 0 ? MODEL_ROOT : model->inodes[slot.dir].entries[slot.name];
}

static void occupy(struct model *model, struct slot slot, uint16_t inode)
{
	struct model_inode *dir = &model->inodes[slot.dir];

	dir->entries[slot.name] = inode;
	dir->timed = dir->time_asked;
}

static int check_enterable(const struct model *model, uint16_t inode)
{
	if (inode == NO_INODE)
		return KEEL_ENOENT;
	if (model->inodes[inode].kind == KEEL_SYMLINK)
		return KEEL_ELOOP;
	return model->inodes[inode].kind == KEEL_DIRECTORY ? KEEL_OK : KEEL_ENOTDIR;
}

static int resolve(const struct model *model, const char *path, struct slot *out)
{
	if (path[0] == '/' || strstr(path, "..") || strstr(path, ".keel"))
		return KEEL_EINVAL;
	*out = (struct slot){ .name = -1 };
	for (; *path; path++) {
		if (*path == '/' || *path == '.')
			continue;
		TRY(check_enterable(model, occupant(model, *out)));
		*out = (struct slot){ occupant(model, *out), *path - 'a' };
	}
	return KEEL_OK;
}

int model_find(const struct model *model, const char *path)
{
	struct slot slot;

	TRY(resolve(model, path, &slot));
	return occupant(model, slot) ? occupant(model, slot) : KEEL_ENOENT;
}

static int find_name(const struct model *model, const char *path, struct slot *out)
{
	TRY(resolve(model, path, out));
	return out->name < 0 ? KEEL_EINVAL : KEEL_OK;
}

static int find_taken(const struct model *model, const char *path, struct slot *out)
{
	TRY(find_name(model, path, out));
	return occupant(model, *out) ? KEEL_OK : KEEL_ENOENT;
}

static int find_free(const struct model *model, const char *path, struct slot *out)
{
	TRY(find_name(model, path, out));
	return occupant(model, *out) ? KEEL_EEXIST : KEEL_OK;
}

uint32_t model_count_links(const struct model *model, uint16_t dir, uint16_t inode)
{
	uint16_t queue[MAX_INODES] = { dir };
	uint32_t links = 0;

	for (size_t next = 0, end = 1; next < end; next++) {
		for (size_t name = 0; name < NAMES; name++) {
			uint16_t entry = model->inodes[queue[next]].entries[name];

			links += entry == inode;
			if (model->inodes[entry].kind == KEEL_DIRECTORY)
				queue[end++] = entry;
		}
	}
	return links;
}

static int apply_attrs(const struct caller *caller, struct model_inode *inode,
		       const struct target *wanted)
{
	struct model_attrs *to = &inode->attrs;
	const struct model_attrs from = *to;

	if (wanted->mask & KEEL_ATTR_UID)
		to->uid = wanted->attrs.uid;
	if (wanted->mask & KEEL_ATTR_GID)
		to->gid = wanted->attrs.gid;
	if (to->uid != from.uid || to->gid != from.gid) {
		if (!caller->privileged)
			return KEEL_EPERM;
		if (inode->kind != KEEL_DIRECTORY)
			to->mode &= ~(uint32_t)(to->mode & S_IXGRP ? S_ISUID | S_ISGID : S_ISUID);
	}
	if (wanted->mask & KEEL_ATTR_MODE && inode->kind != KEEL_SYMLINK)
		to->mode = wanted->attrs.mode;
	if (wanted->mask & KEEL_ATTR_MTIME) {
		to->mtime = wanted->attrs.mtime;
		inode->timed = inode->time_asked = true;
	}
	if (wanted->mask & KEEL_ATTR_XATTRS)
		memcpy(to->xattrs, wanted->attrs.xattrs, XATTRS);
	/* Linux keeps user xattrs on files and directories only. */
	if (inode->kind > KEEL_DIRECTORY && memcmp(to->xattrs, from.xattrs, XATTRS) != 0)
		return KEEL_EPERM;
	return KEEL_OK;
}

static struct model_attrs inherit(const struct caller *caller, const struct model_inode *dir,
				  uint32_t kind)
{
	struct model_attrs attrs = { .mode = 0777, .uid = caller->uid, .gid = caller->gid };

	if (kind != KEEL_SYMLINK)
		attrs.mode = (kind == KEEL_DIRECTORY ? 0777 : 0666) & ~caller->umask;
	if (dir->attrs.mode & S_ISGID) {
		attrs.gid = dir->attrs.gid;
		attrs.mode |= kind == KEEL_DIRECTORY ? S_ISGID : 0;
	}
	return attrs;
}

static int create(struct model *model, const struct target *target)
{
	struct model_inode inode = { .kind = target->kind, .size = target->size };
	const struct model_inode *old;
	struct slot slot;

	TRY(find_name(model, target->path, &slot));
	old = &model->inodes[occupant(model, slot)];
	if (old->kind && inode.kind != KEEL_FILE)
		return KEEL_EEXIST;
	if (old->kind && old->kind != KEEL_FILE)
		return old->kind == KEEL_DIRECTORY ? KEEL_EISDIR : KEEL_EFILETYPE;

	inode.attrs = old->kind ? old->attrs
				: inherit(&model->caller, &model->inodes[slot.dir], inode.kind);
	memcpy(inode.data, target->data, DATA_BYTES);
	TRY(apply_attrs(&model->caller, &inode, target));
	ASSERT(model->count < MAX_INODES);
	model->inodes[model->count] = inode;
	occupy(model, slot, model->count++);
	return KEEL_OK;
}

static int add_link(struct model *model, const char *existing, const char *path)
{
	struct slot from, to;

	TRY(find_taken(model, existing, &from));
	if (model->inodes[occupant(model, from)].kind == KEEL_DIRECTORY)
		return KEEL_EISDIR;
	TRY(find_free(model, path, &to));
	occupy(model, to, occupant(model, from));
	return KEEL_OK;
}

static int move(struct model *model, const char *source, const char *path)
{
	struct slot from, to;
	uint16_t inode;

	TRY(find_taken(model, source, &from));
	TRY(find_free(model, path, &to));
	inode = occupant(model, from);
	if (to.dir == inode || model_count_links(model, inode, to.dir))
		return KEEL_EINVAL;
	occupy(model, from, NO_INODE);
	occupy(model, to, inode);
	return KEEL_OK;
}

static int erase(struct model *model, const char *path, bool recursive)
{
	struct slot slot;

	TRY(find_taken(model, path, &slot));
	for (size_t name = 0; !recursive && name < NAMES; name++)
		if (model->inodes[occupant(model, slot)].entries[name])
			return KEEL_ENOTEMPTY;
	occupy(model, slot, NO_INODE);
	return KEEL_OK;
}

static int set_attrs(struct model *model, const struct target *target)
{
	int index = model_find(model, target->path);
	struct model_inode inode;

	TRY(index);
	inode = model->inodes[index];
	TRY(apply_attrs(&model->caller, &inode, target));
	if (index == MODEL_ROOT && !model->caller.privileged &&
	    (inode.attrs.mode & S_IRWXU) != S_IRWXU)
		return KEEL_EPERM;
	model->inodes[index] = inode;
	return KEEL_OK;
}

static int query(const struct model *model, enum verb verb, const char *path)
{
	int index = model_find(model, path);
	uint32_t kind;

	TRY(index);
	kind = model->inodes[index].kind;
	if (verb == VERB_LIST)
		return check_enterable(model, (uint16_t)index);
	if (verb == VERB_READ && kind != KEEL_FILE)
		return kind == KEEL_DIRECTORY ? KEEL_EISDIR : KEEL_EFILETYPE;
	return verb == VERB_READLINK && kind != KEEL_SYMLINK ? KEEL_EFILETYPE : KEEL_OK;
}

int model_apply(struct model *model, const struct op *op)
{
	const char *path = op->targets[0].path;

	switch (op->verb) {
	case VERB_PUT:
	case VERB_CREATE:
	case VERB_STREAM:
		for (size_t i = 0; i < op->count; i++)
			TRY(create(model, &op->targets[i]));
		return KEEL_OK;
	case VERB_LINK:
		return add_link(model, op->source, path);
	case VERB_RENAME:
		return move(model, op->source, path);
	case VERB_REMOVE:
	case VERB_REMOVE_ALL:
		return erase(model, path, op->verb == VERB_REMOVE_ALL);
	case VERB_SET_ATTRS:
		return set_attrs(model, op->targets);
	default:
		return query(model, op->verb, path);
	}
}

void model_commit(struct model *model)
{
	for (size_t i = 0; i < model->count; i++)
		model->inodes[i].time_asked = false;
}
