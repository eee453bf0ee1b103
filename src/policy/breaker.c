/* The states of one circuit breaker, and what each attempt's result does to them. */
#include "policy/breaker.h"

#include <sys/param.h>

#define FIRST_PAUSE_US SECOND_US
#define LONGEST_PAUSE_US (30 * SECOND_US)
#define LONGEST_AUTO_PAUSE_US (5 * SECOND_US)
/* A probe may be a long poll, or a slow upload, so it has the breaker to itself only this long. */
#define PROBE_PATIENCE_US SECOND_US

enum {
    REFUSALS_PER_SAMPLE = 100,
    MOST_FAILED_SCOUTS = 5,
};

int64_t breaker_first_pause_us(const struct breaker_settings *settings)
{
    return settings->open_us == AUTO ? FIRST_PAUSE_US : settings->open_us;
}

int64_t breaker_longest_pause_us(const struct breaker_settings *settings)
{
    if (settings->max_open_us != AUTO) {
        return settings->max_open_us;
    }
    return settings->open_us == AUTO ? LONGEST_AUTO_PAUSE_US : LONGEST_PAUSE_US;
}

void breaker_init(struct breaker *breaker, const struct breaker_settings *settings)
{
    *breaker = (struct breaker){.settings = settings};
}

static void enter(struct breaker *breaker, enum breaker_state state)
{
    breaker->state = state;
    breaker->epoch++;
    breaker->begun = breaker->unanswered = breaker->younger = 0;
    breaker->failure_run = breaker->broken_run = 0;
    breaker->probes_started = breaker->probes_passed = 0;
    breaker->window = (struct window){0};
    if (state == BREAKER_CLOSED) {
        breaker->refusals = 0;
        memset(breaker->failed_scouts, 0, sizeof breaker->failed_scouts);
    }
}

static int64_t clamp_pause_us(const struct breaker_settings *settings, int64_t open_us)
{
    return time_max(breaker_first_pause_us(settings),
                    time_min(open_us, breaker_longest_pause_us(settings)));
}

static void trip(struct breaker *breaker, int64_t open_us, int64_t now_us, struct rng *rng)
{
    unsigned epoch = breaker->epoch;
    bool probing = breaker->state != BREAKER_CLOSED;
    enter(breaker, BREAKER_OPEN);
    /* Failures are often the quicker, and must not void the probes that are about to succeed. */
    if (probing && breaker->settings->open_us == AUTO) {
        breaker->epoch = epoch;
        breaker->serial++;
    }
    breaker->open_us = clamp_pause_us(breaker->settings, open_us);
    breaker->probe_at_us = now_us + rng_between(rng, breaker->open_us / 2, breaker->open_us);
}

static void close_again(struct breaker *breaker, int64_t now_us)
{
    enter(breaker, BREAKER_CLOSED);
    breaker->forgiven_at_us = now_us + breaker->settings->window_us;
}

void breaker_reset(struct breaker *breaker)
{
    enter(breaker, BREAKER_CLOSED);
}

void breaker_configure(struct breaker *breaker, const struct breaker_settings *old, int64_t now_us)
{
    const struct breaker_settings *settings = breaker->settings;
    if (!settings->enabled) {
        breaker_reset(breaker);
        return;
    }
    /* A window's steps have the length of its old span. */
    if (settings->window_us != old->window_us) {
        breaker->window = (struct window){0};
    }
    if (breaker->state == BREAKER_HALF_OPEN && breaker->probes_passed >= settings->probes) {
        close_again(breaker, now_us);
    }
    breaker->open_us = clamp_pause_us(settings, breaker->open_us);
    breaker->probe_at_us = time_min(breaker->probe_at_us, now_us + breaker->open_us);
}

void breaker_advance(struct breaker *breaker, int64_t now_us)
{
    /* The epoch stays, so that a scout or a sample that is under way still counts. */
    if (breaker->state == BREAKER_OPEN && now_us >= breaker->probe_at_us) {
        breaker->state = BREAKER_HALF_OPEN;
    }
}

