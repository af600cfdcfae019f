/*
 * generate.c - generates a random tree, transaction and filesystem profile from a seed.
 *
 * There are only three names, so that operations often collide. Each operation is tried on a
 * scratch simulator, and kept if it is possible there.
 */
#include <string.h>

#include "base/entry.h"
#include "base/text.h"
#include "crash/trial.h"

#define PICK(gen, array) ((array)[sim_below(&(gen)->random, ARRAY_LEN(array))])

enum { MAX_COMPONENTS = 4, MAX_TRIES = 200, LINE_BYTES = 160 };

struct generator {
	uint64_t random;
	struct sim *sim;
	bool building; /* the old tree */
};

static bool one_in(struct generator *gen, uint32_t n)
{
	return !sim_below(&gen->random, n);
}

/* Returns the kind of what is there, or 0. */
static uint32_t any_path(struct generator *gen, char path[SCRIPT_PATH_BYTES])
{
	struct keel_stat stat;
	size_t len = 0;

	for (size_t depth = 0; depth < MAX_COMPONENTS; depth++) {
		len += text_format(path + len, SCRIPT_PATH_BYTES - len, "%s%c", depth ? "/" : "",
				   'a' + (int)sim_below(&gen->random, 3));
		if (sim_stat(gen->sim, path, &stat) < 0)
			return 0;
		if (stat.kind != KEEL_DIRECTORY || one_in(gen, 3))
			break;
	}
	return stat.kind;
}

static const char *any_mode(struct generator *gen, uint32_t kind)
{
	static const char *const open[] = { " mode=555", " mode=500", " mode=2770", " mode=1777" };
	static const char *const shut[] = { " mode=0", " mode=300", " mode=644" };
	static const char *const files[] = { " mode=600", " mode=444", " mode=6755", " mode=0" };

	if (kind == KEEL_SYMLINK || one_in(gen, 2))
		return "";
	if (kind != KEEL_DIRECTORY)
		return PICK(gen, files);
	return one_in(gen, gen->building ? 8 : 3) ? PICK(gen, shut) : PICK(gen, open);
}

/* An ordinary user cannot delete another's directory. */
static const char *any_owner(struct generator *gen, uint32_t kind)
{
	static const char *const owners[] = { " uid=7", " gid=8", " uid=8 gid=7" };

	if (!one_in(gen, 4))
		return "";
	if (gen->sim->config.uid && (!gen->building || kind == KEEL_DIRECTORY || one_in(gen, 2)))
		return " gid=50";
	return PICK(gen, owners);
}

static const char *any_xattrs(struct generator *gen, uint32_t kind)
{
	static const char *const sets[] = { " xattrs=", " xattrs=a", " xattrs=Ab", " xattrs=l" };

	if ((kind != KEEL_FILE && kind != KEEL_DIRECTORY) || !one_in(gen, 3))
		return "";
	if (!one_in(gen, 5))
		return PICK(gen, sets);
	if (kind == KEEL_DIRECTORY)
		return " xattrs=d";
	return gen->sim->config.uid ? "" : " xattrs=ac";
}

/* The order of the calls is fixed, so that a seed means the same to every compiler. */
static void add_attrs(struct generator *gen, uint32_t kind, char *line)
{
	const char *mode = any_mode(gen, kind);
	const char *owner = any_owner(gen, kind);
	const char *xattrs = any_xattrs(gen, kind);
	size_t len = strlen(line);

	len += text_format(line + len, LINE_BYTES - len, "%s%s%s", mode, owner, xattrs);
	if (one_in(gen, 3))
		text_format(line + len, LINE_BYTES - len, " time=%u", sim_below(&gen->random, 9));
}

static void any_line(struct generator *gen, char line[LINE_BYTES])
{
	static const struct choice {
		const char *verb;
		uint32_t kind;
	} choices[] = {
		{ "dir", KEEL_DIRECTORY },
		{ "dir", KEEL_DIRECTORY },
		{ "dir", KEEL_DIRECTORY },
		{ "file", KEEL_FILE },
		{ "incoming", KEEL_FILE },
		{ "stream", KEEL_FILE },
		{ "symlink", KEEL_SYMLINK },
		{ "fifo", KEEL_FIFO },
		{ "link", 0 },
		{ "link", 0 },
		/* The rest only change a tree. */
		{ "move", 0 },
		{ "move", 0 },
		{ "move", 0 },
		{ "move", 0 },
		{ "move", 0 },
		{ "move", 0 },
		{ "move", 0 },
		{ "move", 0 },
		{ "move", 0 },
		{ "move", 0 },
		{ "remove", 0 },
		{ "remove", 0 },
		{ "set", 0 },
		{ "set", 0 },
		{ "set", 0 },
	};
	struct choice choice =
		choices[sim_below(&gen->random, gen->building ? 10 : ARRAY_LEN(choices))];
	char path[SCRIPT_PATH_BYTES], other[SCRIPT_PATH_BYTES] = "";
	uint32_t kind = any_path(gen, path);

	if (strcmp(choice.verb, "move") == 0 || strcmp(choice.verb, "link") == 0)
		any_path(gen, other);
	if (strcmp(choice.verb, "set") == 0 && one_in(gen, 8)) {
		text_format(path, sizeof(path), ".");
		kind = KEEL_DIRECTORY;
	}
	text_format(line, LINE_BYTES, "%s %s%s%s", choice.verb, path, other[0] ? " " : "", other);
	if (strcmp(choice.verb, "set") == 0)
		add_attrs(gen, kind, line);
	else if (choice.kind && one_in(gen, 2))
		add_attrs(gen, choice.kind, line);
}

static void any_script(struct generator *gen, uint32_t count, char *text, size_t room)
{
	size_t len = 0;

	text[0] = 0;
	for (unsigned tries = 0; count && tries < MAX_TRIES; tries++) {
		char line[LINE_BYTES];
		struct op op;

		any_line(gen, line);
		op_parse(&op, span_str(line));
		if (op_in_place(&op, gen->sim) < 0)
			continue;
		len += text_format(text + len, room - len, "%s%s", len ? "; " : "", line);
		ASSERT(len + 1 < room);
		count--;
	}
}

static void any_config(struct generator *gen, struct sim_config *config)
{
	static const uint32_t umasks[] = { 022, 022, 022, 022, 077, 0, 0277, 0777 };

	config->weak = one_in(gen, 2);
	config->no_exchange = one_in(gen, 3);
	config->no_generations = one_in(gen, 2);
	config->layered = one_in(gen, 4);
	config->umask = PICK(gen, umasks);
	if (one_in(gen, 2)) {
		config->uid = config->gid = USER_ID;
		config->other_gid = OTHER_GROUP;
	}
}

void generate(struct generated *out, uint64_t seed)
{
	struct generator gen = { .random = hash_u64(seed, 0), .building = true };

	out->scenario = (struct scenario){ "random", out->tree, out->change, .random = true };
	out->config = (struct sim_config){ .seed = seed };
	any_config(&gen, &out->config);
	gen.sim = sim_new(&out->config);

	any_script(&gen, 3 + sim_below(&gen.random, 9), out->tree, sizeof(out->tree));
	if (one_in(&gen, 8)) {
		any_script(&gen, 2, out->earlier, sizeof(out->earlier));
		out->scenario.earlier = out->earlier;
	}
	gen.building = false;
	any_script(&gen, 2 + sim_below(&gen.random, 9), out->change, sizeof(out->change));
	sim_free(gen.sim);
}
