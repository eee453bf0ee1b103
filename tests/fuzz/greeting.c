/*
 * Fuzzes a tunnel's first bytes: no split changes what they are taken for, and the name that a
 * certificate would be signed for is a host.
 */
#include "fuzz.h"

#include "intercept/greeting.h"

#include <stdlib.h>

static void check(struct str bytes, struct rng *rng)
{
    char name[ORIGIN_HOST_SIZE], early_name[ORIGIN_HOST_SIZE];
    enum greeting greeting = greeting_read(bytes, name);
    if (greeting == GREETING_TLS && name[0] != '\0') {
        struct origin origin;
        bool is_ipv6 = strchr(name, ':') != NULL;
        FUZZ_REQUIRE(is_ipv6 || !origin_parse(&origin, SCHEME_HTTPS, str_from(name)));
        FUZZ_REQUIRE(!strpbrk(name, ", \r\n"));
    }

    struct str start = {bytes.ptr, (size_t)rng_between(rng, 0, (int64_t)bytes.len)};
    enum greeting early = greeting_read(start, early_name);
    if (early != GREETING_UNCLEAR && early != GREETING_TLS_BEGUN) {
        FUZZ_REQUIRE(early == greeting && strcmp(early_name, name) == 0);
    }
}

void fuzz_one(struct str input, struct rng *rng)
{
    check(input, rng);

    /* A mutation seldom leaves a record's length right, so the input is also put in one. */
    char header[] = {0x16, 3, 1, (char)(input.len >> 8), (char)input.len};
    struct str record = fuzz_join((struct str){header, sizeof header}, input);
    check(record, rng);
    free((char *)record.ptr);
}
