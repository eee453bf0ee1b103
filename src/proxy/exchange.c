/* The stages of an exchange: one function for each, and the endings that they share. */
#include "proxy/exchange.h"

#include "base/recycle.h"
#include "call/fallback.h"
#include "io/deadline.h"
#include "observe/metrics.h"
#include "proxy/outcome.h"
#include "proxy/record.h"
#include "proxy/tunnel.h"

#define QUIET_AFTER_FIN_US (3 * SECOND_US)

enum stage {
    STAGE_AWAITING, /* the call has no answer yet */
    STAGE_RELAYING, /* the response's body flows */
    STAGE_TUNNEL,
    STAGE_DONE,
};

struct exchange {
    struct task task;
    struct list link;
    struct downstream downstream;
    struct request request;
    struct upload upload;
    struct relay download;
    struct relay *tunnel; /* its way up, which the call owns */
    int64_t answered_us;
    int64_t fin_us;      /* when the client's FIN came; 0 until then */
    int watched_retries; /* how many there had been when the kernel was last asked of the client */
    uint16_t status;     /* 0 until the client has one */
    enum stage stage : 4;
    enum request_outcome outcome : 4;
    bool taken_over : 1; /* its client goes back to interception */
    bool continued : 1;  /* the client has had its 100 */
    bool parked : 1;     /* in the budget of descriptors */
    struct call call;    /* last, since call_init clears it */
};

static struct proxy *proxy_of(const struct exchange *exchange)
{
    return CONTAINER_OF(exchange->request.context, struct proxy, calls);
}

static const struct retry *retry_of(const struct exchange *exchange)
{
    return &exchange->call.state.retry;
}

static int64_t idle_us(const struct exchange *exchange)
{
    return call_idle_us(&exchange->call.state);
}

/* A hold can be long and full, and other callers must not wait for descriptors behind it. */
static void park(struct exchange *exchange, bool parked)
{
    if (exchange->parked != parked) {
        exchange->parked = parked;
        fd_budget_park(proxy_of(exchange)->budget, parked);
    }
}

/* ---- Endings ---- */

/* The time that a body takes is its size's doing, and would drown the upstream's latency. */
static void finish_call(struct exchange *exchange)
{
    int64_t end_us = exchange->status != 0 ? exchange->answered_us : loop_now_us();
    if (retry_of(exchange)->facts.grpc) {
        record_grpc_call(&exchange->call, exchange->status);
    }
    call_finish(&exchange->call, exchange->outcome, end_us - retry_of(exchange)->waiter.arrived_us);
    record_end(&exchange->request, &exchange->call, exchange->status, exchange->outcome);
}

static void release_client(struct exchange *exchange)
{
    const struct downstream *downstream = &exchange->downstream;
    struct head *request = (struct head *)exchange->request.head;
    const struct takeover_hooks *hooks = exchange->taken_over ? downstream->takeover : NULL;
    if (!hooks || !hooks->take_over(downstream, request)) {
        downstream->stream->ops->close(downstream->stream);
        recycle_free(request);
    }
}

static void exchange_free(struct exchange *exchange)
{
    if (exchange->tunnel) {
        metric_add(METRIC_TUNNELS, -1);
    } else {
        finish_call(exchange);
    }
    park(exchange, false);
    release_client(exchange);
    call_fini(&exchange->call);
    relay_fini(&exchange->download);
    upload_fini(&exchange->upload);
    task_fini(&exchange->task);
    list_remove(&exchange->link);
    recycle_free(exchange);
}

/* A response that has not ended is cut. */
static void end(struct exchange *exchange, enum request_outcome outcome)
{
    exchange->outcome = outcome;
    exchange->stage = STAGE_DONE;
}

static void end_with_reply(struct exchange *exchange, const struct problem *problem,
                           enum request_outcome outcome)
{
    outcome_send_problem(&exchange->downstream, &exchange->call, problem);
    exchange->status = (uint16_t)problem->status;
    exchange->answered_us = loop_now_us();
    end(exchange, outcome);
}

