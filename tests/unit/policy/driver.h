/* Drives retry machines on a virtual clock, and checks that they keep to their contract. */
#pragma once

#include "../suite.h"
#include "policy/retry.h"

#define MS MILLISECOND_US

/* One upstream. world_init gives it written settings, and a fixed backoff of 100 ms. */
struct world {
    struct policy policy;
    struct protection protection;
    size_t url_count;
    struct replica_set *replicas;
    struct rng rng;
    int64_t now_us;
    struct list calls;
};

/* One request, and what its machine has asked for so far. */
struct call {
    struct retry retry;
    struct list link;
    bool woken;
    int64_t until_us;
    bool busy[RETRY_SLOTS]; /* has an attempt */
    int sends, asks;
    struct retry_action sent; /* the latest RETRY_SEND */
    int64_t sent_us;
    int64_t backoff_us;
    bool backoff_free; /* the latest retry cost no token */
    bool ended;
    struct retry_action end;
    void (*on_send)(struct call *call); /* may be NULL */
};

extern struct world world;
extern const struct request_facts GET, PUT, POST, KEYED_POST, CONDITIONAL_PUT;
extern const struct result REFUSED, RESET, STALE;

void world_init(void);

/* The same, with every setting that can be `auto` left to that, and the hold turned on. */
void world_init_auto(void);

/* Starts the protection afresh with the settings in world.policy, and frees every call. */
void world_restart_protection(void);

/* Moves the clock, and runs every machine at each time that it asked for. */
void pass(int64_t span_us);

/* Runs those that were woken or whose time has come. */
void settle(void);

struct protection_view view(void);

/* world_init frees whatever calls are left. */
struct call *call_start(struct request_facts facts);
void call_free(struct call *call);
void call_run(struct call *call);
void call_reach(struct call *call, int slot, enum attempt_phase phase);
void call_finish(struct call *call, int slot, struct result result);

struct result status(int code);
struct result status_with_wait(int code, int64_t wait_us);

/* Starts a request, and ends its first attempt that way. */
struct call *call_with(struct request_facts facts, struct result result);

#define ASSERT_END(which, wanted_verb, wanted_attempts, wanted_stop)            \
    do {                                                                        \
        const struct call *ended = (which);                                     \
        ck_assert(ended->ended);                                                \
        ck_assert_int_eq(ended->end.verb, wanted_verb);                         \
        ck_assert_int_eq(ended->retry.attempts, wanted_attempts);               \
        ck_assert_str_eq(stop_name(ended->retry.stop), stop_name(wanted_stop)); \
    } while (0)

/* check's own assertions cost a system call even when they pass, which long loops cannot afford. */
#define REQUIRE(condition) ((condition) ? (void)0 : (void)ck_abort_msg("failed: %s", #condition))
