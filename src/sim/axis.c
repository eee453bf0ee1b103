/* Chooses ticks that people would choose. */
#include "sim/axis.h"

#include <math.h>
#include <stdio.h>

enum {
    MAX_STEPS = 6
};

/* Keeps rounding error from adding a step. */
static const double SLACK = 1e-9;

struct axis axis_linear(double high)
{
    high = high > 0 ? high : 1;
    double least = high / MAX_STEPS * (1 - SLACK);
    double power = pow(10, floor(log10(least)));
    double step = power * (least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
    return (struct axis){.step = step, .steps = (int)ceil(high / step - SLACK)};
}

struct axis axis_logarithmic(double low, double high)
{
    double first = floor(log10(low) + SLACK);
    double decades = fmax(1, ceil(log10(high) - SLACK) - first);
    double step = ceil(decades / MAX_STEPS);
    return (struct axis){true, first, step, (int)ceil(decades / step)};
}

double axis_position(const struct axis *axis, double value)
{
    double offset = (axis->logarithmic ? log10(value) : value) - axis->low;
    return fmin(1, fmax(0, offset / (axis->step * axis->steps)));
}

const char *axis_label(const struct axis *axis, int tick, char text[AXIS_LABEL_SIZE])
{
    double value = axis->low + axis->step * tick;
    value = axis->logarithmic ? pow(10, value) : value;
    if (value >= 1e6) {
        snprintf(text, AXIS_LABEL_SIZE, "%gM", value / 1e6);
    } else if (value >= 1e3) {
        snprintf(text, AXIS_LABEL_SIZE, "%gk", value / 1e3);
    } else {
        snprintf(text, AXIS_LABEL_SIZE, "%g", value);
    }
    return text;
}
