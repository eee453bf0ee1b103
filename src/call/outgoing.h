/* The head that an attempt sends: the request's, addressed to one url, with retryd's own fields. */
#pragma once

#include "call/request.h"
#include "policy/retry.h"

enum {
    KEY_SIZE = sizeof "01234567-0123-0123-0123-0123456789ab"
};

/* What a call adds to each of its attempts. */
struct additions {
    struct head *edited; /* the request's head, where the route changes it; or NULL */
    bool preserve_host;
    char key[KEY_SIZE];           /* the generated Idempotency-Key, or empty */
    const struct head *resumable; /* the response whose rest is asked for, or NULL */
    int64_t offset;               /* how much of that response has been read */
};

/* Fills in a random `key`. False when the kernel has no randomness to give. */
bool outgoing_generate_key(char key[KEY_SIZE]);

/* Only buffers. `number` is the value of Retryd-Retry, or 0. */
enum stream_status outgoing_write(struct stream *stream, const struct request *request,
                                  const struct additions *additions, const struct retry *retry,
                                  const struct endpoint *endpoint, int number);
