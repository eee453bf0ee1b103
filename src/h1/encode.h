/* Writes HTTP/1.1 heads and chunk framing into memory that the caller has sized. */
#pragma once

#include "http/head.h"

enum {
    H1_CHUNK_OVERHEAD = 20
};

/* An upper bound on what either head encoder writes. */
size_t h1_head_bound(const struct outgoing *head);

/*
 * Each encoder returns the bytes written. Host, Content-Length, Transfer-Encoding, Connection,
 * Upgrade and "TE: trailers" are the encoder's to write. BODY_UNKNOWN is chunked, except to an
 * HTTP/1.0 peer. A response with BODY_NONE keeps the Content-Length of its source.
 */
size_t h1_encode_request(char *out, const struct outgoing *request);
size_t h1_encode_response(char *out, const struct outgoing *response, int peer_version);

/* `data` is not empty; writes at most H1_CHUNK_OVERHEAD more than it. */
size_t h1_encode_chunk(char *out, struct str data);

/* `trailers` may be NULL. */
size_t h1_last_chunk_bound(const struct head *trailers);
size_t h1_encode_last_chunk(char *out, const struct head *trailers);
