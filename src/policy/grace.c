/* The restart grace. Only the first waiter keeps time; it wakes the next as it leaves. */
#include "policy/grace.h"

#define PROBE_EVERY_US (100 * MILLISECOND_US)
#define SLOWEST_PACE_US MILLISECOND_US
/* A backlog that would take longer than this leaves at a faster pace. */
#define LONGEST_RELEASE_US (2 * SECOND_US)

void grace_init(struct grace *grace)
{
    *grace = (struct grace){.pace_us = SLOWEST_PACE_US};
    list_init(&grace->queue);
}

void grace_on_refused(struct grace *grace, int64_t now_us)
{
    if (!grace->refusing) {
        grace->refusing = true;
        grace->began_us = now_us;
        grace->probe_at_us = now_us + PROBE_EVERY_US;
    }
}

void grace_on_connected(struct grace *grace, int64_t now_us)
{
    if (grace->refusing) {
        grace->refusing = false;
        grace->release_at_us = now_us + grace->pace_us;
        waiter_wake_first(&grace->queue);
    }
}

void grace_join(struct grace *grace, struct waiter *waiter, int64_t length_us)
{
    waiter_enqueue_by_age(&grace->queue, waiter);
    grace->count++;
    grace->longest_us = time_max(grace->longest_us, length_us);
    grace->pace_us = time_min(grace->pace_us, LONGEST_RELEASE_US / grace->count);
}

void grace_leave(struct grace *grace, struct waiter *waiter)
{
    bool was_first = waiter_is_first(&grace->queue, waiter);
    list_remove(&waiter->link);
    if (--grace->count == 0) {
        grace->longest_us = 0;
        grace->pace_us = SLOWEST_PACE_US;
    } else if (was_first) {
        waiter_wake_first(&grace->queue);
    }
}

static enum grace_turn poll_probe(struct grace *grace, struct waiter *waiter, int64_t ends_us,
                                  int64_t now_us, int64_t *until_us)
{
    if (now_us < grace->probe_at_us) {
        *until_us = time_min(grace->probe_at_us, ends_us);
        return GRACE_STAY;
    }
    grace->probe_at_us = now_us + PROBE_EVERY_US;
    /* So that it comes back ahead of those that arrived in the same tick of the clock. */
    waiter->arrived_us--;
    return GRACE_PROBE;
}

static enum grace_turn poll_release(struct grace *grace, int64_t from_us, int64_t now_us,
                                    int64_t *until_us)
{
    int64_t turn_us =
        time_max(time_max(grace->release_at_us, from_us), now_us - WAITER_CATCH_UP_US);
    if (now_us < turn_us) {
        *until_us = turn_us;
        return GRACE_STAY;
    }
    grace->release_at_us = turn_us + grace->pace_us;
    return GRACE_GO;
}

/* One whose grace is shorter than others' does not wait for theirs to end. */
static enum grace_turn poll_behind(const struct grace *grace, int64_t length_us, int64_t now_us,
                                   int64_t *until_us)
{
    bool shorter = grace->refusing && length_us < grace->longest_us;
    *until_us = shorter ? grace->began_us + length_us : NEVER_US;
    return now_us < *until_us ? GRACE_STAY : GRACE_GO;
}

enum grace_turn grace_poll(struct grace *grace, struct waiter *waiter, int64_t length_us,
                           int64_t now_us, int64_t *until_us)
{
    int64_t ends_us = grace->began_us + length_us;
    enum grace_turn turn;
    if (!waiter_is_first(&grace->queue, waiter)) {
        turn = poll_behind(grace, length_us, now_us, until_us);
    } else if (grace_holds(grace, length_us, now_us)) {
        turn = poll_probe(grace, waiter, ends_us, now_us, until_us);
    } else {
        turn = poll_release(grace, grace->refusing ? ends_us : 0, now_us, until_us);
    }
    if (turn != GRACE_STAY) {
        grace_leave(grace, waiter);
    }
    return turn;
}
