/* Turns a received field section into a head. No I/O. */
#pragma once

#include "http/head.h"
#include "io/buffer.h"

/* The fields of one section, as they arrive. All zeros is an empty one. */
struct h2_section {
    struct buffer *records;
    size_t count;
    size_t size; /* as SETTINGS_MAX_HEADER_LIST_SIZE counts it, dropped fields included */
    enum h2_verdict {
        H2_SOUND,
        H2_MALFORMED,
        H2_TOO_LARGE,
        H2_NO_MEMORY,
    } verdict;
};

struct h2_decoded {
    enum h2_verdict verdict;
    struct head *head; /* with H2_SOUND; the caller frees it */
    const char *cause; /* otherwise: a constant phrase that quotes no input */
    int64_t declared;  /* the bytes of DATA that its content-length promises, or BODY_UNKNOWN */
};

/* Takes a field that libnghttp2 has found valid. Past `max_size` it is only counted. */
void h2_section_add(struct h2_section *section, struct str name, struct str value, size_t max_size);
void h2_section_clear(struct h2_section *section);

/*
 * `ended` says that the section came with END_STREAM. With `absolute`, the target is a whole URL,
 * as an HTTP/1 client would send it to a forward proxy.
 */
struct h2_decoded h2_decode_request(const struct h2_section *section, bool ended, bool absolute);
struct h2_decoded h2_decode_response(const struct h2_section *section, bool ended,
                                     bool answers_head);
struct h2_decoded h2_decode_trailers(const struct h2_section *section);

/* Sets the length of a request that has turned out to have no body. */
void h2_note_no_body(struct head *request);
