/* test_index_rules.c - the tree that each rule gives, and the message of each refusal. */
#include <string.h>

#include "unit/archive/index/fixture.h"

struct example {
	const char *script;
	const char *want; /* a listing; or, from "entry", the start of a refusal */
	uint32_t strip;
};

static void check(enum index_mode mode, const struct example *examples, size_t count)
{
	for (const struct example *example = examples; example < examples + count; example++) {
		struct rig rig = { .options = { .mode = mode,
						.strip_components = example->strip } };
		int rc = rig_load(&rig, span_str(example->script));
		char *got =
			rc < 0 ? strndup(rig.err.message, strlen(example->want)) : rig_list(&rig);

		REQUIRE(strcmp(got, example->want) == 0, "%s gave %s", example->script,
			rc < 0 ? rig.err.message : got);
		assert_status(rc, strncmp(example->want, "entry", 5) ? KEEL_OK : KEEL_ECORRUPT);
		free(got);
		rig_free(&rig);
	}
}

#define CHECK(mode, ...)                                             \
	do {                                                         \
		static const struct example all[] = { __VA_ARGS__ }; \
		check(mode, all, ARRAY_LEN(all));                    \
	} while (0)

static void test_a_later_member_replaces_an_earlier_one(void **state)
{
	CHECK(INDEX_PLAIN, { "f:a f:a", "a=2", 0 }, { "f:a d:a f:a/b", "a/=2 a/b=3", 0 },
	      { "d:a l:a:x", "a@=2", 0 }, { "d:a f:a/b d:a", "a/=3 a/b=2", 0 },
	      { "d:x l:a:x d:a f:a/b", "a/=3 a/b=4 x/=1", 0 },
	      { "f:a/b f:a", "entry 'a': it would replace a directory that is not empty", 0 },
	      { "f:.wh.a f:.wh..wh..opq", ".wh..wh..opq=2 .wh.a=1", 0 });
}

static void test_parents_are_implied(void **state)
{
	CHECK(INDEX_PLAIN, { "f:a/b/c d:a", "a/=2 a/b/ a/b/c=1", 0 },
	      { "d:a f:a/b/c d:./", "/=3 a/=1 a/b/ a/b/c=2", 0 },
	      { "f:/a f:.//b/./c d:d/.", "a=1 b/ b/c=2 d/=3", 0 });
}

static void test_no_path_leads_elsewhere(void **state)
{
	CHECK(INDEX_PLAIN, { "f:a/../b", "entry 'a/../b': its path holds '..'", 0 },
	      { "f:../a", "entry '../a': its path holds '..'", 1 },
	      { "f:a h:b:x/../a", "entry 'b': its hard link's target holds '..'", 0 },
	      { "f:..a/b..", "..a/ ..a/b..=1", 0 },
	      { "d:x l:a:x f:a/b", "entry 'a/b': its path leads through 'a', which is a symlink",
		0 },
	      { "l:l:x h:a:l f:a/b", "entry 'a/b': its path leads through 'a', which is a symlink",
		0 },
	      { "f:x/f l:a:x h:b:a/f", "entry 'b': its hard link's target leads through 'a'", 0 },
	      { "f:a f:a/b", "entry 'a/b': its path leads through 'a', which is not a directory",
		0 },
	      { "l:.:x", "entry '.': only a directory", 0 },
	      { "f:a/.", "entry 'a/.': only a directory", 0 });
}

static void test_a_hard_link_binds_at_once(void **state)
{
	CHECK(INDEX_PLAIN, { "f:a h:b:/a h:c/d:./b", "a=1x3 b=1x3 c/ c/d=1x3", 0 },
	      { "f:a h:b:a h:c:a f:a", "a=4 b=1x2 c=1x2", 0 }, { "f:a h:a:a", "a=1", 0 },
	      { "f:a h:b:a h:a:b h:b:a", "a=1x2 b=1x2", 0 }, { "l:a:x h:b:a", "a@=1x2 b@=1x2", 0 },
	      { "h:a:a", "entry 'a': it is a hard link to 'a', which is not among", 0 },
	      { "d:a h:b:a", "entry 'b': it is a hard link to 'a', which is a directory", 0 },
	      { "h:b:.", "entry 'b': it is a hard link to '.', which is a directory", 0 });
}

