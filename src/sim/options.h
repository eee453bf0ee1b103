/* The command line of retryd-sim. */
#pragma once

#include "base/error.h"
#include "sim/world.h"

enum {
    OPTIONS_MAX_CONFIGS = 6
};

struct options {
    struct world world;
    const char *configs[OPTIONS_MAX_CONFIGS];
    int config_count;
    const char *upstream; /* NULL when not given, like `only` and `plot` */
    const char *only;
    const char *method;
    const char *path;
    const char *plot;
    bool json, help, version;
};

/* With `help` or `version` set, nothing else is. The strings stay argv's. */
bool options_parse(struct options *options, int argc, char **argv, struct error *error);
void options_print_help(void);
