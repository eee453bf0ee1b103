/*
 * OTLP's JSON is protobuf's, but with ids in hex. Enums are numbers, and 64-bit numbers are
 * strings. Each span is built and written on its own, so that a batch is never in memory as a tree.
 */
#include "trace/otlp.h"

#include "trace/spelling.h"

#include <ctype.h>
#include <limits.h>
#include <unistd.h>

enum {
    SPAN_KIND_SERVER = 2,
    SPAN_KIND_CLIENT,
    SPAN_KIND_CONSUMER = 5,
    STATUS_CODE_ERROR = 2,
    FLAG_KNOWS_PARENT = 0x100,
    FLAG_PARENT_IS_REMOTE = 0x200,
    CODE_NAME_SIZE = 32,
};

/* What a request's span and an attempt's have in common. */
struct span {
    uint64_t id, parent_id;
    int kind;
    int64_t start_us, end_us;
    int status;
    uint8_t grpc;
    uint8_t version;
    const char *failure; /* the error, where no status tells of it; or NULL */
    const char *cause;
};

/* ---- Attributes. Each function says whether memory held out. ---- */

static bool add(json_t *attributes, const char *key, const char *type, json_t *value)
{
    return json_array_append_new(attributes,
                                 json_pack("{ss s{so}}", "key", key, "value", type, value)) == 0;
}

/* These four leave out what is empty, zero or false. */

static bool add_text(json_t *attributes, const char *key, struct str text)
{
    return text.len == 0 || add(attributes, key, "stringValue", spell_text(text));
}

static bool add_phrase(json_t *attributes, const char *key, const char *phrase)
{
    return !phrase || add_text(attributes, key, str_from(phrase));
}

static json_t *spell_count(int64_t count)
{
    char digits[STR_COUNT_SIZE];
    return spell_text(str_from_count((uint64_t)count, digits));
}

static bool add_count(json_t *attributes, const char *key, int64_t count)
{
    return count == 0 || add(attributes, key, "intValue", spell_count(count));
}

static bool add_flag(json_t *attributes, const char *key, bool flag)
{
    return !flag || add(attributes, key, "boolValue", json_true());
}

/* A client can make up methods without end, so only these may name a span. */
static bool is_known_method(struct str method)
{
    static const char *const known[] = {"GET",     "HEAD",    "POST",  "PUT",   "DELETE",
                                        "CONNECT", "OPTIONS", "TRACE", "PATCH", "QUERY"};
    bool found = false;
    for (size_t i = 0; !found && i < COUNT_OF(known); i++) {
        found = str_equal(method, str_from(known[i]));
    }
    return found;
}

static bool add_method(json_t *attributes, struct str method)
{
    return is_known_method(method)
               ? add_text(attributes, "http.request.method", method)
               : add_phrase(attributes, "http.request.method", "_OTHER") &&
                     add_text(attributes, "http.request.method_original", method);
}

static const char *version_name(uint8_t version)
{
    return version == 20 ? "2" : version == 11 ? "1.1" : version == 10 ? "1.0" : NULL;
}

/* As gRPC spells it: "DEADLINE_EXCEEDED". */
static struct str grpc_name(uint8_t grpc, char text[CODE_NAME_SIZE])
{
    const char *label = grpc != 0 ? grpc_code_label(grpc - 1) : "";
    size_t length = 0;
    for (; label[length] != '\0'; length++) {
        text[length] = (char)(label[length] == '-' ? '_' : toupper(label[length]));
    }
    return (struct str){text, length};
}

/* A gRPC method is a path, and is shown only when paths are. */
static struct str rpc_method(const struct timeline *timeline)
{
    bool shown = timeline->shows_path && str_starts_with(timeline->path, STR("/"));
    return shown ? str_skip(timeline->path, 1) : STR("");
}

static bool add_rpc(json_t *attributes, const struct timeline *timeline, uint8_t grpc)
{
    char code[CODE_NAME_SIZE];
    return timeline->ending.grpc == 0 ||
           (add_phrase(attributes, "rpc.system.name", "grpc") &&
            add_text(attributes, "rpc.method", rpc_method(timeline)) &&
            add_text(attributes, "rpc.response.status_code", grpc_name(grpc, code)));
}

/* ---- One span ---- */

static bool is_server_error(enum grpc_code code)
{
    return code == GRPC_UNKNOWN || code == GRPC_DEADLINE_EXCEEDED ||
           (code >= GRPC_UNIMPLEMENTED && code <= GRPC_DATA_LOSS);
}

/* Empty when the span is no error. What a client did wrong is no error of the server's. */
static struct str error_type(const struct span *span, char text[CODE_NAME_SIZE])
{
    bool server = span->kind == SPAN_KIND_SERVER;
    if (span->grpc != 0) {
        bool failed = server ? is_server_error(span->grpc - 1) : span->grpc - 1 != GRPC_OK;
        return failed ? grpc_name(span->grpc, text) : STR("");
    }
    if (span->failure) {
        return str_from(span->failure);
    }
    return span->status >= (server ? 500 : 400) ? str_from_count((uint64_t)span->status, text)
                                                : STR("");
}

