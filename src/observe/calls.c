/* Tells a client that gave up from one that changed its mind, and finds each failure's cause. */
#include "observe/calls.h"

/* A client that leaves sooner has changed its mind, or has only half-closed. */
#define LEAST_PATIENCE_US (250 * MILLISECOND_US)
#define LEAST_OVERDUE_US (3 * SECOND_US)

static const struct baseline *baseline_of(const struct retry *retry)
{
    const struct route_load *route = circuit_route_load(&retry->circuit);
    bool known = route != NULL && baseline_is_known(&route->baseline);
    return known ? &route->baseline : &retry->protection->limiter.overall.baseline;
}

void awaited_join(struct list *list, struct awaited *awaited, const struct retry *retry,
                  int64_t now_us)
{
    awaited->since_us = now_us;
    awaited->usual_us = baseline_of(retry)->slowest_us;
    list_append(list, &awaited->link);
}

struct overdue awaited_overdue(const struct list *list, int64_t now_us)
{
    struct overdue overdue = {0};
    LIST_EACH (node, list) {
        const struct awaited *awaited = CONTAINER_OF(node, struct awaited, link);
        int64_t waited_us = now_us - awaited->since_us;
        if (waited_us < LEAST_OVERDUE_US) {
            break;
        }
        if (waited_us > 2 * awaited->usual_us) {
            overdue.count++;
            overdue.longest_us = time_max(overdue.longest_us, waited_us);
        }
    }
    return overdue;
}

/* A FIN behind the request is a half-close. One that comes well into the wait is a desertion. */
static bool was_deserted(const struct retry *retry, const struct call_ending *ending)
{
    return ending->left_us > retry->first.started_us + LEAST_PATIENCE_US &&
           ending->left_us < retry->waiter.arrived_us + ending->elapsed_us;
}

/* On a route that has never answered, the usual time is that which earlier clients waited. */
static bool was_patient(const struct retry *retry, int64_t waited_us)
{
    return retry->upload == UPLOAD_WHOLE && waited_us >= LEAST_PATIENCE_US &&
           waited_us >= baseline_of(retry)->usual_us * 3 / 4;
}

/* A stream may be quiet, but a body of known length is owed. A client with bytes unread resets. */
static bool was_stalled(const struct call_ending *ending)
{
    return ending->moved_us != 0 && ending->left_us - ending->moved_us >= LEAST_PATIENCE_US;
}

/* Whether the upstream had the request, and had said nothing against it, when the client left. */
static bool was_silent(const struct retry *retry, const struct call_ending *ending)
{
    const struct result *last = &retry->last;
    if (retry->state == RETRY_STATE_ATTEMPTING) {
        return retry->first.result.sent;
    }
    return last->moot ||
           (ending->answered ? retry->succeeded : last->failure == FAILURE_TIMEOUT && last->sent);
}

/* Time that runs out between attempts says less than the failure that led to the wait. */
static enum failure failure_of(const struct retry *retry, const struct call_ending *ending)
{
    const struct result *last = &retry->last;
    if (last->failure != FAILURE_NONE && (last->failure != FAILURE_TIMEOUT || last->sent)) {
        return last->failure;
    }
    bool dialing = ending->failure == FAILURE_NONE && retry->attempts > retry->retries;
    return dialing ? FAILURE_CONNECT_TIMEOUT : ending->failure;
}

static struct cause cause_of(const struct retry *retry, const struct call_ending *ending)
{
    const struct result *last = &retry->last;
    bool cancelled = ending->outcome == REQUEST_CANCELLED;
    if (last->cut || (ending->answered && last->failure != FAILURE_NONE)) {
        return (struct cause){CAUSE_CUT, .code = (int)last->failure};
    }
    if (cancelled && was_silent(retry, ending)) {
        return (struct cause){.kind = CAUSE_SILENCE};
    }
    if (last->failure == FAILURE_NONE && last->status != 0) {
        return (struct cause){CAUSE_ANSWER,
                              .code = last->grpc ? result_outcome(last) : last->status,
                              .detail = last->fault ? "an injected fault" : NULL};
    }
    enum failure failure = failure_of(retry, ending);
    if (failure == FAILURE_NONE) {
        return (struct cause){CAUSE_UNSENT,
                              .code = cancelled ? STOP_CLIENT_LEFT : (int)retry->stop};
    }
    /* The phrases of these two say all that their details would. */
    bool detailed =
        failure == ending->failure && failure != FAILURE_REFUSED && failure != FAILURE_DENIED;
    return (struct cause){CAUSE_FAILURE, .code = (int)failure,
                          .detail = detailed ? ending->detail : NULL};
}

static void count_cancelled(struct tally *tally, const struct retry *retry,
                            struct call_ending ending, int64_t now_us)
{
    int64_t waited_us = (ending.left_us != 0 ? ending.left_us : now_us) - retry->waiter.arrived_us;
    ending.outcome = REQUEST_CANCELLED;
    if (ending.relayed ? was_stalled(&ending) : was_patient(retry, waited_us)) {
        tally->gave_up++;
        tally_cause(tally, cause_of(retry, &ending), now_us);
    }
    tally_request(tally, REQUEST_CANCELLED, time_max(time_min(waited_us, ending.elapsed_us), 0));
}

void tally_call(struct tally *tally, const struct retry *retry, const struct call_ending *ending,
                int64_t now_us)
{
    tally->ended_attempts += (uint64_t)retry->attempts;
    if (retry->hedge_after_us != NEVER_US) {
        tally->hedge_after_us = retry->hedge_after_us;
    }
    bool deserted = was_deserted(retry, ending);
    if (deserted || ending->outcome == REQUEST_CANCELLED) {
        struct call_ending seen = *ending;
        seen.relayed &= !deserted;
        count_cancelled(tally, retry, seen, now_us);
        return;
    }
    if (ending->outcome == REQUEST_FAILURE || ending->outcome == REQUEST_REJECTED) {
        tally_cause(tally, cause_of(retry, ending), now_us);
    } else {
        tally_success(tally, now_us);
    }
    tally_request(tally, ending->outcome, ending->elapsed_us);
}
