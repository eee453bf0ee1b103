/* Fuzzes whole responses, to a GET and to a HEAD, and the rules for resuming a download. */
#include "../unit/http/message.h"
#include "fuzz.h"

#include "http/range.h"

/* The input may go on with the answer to a request for the rest of its first response. */
static void resume(struct str input)
{
    struct message first = message_read(MESSAGE_ANSWER_TO_HEAD, input, NULL);
    struct message whole = message_read(MESSAGE_RESPONSE, input, NULL);
    struct message next = message_read(MESSAGE_RESPONSE, str_skip(input, first.length), NULL);
    if (whole.head && next.head && range_continues(whole.head, 1, next.head)) {
        FUZZ_REQUIRE(next.head->body_length + 1 == whole.head->body_length);
    }
    message_fini(&first);
    message_fini(&whole);
    message_fini(&next);
}

void fuzz_one(struct str input, struct rng *rng)
{
    fuzz_report(message_find_fault(MESSAGE_RESPONSE, input, rng));
    fuzz_report(message_find_fault(MESSAGE_ANSWER_TO_HEAD, input, rng));
    resume(input);
}
