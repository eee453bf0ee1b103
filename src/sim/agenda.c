/* An event lies at the level of the highest base-64 digit in which its time differs from now. */
#include "sim/agenda.h"

#include <stdlib.h>

enum {
    FIRST_CAPACITY = 16,
    KEPT_CAPACITY = 4096, /* or each slot would hold on to its busiest moment's memory */
};

static void slot_release(struct agenda_slot *slot)
{
    free(slot->items);
    *slot = (struct agenda_slot){0};
}

void agenda_fini(struct agenda *agenda)
{
    for (int level = 0; level < AGENDA_LEVELS; level++) {
        for (int digit = 0; digit < AGENDA_SLOTS; digit++) {
            slot_release(&agenda->slots[level][digit]);
        }
    }
}

static bool slot_grow(struct agenda_slot *slot)
{
    size_t capacity = slot->capacity == 0 ? FIRST_CAPACITY : slot->capacity * 2;
    struct appointment *items = reallocarray(slot->items, capacity, sizeof(*items));
    if (items == NULL) {
        return false;
    }
    slot->items = items;
    slot->capacity = capacity;
    return true;
}

void agenda_add(struct agenda *agenda, int64_t at_us, void *subject)
{
    int top_bit = 63 - __builtin_clzll((uint64_t)(at_us ^ agenda->now_us) | 1);
    int level = top_bit / AGENDA_DIGIT_BITS;
    int digit = (int)(at_us >> (level * AGENDA_DIGIT_BITS)) & (AGENDA_SLOTS - 1);
    struct agenda_slot *slot = &agenda->slots[level][digit];
    if (slot->count == slot->capacity && !slot_grow(slot)) {
        agenda->out_of_memory = true;
        return;
    }
    slot->items[slot->count++] = (struct appointment){at_us, subject};
    agenda->occupied[level] |= UINT64_C(1) << digit;
    if (level == 0 && subject != NULL) {
        prefetch(subject, agenda->subject_size);
    }
}

static void vacate_first(struct agenda *agenda, int level, struct agenda_slot *slot)
{
    agenda->occupied[level] &= agenda->occupied[level] - 1;
    slot->taken = slot->count = 0;
    if (slot->capacity > KEPT_CAPACITY) {
        slot_release(slot);
    }
}

/* Moves the clock to the start of the slot, which spreads its events over the lower levels. */
static void cascade(struct agenda *agenda, int level, struct agenda_slot *slot)
{
    int shift = level * AGENDA_DIGIT_BITS;
    agenda->now_us = slot->items[0].at_us >> shift << shift;
    for (size_t i = 0; i < slot->count; i++) {
        agenda_add(agenda, slot->items[i].at_us, slot->items[i].subject);
    }
    vacate_first(agenda, level, slot);
}

bool agenda_next(struct agenda *agenda, void **subject)
{
    int level = 0;
    while (level < AGENDA_LEVELS && !agenda->out_of_memory) {
        if (agenda->occupied[level] == 0) {
            level++;
            continue;
        }
        struct agenda_slot *slot = &agenda->slots[level][__builtin_ctzll(agenda->occupied[level])];
        if (level > 0 && slot->count > 1) {
            cascade(agenda, level, slot);
            level = 0;
            continue;
        }
        struct appointment next = slot->items[slot->taken++];
        if (slot->taken == slot->count) {
            vacate_first(agenda, level, slot);
        }
        agenda->now_us = next.at_us;
        *subject = next.subject;
        return true;
    }
    return false;
}

void *agenda_peek(const struct agenda *agenda)
{
    if (agenda->occupied[0] == 0) {
        return NULL;
    }
    const struct agenda_slot *slot = &agenda->slots[0][__builtin_ctzll(agenda->occupied[0])];
    return slot->items[slot->taken].subject;
}