static struct str name_of(const struct timeline *timeline)
{
    if (timeline->ending.grpc != 0) {
        return rpc_method(timeline).len > 0 ? rpc_method(timeline) : STR("grpc");
    }
    return is_known_method(timeline->method) ? timeline->method : STR("HTTP");
}

static bool put(json_t *object, const char *key, json_t *value)
{
    return json_object_set_new_nocheck(object, key, value) == 0;
}

static json_t *spell_span_id(uint64_t id)
{
    char text[HEX_ID_SIZE];
    return spell_text(id != 0 ? hex_id_format(id, text) : STR(""));
}

static bool put_context(json_t *object, const struct timeline *timeline, const struct span *span)
{
    char trace[TRACE_ID_SIZE];
    bool remote = span->kind != SPAN_KIND_CLIENT && span->parent_id != 0;
    int flags = timeline->parent.flags | FLAG_KNOWS_PARENT | (remote ? FLAG_PARENT_IS_REMOTE : 0);
    return put(object, "traceId", spell_text(trace_id_format(&timeline->parent, trace))) &&
           put(object, "spanId", spell_span_id(span->id)) &&
           put(object, "parentSpanId", spell_span_id(span->parent_id)) &&
           (timeline->tracestate.len == 0 ||
            put(object, "traceState", spell_text(timeline->tracestate))) &&
           put(object, "flags", json_integer(flags));
}

/* Returns the span's attributes, for the caller to add to; NULL when memory is short. */
static json_t *fill_span(json_t *object, const struct timeline *timeline, const struct span *span,
                         int64_t offset_us)
{
    char text[CODE_NAME_SIZE];
    struct str error = error_type(span, text);
    bool whole =
        put_context(object, timeline, span) && put(object, "name", spell_text(name_of(timeline))) &&
        put(object, "kind", json_integer(span->kind)) &&
        put(object, "startTimeUnixNano", spell_count((span->start_us + offset_us) * 1000)) &&
        put(object, "endTimeUnixNano", spell_count((span->end_us + offset_us) * 1000)) &&
        (error.len == 0 ||
         put(object, "status",
             json_pack("{si ss*}", "code", STATUS_CODE_ERROR, "message", span->cause)));
    json_t *attributes = whole ? json_array() : NULL;
    whole = put(object, "attributes", attributes) && add_method(attributes, timeline->method) &&
            add_count(attributes, "http.response.status_code", span->status) &&
            add_phrase(attributes, "network.protocol.version", version_name(span->version)) &&
            add_rpc(attributes, timeline, span->grpc) && add_text(attributes, "error.type", error);
    return whole ? attributes : NULL;
}

/* ---- The request, and its attempts ---- */

static const char *request_failure(const struct request_ending *ending)
{
    if (ending->outcome == REQUEST_CANCELLED) {
        return NULL;
    }
    return ending->cut ? "cut" : ending->status == 0 ? "no-response" : NULL;
}

static bool fill_request(json_t *object, const struct timeline *timeline, int64_t offset_us)
{
    const struct request_ending *ending = &timeline->ending;
    char id[HEX_ID_SIZE];
    struct span span = {
        .id = timeline->span_id,
        .parent_id = timeline->parent.span_id,
        .kind = ending->background ? SPAN_KIND_CONSUMER : SPAN_KIND_SERVER,
        .start_us = timeline->start_us,
        .end_us = timeline->end_us,
        .status = ending->status,
        .grpc = ending->grpc,
        .version = ending->background ? 0 : timeline->version,
        .failure = request_failure(ending),
        .cause = ending->cause,
    };
    const char *scheme = ending->background ? NULL : timeline->secure ? "https" : "http";
    json_t *attributes = fill_span(object, timeline, &span, offset_us);
    return attributes && add_phrase(attributes, "url.scheme", scheme) &&
           (!timeline->shows_path || add_text(attributes, "url.path", timeline->path)) &&
           add_text(attributes, "retryd.request_id", hex_id_format(timeline->id, id)) &&
           add_phrase(attributes, "retryd.upstream", ending->upstream) &&
           add_phrase(attributes, "retryd.outcome", request_outcome_name(ending->outcome)) &&
           (ending->stop == STOP_NONE ||
            add_phrase(attributes, "retryd.stop", stop_name(ending->stop))) &&
           add_count(attributes, "retryd.attempts_omitted", timeline->omitted) &&
           add_text(attributes, "retryd.delivery", ending->delivery) &&
           add_flag(attributes, "retryd.replayed", ending->replayed);
}

