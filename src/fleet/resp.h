/* Redis's wire format: hiredis writes the commands, and reads the replies within limits. */
#pragma once

#include "io/buffer.h"

#include <hiredis/hiredis.h>

enum {
    /* The largest real replies are a sentinel's 40 facts, and ROLE with a line for each replica. */
    RESP_MAX_REPLY_BYTES = 64 * 1024,
    RESP_MAX_ELEMENTS = 1024,
};

/* All zeros is ready for use. It must not move once it has been fed. */
struct resp_reader {
    redisReader *parser;
    redisReplyObjectFunctions builders;
    void *(*build_array)(const redisReadTask *task, int elements);
    size_t unanswered_bytes; /* fed since the last whole reply */
    const char *problem;     /* a constant phrase, once the reader is of no more use */
};

/* Appends the command that `words` make, up to the first NULL. False when memory is short. */
bool resp_write(struct buffer **output, const char **words);

/* Between two calls, resp_next must have been called until it returned NULL. */
void resp_feed(struct resp_reader *reader, struct str bytes);

/* The next reply, for freeReplyObject. NULL when it needs more bytes, or has set `problem`. */
redisReply *resp_next(struct resp_reader *reader);

/* Leaves it ready for another connection. */
void resp_reset(struct resp_reader *reader);

/* The text at that place in an array. NULL when `reply` is no array, or has no text there. */
const char *resp_text_at(const redisReply *reply, size_t index);

/* Whether it is an error that starts with `code`, which may be empty. */
bool resp_is_error(const redisReply *reply, const char *code);
