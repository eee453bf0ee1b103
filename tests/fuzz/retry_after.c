/* Fuzzes the fields that name a wait: the input as one value, and as a list of fields. */
#include "fuzz.h"

#include "base/time.h"
#include "http/retry_after.h"

#include <stdlib.h>

enum {
    MAX_FIELDS = 40,
};

static int64_t wait_us(const struct field *fields, size_t count, int64_t wall_us)
{
    struct head *head = malloc(sizeof *head + count * sizeof *fields);
    if (!head) {
        abort();
    }
    *head = (struct head){.field_count = count};
    for (size_t i = 0; i < count; i++) {
        head->fields[i] = fields[i];
        head->present |= FIELD_BIT(fields[i].id);
    }
    int64_t result_us = retry_after_us(head, wall_us);
    free(head);
    FUZZ_REQUIRE(0 <= result_us && result_us <= NEVER_US);
    return result_us;
}

static void fuzz_value(struct str value, int64_t wall_us)
{
    struct field milliseconds = field_make(FIELD_RETRY_AFTER_MS, value);
    struct field seconds = field_make(FIELD_RETRY_AFTER, value);
    FUZZ_REQUIRE(wait_us(&milliseconds, 1, wall_us) <= wait_us(&seconds, 1, wall_us));

    struct field limit[] = {
        {.name = STR("RateLimit-Reset"), .value = value},
        {.name = STR("RateLimit-Remaining"), .value = STR("0")},
    };
    FUZZ_REQUIRE(wait_us(limit, 2, wall_us) > 0 || wait_us(&seconds, 1, wall_us) == 0);
    limit[1].value = STR("1");
    FUZZ_REQUIRE(wait_us(limit, 2, wall_us) == 0);
}

/* A seed is one line, so "|" separates the fields. */
static void fuzz_fields(struct str input, int64_t wall_us)
{
    struct field fields[MAX_FIELDS] = {field_make(FIELD_RETRY_AFTER_MS, STR("1"))};
    size_t count = 1;
    while (input.len > 0 && count < MAX_FIELDS) {
        struct str line = str_cut(&input, '|');
        struct str name = str_cut(&line, ':');
        fields[count++] =
            (struct field){.name = name, .value = str_trim(line), .id = field_id_for(name)};
    }
    wait_us(fields + 1, count - 1, wall_us);
    FUZZ_REQUIRE(wait_us(fields, count, wall_us) == MILLISECOND_US);
}

void fuzz_one(struct str input, struct rng *rng)
{
    int64_t wall_us = rng_between(rng, 0, UINT32_MAX * SECOND_US);
    fuzz_value(input, wall_us);
    fuzz_fields(input, wall_us);
}
