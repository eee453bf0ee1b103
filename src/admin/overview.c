/* A notice is anything beside an upstream's health that someone on call must know. */
#include "admin/overview.h"

#include "admin/json.h"
#include "base/units.h"
#include "observe/events.h"
#include "observe/metrics.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    SPAN_SIZE = 32,
    ERROR_SECONDS = 60, /* for which a refusal, or an error of the store, is news */
    START_SECONDS = 300,
    INCIDENT_SECONDS = 3600, /* for which a calm headline still tells of one */
    OLD_BACKLOG_SECONDS = 3600,
    MAX_OVERRIDES = 20, /* upstreams; `faults` under defaults would give a notice for each */
};

static const char *span_text(int64_t seconds, char text[SPAN_SIZE])
{
    if (seconds < 120) {
        snprintf(text, SPAN_SIZE, "%" PRId64 " s", time_max(seconds, 0));
    } else if (seconds < 7200) {
        snprintf(text, SPAN_SIZE, "%" PRId64 " min", (seconds + 30) / 60);
    } else {
        snprintf(text, SPAN_SIZE, "%" PRId64 " h", (seconds + 1800) / 3600);
    }
    return text;
}

/* ---- Notices ---- */

/* Takes over `text` and `detail`. */
static json_t *note(json_t *notices, const char *kind, enum health health, json_t *text,
                    json_t *detail)
{
    return append_json(notices, json_pack("{ss ss so so}", "kind", kind, "health",
                                          health_name(health), "text", text, "detail", detail));
}

static json_t *note_fleet(json_t *notices)
{
    int64_t size = metric_get(METRIC_FLEET_SIZE);
    if (size == 0) {
        return notices;
    }
    if (metric_get(METRIC_FLEET_CONNECTED) != 0) {
        return note(notices, "fleet", HEALTH_OK, json_string("Fleet: connected"),
                    json_sprintf("Budgets are shared by %" PRId64 " sidecar%s.", size,
                                 units_plural((uint64_t)size)));
    }
    return note(notices, "fleet", HEALTH_STRAINED, json_string("Fleet: Redis is away"),
                json_sprintf("Requests still flow. This sidecar retries on its share, 1/%" PRId64
                             " of each budget.",
                             size));
}

static json_t *note_outbox(json_t *notices)
{
    char span[SPAN_SIZE];
    int64_t disabled = metric_get(METRIC_OUTBOX_DISABLED_ENDPOINTS);
    int64_t age = metric_age(METRIC_OUTBOX_OLDEST);
    if (disabled > 0) {
        notices = note(notices, "endpoints-disabled", HEALTH_STRAINED,
                       json_sprintf("%" PRId64 " outbox endpoint%s disabled", disabled,
                                    disabled == 1 ? " is" : "s are"),
                       json_string("Deliveries wait for `retryd outbox enable URL`. "
                                   "`retryd outbox endpoints` says which."));
    }
    if (age >= OLD_BACKLOG_SECONDS) {
        notices = note(notices, "backlog", HEALTH_STRAINED,
                       json_sprintf("The outbox's backlog is %s old", span_text(age, span)),
                       json_sprintf("%" PRId64 " pending. See `retryd outbox endpoints`.",
                                    metric_get(METRIC_OUTBOX_PENDING)));
    }
    return notices;
}

