/* Writes commands and reads replies, with no I/O. */
#include "fleet/resp.h"

#define OUT_OF_MEMORY "out of memory"
#define TOO_LARGE "the reply is too large"

bool resp_write(struct buffer **output, const char **words)
{
    int count = 0;
    while (words[count] != NULL) {
        count++;
    }
    char *command = NULL;
    int length = redisFormatCommandArgv(&command, count, words, NULL);
    bool written = length >= 0 && buffer_append(output, (struct str){command, (size_t)length});
    redisFreeCommand(command);
    return written;
}

/* hiredis would allocate for as many elements as a few bytes announce. */
static void *build_bounded_array(const redisReadTask *task, int elements)
{
    struct resp_reader *reader = task->privdata;
    if (elements > RESP_MAX_ELEMENTS) {
        reader->problem = TOO_LARGE;
        return NULL;
    }
    return reader->build_array(task, elements);
}

static bool start(struct resp_reader *reader)
{
    reader->parser = redisReaderCreate();
    if (reader->parser == NULL) {
        return false;
    }
    reader->builders = *reader->parser->fn;
    reader->build_array = reader->builders.createArray;
    reader->builders.createArray = build_bounded_array;
    reader->parser->fn = &reader->builders;
    reader->parser->privdata = reader;
    /* Otherwise hiredis replaces a large buffer, and aborts if it cannot. */
    reader->parser->maxbuf = 0;
    return true;
}

void resp_feed(struct resp_reader *reader, struct str bytes)
{
    if (reader->problem != NULL) {
        return;
    }
    if (reader->unanswered_bytes > RESP_MAX_REPLY_BYTES) {
        reader->problem = TOO_LARGE;
    } else if ((reader->parser == NULL && !start(reader)) ||
               redisReaderFeed(reader->parser, bytes.ptr, bytes.len) != REDIS_OK) {
        reader->problem = OUT_OF_MEMORY;
    }
    reader->unanswered_bytes += bytes.len;
}

redisReply *resp_next(struct resp_reader *reader)
{
    void *reply = NULL;
    if (reader->parser == NULL || reader->problem != NULL) {
        return NULL;
    }
    if (redisReaderGetReply(reader->parser, &reply) != REDIS_OK && reader->problem == NULL) {
        reader->problem = reader->parser->err == REDIS_ERR_OOM
                              ? OUT_OF_MEMORY
                              : "the server does not speak Redis's protocol";
    }
    if (reply != NULL) {
        reader->unanswered_bytes = 0;
    }
    return reply;
}

void resp_reset(struct resp_reader *reader)
{
    if (reader->parser != NULL) {
        redisReaderFree(reader->parser);
    }
    *reader = (struct resp_reader){0};
}

const char *resp_text_at(const redisReply *reply, size_t index)
{
    bool found = reply->type == REDIS_REPLY_ARRAY && index < reply->elements &&
                 reply->element[index]->type == REDIS_REPLY_STRING;
    return found ? reply->element[index]->str : NULL;
}

bool resp_is_error(const redisReply *reply, const char *code)
{
    return reply->type == REDIS_REPLY_ERROR &&
           str_starts_with(str_from(reply->str), str_from(code));
}
