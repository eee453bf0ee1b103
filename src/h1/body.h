/* Finds the payload and the end of an HTTP/1 body. No I/O and no allocation. */
#pragma once

#include "http/head.h"

enum {
    H1_MAX_CHUNK_LINE = 16384 /* a size, its extensions and CRLF */
};

enum h1_framing {
    H1_FRAMING_LENGTH,
    H1_FRAMING_CHUNKED,
    H1_FRAMING_UNTIL_CLOSE,
};

/* Every idle connection holds one, so it is kept to 16 bytes. */
struct h1_body {
    uint64_t remaining; /* of the body or of the current chunk; UINT64_MAX until close */
    uint32_t line_bytes;
    uint8_t framing;
    uint8_t state;
    bool lenient;  /* it is a response's, so a chunk line may end with a bare LF */
    bool repaired; /* one did, so the connection is not to be trusted with another request */
};

enum h1_body_step {
    H1_BODY_DATA,     /* `remaining` bytes of payload come next; the input may hold none yet */
    H1_BODY_MORE,     /* the input ended inside framing */
    H1_BODY_TRAILERS, /* a trailer section comes next, perhaps empty, and ends the body */
    H1_BODY_END,
    H1_BODY_MALFORMED,
};

void h1_body_init(struct h1_body *body, const struct head *head);
void h1_body_init_until_close(struct h1_body *body);

/* Advances `input` past any framing. The caller subtracts what it takes from `remaining`. */
enum h1_body_step h1_body_next(struct h1_body *body, struct str *input);
