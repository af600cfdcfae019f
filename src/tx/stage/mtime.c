/*
 * mtime.c - rounds an mtime down to the filesystem's granularity, and clamps it to its range.
 *
 * Rounding does not count as a loss, and clamping does, except up to FAT's 1980. Where the store
 * does not know its limits, as under overlayfs or FUSE, they are learned by setting times on a
 * scratch directory in .keel and reading them back. A dry run cannot do that, and assumes that
 * every time fits.
 */
#include "tx/stage/mtime.h"

#include "base/entry.h"

enum { SECOND_NS = 1000000000 };

static struct keel_time round_down(struct keel_time time, uint32_t step_ns)
{
	if (step_ns > SECOND_NS)
		return (struct keel_time){ time.sec & ~(int64_t)1, 0 };
	return (struct keel_time){ time.sec, time.nsec - time.nsec % MAX(step_ns, 1) };
}

/* As on Linux, the first and the last second have no fractions. */
static struct stored_mtime fit(struct keel_time time, struct fs_times limits)
{
	int64_t sec = MAX(limits.first_sec, MIN(time.sec, limits.last_sec));

	if (sec == limits.first_sec || sec == limits.last_sec)
		return (struct stored_mtime){ { sec, 0 }, sec != time.sec };
	return (struct stored_mtime){ round_down(time, limits.step_ns), false };
}

/* Whether rounding down explains the seconds of `held`. FAT's step of two is the coarsest. */
static bool is_rounding(struct keel_time want, struct keel_time held)
{
	return held.sec == want.sec || held.sec == (want.sec & ~(int64_t)1);
}

static int try_in(struct tx_root *root, struct dir *dir, struct keel_time want,
		  struct keel_time *held, struct keel_error *err)
{
	const struct attrs attrs = { .mask = KEEL_ATTR_MTIME, .mtime = want };
	struct store_dentry dentry;
	struct keel_stat stat;

	TRY(dir_identify(root, dir, NULL, &stat, err));
	TRY(dir_store_dentry(root, dir, NULL, &dentry, err));
	TRY(STORE(root, set_attrs, dentry, identity_of(&stat), &attrs, NULL, err));
	TRY(dir_stat(root, dir, NULL, &stat, err));
	*held = stat.mtime;
	return KEEL_OK;
}

static int try_time(struct keel_tx *tx, struct keel_time want, struct keel_time *held,
		    struct keel_error *err)
{
	struct tx_root *root = &tx->root;
	struct workspace ws;
	int rc;

	TRY(tx_begin_change(tx, err));
	workspace_init(&ws, root, WORKSPACE_PROBE, root->rt->random(root->rt));
	TRY(private_dir_mkdir(root, &ws.dir, err));
	rc = try_in(root, &ws.dir, want, held, err);
	workspace_delete(&ws, root);
	return rc;
}

/* Store the last nanosecond of an odd second. What it loses is one step less a nanosecond. */
static int learn_step(struct keel_tx *tx, struct keel_error *err)
{
	const struct keel_time want = { 1000000001, SECOND_NS - 1 };
	struct keel_time held;

	TRY(try_time(tx, want, &held, err));
	tx->times.held.step_ns = 1;
	if (is_rounding(want, held))
		tx->times.held.step_ns +=
			(uint32_t)(want.sec - held.sec) * SECOND_NS + want.nsec - held.nsec;
	return KEEL_OK;
}

/* Afterwards `sec` is in the range that is known to be held, or is the last that was lost. */
static int learn_second(struct keel_tx *tx, int64_t sec, struct keel_error *err)
{
	struct learned_times *times = &tx->times;
	const struct keel_time want = { sec, 0 };
	struct keel_time held;

	if (times->has_clamped && times->clamped_sec == sec)
		return KEEL_OK;
	TRY(try_time(tx, want, &held, err));
	if (!is_rounding(want, held)) {
		*times = (struct learned_times){ times->held, true, sec, held };
	} else {
		times->held.first_sec = MIN(times->held.first_sec, sec);
		times->held.last_sec = MAX(times->held.last_sec, sec);
	}
	return KEEL_OK;
}

static int fit_by_trying(struct keel_tx *tx, const struct keel_stat *old, struct keel_time want,
			 struct stored_mtime *held, struct keel_error *err)
{
	struct learned_times *times = &tx->times;

