/* What an upstream's figures add up to. /status, `retryd status` and the page all show this. */
#pragma once

#include "admin/history.h"

/* The worst first. */
enum health {
    HEALTH_FAILING,
    HEALTH_STRAINED,
    HEALTH_OK,
    HEALTH_IDLE,
    HEALTH_COUNT,
};

struct diagnosis {
    enum health health;
    const char *summary;
};

/* `step` is the one in progress. */
struct diagnosis health_diagnose(const struct series *series, int64_t step);

const char *health_name(enum health health);
