/* Each scenario's name and defaults, and the limits on a whole run. */
#pragma once

#include "base/error.h"
#include "sim/world.h"

struct scenario_text {
    const char *name;
    const char *summary;
};

extern const struct scenario_text scenario_texts[SCENARIO_COUNT];

/* Adds a name to the list that an error message offers. */
void scenario_add_choice(struct error *choices, const char *name);

/* Sets `world` to the defaults of the named scenario. Those that follow from others stay unset. */
bool scenario_choose(struct world *world, const char *name, struct error *error);

/* Fills in what is unset. False when the parts contradict each other, or the run is too large. */
bool scenario_complete(struct world *world, struct error *error);

enum {
    SCENARIO_LINE_SIZE = 256
};

/* The run's conditions in one line. Returns `line`. */
const char *scenario_describe(const struct world *world, char line[SCENARIO_LINE_SIZE]);
