/* generate.c - generates seeded random calls, using the model to prefer paths that exist. */
#include <stdio.h>
#include <string.h>

#include "base/compiler.h"
#include "unit/tx/model/model.h"

#define PICK(rng, array) ((array)[random_below(rng, ARRAY_LEN(array))])

enum { MAX_DEPTH = 12 };

uint32_t random_below(uint64_t *rng, uint32_t limit)
{
	*rng = *rng * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)((*rng >> 32) * limit >> 32);
}

static void append(char path[PATH_BYTES], const char *name)
{
	size_t len = strlen(path);

	snprintf(path + len, PATH_BYTES - len, "%s%s", len ? "/" : "", name);
}

/* Mostly a name that is taken, or one that is free, as wanted. */
static char pick_name(const struct model_inode *dir, bool taken, uint64_t *rng)
{
	uint32_t name = random_below(rng, NAMES);

	for (int tries = 0; tries < 4 && !dir->entries[name] == taken; tries++)
		name = random_below(rng, NAMES);
	return (char)('a' + name);
}

static void pick_path(char path[PATH_BYTES], const struct model *model, bool taken, uint64_t *rng)
{
	static const char *const oddities[] = { ".", "", "..", ".keel", "a", "b/c" };
	const struct model_inode *dir = &model->inodes[MODEL_ROOT];

	path[0] = 0;
	if (!random_below(rng, 40))
		return;
	for (int depth = 0; depth < MAX_DEPTH && random_below(rng, 5); depth++) {
		const char name[] = { pick_name(dir, true, rng), 0 };
		const struct model_inode *next = &model->inodes[dir->entries[name[0] - 'a']];

		if (next->kind != KEEL_DIRECTORY)
			break;
		append(path, name);
		dir = next;
	}
	append(path, (const char[]){ pick_name(dir, taken, rng), 0 });
	if (!random_below(rng, 16))
		append(path, PICK(rng, oddities));
	if (!random_below(rng, 200))
		path[0] = '/';
}

/* Every mode lets the owner read and search, or the checks could not see the result. */
static void pick_attrs(struct target *target, const struct caller *caller, uint64_t *rng)
{
	static const uint32_t modes[] = { 0755, 0700, 0555, 0500, 02775, 02555, 04744, 01777 };
	static const uint32_t fields[] = { KEEL_ATTR_MODE, KEEL_ATTR_UID, KEEL_ATTR_GID,
					   KEEL_ATTR_MTIME, KEEL_ATTR_XATTRS };
	uint32_t odds = caller->privileged ? 2 : 8;
	struct model_attrs *attrs = &target->attrs;

	for (uint32_t left = random_below(rng, 3); left; left--)
		target->mask |= PICK(rng, fields);
	attrs->mode = PICK(rng, modes);
	attrs->uid = caller->uid + !random_below(rng, odds);
	attrs->gid = random_below(rng, odds) ? caller->gid : 54321;
	attrs->mtime.sec = 1000000 + random_below(rng, 3);
	attrs->mtime.nsec = random_below(rng, 2);
	for (size_t i = 0; i < XATTRS; i++)
		attrs->xattrs[i] = (char)(random_below(rng, 2) ? '0' + random_below(rng, 2) : 0);
}

/* A streamed file has zeros at both ends, which nobody writes. */
static void pick_contents(struct target *target, enum verb verb, uint64_t *rng)
{
	static const uint32_t kinds[] = { KEEL_FILE,	  KEEL_FILE,	  KEEL_FILE,
					  KEEL_DIRECTORY, KEEL_DIRECTORY, KEEL_DIRECTORY,
					  KEEL_DIRECTORY, KEEL_SYMLINK,	  KEEL_FIFO };
	size_t margin = verb == VERB_STREAM ? random_below(rng, 4) : 0;

	target->kind = verb == VERB_STREAM ? KEEL_FILE : PICK(rng, kinds);
	if (target->kind == KEEL_FILE)
		target->size = random_below(rng, DATA_BYTES + 1);
	if (target->kind == KEEL_SYMLINK)
		target->size = 1;
	for (size_t i = margin; i + margin < target->size; i++)
		target->data[i] = (char)('a' + random_below(rng, NAMES));
}

void op_generate(struct op *op, const struct model *model, uint64_t *rng)
{
	static const enum verb favourites[] = { VERB_PUT, VERB_CREATE, VERB_RENAME, VERB_RENAME,
						VERB_LINK };
	enum verb verb = random_below(rng, 2) ? PICK(rng, favourites) : random_below(rng, VERBS);

	*op = (struct op){ verb, .count = verb == VERB_PUT ? 1 + random_below(rng, MAX_PUTS) : 1 };
	if (verb == VERB_LINK || verb == VERB_RENAME)
		pick_path(op->source, model, true, rng);
	for (size_t i = 0; i < op->count; i++) {
		struct target *target = &op->targets[i];
		bool taken = verb > VERB_RENAME || (verb < VERB_LINK && !random_below(rng, 4));

		pick_path(target->path, model, taken, rng);
		pick_attrs(target, &model->caller, rng);
		pick_contents(target, verb, rng);
		/* Within a batch: the same path again, or one inside it. */
		if (i && random_below(rng, 2)) {
			memcpy(target->path, target[-1].path, PATH_BYTES);
			append(target->path, target[-1].kind == KEEL_DIRECTORY ? "a" : ".");
		}
	}
}
