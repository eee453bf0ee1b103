/* A timeline outlives its request, so it copies every text that is not a constant. */
#include "call/timeline.h"

#include "observe/log.h"

#include <stdlib.h>
#include <sys/param.h>

static struct str at_most(struct str text)
{
    return (struct str){text.ptr, MIN(text.len, TIMELINE_MAX_TEXT)};
}

/*
 * A traceparent that is malformed or repeated counts as none, so a sampled request starts a new
 * trace and loses its tracestate.
 */
static struct str tracestate_of(const struct head *head, const struct traceparent *parent)
{
    struct str state = head_value(head, FIELD_TRACESTATE);
    return parent->span_id != 0 && state.len <= TIMELINE_MAX_TRACESTATE ? state : STR("");
}

struct timeline *timeline_new(const struct request *request, struct traceparent parent)
{
    struct str method = at_most(request->head->method);
    struct str path = at_most(request_path_without_query(request));
    struct str tracestate = tracestate_of(request->head, &parent);
    size_t size = sizeof(struct timeline) + method.len + path.len + tracestate.len;
    struct timeline *timeline = malloc(size);
    if (!timeline) {
        return NULL;
    }
    *timeline = (struct timeline){
        .references = 1,
        .version = request->head->version,
        .shows_path = log_has_access(),
        .id = request->id,
        .parent = parent,
        .start_us = loop_now_us(),
        .size = size,
    };
    char *end = timeline->text;
    timeline->method = str_place(&end, method);
    timeline->path = str_place(&end, path);
    timeline->tracestate = str_place(&end, tracestate);
    list_init(&timeline->attempts);
    return timeline;
}

struct timeline *timeline_hold(struct timeline *timeline)
{
    atomic_fetch_add_explicit(&timeline->references, 1, memory_order_relaxed);
    return timeline;
}

void timeline_release(struct timeline *timeline)
{
    if (!timeline || atomic_fetch_sub(&timeline->references, 1) > 1) {
        return;
    }
    LIST_EACH (node, &timeline->attempts) {
        free(timeline_attempt_at(node));
    }
    free(timeline->ending_text);
    free(timeline->fallback_from);
    free(timeline);
}

/* The first attempts and the last are the ones that explain a request. */
static void omit_last_ended(struct timeline *timeline)
{
    struct list *node = timeline->attempts.prev->prev;
    while (timeline_attempt_at(node)->end_us == 0) {
        node = node->prev;
    }
    list_remove(node);
    free(timeline_attempt_at(node));
    timeline->omitted++;
}

struct timeline_attempt *timeline_add(struct timeline *timeline, const struct request *request,
                                      const char *upstream, const struct endpoint *endpoint)
{
    bool has_path = timeline->shows_path && !request_is_for_server(request);
    struct str path = has_path ? at_most(request_path_without_query(request)) : STR("");
    struct str prefix = has_path ? request_prefix(request, endpoint) : STR("");
    size_t size = sizeof(struct timeline_attempt) + strlen(upstream) + 1 + endpoint->name.len +
                  prefix.len + path.len;
    struct timeline_attempt *attempt = malloc(size);
    int ordinal = timeline->attempt_count++;
    if (!attempt) {
        timeline->omitted++;
        return NULL;
    }
    *attempt = (struct timeline_attempt){.start_us = loop_now_us(), .ordinal = ordinal};
    char *end = stpcpy(attempt->upstream, upstream) + 1;
    attempt->origin = str_place(&end, endpoint->name);
    attempt->path = str_place(&end, prefix);
    attempt->path.len += str_place(&end, path).len;
    list_append(&timeline->attempts, &attempt->link);
    if (timeline->attempt_count - timeline->omitted > TIMELINE_MAX_ATTEMPTS) {
        omit_last_ended(timeline);
    } else {
        timeline->size += size;
    }
    return attempt;
}

struct timeline_attempt *timeline_running(const struct timeline *timeline, int slot)
{
    LIST_EACH (node, &timeline->attempts) {
        struct timeline_attempt *attempt = timeline_attempt_at(node);
        if (attempt->end_us == 0 && attempt->slot == slot) {
            return attempt;
        }
    }
    return NULL;
}

void timeline_announce(const struct timeline *timeline, int number, struct edits *edits,
                       char text[TRACEPARENT_SIZE])
{
    LIST_EACH (node, &timeline->attempts) {
        const struct timeline_attempt *attempt = timeline_attempt_at(node);
        if (attempt->end_us == 0 && attempt->number == number && attempt->announced) {
            struct traceparent parent = timeline->parent;
            /* A tracestate that came with no valid traceparent belongs to some other trace. */
            edits->dropped |= parent.span_id == 0 ? FIELD_BIT(FIELD_TRACESTATE) : 0;
            parent.span_id = attempt->span_id;
            edits_replace(edits, FIELD_TRACEPARENT, traceparent_format(&parent, text));
            return;
        }
    }
}

bool timeline_end(struct timeline *timeline, const struct request_ending *ending)
{
    const char *upstream = ending->upstream ? ending->upstream : "";
    size_t size = strlen(upstream) + 1 + ending->delivery.len;
    char *text = timeline->ending_text = malloc(size);
    if (!text) {
        return false;
    }
    char *end = stpcpy(text, upstream) + 1;
    timeline->ending = *ending;
    timeline->ending.upstream = text;
    timeline->ending.delivery = str_place(&end, ending->delivery);
    timeline->end_us = loop_now_us();
    timeline->size += size;
    return true;
}
