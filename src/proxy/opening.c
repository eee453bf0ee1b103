/*
 * Nothing is dialed for a client that speaks TLS or HTTP: its requests do that, with their retries.
 * A silent client may be waiting for the server to speak, so it gets a tunnel; but it may also just
 * be slow, so that tunnel is taken back if TLS or HTTP comes before the server has said anything.
 */
#include "proxy/opening.h"

#include "config/host_rules.h"
#include "h1/server.h"
#include "intercept/greeting.h"
#include "intercept/issuer.h"
#include "io/deadline.h"
#include "proxy/exchange.h"
#include "proxy/interception.h"
#include "proxy/target.h"

#include <stdlib.h>

#define SILENCE_US (250 * MILLISECOND_US)

enum step {
    STEP_LISTENING, /* for the client's first bytes */
    STEP_PROBING,   /* whether retryd can use the server */
    STEP_SIGNING,
    STEP_DONE,
};

struct opening {
    struct task task;
    struct list link;
    struct downstream downstream; /* its stream is NULL once that has been handed on */
    struct head *request;
    struct snapshot *snapshot;
    int64_t began_us;
    enum step step;
    struct dial *probe;
    struct leaf_order order;
    bool ordered;
    char server_name[ORIGIN_HOST_SIZE];
};

static const struct takeover_hooks takeover_hooks;

static struct interception *interception_of(const struct opening *opening)
{
    return opening->downstream.client->interception;
}

static struct proxy *proxy_of(const struct opening *opening)
{
    return interception_of(opening)->proxy;
}

static void opening_free(struct opening *opening)
{
    struct stream *stream = opening->downstream.stream;
    if (stream) {
        stream->ops->close(stream);
    }
    if (opening->ordered) {
        issuer_close_order(opening->snapshot->keys.issuer, &opening->order);
    }
    dial_free(opening->probe);
    snapshot_release(opening->snapshot);
    free(opening->request);
    task_fini(&opening->task);
    list_remove(&opening->link);
    free(opening);
}

/* Shows all that the client has sent, and consumes none of it. */
static enum stream_status look(struct stream *stream, struct str *bytes)
{
    *bytes = STR("");
    enum stream_status status = stream->ops->watch(stream, false);
    if (status != STREAM_FAILED && stream->ops->peek(stream, bytes) != STREAM_OK) {
        *bytes = STR("");
    }
    return status;
}

/* ---- The three ways on ---- */

static enum step hand_to_tunnel(struct opening *opening, const struct takeover_hooks *hooks)
{
    struct proxy *proxy = proxy_of(opening);
    struct request request = {.head = opening->request};
    struct destination destination;
    opening->downstream.takeover = hooks;
    if (!hooks) {
        interception_end(opening->downstream.client);
    }
    if (target_find_tunnel(opening->snapshot, &request, &destination).status == 0 &&
        exchange_start(proxy, &opening->downstream, &request, destination)) {
        opening->downstream.stream = NULL;
        opening->request = NULL;
    }
    return STEP_DONE;
}

static enum step hand_to_server(struct opening *opening, struct tls *tls)
{
    interception_of(opening)->origin.scheme = tls ? SCHEME_HTTPS : SCHEME_HTTP;
    h1_server_reopen(opening->downstream.stream, tls);
    opening->downstream.stream = NULL;
    return STEP_DONE;
}

static enum step order_leaf(struct opening *opening)
{
    const char *name = opening->server_name;
    issuer_order(opening->snapshot->keys.issuer, &opening->order,
                 name[0] ? name : interception_of(opening)->origin.host, &opening->task);
    opening->ordered = true;
    return STEP_SIGNING;
}

static enum step run_signing(struct opening *opening, struct str hello)
{
    struct issuer *issuer = opening->snapshot->keys.issuer;
    if (!issuer_is_ready(issuer, &opening->order)) {
        return STEP_SIGNING;
    }
    struct tls *tls = issuer_accept(issuer, &opening->order, opening->downstream.client->fd, hello);
    return tls ? hand_to_server(opening, tls) : hand_to_tunnel(opening, NULL);
}

