/* The holds of one upstream: their queues, and the pace at which each lets requests go. */
#include "policy/hold.h"

#include "base/quota.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#define FIRST_RATE 20.0

enum {
    /* A burst takes this part of the wait, so that a 429 can still stop the rest of it. */
    BURST_FRACTION = 10,
    MOST_BURSTS = 16,
    SPARSE = 10, /* requests accepted for each 429 */
    DENSE = 2,   /* 429s among that many requests */
    GROWING = 2, /* looks in a row at which the queue was longer */
};

static struct quota holds_in_process;

static double seconds(int64_t span_us)
{
    return (double)span_us / SECOND_US;
}

static struct str key_of(const uint64_t *id)
{
    return (struct str){(const char *)id, sizeof *id};
}

/* ---- The table ---- */

void hold_table_init(struct hold_table *table, struct observer *observer)
{
    *table = (struct hold_table){.observer = observer};
    list_init(&table->holds);
}

static void forget(struct hold_table *table, struct hold *hold)
{
    observer_tell(table->observer, (struct change){CHANGE_HOLD, .hold = {hold->id, 0}});
    table_remove(&table->by_id, &hold->entry);
    list_remove(&hold->link);
    free(hold);
    quota_give_back(&holds_in_process, 1);
}

static bool is_over(const struct hold *hold, int64_t now_us)
{
    int64_t quiet_since_us = time_max(hold->until_us, hold->busy_us);
    return hold->count == 0 && now_us > quiet_since_us + hold->wait_us + SECOND_US;
}

void hold_table_sweep(struct hold_table *table, int64_t now_us)
{
    LIST_EACH (node, &table->holds) {
        if (is_over(CONTAINER_OF(node, struct hold, link), now_us)) {
            forget(table, CONTAINER_OF(node, struct hold, link));
        }
    }
}

void hold_table_fini(struct hold_table *table)
{
    table->observer = NULL;
    hold_table_sweep(table, NEVER_US);
    table_fini(&table->by_id);
}

struct hold *hold_find(struct hold_table *table, uint64_t id, int64_t now_us)
{
    struct table_entry *entry = table_find(&table->by_id, key_of(&id));
    struct hold *hold = entry ? CONTAINER_OF(entry, struct hold, entry) : NULL;
    if (hold != NULL && is_over(hold, now_us)) {
        forget(table, hold);
        return NULL;
    }
    return hold;
}

static bool make_room(struct hold_table *table)
{
    LIST_EACH (node, &table->holds) {
        if (table->by_id.count < HOLDS_PER_UPSTREAM) {
            break;
        }
        if (CONTAINER_OF(node, struct hold, link)->count == 0) {
            forget(table, CONTAINER_OF(node, struct hold, link));
        }
    }
    return table->by_id.count < HOLDS_PER_UPSTREAM &&
           quota_take(&holds_in_process, 1, HOLDS_PER_PROCESS);
}

static struct hold *add(struct hold_table *table, uint64_t id, int64_t wait_us, int64_t now_us)
{
    if (!make_room(table)) {
        return NULL;
    }
    struct hold *hold = malloc(sizeof *hold);
    if (hold != NULL) {
        *hold = (struct hold){.id = id, .accepted_us = now_us, .bursts = 1};
    }
    if (hold == NULL || !table_insert(&table->by_id, &hold->entry, key_of(&hold->id))) {
        free(hold);
        quota_give_back(&holds_in_process, 1);
        return NULL;
    }
    list_init(&hold->link);
    list_init(&hold->queue);
    observer_tell(table->observer, (struct change){CHANGE_HOLD, .hold = {id, wait_us}});
    return hold;
}

/* ---- The pace ---- */

static void learn_from_round(struct hold *hold)
{
    int accepted = hold->sent - hold->rejected;
    int64_t waits = time_max(hold->paused_us - hold->resumed_us, 0) / hold->wait_us + 1;
    double flowed = seconds(waits * hold->wait_us);
    int planned = hold->bursts * hold->burst;
    bool confirmed = accepted >= planned - hold->burst / 4 && accepted <= planned + hold->burst / 4;
    hold->bursts = confirmed ? MIN(2 * hold->bursts, MOST_BURSTS) : 1;
    if (!confirmed && hold->rejected <= DENSE + accepted / SPARSE) {
        /* They may have come thick by chance. */
        hold->limit = HOLD_LIMIT_ASSUMED;
        hold->density = 0;
    }
    if (accepted >= hold->burst) {
        hold->ceiling = hold->rate;
    }
    hold->evenly |= 2 * accepted < hold->burst;
    hold->accepted_us = hold->paused_us;
    if (hold->evenly) {
        hold->burst = 0;
        hold->rate = 0.8 * hold->ceiling;
    } else {
        hold->burst = confirmed ? hold->burst : (int)(accepted / waits);
        hold->rate = fmax(accepted / flowed, hold->rate / 2);
    }
}

/* A round in which nothing was accepted was too early, and says nothing of the pace. */
static void resume(struct hold *hold)
{
    if (hold->rate == 0) {
        hold->ceiling = hold->rate = fmax(FIRST_RATE, hold->count / seconds(hold->wait_us));
    } else if (hold->sent > hold->rejected) {
        learn_from_round(hold);
    }
    hold->paused = false;
    hold->sent = hold->rejected = 0;
    hold->resumed_us = hold->next_us = hold->until_us;
}

