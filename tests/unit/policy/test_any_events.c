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
    int number;    /* of its latest attempt */
    int conflicts; /* 409s, which max_retries does not limit */
    bool live[RETRY_SLOTS];
    bool sent[RETRY_SLOTS];
    bool may_have_run; /* and the upstream did not say otherwise */
    bool body_lost;
    bool fin;
    bool was_limited; /* by a 429 */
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
    /* A dial that moves on to another url is still the attempt that was allowed to start. */
    bool moves_on = call->sent.kind == SEND_ELSEWHERE;
    REQUIRE(moves_on ? !record->sent[call->sent.slot] : !record->body_lost);
    REQUIRE(!record->may_have_run || request_is_repeatable(&call->retry.facts));
    REQUIRE(!record->fin || call->sent.number == 0 || call->sent.kind == SEND_STALE || moves_on);
    REQUIRE(!record->may_have_run || !call->retry.facts.single_use);
    REQUIRE(call->retry.attempts <= world.policy.retry.max_retries + 2 + record->conflicts);
    REQUIRE(call->retry.facts.url_choice != URL_ONLY ||
            retry_slot(&call->retry, call->sent.slot)->replica->url->index ==
                call->retry.facts.url);
    bool is_free = call->sent.kind != SEND_HEDGE && call->backoff_free;
    REQUIRE(!is_free || (record->was_limited && world.policy.protection.budget.ratio == AUTO));
    /* An attempt that the restart grace undid comes again under its own number. */
    if (call->sent.number > record->number) {
        record->number = call->sent.number;
        books.spent += !is_free;
    }
    record->live[call->sent.slot] = true;
    record->sent[call->sent.slot] = false;
}

static struct request_facts any_request(void)
{
    const struct request_facts kinds[] = {GET, PUT, POST, KEYED_POST, CONDITIONAL_PUT};
    struct request_facts facts = kinds[roll(COUNT_OF(kinds))];
    facts.route = (uint64_t)roll(4) << 16;
    facts.caller = (uint64_t)roll(3) << 8;
    facts.quota = facts.route + facts.caller;
    facts.single_use = roll(12) == 0;
    facts.url_choice = roll(4) == 0 ? roll(3) : URL_ANY;
    facts.url = roll((int)world.url_count);
    return facts;
}

static void begin(struct record *record)
{
    if (record->call != NULL) {
        call_free(record->call);
    }
    *record = (struct record){.call = call_start(any_request())};
    record->live[0] = record->call->busy[0];
    record->call->on_send = on_send;
}

static struct result any_result(bool sent)
{
    static const int codes[] = {200, 200, 200, 408, 409, 429, 500, 502, 503, 503};
    if (roll(2) == 0) {
        struct result result = status(codes[roll(COUNT_OF(codes))]);
        result.advice = roll(6) == 0 ? roll(3) : ADVICE_NONE;
        result.retry_after_us = roll(result.status == 429 ? 2 : 6) == 0 ? roll(500) * MS : 0;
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
    record->conflicts += result.status == 409 && retry->facts.keyed;
    record->was_limited |= result.status == 429;
    if (result_is_success(&result, &world.policy.retry)) {
        const struct budget_settings *budget = &world.policy.protection.budget;
        books.income +=
            budget_highest_ratio(budget) + (budget->refund && retry_slot(retry, slot)->number > 0);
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

/* A sidecar gives up some of its reserve to those that come, and inherits from those that go. */
static int book_new_share(int fleet_size)
{
    struct budget *budget = &world.protection.budget;
    budget_refill(budget, world.now_us);
    double scale = (double)budget->fleet_size / (fleet_size > 1 ? fleet_size : 1);
    books.income += budget->tokens * (scale - 1);
    return fleet_size;
}

static void disturb_protection(void)
{
    int kind = roll(12);
    if (kind < 2) {
        budget_set_fleet(&world.protection.budget, true, book_new_share(1 + roll(3)), world.now_us);
    } else if (kind == 2) {
        budget_set_fleet(&world.protection.budget, false, book_new_share(roll(3)), world.now_us);
    } else if (kind == 3) {
        world.policy.protection.breaker.enabled = roll(4) > 0;
        world.policy.protection.breaker.probes = 1 + roll(2);
        protection_configure(&world.protection, &world.policy.protection, world.now_us);
    } else {
        int wanted = budget_take_order(&world.protection.budget).wanted;
        int granted = roll(wanted + 1);
        books.income += granted;
        budget_fill_order(&world.protection.budget, wanted, granted, world.now_us);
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
        if (call->end.verb == RETRY_COMMIT && roll(4) == 0) {
            retry_on_end(&call->retry, RESET);
        }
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

static void leave_some_to_auto(struct policy *policy)
{
    struct protection_settings *protection = &policy->protection;
    protection->budget.ratio = roll(2) == 0 ? AUTO : 0.1;
    if (roll(2) == 0) {
        policy->timeouts.attempt_us = policy->hedge.after_us = AUTO;
    }
    if (roll(2) == 0) {
        protection->breaker.open_us = protection->breaker.max_open_us = AUTO;
    }
    if (roll(2) == 0) {
        protection->limits.max_concurrent = AUTO;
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
    policy->protection.throttle.hold = roll(4) > 0;
    leave_some_to_auto(policy);
    world.url_count = 1 + roll(4);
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

static void require_no_probe_out(const struct breaker *breaker)
{
    REQUIRE(breaker->probes_started == breaker->probes_passed);
}

static void require_nobody_waits_for(const struct reachability *reachability)
{
    REQUIRE(reachability->grace.count == 0 && list_is_empty(&reachability->grace.queue));
    require_no_probe_out(&reachability->scope->breaker);
}

static void require_no_ticket_out(const struct route_load *route)
{
    REQUIRE(route->awaiting_count == 0 && list_is_empty(&route->awaiting));
}

static void require_scopes_unused(struct scope_table *scopes)
{
    size_t unused = 0;
    LIST_EACH (node, &scopes->unused) {
        const struct scope *scope = CONTAINER_OF(node, struct scope, unused);
        REQUIRE(scope->users == 0);
        require_no_probe_out(&scope->breaker);
        if (scope->kind == SCOPE_ROUTE) {
            require_no_ticket_out(scope->load);
        }
        unused++;
    }
    REQUIRE(unused == scopes->by_id.count);
}

static void require_replicas_idle(struct replica_set *set)
{
    LIST_EACH (node, &set->replicas) {
        REQUIRE(CONTAINER_OF(node, struct replica, link)->load == 0);
    }
    for (size_t i = 0; set->url_count > 1 && i < set->url_count; i++) {
        require_nobody_waits_for(&set->urls[i].alone);
    }
}

static void require_nothing_held(struct protection *protection)
{
    REQUIRE(protection->bulkhead.active == 0 && protection->bulkhead.waiting == 0);
    REQUIRE(list_is_empty(&protection->bulkhead.queue));
    REQUIRE(protection->budget.queued == 0 && list_is_empty(&protection->budget.queue));
    REQUIRE(protection->limiter.in_flight == 0 && protection->holds.waiting == 0);
    require_no_ticket_out(&protection->limiter.overall);
    require_nobody_waits_for(&protection->whole);
    require_scopes_unused(&protection->scopes);
    require_replicas_idle(world.replicas);
    protection_sweep(protection, world.now_us + 3600 * SECOND_US);
    REQUIRE(protection->holds.by_id.count == 0 && protection->scopes.by_id.count == 0);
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
            int places = world.policy.protection.limits.max_concurrent;
            REQUIRE(places == AUTO || view().active <= places);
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
