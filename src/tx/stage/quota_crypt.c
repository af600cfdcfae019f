/*
 * quota_crypt.c - reads directories' project IDs and encryption policies, stages new entries with
 * them, and refuses a rename that Linux would allow in only one direction.
 */
#include "tx/stage/quota_crypt.h"

#include "base/entry.h"
#include "tx/journal/plan.h"

#define UPDATE_ALONE "; update that directory by itself"

static const struct store_domain no_domain;

static bool same_project(const struct store_domain *a, const struct store_domain *b)
{
	return a->has_project == b->has_project && a->project == b->project;
}

static bool same_policy(const struct store_domain *a, const struct store_domain *b)
{
	return span_equal(span_of(a->policy, sizeof(a->policy)),
			  span_of(b->policy, sizeof(b->policy)));
}

static bool same_domain(const struct store_domain *a, const struct store_domain *b)
{
	return a == b ||
	       (same_project(a, b) && same_policy(a, b) && a->inode_flags == b->inode_flags);
}

/* Keep `domain` for as long as the view. Equal domains share a copy where one is at hand. */
static int keep(struct view *view, const struct store_domain *domain,
		const struct store_domain **out, struct keel_error *err)
{
	const struct store_domain *const kept[] = { &no_domain, view->staging->as_dir->domain,
						    view->last_domain };
	struct store_domain *copy;

	for (size_t i = 0; i < ARRAY_LEN(kept); i++) {
		if (kept[i] && same_domain(kept[i], domain)) {
			*out = kept[i];
			return KEEL_OK;
		}
	}
	copy = ARENA_NEW(&view->arena, struct store_domain);
	if (!copy)
		return FAIL_MEMORY(err);
	*copy = *domain;
	*out = view->last_domain = copy;
	return KEEL_OK;
}

/*
 * The store is asked once for each base directory. A staged one has had its domain from DOMAIN-1.
 */
static int domain_of(struct view *view, struct node *dir, const struct store_domain **out,
		     struct keel_error *err)
{
	struct dir_node *as_dir = dir->as_dir;

	if (!view->root->store->ops->get_domain)
		as_dir->domain = &no_domain;
	if (!as_dir->domain) {
		struct store_domain domain;
		store_handle handle;

		TRY(dircache_get(&view->root->dirs, as_dir->dir, &handle, err));
		TRY(node_error_path(dir, STORE(view->root, get_domain, handle, &domain, err), err));
		TRY(keep(view, &domain, &as_dir->domain, err));
	}
	*out = as_dir->domain;
	return KEEL_OK;
}

static bool drop_project(struct keel_tx *tx, struct dir *dir)
{
	store_handle handle;

	return tx_has_flag(tx, KEEL_TX_DRY_RUN) ||
	       (dircache_get(&tx->root.dirs, dir, &handle, NULL) == KEEL_OK &&
		STORE(&tx->root, drop_project, handle, NULL) == KEEL_OK);
}

/*
 * The workspace keeps the root's project where dropping it would clear the setgid bit that passes
 * on the root's group, and on overlayfs, where no entry's project can be read. Within the root's
 * project a rename is then refused in both directions or in neither.
 */
int quota_crypt_prepare_workspace(struct keel_tx *tx, struct keel_error *err)
{
	const struct tx_root *root = &tx->root;
	struct view *view = &tx->view;
	const struct store_domain *of_root;
	struct store_domain domain;

	TRY(domain_of(view, view->root_node, &of_root, err));
	domain = *of_root;
	if (domain.has_project && root->store->sets_projects && !root->inherits_group &&
	    !root->store->is_overlayfs && drop_project(tx, &tx->ws.backup) &&
	    drop_project(tx, &tx->ws.staged)) {
		domain.has_project = false;
		domain.project = 0;
	}
	return keep(view, &domain, &view->staging->as_dir->domain, err);
}

static const struct store_domain *workspace_domain(const struct view *view)
{
	return view->staging->as_dir->domain;
}

static int check_can_encrypt(const struct view *view, const struct store_domain *domain,
			     struct keel_error *err)
{
	if (domain->encrypted && !domain->can_encrypt && !workspace_domain(view)->encrypted)
		return FAIL(err, KEEL_EPERM,
			    "its directory is encrypted with a key that only another user has "
			    "loaded" UPDATE_ALONE);
	return KEEL_OK;
}

static int check_can_stage(const struct view *view, const struct store_domain *domain,
			   struct keel_error *err)
{
	const struct store_domain *workspace = workspace_domain(view);

	if (domain->has_project && !same_project(domain, workspace) &&
	    (workspace->has_project || !view->root->store->sets_projects))
		return FAIL(err, KEEL_EXDEV,
			    "its directory has the project ID %u, which the root has not, and "
			    "which keel cannot give out here, as in a user namespace" UPDATE_ALONE,
			    domain->project);
	return check_can_encrypt(view, domain, err);
}

