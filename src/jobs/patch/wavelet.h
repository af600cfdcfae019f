/*
 * wavelet.h - a wavelet matrix: an array of numbers, stored so that any slice of it can be read as
 * if that slice were sorted. A query takes one step for each bit of the largest number.
 */
#ifndef JOBS_PATCH_WAVELET_H
#define JOBS_PATCH_WAVELET_H

#include "base/compiler.h"

/* All zeros means that the matrix has not been built. */
struct wavelet {
	struct wavelet_word *words; /* a row for each bit */
	size_t count, row_words;
	unsigned bits;
};

/* The indices from `first` up to, but without, `end`. */
struct slice {
	size_t first, end;
};

/* Each of the values is below `count`. False when out of memory. */
MUST_CHECK bool wavelet_build(struct wavelet *wavelet, const uint32_t *values, size_t count);
void wavelet_free(struct wavelet *wavelet);

size_t wavelet_count_below(const struct wavelet *wavelet, struct slice slice, size_t limit);

/* The nth smallest value in the slice, from 0. */
size_t wavelet_nth(const struct wavelet *wavelet, struct slice slice, size_t nth);

#endif
