/* Only the row's view matters, so an event is a read or a write arriving there. */
#include "sim/contention.h"

#include "policy/backoff.h"
#include "sim/agenda.h"

#include <stdlib.h>

enum {
    NETWORK_MEAN_US = 10 * MILLISECOND_US,
    NETWORK_DEVIATION_US = 2 * MILLISECOND_US,
};

#define EXPONENTIAL(kind, base_ms)                                                               \
    {                                                                                            \
        .strategy = STRATEGY_EXPONENTIAL, .jitter = (kind), .base_us = (base_ms)*MILLISECOND_US, \
        .multiplier = 2, .max_us = 2 * SECOND_US                                                 \
    }

const struct contention_strategy contention_strategies[CONTENTION_STRATEGIES] = {
    {"none", {.strategy = STRATEGY_FIXED, .jitter = JITTER_NONE}},
    {"exponential", EXPONENTIAL(JITTER_NONE, 10)},
    {"equal", EXPONENTIAL(JITTER_EQUAL, 10)},
    {"full", EXPONENTIAL(JITTER_FULL, 10)},
    {"decorrelated", EXPONENTIAL(JITTER_DECORRELATED, 5)},
};

struct writer {
    bool has_read;
    int version;
    int failures;
    int64_t delay_us;
};

struct race {
    struct agenda agenda;
    const struct backoff_settings *backoff;
    struct rng rng;
    int version;
    int64_t calls;
    int64_t done_us;
};

/* One way. The normal draw is Box and Muller's. */
static int64_t network_delay_us(struct rng *rng)
{
    double radius = sqrt(-2 * log(1 - rng_unit(rng)));
    double normal = radius * cos(2 * M_PI * rng_unit(rng));
    return llround(fabs(NETWORK_MEAN_US + NETWORK_DEVIATION_US * normal));
}

static void on_arrival(struct race *race, struct writer *writer)
{
    int64_t reply_us = race->agenda.now_us + network_delay_us(&race->rng);
    if (!writer->has_read) {
        writer->version = race->version;
    } else {
        race->calls++;
        if (writer->version == race->version) {
            race->version++;
            race->done_us = time_max(race->done_us, reply_us);
            return;
        }
        writer->delay_us = backoff_delay_us(race->backoff, writer->failures++, writer->delay_us,
                                            false, &race->rng);
        reply_us += writer->delay_us;
    }
    writer->has_read = !writer->has_read;
    agenda_add(&race->agenda, reply_us + network_delay_us(&race->rng), writer);
}

/* Each trial begins as the last one ends, so the clock sums their lengths. */
static void run_trial(struct race *race, struct writer *writers, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        writers[i] = (struct writer){0};
        agenda_add(&race->agenda, race->done_us + network_delay_us(&race->rng), &writers[i]);
    }
    void *writer;
    while (agenda_next(&race->agenda, &writer)) {
        on_arrival(race, writer);
    }
}

bool contention_run(const struct world *world, const struct backoff_settings *backoff,
                    struct progress *progress, struct contention_result *result)
{
    struct writer *writers = calloc((size_t)world->clients, sizeof(*writers));
    if (writers == NULL) {
        return false;
    }
    struct race race = {.backoff = backoff, .rng = {(uint64_t)world->seed}};
    double trials = (double)world->trials;
    for (int trial = 0; trial < world->trials; trial++) {
        progress_update(progress, trial / trials);
        run_trial(&race, writers, world->clients);
    }
    progress_end_step(progress);
    result->calls = (double)race.calls / trials;
    result->completion_ms = (double)race.done_us / MILLISECOND_US / trials;
    agenda_fini(&race.agenda);
    free(writers);
    return !race.agenda.out_of_memory;
}
