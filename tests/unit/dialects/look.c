/* A stream that has only some of its body, and the loop that gives it more. */
#include "look.h"

#include "body/preview.h"
#include "policy/rule.h"

#include <stdlib.h>
#include <sys/param.h>

struct source {
    struct stream stream;
    struct str body;
    size_t consumed, arrived;
};

static enum stream_status peek(struct stream *stream, struct str *data)
{
    const struct source *source = (struct source *)stream;
    *data = (struct str){source->body.ptr + source->consumed, source->arrived - source->consumed};
    if (data->len > 0) {
        return STREAM_OK;
    }
    return source->arrived == source->body.len ? STREAM_END : STREAM_AGAIN;
}

static void consume(struct stream *stream, size_t count)
{
    ((struct source *)stream)->consumed += count;
}

static struct head *new_response(struct sample sample)
{
    struct head *head = calloc(1, sizeof *head + 2 * sizeof(struct field));
    if (!head) {
        abort();
    }
    head->fields[head->field_count++] = field_make(
        FIELD_CONTENT_TYPE, sample.events ? STR("text/event-stream") : STR("text/plain"));
    head->fields[head->field_count++] =
        field_make(FIELD_CONTENT_ENCODING, sample.gzip ? STR("gzip") : STR("identity"));
    head->present = FIELD_BIT(FIELD_CONTENT_TYPE) | FIELD_BIT(FIELD_CONTENT_ENCODING);
    return head;
}

static enum rule_match judge(const struct head *response, struct str text, bool final)
{
    struct str error = STR("error");
    struct str start = STR("start");
    struct rule rule = {.any_status = true, .body = {&error, 1}, .after = {&start, 1}};
    struct retry_settings settings = {.rules = {&rule, 1}};
    struct rule_subject subject = {.response = response, .body = text, .body_is_final = final};
    size_t index = 0;
    return rules_find(&settings, &subject, &index);
}

struct look look_at(struct sample sample, size_t first, size_t piece)
{
    static const struct stream_ops ops = {.peek = peek, .consume = consume};
    struct source source = {.stream.ops = &ops, .body = sample.body};
    struct head *response = new_response(sample);
    struct preview *preview =
        preview_new(response, sample.events ? RULE_STREAM_BYTES : RULE_BODY_BYTES);
    if (!preview) {
        abort();
    }
    enum rule_match match = RULE_NEEDS_BODY;
    for (size_t arrived = first; match == RULE_NEEDS_BODY; arrived += piece) {
        source.arrived = MIN(arrived, sample.body.len);
        bool final = preview_fill(preview, &source.stream) != STREAM_AGAIN;
        match = judge(response, preview_text(preview), final);
    }
    struct look look = {
        .matched = match == RULE_MATCHED,
        .intact = str_equal(preview_raw(preview), (struct str){sample.body.ptr, source.consumed}),
        .taken = source.consumed,
        .decoded = preview_text(preview).len,
    };
    preview_free(preview);
    free(response);
    return look;
}
