/* Why requests failed, as a few counts. */
#pragma once

#include "http/failure.h"
#include "policy/stop.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CAUSES_KEPT = 4,
    CAUSE_NAME_SIZE = 32,
    CAUSE_TEXT_SIZE = 192,
};

enum cause_kind {
    CAUSE_ANSWER,  /* `code` is a status, or a gRPC status as a member of an outcome_set */
    CAUSE_FAILURE, /* `code` is an enum failure */
    CAUSE_CUT,     /* likewise, after the response had begun */
    CAUSE_SILENCE, /* the client left while the upstream had its request */
    CAUSE_UNSENT,  /* `code` is an enum stop */
};

struct cause {
    enum cause_kind kind : 16;
    int code : 16;
    uint32_t count;
    const char *detail; /* a constant phrase about the latest, or NULL */
    int64_t last_us;
};

/* All zeros has none. */
struct causes {
    struct cause items[CAUSES_KEPT];
};

/* When there is no room, it takes the place of the one that explains least. */
void causes_add(struct causes *causes, struct cause cause);
void causes_merge(struct causes *sum, const struct causes *part);

/* What is wrong now: the commonest of the latest causes that explain. Its count is 0 with none. */
struct cause causes_latest(const struct causes *causes);

/* Puts the one that explains most first, and returns how many there are. */
size_t causes_sort(struct causes *causes);

/* One word, such as "500" or "certificate". Returns a constant or `space`. */
const char *cause_name(const struct cause *cause, char space[CAUSE_NAME_SIZE]);

/* A sentence for a person. Returns `space`. */
const char *cause_text(const struct cause *cause, char space[CAUSE_TEXT_SIZE]);