enum breaker_pass breaker_check(const struct breaker *breaker, bool first, enum precedent precedent,
                                int64_t now_us)
{
    const struct breaker_settings *settings = breaker->settings;
    if (breaker->state == BREAKER_CLOSED) {
        return first ? PASS_FIRST : PASS_RETRY;
    }
    if (!first) {
        return PASS_DENIED;
    }
    if (precedent != PRECEDENT_FAILURE && breaker->failed_scouts[precedent] < MOST_FAILED_SCOUTS) {
        return PASS_SCOUT;
    }
    if (breaker->state == BREAKER_HALF_OPEN &&
        (breaker->probes_started < settings->probes || now_us >= breaker->probe_at_us)) {
        return PASS_PROBE;
    }
    bool due = settings->open_us == AUTO && breaker->refusals >= REFUSALS_PER_SAMPLE;
    return due ? PASS_SAMPLE : PASS_DENIED;
}

void breaker_on_refusal(struct breaker *breaker)
{
    breaker->refusals += breaker->refusals < REFUSALS_PER_SAMPLE;
}

struct breaker_ticket breaker_admit(struct breaker *breaker, bool first, enum precedent precedent,
                                    int64_t now_us)
{
    if (!breaker->settings->enabled) {
        return (struct breaker_ticket){.pass = PASS_DENIED};
    }
    enum breaker_pass pass = breaker_check(breaker, first, precedent, now_us);
    if (pass == PASS_PROBE) {
        breaker->probes_started++;
        breaker->probe_at_us = now_us + PROBE_PATIENCE_US;
    }
    if (pass == PASS_PROBE || pass == PASS_SAMPLE) {
        breaker->refusals = 0;
    }
    if (pass == PASS_FIRST) {
        breaker->serial++;
        breaker->begun++;
        breaker->unanswered++;
        breaker->younger++;
    }
    return (struct breaker_ticket){breaker->epoch, pass, precedent, pass == PASS_FIRST,
                                   breaker->serial};
}

/* Uses the ticket up. PASS_DENIED when it was used already, or is from an earlier state. */
static enum breaker_pass redeem(struct breaker *breaker, struct breaker_ticket *ticket)
{
    enum breaker_pass pass = ticket->epoch == breaker->epoch ? ticket->pass : PASS_DENIED;
    if (pass == PASS_FIRST && ticket->awaited &&
        breaker->serial - ticket->serial < breaker->begun) {
        breaker->unanswered--;
    }
    ticket->awaited = false;
    ticket->pass = PASS_DENIED;
    /* A probe from before the latest pause holds no place among the present ones. */
    return pass == PASS_PROBE && ticket->serial != breaker->serial ? PASS_SAMPLE : pass;
}

static void count(struct breaker *breaker, int requests, int successes, int64_t now_us)
{
    window_slide(&breaker->window, breaker->settings->window_us, now_us);
    window_add(&breaker->window, requests, successes);
}

static void on_probe_passed(struct breaker *breaker, enum breaker_pass pass, int64_t now_us)
{
    breaker->state = BREAKER_HALF_OPEN;
    breaker->probes_started += pass == PASS_SAMPLE;
    if (++breaker->probes_passed >= breaker->settings->probes) {
        close_again(breaker, now_us);
    }
}

void breaker_on_success(struct breaker *breaker, struct breaker_ticket *ticket, bool saves,
                        int64_t now_us)
{
    enum breaker_pass pass = redeem(breaker, ticket);
    if (pass == PASS_FIRST || pass == PASS_RETRY) {
        bool counts = pass == PASS_FIRST || (saves && breaker_failures(breaker) > 0);
        count(breaker, pass == PASS_FIRST, counts, now_us);
        breaker->broken_run = breaker->failure_run;
        breaker->failure_run = 0;
        if (breaker_failures(breaker) == 0) {
            breaker->begun = breaker->unanswered = breaker->younger = 0;
        }
        ticket->pass = counts ? PASS_FIRST : PASS_DENIED;
    } else if (pass == PASS_SCOUT) {
        close_again(breaker, now_us);
    } else if (pass != PASS_DENIED) {
        on_probe_passed(breaker, pass, now_us);
        *ticket = (struct breaker_ticket){.epoch = breaker->epoch, .pass = PASS_SAMPLE};
    }
}

/*
 * Where failures come quickly and answers slowly, the first results of a batch are all failures,
 * however rare those are. So attempts that a failure has overtaken get the benefit of the doubt.
 * A run that was set shorter than the ratio could judge is taken at its word.
 */
static bool is_too_early_to_tell(const struct breaker *breaker)
{
    const struct breaker_settings *settings = breaker->settings;
    double failures = breaker_failures(breaker);
    double overtaken = (double)breaker->unanswered - breaker->younger;
    return failures >= settings->failure_ratio * settings->min_requests &&
           failures < settings->failure_ratio * (failures + overtaken);
}

