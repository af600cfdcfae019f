/*
 * model.h - a slow and simple statement of the index's rules, for plain archives and merged
 * layers: the tree is a list of whole paths, and every step searches all of it.
 */
#ifndef TESTS_ARCHIVE_INDEX_MODEL_H
#define TESTS_ARCHIVE_INDEX_MODEL_H

#include "unit/archive/index/fixture.h"

/*
 * Load `script` into the new `rig` and into the model. Require that both refuse it, or both give
 * the same listing. Returns the rig's status.
 */
int model_compare(struct rig *rig, struct span script);

#endif
