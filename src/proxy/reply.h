/* Responses that retryd writes itself. Each is only buffered: closing the stream sends it. */
#pragma once

#include "call/request.h"
#include "http/grpc.h"
#include "proxy/error_body.h"

/* Where a reply goes, and how. */
struct reply {
    struct stream *stream;
    const struct head *request; /* NULL when none could be read */
    uint64_t id;                /* the request's */
    enum error_form form;
    bool last;              /* the connection closes after it */
    int64_t retry_after_us; /* for a 429 or a 503; at least a second is sent */
    struct edits edits;
};

/* `request` has an id, but no head if none could be read. */
void reply_init(struct reply *reply, struct stream *stream, const struct request *request);

void reply_problem(struct reply *reply, const struct problem *problem);

void reply_empty(struct reply *reply, int status);

/* The gRPC status that stands for a problem with this HTTP status and stop reason. */
enum grpc_code reply_grpc_code(int status, enum stop stop);

/* Ends a gRPC response that has broken off with a status, which tells more than a reset does. */
void reply_grpc_trailers(struct stream *stream, enum grpc_code code, const char *cause);

/* For an OPTIONS or a TRACE that goes no further. */
void reply_as_final_recipient(struct reply *reply);

/* The present time as a Date field's value, valid until this thread's next call. */
struct str reply_date(void);