/* But for a doubled slash at the cut, which GNU tar 1.34 takes for an absolute path. */
static void test_components_are_stripped_as_by_gnu_tar(void **state)
{
	CHECK(INDEX_PLAIN, { "d:. f:./a", "a=2", 1 }, { "f:/a/b f://c//d", "b=1 d=2", 1 },
	      { "f:a/./b f:./a/c f:a//b//d", "b=1 c=2 d=3", 2 },
	      { "d:a/ d:a/. f:a/b", "/=2 b=3", 1 },
	      { "f:x/a h:y/b:z/a h:c:x/a h:d:none", "a=1x2 b=1x2", 1 },
	      { "f:a h:x/b:a", "entry 'x/b': it is a hard link to 'a', which is stripped away",
		1 });
}

static void test_markers_act_on_lower_layers_only(void **state)
{
	CHECK(INDEX_MERGED_LAYERS, { "f:a f:b/c f:d | f:.wh.a h:.wh.b:none d:.wh.e", "d=3", 0 },
	      { "f:a | f:a f:.wh.a", "a=2", 0 }, { "f:a/old | f:a/new f:.wh.a", "a/ a/new=2", 0 },
	      { "f:a/b/old f:a/c f:d | f:a/b/new f:a/.wh..wh..opq", "a/ a/b/ a/b/new=4 d=3", 0 },
	      { "f:a/b/old f:a/c | f:a/.wh..wh..opq f:a/b/new", "a/ a/b/ a/b/new=4", 0 },
	      { "f:a/b | f:.wh..wh..opq f:a/c | f:.wh..wh..opq f:d", "d=5", 0 },
	      { "f:a f:.wh.a f:b/.wh.c f:d/.wh..wh..opq f:.wh.e/f", "a=1", 0 },
	      { "f:a | f:.wh..wh..opqX", "a=1", 0 },
	      { "f:a/b | f:a/.wh.", "entry 'a/.wh.': it is a whiteout without a valid name", 0 },
	      { "f:a/b | f:a/.wh...", "entry 'a/.wh...': it is a whiteout without", 0 },
	      { "f:.wh..wh.aufs d:.wh..wh.plnk f:.wh..wh.plnk/1 h:a:.wh..wh.plnk/1", "a=3", 0 });
}

static void test_a_layer_replaces_whole_subtrees(void **state)
{
	CHECK(INDEX_MERGED_LAYERS, { "f:a/b/c h:d:a/b/c | f:a", "a=3 d=1", 0 },
	      { "d:a f:a/b | f:a/c | d:a", "a/=4 a/b=2 a/c=3", 0 },
	      { "f:a | h:b:a h:c:a | f:.wh.a", "b=1x2 c=1x2", 0 }, { "f:a | f:a/b", "a/ a/b=2", 0 },
	      { "f:a f:a/b", "entry 'a/b': its path leads through 'a', which is not", 0 });
}

static void test_a_layer_writes_through_symlinks_inside_the_root(void **state)
{
	CHECK(INDEX_MERGED_LAYERS,
	      { "l:lib:usr/lib | f:lib/a h:b:lib/a", "b=2x2 lib@=1 usr/ usr/lib/ usr/lib/a=2x2",
		0 },
	      { "l:d/l:/x l:d/m:../../../y f:d/l/a f:d/m/b", "d/ d/l@=1 d/m@=2 x/ x/a=3 y/ y/b=4",
		0 },
	      { "d:x d:y l:l:x f:l/a | l:l:y f:l/b", "l@=5 x/=1 x/a=4 y/=2 y/b=6", 0 },
	      { "d:x l:x/m:. l:l:x/m f:l/a l:l/m:../y f:l/b", "l@=3 x/=1 x/a=4 x/m@=5 y/ y/b=6",
		0 },
	      { "l:l:none/../x f:l/a", "l@=1 x/ x/a=2", 0 },
	      { "f:x/a f:x/b l:l:x | f:l/.wh.a", "l@=3 x/ x/b=2", 0 },
	      { "f:x/a l:l:x | f:.wh.l", "x/ x/a=1", 0 },
	      { "f:x/a l:d/l:../x | f:d/.wh..wh..opq", "d/ x/ x/a=1", 0 },
	      { "l:a:b l:b:a f:a/c", "entry 'a/c': it leads through a loop", 0 },
	      { "f:../a", "entry '../a': its path holds '..'", 0 });
}

