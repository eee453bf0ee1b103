/* Error replies with their Proxy-Status, and the answers to OPTIONS and TRACE. */
#include "proxy/reply.h"

#include "call/identity.h"
#include "io/buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    MESSAGE_SIZE = 512
};

/* The reason phrase of each status that retryd gives. */
static const char *reason_for(int status)
{
    static const struct {
        int status;
        const char *reason;
    } reasons[] = {
        {202, "Accepted"},
        {400, "Bad Request"},
        {403, "Forbidden"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {421, "Misdirected Request"},
        {422, "Unprocessable Content"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {505, "HTTP Version Not Supported"},
        {508, "Loop Detected"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        if (reasons[i].status == status) {
            return reasons[i].reason;
        }
    }
    return "OK";
}

struct str reply_date(void)
{
    static _Thread_local time_t written;
    static _Thread_local char text[sizeof "Sun, 06 Nov 1994 08:49:37 GMT"];
    time_t now = time(NULL);
    if (now != written) {
        struct tm parts;
        strftime(text, sizeof text, "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &parts));
        written = now;
    }
    return (struct str){text, sizeof text - 1};
}

void reply_init(struct reply *reply, struct stream *stream, const struct request *request)
{
    const struct head *head = request->head;
    reply->stream = stream;
    reply->request = head;
    reply->id = request->id;
    reply->form = ERRORS_PROBLEM;
    reply->last = !head || (head->body_length != BODY_NONE && head->body_length != 0);
    reply->retry_after_us = 0;
    edits_init(&reply->edits, 0);
}

/* A failure needs no handling here: closing a stream whose message has not ended cuts it. */
static void send_reply(struct reply *reply, int status, struct str body)
{
    struct stream *stream = reply->stream;
    struct outgoing head = {
        .status = status,
        .reason = str_from(reason_for(status)),
        .body_length = (int64_t)body.len,
        .last = reply->last,
    };
    request_id_add(&reply->edits, reply->id);
    edits_append(&reply->edits, FIELD_DATE, reply_date());
    edits_apply(&reply->edits, &head);
    bool head_only = reply->request && str_equal(reply->request->method, STR("HEAD"));
    size_t taken = 0;
    if (stream->ops->write_head(stream, &head) == STREAM_OK &&
        (head_only || body.len == 0 || stream->ops->write(stream, body, &taken) == STREAM_OK)) {
        stream->ops->write_end(stream, NULL);
    }
}

void reply_empty(struct reply *reply, int status)
{
    send_reply(reply, status, STR(""));
}

/* Every phrase is plain ASCII with no percent sign, which grpc-message takes as it is. */
static struct str grpc_message(const char *cause, const char *advice, char text[MESSAGE_SIZE])
{
    snprintf(text, MESSAGE_SIZE, "retryd: %s.%s%s", cause, advice ? " " : "", advice ? advice : "");
    return str_from(text);
}

void reply_grpc_trailers(struct stream *stream, enum grpc_code code, const char *cause)
{
    char digits[STR_COUNT_SIZE];
    char message[MESSAGE_SIZE];
    struct head *trailers = calloc(1, sizeof *trailers + 2 * sizeof *trailers->fields);
    if (trailers) {
        head_append(trailers,
                    field_make(FIELD_GRPC_STATUS, str_from_count((uint64_t)code, digits)));
        head_append(trailers, field_make(FIELD_GRPC_MESSAGE, grpc_message(cause, NULL, message)));
        stream->ops->write_end(stream, trailers);
    }
    free(trailers);
}

enum grpc_code reply_grpc_code(int status, enum stop stop)
{
    if (status == 403) {
        return GRPC_PERMISSION_DENIED;
    }
    bool timed_out = stop == STOP_DEADLINE && status == 504;
    return timed_out ? GRPC_DEADLINE_EXCEEDED : GRPC_UNAVAILABLE;
}

static void reply_grpc_problem(struct reply *reply, const struct problem *problem)
{
    char message[MESSAGE_SIZE];
    edits_append(&reply->edits, FIELD_CONTENT_TYPE, STR("application/grpc"));
    edits_replace_count(&reply->edits, FIELD_GRPC_STATUS,
                        reply_grpc_code(problem->status, problem->stop));
    edits_append(&reply->edits, FIELD_GRPC_MESSAGE,
                 grpc_message(problem->cause, problem->advice, message));
    send_reply(reply, 200, STR(""));
}

void reply_problem(struct reply *reply, const struct problem *problem)
{
    if (reply->request && head_is_grpc(reply->request)) {
        reply_grpc_problem(reply, problem);
        return;
    }
    char proxy_status[64];
    struct error_body body;
    error_body_write(&body, reply->form, problem, reason_for(problem->status), reply->request);
    snprintf(proxy_status, sizeof proxy_status, "retryd; error=%s", problem->error);
    edits_append(&reply->edits, FIELD_PROXY_STATUS, str_from(proxy_status));
    if (body.length > 0) {
        edits_append(&reply->edits, FIELD_CONTENT_TYPE, body.content_type);
    }
    if (body.aws_code.len > 0) {
        reply->edits.added[reply->edits.count++] =
            (struct field){.name = STR("X-Amzn-ErrorType"), .value = body.aws_code};
    }
    if (problem->status == 429 || problem->status == 503) {
        int64_t seconds = (time_max(reply->retry_after_us, 1) + SECOND_US - 1) / SECOND_US;
        edits_replace_count(&reply->edits, FIELD_RETRY_AFTER, seconds);
    }
    reply->last |= problem->status == 400 || problem->status == 408;
    send_reply(reply, problem->status, (struct str){body.text, body.length});
}

static bool put_line(struct buffer **text, struct str start, struct str middle, struct str end)
{
    return buffer_append(text, start) && buffer_append(text, middle) && buffer_append(text, end) &&
           buffer_append(text, STR("\r\n"));
}

/* The request as it came, less its credentials. */
static bool echo(struct buffer **text, const struct head *request)
{
    const uint64_t secret = FIELD_BIT(FIELD_AUTHORIZATION) | FIELD_BIT(FIELD_COOKIE) |
                            FIELD_BIT(FIELD_PROXY_AUTHORIZATION);
    char version[sizeof " HTTP/25.5"];
    snprintf(version, sizeof version, " HTTP/%d.%d", request->version / 10, request->version % 10);
    bool whole = put_line(text, STR("TRACE "), request->target, str_from(version));
    for (size_t i = 0; whole && i < request->field_count; i++) {
        const struct field *field = &request->fields[i];
        if (!(FIELD_BIT(field->id) & secret)) {
            whole = put_line(text, field->name, STR(": "), field->value);
        }
    }
    return whole && put_line(text, STR(""), STR(""), STR(""));
}

void reply_as_final_recipient(struct reply *reply)
{
    struct buffer *text = NULL;
    if (!str_equal(reply->request->method, STR("TRACE"))) {
        send_reply(reply, 200, STR(""));
    } else if (echo(&text, reply->request)) {
        edits_append(&reply->edits, FIELD_CONTENT_TYPE, STR("message/http"));
        send_reply(reply, 200, buffer_bytes(text));
    }
    buffer_release(&text);
}
