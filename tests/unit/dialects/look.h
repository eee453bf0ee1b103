/* Runs a body past a preview and a rule, as an attempt does, for tests and the fuzzer. */
#pragma once

#include "base/str.h"

struct sample {
    bool events; /* it is an event stream */
    bool gzip;   /* it is labelled so, whatever its bytes are */
    struct str body;
};

struct look {
    bool matched; /* the rule: body "error", after "start" */
    bool intact;  /* the preview's bytes and those left in the stream make up the body */
    size_t taken, decoded;
};

/* The body arrives as `first` bytes and then pieces of `piece`, with a look after each. */
struct look look_at(struct sample sample, size_t first, size_t piece);
