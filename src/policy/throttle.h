/* The adaptive throttle: refuses here the share of requests that the upstream would refuse. */
#pragma once

#include "base/rng.h"
#include "policy/settings.h"
#include "policy/window.h"

struct throttle {
    const struct throttle_settings *settings;
    struct window window;
};

void throttle_init(struct throttle *throttle, const struct throttle_settings *settings);

/* A refusal counts as a request. */
bool throttle_refuses(struct throttle *throttle, int64_t now_us, struct rng *rng);

/*
 * An admitted request counts only once it has a result; otherwise a burst to a healthy upstream
 * would look like a run of failures. `first` is set for a request's first result.
 */
void throttle_record(struct throttle *throttle, bool first, bool success, int64_t now_us);
