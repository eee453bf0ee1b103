/*
 * Random settings and random events, for several requests at once. Whatever happens, nothing unsafe
 * is sent twice, limits and the budget's bound hold, every request ends, and the protection is left
 * with nothing held.
 */
#include "driver.h"

enum {
    CALLS = 8
};

/* What an onlooker knows of a request. */
struct record {
    struct call *call;
    bool live[RETRY_SLOTS];
    bool sent[RETRY_SLOTS];
    bool may_have_run; /* and the upstream did not say otherwise */
    bool body_lost;
    bool fin;
};

static struct record records[CALLS];
static struct rng dice;

/* All that the budget can have had but from time, and all that it has paid for, in this round. */
static struct {
    double income;
    int spent;
} books;

static int roll(int sides)
{
    return (int)rng_between(&dice, 0, sides - 1);
}

static void on_send(struct call *call)
{
    struct record *record = records;
    while (record->call != call) {
        record++;
    }
    REQUIRE(!record->body_lost);
    REQUIRE(!record->may_have_run || request_is_repeatable(&call->retry.facts));
    REQUIRE(!record->fin || call->sent.number == 0 || call->sent.kind == SEND_STALE);
    REQUIRE(call->retry.attempts <= world.policy.retry.max_retries + 2);
    books.spent += call->sent.kind == SEND_RETRY || call->sent.kind == SEND_HEDGE;
    record->live[call->sent.slot] = true;
    record->sent[call->sent.slot] = false;
}

static void begin(struct record *record)
{
    const struct request_facts kinds[] = {GET, PUT, POST, KEYED_POST, CONDITIONAL_PUT};
    if (record->call != NULL) {
        call_free(record->call);
    }
    *record = (struct record){.call = call_start(kinds[roll(5)])};
    record->live[0] = record->call->busy[0];
    record->call->on_send = on_send;
}

static struct result any_result(bool sent)
{
    static const int codes[] = {200, 200, 200, 408, 409, 429, 500, 502, 503, 503};
    if (roll(2) == 0) {
        struct result result = status(codes[roll(COUNT_OF(codes))]);
        result.advice = roll(6) == 0 ? roll(3) : ADVICE_NONE;
        result.retry_after_us = roll(6) == 0 ? roll(500) * MS : 0;
        result.stale = result.status == 408;
        return result;
    }
    if (sent) {
        return roll(2) == 0 ? RESET : STALE;
    }
    return roll(2) == 0 ? REFUSED : (struct result){.failure = 1 + roll(FAILURE_SHORTAGE)};
}

static void progress(struct record *record, int slot)
{
    struct retry *retry = &record->call->retry;
    if (roll(2) == 0) {
        enum attempt_phase phase = PHASE_CONNECTED + roll(4);
        record->sent[slot] |= phase >= PHASE_SENDING;
        record->may_have_run |= record->sent[slot];
        retry_on_phase(retry, slot, phase, world.now_us);
        return;
    }
    struct result result = any_result(record->sent[slot]);
    if (result.status != 0) {
        record->may_have_run = result.advice != ADVICE_RETRY && !retry->facts.listed_method;
    }
    if (result_is_success(&result, &world.policy.retry)) {
        const struct budget_settings *budget = &world.policy.protection.budget;
        books.income += budget->ratio + (budget->refund && retry->slots[slot].number > 0);
    }
    record->live[slot] = false;
    retry_on_result(retry, slot, result);
}

static void disturb_client(struct record *record)
{
    struct call *call = record->call;
    int kind = roll(8);
    if (kind == 0) {
        record->fin = true;
        retry_on_client_fin(&call->retry, world.now_us);
    } else if (kind == 1) {
        record->body_lost = true;
        retry_on_body_lost(&call->retry);
    } else if (kind == 2) {
        begin(record);
    } else {
        retry_on_upload(&call->retry, roll(2) == 0 ? UPLOAD_WHOLE : roll(3), world.now_us);
    }
}

static void disturb_protection(void)
{
    int kind = roll(12);
    if (kind < 2) {
        protection_join_fleet(&world.protection, 1 + roll(3), world.now_us);
    } else if (kind == 2) {
        protection_leave_fleet(&world.protection, roll(3), world.now_us);
    } else if (kind == 3) {
        world.policy.protection.breaker.enabled = roll(4) > 0;
        world.policy.protection.breaker.probes = 1 + roll(2);
        protection_configure(&world.protection, &world.policy.protection, world.now_us);
    } else {
        int wanted = protection_take_order(&world.protection).wanted;
        int granted = roll(wanted + 1);
        books.income += granted;
        protection_fill_order(&world.protection, wanted, granted, world.now_us);
    }
}

