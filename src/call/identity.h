/* A request's id, and the log lines that name a request by it. */
#pragma once

#include "call/request.h"
#include "observe/log.h"

/* Random, and never 0. It is no secret, and nothing may rely on its being hard to guess. */
uint64_t request_id_new(void);

/* Sets Retryd-Request-Id, in place of any that the response has. */
void request_id_add(struct edits *edits, uint64_t id);

/*
 * As LOG, and adds `id`, `trace` if the request is part of one, and `path` under log.access. Of the
 * request it needs only `id`.
 */
#define LOG_REQUEST(request, level, event, ...)                           \
    request_log(request, level, event, (struct log_field[]){__VA_ARGS__}, \
                COUNT_OF(((struct log_field[]){__VA_ARGS__})))

enum {
    MAX_REQUEST_LOG_FIELDS = 12
};

void request_log(const struct request *request, enum log_level level, const char *event,
                 const struct log_field *fields, size_t count);
