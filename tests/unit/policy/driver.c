/* A driver for the retry machine, with no I/O. */
#include "driver.h"

#include <stdlib.h>

struct world world = {.calls = {&world.calls, &world.calls}};

const struct request_facts GET = {.timeout_us = NEVER_US, .listed_method = true};
const struct request_facts PUT = {.timeout_us = NEVER_US, .listed_method = true, .write = true};
const struct request_facts POST = {.timeout_us = NEVER_US, .write = true};
const struct request_facts KEYED_POST = {.timeout_us = NEVER_US, .write = true, .keyed = true};
const struct request_facts CONDITIONAL_PUT = {
    .timeout_us = NEVER_US, .listed_method = true, .write = true, .conditional = true};

const struct result REFUSED = {.failure = FAILURE_REFUSED};
const struct result RESET = {.failure = FAILURE_RESET, .sent = true};
const struct result STALE = {.failure = FAILURE_RESET, .sent = true, .stale = true};

static const struct policy defaults = {
    .retry = {.max_retries = 5,
              .max_retry_after_us = 30 * SECOND_US,
              .restart_grace_us = 3 * SECOND_US},
    .backoff = {.base_us = 100 * MS, .throttled_base_us = 500 * MS, .max_us = 30 * SECOND_US},
    .timeouts = {.attempt_us = 60 * SECOND_US, .total_us = 180 * SECOND_US},
    .protection.budget = {.enabled = true, .ratio = 0.1, .min_per_second = 1, .burst = 100},
    .protection.breaker = {.enabled = true,
                           .consecutive_failures = 20,
                           .failure_ratio = 0.8,
                           .min_requests = 20,
                           .window_us = 10 * SECOND_US,
                           .open_us = SECOND_US,
                           .max_open_us = 30 * SECOND_US,
                           .probes = 1},
    .protection.throttle = {.k = 2, .window_us = 30 * SECOND_US},
    .protection.limits = {.max_concurrent = 1024, .max_waiting = 16384},
};

static struct call *call_at(struct list *node)
{
    return CONTAINER_OF(node, struct call, link);
}

void world_init(void)
{
    static const int conditions[] = {
        OUTCOME_CONNECT_FAILURE, OUTCOME_RESET, OUTCOME_TIMEOUT, 429, 502, 503, 504};
    world.policy = defaults;
    world.url_count = 1;
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        outcome_set_add(&world.policy.retry.conditions, conditions[i]);
    }
    world.rng.state = 1;
    world.now_us = 1000 * SECOND_US;
    world_restart_protection();
}

void world_init_auto(void)
{
    world_init();
    struct protection_settings *protection = &world.policy.protection;
    world.policy.timeouts.attempt_us = world.policy.hedge.after_us = AUTO;
    world.policy.timeouts.total_us = 900 * SECOND_US;
    protection->budget.ratio = AUTO;
    protection->breaker.open_us = protection->breaker.max_open_us = AUTO;
    protection->limits.max_concurrent = AUTO;
    protection->throttle.hold = true;
    world_restart_protection();
}

void world_restart_protection(void)
{
    LIST_EACH (node, &world.calls) {
        call_free(call_at(node));
    }
    if (world.replicas != NULL) {
        replica_set_release(world.replicas);
        protection_fini(&world.protection);
    }
    const struct str names[] = {STR("a"), STR("b"), STR("c"), STR("d")};
    REQUIRE(protection_init(&world.protection, &world.policy.protection, world.now_us));
    world.replicas = protection_new_replicas(&world.protection, names, world.url_count);
    REQUIRE(world.replicas != NULL);
}

struct protection_view view(void)
{
    return protection_view(&world.protection, world.now_us);
}

static void on_send(struct call *call, struct retry_action action)
{
    REQUIRE(!call->busy[action.slot] && !call->ended);
    call->busy[action.slot] = true;
    call->sends++;
    call->sent = action;
    call->sent_us = world.now_us;
    if (call->on_send != NULL) {
        call->on_send(call);
    }
}

static void on_end(struct call *call, struct retry_action action)
{
    REQUIRE(!call->ended);
    for (int i = 0; i < RETRY_SLOTS; i++) {
        REQUIRE(call->busy[i] == (action.verb == RETRY_COMMIT && action.slot == i));
    }
    call->ended = true;
    call->end = action;
}

void call_run(struct call *call)
{
    call->woken = false;
    for (int steps = 0;; steps++) {
        REQUIRE(steps < 1000);
        struct retry_action action = retry_next(&call->retry, world.now_us, &world.rng);
        switch (action.verb) {
        case RETRY_WAIT:
            REQUIRE(action.until_us > world.now_us);
            call->until_us = action.until_us;
            return;
        case RETRY_SEND:
            on_send(call, action);
            break;
        case RETRY_DROP:
            REQUIRE(call->busy[action.slot]);
            call->busy[action.slot] = false;
            break;
        case RETRY_BACKOFF:
            call->backoff_us = action.delay_us;
            call->backoff_free = action.free;
            break;
        case RETRY_ASK:
            call->asks++;
            break;
        default:
            on_end(call, action);
        }
    }
}

void settle(void)
{
    for (bool ran = true; ran;) {
        ran = false;
        LIST_EACH (node, &world.calls) {
            if (call_at(node)->woken || call_at(node)->until_us <= world.now_us) {
                call_run(call_at(node));
                ran = true;
            }
        }
    }
}

void pass(int64_t span_us)
{
    int64_t end_us = world.now_us + span_us;
    settle();
    while (world.now_us < end_us) {
        world.now_us = end_us;
        LIST_EACH (node, &world.calls) {
            world.now_us = time_min(world.now_us, call_at(node)->until_us);
        }
        settle();
    }
}

static void on_wake(struct waiter *waiter)
{
    CONTAINER_OF(waiter, struct call, retry.waiter)->woken = true;
}

struct call *call_start(struct request_facts facts)
{
    struct call *call = calloc(1, sizeof *call);
    if (call == NULL) {
        abort();
    }
    list_append(&world.calls, &call->link);
    retry_init(&call->retry, &world.policy, &world.protection, world.replicas, facts, on_wake,
               world.now_us);
    call_run(call);
    return call;
}

void call_free(struct call *call)
{
    retry_fini(&call->retry, world.now_us, &world.rng);
    list_remove(&call->link);
    free(call);
}

void call_reach(struct call *call, int slot, enum attempt_phase phase)
{
    retry_on_phase(&call->retry, slot, phase, world.now_us);
    call_run(call);
}

void call_finish(struct call *call, int slot, struct result result)
{
    REQUIRE(call->busy[slot]);
    retry_on_result(&call->retry, slot, result);
    call_run(call);
}

struct result status(int code)
{
    return (struct result){.status = code, .sent = true};
}

struct result status_with_wait(int code, int64_t wait_us)
{
    return (struct result){.status = code, .sent = true, .retry_after_us = wait_us};
}

struct call *call_with(struct request_facts facts, struct result result)
{
    struct call *call = call_start(facts);
    call_finish(call, 0, result);
    return call;
}
