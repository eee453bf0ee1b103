/* The request's fields as one upstream gets them. */
#pragma once

#include "call/request.h"
#include "upstream/route.h"

/* Whether the route changes any of them. Most do not, and then the head is sent as it is. */
bool fields_need_edits(const struct request *request, const struct route *route);

/*
 * A copy of the head with the route's `headers` set, and with no content coding asked for that its
 * body rules could not read. It borrows from both. The caller frees it; NULL when memory is short.
 */
struct head *fields_edit(const struct request *request, const struct route *route);

/* Whether a signature or the route's `headers` has settled traceparent, so that retryd may not. */
bool fields_fix_trace_context(const struct request *request, const struct route *route);
