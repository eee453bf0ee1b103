/* The fields that retryd adds to a head, and those that it leaves out. */
#pragma once

#include "base/address.h"
#include "http/head.h"

enum {
    MAX_ADDED_FIELDS = 20
};

struct edits {
    uint64_t dropped;
    size_t count;
    struct field added[MAX_ADDED_FIELDS];
    char digits[MAX_ADDED_FIELDS][STR_COUNT_SIZE];
    char address[ADDRESS_TEXT_SIZE]; /* room for the value of X-Forwarded-For */
};

/* Leaves the arrays untouched: every request passes here twice. */
static inline void edits_init(struct edits *edits, uint64_t dropped)
{
    edits->dropped = dropped;
    edits->count = 0;
}

/* `value` is borrowed, and is never a peer's unchecked text. */
static inline void edits_append(struct edits *edits, enum field_id id, struct str value)
{
    edits->added[edits->count++] = field_make(id, value);
}

static inline void edits_replace(struct edits *edits, enum field_id id, struct str value)
{
    edits->dropped |= FIELD_BIT(id);
    edits_append(edits, id, value);
}

static inline void edits_replace_count(struct edits *edits, enum field_id id, int64_t count)
{
    edits_replace(edits, id, str_from_count((uint64_t)count, edits->digits[edits->count]));
}

static inline void edits_apply(const struct edits *edits, struct outgoing *head)
{
    head->dropped = edits->dropped;
    head->added = edits->added;
    head->added_count = edits->count;
}
