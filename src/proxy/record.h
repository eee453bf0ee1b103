/* What is counted and logged about a request. */
#pragma once

#include "proxy/exchange.h"

/* With the upstream locked. */
void record_action(struct exchange *exchange, const struct retry_action *action);

void record_retry(const struct exchange *exchange, int64_t delay_us);

/* The request gets no further attempt, and has failed. `cause` may be NULL. */
void record_stop(const struct exchange *exchange, int status, const char *cause);

/* A committed response will not reach the client whole. */
void record_cut(const struct exchange *exchange, const char *cause);

/* Counts the outcome and, under the same lock, has the retry machine let go of the upstream. */
void record_end(struct exchange *exchange);

/* Of a request that reached no upstream. `request` is NULL when none could be read. */
void record_refusal(const struct config *config, const struct head *request, struct str path,
                    const struct problem *problem);