static void end_or_resume(struct record *record)
{
    struct call *call = record->call;
    if (call->end.verb == RETRY_COMMIT && !call->retry.facts.write && roll(3) == 0) {
        call->ended = false;
        retry_on_cut(&call->retry, FAILURE_RESET);
        call_run(call);
    } else {
        begin(record);
    }
}

/* Machines often run late, so that facts pile up between two calls of retry_next. */
static void step(void)
{
    struct record *record = &records[roll(CALLS)];
    int slot = roll(RETRY_SLOTS);
    int kind = roll(12);
    if (kind == 0) {
        pass(roll(150) * MS);
    } else if (kind == 1) {
        disturb_protection();
    } else if (record->call->ended) {
        end_or_resume(record);
    } else if (kind == 2) {
        disturb_client(record);
    } else if (record->call->busy[slot] && record->live[slot]) {
        progress(record, slot);
    }
    record->call->woken = true;
    if (roll(3) > 0) {
        settle();
    }
}

static void choose_settings(void)
{
    struct policy *policy = &world.policy;
    policy->retry.max_retries = roll(4);
    policy->retry.restart_grace_us = roll(3) * (200 * MS);
    policy->backoff.jitter = roll(4);
    policy->timeouts.attempt_us = (50 + roll(500)) * MS;
    policy->timeouts.total_us = (100 + roll(3000)) * MS;
    policy->hedge.after_us = roll(3) * (20 * MS);
    policy->protection.budget.burst = roll(20);
    policy->protection.budget.min_per_second = roll(3) * roll(10);
    policy->protection.budget.refund = roll(2) == 0;
    policy->protection.breaker.consecutive_failures = 2 + roll(10);
    policy->protection.breaker.open_us = policy->protection.breaker.max_open_us = 100 * MS;
    policy->protection.throttle.enabled = roll(4) == 0;
    policy->protection.limits.max_concurrent = 1 + roll(12);
    policy->protection.limits.max_waiting = roll(CALLS + 1);
    world_restart_protection();
}

/* Left alone, each must end by its own timers; only a resumed one has no deadline. */
static void let_all_end(void)
{
    for (int i = 0; i < CALLS; i++) {
        retry_on_upload(&records[i].call->retry, UPLOAD_WHOLE, world.now_us);
        records[i].call->woken = true;
    }
    pass(10 * SECOND_US);
    for (int i = 0; i < CALLS; i++) {
        REQUIRE(records[i].call->ended || records[i].call->retry.resumed);
        call_free(records[i].call);
        records[i].call = NULL;
    }
}

static void require_nothing_held(const struct protection *protection)
{
    REQUIRE(protection->bulkhead.active == 0 && protection->bulkhead.waiting == 0);
    REQUIRE(list_is_empty(&protection->bulkhead.queue));
    REQUIRE(protection->whole.grace.count == 0 && list_is_empty(&protection->whole.grace.queue));
    REQUIRE(protection->budget.queued == 0 && list_is_empty(&protection->budget.queue));
    const struct breaker *breaker = &protection->whole.scope->breaker;
    REQUIRE(breaker->probes_started == breaker->probes_passed);
}

START_TEST(no_sequence_of_events_breaks_a_promise)
{
    dice.state = _i;
    for (int round = 0; round < 100; round++) {
        choose_settings();
        const struct budget_settings *budget = &world.policy.protection.budget;
        int64_t began_us = world.now_us;
        books.income = budget->burst;
        books.spent = 0;
        for (int i = 0; i < CALLS; i++) {
            begin(&records[i]);
        }
        for (int i = 0; i < 2000; i++) {
            step();
            double seconds = (double)(world.now_us - began_us) / SECOND_US;
            REQUIRE(books.spent <= books.income + budget->min_per_second * seconds + 1e-6);
            REQUIRE(view().active <= world.policy.protection.limits.max_concurrent);
            REQUIRE(view().waiting <= world.policy.protection.limits.max_waiting);
        }
        let_all_end();
        require_nothing_held(&world.protection);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, world_init, NULL);
    tcase_add_loop_test(tests, no_sequence_of_events_breaks_a_promise, 0, 10);
}
