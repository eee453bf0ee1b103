/* Line charts as standalone SVG that follows the reader's light or dark theme. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

enum {
    CHART_COLORS = 8,
    CHART_MAX_LINES = 14,
    CHART_MAX_PANELS = 6,
    CHART_MAX_POINTS = 256,
};

struct chart_line {
    const char *name; /* UTF-8 */
    int color;
    bool dashed;
};

struct chart_panel {
    const char *title;
    const char *y_label;
    bool log_y;
    double y_reach;                              /* the axis goes at least this high */
    double y[CHART_MAX_LINES][CHART_MAX_POINTS]; /* NAN leaves a gap */
};

/* The panels share their lines, legend and x axis. */
struct chart {
    const char *title;
    const char *subtitle;
    const char *x_label;
    bool log_x;
    double band_from, band_to; /* a shaded range of x; empty for none */
    const char *band_name;
    int line_count, panel_count, point_count;
    double x[CHART_MAX_POINTS]; /* rising */
    struct chart_line lines[CHART_MAX_LINES];
    struct chart_panel panels[CHART_MAX_PANELS];
};

bool chart_save(const struct chart *chart, const char *path, struct error *error);
