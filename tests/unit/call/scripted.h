/* A protocol that carries two streams on a connection, and answers each from a script. */
#pragma once

#include "stream/codec.h"

/* What one stream meets. With no status, `failure` takes the place of the head. */
struct scripted_answer {
    int status;
    const char *body;
    enum failure failure; /* with a status, it follows the body */
    bool refused_stream;
};

struct script {
    struct scripted_answer answers[8]; /* for the streams, in the order that they are opened */
    int connections, streams, most_open;
    char uploads[8][32]; /* the body that each stream was sent */
};

extern struct script script;
