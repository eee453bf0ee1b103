/* Fuzzes whole requests. */
#include "../unit/http/message.h"
#include "fuzz.h"

void fuzz_one(struct str input, struct rng *rng)
{
    fuzz_report(message_find_fault(MESSAGE_REQUEST, input, rng));
}
