/* Writes HTTP/1.1 heads and chunk framing. Framing is always written afresh, never copied. */
#include "h1/encode.h"

enum {
    /* The fixed text of a start line, and of every field that is the encoder's to write. */
    HEAD_OVERHEAD = 256,
    FIELD_OVERHEAD = sizeof ": \r\n" - 1,
};

static size_t fields_bound(const struct field *fields, size_t count)
{
    size_t bound = count * FIELD_OVERHEAD;
    for (size_t i = 0; i < count; i++) {
        bound += fields[i].name.len + fields[i].value.len;
    }
    return bound;
}

static size_t source_bound(const struct head *source)
{
    return source ? fields_bound(source->fields, source->field_count) : 0;
}

size_t h1_head_bound(const struct outgoing *head)
{
    return HEAD_OVERHEAD + head->method.len + head->target[0].len + head->target[1].len +
           head->target[2].len + head->authority.len + head->reason.len +
           source_bound(head->source) + fields_bound(head->added, head->added_count);
}

static inline char *put_line(char *out, struct str start, struct str rest)
{
    return str_put(str_put(str_put(out, start), rest), STR("\r\n"));
}

static char *put_field(char *out, const struct field *field)
{
    return put_line(str_put(out, field->name), STR(": "), field->value);
}

/* Makes `run` take in `next`, if that follows it in memory with just `gap` between them. */
static inline bool join(struct str *run, struct str gap, struct str next)
{
    const char *end = run->ptr + run->len;
    if ((uintptr_t)next.ptr - (uintptr_t)end != gap.len || memcmp(end, gap.ptr, gap.len) != 0) {
        return false;
    }
    run->len += gap.len + next.len;
    return true;
}

/*
 * The end-to-end fields that are not `dropped`, and the hop-by-hop ones that are `relayed`. Most
 * came just as they would be written, so each run of such lines is copied in one piece.
 */
static char *put_source(char *out, const struct head *source, uint64_t dropped, uint64_t relayed)
{
    struct str run = STR("");
    const struct field *end = source->fields + source->field_count;
    for (const struct field *field = source->fields; field < end; field++) {
        if (!(FIELD_BIT(field->id) & (field->hop_by_hop ? relayed : ~dropped))) {
            continue;
        }
        if (run.len == 0 || !join(&run, STR("\r\n"), field->name)) {
            out = run.len > 0 ? put_line(out, run, STR("")) : out;
            run = field->name;
        }
        if (!join(&run, STR(": "), field->value)) {
            out = put_line(str_put(out, run), STR(": "), field->value);
            run.len = 0;
        }
    }
    return run.len > 0 ? put_line(out, run, STR("")) : out;
}

static char *put_fields(char *out, const struct outgoing *head, uint64_t rewritten,
                        uint64_t relayed)
{
    if (head->source) {
        out = put_source(out, head->source, head->dropped | rewritten, relayed);
    }
    for (size_t i = 0; i < head->added_count; i++) {
        out = put_field(out, &head->added[i]);
    }
    return out;
}

static char *put_codings(char *out, const struct head *source, bool chunked)
{
    struct str codings = source ? source->codings : STR("");
    if (codings.len == 0) {
        return chunked ? str_put(out, STR("Transfer-Encoding: chunked\r\n")) : out;
    }
    out = str_put(out, STR("Transfer-Encoding: "));
    return put_line(out, codings, chunked ? STR(", chunked") : STR(""));
}

static char *put_framing(char *out, const struct outgoing *head, bool can_chunk)
{
    if (head->body_length >= 0) {
        char digits[STR_COUNT_SIZE];
        return put_line(out, STR("Content-Length: "),
                        str_from_count((uint64_t)head->body_length, digits));
    }
    return head->body_length == BODY_UNKNOWN ? put_codings(out, head->source, can_chunk) : out;
}

