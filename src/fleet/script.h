/* What the fleet keeps in Redis: the keys, and the one script that changes them. */
#pragma once

/*
 * With the sidecars' key and (id), it marks that sidecar present and returns how many are.
 *
 * With a budget's key and (id, burst, min_per_second, ratio, refund, earned, wanted, seconds since
 * the first and since the last of those earnings), it returns the tokens granted, the thousandths
 * of a token left, and 1 if the last sidecar to use the key had other settings.
 */
extern const char fleet_script[];

/* Each is the caller's to free; NULL when memory is short. */
char *script_sidecars_key(const char *fleet);
char *script_budget_key(const char *fleet, const char *upstream);
