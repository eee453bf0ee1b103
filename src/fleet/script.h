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

/* Each is the caller's to free; NULL when memory is short. */
char *script_sidecars_key(const char *fleet);
char *script_budget_key(const char *fleet, const char *upstream);
