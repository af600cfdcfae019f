/*
 * plan_validate.c - checks PLAN-1 to PLAN-5 of plan.h, by replaying the plan's renames in memory.
 *
 * A checksum detects damage but not forgery, so a plan that was read from disk may hold any values.
 * Every index is checked before it is used.
 */
#include "base/entry.h"
#include "base/error.h"
#include "base/xattrs.h"
#include "tx/journal/plan.h"

#define VACANT ENTRY_ROOT /* the root has no position, so it can stand for no entry */

/* A stamp is a wave's number plus one, so that 0 means never. */
struct entry_state {
	uint32_t dentry_states[MAX_POSITIONS];
	uint32_t rooted_stamp;
};

/* One name in one directory. */
struct dentry_state {
	uint32_t occupant;
	uint32_t used_stamp;
};

struct replay {
	const struct plan *plan;
	struct entry_state *entry_states;
	/* Room for one per position; only those in use are touched. */
	struct dentry_state *dentry_states;
};

static bool position_is_valid(const struct plan *plan, struct plan_dentry pos)
{
	struct span name = span_str(pos.name);

	return pos.dir < plan->entries.count && plan->entries.at[pos.dir].kind == KEEL_DIRECTORY &&
	       name_is_valid(name) && !name_is_private(name);
}

/* Whether each position is where the role says: in the tree, in staged/ or in backup/. */
static bool positions_fit_role(const struct entry *entry)
{
	static const uint32_t areas[ROLES][MAX_POSITIONS] = {
		[ROLE_FIXED] = { ENTRY_ROOT },
		[ROLE_ATTACH] = { ENTRY_STAGED, ENTRY_ROOT },
		[ROLE_DETACH] = { ENTRY_ROOT, ENTRY_BACKUP },
		[ROLE_MOVE] = { ENTRY_ROOT, ENTRY_BACKUP, ENTRY_ROOT },
		[ROLE_SWAP_IN] = { ENTRY_STAGED, ENTRY_ROOT },
		[ROLE_SWAP_OUT] = { ENTRY_ROOT, ENTRY_STAGED },
	};

	for (uint32_t s = 0; s < role_positions(entry->role); s++) {
		struct plan_dentry pos = entry->positions[s];

		if ((position_is_in_workspace(pos) ? pos.dir : ENTRY_ROOT) != areas[entry->role][s])
			return false;
	}
	return true;
}

static bool dentry_equal(struct plan_dentry a, struct plan_dentry b)
{
	return a.dir == b.dir && str_compare(a.name, b.name) == 0;
}

static bool is_swap_pair(const struct plan *plan, uint32_t first)
{
	const struct entry *in = &plan->entries.at[first], *out = in + 1;

	return first >= ENTRY_FIRST && first + 1 < plan->entries.count &&
	       in->role == ROLE_SWAP_IN && out->role == ROLE_SWAP_OUT &&
	       in->kind != KEEL_DIRECTORY && out->kind != KEEL_DIRECTORY &&
	       in->waves[0] == out->waves[0] && dentry_equal(in->positions[0], out->positions[1]) &&
	       dentry_equal(in->positions[1], out->positions[0]);
}

/* Each of these returns what is wrong, or NULL. */

static const char *entry_fault(const struct plan *plan, uint32_t index)
{
	const struct entry *entry = &plan->entries.at[index];

	if (!kind_is_valid(entry->kind) || entry->role >= ROLES || !entry->id.inode)
		return "an entry has no known kind, role or identity";
	for (uint32_t s = 0; s < role_positions(entry->role); s++)
		if (!position_is_valid(plan, entry->positions[s]))
			return "a position has a bad name or directory";
	if (entry->positions[0].dir >= index)
		return "an entry comes before its directory";
	if (!positions_fit_role(entry))
		return "an entry's positions do not fit its role";
	for (uint32_t s = 0; s + 1 < role_positions(entry->role); s++)
		if (entry->waves[s] >= plan->wave_count ||
		    (s && entry->waves[s] <= entry->waves[0]))
			return "a token's waves are out of order"; /* PLAN-1 */
	if (role_is_swap(entry->role) &&
	    !is_swap_pair(plan, index - (entry->role == ROLE_SWAP_OUT)))
		return "the halves of an exchange do not match";
	return NULL;
}

static bool attrs_are_sound(const struct attrs *attrs)
{
	return !(attrs->mask & ~(uint32_t)ATTR_ALL) && attrs->mode <= MODE_ALL &&
	       time_is_valid(attrs->mtime) && xattrs_are_valid(attrs->xattrs);
}

static const char *record_fault(const struct plan *plan, size_t index)
{
	const struct record *record = &plan->records.at[index];

	if (record->entry >= plan->entries.count || record->entry == ENTRY_STAGED ||
	    record->entry == ENTRY_BACKUP || (index && record[-1].entry >= record->entry))
		return "an attribute record names the wrong entry";
	if (!attrs_are_sound(&record->before) || !attrs_are_sound(&record->after))
		return "an attribute is out of range";
	if (record->flags & ~(uint32_t)RECORD_ALL_FLAGS ||
	    (record->flags && plan->entries.at[record->entry].kind != KEEL_DIRECTORY) ||
	    (record->flags & RECORD_REMOVE && record->entry == ENTRY_ROOT))
		return "an attribute record has the wrong flags";
	return NULL;
}