static void test_an_opaque_marker_follows_a_symlink_that_its_layer_leaves(void **state)
{
	CHECK(INDEX_MERGED_LAYERS, { "f:x/a l:l:x | f:l/.wh..wh..opq", "l@=2 x/", 0 },
	      { "f:x/d/a l:l:x | f:l/d/b f:l/.wh..wh..opq f:x/c | f:x/e",
		"l@=2 x/ x/c=5 x/d/ x/d/b=3 x/e=6", 0 },
	      { "f:x/a l:l:x | f:l/.wh..wh..opq | d:l", "l/=4 x/", 0 },
	      { "f:x/a | l:l:x f:l/.wh..wh..opq", "l@=2 x/", 0 },
	      { "f:x/a l:l:x | f:l/.wh..wh..opq d:l", "l/=4 x/ x/a=1", 0 },
	      { "f:x/a l:l:x | d:l f:l/.wh..wh..opq", "l/=3 x/ x/a=1", 0 },
	      { "f:x/a l:l:x | f:l/.wh..wh..opq l:l:x", "l@=4 x/ x/a=1", 0 },
	      { "f:x/a l:l:x | l:l:x f:l/.wh..wh..opq", "l@=3 x/ x/a=1", 0 },
	      { "f:x/a l:l:x | f:l/.wh..wh..opq f:.wh.l", "x/ x/a=1", 0 });
}

static void test_one_layer_keeps_its_markers(void **state)
{
	CHECK(INDEX_ONE_LAYER, { "f:.wh.a f:b/.wh.c f:d/.wh..wh..opq d:d", "a- b/ b/c- d/!=4", 0 },
	      { "f:.wh..wh..opq", "/!", 0 }, { "f:x/.wh..wh..opq f:x/.wh.a", "/! a-", 1 },
	      { "f:.wh.a f:a f:b f:.wh.b", "a=2 b=3", 0 },
	      { "f:.wh.a d:a d:b f:.wh.b", "a/!=2 b/!=3", 0 },
	      { "f:.wh.a f:a/x f:b/x f:.wh.b", "a/!=0 a/x=2 b/!=0 b/x=3", 0 },
	      { "f:.wh.a f:a/.wh.x f:b/.wh.x f:.wh.b", "a- b-", 0 },
	      { "f:a f:a/.wh.x f:b d:b", "a=1 b/!=4", 0 },
	      { "h:b:a h:c:b f:d/x h:e:d", "b^ c^ d/ d/x=3 e^", 0 }, { "h:x/b:x/a", "b^", 1 },
	      { "f:d/.wh..wh..opq h:b:d/e/a",
		"entry 'b': it is a hard link to 'd/e/a', which is not", 0 },
	      { "d:d h:b:d", "entry 'b': it is a hard link to 'd', which is a directory", 0 },
	      { "f:.wh.a h:b:a", "entry 'b': it is a hard link to 'a', which is not among", 0 },
	      { "l:a:x f:a/.wh.b", "entry 'a/.wh.b': its path leads through 'a'", 0 });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_later_member_replaces_an_earlier_one),
		cmocka_unit_test(test_parents_are_implied),
		cmocka_unit_test(test_no_path_leads_elsewhere),
		cmocka_unit_test(test_a_hard_link_binds_at_once),
		cmocka_unit_test(test_components_are_stripped_as_by_gnu_tar),
		cmocka_unit_test(test_markers_act_on_lower_layers_only),
		cmocka_unit_test(test_a_layer_replaces_whole_subtrees),
		cmocka_unit_test(test_a_layer_writes_through_symlinks_inside_the_root),
		cmocka_unit_test(test_an_opaque_marker_follows_a_symlink_that_its_layer_leaves),
		cmocka_unit_test(test_one_layer_keeps_its_markers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
