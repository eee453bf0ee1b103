/*
 * The virtual clock and its pending events. It is a hierarchical timing wheel, so an event costs
 * the same however many others wait. Events of one instant come out in the order they went in.
 */
#pragma once

#include "base/time.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    AGENDA_DIGIT_BITS = 6,
    AGENDA_SLOTS = 1 << AGENDA_DIGIT_BITS,
    AGENDA_LEVELS = 11,
    CACHE_LINE = 64,
};

/* One pending event. */
struct appointment {
    int64_t at_us;
    void *subject;
};

struct agenda_slot {
    struct appointment *items;
    size_t taken, count, capacity;
};

/* All zeros is an empty agenda at time 0. */
struct agenda {
    int64_t now_us;
    size_t subject_size; /* this much of a subject is fetched into the cache as its time nears */
    bool out_of_memory;
    uint64_t occupied[AGENDA_LEVELS];
    struct agenda_slot slots[AGENDA_LEVELS][AGENDA_SLOTS];
};

void agenda_fini(struct agenda *agenda);

/* `at_us` is not in the past. A failure sets out_of_memory. */
void agenda_add(struct agenda *agenda, int64_t at_us, void *subject);

/* Moves the clock to the earliest event. False when there is none, or memory has run out. */
bool agenda_next(struct agenda *agenda, void **subject);

/* The subject of the next event if that is imminent, or else NULL. */
void *agenda_peek(const struct agenda *agenda);

/* A large run spends most of its time waiting for memory, so it asks for it ahead. */
static inline void prefetch(const void *object, size_t size)
{
    for (size_t offset = 0; offset < size; offset += CACHE_LINE) {
        __builtin_prefetch((const char *)object + offset);
    }
}
