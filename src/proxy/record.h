/* What is logged about a request as a whole. Nothing here changes what happens to it. */
#pragma once

#include "call/identity.h"
#include "call/timeline.h"
#include "proxy/heads.h"
#include "proxy/problem.h"

/* The call gets no further attempt, and has failed. `cause` may be NULL. */
void record_stop(const struct call *call, int status, const char *cause);

/* A committed response will not reach the client whole. */
void record_cut(const struct call *call, const char *cause);

/*
 * The first gives a request with a call its id and perhaps a timeline. The second follows it once,
 * after call_finish. `status` is 0 when the client got none.
 */
void record_begin(struct request *request, const struct downstream *downstream);
void record_end(struct request *request, const struct call *call, int status,
                enum request_outcome outcome);

/* Stands for both, for a request that is answered with no call. `ending` names its upstream. */
void record_answer(const struct request *request, const struct downstream *downstream,
                   const struct request_ending *ending, int64_t arrived_us);

/* Of a request that reached no upstream. It has an id, but no head if none could be read. */
void record_refused(const struct request *request, const struct problem *problem);

/* Counts a gRPC call that has ended. `status` is the HTTP status of its answer, or 0. */
void record_grpc_call(const struct call *call, int status);
