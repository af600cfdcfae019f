/*
 * quota_crypt.h - keeps renames possible in trees with project quotas or fscrypt encryption.
 *
 * A directory's project ID and encryption policy are together called its domain. Linux lets any
 * entry be renamed out of such a directory, but fails with EXDEV to rename in one of another
 * domain. A commit moves entries both ways, and a rollback must be able to reverse every move. So:
 *
 * DOMAIN-1  A new entry is staged with the domain of the directory that it is created for.
 * DOMAIN-2  An entry is renamed or linked only into a directory that accepts it.
 * DOMAIN-3  An entry leaves a directory only if it can enter the workspace, and come back.
 * DOMAIN-4  A journal that holds names from an encrypted directory is encrypted.
 *
 * Each function is called with the lock held, after tx_begin_change(). A refusal does not spoil
 * `tx`.
 */
#ifndef TX_STAGE_QUOTA_CRYPT_H
#define TX_STAGE_QUOTA_CRYPT_H

#include "tx/stage/tx.h"

/* Make the new workspace accept entries of any project, if possible. A dry run only predicts it. */
MUST_CHECK int quota_crypt_prepare_workspace(struct keel_tx *tx, struct keel_error *err);

/* DOMAIN-1: the domain that a new entry in `dir` has, and whether we can stage such an entry. */
MUST_CHECK int quota_crypt_for_new_entry(struct view *view, struct node *dir,
					 const struct store_domain **out, struct keel_error *err);

/* Whether an entry that is created in `home`, which is in the workspace, would lack `domain`. */
bool quota_crypt_must_be_set(const struct node *home, const struct store_domain *domain);

/* Check DOMAIN-2 before `node` is renamed into `dir` or, if `linked`, hard-linked into it. */
MUST_CHECK int quota_crypt_check_arrival(struct view *view, struct node *node, struct node *dir,
					 bool linked, struct keel_error *err);

/* Check DOMAIN-3 and DOMAIN-4 for a node in the plan. */
MUST_CHECK int quota_crypt_check_planned(struct keel_tx *tx, struct node *node,
					 const struct keel_stat *stat, struct keel_error *err);

#endif