static json_t *note_event(json_t *notices, const struct process_event *event)
{
    char ago[SPAN_SIZE];
    const char *kind = event_kind_name(event->kind);
    int64_t seconds = time(NULL) - event->last;
    span_text(seconds, ago);
    if (event->kind == EVENT_RELOAD_FAILED) {
        return note(notices, kind, HEALTH_STRAINED, json_sprintf("A reload failed %s ago", ago),
                    json_sprintf("The old config is still in effect. %s", event->text));
    }
    if (event->kind == EVENT_RESTART_NEEDED) {
        return note(notices, kind, HEALTH_IDLE, json_string("A restart is needed"),
                    json_sprintf("A reload cannot apply %s.", event->text));
    }
    if (event->kind == EVENT_REFUSED && seconds <= ERROR_SECONDS) {
        return note(notices, kind, HEALTH_STRAINED,
                    json_sprintf("retryd refused %" PRIu64 " request%s with %d", event->count,
                                 units_plural(event->count), event->status),
                    json_sprintf("The last was %s ago: %s.", ago, event->text));
    }
    /* A full store still takes small writes, each of which says that it works. */
    if (event->kind == EVENT_STORE_FAILED &&
        (seconds <= ERROR_SECONDS || metric_get(METRIC_STORE_FAILING) != 0)) {
        return note(notices, kind, HEALTH_FAILING, json_string("The store is failing"),
                    json_sprintf("The last error was %s ago: %s.", ago, event->text));
    }
    if (event->kind == EVENT_STARTED && seconds < START_SECONDS) {
        return note(notices, kind, HEALTH_IDLE, json_sprintf("retryd started %s ago", ago),
                    json_string("Nothing from before that is shown."));
    }
    return notices;
}

static json_t *note_events(json_t *notices)
{
    struct process_event events[EVENTS_KEPT];
    size_t count = events_read(events);
    for (size_t i = 0; i < count; i++) {
        notices = note_event(notices, &events[i]);
    }
    return notices;
}

static json_t *fault_detail(const struct series *series, int64_t now_us)
{
    const struct fault_settings *faults = series_faults(series);
    char span[SPAN_SIZE];
    char what[64] = "are reset";
    char when[96];
    if (faults->status != 0) {
        snprintf(what, sizeof(what), "get %d", faults->status);
    } else if (faults->delay_us > 0) {
        snprintf(what, sizeof(what), "are delayed by %s",
                 units_format_duration(faults->delay_us, span));
    }
    int64_t until_us = series->overrides.faults_until_us;
    if (until_us != 0) {
        snprintf(when, sizeof(when), ". This ends in %s",
                 span_text((until_us - now_us) / SECOND_US, span));
    } else {
        snprintf(when, sizeof(when), "%s, for as long as the config says so",
                 series->configured_faults.whole ? "" : " on a route");
    }
    return json_sprintf("%g%% of its attempts %s%s.", faults->share * 100, what, when);
}

static json_t *note_overrides(json_t *notices, const struct scrape *scrape)
{
    int64_t now_us = scrape->history->now_us;
    for (size_t i = 0, noted = 0; i < scrape->count && noted < MAX_OVERRIDES; i++) {
        const struct series *series = scrape->series[i];
        const struct overrides *overrides = &series->overrides;
        char span[SPAN_SIZE];
        if (overrides->breaker != FORCE_NONE) {
            span_text((overrides->breaker_until_us - now_us) / SECOND_US, span);
            notices = note(notices, "forced", HEALTH_STRAINED,
                           json_sprintf("The breaker of %s is forced %s", series->name,
                                        breaker_force_name(overrides->breaker)),
                           json_sprintf("This ends in %s.", span));
        }
        if (series_faults(series) != NULL) {
            notices = note(notices, "faults", HEALTH_STRAINED,
                           json_sprintf("Faults are on for %s", series->name),
                           fault_detail(series, now_us));
        }
        noted += overrides->breaker != FORCE_NONE || series_faults(series) != NULL;
    }
    return notices;
}

static bool has_health(const json_t *notice, enum health health)
{
    return strcmp(json_string_value(json_object_get(notice, "health")), health_name(health)) == 0;
}

/* Takes over `notices`. */
static json_t *worst_first(json_t *notices)
{
    json_t *sorted = notices != NULL ? json_array() : NULL;
    for (enum health health = HEALTH_FAILING; health <= HEALTH_IDLE; health++) {
        for (size_t i = 0; i < json_array_size(notices); i++) {
            json_t *notice = json_array_get(notices, i);
            sorted = has_health(notice, health) ? append_json(sorted, json_incref(notice)) : sorted;
        }
    }
    json_decref(notices);
    return sorted;
}

