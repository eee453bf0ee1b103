/* First the preview, if a rule needs one, and then the hold. */
#include "call/screening.h"

#include "io/deadline.h"
#include "policy/rule.h"

#include <stdlib.h>

#define MAX_HOLD_US SECOND_US

static const struct retry_settings *settings_of(const struct call_state *call)
{
    return &call->retry.policy->retry;
}

/* No wait for a body goes past the deadline. */
static enum stream_status wait_for(struct screening *screening, const struct call_state *call,
                                   int64_t span_us)
{
    span_us = time_min(span_us, retry_time_left_us(&call->retry, screening->began_us));
    screening->until_us = screening->began_us + span_us;
    return span_us > 0 ? STREAM_AGAIN : STREAM_OK;
}

/* ---- Rules ---- */

static enum rule_match apply_rules(struct screening *screening, const struct call_state *call,
                                   const struct head *fields, bool body_is_final)
{
    struct result *result = &screening->result;
    struct rule_subject subject = {
        .method = call->request->head->method,
        .target = call->request->path,
        .outcome = result->grpc ? result_outcome(result) : result->status,
        .response = fields,
        .body = screening->preview ? preview_text(screening->preview) : STR(""),
        .body_is_final = body_is_final,
    };
    size_t index = 0;
    enum rule_match match = rules_find(settings_of(call), &subject, &index);
    if (match == RULE_MATCHED) {
        result_apply_rule(result, rule_at(settings_of(call), index));
    }
    return match;
}

bool screening_awaits_status(const struct screening *screening, const struct call_state *call)
{
    return call->retry.facts.grpc && screening->result.status == 200 && screening->result.grpc == 0;
}

void screening_take_status(struct screening *screening, const struct call_state *call,
                           const struct head *trailers)
{
    result_add_grpc(&screening->result, trailers, call->retry.call_ends_us != NEVER_US,
                    settings_of(call));
    if (trailers) {
        apply_rules(screening, call, trailers, true);
    }
}

/* ---- The hold ---- */

static bool is_short(const struct screening *screening, const struct call_state *call)
{
    int64_t length = screening->response->body_length;
    return length > 0 && length <= settings_of(call)->hold_response && !call->retry.facts.grpc;
}

static bool is_unsized(const struct screening *screening, const struct call_state *call)
{
    return screening->response->body_length == BODY_UNKNOWN &&
           settings_of(call)->hold_unsized_us > 0 && !call->retry.facts.grpc &&
           !is_event_stream(screening->response);
}

/* The body of one that is likely to be discarded must not delay the retry. */
static bool is_likely_discarded(const struct result *result, const struct retry_settings *settings)
{
    return result->advice == ADVICE_RETRY || result->ruled || result->stale ||
           result_is_in(result, &settings->conditions) ||
           result_is_in(result, &settings->unprocessed_statuses);
}

/* A short response is held until it is whole, and most others until their body begins. */
static int64_t hold_us(const struct screening *screening, const struct call_state *call)
{
    const struct retry_settings *settings = settings_of(call);
    int64_t length = screening->response->body_length;
    /* The outbox needs only the head. */
    if (call->retry.facts.background || length == 0 || length == BODY_NONE ||
        screening->result.status == 101 || call->additions.resumable ||
        is_likely_discarded(&screening->result, settings)) {
        return 0;
    }
    if (is_short(screening, call)) {
        return MAX_HOLD_US;
    }
    if (!retry_may_follow_head(&call->retry)) {
        return 0;
    }
    if (is_unsized(screening, call)) {
        return settings->hold_unsized_us;
    }
    return screening->held ? 0 : settings->hold_head_us;
}

static enum stream_status hold_unsized(struct screening *screening, const struct call_state *call,
                                       struct stream *stream)
{
    while ((int64_t)buffer_bytes(screening->held).len < settings_of(call)->hold_response) {
        struct str data;
        enum stream_status status = stream->ops->peek(stream, &data);
        if (status != STREAM_OK || !buffer_append(&screening->held, data)) {
            return status;
        }
        stream->ops->consume(stream, data.len);
    }
    return STREAM_OK;
}

static enum stream_status run_hold(struct screening *screening, const struct call_state *call,
                                   struct stream *stream)
{
    struct str data;
    enum stream_status status;
    if (is_short(screening, call)) {
        status = stream->ops->hold(stream);
    } else if (is_unsized(screening, call)) {
        status = hold_unsized(screening, call, stream);
    } else {
        status = stream->ops->peek(stream, &data);
    }
    if (status == STREAM_END && screening_awaits_status(screening, call)) {
        screening_take_status(screening, call, stream->trailers);
    }
    bool over = status == STREAM_END ||
                (status == STREAM_AGAIN && task_is_due(call->request->task, screening->until_us));
    return over ? STREAM_OK : status;
}

/* ---- The preview ---- */

static enum stream_status begin_preview(struct screening *screening, const struct call_state *call)
{
    const struct head *response = screening->response;
    screening->preview =
        preview_new(response, is_event_stream(response) ? RULE_STREAM_BYTES : RULE_BODY_BYTES);
    wait_for(screening, call, time_max(MAX_HOLD_US, settings_of(call)->hold_head_us));
    return screening->preview ? STREAM_AGAIN : STREAM_FAILED;
}

/* With STREAM_AGAIN it has either more to see or, with the preview gone, a hold to begin. */
static enum stream_status run_preview(struct screening *screening, const struct call_state *call,
                                      struct stream *stream)
{
    enum stream_status status = preview_fill(screening->preview, stream);
    bool final = status != STREAM_AGAIN || task_is_due(call->request->task, screening->until_us);
    enum rule_match match = apply_rules(screening, call, screening->response, final);
    if (match == RULE_NEEDS_BODY) {
        return STREAM_AGAIN;
    }
    bool whole = (status != STREAM_FAILED || match == RULE_MATCHED) &&
                 buffer_append(&screening->held, preview_raw(screening->preview));
    preview_free(screening->preview);
    screening->preview = NULL;
    return whole ? wait_for(screening, call, hold_us(screening, call)) : STREAM_FAILED;
}

enum stream_status screening_begin(struct screening *screening, const struct call_state *call,
                                   struct head *response, bool reused)
{
    screening->response = response;
    screening->result = classify_response(response, reused, loop_wall_us());
    screening->began_us = loop_now_us();
    /* The rest of a download is not the start of a body. */
    bool has_start = response->body_length != BODY_NONE && response->status != 206;
    if (screening_awaits_status(screening, call)) {
        if (head_has(response, FIELD_GRPC_STATUS)) {
            screening_take_status(screening, call, response);
        }
    } else if (rules_count(settings_of(call)) > 0 && response->status != 101 &&
               apply_rules(screening, call, response, !has_start) == RULE_NEEDS_BODY) {
        return begin_preview(screening, call);
    }
    return wait_for(screening, call, hold_us(screening, call));
}

enum stream_status screening_run(struct screening *screening, const struct call_state *call,
                                 struct stream *stream)
{
    enum stream_status status =
        screening->preview ? run_preview(screening, call, stream) : STREAM_AGAIN;
    return status == STREAM_AGAIN && !screening->preview ? run_hold(screening, call, stream)
                                                         : status;
}

void screening_fini(struct screening *screening)
{
    preview_free(screening->preview);
    buffer_release(&screening->held);
    free(screening->response);
}
