/* The retry state machine as its driver sees it: facts go in, and actions come out. */
#include "policy/machine.h"

/* A FIN may be only a half-close, so the attempt in hand gets this long to produce a head. */
#define AFTER_FIN_US SECOND_US

void retry_init(struct retry *retry, const struct policy *policy, struct protection *protection,
                struct request_facts facts, void (*wake)(struct waiter *), int64_t now_us)
{
    int64_t total_us = time_min(policy->timeouts.total_us, facts.timeout_us);
    *retry = (struct retry){
        .waiter = {.wake = wake, .arrived_us = now_us},
        .policy = policy,
        .facts = facts,
        .protection = protection,
        .deadline_us = time_min(now_us + total_us, NEVER_US),
        .cutoff_us = NEVER_US,
    };
    list_init(&retry->waiter.link);
}

void retry_fini(struct retry *retry)
{
    machine_abandon(retry);
    retry->state = RETRY_STATE_DONE;
}

static bool state_answered(struct retry *retry, struct turn *turn)
{
    turn->action.verb = RETRY_COMMIT;
    turn->action.slot = retry->current;
    retry->state = RETRY_STATE_DONE;
    return true;
}

static bool state_failed(struct retry *retry, struct turn *turn)
{
    turn->action.verb = RETRY_FAIL;
    if (retry->stop == STOP_BREAKER_OPEN || retry->stop == STOP_THROTTLED ||
        retry->stop == STOP_OVERLOADED) {
        turn->action.delay_us =
            time_max(breaker_wait_us(&retry->protection->breaker, turn->now_us), SECOND_US);
    }
    retry->state = RETRY_STATE_DONE;
    return true;
}

static bool state_done(struct retry *retry, struct turn *turn)
{
    (void)retry;
    return machine_wait(turn, NEVER_US);
}

static bool (*const states[])(struct retry *, struct turn *) = {
    [RETRY_STATE_NEW] = state_new,         [RETRY_STATE_GRACE] = state_grace,
    [RETRY_STATE_QUEUED] = state_queued,   [RETRY_STATE_FLYING] = state_flying,
    [RETRY_STATE_PAYING] = state_paying,   [RETRY_STATE_GRANTED] = state_granted,
    [RETRY_STATE_BACKOFF] = state_backoff, [RETRY_STATE_ANSWERED] = state_answered,
    [RETRY_STATE_FAILED] = state_failed,   [RETRY_STATE_DONE] = state_done,
};

/* The driver hears of a dropped attempt before anything else, so the slot is free for the next. */
static bool announce_drop(struct retry *retry, struct turn *turn)
{
    for (int i = 0; i < RETRY_SLOTS; i++) {
        if (retry->slots[i].dropped) {
            retry->slots[i].dropped = false;
            turn->action.verb = RETRY_DROP;
            turn->action.slot = i;
            return true;
        }
    }
    return false;
}

struct retry_action retry_next(struct retry *retry, int64_t now_us, struct rng *rng)
{
    struct turn turn = {.now_us = now_us, .rng = rng};
    bool decided = false;
    while (!decided) {
        decided = announce_drop(retry, &turn) || states[retry->state](retry, &turn);
    }
    return turn.action;
}

void retry_on_phase(struct retry *retry, int slot, enum attempt_phase phase, int64_t now_us)
{
    struct slot *attempt = &retry->slots[slot];
    if (attempt->state != SLOT_LIVE || attempt->phase == phase) {
        return;
    }
    attempt->phase = phase;
    attempt->connected |= phase == PHASE_CONNECTED;
    if (phase >= PHASE_SENDING && !attempt->result.sent) {
        attempt->result.sent = true;
        /* A request that was still waiting at the client's FIN gets its full second too. */
        retry->cutoff_us = time_max(retry->cutoff_us, now_us + AFTER_FIN_US);
    }
    attempt->timeout_at_us =
        phase == PHASE_AWAITING ? now_us + retry->policy->timeouts.attempt_us : NEVER_US;
}

void retry_on_result(struct retry *retry, int slot, struct result result)
{
    struct slot *attempt = &retry->slots[slot];
    if (attempt->state == SLOT_LIVE) {
        result.sent |= attempt->result.sent || result.failure == FAILURE_NONE;
        result_heed(&result, &attempt->result);
        attempt->result = result;
        attempt->state = SLOT_ENDED;
    }
}

int64_t retry_time_left_us(const struct retry *retry, int64_t now_us)
{
    if (retry->deadline_us == NEVER_US || retry->upload == UPLOAD_STARVED) {
        return retry->deadline_us;
    }
    return time_max(retry->deadline_us - now_us, 0);
}

static void set_time_left(struct retry *retry, int64_t left_us, int64_t now_us)
{
    retry->deadline_us =
        retry->upload == UPLOAD_STARVED ? left_us : time_min(now_us + left_us, NEVER_US);
}

void retry_on_upload(struct retry *retry, enum upload_state state, int64_t now_us)
{
    if (state == retry->upload) {
        return;
    }
    int64_t left_us = retry_time_left_us(retry, now_us);
    retry->upload = state;
    set_time_left(retry, left_us, now_us);
    /* The client's pace is no part of the upstream's latency, or of the wait before a hedge. */
    retry->slots[0].started_us = now_us;
}

void retry_on_body_lost(struct retry *retry)
{
    retry->body_lost = true;
}

void retry_on_client_fin(struct retry *retry, int64_t now_us)
{
    retry->cutoff_us = time_min(retry->cutoff_us, now_us + AFTER_FIN_US);
}

void retry_on_cut(struct retry *retry, enum failure failure)
{
    struct slot *attempt = &retry->slots[retry->current];
    attempt->result = (struct result){.failure = failure, .sent = true};
    attempt->state = SLOT_ENDED;
    retry->resumed = true;
    retry->succeeded = false;
    retry->stop = STOP_NONE;
    retry->deadline_us = NEVER_US;
    retry->state = RETRY_STATE_FLYING;
}
