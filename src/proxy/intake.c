/* The checks that come before any upstream hears of a request. */
#include "proxy/intake.h"

#include "observe/log.h"
#include "proxy/deferral.h"
#include "proxy/enforcement.h"
#include "proxy/exchange.h"
#include "proxy/interception.h"
#include "proxy/opening.h"
#include "proxy/record.h"
#include "proxy/reply.h"
#include "proxy/target.h"

#include <stdlib.h>

static bool is_for_the_proxy(const struct intake *intake, const struct client *client,
                             const struct head *request)
{
    return heads_forwards_left(request) == 0 ||
           (!intake->listener->upstream && !client->interception &&
            str_equal(request->target, STR("*")) && str_equal(request->method, STR("OPTIONS")));
}

/* With no problem, retryd is the request's final recipient. */
static void answer(struct stream *stream, const struct request *request,
                   const struct problem *problem)
{
    struct reply reply;
    reply_init(&reply, stream, request);
    edits_replace_count(&reply.edits, FIELD_RETRYD_ATTEMPTS, 0);
    if (problem) {
        heads_add_stop(&reply.edits, problem->stop);
        reply_problem(&reply, problem);
    } else {
        reply_as_final_recipient(&reply);
    }
    stream->ops->close(stream);
}

/* These schemes authenticate a connection, and not a request. */
static bool authenticates_connection(const struct head *request)
{
    struct str credentials = head_value(request, FIELD_AUTHORIZATION);
    if (credentials.len == 0) {
        return false;
    }
    struct str scheme = str_cut(&credentials, ' ');
    return str_equal_nocase(scheme, STR("NTLM")) || str_equal_nocase(scheme, STR("Negotiate"));
}

static struct problem find_target(const struct intake *intake, const struct client *client,
                                  struct request *request, struct destination *destination)
{
    struct interception *interception = client->interception;
    if (!interception) {
        return target_find(intake->snapshot, intake->listener, request, destination);
    }
    interception_note_request(interception);
    return target_find_inside(intake->snapshot, &interception->origin, request, destination);
}

/* False when memory is short. */
static bool start_live(struct intake *intake, const struct downstream *downstream,
                       const struct request *request, struct destination destination)
{
    struct origin origin;
    if (!request->connect ||
        !opening_applies(intake->snapshot, downstream, request->head, &origin)) {
        return exchange_start(intake->proxy, downstream, request, destination);
    }
    destination_fini(&destination);
    return opening_start(intake->proxy, &intake->snapshot, downstream, (struct head *)request->head,
                         &origin);
}

/* Takes over `destination`. */
static struct problem pass_on(struct intake *intake, const struct downstream *downstream,
                              const struct request *request, struct destination destination)
{
    const struct policy *policy = &destination.route->policy;
    if (deferral_applies(policy, request)) {
        return deferral_start(intake->proxy, downstream, request, destination);
    }
    if (enforcement_applies(policy, request)) {
        return enforcement_start(intake->proxy, downstream, request, destination);
    }
    return start_live(intake, downstream, request, destination)
               ? (struct problem){0}
               : problem_of_refusal(REFUSAL_SHORTAGE, NULL);
}

/* HTTP/2 has no transfer codings, and undoing one is not a proxy's business. */
static bool can_carry(const struct destination *destination, const struct head *request)
{
    return request->codings.len == 0 || !destination ||
           (destination->route->protocol != PROTOCOL_HTTP2 &&
            can_carry(destination->fallback, request));
}

static struct problem start(struct intake *intake, struct stream *stream, struct client *client,
                            struct request *request)
{
    if (via_is_in(&intake->via, request->head)) {
        return (struct problem){508, STOP_NONE, "proxy_loop_detected",
                                "this request has passed through this listener before",
                                "See the upstream's url."};
    }
    struct destination destination;
    struct problem problem = find_target(intake, client, request, &destination);
    if (problem.status != 0) {
        return problem;
    }
    if (!can_carry(&destination, request->head)) {
        destination_fini(&destination);
        return problem_bad_request("the request has a transfer coding that HTTP/2 lacks");
    }
    client->pinned |= authenticates_connection(request->head);
    request->client_id = client->pinned ? client->id : 0;
    struct downstream downstream = {stream, client, &intake->via, .id = request->id,
                                    .mapped = intake->listener->upstream && !client->interception};
    return pass_on(intake, &downstream, request, destination);
}

static void on_request(struct service *service, struct stream *stream, struct client *client,
                       struct head *head)
{
    struct intake *intake = CONTAINER_OF(service, struct intake, service);
    struct request request = {.head = head, .id = request_id_new()};
    if (is_for_the_proxy(intake, client, head)) {
        answer(stream, &request, NULL);
        free(head);
        return;
    }
    /* Java's client offers it by default, and taken up it would make the connection a tunnel. */
    head->upgrade = head->upgrade && !head_lists(head, FIELD_UPGRADE, STR("h2c"));
    struct problem problem = start(intake, stream, client, &request);
    if (problem.status != 0) {
        record_refused(&request, &problem);
        answer(stream, &request, &problem);
        free(head);
    }
}

static void on_refusal(struct service *service, struct stream *stream, enum refusal refusal,
                       const char *cause)
{
    (void)service;
    struct problem problem = problem_of_refusal(refusal, cause);
    struct request unread = {.id = request_id_new()};
    record_refused(&unread, &problem);
    answer(stream, &unread, &problem);
}

static void on_bad_handshake(struct service *service, const struct client *client,
                             enum handshake_fault how, const char *cause)
{
    (void)service;
    if (client->interception) {
        interception_note_bad_handshake(client->interception, how, cause);
    } else if (how != HANDSHAKE_ABANDONED) { /* as a load balancer's health check does, all day */
        char ip[ADDRESS_TEXT_SIZE];
        LOG(LEVEL_INFO, "handshake failed", LOG_TEXT("client", socket_peer_ip(client->fd, ip)),
            LOG_TEXT("cause", cause));
    }
}

static void on_close(struct service *service, struct client *client)
{
    interception_end(client);
    if (client->pinned) {
        pool_close_client(&CONTAINER_OF(service, struct intake, service)->proxy->calls.pool,
                          client->id);
    }
}

void intake_init(struct intake *intake, struct proxy *proxy, uint32_t mark)
{
    *intake = (struct intake){.service = {on_request, on_refusal, on_bad_handshake, on_close},
                              .proxy = proxy};
    via_init(&intake->via, mark);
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
