/* A chart's axis: a range with round ends, its ticks and their labels. */
#pragma once

#include <stdbool.h>

enum {
    AXIS_LABEL_SIZE = 24
};

struct axis {
    bool logarithmic;
    double low, step; /* powers of ten on a logarithmic axis */
    int steps;
};

/* Starts at 0. */
struct axis axis_linear(double high);

/* `low` is above 0. */
struct axis axis_logarithmic(double low, double high);

/* From 0 to 1. Values beyond an end lie on it. */
double axis_position(const struct axis *axis, double value);

/* Of tick 0 to `steps`: "0.5", "200", "10k". Returns `text`. */
const char *axis_label(const struct axis *axis, int tick, char text[AXIS_LABEL_SIZE]);
