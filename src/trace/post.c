/* Drives the call that carries one batch, and keeps the start of the collector's answer. */
#include "trace/post.h"

#include "call/identity.h"
#include "io/deadline.h"

#include <stdio.h>
#include <stdlib.h>

static struct post *post_of(const struct stream *source)
{
    return CONTAINER_OF(source, struct post, source);
}

static enum stream_status source_peek(struct stream *source, struct str *data)
{
    *data = buffer_bytes(post_of(source)->body);
    return data->len > 0 ? STREAM_OK : STREAM_END;
}

static void source_consume(struct stream *source, size_t count)
{
    buffer_consume(&post_of(source)->body, count);
}

/* Its traceparent is not sampled, so a retryd on the way, even this one, makes no spans of it. */
static struct head *make_head(struct post *post)
{
    struct traceparent unsampled = {{request_id_new(), request_id_new()}, request_id_new(), 0};
    const struct field fields[] = {
        field_make(FIELD_CONTENT_TYPE, STR("application/json")),
        field_make(FIELD_TRACEPARENT, traceparent_format(&unsampled, post->traceparent)),
        {.name = STR("User-Agent"), .value = STR("retryd/" PACKAGE_VERSION)},
    };
    struct head *head = malloc(sizeof *head + sizeof fields);
    if (head) {
        *head = (struct head){
            .method = STR("POST"),
            .target = STR(TRACES_PATH),
            .version = 11,
            .body_length = (int64_t)buffer_bytes(post->body).len,
            .present = FIELD_BIT(FIELD_CONTENT_TYPE) | FIELD_BIT(FIELD_TRACEPARENT),
            .field_count = COUNT_OF(fields),
        };
        memcpy(head->fields, fields, sizeof fields);
    }
    return head;
}

struct post *post_start(const struct collector *collector, struct call_context *context,
                        struct task *owner, struct buffer *body)
{
    static const struct stream_ops source_ops = {
        .peek = source_peek, .consume = source_consume, .can_splice_in = stream_cannot_splice};
    struct post *post = calloc(1, sizeof *post);
    if (post) {
        post->body = body;
        post->head = make_head(post);
    }
    if (!post || !post->head) {
        buffer_release(&body);
        free(post);
        return NULL;
    }
    post->source.ops = &source_ops;
    post->ends_us = loop_now_us() + POST_LIMIT_US;
    post->request = (struct request){
        .context = context,
        .task = owner,
        .head = post->head,
        .upload = &post->upload,
        .path = post->head->target,
        .prefixed = true,
        .internal = true,
    };
    upload_init(&post->upload, &post->source, post->head, post->head->body_length,
                &context->process, owner);
    call_init(&post->call, &post->request, destination_listed(collector->route));
    task_wake(owner);
    return post;
}

/* Whether there is no more to wait for. An answer that is too long loses its connection. */
static bool read_reply(struct post *post)
{
    struct stream *body = &post->call.body;
    struct str data;
    enum stream_status status;
    while ((status = body->ops->peek(body, &data)) == STREAM_OK &&
           data.len <= sizeof post->reply - post->reply_length) {
        str_put(post->reply + post->reply_length, data);
        post->reply_length += data.len;
        body->ops->consume(body, data.len);
    }
    return status != STREAM_AGAIN || task_is_due(post->request.task, post->ends_us);
}

bool post_poll(struct post *post)
{
    struct call *call = &post->call;
    enum call_status status = call_poll(call);
    if (status == CALL_PENDING || (status == CALL_ANSWERED && !read_reply(post))) {
        return false;
    }
    if (!call->response) {
        post->cause = call_cause(call) ? call_cause(call) : "the collector did not answer";
    } else if (call->response->status / 100 != 2) {
        snprintf(post->cause_text, sizeof post->cause_text, "the collector answered %d",
                 call->response->status);
        post->cause = post->cause_text;
    }
    return true;
}

void post_hurry(struct post *post)
{
    call_on_deserted(&post->call);
}

void post_free(struct post *post)
{
    call_finish(&post->call, post->cause ? REQUEST_FAILURE : REQUEST_SUCCESS, 0);
    call_fini(&post->call);
    upload_fini(&post->upload);
    buffer_release(&post->body);
    free(post->head);
    free(post);
}