/* It doubles in about a second, but creeps while it is near a rate that was objected to. */
static void speed_up(struct hold *hold)
{
    bool wary = hold->evenly && hold->rate < 1.1 * hold->ceiling;
    hold->rate += wary ? fmin(0.01 * hold->rate, 0.05) : fmin(0.05 * hold->rate, 0.7);
}

/* Counts one request as gone, if its turn has come. */
static bool take_turn(struct hold *hold, int64_t now_us)
{
    if (hold->paused && now_us >= hold->until_us) {
        resume(hold);
    }
    if (hold->paused || now_us < hold->next_us) {
        return false;
    }
    hold->density -= hold->density / SPARSE;
    int64_t gap_us = (int64_t)(SECOND_US / hold->rate);
    int64_t earliest_us = 0;
    if (++hold->sent < hold->bursts * hold->burst) {
        earliest_us = hold->resumed_us + hold->sent / hold->burst * hold->wait_us;
        gap_us = time_min(gap_us, hold->wait_us / BURST_FRACTION / hold->burst);
    } else if (hold->count > 0) {
        speed_up(hold);
    }
    hold->next_us =
        time_max(time_max(hold->next_us, now_us - WAITER_CATCH_UP_US) + gap_us, earliest_us);
    return true;
}

/* ---- The queue ---- */

static void measure_growth(struct hold *hold, int64_t now_us)
{
    if (hold->growth < GROWING &&
        now_us >= hold->measured_us + time_max(hold->wait_us, SECOND_US)) {
        bool longer = hold->earlier_count > 0 && hold->count > hold->earlier_count;
        hold->growth = longer ? hold->growth + 1 : 0;
        hold->earlier_count = hold->count;
        hold->measured_us = now_us;
    }
}

static void count_out(struct hold_table *table, struct hold *hold)
{
    table->waiting--;
    if (--hold->count == 0) {
        hold->growth = hold->earlier_count = 0;
    }
}

static void answer_next(struct hold_table *table, struct hold *hold, enum answer answer)
{
    struct list *next = hold->growth == GROWING ? hold->queue.prev : hold->queue.next;
    waiter_answer(CONTAINER_OF(next, struct waiter, link), answer);
    count_out(table, hold);
}

void hold_table_clear(struct hold_table *table)
{
    LIST_EACH (node, &table->holds) {
        struct hold *hold = CONTAINER_OF(node, struct hold, link);
        while (hold->count > 0) {
            answer_next(table, hold, ANSWER_GRANTED);
        }
        forget(table, hold);
    }
}

/* Whether this 429 leaves the requests flowing, to see if the others are refused too. */
static bool is_stray(struct hold *hold)
{
    if (hold->limit == HOLD_LIMIT_ASSUMED && !hold->paused &&
        hold->sent >= SPARSE * (hold->rejected + 1)) {
        hold->limit = HOLD_LIMIT_DOUBTED;
    }
    if (hold->limit == HOLD_LIMIT_DOUBTED && ++hold->density >= DENSE) {
        hold->limit = HOLD_LIMIT_PROVEN;
    }
    return hold->limit == HOLD_LIMIT_DOUBTED;
}

bool hold_on_limit(struct hold_table *table, uint64_t id, int64_t wait_us, int64_t patience_us,
                   int64_t now_us)
{
    struct hold *hold = hold_find(table, id, now_us);
    if (hold == NULL && (hold = add(table, id, wait_us, now_us)) == NULL) {
        return false;
    }
    list_remove(&hold->link);
    list_append(&table->holds, &hold->link);
    if (is_stray(hold)) {
        hold->rejected++;
        hold->busy_us = now_us;
        return false;
    }
    if (!hold->paused) {
        hold->paused = true;
        hold->paused_us = now_us;
    }
    hold->rejected++;
    hold->wait_us = wait_us;
    hold->until_us = time_max(hold->until_us, now_us + wait_us);
    bool hopeless = hold->sent <= hold->rejected && now_us - hold->accepted_us >= patience_us;
    while (hopeless && hold->count > 0) {
        answer_next(table, hold, ANSWER_REFUSED);
    }
    return true;
}

bool hold_lets_pass(struct hold *hold, int64_t now_us)
{
    return hold->count == 0 && take_turn(hold, now_us);
}

void hold_join(struct hold_table *table, struct hold *hold, struct waiter *waiter)
{
    waiter_enqueue_by_age(&hold->queue, waiter);
    hold->count++;
    table->waiting++;
}

void hold_leave(struct hold_table *table, struct hold *hold, struct waiter *waiter)
{
    bool was_first = waiter_is_first(&hold->queue, waiter);
    list_remove(&waiter->link);
    count_out(table, hold);
    if (was_first) {
        waiter_wake_first(&hold->queue);
    }
}

int64_t hold_poll(struct hold_table *table, struct hold *hold, struct waiter *waiter,
                  int64_t now_us)
{
    if (!waiter_is_first(&hold->queue, waiter)) {
        return NEVER_US;
    }
    hold->busy_us = now_us;
    while (hold->count > 0 && take_turn(hold, now_us)) {
        measure_growth(hold, now_us);
        answer_next(table, hold, ANSWER_GRANTED);
    }
    if (waiter->answer != ANSWER_PENDING) {
        waiter_wake_first(&hold->queue);
    }
    return hold->paused ? hold->until_us : hold->next_us;
}
