/* The outbox's policy. */
#include "outbox/schedule.h"

#include "policy/backoff.h"

#include <sys/param.h>

#define HEALTHY_MEMORY_US (60 * SECOND_US)
#define FAILING_MEMORY_US (24 * 3600 * SECOND_US)
#define PUT_OFF_SPACING_US MILLISECOND_US
#define PUT_OFF_BATCH_US (50 * MILLISECOND_US)

static enum try_verdict verdict_of(const struct result *result)
{
    int status = result->status;
    if (result->failure != FAILURE_NONE) {
        return TRY_FAILED;
    }
    if (status / 100 == 2) {
        return TRY_DELIVERED;
    }
    if (status == 410) {
        return TRY_GONE;
    }
    bool transient =
        status == 408 || status == 409 || status >= 500 || result_is_rate_limit(result);
    return transient || (result->ruled && !result->ruled_final) ? TRY_FAILED : TRY_REJECTED;
}

struct try_outcome schedule_judge(const struct result *result)
{
    return (struct try_outcome){
        .verdict = verdict_of(result),
        .status = result->failure == FAILURE_NONE ? result->status : 0,
        .limited = result_is_rate_limit(result),
        .wait_us = time_min(time_max(result->retry_after_us, 0), NEVER_US / 2),
    };
}

static struct delay_range delays(const struct outbox_settings *settings, int n)
{
    struct backoff_settings backoff = {STRATEGY_EXPONENTIAL, JITTER_EQUAL, settings->base_us,
                                       .multiplier = 2, .max_us = settings->max_us};
    return backoff_range(&backoff, n);
}

static int64_t draw_delay_us(const struct outbox_settings *settings, int n, struct rng *rng)
{
    struct delay_range range = delays(settings, n);
    return rng_between(rng, range.low_us, range.high_us);
}

/* ---- Endpoints ---- */

/* One delivery's wait holds the others for no longer than a probe may be away. */
static void pause_for(struct pace *pace, const struct outbox_settings *settings, int64_t wait_us,
                      int64_t now_us)
{
    pace->not_before_us =
        time_max(pace->not_before_us, now_us + time_min(wait_us, settings->max_us));
}

static void on_answer(struct pace *pace)
{
    *pace = (struct pace){
        .width = MIN(MAX(pace->width + 1, WIDTH_FIRST), WIDTH_MOST),
        .not_before_us = pace->state == ENDPOINT_UP ? pace->not_before_us : 0,
        .enabled_us = pace->enabled_us,
    };
}

static void note_failure(struct pace *pace, const struct moment *moment)
{
    if (pace->failed_us == 0) {
        pace->failing_since_us = moment->now_us;
    } else {
        pace->failing_for_us += moment->now_us - time_max(pace->failed_us, moment->started_us);
    }
    pace->failed_us = moment->now_us;
}

/* An endpoint that names its own wait knows better than a backoff when to be probed. */
static int64_t probe_gap_us(const struct pace *pace, const struct outbox_settings *settings,
                            const struct try_outcome *outcome, struct rng *rng)
{
    int64_t gap_us = draw_delay_us(settings, pace->probes, rng);
    return outcome->wait_us > 0 ? time_max(outcome->wait_us, time_min(gap_us, SECOND_US)) : gap_us;
}

/*
 * Only a delivery that had not failed before makes probes rarer. One that fails again may be a bad
 * request, and is slowed by its own backoff.
 */
static void on_failure(struct pace *pace, const struct outbox_settings *settings,
                       const struct try_outcome *outcome, bool fresh_probe,
                       const struct moment *moment)
{
    note_failure(pace, moment);
    pace->width -= pace->width > 0 ? MAX(pace->width / 4, 1) : 0;
    if (outcome->verdict == TRY_GONE || pace->failing_for_us >= settings->disable_after_us) {
        pace->state = ENDPOINT_DISABLED;
    } else if (pace->width == 0) {
        pace->state = ENDPOINT_DOWN;
        pace->probes += fresh_probe;
        pause_for(pace, settings, probe_gap_us(pace, settings, outcome, moment->rng),
                  moment->now_us);
    } else if (outcome->limited) {
        pause_for(pace, settings, outcome->wait_us, moment->now_us);
    }
}

