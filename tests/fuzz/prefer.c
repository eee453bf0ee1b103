/* Fuzzes Prefer: "|" separates the values of several fields. */
#include "fuzz.h"

#include "http/prefer.h"

#include <stdlib.h>

enum {
    MAX_FIELDS = 8,
};

void fuzz_one(struct str input, struct rng *rng)
{
    (void)rng;
    struct str name = STR("respond-async");
    struct head *head = malloc(sizeof *head + MAX_FIELDS * sizeof *head->fields);
    FUZZ_REQUIRE(head != NULL);
    *head = (struct head){.present = FIELD_BIT(FIELD_PREFER)};
    while (input.len > 0 && head->field_count < MAX_FIELDS) {
        head->fields[head->field_count++] = field_make(FIELD_PREFER, str_cut(&input, '|'));
    }
    char *space = malloc(prefer_size(head) + 1);
    FUZZ_REQUIRE(space != NULL);
    struct str rest = prefer_without(head, name, space);
    FUZZ_REQUIRE(rest.len <= prefer_size(head));
    /* A quote that one field leaves open would be closed by the next. */
    if (head->field_count == 1) {
        head->fields[0].value = rest;
        FUZZ_REQUIRE(!prefer_has(head, name));
    }
    free(space);
    free(head);
}
