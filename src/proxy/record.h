/* What is logged about a request as a whole. Nothing here changes what happens to it. */
#pragma once

#include "call/call.h"
#include "proxy/problem.h"

/* The call gets no further attempt, and has failed. `cause` may be NULL. */
void record_stop(const struct call *call, int status, const char *cause);

/* A committed response will not reach the client whole. */
void record_cut(const struct call *call, const char *cause);

/* `status` is 0 when the client got none. */
void record_access(const struct call *call, int status, enum request_outcome outcome);

/* Of a request that reached no upstream. `request` is NULL unless it belongs in the access log. */
void record_refusal(const struct head *request, struct str path, const struct problem *problem);

/* Counts a gRPC call that has ended. `status` is the HTTP status of its answer, or 0. */
void record_grpc_call(const struct call *call, int status);
