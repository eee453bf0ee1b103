/* The checks that come before any upstream hears of a request. */
#include "proxy/intake.h"

#include "proxy/exchange.h"
#include "proxy/heads.h"
#include "proxy/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static bool has_been_here(const struct intake *intake, const struct head *request)
{
    if (!head_has(request, FIELD_VIA)) {
        return false;
    }
    struct str name = str_skip(intake_via(intake, request), STR("1.1 ").len);
    struct elements hops = head_elements(request, FIELD_VIA);
    struct str hop;
    while (elements_next(&hops, &hop)) {
        if (memmem(hop.ptr, hop.len, name.ptr, name.len)) {
            return true;
        }
    }
    return false;
}

static bool is_for_the_proxy(const struct intake *intake, const struct head *request)
{
    return heads_forwards_left(request) == 0 ||
           (!intake->listener->upstream && str_equal(request->target, STR("*")) &&
            str_equal(request->method, STR("OPTIONS")));
}

/* With no problem, retryd is the request's final recipient. */
static void answer(struct stream *stream, const struct head *request, const struct problem *problem)
{
    struct reply reply;
    reply_init(&reply, stream, request);
    edits_replace_count(&reply.edits, FIELD_RETRYD_ATTEMPTS, 0);
    if (problem && problem->stop != STOP_NONE) {
        edits_replace(&reply.edits, FIELD_RETRYD_STOP, str_from(stop_name(problem->stop)));
    }
    if (problem) {
        reply_problem(&reply, problem);
    } else {
        reply_as_final_recipient(&reply, request);
    }
    stream->ops->close(stream);
}

static struct problem admit(struct intake *intake, struct target *target, struct stream *stream,
                            struct client *client, struct head *request)
{
    if (has_been_here(intake, request)) {
        target->path = STR("");
        return (struct problem){508, STOP_NONE, "proxy_loop_detected",
                                "this request has passed through this listener before",
                                "See the upstream's url."};
    }
    struct problem problem = target_init(target, intake->snapshot, intake->listener, request);
    if (problem.status == 0 && !exchange_start(intake, target, stream, client, request)) {
        target_fini(target);
        return problem_of_refusal(REFUSAL_SHORTAGE, NULL);
    }
    return problem;
}

static void on_request(struct service *service, struct stream *stream, struct client *client,
                       struct head *request)
{
    struct intake *intake = CONTAINER_OF(service, struct intake, service);
    if (is_for_the_proxy(intake, request)) {
        answer(stream, request, NULL);
        free(request);
        return;
    }
    struct target target;
    struct problem problem = admit(intake, &target, stream, client, request);
    if (problem.status != 0) {
        record_refusal(intake->snapshot->config, request, target.path, &problem);
        answer(stream, request, &problem);
        free(request);
    }
}

static void on_refusal(struct service *service, struct stream *stream, enum refusal refusal,
                       const char *cause)
{
    const struct intake *intake = CONTAINER_OF(service, struct intake, service);
    struct problem problem = problem_of_refusal(refusal, cause);
    record_refusal(intake->snapshot->config, NULL, STR(""), &problem);
    answer(stream, NULL, &problem);
}

static void on_close(struct service *service, const struct client *client)
{
    if (client->pinned) {
        pool_close_client(&CONTAINER_OF(service, struct intake, service)->proxy->pool, client->id);
    }
}

void intake_init(struct intake *intake, struct proxy *proxy, uint32_t mark)
{
    *intake = (struct intake){.service = {on_request, on_refusal, on_close}, .proxy = proxy};
    snprintf(intake->via[0], VIA_SIZE, "1.0 retryd-%08" PRIx32, mark);
    snprintf(intake->via[1], VIA_SIZE, "1.1 retryd-%08" PRIx32, mark);
}

void intake_configure(struct intake *intake, struct snapshot *snapshot,
                      const struct listener_config *listener)
{
    snapshot_hold(snapshot);
    snapshot_release(intake->snapshot);
    intake->snapshot = snapshot;
    intake->listener = listener;
}

void intake_fini(struct intake *intake)
{
    snapshot_release(intake->snapshot);
}
