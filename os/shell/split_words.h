/* split_words.h - splits a command line into words. */
#ifndef SHELL_SPLIT_WORDS_H
#define SHELL_SPLIT_WORDS_H

#include "shell/shell.h"

typedef VEC(char *) word_list;

/*
 * Split a line in place. Blanks end a word, and a word that starts with # ends the line.
 * Single quotes keep everything; elsewhere a backslash keeps the next byte, or is \n, \t or \xNN.
 */
MUST_CHECK int split_words(char *line, word_list *out, struct keel_error *err);

#endif
