/* generate.c - seeded random calls, steered by the model towards paths that exist. */
#include <stdio.h>
#include <string.h>

#include "base/compiler.h"
#include "unit/tx/model/model.h"

#define PICK(dice, array) ((array)[roll(dice, ARRAY_LEN(array))])

enum { MAX_DEPTH = 12 };

uint32_t roll(uint64_t *dice, uint32_t sides)
{
	*dice = *dice * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)((*dice >> 32) * sides >> 32);
}

static void append(char path[PATH_BYTES], const char *name)
{
	size_t len = strlen(path);

	snprintf(path + len, PATH_BYTES - len, "%s%s", len ? "/" : "", name);
}

/* Mostly a name that is taken, or one that is free, as wanted. */
static char pick_name(const struct model_inode *dir, bool taken, uint64_t *dice)
{
	uint32_t name = roll(dice, NAMES);

	for (int tries = 0; tries < 4 && !dir->entries[name] == taken; tries++)
		name = roll(dice, NAMES);
	return (char)('a' + name);
}

static void pick_path(char path[PATH_BYTES], const struct model *model, bool taken, uint64_t *dice)
{
	static const char *const oddities[] = { ".", "", "..", ".keel", "a", "b/c" };
	const struct model_inode *dir = &model->inodes[MODEL_ROOT];

	path[0] = 0;
	if (!roll(dice, 40))
		return;
	for (int depth = 0; depth < MAX_DEPTH && roll(dice, 5); depth++) {
		const char name[] = { pick_name(dir, true, dice), 0 };
		const struct model_inode *next = &model->inodes[dir->entries[name[0] - 'a']];

		if (next->kind != KEEL_DIRECTORY)
			break;
		append(path, name);
		dir = next;
	}
	append(path, (const char[]){ pick_name(dir, taken, dice), 0 });
	if (!roll(dice, 16))
		append(path, PICK(dice, oddities));
	if (!roll(dice, 200))
		path[0] = '/';
}

/* Every mode lets the owner read and search, or the checks could not see the result. */
static void pick_traits(struct target *target, const struct caller *caller, uint64_t *dice)
{
	static const uint32_t modes[] = { 0755, 0700, 0555, 0500, 02775, 02555, 04744, 01777 };
	static const uint32_t fields[] = { KEEL_ATTR_MODE, KEEL_ATTR_UID, KEEL_ATTR_GID,
					   KEEL_ATTR_MTIME, KEEL_ATTR_XATTRS };
	uint32_t odds = caller->privileged ? 2 : 8;
	struct traits *traits = &target->traits;

	for (uint32_t left = roll(dice, 3); left; left--)
		target->mask |= PICK(dice, fields);
	traits->mode = PICK(dice, modes);
	traits->uid = caller->uid + !roll(dice, odds);
	traits->gid = roll(dice, odds) ? caller->gid : 54321;
	traits->mtime.sec = 1000000 + roll(dice, 3);
	traits->mtime.nsec = roll(dice, 2);
	for (size_t i = 0; i < XATTRS; i++)
		traits->xattrs[i] = (char)(roll(dice, 2) ? '0' + roll(dice, 2) : 0);
}

/* A streamed file has zeros at both ends, which nobody writes. */
static void pick_contents(struct target *target, enum verb verb, uint64_t *dice)
{
	static const uint32_t kinds[] = { KEEL_FILE,	  KEEL_FILE,	  KEEL_FILE,
					  KEEL_DIRECTORY, KEEL_DIRECTORY, KEEL_DIRECTORY,
					  KEEL_DIRECTORY, KEEL_SYMLINK,	  KEEL_FIFO };
	size_t margin = verb == VERB_STREAM ? roll(dice, 4) : 0;

	target->kind = verb == VERB_STREAM ? KEEL_FILE : PICK(dice, kinds);
	if (target->kind == KEEL_FILE)
		target->size = roll(dice, DATA_BYTES + 1);
	if (target->kind == KEEL_SYMLINK)
		target->size = 1;
	for (size_t i = margin; i + margin < target->size; i++)
		target->data[i] = (char)('a' + roll(dice, NAMES));
}

void op_generate(struct op *op, const struct model *model, uint64_t *dice)
{
	static const enum verb favourites[] = { VERB_PUT, VERB_CREATE, VERB_RENAME, VERB_RENAME,
						VERB_LINK };
	enum verb verb = roll(dice, 2) ? PICK(dice, favourites) : roll(dice, VERBS);

	*op = (struct op){ verb, .count = verb == VERB_PUT ? 1 + roll(dice, MAX_PUTS) : 1 };
	if (verb == VERB_LINK || verb == VERB_RENAME)
		pick_path(op->source, model, true, dice);
	for (size_t i = 0; i < op->count; i++) {
		struct target *target = &op->targets[i];
		bool taken = verb > VERB_RENAME || (verb < VERB_LINK && !roll(dice, 4));

		pick_path(target->path, model, taken, dice);
		pick_traits(target, &model->caller, dice);
		pick_contents(target, verb, dice);
		/* Within a batch: the same path again, or one inside it. */
		if (i && roll(dice, 2)) {
			memcpy(target->path, target[-1].path, PATH_BYTES);
			append(target->path, target[-1].kind == KEEL_DIRECTORY ? "a" : ".");
		}
	}
}
