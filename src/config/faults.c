/* Checks and describes the settings of injected faults. */
#include "config/faults.h"

#include "base/units.h"

#include <stdio.h>

int faults_kind_count(const struct fault_settings *faults)
{
    return (faults->status != 0) + (faults->delay_us > 0) + faults->reset;
}

const char *faults_describe(const struct fault_settings *faults, char text[FAULTS_TEXT_SIZE])
{
    char delay[UNITS_TEXT_SIZE];
    char *end =
        text + snprintf(text, FAULTS_TEXT_SIZE, "%g%% of attempts get ", faults->share * 100);
    size_t room = FAULTS_TEXT_SIZE - (size_t)(end - text);
    if (faults->status != 0) {
        snprintf(end, room, "a %d", faults->status);
    } else if (faults->reset) {
        snprintf(end, room, "a reset");
    } else {
        snprintf(end, room, "a delay of %s", units_format_duration(faults->delay_us, delay));
    }
    return text;
}
