/*
 * The simulator's counterpart of the proxy's exchange: it carries out what retry_next says.
 * A request has one appointment, for the first of its timer, its replies and its client's leaving.
 */
#include "sim/traffic.h"

#include "base/hash.h"
#include "policy/retry.h"
#include "sim/agenda.h"
#include "sim/server.h"
#include "sim/sidecars.h"

#include <stdlib.h>

enum {
    BLOCK_REQUESTS = 1024,
    EVENTS_PER_PROGRESS = 1 << 16,
};

struct request {
    int64_t due_us; /* appointments for any other time are void */
    int64_t start_us;
    struct client client;
    struct run *run;
    struct sidecar *sidecar;
    struct request *next_free;
    struct reply replies[RETRY_SLOTS]; /* on their way, or at NEVER_US */
    bool reused[RETRY_SLOTS];
    bool abandoned;
    int period;
    struct retry retry;
};

/* Requests are recycled and never freed during a run, so a void appointment is safe to look at. */
struct block {
    struct block *previous;
    struct request requests[BLOCK_REQUESTS];
};

struct run {
    struct agenda agenda;
    const struct world *world;
    const struct contender *contender;
    struct tally *tally;
    struct server server;
    struct sidecars sidecars;
    struct rng jitter, routing, people; /* apart, so that every contender meets the same arrivals */
    struct sidecar *next_sidecar;       /* where the next request will arrive */
    struct block *blocks;
    struct request *free_requests;
    int64_t arrivals, ended;
    int64_t open; /* requests whose client still waits */
    int64_t sent;
};

static void recycle(struct run *run, struct request *request)
{
    request->due_us = NEVER_US;
    request->next_free = run->free_requests;
    run->free_requests = request;
}

static struct request *take_request(struct run *run)
{
    if (run->free_requests == NULL) {
        struct block *block = malloc(sizeof(*block));
        if (block == NULL) {
            return NULL;
        }
        block->previous = run->blocks;
        run->blocks = block;
        for (int i = BLOCK_REQUESTS - 1; i >= 0; i--) {
            recycle(run, &block->requests[i]);
        }
    }
    struct request *request = run->free_requests;
    run->free_requests = request->next_free;
    return request;
}

static void call_back_by(struct request *request, int64_t at_us)
{
    struct agenda *agenda = &request->run->agenda;
    if (at_us < request->due_us) {
        request->due_us = time_max(at_us, agenda->now_us);
        agenda_add(agenda, request->due_us, request);
    }
}

static void on_wake(struct waiter *waiter)
{
    call_back_by(CONTAINER_OF(waiter, struct request, retry.waiter), 0);
}

static int64_t leaves_at_us(const struct request *request)
{
    return request->abandoned ? NEVER_US : request->start_us + request->client.patience_us;
}

static void send_attempt(struct run *run, struct request *request, struct retry_action action)
{
    int64_t now_us = run->agenda.now_us;
    int slot = action.slot;
    int replica = run->contender->direct
                      ? (int)(run->sent++ % run->world->replicas)
                      : (int)retry_slot(&request->retry, slot)->replica->url->index;
    request->replies[slot] = server_receive(&run->server, &request->client, replica, now_us);
    request->reused[slot] =
        !action.fresh && sidecar_take_connection(request->sidecar, &run->server,
                                                 &run->contender->policy.timeouts, now_us);
    if (action.kind == SEND_RETRY || action.kind == SEND_HEDGE) {
        tally_retry(run->tally);
    }
    if (request->replies[slot].failure == FAILURE_REFUSED) {
        return;
    }
    tally_attempt(run->tally, now_us);
    if (!request->reused[slot]) {
        retry_on_phase(&request->retry, slot, PHASE_CONNECTED, now_us);
    }
    retry_on_phase(&request->retry, slot, PHASE_AWAITING, now_us);
}

static void receive_reply(struct request *request, int slot, int64_t now_us)
{
    const struct run *run = request->run;
    struct reply *reply = &request->replies[slot];
    struct result result = {
        .failure = reply->failure,
        .status = reply->status,
        .retry_after_us = run->contender->direct ? 0 : reply->wait_us,
        .sent = reply->failure != FAILURE_REFUSED,
        .stale = reply->failure == FAILURE_RESET && request->reused[slot],
    };
    if (reply->status == run->world->status && run->contender->failure_rule != NULL) {
        result_apply_rule(&result, run->contender->failure_rule);
    }
    reply->at_us = NEVER_US;
    if (reply->failure == FAILURE_NONE) {
        sidecar_keep_connection(request->sidecar, now_us);
    }
    retry_on_result(&request->retry, slot, result);
}

static void end_for_client(struct run *run, const struct request *request, enum ending ending)
{
    tally_end(run->tally, request->period, request->client.audience, ending, request->start_us,
              run->agenda.now_us);
    run->open--;
}

static void finish(struct run *run, struct request *request, bool succeeded)
{
    int64_t now_us = run->agenda.now_us;
    if (!request->abandoned) {
        enum ending success =
            request->retry.attempts > 1 ? ENDING_SUCCESS_AFTER_RETRY : ENDING_SUCCESS;
        end_for_client(run, request, succeeded ? success : ENDING_FAILURE);
    }
    retry_fini(&request->retry, now_us, &run->jitter);
    sidecars_report_if_due(&run->sidecars, request->sidecar, now_us);
    recycle(run, request);
    run->ended++;
}

static void wait_until(struct request *request, int64_t until_us)
{
    for (int slot = 0; slot < RETRY_SLOTS; slot++) {
        until_us = time_min(until_us, request->replies[slot].at_us);
    }
    call_back_by(request, time_min(until_us, leaves_at_us(request)));
}

