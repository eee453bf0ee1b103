/*
 * OTLP's JSON is protobuf's, but with ids in hex. Enums are numbers, and 64-bit numbers are
 * strings. A span has a fixed shape, which is written as text: as a tree of jansson's objects it
 * would cost many times what its request did. jansson writes each string that needs escapes.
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

struct writer {
    struct buffer *out;
    bool failed;       /* memory has run short */
    bool in_list;      /* a comma goes before the next attribute */
    int64_t offset_us; /* of a timeline's instants from the epoch */
};

/* ---- JSON ---- */

static void put(struct writer *writer, struct str text)
{
    writer->failed |= !buffer_append(&writer->out, text);
}

static int on_dump(const char *text, size_t length, void *writer)
{
    put(writer, (struct str){text, length});
    return 0;
}

/* Releases `value`, which may be NULL. */
static void put_json(struct writer *writer, json_t *value)
{
    int status = json_dump_callback(value, on_dump, writer, JSON_ENCODE_ANY);
    writer->failed |= status != 0;
    json_decref(value);
}

static bool is_plain(struct str text)
{
    size_t i = 0;
    while (i < text.len && text.ptr[i] >= ' ' && text.ptr[i] <= '~' && text.ptr[i] != '"' &&
           text.ptr[i] != '\\') {
        i++;
    }
    return i == text.len;
}

/* `lead` is what comes before the value. */
static void put_string(struct writer *writer, struct str lead, struct str text)
{
    put(writer, lead);
    if (is_plain(text)) {
        put(writer, STR("\""));
        put(writer, text);
        put(writer, STR("\""));
        return;
    }
    put_json(writer, spell_text(text));
}

static void put_number(struct writer *writer, struct str lead, int number)
{
    char digits[STR_COUNT_SIZE];
    put(writer, lead);
    put(writer, str_from_count((uint64_t)number, digits));
}

static void put_int64(struct writer *writer, struct str lead, int64_t number)
{
    char digits[STR_COUNT_SIZE];
    put_string(writer, lead, str_from_count((uint64_t)number, digits));
}

/* ---- Attributes. One that is empty, zero or false is left out. ---- */

static void begin_attributes(struct writer *writer)
{
    put(writer, STR("\"attributes\":["));
    writer->in_list = false;
}

static void put_key(struct writer *writer, const char *key)
{
    put(writer, writer->in_list ? STR(",{\"key\":\"") : STR("{\"key\":\""));
    put(writer, str_from(key));
    writer->in_list = true;
}

static void add_text(struct writer *writer, const char *key, struct str text)
{
    if (text.len > 0) {
        put_key(writer, key);
        put_string(writer, STR("\",\"value\":{\"stringValue\":"), text);
        put(writer, STR("}}"));
    }
}

static void add_phrase(struct writer *writer, const char *key, const char *phrase)
{
    add_text(writer, key, phrase ? str_from(phrase) : STR(""));
}

static void add_count(struct writer *writer, const char *key, int64_t count)
{
    if (count != 0) {
        put_key(writer, key);
        put_int64(writer, STR("\",\"value\":{\"intValue\":"), count);
        put(writer, STR("}}"));
    }
}

static void add_flag(struct writer *writer, const char *key, bool flag)
{
    if (flag) {
        put_key(writer, key);
        put(writer, STR("\",\"value\":{\"boolValue\":true}}"));
    }
}

/* ---- What every span has ---- */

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

static void add_protocol(struct writer *writer, const struct timeline *timeline,
                         const struct span *span)
{
    char code[CODE_NAME_SIZE];
    bool known = is_known_method(timeline->method);
    add_text(writer, "http.request.method", known ? timeline->method : STR("_OTHER"));
    add_text(writer, "http.request.method_original", known ? STR("") : timeline->method);
    add_count(writer, "http.response.status_code", span->status);
    add_phrase(writer, "network.protocol.version", version_name(span->version));
    if (timeline->ending.grpc != 0) {
        add_phrase(writer, "rpc.system.name", "grpc");
        add_text(writer, "rpc.method", rpc_method(timeline));
        add_text(writer, "rpc.response.status_code", grpc_name(span->grpc, code));
    }
}

static void put_context(struct writer *writer, const struct timeline *timeline,
                        const struct span *span)
{
    char id[TRACE_ID_SIZE];
    bool remote = span->kind != SPAN_KIND_CLIENT && span->parent_id != 0;
    put_string(writer, STR("{\"traceId\":"), trace_id_format(&timeline->parent, id));
    put_string(writer, STR(",\"spanId\":"), hex_id_format(span->id, id));
    put_string(writer, STR(",\"parentSpanId\":"),
               span->parent_id != 0 ? hex_id_format(span->parent_id, id) : STR(""));
    if (timeline->tracestate.len > 0) {
        put_string(writer, STR(",\"traceState\":"), timeline->tracestate);
    }
    put_number(writer, STR(",\"flags\":"),
               timeline->parent.flags | FLAG_KNOWS_PARENT | (remote ? FLAG_PARENT_IS_REMOTE : 0));
}

