/* What the driver tells a call. None of it touches the state that calls share. */
#include "policy/retry.h"

/* A FIN may be only a half-close, so the attempt in hand gets this long to produce a head. */
#define AFTER_FIN_US SECOND_US

void retry_init(struct retry *retry, const struct policy *policy, struct protection *protection,
                struct replica_set *replicas, struct request_facts facts,
                void (*wake)(struct waiter *), int64_t now_us)
{
    int64_t total_us = time_min(policy->timeouts.total_us, facts.timeout_us);
    *retry = (struct retry){
        .waiter = {.wake = wake, .arrived_us = now_us},
        .policy = policy,
        .facts = facts,
        .protection = protection,
        .replicas = replicas,
        .deadline_us = time_min(now_us + total_us, NEVER_US),
        .call_ends_us = NEVER_US,
        .cutoff_us = NEVER_US,
    };
    list_init(&retry->waiter.link);
}

void retry_set_deadlines(struct retry *retry, int64_t total_us, int64_t timeout_us)
{
    int64_t now_us = retry->waiter.arrived_us;
    retry->deadline_us = time_min(now_us + time_min(total_us, retry->facts.timeout_us), NEVER_US);
    retry->call_ends_us = time_min(now_us + timeout_us, NEVER_US);
}

void retry_inherit(struct retry *retry, const struct retry *before)
{
    int64_t now_us = retry->waiter.arrived_us;
    retry->deadline_us = time_min(now_us + retry_time_left_us(before, now_us), NEVER_US);
    retry->waiter.arrived_us = before->waiter.arrived_us;
    retry->call_ends_us = before->call_ends_us;
    retry->in_doubt = before->in_doubt;
    retry->may_have_run = before->may_have_run;
}

void retry_on_phase(struct retry *retry, int slot, enum attempt_phase phase, int64_t now_us)
{
    struct slot *attempt = retry_slot(retry, slot);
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
    int64_t from_us = attempt->result.fault ? attempt->started_us : now_us;
    attempt->timeout_at_us =
        phase == PHASE_AWAITING ? from_us + attempt_timeout_us(&retry->policy->timeouts) : NEVER_US;
}

void retry_on_fault(struct retry *retry, int slot)
{
    struct slot *attempt = retry_slot(retry, slot);
    attempt->result.fault = true;
    attempt->timeout_at_us = attempt->started_us + attempt_timeout_us(&retry->policy->timeouts);
}

void retry_on_result(struct retry *retry, int slot, struct result result)
{
    struct slot *attempt = retry_slot(retry, slot);
    if (attempt->state == SLOT_LIVE) {
        result.sent |= attempt->result.sent || result.failure == FAILURE_NONE;
        result.sent &= !result.refused_stream;
        result.fault = attempt->result.fault;
        result_heed(&result, &attempt->result);
        attempt->result = result;
        attempt->state = SLOT_ENDED;
    }
}

static int64_t left_until(int64_t end_us, int64_t from_us)
{
    return end_us == NEVER_US ? NEVER_US : time_max(end_us - from_us, 0);
}

static int64_t total_left_us(const struct retry *retry, int64_t now_us)
{
    return retry->upload == UPLOAD_STARVED ? retry->paused_left_us
                                           : left_until(retry->deadline_us, now_us);
}

int64_t retry_time_left_us(const struct retry *retry, int64_t now_us)
{
    return time_min(total_left_us(retry, now_us), left_until(retry->call_ends_us, now_us));
}

void retry_on_upload(struct retry *retry, enum upload_state state, int64_t now_us)
{
    if (state == retry->upload) {
        return;
    }
    int64_t left_us = total_left_us(retry, now_us);
    retry->upload = state;
    if (state == UPLOAD_STARVED) {
        retry->paused_left_us = left_us;
    } else {
        retry->deadline_us = time_min(now_us + left_us, NEVER_US);
    }
    /* The client's pace is no part of the upstream's latency, or of the wait before a hedge. */
    retry->first.started_us = now_us;
}

void retry_on_shortage(struct retry *retry)
{
    retry->last.failure = FAILURE_SHORTAGE;
    retry->stop = STOP_OVERLOADED;
    retry->state = RETRY_STATE_ENDING;
}

void retry_on_body_lost(struct retry *retry)
{
    retry->body_lost = true;
}

void retry_on_client_fin(struct retry *retry, int64_t now_us)
{
    retry->cutoff_us = time_min(retry->cutoff_us, now_us + AFTER_FIN_US);
}

void retry_on_end(struct retry *retry, struct result result)
{
    retry_slot(retry, retry->current)->result = retry->last = result;
    retry->succeeded &= result_is_success(&result, &retry->policy->retry);
}

void retry_on_cut(struct retry *retry, enum failure failure)
{
    retry_on_end(retry, (struct result){.failure = failure, .sent = true});
    retry_slot(retry, retry->current)->state = SLOT_ENDED;
    retry->resumed = true;
    retry->stop = STOP_NONE;
    retry->deadline_us = NEVER_US;
    retry->state = RETRY_STATE_ATTEMPTING;
}
