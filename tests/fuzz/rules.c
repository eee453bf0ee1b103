/* Fuzzes the look at a body: no split or compression changes a rule's answer, or loses a byte. */
#include "fuzz.h"

#include "../unit/dialects/look.h"
#include "policy/rule.h"

#include <stdlib.h>
#include <zlib.h>

static bool matches(struct sample sample, struct rng *rng)
{
    size_t length = sample.body.len;
    struct look whole = look_at(sample, length, 1);
    struct look split = look_at(sample, (size_t)rng_between(rng, 0, (int64_t)length),
                                (size_t)rng_between(rng, 1, 64));
    FUZZ_REQUIRE(whole.intact && split.intact && whole.matched == split.matched);
    FUZZ_REQUIRE(whole.decoded <= (sample.events ? RULE_STREAM_BYTES : RULE_BODY_BYTES));
    return whole.matched;
}

void fuzz_one(struct str input, struct rng *rng)
{
    uLongf length = compressBound(input.len);
    Bytef *packed = malloc(length);
    FUZZ_REQUIRE(packed && compress(packed, &length, (const Bytef *)input.ptr, input.len) == Z_OK);
    for (int events = 0; events < 2; events++) {
        bool plain = matches((struct sample){events, false, input}, rng);
        FUZZ_REQUIRE(plain ==
                     matches((struct sample){events, true, {(char *)packed, length}}, rng));
        matches((struct sample){events, true, input}, rng);
    }
    free(packed);
}
