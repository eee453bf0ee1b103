/* An incident runs from an upstream's first failure to its last, with no quiet minute between. */
#include "admin/incidents.h"

#include <stdio.h>
#include <sys/param.h>

#define GAP_US (60 * SECOND_US)

static void trouble_merge(struct trouble *sum, const struct trouble *part)
{
    sum->failed += part->failed;
    sum->first_us = sum->last_us != 0 ? time_min(sum->first_us, part->first_us) : part->first_us;
    sum->last_us = time_max(sum->last_us, part->last_us);
    causes_merge(&sum->causes, &part->causes);
}

/* The few failures that a busy upstream always has must not prolong an incident. */
void incidents_count(struct series *series, const struct tally *tally)
{
    if (tally_failed(tally) * 100 > tally_requests(tally)) {
        struct trouble trouble = {tally_failed(tally), tally->first_failed_us,
                                  tally->last_failed_us, tally->causes};
        trouble_merge(&series->unfiled, &trouble);
    }
}

static double weight(const struct incident *incident, int64_t now_us)
{
    return trouble_weight(incident->trouble.failed + (uint64_t)incident->overdue,
                          (now_us - incident->trouble.last_us) / SECOND_US);
}

static int compare(const void *left, const void *right, void *now_us)
{
    double a = weight(left, *(int64_t *)now_us);
    double b = weight(right, *(int64_t *)now_us);
    return (a < b) - (a > b);
}

static void sort(struct incidents *incidents, int64_t now_us)
{
    qsort_r(incidents->items, incidents->count, sizeof(struct incident), compare, &now_us);
}

static struct incident *find(struct incidents *incidents, const char *upstream, int64_t now_us)
{
    for (size_t i = 0; i < incidents->count; i++) {
        struct incident *incident = &incidents->items[i];
        if (now_us - incident->trouble.last_us <= GAP_US &&
            strncmp(incident->upstream, upstream, STOP_UPSTREAM_SIZE - 1) == 0) {
            return incident;
        }
    }
    return NULL;
}

static struct incident *add(struct incidents *incidents, const char *upstream, int64_t now_us)
{
    sort(incidents, now_us);
    incidents->count = MIN(incidents->count + 1, INCIDENTS_KEPT);
    struct incident *incident = &incidents->items[incidents->count - 1];
    *incident = (struct incident){.severity = HEALTH_STRAINED};
    snprintf(incident->upstream, sizeof(incident->upstream), "%s", upstream);
    return incident;
}

/* Failures wait in the series until they add up to a verdict, so an incident has its true start. */
void incidents_review(struct incidents *incidents, struct series *series, int64_t now_us)
{
    const struct diagnosis *diagnosis = &series->diagnosis;
    struct trouble *unfiled = &series->unfiled;
    if (series->overdue.count > 0 && diagnosis->health <= HEALTH_STRAINED) {
        trouble_merge(unfiled, &(struct trouble){.first_us = now_us - series->overdue.longest_us,
                                                 .last_us = now_us});
    }
    struct incident *incident = find(incidents, series->name, now_us);
    bool filed = unfiled->last_us != 0 && diagnosis->health < HEALTH_OK;
    if (filed) {
        incident = incident != NULL ? incident : add(incidents, series->name, now_us);
        incident->severity = MIN(incident->severity, diagnosis->severity);
        incident->overdue = MAX(incident->overdue, series->overdue.count);
        trouble_merge(&incident->trouble, unfiled);
    }
    if (filed || now_us - unfiled->first_us > GAP_US) {
        *unfiled = (struct trouble){0};
    }
    if (incident != NULL) {
        incident->ongoing = diagnosis->health <= HEALTH_STRAINED;
    }
}

void incidents_settle(struct incidents *incidents, int64_t now_us)
{
    sort(incidents, now_us);
    for (size_t i = 0; i < incidents->count; i++) {
        incidents->items[i].ongoing &= now_us - incidents->items[i].trouble.last_us <= GAP_US;
    }
}
