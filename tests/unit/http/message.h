/* Reads and forwards whole HTTP/1 messages in memory, as a connection does, for tests and fuzzers.
 */
#pragma once

#include "base/rng.h"
#include "h1/parse.h"

enum {
    MESSAGE_MAX_HEAD = 64 * 1024
};

enum message_kind {
    MESSAGE_REQUEST,
    MESSAGE_RESPONSE,
    MESSAGE_ANSWER_TO_HEAD,
    MESSAGE_KIND_COUNT,
};

struct message {
    enum h1_verdict verdict; /* of the head, the body and the trailers together */
    struct head *head, *trailers;
    struct str body;
    size_t length; /* of the input that it took */
};

/* The input arrives at once, or in small pieces chosen by `splits`; the connection then closes. */
struct message message_read(enum message_kind kind, struct str input, struct rng *splits);
void message_fini(struct message *message);

/* What the next hop gets. The caller frees the text, which is terminated. */
struct str message_forward(const struct message *message);

/*
 * Checks what must hold for any input: it reads the same however it is split, and the next hop
 * reads what is forwarded as the same message. NULL, or the property that does not hold.
 */
const char *message_find_fault(enum message_kind kind, struct str input, struct rng *splits);