/* ---- A handshake with the server, before retryd stands in for it ---- */

/* Requests check the server for the CONNECT's host alone, and the leaf would vouch for the SNI. */
static bool names_another_host(const struct opening *opening)
{
    return opening->server_name[0] &&
           !str_equal(host_without_final_dot(opening->server_name),
                      host_without_final_dot(interception_of(opening)->origin.host));
}

/* Whatever kept the probe from the server, the client's requests should meet and be retried for. */
static enum step go_on_unprobed(struct opening *opening)
{
    return names_another_host(opening) ? hand_to_tunnel(opening, NULL) : order_leaf(opening);
}

/* Kept open, its connection would block a server that serves one at a time. */
static enum step start_probe(struct opening *opening)
{
    struct request request = {.head = opening->request, .path = STR("")};
    struct destination destination;
    const struct origin *origin = &interception_of(opening)->origin;
    if (target_find_origin(opening->snapshot, origin, &request, &destination).status != 0) {
        return go_on_unprobed(opening);
    }
    struct dial_spec spec = {.route = destination.route,
                             .endpoint = destination_endpoint(&destination, request.url),
                             .first = &(struct address){.length = 0}};
    endpoint_choose_parent(&spec.endpoint, destination.route, true);
    opening->probe = dial_new(&spec, proxy_of(opening)->calls.resolver, &opening->task);
    destination_fini(&destination);
    return opening->probe ? STEP_PROBING : go_on_unprobed(opening);
}

static enum step run_probing(struct opening *opening)
{
    struct dial_result result;
    enum stream_status status = dial_advance(opening->probe, &result);
    if (status == STREAM_AGAIN) {
        return STEP_PROBING;
    }
    if (status != STREAM_OK) {
        return result.failure == FAILURE_CERTIFICATE ? hand_to_tunnel(opening, NULL)
                                                     : go_on_unprobed(opening);
    }
    const struct tls *tls = result.socket->tls;
    if (tls_lacks_certificate(tls) ||
        (names_another_host(opening) &&
         !tls_peer_has_name(tls, host_without_final_dot(opening->server_name)))) {
        return hand_to_tunnel(opening, NULL);
    }
    interception_note_verified(interception_of(opening));
    return order_leaf(opening);
}

/* A server may pick its site by the SNI, which only a tunnel passes on. */
static enum step on_hello(struct opening *opening)
{
    const struct interception *interception = interception_of(opening);
    if (names_another_host(opening)) {
        return interception->tunnel_unverified ? hand_to_tunnel(opening, NULL)
                                               : start_probe(opening);
    }
    return interception->tunnel_unverified && !interception_is_verified(interception)
               ? start_probe(opening)
               : order_leaf(opening);
}

/* ---- The client's first bytes ---- */

static bool has_waited(struct opening *opening, int64_t limit_us)
{
    return task_is_due(&opening->task, time_min(opening->began_us + limit_us, NEVER_US));
}

static enum step run_listening(struct opening *opening, struct str bytes)
{
    switch (greeting_read(bytes, opening->server_name)) {
    case GREETING_TLS:
        return on_hello(opening);
    case GREETING_HTTP:
        return hand_to_server(opening, NULL);
    case GREETING_TLS_BEGUN:
        return has_waited(opening, opening->snapshot->config->process.client_head_timeout_us)
                   ? STEP_DONE
                   : STEP_LISTENING;
    case GREETING_UNCLEAR:
        return has_waited(opening, SILENCE_US)
                   ? hand_to_tunnel(opening, bytes.len == 0 ? &takeover_hooks : NULL)
                   : STEP_LISTENING;
    default:
        return hand_to_tunnel(opening, NULL);
    }
}

