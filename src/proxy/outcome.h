/* What the end of a call means to its client, and how the client is told of a failure. */
#pragma once

#include "proxy/heads.h"
#include "proxy/problem.h"

/* Of a call that has failed: what the client is told, and how that counts, given its status. */
struct problem outcome_problem(const struct call *call);
enum request_outcome outcome_of_failure(const struct retry *retry, int status);

/* Of a call whose response has been relayed. */
enum request_outcome outcome_of_answer(const struct retry *retry);

/* Tells a client that has had no response of the problem, where its stream has a way to. */
void outcome_send_problem(const struct downstream *downstream, const struct call *call,
                          const struct problem *problem);

/* The response has broken off. Logs that, gives a gRPC client a status, and says how it counts. */
enum request_outcome outcome_report_cut(const struct downstream *downstream,
                                        const struct call *call);
