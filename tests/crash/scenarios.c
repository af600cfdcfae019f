/*
 * scenarios.c - the table of named transactions that are known to be hard, and the table of
 * simulated filesystem profiles that each runs on.
 */
#include <string.h>

#include "crash/trial.h"

const struct scenario scenarios[] = {
	{ "create", "", "file a", .small = true },
	{ "replace", "file a", "file a", .small = true },
	{ "remove", "file a", "remove a", .small = true },
	{ "move", "file a; dir d", "move a d/b", .small = true },
	{ "swap", "file a; file b", "move a t; move b a; move t b", .small = true },
	{ "mode", "file a", "set a mode=600 time=5", .small = true },
	{ "read-only-xattrs", "file a mode=444 xattrs=a", "set a xattrs=A", .small = true },
	{ "replace-many", "file a; dir d; file d/b mode=600 xattrs=a; symlink s",
	  "file a; stream d/b mode=600 time=5; remove s; symlink s; fifo d/p", .who = ANYONE },
	{ "incoming", "file a; dir d; file d/b mode=600 xattrs=a",
	  "incoming a time=3; incoming d/b mode=0; dir n; incoming n/f mode=755 time=5; link n/f g",
	  .who = ANYONE },
	{ "cycle", "file a; dir b; file b/x; symlink c", "move a t; move c a; move b c; move t b",
	  .replaces_dir = true },
	{ "swap-dirs", "dir a; file a/x; dir b; file b/x", "move a t; move b a; move t b; file a/x",
	  .who = ANYONE },
	{ "nested-moves", "dir a; dir a/b; dir a/b/c; file a/b/c/f",
	  "move a/b/c c; move a/b c/b; move a c/b/a; move c/f c/b/a/f", .who = ANYONE },
	{ "parent-for-child", "dir a; dir a/a; file a/a/f; file a/g",
	  "move a/a t; remove a; move t a", .who = ANYONE },
	{ "dir-to-file", "dir a; file a/x; dir a/y", "remove a; file a", .replaces_dir = true },
	{ "file-to-dir", "file a", "move a t; dir a; move t a/a; file a/b", .who = ANYONE },
	{ "remove-tree", "dir a; dir a/b; file a/b/f; file a/g", "move a/g g; remove a",
	  .who = ANYONE },
	{ "new-subtree", "file a; dir d; file d/x",
	  "dir n time=7; dir n/m; file n/m/f; symlink n/s; move a n/m/a; move d n/d",
	  .who = ANYONE },
	{ "restaged", "file a",
	  "dir n; file n/f; file n/g; move n/f f; remove n/g; file n/g; dir o; file o/h; "
	  "move o/h n/h; remove o",
	  .who = ANYONE },
	{ "move-over", "file a; file b", "remove b; move a b", .small = true },
	{ "rotate", "file a; symlink b; file c",
	  "remove c; move b c; move a b; file a; set b mode=600", .who = ANYONE },
	{ "link-onto-link", "file a; link a b", "remove b; move a b", .small = true },
	{ "links-move", "file a; link a b; dir d", "move a d/a; move b c", .who = ANYONE },
	{ "links-chain", "file a; link a b; file c", "move b d; move a b; move c a",
	  .who = ANYONE },
	{ "links-new", "file a; link a b; file c", "link a d; file b; file n; remove c; link n c",
	  .who = ANYONE },
	{ "attributes", "file a xattrs=ab; dir d; symlink s",
	  "set a mode=400 xattrs=A; set d mode=750 gid=50 xattrs=d; set s time=9", .who = ANYONE },
	{ "attributes-and-moves", "file a; link a b; dir d time=3",
	  "set a mode=640 xattrs=l; move a d/a; set d time=3; set . mode=700", .who = ANYONE },
	{ "owners", "file a mode=6755 xattrs=c; file b mode=4755 uid=7",
	  "set a uid=7 gid=8; set b uid=8 mode=4755; file c uid=9", .who = ROOT_ONLY },
	{ "inherited", "set . mode=2755 gid=50 xattrs=d; dir d; file d/a",
	  "file d/a; dir n; file n/f", .who = ANYONE },
	{ "read-only-dir", "dir d mode=555; file d/a mode=444", "file d/a mode=444",
	  .who = USER_ONLY, .small = true },
	{ "read-only-moves", "dir a mode=555; file a/f; dir b mode=500; dir c mode=555; file c/g",
	  "move a b/a; move b/a/f f; remove c; dir n mode=555; move f n/f", .who = USER_ONLY },
	{ "shut-out", "dir a; dir a/b; file a/b/f",
	  "file a/b/f; set a/b mode=0; set a mode=300 time=4; dir n mode=0; dir n/m mode=100",
	  .who = USER_ONLY },
	{ "shut-out-by-acl", "dir a; file a/f", "file a/f; set a mode=0 xattrs=l",
	  .who = USER_ONLY },
	{ "one-after-another", "file a; file b", "file a; move c b", "move b c; file a time=1",
	  .who = ANYONE },
	{ "unflushed-tree", "dir a; dir d; file d/x; file f",
	  "move a/b/c/s t; file d/x; set f mode=640",
	  .unflushed = "dir a/b; dir a/b/c; symlink a/b/c/s; remove d/x; set f mode=600" },
	{ "nothing", "file a", "move a t; file b; move t a; remove b", .small = true },
};

#define USER .uid = USER_ID, .gid = USER_ID, .other_gid = OTHER_GROUP

const struct profile profiles[PROFILES] = {
	{ "strict", { .umask = 022 } },
	{ "weak", { .weak = true, .no_exchange = true, .no_generations = true, .umask = 022 } },
	{ "user", { USER, .weak = true, .umask = 022 } },
	{ "layered", { .layered = true, .no_generations = true, .umask = 022 } },
	{ "layered-user", { USER, .layered = true, .weak = true, .umask = 077 } },
	/* Last, as it has by far the most outcomes: every entry is made without its mode. */
	{ "odd-umask", { USER, .no_exchange = true, .umask = 0777 } },
};

const size_t scenario_count = ARRAY_LEN(scenarios);

const struct scenario *scenario_named(const char *name)
{
	size_t i = 0;

	while (strcmp(scenarios[i].name, name) != 0)
		ASSERT(++i < scenario_count);
	return &scenarios[i];
}

const struct sim_config *profile_named(const char *name)
{
	size_t i = 0;

	while (strcmp(profiles[i].name, name) != 0)
		ASSERT(++i < PROFILES);
	return &profiles[i].config;
}

bool scenario_suits(const struct scenario *scenario, const struct sim_config *config)
{
	return scenario->who != (config->uid ? ROOT_ONLY : USER_ONLY);
}