/* It stops among the attributes, for the caller to add its own. */
static void begin_span(struct writer *writer, const struct timeline *timeline,
                       const struct span *span)
{
    char text[CODE_NAME_SIZE];
    struct str error = error_type(span, text);
    put_context(writer, timeline, span);
    put_string(writer, STR(",\"name\":"), name_of(timeline));
    put_number(writer, STR(",\"kind\":"), span->kind);
    put_int64(writer, STR(",\"startTimeUnixNano\":"), (span->start_us + writer->offset_us) * 1000);
    put_int64(writer, STR(",\"endTimeUnixNano\":"), (span->end_us + writer->offset_us) * 1000);
    if (error.len > 0) {
        put_number(writer, STR(",\"status\":{\"code\":"), STATUS_CODE_ERROR);
        put_string(writer, STR(",\"message\":"), str_from(span->cause ? span->cause : ""));
        put(writer, STR("}"));
    }
    put(writer, STR(","));
    begin_attributes(writer);
    add_protocol(writer, timeline, span);
    add_text(writer, "error.type", error);
}

static void end_span(struct writer *writer)
{
    put(writer, STR("]}"));
}

/* ---- The request, and its attempts ---- */

static const char *request_failure(const struct request_ending *ending)
{
    if (ending->outcome == REQUEST_CANCELLED) {
        return NULL;
    }
    return ending->cut ? "cut" : ending->status == 0 ? "no-response" : NULL;
}

static void put_request(struct writer *writer, const struct timeline *timeline)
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
    begin_span(writer, timeline, &span);
    add_phrase(writer, "url.scheme", scheme);
    add_text(writer, "url.path", timeline->shows_path ? timeline->path : STR(""));
    add_text(writer, "retryd.request_id", hex_id_format(timeline->id, id));
    add_phrase(writer, "retryd.upstream", ending->upstream);
    add_phrase(writer, "retryd.outcome", request_outcome_name(ending->outcome));
    add_phrase(writer, "retryd.stop", ending->stop != STOP_NONE ? stop_name(ending->stop) : NULL);
    add_count(writer, "retryd.attempts_omitted", timeline->omitted);
    add_text(writer, "retryd.delivery", ending->delivery);
    add_flag(writer, "retryd.replayed", ending->replayed);
    end_span(writer);
}

static void add_server(struct writer *writer, const struct timeline_attempt *attempt)
{
    struct url url = {0};
    struct address peer;
    char ip[ADDRESS_TEXT_SIZE];
    url_parse(&url, attempt->origin);
    add_phrase(writer, "server.address", url.origin.host);
    if (url.origin.scheme != SCHEME_UNIX) {
        add_count(writer, "server.port", url.origin.port);
        /* The path follows the origin in memory. */
        add_text(writer, "url.full",
                 (struct str){attempt->origin.ptr, attempt->origin.len + attempt->path.len});
    }
    if (spell_peer(attempt, &peer)) {
        add_phrase(writer, "network.peer.address", address_format_ip(&peer, ip));
        add_count(writer, "network.peer.port", ntohs(peer.v6.sin6_port));
    }
}

static void put_attempt(struct writer *writer, const struct timeline *timeline,
                        const struct timeline_attempt *attempt)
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
    begin_span(writer, timeline, &span);
    add_server(writer, attempt);
    add_count(writer, "http.request.resend_count", attempt->ordinal);
    add_phrase(writer, "retryd.upstream", attempt->upstream);
    add_phrase(writer, "retryd.attempt", spell_kind(attempt->kind));
    add_flag(writer, "retryd.cancelled", attempt->cancelled);
    add_flag(writer, "retryd.fault", attempt->fault);
    end_span(writer);
}

/* ---- A batch ---- */

static void put_spans(struct writer *writer, const struct timeline *timeline)
{
    put_request(writer, timeline);
    LIST_EACH (node, &timeline->attempts) {
        put(writer, STR(","));
        put_attempt(writer, timeline, timeline_attempt_at(node));
    }
}

struct buffer *otlp_encode(const struct list *batch, const char *service_name)
{
    struct writer writer = {.offset_us = spell_epoch_offset_us()};
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    put(&writer, STR("{\"resourceSpans\":[{\"resource\":{"));
    begin_attributes(&writer);
    /* The user wrote it, so it stays UTF-8. */
    put_key(&writer, "service.name");
    put(&writer, STR("\",\"value\":"));
    put_json(&writer, json_pack("{ss}", "stringValue", service_name));
    put(&writer, STR("}"));
    add_phrase(&writer, "host.name", host);
    put(&writer, STR("]},\"scopeSpans\":[{\"scope\":{\"name\":\"retryd\","
                     "\"version\":\"" PACKAGE_VERSION "\"},\"spans\":["));
    LIST_EACH (node, batch) {
        put(&writer, node == batch->next ? STR("") : STR(","));
        put_spans(&writer, CONTAINER_OF(node, struct timeline, queued));
    }
    put(&writer, STR("]}]}]}"));
    if (writer.failed) {
        buffer_release(&writer.out);
    }
    return writer.out;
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
