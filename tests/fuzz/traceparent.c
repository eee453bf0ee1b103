/* Fuzzes traceparent: one that is accepted is written back with the very same ids. */
#include "fuzz.h"

#include "http/traceparent.h"

void fuzz_one(struct str input, struct rng *rng)
{
    (void)rng;
    struct traceparent parent = {0};
    if (!traceparent_parse(&parent, input)) {
        FUZZ_REQUIRE(!traceparent_has_trace(&parent) && parent.span_id == 0);
        return;
    }
    char text[TRACEPARENT_SIZE];
    struct traceparent again;
    FUZZ_REQUIRE(traceparent_parse(&again, traceparent_format(&parent, text)));
    FUZZ_REQUIRE(again.flags == parent.flags);
    /* All that lies between the version and the flags. */
    FUZZ_REQUIRE(memcmp(text + 2, input.ptr + 2, TRACEPARENT_SIZE - 4) == 0);
}