int quota_crypt_for_new_entry(struct view *view, struct node *dir, const struct store_domain **out,
			      struct keel_error *err)
{
	const struct store_domain *workspace = workspace_domain(view);
	struct store_domain domain;

	TRY(domain_of(view, dir, out, err));
	TRY(check_can_stage(view, *out, err));
	if ((*out)->has_project || !workspace->has_project)
		return KEEL_OK;
	domain = **out;
	domain.has_project = true;
	domain.project = workspace->project;
	return keep(view, &domain, out, err);
}

bool quota_crypt_must_be_set(const struct node *home, const struct store_domain *domain)
{
	return !same_domain(home->as_dir->domain, domain);
}

/* `*known` is false where the store cannot read it. */
static int read_project(struct view *view, const struct node *node, const struct keel_stat *stat,
			struct store_project *out, bool *known, struct keel_error *err)
{
	struct store_dentry dentry;

	TRY(node_store_dentry(view->root, node, &dentry, err));
	*known = STORE(view->root, get_project, dentry, stat, out);
	return KEEL_OK;
}

/* A directory's own domain. For anything else, that of the directory that holds it. */
static int domain_of_entry(struct view *view, struct node *node, const struct store_domain **out,
			   struct keel_error *err)
{
	const struct node *origin = node_origin(node);

	if (node->as_dir)
		return domain_of(view, node, out, err);
	return domain_of(view, (origin->flags & NODE_STAGED ? node->at : origin->home)->parent, out,
			 err);
}

static int check_project_arrival(struct view *view, struct node *node,
				 const struct store_domain *to, bool linked, struct keel_error *err)
{
	const struct node *origin = node_origin(node);
	const struct store_domain *from;
	struct store_project project;
	struct keel_stat stat;
	bool known = false;

	if (!(origin->flags & NODE_STAGED)) {
		TRY(node_identify(view->root, origin, &stat, err));
		TRY(read_project(view, origin, &stat, &project, &known, err));
		TRY(domain_of(view, origin->home->parent, &from, err));
	} else {
		TRY(domain_of_entry(view, node, &from, err));
	}
	if (known && project.id == to->project)
		return KEEL_OK;
	/*
	 * The store may set the ID just for the rename (`enters_any_project`). That evades no
	 * quota, so long as the entry stays within the project.
	 */
	if (same_project(from, to) && (!known || (project.enters_any_project && !linked)))
		return KEEL_OK;
	return FAIL(err, KEEL_EXDEV,
		    "Linux %s into this directory only what has the project ID %u; copy it there",
		    linked ? "links" : "moves", to->project);
}

static bool is_ever_encrypted(uint32_t kind)
{
	return kind == KEEL_FILE || kind == KEEL_DIRECTORY || kind == KEEL_SYMLINK;
}

int quota_crypt_check_arrival(struct view *view, struct node *node, struct node *dir, bool linked,
			      struct keel_error *err)
{
	const struct store_domain *from, *to;

	TRY(domain_of(view, dir, &to, err));
	if (to->has_project)
		TRY(check_project_arrival(view, node, to, linked, err));
	/* A link is made in the workspace first. */
	if (linked && workspace_domain(view)->has_project)
		TRY(check_project_arrival(view, node, workspace_domain(view), linked, err));
	if (!to->encrypted || !is_ever_encrypted(node->kind))
		return KEEL_OK;
	TRY(domain_of_entry(view, node, &from, err));
	if (same_policy(from, to))
		return KEEL_OK;
	return FAIL(err, KEEL_EXDEV,
		    "Linux %s into this encrypted directory only what has the same encryption "
		    "policy; copy it there",
		    linked ? "links" : "moves");
}

static int refuse_wrong_project(const struct node *node, uint32_t project, struct keel_error *err)
{
	return FAIL(err, KEEL_EXDEV,
		    "lacks its directory's project ID %u, so Linux would not let a rollback move "
		    "it back; %s",
		    project,
		    node->as_dir || node->kind == KEEL_FILE ? "give it that ID with `chattr -p`"
							    : "remove it, or create it anew");
}

/* Rename a further link to the entry from staged/ into `trial`. Leaves no such link. */
static int try_link_in(struct keel_tx *tx, const struct node *node, struct dir *trial,
		       struct keel_error *err)
{
	const struct dentry *slot = view_new_slot(&tx->view);
	struct tx_root *root = &tx->root;
	struct store_dentry from, to;
	int rc;

