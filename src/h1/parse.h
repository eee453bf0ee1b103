/* Reads HTTP/1 heads. No I/O: the caller offers the same bytes again, with more after them. */
#pragma once

#include "http/head.h"

enum {
    H1_MAX_FIELDS = 4096
};

enum h1_verdict {
    H1_COMPLETE,
    H1_INCOMPLETE,
    H1_MALFORMED,
    H1_TOO_LARGE,
    H1_BAD_VERSION,
    H1_NO_MEMORY,
};

struct h1_parsed {
    enum h1_verdict verdict;
    struct head *head; /* with H1_COMPLETE: a copy that the caller frees */
    size_t consumed;   /* with H1_COMPLETE */
    const char *cause; /* with a refusal: a constant phrase that quotes no input */
};

/* What the framing of a response depends on. */
enum h1_asked {
    H1_ASKED_PLAIN,
    H1_ASKED_HEAD,
};

/*
 * `scanned` starts at 0 and keeps a head that trickles in from being searched again from its
 * start; it is 0 again after H1_COMPLETE. A head of more than `max_bytes` is H1_TOO_LARGE.
 */
struct h1_parsed h1_parse_request(struct str input, size_t max_bytes, uint32_t *scanned);
struct h1_parsed h1_parse_response(struct str input, size_t max_bytes, uint32_t *scanned,
                                   enum h1_asked asked);

/* With `lenient`, for a response, a line may end with a bare LF; `keep_alive` is then false. */
struct h1_parsed h1_parse_trailers(struct str input, size_t max_bytes, uint32_t *scanned,
                                   bool lenient);