static void on_call_failed(struct exchange *exchange)
{
    struct problem problem = outcome_problem(&exchange->call);
    record_stop(&exchange->call, problem.status, problem.cause);
    end_with_reply(exchange, &problem, outcome_of_failure(retry_of(exchange), problem.status));
}

static void on_upload_failed(struct exchange *exchange)
{
    const struct stream *client = exchange->downstream.stream;
    struct problem problem = problem_of_body(client, exchange->upload.failed);
    /* A client that has hung up was refused nothing. */
    if (client->failure != FAILURE_RESET) {
        LOG_REQUEST(&exchange->request, LEVEL_INFO, "refused", LOG_NUMBER("status", problem.status),
                    LOG_TEXT("cause", problem.cause));
    }
    end_with_reply(exchange, &problem, REQUEST_CANCELLED);
}

/* ---- The client ---- */

/* Before a retry it asks the kernel, since a reset can hide behind the request's own bytes. */
static bool client_is_gone(struct exchange *exchange)
{
    /*
     * While an attempt reads the body, that tells; and a FIN behind the body is no desertion yet.
     * The attempt of an enforced request runs to its end for whoever repeats it.
     */
    if ((!exchange->upload.ended || exchange->request.enforced) &&
        !call_is_waiting(&exchange->call)) {
        return false;
    }
    struct stream *stream = exchange->downstream.stream;
    bool thorough = exchange->watched_retries != retry_of(exchange)->retries;
    exchange->watched_retries = retry_of(exchange)->retries;
    enum stream_status status = stream->ops->watch(stream, thorough);
    if (status == STREAM_END && exchange->fin_us == 0) {
        exchange->fin_us = loop_now_us();
        call_on_deserted(&exchange->call);
        task_wake(&exchange->task);
    }
    return status == STREAM_FAILED;
}

static void on_request_head(const struct request *request, struct edits *edits)
{
    const struct exchange *exchange = CONTAINER_OF(request, struct exchange, request);
    heads_edit_request(&exchange->downstream, request->head, edits);
}

/* A client that is not reading misses them: they are hints, and must not pile up. */
static void on_interim(const struct request *request, const struct head *response)
{
    struct exchange *exchange = CONTAINER_OF(request, struct exchange, request);
    struct stream *client = exchange->downstream.stream;
    bool go_ahead = response->status == 100;
    if (exchange->status != 0 || request->head->version == 10 ||
        (go_ahead && exchange->continued) || client->ops->flush(client) != STREAM_OK ||
        heads_write_interim(&exchange->downstream, response) != STREAM_OK) {
        return;
    }
    client->ops->flush(client);
    exchange->upload.expecting &= !go_ahead;
    exchange->continued |= go_ahead;
}

/* ---- Awaiting the answer ---- */

/* An upstream that has turned the request down, or never asked for its body, wants no more. */
static bool wants_whole_upload(const struct exchange *exchange)
{
    return exchange->status < 300 && !exchange->upload.expecting;
}

static void open_tunnel(struct exchange *exchange)
{
    struct stream *client = exchange->downstream.stream;
    if (!exchange->downstream.opened) {
        client->ops->start_tunnel(client);
        if (heads_write_response(&exchange->downstream, &exchange->call, false) != STREAM_OK) {
            end(exchange, REQUEST_FAILURE);
            return;
        }
    }
    exchange->tunnel = call_start_tunnel(&exchange->call, client);
    finish_call(exchange);
    upload_fini(&exchange->upload);
    relay_init(&exchange->download, exchange->tunnel->sink, client, exchange->tunnel->pipes);
    metric_add(METRIC_TUNNELS, 1);
    exchange->stage = STAGE_TUNNEL;
}

