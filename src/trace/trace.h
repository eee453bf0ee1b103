/*
 * Each driver of a request says here when it begins and ends. Between the two, a request that is
 * sampled or tailed has a timeline, which its call fills in; at the end that goes to the exporter
 * and to each tail. Any other request costs two tests. Any thread with a loop may call these.
 *
 * The span of a tunnel ends when the tunnel opens. An intercepted one has a span for each request
 * inside.
 */
#pragma once

#include "call/identity.h"
#include "call/timeline.h"

/*
 * Gives the request this id, from request_id_new, and a timeline if it is to have one. Its `head`
 * and `path` are set, and its call has not been polled. Short of memory, it goes untraced.
 */
void trace_begin(struct request *request, uint64_t id);

/*
 * For a request that was under way when a tail opened, just before trace_end. It gets a timeline
 * for the tail alone, with all its `attempts` counted as omitted.
 */
void trace_begin_late(struct request *request, int64_t arrived_us, int attempts);

/*
 * Follows each trace_begin once, after call_finish if there was a call, and while the head is
 * there. It copies what it needs of `ending`, and leaves the request with no timeline.
 */
void trace_end(struct request *request, const struct request_ending *ending);
