/* Another proxy on the way to upstreams: which of them go through it, and with what login. */
#pragma once

#include "config/config.h"

enum {
    PARENT_ENCODED_LOGIN_SIZE = sizeof "Basic " + (size_t)(PARENT_LOGIN_SIZE + 2) / 3 * 4
};

/* A copy of the settings that any thread may hold, and that outlives its config. */
struct parents;

struct parent {
    struct origin server;
    struct str login; /* the value of Proxy-Authorization, or empty */
    uint64_t fingerprint;
};

/* NULL when memory is short. */
struct parents *parents_new(const struct parent_settings *settings);

/* Both take NULL. */
struct parents *parents_hold(struct parents *parents);
void parents_release(struct parents *parents);

/* NULL when that origin is dialed directly. `tunneled` says that it would take a CONNECT. */
const struct parent *parents_pick(const struct parents *parents, const struct origin *origin,
                                  bool tunneled);

/* A constant phrase that names the status of a parent's refusal. */
const char *parent_refusal(int status);
