/* Decides which requests have a timeline, and hands each on when it ends. */
#include "trace/trace.h"

#include "trace/exporter.h"
#include "trace/tail.h"

/* A request that brings a trace follows its flag. Of the others, a share each start their own. */
static bool sample(struct traceparent *parent, double share)
{
    if (traceparent_has_trace(parent)) {
        return (parent->flags & TRACE_FLAG_SAMPLED) != 0;
    }
    if (rng_unit(loop_rng()) >= share) {
        return false;
    }
    *parent = (struct traceparent){{request_id_new(), request_id_new()}, 0, TRACE_FLAG_SAMPLED};
    return true;
}

static struct timeline *follow(const struct request *request, double share)
{
    struct traceparent parent = {0};
    traceparent_of(&parent, request->head);
    bool sampled = share >= 0 && sample(&parent, share);
    struct timeline *timeline = sampled || tail_is_open() ? timeline_new(request, parent) : NULL;
    if (timeline && sampled) {
        timeline->span_id = request_id_new();
    }
    return timeline;
}

void trace_begin(struct request *request, uint64_t id)
{
    double share = exporter_share();
    request->id = id;
    request->timeline = share >= 0 || tail_is_open() ? follow(request, share) : NULL;
}

void trace_begin_late(struct request *request, int64_t arrived_us, int attempts)
{
    struct timeline *timeline = request->timeline = follow(request, -1);
    if (timeline) {
        timeline->start_us = arrived_us;
        timeline->attempt_count = timeline->omitted = attempts;
    }
}

void trace_end(struct request *request, const struct request_ending *ending)
{
    struct timeline *timeline = request->timeline;
    if (!timeline) {
        return;
    }
    if (timeline_end(timeline, ending)) {
        tail_offer(timeline);
        if (timeline->span_id != 0) {
            exporter_offer(timeline);
        }
    }
    timeline_release(timeline);
    request->timeline = NULL;
}
