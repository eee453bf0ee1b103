/* Reads and forwards whole HTTP/1 messages in memory. */
#include "message.h"

#include "h1/body.h"
#include "h1/encode.h"

#include <stdlib.h>
#include <sys/param.h>

struct source {
    struct str arrived; /* and not yet taken */
    const char *end;
    struct rng *splits;
};

/* False once the connection has closed. */
static bool receive(struct source *source)
{
    size_t left = (size_t)(source->end - source->arrived.ptr) - source->arrived.len;
    size_t piece = source->splits ? (size_t)1 << rng_between(source->splits, 0, 4) : left;
    source->arrived.len += MIN(piece, left);
    return left > 0;
}

static struct h1_parsed parse(enum message_kind kind, struct str input, uint32_t *scanned)
{
    if (kind == MESSAGE_REQUEST) {
        return h1_parse_request(input, MESSAGE_MAX_HEAD, scanned);
    }
    return h1_parse_response(input, MESSAGE_MAX_HEAD, scanned,
                             kind == MESSAGE_RESPONSE ? H1_ASKED_PLAIN : H1_ASKED_HEAD);
}

/* The head, or the trailers once there is a head. */
static enum h1_verdict read_section(struct message *message, enum message_kind kind,
                                    struct source *source)
{
    uint32_t scanned = 0;
    struct h1_parsed parsed;
    do {
        parsed = message->head ? h1_parse_trailers(source->arrived, MESSAGE_MAX_HEAD, &scanned,
                                                   kind != MESSAGE_REQUEST)
                               : parse(kind, source->arrived, &scanned);
    } while (parsed.verdict == H1_INCOMPLETE && receive(source));
    if (parsed.verdict == H1_COMPLETE) {
        *(message->head ? &message->trailers : &message->head) = parsed.head;
        source->arrived = str_skip(source->arrived, parsed.consumed);
    }
    return parsed.verdict;
}

static enum h1_verdict read_body(struct message *message, enum message_kind kind,
                                 struct source *source)
{
    struct h1_body body;
    h1_body_init(&body, message->head);
    for (;;) {
        enum h1_body_step step = h1_body_next(&body, &source->arrived);
        if (step == H1_BODY_TRAILERS) {
            return read_section(message, kind, source);
        }
        if (step == H1_BODY_END || step == H1_BODY_MALFORMED) {
            return step == H1_BODY_END ? H1_COMPLETE : H1_MALFORMED;
        }
        if (source->arrived.len == 0 && !receive(source)) {
            return body.framing == H1_FRAMING_UNTIL_CLOSE ? H1_COMPLETE : H1_INCOMPLETE;
        }
        if (step == H1_BODY_DATA) {
            struct str data = {source->arrived.ptr, MIN(source->arrived.len, body.remaining)};
            str_put((char *)message->body.ptr + message->body.len, data);
            message->body.len += data.len;
            body.remaining -= data.len;
            source->arrived = str_skip(source->arrived, data.len);
        }
    }
}

static char *allocate(size_t size)
{
    char *memory = calloc(1, size + 1);
    if (!memory) {
        abort();
    }
    return memory;
}

struct message message_read(enum message_kind kind, struct str input, struct rng *splits)
{
    struct source source = {{input.ptr, 0}, input.ptr + input.len, splits};
    struct message message = {.body.ptr = allocate(input.len)};
    message.verdict = read_section(&message, kind, &source);
    if (message.verdict == H1_COMPLETE) {
        message.verdict = read_body(&message, kind, &source);
    }
    message.length = (size_t)(source.arrived.ptr - input.ptr);
    return message;
}

void message_fini(struct message *message)
{
    free(message->head);
    free(message->trailers);
    free((char *)message->body.ptr);
}

static size_t within(size_t bound, size_t written)
{
    if (written > bound) {
        abort();
    }
    return written;
}

