/* Drives the retry machine: tells it the facts, and carries out what it decides. */
#include "proxy/trial.h"

#include "proxy/attempt.h"
#include "proxy/delivery.h"
#include "proxy/record.h"

/* The attempt that takes the body from the client, if one does. A hedge only replays it. */
static struct attempt *find_uploader(const struct exchange *exchange)
{
    struct attempt *attempt = exchange->attempts[0];
    return attempt && attempt->state != ATTEMPT_DIALING ? attempt : NULL;
}

/* False when the client's body has failed or stalled. */
static bool tend_upload(struct exchange *exchange)
{
    struct upload *upload = &exchange->upload;
    const struct attempt *uploader = find_uploader(exchange);
    if (!upload->ended && !upload->lost && !uploader) {
        upload_gather(upload, &exchange->task);
    }
    if (upload->lost) {
        retry_on_body_lost(&exchange->retry);
    }
    enum upload_state state = upload->ended ? UPLOAD_WHOLE : UPLOAD_FLOWING;
    bool starved = !upload->ended && uploader && attempt_is_starved(uploader);
    retry_on_upload(&exchange->retry, starved ? UPLOAD_STARVED : state, loop_now_us());
    return !upload->failed && !(starved && exchange_is_idle(exchange, uploader->sending.moved_us));
}

static struct retry_action next_action(struct exchange *exchange)
{
    struct upstream *upstream = exchange->target.upstream;
    upstream_lock(upstream);
    struct retry_action action = retry_next(&exchange->retry, loop_now_us(), loop_rng());
    record_action(exchange, &action);
    upstream_unlock(upstream);
    return action;
}

static struct attempt *take_attempt(struct exchange *exchange, int slot)
{
    struct attempt *attempt = exchange->attempts[slot];
    exchange->attempts[slot] = NULL;
    return attempt;
}

static bool give_up(struct exchange *exchange, int64_t retry_after_us)
{
    const struct retry *retry = &exchange->retry;
    const char *cause = exchange->cause_failure == retry->last.failure ? exchange->cause : NULL;
    bool fresh = retry->attempts > exchange->earlier_attempts;
    struct problem problem = problem_of_stop(retry->stop, retry->last.failure, cause, fresh);
    record_stop(exchange, problem.status, problem.cause);
    enum request_outcome outcome = REQUEST_FAILURE;
    if (retry->stop == STOP_CLIENT_LEFT) {
        outcome = REQUEST_CANCELLED;
    } else if (retry->attempts == 0 && problem.status != 502 && problem.status != 504) {
        outcome = REQUEST_REJECTED;
    }
    return exchange_fail(exchange, &problem, retry_after_us, outcome);
}

static bool carry_out(struct exchange *exchange, const struct retry_action *action)
{
    switch (action->verb) {
    case RETRY_SEND:
        exchange->attempts[action->slot] = attempt_start(exchange, action);
        return true;
    case RETRY_DROP:
        attempt_free(take_attempt(exchange, action->slot));
        return true;
    case RETRY_BACKOFF:
        record_retry(exchange, action->delay_us);
        return exchange_watch_client(exchange, true) || exchange_end(exchange, REQUEST_CANCELLED);
    case RETRY_ASK:
        fleet_ask(exchange->intake->proxy->fleet, exchange->target.upstream);
        return true;
    case RETRY_COMMIT:
        return delivery_commit(exchange, take_attempt(exchange, action->slot));
    case RETRY_FAIL:
        return give_up(exchange, action->delay_us);
    default:
        task_wake_at(&exchange->task, action->until_us);
        return false;
    }
}

bool trial_run(struct exchange *exchange)
{
    struct stream *client = exchange->stream;
    /* An interim response, or what came before a cut, may still be on its way. */
    if (client->ops->flush(client) == STREAM_FAILED) {
        return exchange_end(exchange, REQUEST_CANCELLED);
    }
    for (int i = 0; i < RETRY_SLOTS; i++) {
        if (exchange->attempts[i]) {
            attempt_advance(exchange->attempts[i]);
        }
    }
    if (!tend_upload(exchange)) {
        return exchange_fail_upload(exchange);
    }
    if (!exchange_watch_client(exchange, false)) {
        return exchange_end(exchange, REQUEST_CANCELLED);
    }
    struct retry_action action = next_action(exchange);
    /* A dropped attempt must not be advanced, and both of a request's may be dropped at once. */
    while (action.verb == RETRY_DROP) {
        carry_out(exchange, &action);
        action = next_action(exchange);
    }
    return carry_out(exchange, &action);
}
