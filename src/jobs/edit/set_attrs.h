/*
 * set_attrs.h - the steps that chmod, chown and touch share: they find each operand, and set
 * attributes on it or on its whole tree.
 */
#ifndef JOBS_EDIT_SET_ATTRS_H
#define JOBS_EDIT_SET_ATTRS_H

#include "jobs/edit/edit.h"

/* The attributes to give an entry that has `stat`. An empty mask leaves it alone. */
typedef struct keel_attrs choose_attrs_fn(struct edit *edit, const struct keel_stat *stat);

/* Resolve an operand, through a final symlink too unless KEEL_EDIT_NO_FOLLOW says otherwise. */
MUST_CHECK int set_attrs_find(const struct edit *edit, const char *arg, struct operand *out,
			      struct keel_error *err);

/* For struct edit_ops. */
edit_step_fn set_attrs_declare;

/* Stage the attributes of the operand and, if `recursive`, of all below it. */
MUST_CHECK int set_attrs_stage(struct edit *edit, const struct operand *operand, bool recursive,
			       choose_attrs_fn *choose, struct keel_error *err);

#endif
