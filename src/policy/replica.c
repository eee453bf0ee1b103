/* The choice of a replica, and how each result moves its health. */
#include "policy/replica.h"

#include <math.h>

#define FIRST_PAUSE_US (250 * MILLISECOND_US)
#define LONGEST_PAUSE_US (5 * SECOND_US)
/* The interval between requests halves with each success, from the first of these to the last. */
#define FIRST_INTERVAL_US (128 * MILLISECOND_US)
#define LAST_INTERVAL_US MILLISECOND_US
/* A run of failures sets a replica aside when the others would have one this seldom. */
#define UNLIKELY 0.002

enum {
    SHORTEST_RUN = 3,
    SHARE_SAMPLES = 16,
};

/* From the last resort to the best choice. */
enum rank {
    RANK_BARRED,
    RANK_ASKED_TO_WAIT,
    RANK_FAILING_AND_TRIED,
    RANK_FAILING,
    RANK_TRIED,
    RANK_READY,
    RANK_PREFERRED,
};

static struct replica *replica_at(struct list *node)
{
    return CONTAINER_OF(node, struct replica, link);
}

static bool is_waiting(const struct replica *replica, int64_t now_us)
{
    return replica->health == REPLICA_ASKED_TO_WAIT && now_us < replica->ready_us;
}

static enum rank rank_of(const struct replica *replica, const struct replica_wish *wish,
                         int64_t now_us)
{
    bool resting = replica->health != REPLICA_HEALTHY && now_us < replica->ready_us;
    if (wish->excluded >> replica->url->index & 1) {
        return RANK_BARRED;
    }
    if (is_waiting(replica, now_us)) {
        return wish->moving_on ? RANK_BARRED : RANK_ASKED_TO_WAIT;
    }
    if (wish->tried & replica->bit) {
        return resting || replica->failure_run >= SHORTEST_RUN ? RANK_FAILING_AND_TRIED
                                                               : RANK_TRIED;
    }
    if (resting) {
        return RANK_FAILING;
    }
    return wish->preferred >> replica->url->index & 1 ? RANK_PREFERRED : RANK_READY;
}

struct replica *replica_choose(struct replica_set *set, const struct replica_wish *wish,
                               int64_t now_us)
{
    struct replica *best = NULL;
    enum rank best_rank = RANK_BARRED;
    LIST_EACH (node, &set->replicas) {
        struct replica *replica = replica_at(node);
        enum rank rank = rank_of(replica, wish, now_us);
        if (rank > best_rank || (best != NULL && rank == best_rank && replica->load < best->load)) {
            best = replica;
            best_rank = rank;
        }
    }
    if (best != NULL) {
        best->load++;
        best->ready_us = time_max(best->ready_us, now_us + best->interval_us);
        list_remove(&best->link);
        list_append(&set->replicas, &best->link);
    }
    return best;
}

static void set_health(struct replica_set *set, struct replica *replica, enum replica_health health,
                       int64_t interval_us, int64_t ready_us)
{
    bool was_serving = replica_is_serving(replica);
    replica->health = health;
    replica->interval_us = interval_us;
    replica->ready_us = ready_us;
    if (replica_is_serving(replica) != was_serving) {
        observer_tell(set->observer, (struct change){CHANGE_REPLICA, .replica = replica});
    }
}

static void count(struct replica *replica, bool failed)
{
    replica->failure_run = failed ? replica->failure_run + (replica->failure_run < INT16_MAX) : 0;
    replica->failure_share += ((float)failed - replica->failure_share) / SHARE_SAMPLES;
}

void replica_on_success(struct replica_set *set, struct replica *replica, int64_t now_us)
{
    replica->broken_run = replica->failure_run;
    count(replica, false);
    if (replica->health == REPLICA_HEALTHY || is_waiting(replica, now_us)) {
        return;
    }
    int64_t interval_us = time_min(replica->interval_us / 2, FIRST_INTERVAL_US);
    if (interval_us >= LAST_INTERVAL_US) {
        set_health(set, replica, REPLICA_EASING, interval_us, now_us + interval_us);
    } else {
        replica->pause_us = 0;
        set_health(set, replica, REPLICA_HEALTHY, 0, now_us);
    }
}

