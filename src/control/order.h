/* What `retryd breaker` and `retryd fault` ask for. Both ends of the socket read it. */
#pragma once

#include "base/error.h"
#include "config/faults.h"
#include "policy/breaker.h"

#include <jansson.h>

enum order_kind {
    ORDER_BREAKER,
    ORDER_FAULT,
};

struct order {
    enum order_kind kind;
    const char *upstream; /* borrowed from the request */
    int64_t span_us;      /* 0 ends what an earlier order began */
    enum breaker_force breaker;
    struct fault_settings faults;
};

/*
 * Reads {"command": "breaker" or "fault", "upstream": ..., "state": ...}, and a member for each
 * flag. All are texts, as they were typed.
 */
bool order_parse(struct order *order, const json_t *request, struct error *error);
