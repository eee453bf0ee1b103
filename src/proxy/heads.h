/* What retryd changes in the heads that pass through it. Each writer only buffers. */
#pragma once

#include "proxy/exchange.h"
#include "proxy/reply.h"

/* The Max-Forwards of an OPTIONS or a TRACE; -1 when there is none to heed. */
int64_t heads_forwards_left(const struct head *request);

/* `number` is the value of Retryd-Retry, or 0. */
enum stream_status heads_write_request(const struct exchange *exchange, struct stream *upstream,
                                       const struct endpoint *endpoint, int number);

enum stream_status heads_write_interim(const struct exchange *exchange,
                                       const struct head *response);

/* `response` is NULL for the 200 that opens a CONNECT's tunnel. */
enum stream_status heads_write_response(const struct exchange *exchange,
                                        const struct head *response, bool last);

/* The fields that tell the client what happened. `response` is NULL for a reply of retryd's own. */
void heads_add_verdict(struct edits *edits, const struct exchange *exchange, enum stop stop,
                       const struct head *response);