static bool add_server(json_t *attributes, const struct timeline_attempt *attempt)
{
    struct url url = {0};
    url_parse(&url, attempt->origin);
    bool local = url.origin.scheme == SCHEME_UNIX;
    /* The path follows the origin in memory. */
    struct str full = {attempt->origin.ptr, attempt->origin.len + attempt->path.len};
    return add_phrase(attributes, "server.address", url.origin.host) &&
           (local || (add_count(attributes, "server.port", url.origin.port) &&
                      add_text(attributes, "url.full", full)));
}

static bool add_peer(json_t *attributes, const struct timeline_attempt *attempt)
{
    struct address peer;
    char ip[ADDRESS_TEXT_SIZE];
    return !spell_peer(attempt, &peer) ||
           (add_phrase(attributes, "network.peer.address", address_format_ip(&peer, ip)) &&
            add_count(attributes, "network.peer.port", ntohs(peer.v6.sin6_port)));
}

static bool fill_attempt(json_t *object, const struct timeline *timeline,
                         const struct timeline_attempt *attempt, int64_t offset_us)
{
    struct span span = {
        .id = attempt->span_id,
        .parent_id = timeline->span_id,
        .kind = SPAN_KIND_CLIENT,
        .start_us = attempt->start_us,
        .end_us = attempt->end_us,
        .status = attempt->status,
        .grpc = attempt->grpc,
        .version = attempt->version,
        .failure = attempt->failure != FAILURE_NONE ? spell_failure(attempt->failure) : NULL,
        .cause = attempt->cause,
    };
    json_t *attributes = fill_span(object, timeline, &span, offset_us);
    return attributes && add_server(attributes, attempt) && add_peer(attributes, attempt) &&
           add_count(attributes, "http.request.resend_count", attempt->ordinal) &&
           add_phrase(attributes, "retryd.upstream", attempt->upstream) &&
           add_phrase(attributes, "retryd.attempt", spell_kind(attempt->kind)) &&
           add_flag(attributes, "retryd.cancelled", attempt->cancelled) &&
           add_flag(attributes, "retryd.fault", attempt->fault);
}

/* ---- A batch ---- */

static bool write_text(struct buffer **out, struct str text)
{
    if (!buffer_reserve(out, text.len)) {
        return false;
    }
    str_put(buffer_tail(*out), text);
    (*out)->end += text.len;
    return true;
}

static int on_json(const char *text, size_t length, void *out)
{
    return write_text(out, (struct str){text, length}) ? 0 : -1;
}

/* Releases `value`. */
static bool write_json(struct buffer **out, json_t *value, bool whole)
{
    whole = whole && json_dump_callback(value, on_json, out, JSON_COMPACT) == 0;
    json_decref(value);
    return whole;
}

static bool write_spans(struct buffer **out, const struct timeline *timeline, int64_t offset_us)
{
    json_t *span = json_object();
    bool whole = write_json(out, span, fill_request(span, timeline, offset_us));
    LIST_EACH (node, &timeline->attempts) {
        span = json_object();
        whole = write_json(out, span,
                           whole && write_text(out, STR(",")) &&
                               fill_attempt(span, timeline, timeline_attempt_at(node), offset_us));
    }
    return whole;
}

static bool write_resource(struct buffer **out, const char *service_name)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    json_t *attributes = json_array();
    json_t *name = json_string(service_name);
    return write_json(out, attributes,
                      add(attributes, "service.name", "stringValue", name) &&
                          add_phrase(attributes, "host.name", host));
}

struct buffer *otlp_encode(const struct list *batch, const char *service_name)
{
    struct buffer *out = NULL;
    int64_t offset_us = spell_epoch_offset_us();
    bool whole = write_text(&out, STR("{\"resourceSpans\":[{\"resource\":{\"attributes\":")) &&
                 write_resource(&out, service_name) &&
                 write_text(&out, STR("},\"scopeSpans\":[{\"scope\":{\"name\":\"retryd\","
                                      "\"version\":\"" PACKAGE_VERSION "\"},\"spans\":["));
    LIST_EACH (node, batch) {
        whole = whole && (node == batch->next || write_text(&out, STR(","))) &&
                write_spans(&out, CONTAINER_OF(node, struct timeline, queued), offset_us);
    }
    if (!whole || !write_text(&out, STR("]}]}]}"))) {
        buffer_release(&out);
    }
    return out;
}

int64_t otlp_rejected(struct str response)
{
    json_t *root = json_loadb(response.ptr, response.len, 0, NULL);
    json_t *spans = json_object_get(json_object_get(root, "partialSuccess"), "rejectedSpans");
    int64_t count = json_integer_value(spans);
    if (json_is_string(spans) && !str_to_count(str_from(json_string_value(spans)), &count)) {
        count = 0;
    }
    json_decref(root);
    return count > 0 ? count : 0;
}
