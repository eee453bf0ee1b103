/* The fallback has never seen the request or its key, so less may go to it than to a retry. */
#include "call/fallback.h"

#include "call/record.h"
#include "http/credentials.h"

bool fallback_applies(const struct call *call)
{
    const struct destination *destination = &call->state.destination;
    const struct request *request = call->state.request;
    return destination->fallback != NULL &&
           retry_may_fall_back(&call->state.retry, loop_now_us()) && !request->upload->lost &&
           (destination->route->fallback_credentials || !credentials_in_query(request->path));
}

bool fallback_rebase(struct request *request, const struct route *route)
{
    if (!request->prefixed && route_strip_url(route, &request->path)) {
        request->prefixed = true;
        request->bare = !str_starts_with(request->path, STR("/"));
    }
    request->pinned = false;
    return request->prefixed;
}

void fallback_start(struct call *call, struct request *request, struct head *head)
{
    struct destination *old = &call->state.destination;
    struct destination next = destination_take_fallback(old);
    struct retry before = call->state.retry;
    enum error_form errors = call->errors;
    int earlier_attempts = call->earlier_attempts + before.attempts;
    record_fallback(&call->state, next.upstream);
    fallback_rebase(request, old->route);
    if (!old->route->fallback_credentials) {
        credentials_remove(head);
    }
    call_finish(call, before.attempts > 0 ? REQUEST_FAILURE : REQUEST_REJECTED,
                loop_now_us() - before.waiter.arrived_us);
    call_fini(call);
    call_init(call, request, next);
    retry_inherit(&call->state.retry, &before);
    call->earlier_attempts = earlier_attempts;
    call->fell_back = true;
    call->errors = errors;
}