	if (!times->held.last_sec)
		times->held = tx->root.store->traits.times;
	if (want.sec < times->held.first_sec || want.sec > times->held.last_sec)
		TRY(learn_second(tx, want.sec, err));
	if (times->has_clamped && times->clamped_sec == want.sec) {
		*held = (struct stored_mtime){ times->clamped, true };
		return KEEL_OK;
	}
	if (!times->held.step_ns && old && is_rounding(want, old->mtime) &&
	    old->mtime.nsec <= want.nsec)
		TRY(learn_step(tx, err));
	held->time = round_down(want, times->held.step_ns);
	return KEEL_OK;
}

static int64_t local_sec(const struct tx_root *root, int64_t sec)
{
	const struct runtime *rt = root->rt;

	return sec + (rt->utc_offset && !root->store->has_epoch ? rt->utc_offset(rt, sec) : 0);
}

/* When the clocks go back, two instants have one local time, and both read back as one of them. */
static bool is_stored_alike(const struct tx_root *root, struct keel_time fitted,
			    struct keel_time old)
{
	const struct fs_traits *traits = &root->store->traits;

	return fs_has(traits, FS_TRAIT_LOCAL_TIMES) && fitted.nsec == old.nsec &&
	       old.sec >= traits->times.first_sec && old.sec <= traits->times.last_sec &&
	       local_sec(root, fitted.sec) == local_sec(root, old.sec);
}

static int fit_to_store(struct keel_tx *tx, const struct keel_stat *old, struct keel_time want,
			struct stored_mtime *held, struct keel_error *err)
{
	const struct fs_times limits = tx->root.store->traits.times;

	*held = (struct stored_mtime){ want, false };
	if (old && time_equal(want, old->mtime))
		return KEEL_OK;
	if (old && old->flags & KEEL_STAT_TIME32)
		*held = fit(want, FS_TIMES_32);
	else if (limits.step_ns)
		*held = fit(want, limits);
	else if (limits.last_sec && !tx_has_flag(tx, KEEL_TX_DRY_RUN))
		return fit_by_trying(tx, old, want, held, err);
	if (old && is_stored_alike(&tx->root, held->time, old->mtime))
		held->time = old->mtime;
	/* A reproducible build dates its files 1970, and nobody expects FAT to keep that. */
	if (want.sec < limits.first_sec && fs_lacks_permissions(&tx->root.store->traits))
		held->is_lost = false;
	return KEEL_OK;
}

int mtime_stored(struct keel_tx *tx, const struct keel_stat *old, struct keel_time want,
		 struct stored_mtime *held, struct keel_error *err)
{
	int rc;

	TRY(tx_enter(tx, err));
	rc = fit_to_store(tx, old, want, held, err);
	tx_unlock(tx);
	return rc;
}

int mtime_restrict(struct keel_tx *tx, const struct keel_stat *old, struct keel_time *time,
		   struct keel_error *err)
{
	struct stored_mtime held;

	TRY(fit_to_store(tx, old, *time, &held, err));
	if (held.is_lost && !tx_has_flag(tx, KEEL_TX_SKIP_FORBIDDEN))
		return FAIL(err, KEEL_ELIMIT,
			    "its modification time, @%jd, is out of range for this %s filesystem, "
			    "which would store @%jd",
			    (intmax_t)time->sec, tx->root.store->filesystem,
			    (intmax_t)held.time.sec);
	if (held.is_lost)
		tx_count_losses(tx, STORE_LOST_TIME);
	*time = held.time;
	return KEEL_OK;
}

int mtime_restrict_root(struct keel_tx *tx, struct keel_time time, struct keel_error *err)
{
	struct keel_stat stat;

	TRY(keel_tx_stat(tx, "", &stat, err));
	TRY(tx_enter(tx, err));
	return tx_leave(tx, mtime_restrict(tx, &stat, &time, err), "", err);
}

int mtime_set_root(struct keel_tx *tx, struct keel_time time, struct keel_error *err)
{
	struct tx_root *root = &tx->root;
	const struct attrs attrs = { KEEL_ATTR_MTIME, .mtime = mtime_clamp(root->store, time) };
	const struct store_dentry self = { root->store->root, NULL };

	TRY(STORE(root, set_attrs, self, node_id(tx->view.root_node), &attrs, NULL, err));
	TRY(STORE(root, flush_dir, self.dir, err));
	return STORE(root, barrier, BARRIER_POST, err);
}