static void begin_relaying(struct exchange *exchange)
{
    struct call *call = &exchange->call;
    struct stream *client = exchange->downstream.stream;
    /*
     * An unread body ends the connection. curl takes word of that in a 417 as final, so there the
     * close is left to speak for itself, and curl asks again without Expect.
     */
    bool last = !exchange->upload.ended && !wants_whole_upload(exchange) && exchange->status != 417;
    if (heads_write_response(&exchange->downstream, call, last) != STREAM_OK) {
        record_cut(call, client->cause);
        end(exchange, REQUEST_FAILURE);
        return;
    }
    relay_init(&exchange->download, &call->body, client, &exchange->request.context->pipes);
    if (!call->state.additions.resumable) {
        upload_stop_keeping(&exchange->upload);
    }
    if (!call->state.additions.resumable && call_upload_status(call) == RELAY_ENDED) {
        upload_fini(&exchange->upload);
    }
    exchange->stage = STAGE_RELAYING;
}

static void on_answered(struct exchange *exchange)
{
    const struct retry *retry = retry_of(exchange);
    exchange->status = (uint16_t)retry->last.status;
    exchange->answered_us = loop_now_us();
    exchange->outcome = outcome_of_answer(retry);
    if (retry->stop != STOP_NONE) {
        record_stop(&exchange->call, exchange->status, NULL);
    }
    if (exchange->request.connect || exchange->status == 101) {
        open_tunnel(exchange);
    } else {
        begin_relaying(exchange);
    }
}

static void fall_back(struct exchange *exchange, enum call_status status)
{
    struct call *call = &exchange->call;
    record_stop(call,
                status == CALL_ANSWERED ? call->response->status : outcome_problem(call).status,
                call_cause(call));
    fallback_start(call, &exchange->request, (struct head *)exchange->request.head);
    task_wake(&exchange->task);
}

static void run_awaiting(struct exchange *exchange)
{
    struct stream *client = exchange->downstream.stream;
    /* An interim response may still be on its way. */
    if (client->ops->flush(client) == STREAM_FAILED ||
        (exchange->upload.ended && client_is_gone(exchange))) {
        end(exchange, REQUEST_CANCELLED);
        return;
    }
    enum call_status status = call_poll(&exchange->call);
    park(exchange, retry_is_held(retry_of(exchange)));
    if ((status == CALL_ANSWERED || status == CALL_FAILED) && fallback_applies(&exchange->call)) {
        fall_back(exchange, status);
    } else if (status == CALL_ANSWERED) {
        on_answered(exchange);
    } else if (status == CALL_FAILED) {
        on_call_failed(exchange);
    } else if (status == CALL_BODY_FAILED) {
        on_upload_failed(exchange);
    } else if (client_is_gone(exchange)) {
        end(exchange, REQUEST_CANCELLED);
    }
}

/* ---- Relaying it ---- */

/*
 * Only a write can tell a half-close from a client that has gone, which answers it with a reset.
 * When a quiet stream offers nothing to write, a FIN in the middle of it is taken for the latter.
 */
static bool is_deserted(struct exchange *exchange)
{
    return exchange->fin_us > exchange->download.moved_us &&
           task_is_due(&exchange->task, exchange->fin_us + QUIET_AFTER_FIN_US);
}

/* The call times the upstream's silence. What is left is a client that stops reading or sending. */
static void time_client(struct exchange *exchange, enum relay_status download)
{
    int64_t moved_us = time_max(exchange->download.moved_us, call_upload_moved_us(&exchange->call));
    if (download == RELAY_STARVED || !task_is_due(&exchange->task, moved_us + idle_us(exchange))) {
        return;
    }
    if (download == RELAY_BLOCKED) {
        record_cut(&exchange->call, "the client read nothing for timeouts.idle");
    }
    end(exchange, REQUEST_CANCELLED);
}

