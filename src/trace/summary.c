/* Each `put` takes over its value, and says whether memory held out. */
#include "trace/summary.h"

#include "observe/log_format.h"
#include "trace/spelling.h"

static bool put(json_t *object, const char *key, json_t *value)
{
    return json_object_set_new_nocheck(object, key, value) == 0;
}

/* These four leave out what is empty, zero or false. */

static bool put_text(json_t *object, const char *key, struct str text)
{
    return text.len == 0 || put(object, key, spell_text(text));
}

static bool put_phrase(json_t *object, const char *key, const char *phrase)
{
    return !phrase || put_text(object, key, str_from(phrase));
}

static bool put_count(json_t *object, const char *key, int64_t count)
{
    return count == 0 || put(object, key, json_integer(count));
}

static bool put_flag(json_t *object, const char *key, bool flag)
{
    return !flag || put(object, key, json_true());
}

static bool put_ms(json_t *object, const char *key, int64_t duration_us)
{
    return put(object, key, json_real((double)duration_us / MILLISECOND_US));
}

static bool put_status(json_t *object, int status, uint8_t grpc)
{
    return put_count(object, "status", status) &&
           put_phrase(object, "grpc", grpc != 0 ? grpc_code_label(grpc - 1) : NULL);
}

static struct str replica_of(const struct timeline_attempt *attempt, char text[ADDRESS_TEXT_SIZE])
{
    struct address peer;
    struct str origin = attempt->origin;
    if (spell_peer(attempt, &peer)) {
        return str_from(address_format(&peer, text));
    }
    const char *slashes = memmem(origin.ptr, origin.len, "://", 3);
    return slashes ? str_skip(origin, (size_t)(slashes + 3 - origin.ptr)) : origin;
}

static bool add_attempt(json_t *attempts, const struct timeline_attempt *attempt, int64_t zero_us)
{
    char replica[ADDRESS_TEXT_SIZE];
    json_t *object = json_object();
    return json_array_append_new(attempts, object) == 0 &&
           put_phrase(object, "kind", spell_kind(attempt->kind)) &&
           put_phrase(object, "upstream", attempt->upstream) &&
           put_text(object, "replica", replica_of(attempt, replica)) &&
           put_ms(object, "start_ms", attempt->start_us - zero_us) &&
           put_ms(object, "duration_ms", attempt->end_us - attempt->start_us) &&
           put_status(object, attempt->status, attempt->grpc) &&
           put_phrase(object, "failure", spell_failure(attempt->failure)) &&
           put_phrase(object, "cause", attempt->cause) &&
           put_flag(object, "cancelled", attempt->cancelled) &&
           put_flag(object, "fault", attempt->fault);
}

static bool put_attempts(json_t *object, const struct timeline *timeline)
{
    json_t *attempts = json_array();
    bool whole = put(object, "attempts", attempts);
    LIST_EACH (node, &timeline->attempts) {
        whole = whole && add_attempt(attempts, timeline_attempt_at(node), timeline->start_us);
    }
    return whole && put_count(object, "attempts_omitted", timeline->omitted);
}

static bool put_request(json_t *object, const struct timeline *timeline)
{
    int64_t end_us = timeline->end_us + spell_epoch_offset_us();
    char time[LOG_TIME_SIZE];
    char id[TRACE_ID_SIZE];
    log_format_time((struct timespec){end_us / SECOND_US, end_us % SECOND_US * 1000}, time);
    return put_phrase(object, "time", time) &&
           put_text(object, "id", hex_id_format(timeline->id, id)) &&
           (!traceparent_has_trace(&timeline->parent) ||
            put_text(object, "trace", trace_id_format(&timeline->parent, id))) &&
           put_phrase(object, "upstream", timeline->ending.upstream) &&
           put_phrase(object, "fallback_from", timeline->fallback_from) &&
           put_text(object, "method", timeline->method) &&
           put(object, "path", spell_text(timeline->path));
}

static bool put_ending(json_t *object, const struct request_ending *ending)
{
    return put_status(object, ending->status, ending->grpc) &&
           put_phrase(object, "outcome", request_outcome_name(ending->outcome)) &&
           put_phrase(object, "stop", ending->stop != STOP_NONE ? stop_name(ending->stop) : NULL) &&
           put_phrase(object, "cause", ending->cause) && put_flag(object, "cut", ending->cut) &&
           put_text(object, "delivery", ending->delivery) &&
           put_flag(object, "replayed", ending->replayed) &&
           put(object, "bytes", json_integer(ending->bytes));
}

json_t *summary_of(const struct timeline *timeline)
{
    json_t *object = json_object();
    if (!put_request(object, timeline) || !put_ending(object, &timeline->ending) ||
        !put_ms(object, "duration_ms", timeline->end_us - timeline->start_us) ||
        !put_attempts(object, timeline)) {
        json_decref(object);
        return NULL;
    }
    return object;
}