/* Connection names each hop-by-hop field that was `sent`; `persistence` may be empty. */
static char *put_connection(char *out, uint64_t sent, struct str persistence)
{
    if (sent == 0 && persistence.len == 0) {
        return out;
    }
    const struct str options[] = {
        sent & FIELD_BIT(FIELD_UPGRADE) ? STR("Upgrade") : STR(""),
        sent & FIELD_BIT(FIELD_HTTP2_SETTINGS) ? STR("HTTP2-Settings") : STR(""),
        sent & FIELD_BIT(FIELD_TE) ? STR("TE") : STR(""),
        persistence,
    };
    struct str lead = STR("Connection: ");
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (options[i].len > 0) {
            out = str_put(str_put(out, lead), options[i]);
            lead = STR(", ");
        }
    }
    return str_put(out, STR("\r\n"));
}

static uint64_t upgrade_fields(const struct head *source)
{
    uint64_t fields = FIELD_BIT(FIELD_UPGRADE) | FIELD_BIT(FIELD_HTTP2_SETTINGS);
    return source && head_has(source, FIELD_UPGRADE) ? source->present & fields : 0;
}

size_t h1_encode_request(char *out, const struct outgoing *request)
{
    const struct head *source = request->source;
    char *end = str_put(str_put(out, request->method), STR(" "));
    for (size_t i = 0; i < COUNT_OF(request->target); i++) {
        end = str_put(end, request->target[i]);
    }
    end = put_line(end, STR(" HTTP/1.1\r\nHost: "), request->authority);

    uint64_t sent = request->upgrade ? upgrade_fields(source) : 0;
    end = put_fields(end, request, FIELD_BIT(FIELD_HOST) | FIELD_BIT(FIELD_CONTENT_LENGTH), sent);
    if (source && head_has(source, FIELD_TE) && head_lists(source, FIELD_TE, STR("trailers"))) {
        end = str_put(end, STR("TE: trailers\r\n"));
        sent |= FIELD_BIT(FIELD_TE);
    }
    end = put_framing(end, request, true);
    end = put_connection(end, sent, request->last && !request->upgrade ? STR("close") : STR(""));
    return (size_t)(str_put(end, STR("\r\n")) - out);
}

static char *put_absent_length(char *out, const struct outgoing *response)
{
    struct str length = outgoing_absent_length(response);
    return length.len > 0 ? put_line(out, STR("Content-Length: "), length) : out;
}

static struct str response_persistence(const struct outgoing *response, int peer_version)
{
    if (response->status < 200) {
        return STR("");
    }
    if (response->last || (peer_version == 10 && response->body_length == BODY_UNKNOWN)) {
        return STR("close");
    }
    return peer_version == 10 ? STR("keep-alive") : STR("");
}

size_t h1_encode_response(char *out, const struct outgoing *response, int peer_version)
{
    char digits[STR_COUNT_SIZE];
    char *end = str_put(out, STR("HTTP/1.1 "));
    end = str_put(end, str_from_count((uint64_t)response->status, digits));
    end = put_line(end, STR(" "), response->reason);

    /* A 426 is of no use without the protocols that it asks for. */
    bool upgrades = response->upgrade || response->status == 426;
    uint64_t sent = upgrades ? upgrade_fields(response->source) : 0;
    end = put_fields(end, response, FIELD_BIT(FIELD_CONTENT_LENGTH), sent);
    end = response->body_length == BODY_NONE ? put_absent_length(end, response)
                                             : put_framing(end, response, peer_version != 10);
    end = put_connection(end, sent, response_persistence(response, peer_version));
    return (size_t)(str_put(end, STR("\r\n")) - out);
}

size_t h1_encode_chunk(char *out, struct str data)
{
    char digits[2 * sizeof data.len];
    size_t start = sizeof digits;
    for (size_t size = data.len; size > 0; size /= 16) {
        digits[--start] = "0123456789abcdef"[size % 16];
    }
    char *end = str_put(out, (struct str){digits + start, sizeof digits - start});
    return (size_t)(put_line(end, STR("\r\n"), data) - out);
}

size_t h1_last_chunk_bound(const struct head *trailers)
{
    return STR("0\r\n\r\n").len + source_bound(trailers);
}

size_t h1_encode_last_chunk(char *out, const struct head *trailers)
{
    char *end = str_put(out, STR("0\r\n"));
    end = trailers ? put_source(end, trailers, FIELDS_NOT_TRAILERS, 0) : end;
    return (size_t)(str_put(end, STR("\r\n")) - out);
}
