/* What an upstream's figures add up to. /status, `retryd status` and the page all show this. */
#pragma once

#include "admin/series.h"

/* `step` is the one in progress. */
struct diagnosis health_diagnose(const struct series *series, int64_t step, int64_t now_us);

/* Negative when `a` needs attention before `b`, and 0 when there is little between them. */
int health_compare(const struct diagnosis *a, const struct diagnosis *b);
