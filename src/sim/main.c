/* retryd-sim: runs each policy of a scenario, then reports and plots them side by side. */
#include "sim/plot.h"
#include "sim/report.h"
#include "sim/traffic.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SWEEP_POINTS = 10
};

static bool out_of_memory(struct error *error)
{
    return error_set(error, "out of memory");
}

static bool run_sweep(const struct world *world, struct sweep_point *points, int count)
{
    struct progress progress;
    progress_init(&progress, count * CONTENTION_STRATEGIES);
    bool ran = true;
    for (int point = 0; point < count; point++) {
        struct world smaller = *world;
        smaller.clients = points[point].clients = world->clients * (point + 1) / count;
        for (int i = 0; ran && i < CONTENTION_STRATEGIES; i++) {
            ran = contention_run(&smaller, &contention_strategies[i].backoff, &progress,
                                 &points[point].results[i]);
        }
    }
    progress_fini(&progress);
    return ran;
}

static bool simulate_contention(const struct options *options, struct error *error)
{
    struct sweep_point points[SWEEP_POINTS];
    int count = options->plot == NULL ? 1 : (int)fmin(SWEEP_POINTS, (double)options->world.clients);
    if (!run_sweep(&options->world, points, count) ||
        !report_contention(options, points[count - 1].results)) {
        return out_of_memory(error);
    }
    return options->plot == NULL || plot_contention(options, points, count, error);
}

static bool run_lineup(const struct world *world, const struct lineup *lineup,
                       struct tally **tallies)
{
    struct progress progress;
    progress_init(&progress, lineup->count);
    bool ran = true;
    for (int i = 0; ran && i < lineup->count; i++) {
        tallies[i] = tally_new(world);
        ran = tallies[i] != NULL && traffic_run(&lineup->contenders[i], tallies[i], &progress);
    }
    progress_fini(&progress);
    return ran;
}

static bool simulate_traffic(const struct options *options, const struct lineup *lineup,
                             struct error *error)
{
    struct tally *tallies[LINEUP_MAX] = {0};
    bool done = (run_lineup(&options->world, lineup, tallies) &&
                 report_traffic(options, lineup, tallies)) ||
                out_of_memory(error);
    done = done && (options->plot == NULL || plot_traffic(options, lineup, tallies, error));
    for (int i = 0; i < lineup->count; i++) {
        free(tallies[i]);
    }
    return done;
}

static enum exit_status run(int argc, char **argv, struct error *error)
{
    struct options options;
    if (!options_parse(&options, argc, argv, error)) {
        return EXIT_USAGE;
    }
    if (options.help) {
        options_print_help();
        return EXIT_OK;
    }
    if (options.version) {
        puts("retryd-sim " PACKAGE_VERSION);
        return EXIT_OK;
    }
    if (options.world.scenario == SCENARIO_CONTENTION) {
        return simulate_contention(&options, error) ? EXIT_OK : EXIT_RUNTIME;
    }
    struct lineup lineup = {0};
    enum exit_status status = EXIT_USAGE;
    if (lineup_load(&lineup, &options, error)) {
        status = simulate_traffic(&options, &lineup, error) ? EXIT_OK : EXIT_RUNTIME;
    }
    lineup_fini(&lineup);
    return status;
}

int main(int argc, char **argv)
{
    struct error error;
    enum exit_status status = run(argc, argv, &error);
    if (status == EXIT_OK && (fflush(stdout) != 0 || ferror(stdout) != 0)) {
        error_set(&error, "cannot write the results: %s", strerror(errno));
        status = EXIT_RUNTIME;
    }
    if (status != EXIT_OK) {
        fprintf(stderr, "retryd-sim: %s\n", error.text);
    }
    return (int)status;
}
