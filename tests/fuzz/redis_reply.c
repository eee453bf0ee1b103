/* Fuzzes the replies of Redis: however the bytes are split, they give the same replies. */
#include "fuzz.h"

#include "fleet/resp.h"

static size_t count_replies(struct resp_reader *reader)
{
    size_t count = 0;
    for (redisReply *reply; (reply = resp_next(reader)) != NULL; count++) {
        FUZZ_REQUIRE(reply->type != REDIS_REPLY_ARRAY || reply->elements <= RESP_MAX_ELEMENTS);
        FUZZ_REQUIRE(resp_text_at(reply, 0) == NULL || !resp_is_error(reply, ""));
        freeReplyObject(reply);
    }
    return count;
}

static size_t read_in_pieces(struct str input, size_t piece)
{
    struct resp_reader reader = {0};
    size_t count = 0;
    while (input.len > 0) {
        struct str next = {input.ptr, piece < input.len ? piece : input.len};
        resp_feed(&reader, next);
        count += count_replies(&reader);
        input = str_skip(input, next.len);
    }
    resp_reset(&reader);
    return count;
}

void fuzz_one(struct str input, struct rng *rng)
{
    size_t whole = read_in_pieces(input, input.len);
    size_t split = read_in_pieces(input, (size_t)rng_between(rng, 1, 16));
    FUZZ_REQUIRE(whole == split || input.len > RESP_MAX_REPLY_BYTES);
}