static void set_aside(struct replica_set *set, struct replica *replica, int64_t now_us)
{
    replica->pause_us = time_min(time_max(2 * replica->pause_us, FIRST_PAUSE_US), LONGEST_PAUSE_US);
    replica->set_aside_us = now_us;
    set_health(set, replica, REPLICA_SET_ASIDE, replica->pause_us, now_us + replica->pause_us);
}

/* The other replica that fails least among those in the rotation. NULL when this is the last. */
static const struct replica *best_other(struct replica_set *set, const struct replica *replica)
{
    const struct replica *best = NULL;
    LIST_EACH (node, &set->replicas) {
        const struct replica *other = replica_at(node);
        if (other != replica && replica_is_serving(other) &&
            (best == NULL || other->failure_share < best->failure_share)) {
            best = other;
        }
    }
    return best;
}

/* Attempts that were under way together fail together, and must not lengthen one pause each. */
static bool has_just_been_set_aside(const struct replica *replica, int64_t now_us)
{
    return is_waiting(replica, now_us) || (replica->health == REPLICA_SET_ASIDE &&
                                           now_us < replica->set_aside_us + replica->pause_us);
}

void replica_on_failure(struct replica_set *set, struct replica *replica, int64_t now_us)
{
    count(replica, true);
    const struct replica *other = best_other(set, replica);
    if (other == NULL || has_just_been_set_aside(replica, now_us)) {
        return;
    }
    bool stands_out = replica->failure_run >= SHORTEST_RUN && other->failure_run == 0 &&
                      pow(other->failure_share, replica->failure_run) < UNLIKELY;
    bool still_worse =
        replica->health != REPLICA_HEALTHY && replica->failure_share > 2 * other->failure_share;
    if (stands_out || still_worse) {
        set_aside(set, replica, now_us);
    }
}

void replica_on_cut(struct replica_set *set, struct replica *replica, int64_t now_us)
{
    replica->failure_run += replica->broken_run;
    replica->broken_run = 0;
    replica_on_failure(set, replica, now_us);
}

void replica_on_unreachable(struct replica_set *set, struct replica *replica, int64_t now_us)
{
    count(replica, true);
    if (best_other(set, replica) != NULL && !has_just_been_set_aside(replica, now_us)) {
        set_aside(set, replica, now_us);
    }
}

/* A name's address in the other family is often the same server, or none at all. */
static bool can_stand_in(const struct replica *other, const struct replica *replica)
{
    return other != replica && other->health == REPLICA_HEALTHY &&
           (other->url != replica->url ||
            other->address.any.sa_family == replica->address.any.sa_family);
}

/* A route that asks for a wait everywhere must not leave all other traffic to one replica. */
static bool has_half_waiting(struct replica_set *set, const struct replica *replica, int64_t now_us)
{
    int balance = 0;
    LIST_EACH (node, &set->replicas) {
        const struct replica *other = replica_at(node);
        balance += is_waiting(other, now_us) && other != replica ? 1 : -1;
    }
    return balance >= 0;
}

bool replica_on_wait(struct replica_set *set, struct replica *replica, int64_t wait_us,
                     int64_t now_us)
{
    int64_t asked_until_us = replica->health == REPLICA_ASKED_TO_WAIT ? replica->ready_us : 0;
    if (has_half_waiting(set, replica, now_us)) {
        return false;
    }
    LIST_EACH (node, &set->replicas) {
        if (can_stand_in(replica_at(node), replica)) {
            set_health(set, replica, REPLICA_ASKED_TO_WAIT, 0,
                       time_max(now_us + wait_us, asked_until_us));
            return true;
        }
    }
    return false;
}

const char *replica_health_name(enum replica_health health)
{
    static const char *const names[] = {"healthy", "easing", "set-aside", "asked-to-wait"};
    return names[health];
}
