/* Why a request got no further attempt. */
#pragma once

enum stop {
    STOP_NONE,
    STOP_TOLD_NOT_TO,
    STOP_NOT_IDEMPOTENT,
    STOP_BODY_TOO_LARGE,
    STOP_MAX_RETRIES,
    STOP_RETRY_AFTER,
    STOP_DEADLINE,
    STOP_BREAKER_OPEN,
    STOP_BUDGET,
    STOP_THROTTLED,
    STOP_OVERLOADED,
    STOP_CLIENT_LEFT,
    STOP_COUNT,
};

/* As in Retryd-Stop. */
const char *stop_name(enum stop stop);

/* One sentence for a person, which names the setting to change. */
const char *stop_advice(enum stop stop);
