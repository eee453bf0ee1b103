/*
 * The hold: after a 429 that names a wait, the same caller's requests on that route queue until the
 * wait is over, and then leave at a pace that the upstream accepts.
 *
 * The pace is learned from one 429 to the next. Most limits refill in a lump, so as many requests
 * as were accepted last time leave quickly, and the rest at a rate that keeps rising. Each 429
 * wastes a round trip and part of a wait, so a burst that proves right is repeated a few times
 * first. If a burst is mostly refused, the limit wants even spacing, and the rate stays just under
 * the one at which it last objected.
 *
 * A 429 may also be about one object, or one in fifty at random, and pausing for each of those
 * would starve the rest. So once 429s have proved sparse, they pause nothing until they come thick.
 */
#pragma once

#include "base/table.h"
#include "policy/observer.h"
#include "policy/waiter.h"

enum {
    HOLDS_PER_UPSTREAM = 1024,
    HOLDS_PER_PROCESS = 65536,
};

/* Whether the 429s come from a rate limit. */
enum hold_limit {
    HOLD_LIMIT_ASSUMED,
    HOLD_LIMIT_DOUBTED, /* they have been sparse, and pause nothing */
    HOLD_LIMIT_PROVEN,  /* they came thick while in doubt */
};

struct hold {
    struct table_entry entry;
    struct list link;
    uint64_t id;
    struct list queue; /* in order of age */
    int count;

    int64_t wait_us; /* the latest that was named */
    int64_t until_us;
    int64_t next_us; /* when the next request may leave */
    int64_t busy_us; /* when a request last had to wait */

    /* A round lasts from the end of one wait to the end of the next. */
    bool paused;
    int sent, rejected;
    int64_t resumed_us, paused_us;
    int64_t accepted_us; /* the end of the last round in which the upstream took anything */

    int burst;      /* the requests that leave quickly after a wait */
    int bursts;     /* to send, one for each wait, before asking for more */
    double rate;    /* requests a second */
    double ceiling; /* the rate at the last 429 outside a burst */
    bool evenly;    /* the limit wants even spacing, and no bursts */

    enum hold_limit limit;
    double density; /* while in doubt: the 429s among about the last ten requests */

    /* A queue that keeps growing serves its newest first, whose clients are still there. */
    int growth, earlier_count;
    int64_t measured_us;
};

struct hold_table {
    struct observer *observer;
    struct table by_id;
    struct list holds; /* the one that was limited longest ago first */
    int waiting;
};

void hold_table_init(struct hold_table *table, struct observer *observer);

/* No request may be waiting. */
void hold_table_fini(struct hold_table *table);

/* Lets every waiting request go, and forgets every hold. */
void hold_table_clear(struct hold_table *table);

/* Forgets the holds that have had nothing to do for a while. */
void hold_table_sweep(struct hold_table *table, int64_t now_us);

/*
 * The upstream named a wait. Once it has accepted nothing for `patience_us`, those that wait are
 * refused. False when this 429 holds nothing: it is a stray one, or there is no room.
 */
bool hold_on_limit(struct hold_table *table, uint64_t id, int64_t wait_us, int64_t patience_us,
                   int64_t now_us);

/* NULL when that traffic is not held. A hold with no waiters lasts only until the next call. */
struct hold *hold_find(struct hold_table *table, uint64_t id, int64_t now_us);

/* Whether a request may go without queueing, in which case it counts as gone. */
bool hold_lets_pass(struct hold *hold, int64_t now_us);

void hold_join(struct hold_table *table, struct hold *hold, struct waiter *waiter);

/* Both are for a waiter that has had no answer yet. The second returns when to call again. */
void hold_leave(struct hold_table *table, struct hold *hold, struct waiter *waiter);
int64_t hold_poll(struct hold_table *table, struct hold *hold, struct waiter *waiter,
                  int64_t now_us);