struct str message_forward(const struct message *message)
{
    const struct head *head = message->head;
    struct outgoing outgoing = {
        .source = head,
        .method = head->method,
        .target = {head->target},
        .authority = head_value(head, FIELD_HOST),
        .status = head->status,
        .reason = head->reason,
        .body_length = head->body_length,
        .upgrade = head->status ? head->status == 101 : head->upgrade,
    };
    size_t head_bound = h1_head_bound(&outgoing);
    size_t chunk_bound = message->body.len + H1_CHUNK_OVERHEAD;
    size_t end_bound = h1_last_chunk_bound(message->trailers);
    char *text = allocate(head_bound + chunk_bound + end_bound);
    char *end = text + within(head_bound, head->status ? h1_encode_response(text, &outgoing, 11)
                                                       : h1_encode_request(text, &outgoing));
    if (head->body_length != BODY_UNKNOWN) {
        end = str_put(end, message->body);
    } else {
        end += message->body.len > 0 ? within(chunk_bound, h1_encode_chunk(end, message->body)) : 0;
        end += within(end_bound, h1_encode_last_chunk(end, message->trailers));
    }
    return (struct str){text, (size_t)(end - text)};
}

/* The next field that a proxy must pass on as it is, or NULL. */
static const struct field *next_passed(const struct head *head, size_t *index)
{
    while (*index < head->field_count) {
        const struct field *field = &head->fields[(*index)++];
        if (!field->hop_by_hop && field->id != FIELD_HOST && field->id != FIELD_CONTENT_LENGTH) {
            return field;
        }
    }
    return NULL;
}

static bool have_same_fields(const struct head *a, const struct head *b)
{
    for (size_t i = 0, j = 0;;) {
        const struct field *x = next_passed(a, &i);
        const struct field *y = next_passed(b, &j);
        if (!x || !y) {
            return x == y;
        }
        if (!str_equal(x->name, y->name) || !str_equal(x->value, y->value)) {
            return false;
        }
    }
}

static bool mean_the_same(const struct message *a, const struct message *b)
{
    struct str a_text = message_forward(a);
    struct str b_text = message_forward(b);
    bool same = str_equal(a_text, b_text) && str_equal(a->body, b->body) &&
                str_equal(a->head->method, b->head->method) &&
                str_equal(a->head->target, b->head->target) && a->head->status == b->head->status &&
                have_same_fields(a->head, b->head);
    free((char *)a_text.ptr);
    free((char *)b_text.ptr);
    return same;
}

static bool has_clean_lines(struct str text)
{
    for (size_t i = 0; !str_starts_with(str_skip(text, i), STR("\r\n\r\n")); i++) {
        if (str_starts_with(str_skip(text, i), STR("\r\n"))) {
            i++;
        } else if (text.ptr[i] == '\r' || text.ptr[i] == '\n' || text.ptr[i] == '\0') {
            return false;
        }
    }
    return true;
}

static const char *find_forwarding_fault(enum message_kind kind, const struct message *message)
{
    struct str text = message_forward(message);
    struct message next = message_read(kind, text, NULL);
    const char *fault = NULL;
    if (next.verdict != H1_COMPLETE || next.length != text.len) {
        fault = "what is forwarded is not exactly one message";
    } else if (!has_clean_lines(text)) {
        fault = "the forwarded head holds a bare CR, a bare LF or a NUL";
    } else if (!mean_the_same(message, &next)) {
        fault = "the next hop reads another message";
    }
    message_fini(&next);
    free((char *)text.ptr);
    return fault;
}

const char *message_find_fault(enum message_kind kind, struct str input, struct rng *splits)
{
    struct message whole = message_read(kind, input, NULL);
    struct message split = message_read(kind, input, splits);
    const char *fault = NULL;
    if (whole.verdict != split.verdict) {
        fault = "the verdict depends on how the input is split";
    } else if (whole.verdict == H1_COMPLETE) {
        bool same = whole.length == split.length &&
                    whole.head->keep_alive == split.head->keep_alive &&
                    mean_the_same(&whole, &split);
        fault = same ? find_forwarding_fault(kind, &whole)
                     : "the message depends on how the input is split";
    }
    message_fini(&whole);
    message_fini(&split);
    return fault;
}