	if (!slot)
		return FAIL_MEMORY(err);
	TRY(node_store_dentry(root, node, &from, err));
	TRY(dir_store_dentry(root, &tx->ws.staged, slot->name, &to, err));
	TRY(STORE(root, link, from, to, err));
	rc = dir_rename(root, &tx->ws.staged, slot->name, trial, slot->name, STORE_NOREPLACE, err);
	TRY(dir_remove(root, rc < 0 ? &tx->ws.staged : trial, slot->name, node->kind, err));
	return rc;
}

/*
 * Where an entry's project cannot be read, test the rename that a rollback would make: move a new
 * link to it into a scratch directory with its directory's project.
 */
static int try_return(struct keel_tx *tx, struct node *node, const struct store_domain *home,
		      struct keel_error *err)
{
	const struct store_domain project = { .has_project = true, .project = home->project };
	struct store_item item = { .kind = KEEL_DIRECTORY,
				   .attrs = { KEEL_ATTR_MODE, .mode = MODE_OWNER_ALL },
				   .domain = &project };
	struct dir trial = { .parent = &tx->ws.staged, .name = "trial" };
	struct change *change = view_open_change(&tx->view, node);
	struct tx_root *root = &tx->root;
	size_t done;
	int rc;

	if (!change)
		return FAIL_MEMORY(err);
	change->ctime_is_ours = true;
	TRY(dir_store_dentry(root, trial.parent, trial.name, &item.dentry, err));
	TRY(STORE(root, create, &item, 1, &done, err));
	rc = try_link_in(tx, node, &trial, err);
	dircache_close(&root->dirs, &trial);
	TRY(dir_remove(root, trial.parent, trial.name, KEEL_DIRECTORY, err));

	if (rc == KEEL_EXDEV)
		return refuse_wrong_project(node, home->project, err);
	if (rc < 0)
		error_prefix(err, "cannot tell whether it has its directory's project ID");
	return rc;
}

/* A dry run has not probed for an exchange, and so gives no node that role. */
static bool is_exchanged(const struct keel_tx *tx, const struct node *node)
{
	const struct node *successor = node->home->now;

	if (!tx_has_flag(tx, KEEL_TX_DRY_RUN))
		return node->role == ROLE_SWAP_OUT;
	return !node->as_dir && successor && !successor->as_dir;
}

/* DOMAIN-3. */
static int check_departure(struct keel_tx *tx, struct node *node, const struct keel_stat *stat,
			   const struct store_domain *home, struct keel_error *err)
{
	const struct store_domain *workspace = workspace_domain(&tx->view);
	const bool checked_on_return =
		home->has_project &&
		!(tx->root.store->exchange_checks_one_project && is_exchanged(tx, node));
	struct store_project project;
	bool known;

	if (!checked_on_return && !workspace->has_project)
		return KEEL_OK;
	TRY(read_project(&tx->view, node, stat, &project, &known, err));
	if (known && project.enters_any_project)
		return KEEL_OK;
	if (known && checked_on_return && project.id != home->project)
		return refuse_wrong_project(node, home->project, err);
	if (known && workspace->has_project && project.id != workspace->project)
		return FAIL(err, KEEL_EXDEV,
			    "has the project ID %u, so Linux would not let it into " PRIVATE_NAME
			    ", which has the root's %u",
			    project.id, workspace->project);
	if (known || !checked_on_return || same_project(home, workspace))
		return KEEL_OK;

	TRY(check_can_stage(&tx->view, home, err));
	if (node->as_dir)
		return FAIL(err, KEEL_EXDEV,
			    "its project ID cannot be read, and without that of its directory a "
			    "rollback could not move it back" UPDATE_ALONE);
	return tx_has_flag(tx, KEEL_TX_DRY_RUN) ? KEEL_OK : try_return(tx, node, home, err);
}

/* DOMAIN-4. The journal stays in the root's project, so that a full one can still be emptied. */
static int protect_journal(struct keel_tx *tx, const struct store_domain *domain,
			   struct keel_error *err)
{
	struct store_domain policy = *domain;

	if (!domain->encrypted || workspace_domain(&tx->view)->encrypted || tx->root.journal_domain)
		return KEEL_OK;
	TRY(check_can_encrypt(&tx->view, domain, err));
	policy.has_project = false;
	policy.project = 0;
	return keep(&tx->view, &policy, &tx->root.journal_domain, err);
}

int quota_crypt_check_planned(struct keel_tx *tx, struct node *node, const struct keel_stat *stat,
			      struct keel_error *err)
{
	const struct store_domain *domain;

	if (node->at) {
		TRY(domain_of(&tx->view, node->at->parent, &domain, err));
		TRY(protect_journal(tx, domain, err));
	}
	if (!node->home || node->flags & NODE_STAGED)
		return KEEL_OK;
	TRY(domain_of(&tx->view, node->home->parent, &domain, err));
	TRY(protect_journal(tx, domain, err));
	return node->role == ROLE_FIXED ? KEEL_OK : check_departure(tx, node, stat, domain, err);
}
