/* Finds the word that a mistyped one was meant to be. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* Set `typed` and leave the rest zero. */
struct suggestion {
    const char *typed;
    const char *nearest; /* NULL until a word is offered */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *word);

/* Whether the nearest word is near enough to be what was meant. */
bool suggestion_is_likely(const struct suggestion *suggestion);

/* Adds "; did you mean …?" to the error, if the nearest word is likely. Always false. */
bool suggestion_append(const struct suggestion *suggestion, struct error *error);