void pace_on_try(struct pace *pace, const struct outbox_settings *settings,
                 const struct try_outcome *outcome, bool probe, int failures,
                 const struct moment *moment)
{
    if (pace->state == ENDPOINT_DISABLED) {
        return;
    }
    if (outcome->verdict == TRY_PUT_OFF) {
        pace->width = MIN(pace->width, WIDTH_FIRST);
        pause_for(pace, settings, outcome->wait_us, moment->now_us);
    } else if (outcome->verdict == TRY_DELIVERED || outcome->verdict == TRY_REJECTED) {
        on_answer(pace);
    } else {
        on_failure(pace, settings, outcome, probe && failures == 0, moment);
    }
}

/* Those that come back together share a round, and so a sync. */
void pace_stagger(struct pace *pace, const struct outbox_settings *settings, int64_t *last_us,
                  int64_t now_us)
{
    if (pace->not_before_us <= now_us) {
        *last_us = time_max(*last_us, now_us) + PUT_OFF_SPACING_US;
        *last_us = time_min(*last_us, now_us + settings->max_us);
        pause_for(pace, settings, *last_us - *last_us % PUT_OFF_BATCH_US - now_us, now_us);
    }
}

void pace_enable(struct pace *pace, int64_t now_us)
{
    *pace = (struct pace){.width = WIDTH_FIRST, .enabled_us = now_us};
}

/* Tries that hang would hold up the rest, so ever more rarely one may start beyond the width. */
int64_t pace_next_us(const struct pace *pace, const struct outbox_settings *settings, int running,
                     int64_t began_us)
{
    int beyond = running - MAX(pace->width, 1);
    if (running >= WIDTH_MOST) {
        return NEVER_US;
    }
    return time_max(pace->not_before_us,
                    beyond < 0 ? 0 : began_us + delays(settings, beyond).high_us);
}

/* The oldest deliveries may all be bad for one reason, which a later one does not share. */
bool pace_wants_newest(const struct pace *pace)
{
    return pace->state == ENDPOINT_DOWN && pace->probes % 2 == 1;
}

int64_t pace_memory_us(const struct pace *pace, const struct outbox_settings *settings)
{
    return pace->failed_us == 0 ? HEALTHY_MEMORY_US
                                : time_min(settings->disable_after_us, FAILING_MEMORY_US);
}

/* ---- Deliveries ---- */

static int64_t deadline_us(const struct progress *progress, const struct pace *pace,
                           const struct outbox_settings *settings)
{
    int64_t from_us = time_max(progress->queued_us, pace->enabled_us);
    bool kept = pace->state == ENDPOINT_DISABLED || pace->state == ENDPOINT_UNROUTED;
    return kept ? NEVER_US : time_min(from_us + settings->give_up_after_us, NEVER_US);
}

enum delivery_state progress_on_try(struct progress *progress, const struct pace *pace,
                                    const struct outbox_settings *settings,
                                    const struct try_outcome *outcome, const struct moment *moment)
{
    if (outcome->verdict == TRY_DELIVERED || outcome->verdict == TRY_REJECTED) {
        return outcome->verdict == TRY_DELIVERED ? DELIVERY_DELIVERED : DELIVERY_FAILED;
    }
    int64_t now_us = moment->now_us;
    int64_t delay_us = draw_delay_us(settings, progress->failures, moment->rng);
    progress->failures += progress->failures < INT32_MAX;
    progress->not_before_us = outcome->wait_us > 0 ? now_us + outcome->wait_us : 0;
    progress->due_us = time_max(now_us + delay_us, progress->not_before_us);
    return now_us >= deadline_us(progress, pace, settings) ? DELIVERY_FAILED : DELIVERY_PENDING;
}

/*
 * Age alone fails nothing: the delivery or its endpoint must have failed. And one whose time ran
 * out while retryd was stopped, or seemed to because the clock was set, waits for the endpoint to
 * fail once more, unless a long named wait rules a try out.
 */
int64_t progress_expiry_us(const struct progress *progress, const struct pace *pace,
                           const struct outbox_settings *settings, const struct moment *moment)
{
    int64_t at_us = deadline_us(progress, pace, settings);
    bool failing = progress->failures > 0 || pace->state == ENDPOINT_DOWN;
    bool witnessed = at_us > moment->started_us || pace->failed_us > moment->started_us ||
                     progress->not_before_us > moment->now_us + settings->max_us;
    return at_us > moment->now_us || (failing && witnessed) ? at_us : NEVER_US;
}
