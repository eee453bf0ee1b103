/* Draws faults, and plays an upstream that reads a request and then answers it or resets. */
#include "call/fault.h"

#include <stdlib.h>

#define NOTICE "retryd injected this fault."

enum {
    MOST_FIELDS = 4
};

static struct fault *fault_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct fault, stream);
}

/* ---- The response ---- */

/* A gRPC server fails a call with a status of its own, in a response that is only trailers. */
static void add_grpc_status(struct head *head, char digits[STR_COUNT_SIZE])
{
    enum grpc_code code =
        head->status == 429 ? GRPC_RESOURCE_EXHAUSTED : grpc_code_of_http(head->status);
    head->status = 200;
    head_append(head, field_make(FIELD_CONTENT_TYPE, STR("application/grpc")));
    head_append(head, field_make(FIELD_GRPC_STATUS, str_from_count((uint64_t)code, digits)));
    head_append(head, field_make(FIELD_GRPC_MESSAGE, STR(NOTICE)));
}

static struct head *make_response(struct fault *fault)
{
    const struct head *request = fault->request->head;
    struct head *head =
        calloc(1, sizeof *head + MOST_FIELDS * sizeof *head->fields + STR_COUNT_SIZE);
    if (!head) {
        return NULL;
    }
    head->status = fault->settings.status;
    head->reason = STR("Injected Fault");
    head->version = request->version;
    head_append(head, field_make(FIELD_RETRYD_FAULT, STR("true")));
    if (head_is_grpc(request)) {
        add_grpc_status(head, (char *)&head->fields[MOST_FIELDS]);
    } else if (head->status == 204 || head->status == 304 ||
               str_equal(request->method, STR("HEAD"))) {
        head->body_length = BODY_NONE;
    } else if (head->status >= 400) {
        fault->body = STR(NOTICE "\n");
        head->body_length = (int64_t)fault->body.len;
        head_append(head, field_make(FIELD_CONTENT_TYPE, STR("text/plain")));
    }
    return head;
}

/* ---- The stream ---- */

static enum stream_status fail(struct stream *stream, enum failure failure, const char *cause)
{
    stream->failure = failure;
    stream->cause = cause;
    return STREAM_FAILED;
}

/*
 * An early answer would cost an HTTP/1 client its connection, so the body is read first, unless the
 * client waits to be asked for it. An HTTP/2 client may be waiting to hear before it says more.
 */
static enum stream_status read_head(struct stream *stream, struct head **head)
{
    struct fault *fault = fault_of(stream);
    const struct request *request = fault->request;
    if (!fault->asked && !request->upload->expecting && request->head->version != 20) {
        return STREAM_AGAIN;
    }
    if (fault->settings.reset) {
        return fail(stream, FAILURE_RESET, "an injected fault reset the connection");
    }
    *head = make_response(fault);
    return *head ? STREAM_OK : fail(stream, FAILURE_SHORTAGE, "out of memory");
}

static enum stream_status peek(struct stream *stream, struct str *data)
{
    *data = fault_of(stream)->body;
    return data->len > 0 ? STREAM_OK : STREAM_END;
}

static void consume(struct stream *stream, size_t count)
{
    fault_of(stream)->body = str_skip(fault_of(stream)->body, count);
}

static enum stream_status write_head(struct stream *stream, const struct outgoing *head)
{
    (void)head;
    stream->sent = true;
    return STREAM_OK;
}

static enum stream_status discard(struct stream *stream, struct str data, size_t *taken)
{
    (void)stream;
    *taken = data.len;
    return STREAM_OK;
}

static enum stream_status write_end(struct stream *stream, const struct head *trailers)
{
    (void)trailers;
    fault_of(stream)->asked = true;
    return STREAM_OK;
}

static enum stream_status at_once(struct stream *stream)
{
    (void)stream;
    return STREAM_OK;
}

static const struct stream_ops stand_in_ops = {
    .read_head = read_head,
    .peek = peek,
    .consume = consume,
    .hold = at_once,
    .write_head = write_head,
    .write = discard,
    .write_end = write_end,
    .flush = at_once,
    .can_splice_in = stream_cannot_splice,
    .can_splice_out = stream_cannot_splice,
};

struct lease fault_lease(struct fault *fault)
{
    static struct connection none;
    return (struct lease){.connection = &none, .stream = &fault->stream};
}

/* ---- The draw ---- */

static struct fault_settings settings_for(const struct call_state *call)
{
    struct upstream *upstream = call->destination.upstream;
    upstream_lock(upstream);
    const struct overrides *overrides = &upstream->overrides;
    struct fault_settings settings =
        overrides->faults_until_us != 0 ? overrides->faults : call->retry.policy->faults;
    upstream_unlock(upstream);
    return settings;
}

struct fault *fault_draw(const struct call_state *call, const struct retry_action *action)
{
    /* These go on with an attempt that has had its draw. */
    if (action->kind == SEND_STALE || action->kind == SEND_ELSEWHERE) {
        return NULL;
    }
    struct fault_settings settings = settings_for(call);
    bool struck = faults_are_on(&settings) && rng_unit(loop_rng()) < settings.share;
    struct fault *fault = struck ? malloc(sizeof *fault) : NULL;
    if (fault) {
        *fault = (struct fault){
            .settings = settings,
            .began_us = loop_now_us(),
            .fresh = action->fresh,
            .stream.ops = &stand_in_ops,
            .request = call->request,
        };
    }
    return fault;
}
