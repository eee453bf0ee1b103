/* Fuzzes chunked bodies and their trailers. */
#include "../unit/http/message.h"
#include "fuzz.h"

#include <stdlib.h>

void fuzz_one(struct str input, struct rng *rng)
{
    struct str text = fuzz_join(STR("HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n"), input);
    fuzz_report(message_find_fault(MESSAGE_RESPONSE, text, rng));
    free((char *)text.ptr);
}
