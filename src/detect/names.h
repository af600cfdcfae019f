/* names.h - the names that a volume goes by, and the choice of a volume by one of them. */
#ifndef DETECT_NAMES_H
#define DETECT_NAMES_H

#include "detect/detect.h"

/* Names are read only on request. One that is damaged or cannot be read stays empty. */
void detect_names(const struct detect_image *image, const struct detect_volume *volume,
		  struct keel_volume_names *out);

/*
 * The volume that IMAGE@label=NAME names: the only one with this label or GPT name. Its format is
 * never NULL. A failure lists the choices: KEEL_ENOENT if none fits, KEEL_EINVAL if several do.
 */
MUST_CHECK int detect_choose_label(const struct detect_image *image,
				   const struct detect_layout *layout, struct span name,
				   struct detect_volume *out, struct keel_error *err);

#endif
