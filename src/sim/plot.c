/* Fills a chart's panels from the results. */
#include "sim/plot.h"

#include "sim/chart.h"
#include "sim/scenario.h"

#include <assert.h>

static_assert((int)LINEUP_MAX <= (int)CHART_MAX_LINES, "each contender has a line");
static_assert(LINEUP_BASELINES + OPTIONS_MAX_CONFIGS <= CHART_COLORS, "each config has a colour");
static_assert((int)TALLY_MAX_PERIODS <= (int)CHART_MAX_POINTS, "each period has a point");

/* Too large for the stack, and a process draws only one. */
static struct chart chart;

static struct chart_panel *add_panel(const char *title, const char *y_label)
{
    struct chart_panel *panel = &chart.panels[chart.panel_count++];
    panel->title = title;
    panel->y_label = y_label;
    return panel;
}

static bool save(const struct options *options, struct error *error)
{
    static char conditions[SCENARIO_LINE_SIZE];
    chart.title = scenario_texts[options->world.scenario].summary;
    chart.subtitle = scenario_describe(&options->world, conditions);
    return chart_save(&chart, options->plot, error);
}

bool plot_contention(const struct options *options, const struct sweep_point *points, int count,
                     struct error *error)
{
    chart.x_label = "competing clients (count)";
    chart.point_count = count;
    chart.line_count = CONTENTION_STRATEGIES;
    struct chart_panel *work = add_panel("Work done", "calls (writes)");
    struct chart_panel *time = add_panel("Time until the last client is done", "ms (log scale)");
    time->log_y = true;
    for (int line = 0; line < CONTENTION_STRATEGIES; line++) {
        chart.lines[line] = (struct chart_line){contention_strategies[line].name, line, false};
        for (int point = 0; point < count; point++) {
            chart.x[point] = (double)points[point].clients;
            work->y[line][point] = points[point].results[line].calls;
            time->y[line][point] = points[point].results[line].completion_ms;
        }
    }
    return save(options, error);
}

static void draw_trouble(const struct world *world, struct tally *const *tallies)
{
    chart.x_label = "time (s)";
    chart.band_name = "trouble";
    chart.band_from = seconds_from_us(world->trouble_at_us);
    chart.band_to = seconds_from_us(world_trouble_end_us(world));
    chart.point_count = tallies[0]->period_count;
    struct chart_panel *success = add_panel("Requests that succeed", "% of requests");
    struct chart_panel *load = add_panel("Load on the upstream", "% of capacity");
    struct chart_panel *retries = add_panel("Retry storm", "retries per second");
    struct chart_panel *rescued = add_panel("Success after a retry", "% of requests");
    struct chart_panel *latency = add_panel("p99 latency", "ms (log scale)");
    struct chart_panel *amplification = add_panel("Amplification", "attempts per request");
    success->y_reach = load->y_reach = 100;
    latency->log_y = true;
    for (int point = 0; point < chart.point_count; point++) {
        const struct period *period = &tallies[0]->periods[point];
        int64_t end_us = time_min(period->end_us, world->duration_us);
        chart.x[point] = seconds_from_us(period->begin_us + end_us) / 2;
        for (int line = 0; line < chart.line_count; line++) {
            struct figures figures = tally_period_figures(tallies[line], point);
            success->y[line][point] = figures.success_pct;
            load->y[line][point] = figures.server_load_pct;
            retries->y[line][point] = figures.retry_storm_rps;
            rescued->y[line][point] = figures.success_after_retry_pct;
            latency->y[line][point] = figures.p99_latency_ms;
            amplification->y[line][point] = figures.amplification;
        }
    }
}

/* Up to the last period in which anything happened. */
static int herd_points(struct tally *const *tallies)
{
    int count = 1;
    for (int line = 0; line < chart.line_count; line++) {
        for (int point = count; point < tallies[line]->period_count; point++) {
            const struct period *period = &tallies[line]->periods[point];
            count = period->attempts + period->served > 0 ? point + 1 : count;
        }
    }
    return count;
}

/* All of a herd's requests begin together, so the share served by a time is their latency too. */
static void draw_herd(const struct world *world, const struct lineup *lineup,
                      struct tally *const *tallies)
{
    chart.x_label = "time since the failure (s, log scale)";
    chart.log_x = true;
    chart.point_count = herd_points(tallies);
    struct chart_panel *plain = add_panel("Retry storm without jitter", "retries per second");
    struct chart_panel *jittered = add_panel("Retry storm with jitter", "retries per second");
    struct chart_panel *served = add_panel("Clients served after retries", "% of clients");
    struct chart_panel *work =
        add_panel("Load on the upstream so far", "attempts per client (log)");
    served->y_reach = 100;
    work->log_y = true;
    for (int line = 0; line < chart.line_count; line++) {
        bool jitter = lineup->contenders[line].policy.backoff.jitter != JITTER_NONE;
        double successes = 0;
        double attempts = 0;
        for (int point = 0; point < chart.point_count; point++) {
            const struct period *period = &tallies[line]->periods[point];
            successes += (double)period->served;
            attempts += (double)period->attempts;
            chart.x[point] = seconds_from_us(period->end_us);
            plain->y[line][point] = jitter ? NAN : period->peak_retry_rate;
            jittered->y[line][point] = jitter ? period->peak_retry_rate : NAN;
            served->y[line][point] = 100 * successes / (double)world->clients;
            work->y[line][point] = attempts / (double)world->clients;
        }
    }
}

bool plot_traffic(const struct options *options, const struct lineup *lineup,
                  struct tally *const *tallies, struct error *error)
{
    int color = -1;
    chart.line_count = lineup->count;
    for (int line = 0; line < lineup->count; line++) {
        const struct contender *contender = &lineup->contenders[line];
        /* A fleet's line often covers its twin's, so it has its own colour while they last. */
        color += !contender->fleet || lineup->count <= CHART_COLORS;
        chart.lines[line] = (struct chart_line){contender->name, color, contender->fleet};
    }
    if (options->world.scenario == SCENARIO_HERD) {
        draw_herd(&options->world, lineup, tallies);
    } else {
        draw_trouble(&options->world, tallies);
    }
    return save(options, error);
}
