/* test_index_random.c - seeded random scripts, against the reference model and between modes. */
#include <stdio.h>
#include <string.h>

#include "support/long_run.h"
#include "support/random.h"
#include "unit/archive/index/model.h"

#define PICK(seed, ...)                                                                       \
	((const char *[]){ __VA_ARGS__ }[draw(seed, sizeof((const char *[]){ __VA_ARGS__ }) / \
							    sizeof(char *))])

static uint64_t seed_count(void)
{
	return run_is_long() ? 100000 : 200;
}

static void put(struct buf *script, const char *text)
{
	buf_put(script, span_str(text));
}

static void put_directories(uint64_t *seed, struct buf *script)
{
	put(script, PICK(seed, "", "", "", "./", "/"));
	for (uint64_t depth = draw(seed, 3); depth > 0; depth--)
		put(script, PICK(seed, "a/", "b/", "c/", "a/", "b//", "c/./"));
}

/* `kinds` are the letters to draw from, where "w" is a marker. */
static void put_member(uint64_t *seed, const char *kinds, struct buf *script)
{
	char kind = kinds[draw(seed, strlen(kinds))];

	put(script, kind == 'w' ? " f:" : (char[]){ ' ', kind, ':', 0 });
	put_directories(seed, script);
	put(script, kind == 'w' ? PICK(seed, ".wh.a", ".wh.b", ".wh.c", ".wh..wh..opq")
				: PICK(seed, "a", "b", "c"));
	if (kind != 'h' && kind != 'l')
		return;
	put(script, kind == 'l' ? PICK(seed, ":", ":", ":../", ":c/../") : ":");
	put_directories(seed, script);
	put(script, PICK(seed, "a", "b", "c"));
}

/* Compare after each member, and take back those that are refused, so that scripts grow long. */
static void compare_growing_script(uint64_t seed, struct index_options options, const char *kinds)
{
	CLEANUP(buf_free) struct buf script = buf_on(HOST_HEAP);

	put(&script, "f:top/top/top");
	for (unsigned i = 0; i < 24; i++) {
		struct rig rig = { .options = options };
		size_t before = script.len;

		put_member(&seed, kinds, &script);
		if (model_compare(&rig, buf_span(&script)) < 0)
			script.len = before;
		rig_free(&rig);
	}
}

static void test_plain_archives_match_the_model(void **state)
{
	for (uint64_t seed = 0; seed < seed_count(); seed++)
		compare_growing_script(
			seed, (struct index_options){ .strip_components = (uint32_t)(seed % 3) },
			"ddfflhhh");
}

static void test_merged_layers_match_the_model(void **state)
{
	for (uint64_t seed = 0; seed < seed_count(); seed++)
		compare_growing_script(seed, (struct index_options){ .mode = INDEX_MERGED_LAYERS },
				       "ddffllhhww||");
}

/* NULL if the script is refused. */
static char *list(enum index_mode mode, const char *script)
{
	struct rig rig = { .options.mode = mode };
	char *listing = rig_load(&rig, span_str(script)) < 0 ? NULL : rig_list(&rig);

	rig_free(&rig);
	return listing;
}

/* Spell one word of a layer's changes as members. */
static void put_change(char *word, struct buf *script)
{
	size_t end = strcspn(word, "=!-");
	char *number = strchr(word, '='), mark = word[end], *name, line[200];

	word[end] = 0;
	name = strrchr(word, '/') ? strrchr(word, '/') + 1 : word;
	if (mark == '!') {
		snprintf(line, sizeof(line), " f:%s.wh..wh..opq", word);
		put(script, line);
	}
	if (mark == '-')
		snprintf(line, sizeof(line), " f:%.*s.wh.%s", (int)(name - word), word, name);
	else if (number)
		snprintf(line, sizeof(line), " %c:%s:%s", *name ? 'f' : 'd', word, number + 1);
	put(script, mark == '-' || number ? line : "");
}

/* Whether a directory is implied depends on where its whiteout stands, so ignore its number. */
static char *list_shape(const char *script)
{
	char *listing = list(INDEX_MERGED_LAYERS, script), *state;
	struct listing shape = { 0 };

	REQUIRE(listing, "%s was refused", script);
	for (char *word = strtok_r(listing, " ", &state); word;
	     word = strtok_r(NULL, " ", &state)) {
		char *number = strstr(word, "/=");

		if (number)
			number[1] = 0;
		listing_add(&shape, "%s", word);
	}
	free(listing);
	return listing_finish(&shape);
}

static void put_accepted(uint64_t *seed, const char *kinds, struct buf *script)
{
	for (unsigned i = 0; i < 10; i++) {
		size_t before = script->len;
		char *listing;

		put_member(seed, kinds, script);
		listing = list(INDEX_ONE_LAYER, buf_str(script));
		script->len = listing ? script->len : before;
		free(listing);
	}
}

static void check_changes(uint64_t seed)
{
	CLEANUP(buf_free) struct buf stack = buf_on(HOST_HEAP), layer = buf_on(HOST_HEAP);
	char *changes, *want, *got, *state;
	size_t lower_bytes;

	put_accepted(&seed, "ddf", &stack);
	put(&stack, " | ");
	lower_bytes = stack.len;
	put(&layer, "f:top:100");
	put_accepted(&seed, "dfww", &layer);
	buf_put(&stack, buf_span(&layer));
	want = list_shape(buf_str(&stack));

	changes = list(INDEX_ONE_LAYER, buf_str(&layer));
	stack.len = lower_bytes;
	for (char *word = strtok_r(changes, " ", &state); word; word = strtok_r(NULL, " ", &state))
		put_change(word, &stack);
	got = list_shape(buf_str(&stack));
	REQUIRE(strcmp(got, want) == 0, "%s\n for %s\n gave %s\n not %s", buf_str(&stack),
		buf_str(&layer), got, want);
	free(changes);
	free(want);
	free(got);
}

static void test_the_changes_of_a_layer_do_what_the_layer_does(void **state)
{
	for (uint64_t seed = 0; seed < seed_count(); seed++)
		check_changes(seed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_plain_archives_match_the_model),
		cmocka_unit_test(test_merged_layers_match_the_model),
		cmocka_unit_test(test_the_changes_of_a_layer_do_what_the_layer_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
