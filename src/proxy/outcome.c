/* Reads the end of a call from its retry machine, and puts it in the client's terms. */
#include "proxy/outcome.h"

#include "proxy/interception.h"
#include "proxy/record.h"
#include "proxy/reply.h"

struct problem outcome_problem(const struct call *call)
{
    const struct retry *retry = &call->state.retry;
    return retry->held ? problem_held()
                       : problem_of_stop(retry->stop, retry->last.failure, call_cause(call),
                                         !call_has_waited(call));
}

enum request_outcome outcome_of_failure(const struct retry *retry, int status)
{
    if (retry->stop == STOP_CLIENT_LEFT || loop_now_us() >= retry->call_ends_us) {
        return REQUEST_CANCELLED;
    }
    bool refused_here = retry->attempts == 0 && status != 502 && status != 504;
    return refused_here ? REQUEST_REJECTED : REQUEST_FAILURE;
}

enum request_outcome outcome_of_answer(const struct retry *retry)
{
    if (!retry->succeeded) {
        return retry->last.moot ? REQUEST_CANCELLED : REQUEST_FAILURE;
    }
    return retry->retries > 0 ? REQUEST_SUCCESS_AFTER_RETRY : REQUEST_SUCCESS;
}

/* ---- No response ---- */

/* Whether the client should come back on a new connection, which may then be a plain tunnel. */
static bool spoils_interception(const struct client *client, const struct call *call)
{
    return client->interception && call->state.request->pinned &&
           interception_note_failure(client->interception, call->state.retry.last.failure,
                                     call_cause(call));
}

/* Many tools take any response for success. A gRPC status is how its client fails when alone. */
static bool fails_as_if_alone(const struct call *call, const struct problem *problem)
{
    return interception_is_transparent() && problem->status >= 500 && !call->state.retry.facts.grpc;
}

void outcome_send_problem(const struct downstream *downstream, const struct call *call,
                          const struct problem *problem)
{
    const struct request *request = call->state.request;
    bool spoiled = spoils_interception(downstream->client, call);
    /* In a tunnel that is open already, only a reset can tell of a failure. */
    if (downstream->opened) {
        return;
    }
    if (fails_as_if_alone(call, problem)) {
        interception_break_silence(downstream->stream, request->head, spoiled);
        return;
    }
    struct reply reply;
    reply_init(&reply, downstream->stream, request);
    reply.form = call->errors;
    reply.last = spoiled || !request->upload->ended;
    reply.retry_after_us = call->retry_after_ms * MILLISECOND_US;
    heads_add_report(&reply.edits, call, problem->stop);
    reply_problem(&reply, problem);
}

/* ---- A response that has broken off ---- */

/* Any other answer to a gRPC call would look whole if trailers ended it. */
static bool ends_in_a_status(const struct head *response)
{
    return response->status == 200 && head_is_grpc(response) &&
           response->body_length == BODY_UNKNOWN;
}

enum request_outcome outcome_report_cut(const struct downstream *downstream,
                                        const struct call *call)
{
    const struct retry *retry = &call->state.retry;
    struct problem problem = outcome_problem(call);
    const char *cause = call->body.cause ? call->body.cause : problem.cause;
    if (retry->resumed && retry->stop != STOP_NONE) {
        record_stop(call, call->serving ? retry->last.status : problem.status, call_cause(call));
    }
    if (retry->facts.grpc && ends_in_a_status(call->response)) {
        reply_grpc_trailers(downstream->stream,
                            retry->last.moot ? GRPC_DEADLINE_EXCEEDED : GRPC_UNAVAILABLE, cause);
    }
    record_cut(call, cause);
    bool left = retry->last.moot || (retry->resumed && retry->stop == STOP_CLIENT_LEFT);
    return left ? REQUEST_CANCELLED : REQUEST_FAILURE;
}