json_t *notices_json(const struct scrape *scrape, bool ready)
{
    json_t *notices = json_array();
    if (!ready) {
        notices = note(notices, "not-ready", HEALTH_STRAINED, json_string("Not ready"),
                       json_string("retryd is starting or draining."));
    }
    return worst_first(note_outbox(note_fleet(note_events(note_overrides(notices, scrape)))));
}

/* ---- The headline ---- */

/* Takes over `text` and `detail`. `upstream` may be NULL. */
static json_t *headline(enum health health, const char *upstream, json_t *text, json_t *detail)
{
    return json_pack("{ss ss? so so}", "health", health_name(health), "upstream", upstream, "text",
                     text, "detail", detail);
}

static json_t *headline_of_worst(const struct scrape *scrape)
{
    const struct series *worst = scrape->series[0];
    const struct diagnosis *diagnosis = &worst->diagnosis;
    const char *health = health_name(diagnosis->health);
    size_t alike = 1;
    while (alike < scrape->count && scrape->series[alike]->diagnosis.health == diagnosis->health) {
        alike++;
    }
    char cause[CAUSE_TEXT_SIZE];
    bool caused = diagnosis->cause.count > 0 && diagnosis->health != HEALTH_RECOVERING;
    return headline(
        diagnosis->health, worst->name,
        alike > 1 ? json_sprintf("%s and %zu more are %s", worst->name, alike - 1, health)
                  : json_sprintf("%s is %s", worst->name, health),
        caused ? json_sprintf("%s %s", cause_text(&diagnosis->cause, cause), diagnosis->summary)
               : json_string(diagnosis->summary));
}

/* Whoever was paged two minutes ago has come to learn what it was. */
static json_t *headline_of_incident(const struct incident *incident, int64_t seconds_ago)
{
    struct causes causes = incident->trouble.causes;
    int64_t seconds = (incident->trouble.last_us - incident->trouble.first_us) / SECOND_US + 1;
    char ago[SPAN_SIZE];
    char span[SPAN_SIZE];
    char name[CAUSE_NAME_SIZE];
    const char *cause = causes_sort(&causes) > 0 ? cause_name(causes.items, name) : "no-answer";
    return headline(
        HEALTH_OK, incident->upstream,
        json_sprintf("%s was %s until %s ago", incident->upstream, health_name(incident->severity),
                     span_text(seconds_ago, ago)),
        json_sprintf("It lasted %s, and its cause was %s. No upstream is in trouble now.",
                     span_text(seconds, span), cause));
}

static json_t *headline_of_calm(const struct scrape *scrape)
{
    const struct history *history = scrape->history;
    for (size_t i = 0; i < history->incidents.count; i++) {
        const struct incident *incident = &history->incidents.items[i];
        int64_t seconds_ago = (history->now_us - incident->trouble.last_us) / SECOND_US;
        if (incident->severity == HEALTH_FAILING && seconds_ago < INCIDENT_SECONDS) {
            return headline_of_incident(incident, seconds_ago);
        }
    }
    if (scrape->count > 0 && scrape->series[0]->diagnosis.health == HEALTH_OK) {
        return headline(HEALTH_OK, NULL, json_string("No upstream is in trouble"), json_string(""));
    }
    uint64_t requests = 0;
    for (size_t i = 0; i < scrape->count; i++) {
        requests += tally_requests(&scrape->series[i]->total);
    }
    return headline(
        HEALTH_IDLE, NULL,
        json_string(requests > 0 ? "No requests in the last minute" : "No requests yet"),
        json_string("Each listener has a command that sends one."));
}

json_t *headline_json(const struct scrape *scrape, const json_t *notices)
{
    enum health worst = scrape->count > 0 ? scrape->series[0]->diagnosis.health : HEALTH_IDLE;
    json_t *notice = json_array_get(notices, 0);
    for (enum health health = 0; notice != NULL && health < worst && health < HEALTH_OK; health++) {
        if (has_health(notice, health)) {
            return headline(health, NULL, json_incref(json_object_get(notice, "text")),
                            json_incref(json_object_get(notice, "detail")));
        }
    }
    return worst < HEALTH_OK ? headline_of_worst(scrape) : headline_of_calm(scrape);
}
