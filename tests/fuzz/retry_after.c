/* Fuzzes the values of Retry-After and Retry-After-Ms. */
#include "fuzz.h"

#include "base/time.h"
#include "http/retry_after.h"

#include <stdlib.h>

static int64_t wait_us(enum field_id id, struct str value, int64_t wall_us)
{
    struct head *head = malloc(sizeof *head + sizeof head->fields[0]);
    if (!head) {
        abort();
    }
    *head = (struct head){.present = FIELD_BIT(id), .field_count = 1};
    head->fields[0] = field_make(id, value);
    int64_t result_us = retry_after_us(head, wall_us);
    free(head);
    return result_us;
}

void fuzz_one(struct str input, struct rng *rng)
{
    int64_t wall_us = rng_between(rng, 0, UINT32_MAX * SECOND_US);
    int64_t as_milliseconds_us = wait_us(FIELD_RETRY_AFTER_MS, input, wall_us);
    int64_t as_seconds_us = wait_us(FIELD_RETRY_AFTER, input, wall_us);
    FUZZ_REQUIRE(0 <= as_milliseconds_us && as_milliseconds_us <= as_seconds_us);
    FUZZ_REQUIRE(as_seconds_us <= NEVER_US);
}
