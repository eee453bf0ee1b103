/* What the fleet keeps in Redis: the keys, and the one script that changes them. */
#pragma once

/*
 * With the sidecars' key and (id), it marks that sidecar present and returns how many are.
 *
 * With a budget's key and (id, burst, min_per_second, ratio, refund, earned, wanted, seconds since
 * the first and since the last of those earnings), it returns the tokens granted, the thousandths
 * of a token left, and how the settings of the last sidecar to use the key differed.
 */
extern const char fleet_script[];

enum settings_difference {
    DIFFERENCE_NONE = 0,
    DIFFERENCE_SETTINGS = 1,
    DIFFERENCE_RATIO_ALONE = 2,
};

/*
 * A key starts with retryd:v1:N:FLEET:, where N is the length of the fleet's name in bytes.
 *
 * `sidecars` is a sorted set of random ids, scored by the second of their last heartbeat. A member
 * lasts 10 s, and the key 60 s.
 *
 * `budget:UPSTREAM` holds "TOKENS TIME FULL ID BURST,MIN_PER_SECOND,RATIO,REFUND" as of the last
 * call. FULL is when the bucket was last full, and a ratio of auto is written as 0.5.
 *
 * Each result is the caller's to free; NULL when memory is short.
 */
char *script_sidecars_key(const char *fleet);
char *script_budget_key(const char *fleet, const char *upstream);