static void drive(struct run *run, struct request *request)
{
    for (;;) {
        struct retry_action action = retry_next(&request->retry, run->agenda.now_us, &run->jitter);
        switch (action.verb) {
        case RETRY_WAIT:
            wait_until(request, action.until_us);
            return;
        case RETRY_SEND:
            send_attempt(run, request, action);
            break;
        case RETRY_DROP:
            request->replies[action.slot].at_us = NEVER_US;
            break;
        case RETRY_BACKOFF:
            break;
        case RETRY_ASK:
            sidecars_trade(&run->sidecars, request->sidecar, run->agenda.now_us);
            break;
        case RETRY_COMMIT:
        case RETRY_FAIL:
            /* The client judges, and to it a 429 outside `conditions` is a failure too. */
            finish(run, request, action.verb == RETRY_COMMIT && request->retry.last.status < 400);
            return;
        }
    }
}

static void on_due(struct run *run, struct request *request)
{
    int64_t now_us = run->agenda.now_us;
    request->due_us = NEVER_US;
    for (int slot = 0; slot < RETRY_SLOTS; slot++) {
        if (request->replies[slot].at_us <= now_us) {
            receive_reply(request, slot, now_us);
        }
    }
    if (leaves_at_us(request) <= now_us) {
        request->abandoned = true;
        end_for_client(run, request, ENDING_FAILURE);
        retry_on_client_fin(&request->retry, now_us);
    }
    drive(run, request);
}

/* A large fleet does not fit the CPU's caches. Only hedging reads the histogram, which is last. */
static void prefetch_sidecar(const struct sidecar *sidecar)
{
    prefetch(sidecar, offsetof(struct sidecar, protection.latency));
}

/* A herd has a request for each sidecar. Others go to sidecars at random. */
static void schedule_arrival(struct run *run)
{
    const struct world *world = run->world;
    int64_t at_us = clients_arrival_us(world, run->arrivals, run->agenda.now_us, &run->people);
    if (at_us == NEVER_US) {
        return;
    }
    bool herd = world->scenario == SCENARIO_HERD;
    int64_t index = herd ? run->arrivals : rng_between(&run->routing, 0, world->clients - 1);
    run->arrivals++;
    agenda_add(&run->agenda, at_us, NULL);
    run->next_sidecar = &run->sidecars.items[index];
    prefetch_sidecar(run->next_sidecar);
}

/* A caller needs a credential only where there are others to tell it from. */
static struct request_facts facts_of(const struct run *run, const struct client *client)
{
    const struct world *world = run->world;
    struct request_facts facts = run->contender->facts;
    if (!run->contender->direct) {
        bool named = world->callers > 1 || world->bystanders_by == APART_BY_CALLER;
        facts.route = hash_combine(facts.route, (uint64_t)client->route) | 1;
        facts.caller = named ? hash_combine(1, (uint64_t)client->caller) : 0;
        facts.quota = hash_combine(facts.route, facts.caller);
    }
    return facts;
}

static bool on_arrival(struct run *run)
{
    int64_t now_us = run->agenda.now_us;
    struct sidecar *sidecar = run->next_sidecar;
    struct client client = clients_draw(run->world, &run->people);
    schedule_arrival(run);
    if (run->open >= run->world->workers) {
        return true;
    }
    struct request *request = take_request(run);
    if (request == NULL) {
        return false;
    }
    run->open++;
    request->run = run;
    request->sidecar = sidecar;
    request->client = client;
    request->start_us = now_us;
    request->period = tally_begin(run->tally, now_us);
    request->abandoned = false;
    for (int slot = 0; slot < RETRY_SLOTS; slot++) {
        request->replies[slot].at_us = NEVER_US;
    }
    retry_init(&request->retry, &run->contender->policy, &request->sidecar->protection,
               request->sidecar->replicas, facts_of(run, &client), on_wake, now_us);
    drive(run, request);
    return true;
}

static bool play(struct run *run, struct progress *progress)
{
    schedule_arrival(run);
    void *subject;
    for (int64_t events = 1; agenda_next(&run->agenda, &subject); events++) {
        struct request *request = subject;
        const struct request *next = agenda_peek(&run->agenda);
        if (next != NULL) {
            prefetch_sidecar(next->sidecar);
        }
        tally_advance(run->tally, run->agenda.now_us);
        if (request == NULL && !on_arrival(run)) {
            return false;
        }
        if (request != NULL && request->due_us == run->agenda.now_us) {
            on_due(run, request);
        }
        if (events % EVENTS_PER_PROGRESS == 0) {
            progress_update(progress, (double)run->ended / (double)world_requests(run->world));
        }
    }
    tally_advance(run->tally, NEVER_US);
    progress_end_step(progress);
    return !run->agenda.out_of_memory;
}

bool traffic_run(const struct contender *contender, struct tally *tally, struct progress *progress)
{
    const struct world *world = tally->world;
    struct rng seeds = {(uint64_t)world->seed};
    struct run run = {
        .agenda.subject_size = sizeof(struct request),
        .world = world,
        .contender = contender,
        .tally = tally,
        .server.world = world,
    };
    run.server.rng.state = rng_next(&seeds);
    run.jitter.state = rng_next(&seeds);
    run.routing.state = rng_next(&seeds);
    run.people.state = rng_next(&seeds);
    int replicas = contender->direct ? 1 : (int)world->replicas;
    bool played = sidecars_init(&run.sidecars, (int)world->clients, &contender->policy.protection,
                                replicas, contender->fleet) &&
                  play(&run, progress);
    while (run.blocks != NULL) {
        struct block *block = run.blocks;
        run.blocks = block->previous;
        free(block);
    }
    sidecars_fini(&run.sidecars);
    agenda_fini(&run.agenda);
    return played;
}