static void advance(struct opening *opening, struct str bytes)
{
    if (opening->step == STEP_LISTENING) {
        opening->step = run_listening(opening, bytes);
    }
    if (opening->step == STEP_PROBING) {
        opening->step = run_probing(opening);
    }
    if (opening->step == STEP_SIGNING) {
        opening->step = run_signing(opening, bytes);
    }
}

static void run(struct task *task)
{
    struct opening *opening = CONTAINER_OF(task, struct opening, task);
    struct stream *stream = opening->downstream.stream;
    struct str bytes;
    enum stream_status flushed = stream->ops->flush(stream);
    enum stream_status heard = look(stream, &bytes);
    /* A client that has closed its side can finish no handshake. */
    bool gone = flushed == STREAM_FAILED || heard == STREAM_FAILED ||
                (heard == STREAM_END && opening->step != STEP_LISTENING);
    if (gone || (flushed == STREAM_AGAIN &&
                 has_waited(opening, opening->snapshot->config->process.client_head_timeout_us))) {
        opening->step = STEP_DONE;
    } else if (flushed == STREAM_OK) {
        advance(opening, bytes);
    }
    if (opening->step == STEP_DONE) {
        opening_free(opening);
    }
}

/* Takes over the stream and the request, unless memory is short. */
static struct opening *opening_new(const struct downstream *downstream, struct head *request)
{
    const struct interception *interception = downstream->client->interception;
    struct opening *opening = malloc(sizeof *opening);
    if (!opening) {
        return NULL;
    }
    *opening = (struct opening){
        .downstream = *downstream,
        .request = request,
        .snapshot = snapshot_hold(*interception->snapshot),
        .began_us = loop_now_us(),
    };
    opening->downstream.opened = true;
    list_append(&interception->proxy->openings, &opening->link);
    task_init(&opening->task, run);
    downstream->stream->ops->attach(downstream->stream, &opening->task);
    task_wake(&opening->task);
    return opening;
}

/* ---- Taking a tunnel back ---- */

static enum takeover poll_takeover(const struct downstream *downstream, bool server_spoke)
{
    char server_name[ORIGIN_HOST_SIZE];
    struct str bytes = STR("");
    if (!server_spoke && look(downstream->stream, &bytes) == STREAM_AGAIN && bytes.len == 0) {
        return TAKEOVER_PENDING;
    }
    if (bytes.len > 0 && greeting_read(bytes, server_name) != GREETING_OTHER &&
        (*downstream->client->interception->snapshot)->keys.issuer) {
        return TAKEOVER_DUE;
    }
    interception_end(downstream->client);
    return TAKEOVER_DECLINED;
}

static bool take_over(const struct downstream *downstream, struct head *request)
{
    return opening_new(downstream, request) != NULL;
}

static const struct takeover_hooks takeover_hooks = {poll_takeover, take_over};

/* ---- The CONNECT itself ---- */

bool opening_applies(const struct snapshot *snapshot, const struct downstream *downstream,
                     const struct head *request, struct origin *origin)
{
    return snapshot->keys.issuer && h1_server_can_reopen(downstream->stream) &&
           !origin_parse(origin, SCHEME_HTTPS, request->target) &&
           interception_applies(&snapshot->config->forward.intercept, downstream->client, origin);
}

bool opening_start(struct proxy *proxy, struct snapshot *const *snapshot,
                   const struct downstream *downstream, struct head *request,
                   const struct origin *origin)
{
    struct stream *stream = downstream->stream;
    if (!interception_begin(downstream->client, origin, &(*snapshot)->config->forward.intercept)) {
        return false;
    }
    downstream->client->interception->proxy = proxy;
    downstream->client->interception->snapshot = snapshot;
    struct opening *opening = opening_new(downstream, request);
    if (!opening) {
        return false;
    }
    stream->ops->start_tunnel(stream);
    if (heads_write_established(downstream) != STREAM_OK) {
        opening_free(opening);
    }
    return true;
}

void opening_cancel_all(struct proxy *proxy)
{
    LIST_EACH (node, &proxy->openings) {
        opening_free(CONTAINER_OF(node, struct opening, link));
    }
}