static void run_relaying(struct exchange *exchange)
{
    call_poll(&exchange->call);
    enum relay_status upload = call_upload_status(&exchange->call);
    /* A gRPC server's status ends the call, whatever its client has yet to say. */
    bool uploading =
        relay_is_open(upload) && wants_whole_upload(exchange) && !retry_of(exchange)->facts.grpc;
    /* Otherwise closing the stream sends the tail, after the request has been counted. */
    enum relay_status download = uploading ? relay_drain(&exchange->download, &exchange->task)
                                           : relay_pump(&exchange->download, &exchange->task);
    /* A client may well break off an upload that has been turned down, and still read why. */
    bool broke_off = upload == RELAY_SOURCE_FAILED && wants_whole_upload(exchange);
    if (download == RELAY_ENDED && !uploading) {
        end(exchange, outcome_of_answer(retry_of(exchange)));
    } else if (download == RELAY_SOURCE_FAILED) {
        end(exchange, outcome_report_cut(&exchange->downstream, &exchange->call));
    } else if (download == RELAY_SINK_FAILED || broke_off || client_is_gone(exchange) ||
               (download == RELAY_STARVED && is_deserted(exchange))) {
        end(exchange, REQUEST_CANCELLED);
    } else {
        time_client(exchange, download);
    }
}

/* ---- Its life ---- */

static void offer_takeover(struct exchange *exchange)
{
    struct downstream *downstream = &exchange->downstream;
    bool server_spoke = exchange->download.moved || exchange->download.status != RELAY_STARVED;
    enum takeover takeover = downstream->takeover->poll(downstream, server_spoke);
    if (takeover == TAKEOVER_DUE) {
        exchange->taken_over = true;
        end(exchange, REQUEST_CANCELLED);
    } else if (takeover == TAKEOVER_DECLINED) {
        downstream->takeover = NULL;
    }
}

static void run(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    if (exchange->stage == STAGE_AWAITING) {
        run_awaiting(exchange);
    }
    if (exchange->downstream.takeover && exchange->stage != STAGE_DONE) {
        offer_takeover(exchange);
    }
    if (exchange->stage == STAGE_RELAYING) {
        run_relaying(exchange);
    }
    if (exchange->stage == STAGE_DONE ||
        (exchange->stage == STAGE_TUNNEL &&
         !tunnel_run(exchange->tunnel, &exchange->download, task, idle_us(exchange)))) {
        exchange_free(exchange);
    }
}

/* Its upload is left to the caller. */
static struct exchange *exchange_new(struct proxy *proxy, const struct downstream *downstream,
                                     const struct request *request, struct destination destination)
{
    static const struct request_hooks hooks = {on_request_head, on_interim};
    struct exchange *exchange = recycle_alloc(sizeof *exchange);
    if (!exchange) {
        return NULL;
    }
    memset(exchange, 0, offsetof(struct exchange, call));
    exchange->downstream = *downstream;
    exchange->request = *request;
    exchange->request.context = &proxy->calls;
    exchange->request.task = &exchange->task;
    exchange->request.hooks = &hooks;
    exchange->request.upload = &exchange->upload;
    record_begin(&exchange->request, downstream);
    call_init(&exchange->call, &exchange->request, destination);
    list_append(&proxy->exchanges, &exchange->link);
    task_init(&exchange->task, run);
    downstream->stream->ops->attach(downstream->stream, &exchange->task);
    task_wake(&exchange->task);
    return exchange;
}

bool exchange_start(struct proxy *proxy, const struct downstream *downstream,
                    const struct request *request, struct destination destination)
{
    struct exchange *exchange = exchange_new(proxy, downstream, request, destination);
    if (!exchange) {
        destination_fini(&destination);
        return false;
    }
    upload_init(&exchange->upload, downstream->stream, request->head,
                retry_of(exchange)->policy->retry.max_body, &proxy->calls.process, &exchange->task);
    return true;
}

const struct call *exchange_start_gathered(struct proxy *proxy, const struct downstream *downstream,
                                           const struct request *request,
                                           struct destination destination, struct upload *upload)
{
    struct exchange *exchange = exchange_new(proxy, downstream, request, destination);
    if (!exchange) {
        return NULL;
    }
    upload_move(&exchange->upload, upload, &exchange->task);
    exchange->continued = true;
    return &exchange->call;
}

void exchange_cancel_all(struct proxy *proxy)
{
    LIST_EACH (node, &proxy->exchanges) {
        struct exchange *exchange = CONTAINER_OF(node, struct exchange, link);
        exchange->outcome = REQUEST_CANCELLED;
        exchange_free(exchange);
    }
}