static void trip_if_failing(struct breaker *breaker, int64_t now_us, struct rng *rng)
{
    const struct breaker_settings *settings = breaker->settings;
    struct window_counts sum = breaker->window.sum;
    if (is_too_early_to_tell(breaker)) {
        return;
    }
    if (breaker->failure_run >= settings->consecutive_failures ||
        (sum.requests >= settings->min_requests &&
         (double)(sum.requests - sum.successes) / sum.requests >= settings->failure_ratio)) {
        trip(breaker, now_us < breaker->forgiven_at_us ? breaker->open_us : 0, now_us, rng);
    }
}

void breaker_on_failure(struct breaker *breaker, struct breaker_ticket *ticket, int64_t now_us,
                        struct rng *rng)
{
    enum breaker_pass pass = redeem(breaker, ticket);
    if (pass == PASS_FIRST) {
        count(breaker, 1, 0, now_us);
        breaker->failure_run++;
        breaker->younger = MIN(breaker->younger, breaker->serial - ticket->serial);
        trip_if_failing(breaker, now_us, rng);
    } else if (pass == PASS_PROBE) {
        trip(breaker, 2 * breaker->open_us, now_us, rng);
    } else if (pass == PASS_SCOUT) {
        uint8_t *failed = &breaker->failed_scouts[ticket->precedent];
        *failed += *failed < MOST_FAILED_SCOUTS;
    }
}

/* Streams that a balancer drops at once are one event, until one that began later is cut too. */
static bool shows_lasting_cuts(struct breaker *breaker, const struct breaker_ticket *ticket,
                               int64_t now_us)
{
    if (now_us < breaker->cuts_until_us) {
        return (int32_t)(ticket->serial - breaker->cut_serial) > 0;
    }
    breaker->cuts_until_us = now_us + breaker->settings->window_us;
    breaker->cut_serial = breaker->serial;
    return true;
}

void breaker_on_cut(struct breaker *breaker, struct breaker_ticket *ticket, int64_t now_us,
                    struct rng *rng)
{
    enum breaker_pass pass = redeem(breaker, ticket);
    if (pass == PASS_FIRST) {
        count(breaker, 0, -1, now_us);
        breaker->failure_run += breaker->broken_run + 1;
        breaker->broken_run = 0;
        if (shows_lasting_cuts(breaker, ticket, now_us)) {
            trip_if_failing(breaker, now_us, rng);
        }
    } else if (pass == PASS_SAMPLE) {
        trip(breaker, 2 * breaker->open_us, now_us, rng);
    }
}

void breaker_cancel(struct breaker *breaker, struct breaker_ticket *ticket)
{
    breaker->probes_started -= redeem(breaker, ticket) == PASS_PROBE;
}

void breaker_bar_scouts(struct breaker *breaker)
{
    if (breaker->state != BREAKER_CLOSED) {
        memset(breaker->failed_scouts, MOST_FAILED_SCOUTS, sizeof breaker->failed_scouts);
    }
}

bool breaker_is_troubled(const struct breaker *breaker)
{
    return breaker->state != BREAKER_CLOSED || breaker->failure_run + breaker->broken_run > 0;
}

int breaker_failures(const struct breaker *breaker)
{
    return MAX(breaker->window.sum.requests - breaker->window.sum.successes, breaker->failure_run);
}

void breaker_excuse(struct breaker *breaker, int failures)
{
    struct window_counts sum = breaker->window.sum;
    /* It is not known in which steps they were counted, so the window starts over. */
    int left = MAX(sum.requests - sum.successes - failures, 0);
    int successes = MAX(sum.successes, 0);
    breaker->window = (struct window){.step_ends_us = breaker->window.step_ends_us};
    window_add(&breaker->window, successes + left, successes);
    breaker->failure_run = MAX(breaker->failure_run - failures, 0);
    breaker->broken_run = 0;
}

int64_t breaker_wait_us(const struct breaker *breaker, int64_t now_us)
{
    return breaker->state == BREAKER_OPEN ? time_max(breaker->probe_at_us - now_us, 0) : 0;
}

const char *breaker_state_name(enum breaker_state state)
{
    static const char *const names[] = {"closed", "half-open", "open"};
    return names[state];
}

const char *breaker_force_name(enum breaker_force force)
{
    static const char *const names[] = {"auto", "open", "closed"};
    return names[force];
}
