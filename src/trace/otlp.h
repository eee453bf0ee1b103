/*
 * Timelines as the body of an OTLP/HTTP request in JSON, with the attributes that OpenTelemetry's
 * semantic conventions give to HTTP and RPC spans.
 */
#pragma once

#include "call/timeline.h"
#include "io/buffer.h"

/*
 * An ExportTraceServiceRequest with the spans of each timeline in `batch`, which links them by
 * `queued`. NULL when memory is short.
 */
struct buffer *otlp_encode(const struct list *batch, const char *service_name);

/* How many spans a collector says it has rejected, in the body of a 200. */
int64_t otlp_rejected(struct str response);
