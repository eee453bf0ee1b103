/* The traceparent field of W3C Trace Context, and ids as it spells them. */
#pragma once

#include "http/head.h"

enum {
    HEX_ID_SIZE = 16,
    TRACE_ID_SIZE = 2 * HEX_ID_SIZE,
    TRACEPARENT_SIZE = 55,
};

enum {
    TRACE_FLAG_SAMPLED = 1,
    TRACE_FLAG_RANDOM = 2, /* the trace id is random */
};

struct traceparent {
    uint64_t trace_id[2]; /* the high half first */
    uint64_t span_id;
    uint8_t flags; /* those two alone, since no other may be passed on */
};

static inline bool traceparent_has_trace(const struct traceparent *parent)
{
    return (parent->trace_id[0] | parent->trace_id[1]) != 0;
}

/* Reads a later version as far as version 00 goes. On failure, `parent` is left as it was. */
bool traceparent_parse(struct traceparent *parent, struct str value);

/* The same, for a head that has exactly one. */
bool traceparent_of(struct traceparent *parent, const struct head *request);

/* None of the three is terminated. The first writes version 00. */
struct str traceparent_format(const struct traceparent *parent, char text[TRACEPARENT_SIZE]);
struct str trace_id_format(const struct traceparent *parent, char text[TRACE_ID_SIZE]);
struct str hex_id_format(uint64_t id, char text[HEX_ID_SIZE]);
