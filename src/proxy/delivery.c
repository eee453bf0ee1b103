/* Commits a response, relays its body, and has a cut one resumed or shown as cut. */
#include "proxy/delivery.h"

#include "http/range.h"
#include "proxy/attempt.h"
#include "proxy/heads.h"
#include "proxy/record.h"
#include "proxy/tunnel.h"

#define QUIET_AFTER_FIN_US (3 * SECOND_US)

static bool abort_response(struct exchange *exchange, const char *cause)
{
    record_cut(exchange, cause);
    return exchange_end(exchange, REQUEST_FAILURE);
}

static bool resume(struct exchange *exchange)
{
    const struct attempt *attempt = exchange->serving;
    if (!range_continues(exchange->resumable, exchange->download.moved, attempt->response)) {
        return abort_response(exchange, "the upstream did not send the rest of the response");
    }
    relay_continue(&exchange->download, attempt->connection->stream);
    return true;
}

/* An upstream that has turned the request down, or never asked for its body, wants no more. */
static bool wants_whole_upload(const struct exchange *exchange)
{
    return exchange->status < 300 && !exchange->upload.expecting;
}

static bool begin(struct exchange *exchange)
{
    struct attempt *attempt = exchange->serving;
    struct head *response = attempt->response;
    bool last = !exchange->upload.ended && !wants_whole_upload(exchange);
    if (heads_write_response(exchange, response, last) != STREAM_OK) {
        return abort_response(exchange, exchange->stream->cause);
    }
    relay_init(&exchange->download, attempt->connection->stream, exchange->stream,
               &exchange->intake->proxy->pipes);
    if (exchange->target.policy->retry.resume && range_can_resume(exchange->request, response)) {
        exchange->resumable = response;
        attempt->response = NULL;
    } else if (attempt->flow == FLOW_ENDED) {
        upload_fini(&exchange->upload);
    } else {
        upload_stop_keeping(&exchange->upload);
    }
    return true;
}

bool delivery_commit(struct exchange *exchange, struct attempt *attempt)
{
    exchange->serving = attempt;
    exchange->stage = STAGE_DELIVERY;
    if (exchange->retry.stop != STOP_NONE) {
        record_stop(exchange, attempt->result.status, NULL);
    }
    if (exchange->status != 0) {
        return resume(exchange);
    }
    exchange->status = attempt->result.status;
    exchange->committed_us = loop_now_us();
    exchange->outcome = REQUEST_FAILURE;
    if (exchange->retry.succeeded) {
        exchange->outcome =
            exchange->retry.retries > 0 ? REQUEST_SUCCESS_AFTER_RETRY : REQUEST_SUCCESS;
    }
    bool tunnel = exchange->target.connect || exchange->status == 101;
    return tunnel ? tunnel_open(exchange) : begin(exchange);
}

static bool on_cut(struct exchange *exchange, enum failure failure, const char *cause)
{
    if (!exchange->resumable || failure == FAILURE_SHORTAGE) {
        return abort_response(exchange, cause);
    }
    if (exchange->upload.lost) {
        retry_on_body_lost(&exchange->retry);
    }
    retry_on_cut(&exchange->retry, failure);
    exchange->cause = cause;
    exchange->cause_failure = failure;
    exchange->outcome = REQUEST_SUCCESS_AFTER_RETRY;
    exchange->attempts[exchange->serving->slot] = exchange->serving;
    exchange->serving = NULL;
    exchange->stage = STAGE_TRIAL;
    return true;
}

static bool on_silence(struct exchange *exchange, enum flow download)
{
    if (download == FLOW_STARVED) {
        return on_cut(exchange, FAILURE_TIMEOUT, "the upstream sent nothing for timeouts.idle");
    }
    if (download == FLOW_BLOCKED) {
        record_cut(exchange, "the client read nothing for timeouts.idle");
    }
    return exchange_end(exchange, REQUEST_CANCELLED);
}

/*
 * Only a write can tell a half-close from a client that has gone, which answers it with a reset.
 * When a quiet stream offers nothing to write, a FIN in the middle of it is taken for the latter.
 */
static bool is_deserted(struct exchange *exchange)
{
    return exchange->fin_us > exchange->download.moved_us &&
           exchange_is_past(exchange, exchange->fin_us + QUIET_AFTER_FIN_US);
}

bool delivery_run(struct exchange *exchange)
{
    struct attempt *attempt = exchange->serving;
    const struct stream *upstream = attempt->connection->stream;
    enum flow upload = attempt_send(attempt);
    bool uploading =
        (upload == FLOW_STARVED || upload == FLOW_BLOCKED) && wants_whole_upload(exchange);
    /* Otherwise closing the stream sends the tail, after the request has been counted. */
    enum flow download = uploading ? relay_drain(&exchange->download, &exchange->task)
                                   : relay_pump(&exchange->download, &exchange->task);
    if (download == FLOW_ENDED && !uploading) {
        return exchange_end(exchange, exchange->outcome);
    }
    if (download == FLOW_SOURCE_FAILED) {
        return on_cut(exchange, upstream->failure, upstream->cause);
    }
    /* A client may well break off an upload that has been turned down, and still read why. */
    if (download == FLOW_SINK_FAILED || !exchange_watch_client(exchange, false) ||
        (upload == FLOW_SOURCE_FAILED && wants_whole_upload(exchange)) ||
        (download == FLOW_STARVED && is_deserted(exchange))) {
        return exchange_end(exchange, REQUEST_CANCELLED);
    }
    int64_t moved_us = time_max(exchange->download.moved_us, attempt->sending.moved_us);
    return exchange_is_idle(exchange, moved_us) && on_silence(exchange, download);
}
