/* Fuzzes the orders of the control socket: one that is accepted is within its limits. */
#include "fuzz.h"

#include "control/order.h"

void fuzz_one(struct str input, struct rng *rng)
{
    (void)rng;
    struct error error;
    struct order order;
    char text[FAULTS_TEXT_SIZE];
    json_t *request = json_loadb(input.ptr, input.len, 0, NULL);
    if (order_parse(&order, request, &error)) {
        const struct fault_settings *faults = &order.faults;
        int kinds = (faults->status != 0) + (faults->delay_us > 0) + faults->reset;
        FUZZ_REQUIRE(order.span_us >= 0 && order.span_us < NEVER_US &&
                     order.breaker <= FORCE_CLOSED);
        FUZZ_REQUIRE(faults->share >= 0 && faults->share <= 1);
        FUZZ_REQUIRE(kinds == (order.kind == ORDER_FAULT && order.span_us > 0));
        FUZZ_REQUIRE(strlen(faults_describe(faults, text)) < sizeof text - 1);
    }
    json_decref(request);
}
