/* What the end of a call means to its client. */
#pragma once

#include "call/call.h"
#include "proxy/problem.h"

/* Of a call that has failed: what the client is told, and how that counts, given its status. */
struct problem outcome_problem(const struct call *call);
enum request_outcome outcome_of_failure(const struct retry *retry, int status);

/* Of a call whose response has been relayed. */
enum request_outcome outcome_of_answer(const struct retry *retry);
