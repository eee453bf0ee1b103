/*
 * A replica is one address of an upstream, with its own load and health. The set of them chooses
 * where each attempt goes: to the least busy, with equals taking turns. One that fails while the
 * others do not is set aside, tried again at growing intervals, and eased back in.
 */
#pragma once

#include "base/address.h"
#include "base/list.h"
#include "policy/reachability.h"

enum replica_health {
    REPLICA_HEALTHY,
    REPLICA_EASING, /* has answered again, and gets requests at shrinking intervals */
    REPLICA_SET_ASIDE,
    REPLICA_ASKED_TO_WAIT,
};

struct replica {
    struct list link; /* outside any list once it is retired; its last attempt then frees it */
    struct replica_url *url;
    uint64_t bit; /* stands for it in a request's set of tried replicas */
    enum replica_health health;
    int load; /* attempts under way */
    int failure_run;
    int broken_run; /* the run that the latest success ended, which a cut of it restores */
    float failure_share;
    int64_t ready_us; /* unless healthy: when it may have its next attempt */
    int64_t pause_us, interval_us;
    int64_t set_aside_us;
    int64_t listed_us;
    struct address address; /* empty for a url that is no name, or whose name has not resolved */
};

struct replica_url {
    char *name;
    unsigned index;
    _Atomic int64_t resolved_us; /* when its replicas' addresses came; any thread reads it */
    struct reachability alone;   /* for requests that can go to no other url, if there are any */
};

/* It belongs to one list of urls, and lasts while a config or a request still has that list. */
struct replica_set {
    int references;
    struct observer *observer;
    struct list replicas; /* the one whose turn is next first */
    unsigned serial;
    size_t url_count;
    struct replica_url urls[];
};

/* What a request asks of the choice. */
struct replica_wish {
    uint64_t tried;    /* the bits of the replicas that it has had an attempt on */
    uint64_t excluded; /* one bit for each url */
    uint64_t preferred;
    bool moving_on; /* within one attempt, which a replica that asked for a wait must not get */
};

/* Copies the names. NULL when memory is short. */
struct replica_set *replica_set_new(const struct str *names, size_t count,
                                    const struct breaker_settings *settings,
                                    struct observer *observer);
struct replica_set *replica_set_hold(struct replica_set *set);

/* Takes NULL. */
void replica_set_release(struct replica_set *set);

/*
 * Makes these the url's replicas, unless it has newer ones. Those that stay keep their state.
 * Returns how many addresses were retired.
 */
size_t replica_set_resolve(struct replica_set *set, struct replica_url *url,
                           const struct address *addresses, size_t count, int64_t answered_us,
                           int64_t now_us);

/* Each adds to the replica's load, until replica_release. NULL when there is none such. */
struct replica *replica_choose(struct replica_set *set, const struct replica_wish *wish,
                               int64_t now_us);
struct replica *replica_claim(struct replica_set *set, const struct replica_url *url,
                              const struct address *address);

/* Takes NULL. */
void replica_release(struct replica *replica);

void replica_on_success(struct replica_set *set, struct replica *replica, int64_t now_us);
void replica_on_failure(struct replica_set *set, struct replica *replica, int64_t now_us);
void replica_on_cut(struct replica_set *set, struct replica *replica, int64_t now_us);
void replica_on_unreachable(struct replica_set *set, struct replica *replica, int64_t now_us);

/* A 503 named a wait. True when the replica was set aside, since another can take its place. */
bool replica_on_wait(struct replica_set *set, struct replica *replica, int64_t wait_us,
                     int64_t now_us);

/* Whether it is in the rotation, be it with less than its full share. */
static inline bool replica_is_serving(const struct replica *replica)
{
    return replica->health <= REPLICA_EASING;
}

const char *replica_health_name(enum replica_health health);