static const char *form_fault(const struct plan *plan)
{
	size_t count = plan->entries.count;
	const char *fault = NULL;

	if (count < ENTRY_FIRST || count > PLAN_MAX_ENTRIES || !plan->wave_count ||
	    plan->wave_count > 2 * count)
		return "its counts are impossible";
	for (uint32_t i = 0; i < ENTRY_FIRST; i++)
		if (plan->entries.at[i].kind != KEEL_DIRECTORY || !plan->entries.at[i].id.inode)
			return "its own directories are missing";
	for (size_t i = 1; i < plan->manifest.count; i++)
		if (plan->manifest.at[i - 1] > plan->manifest.at[i])
			return "its manifest is out of order";
	for (uint32_t i = ENTRY_FIRST; !fault && i < count; i++)
		fault = entry_fault(plan, i);
	for (size_t i = 0; !fault && i < plan->records.count; i++)
		fault = record_fault(plan, i);
	return fault;
}

/* Number the distinct dentries, and put every entry at its first position. */
static const char *setup_fault(struct replay *replay)
{
	const struct plan *plan = replay->plan;

	for (size_t first = 0, number = 0, end; first < plan->positions.count;
	     first = end, number++) {
		struct dentry_state *dentry_state = &replay->dentry_states[number];
		struct position_owner owners[2];

		end = plan_positions_end(plan, first);
		if (end - first > 2)
			return "three entries share a position";
		owners[0] = plan_position_owner(plan, first);
		owners[1] = plan_position_owner(plan, end - 1);
		if (end - first == 2 && identity_equal(plan->entries.at[owners[0].entry].id,
						       plan->entries.at[owners[1].entry].id))
			return "two links to one inode share a position"; /* PLAN-5 */

		*dentry_state = (struct dentry_state){ .occupant = VACANT };
		for (size_t i = 0; i < end - first; i++) {
			replay->entry_states[owners[i].entry].dentry_states[owners[i].pos] =
				(uint32_t)number;
			if (owners[i].pos != 0)
				continue;
			if (dentry_state->occupant != VACANT)
				return "two entries start at one position"; /* PLAN-4 */
			dentry_state->occupant = owners[i].entry;
		}
	}
	return NULL;
}

/* Whether `dir` is under the root by way of directories that this wave leaves alone. */
static bool is_rooted(struct replay *replay, uint32_t dir, uint32_t stamp)
{
	while (dir >= ENTRY_FIRST) {
		const struct entry *entry = &replay->plan->entries.at[dir];
		struct entry_state *entry_state = &replay->entry_states[dir];
		uint32_t at = 0;

		if (entry_state->rooted_stamp == stamp)
			return true;
		for (; at + 1 < role_positions(entry->role) && entry->waves[at] < stamp; at++)
			if (entry->waves[at] + 1 == stamp)
				return false;
		/* Stamped early, as a failure ends the validation. */
		entry_state->rooted_stamp = stamp;
		dir = entry->positions[at].dir;
	}
	return dir == ENTRY_ROOT;
}

static const char *step_fault(struct replay *replay, struct step step, uint32_t stamp)
{
	const struct entry *entry = &replay->plan->entries.at[step.entry];
	const uint32_t *dentry_states = replay->entry_states[step.entry].dentry_states;
	uint32_t displaced = entry->role == ROLE_SWAP_OUT ? step.entry - 1 : VACANT;

	for (uint32_t s = step.from; s <= step.from + 1; s++) {
		if (replay->dentry_states[dentry_states[s]].used_stamp == stamp)
			return "two steps of one wave share a position"; /* PLAN-2 */
		replay->dentry_states[dentry_states[s]].used_stamp = stamp;
		if (!position_is_in_workspace(entry->positions[s]) &&
		    !is_rooted(replay, entry->positions[s].dir, stamp))
			/* PLAN-2, PLAN-3 */
			return "a step is inside a directory that is moving or detached";
	}
	if (replay->dentry_states[dentry_states[step.from + 1]].occupant != displaced)
		return "a step's destination is taken"; /* PLAN-3 */

	replay->dentry_states[dentry_states[step.from]].occupant = displaced;
	replay->dentry_states[dentry_states[step.from + 1]].occupant = step.entry;
	return NULL;
}

static const char *wave_fault(struct replay *replay, uint32_t wave)
{
	const struct plan *plan = replay->plan;
	const char *fault = NULL;

	for (size_t i = wave_start(plan, wave); !fault && i < plan->wave_ends[wave]; i++)
		fault = step_fault(replay, plan->steps.at[i], wave + 1);
	return fault;
}

static void replay_free(struct replay *replay)
{
	heap_free(replay->plan->heap, replay->entry_states);
	heap_free(replay->plan->heap, replay->dentry_states);
}

int plan_validate(struct plan *plan, struct keel_error *err)
{
	CLEANUP(replay_free) struct replay replay = { .plan = plan };
	const char *fault = form_fault(plan);

	if (!fault) {
		TRY(plan_index(plan, err));
		replay.entry_states =
			heap_array(plan->heap, plan->entries.count, sizeof(struct entry_state));
		replay.dentry_states =
			heap_alloc(plan->heap, plan->positions.count * sizeof(struct dentry_state));
		if (!replay.entry_states || !replay.dentry_states)
			return FAIL_MEMORY(err);
		fault = setup_fault(&replay);
	}
	for (uint32_t wave = 0; !fault && wave < plan->wave_count; wave++)
		fault = wave_fault(&replay, wave);
	return fault ? FAIL(err, KEEL_ERECOVER, "the plan is not valid: %s", fault) : KEEL_OK;
}
