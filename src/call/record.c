/* The counts, log lines and timeline of attempts: retries, hedges, resends and fallbacks. */
#include "call/record.h"

#include "call/fields.h"
#include "call/identity.h"
#include "call/timeline.h"

void record_attempts(struct upstream *upstream, const struct retry *retry, int *counted)
{
    for (; *counted < retry->attempts; ++*counted) {
        tally_attempt(&upstream->tally);
    }
}

static bool sends(const struct retry_action *action, enum send_kind kind)
{
    return action->verb == RETRY_SEND && action->kind == kind;
}

static bool is_served_beside_breaker(const struct upstream *upstream, const struct retry *retry)
{
    return !list_is_empty(&upstream->protection.scopes.tripped) &&
           result_is_success(&retry->last, &retry->policy->retry);
}

void record_action(struct upstream *upstream, const struct retry *retry,
                   const struct retry_action *action, int *counted)
{
    if (action->verb == RETRY_BACKOFF) {
        record_attempts(upstream, retry, counted);
        tally_retry(&upstream->tally, result_outcome(&retry->last));
        upstream->tally.free_retries += action->free;
    } else if (action->verb == RETRY_COMMIT) {
        upstream->tally.served_beside_breaker += is_served_beside_breaker(upstream, retry);
    } else if (sends(action, SEND_HEDGE)) {
        tally_hedge(&upstream->tally);
    } else if (sends(action, SEND_STALE)) {
        tally_resend(&upstream->tally);
    }
}

void record_fallback(const struct call_state *call, const struct upstream *next)
{
    const struct request *request = call->request;
    struct upstream *upstream = call->destination.upstream;
    LOG_REQUEST(request, LEVEL_WARN, "fallback", LOG_TEXT("upstream", upstream->name),
                LOG_STR("method", request->head->method),
                LOG_TEXT("reason", stop_name(call->retry.stop)), LOG_TEXT("to", next->name));
    if (request->timeline && !request->timeline->fallback_from) {
        request->timeline->fallback_from = strdup(upstream->name);
    }
    upstream_lock(upstream);
    upstream->tally.fallbacks++;
    upstream_unlock(upstream);
}

void record_log_action(const struct call_state *call, const struct retry_action *action)
{
    const struct request *request = call->request;
    const char *upstream = call->destination.upstream->name;
    char reason[RESULT_NAME_SIZE];
    if (action->verb == RETRY_BACKOFF) {
        const struct log_field fields[] = {
            LOG_TEXT("upstream", upstream),
            LOG_STR("method", request->head->method),
            LOG_NUMBER("attempt", call->retry.attempts),
            LOG_TEXT("reason", outcome_name(result_outcome(&call->retry.last), reason)),
            LOG_NUMBER("delay_ms", action->delay_us / MILLISECOND_US),
            LOG_TEXT("fault", "true"),
        };
        request_log(request, LEVEL_INFO, "retry", fields,
                    COUNT_OF(fields) - (call->retry.last.fault ? 0 : 1));
    } else if (sends(action, SEND_STALE)) {
        LOG_REQUEST(request, LEVEL_INFO, "resend", LOG_TEXT("upstream", upstream),
                    LOG_STR("method", request->head->method));
    }
}

/* ---- The timeline ---- */

static enum attempt_kind kind_of(enum send_kind kind, bool resumes, bool fell_back)
{
    switch (kind) {
    case SEND_FIRST:
        return fell_back ? KIND_FALLBACK : KIND_FIRST;
    case SEND_RETRY:
        return resumes ? KIND_RESUME : KIND_RETRY;
    case SEND_HEDGE:
        return KIND_HEDGE;
    case SEND_STALE:
        return KIND_RESEND;
    default:
        return KIND_REDIAL;
    }
}

static void note_peer(struct timeline_attempt *entry, const struct address *address)
{
    if (address->length > 0 && address->length <= sizeof entry->peer) {
        memcpy(&entry->peer, &address->any, address->length);
    }
}

void record_attempt_start(struct call_state *call, const struct retry_action *action,
                          bool fell_back)
{
    const struct request *request = call->request;
    const struct destination *destination = &call->destination;
    const struct replica *replica = retry_slot(&call->retry, action->slot)->replica;
    struct endpoint endpoint = destination_endpoint(destination, replica->url->index);
    struct timeline_attempt *entry =
        timeline_add(request->timeline, request, destination->upstream->name, &endpoint);
    if (!entry) {
        return;
    }
    entry->kind = kind_of(action->kind, call->retry.resumed, fell_back);
    entry->slot = (uint8_t)action->slot;
    entry->number = action->number;
    note_peer(entry, &replica->address);
    if (request->timeline->span_id != 0) {
        entry->span_id = request_id_new();
        entry->announced = !fields_fix_trace_context(request, destination->route);
    }
}

static void note_attempt(struct timeline_attempt *entry, const struct attempt *attempt)
{
    const struct connection *connection = attempt->lease.connection;
    entry->status = (uint16_t)attempt->screening.result.status;
    entry->fault = attempt->fault != NULL;
    if (attempt->lease.stream && connection->codec) {
        entry->version = connection->codec->protocol->streams > 1 ? 20 : 11;
        note_peer(entry, &connection->address);
    }
}

void record_attempt_end(struct call_state *call, int slot, const struct attempt *attempt,
                        const char *cut)
{
    struct timeline_attempt *entry = timeline_running(call->request->timeline, slot);
    if (!entry) {
        return;
    }
    const struct result *result = &retry_slot(&call->retry, slot)->result;
    if (attempt) {
        note_attempt(entry, attempt);
    }
    entry->end_us = loop_now_us();
    entry->status = result->status != 0 ? (uint16_t)result->status : entry->status;
    entry->grpc = result->grpc;
    entry->failure = result->failure;
    if (result->failure != FAILURE_NONE) {
        entry->cause = cut ? cut : call->cause_failure == result->failure ? call->cause : NULL;
    } else if (result->status == 0 && call->retry.stop == STOP_DEADLINE) {
        entry->failure = FAILURE_TIMEOUT;
        entry->cause = "the request's deadline passed";
    } else {
        entry->cancelled = result->status == 0;
    }
}
