/* Reads the end of a call from its retry machine. */
#include "proxy/outcome.h"

struct problem outcome_problem(const struct call *call)
{
    const struct retry *retry = &call->state.retry;
    return retry->held ? problem_held()
                       : problem_of_stop(retry->stop, retry->last.failure, call_cause(call),
                                         !call_has_waited(call));
}

enum request_outcome outcome_of_failure(const struct retry *retry, int status)
{
    if (retry->stop == STOP_CLIENT_LEFT || loop_now_us() >= retry->call_ends_us) {
        return REQUEST_CANCELLED;
    }
    bool refused_here = retry->attempts == 0 && status != 502 && status != 504;
    return refused_here ? REQUEST_REJECTED : REQUEST_FAILURE;
}

enum request_outcome outcome_of_answer(const struct retry *retry)
{
    if (!retry->succeeded) {
        return retry->last.moot ? REQUEST_CANCELLED : REQUEST_FAILURE;
    }
    return retry->retries > 0 ? REQUEST_SUCCESS_AFTER_RETRY : REQUEST_SUCCESS;
}
