/* Puts a client's request in the outbox. */
#pragma once

#include "outbox/id.h"
#include "outbox/outbox.h"

/* All is copied, but for the body. */
struct submitted {
    /* Its head is as it is to be sent, though its hop-by-hop fields and framing are left out. */
    const struct request *request;
    const struct destination *destination;
    struct str order;       /* the value of Retryd-Order, or empty */
    struct str key;         /* a digest of its caller, URL and Idempotency-Key; or empty */
    struct str fingerprint; /* with `key`, a digest of what a repeat must have the same */
    char *body;             /* from malloc, and taken over in any case; NULL when there is none */
    size_t body_size;
};

enum submission_status {
    SUBMISSION_PENDING,  /* the task will be woken */
    SUBMISSION_ACCEPTED, /* it is on disk, or an earlier one with its key is */
    SUBMISSION_CONFLICT, /* its key has been used with another fingerprint */
    SUBMISSION_REFUSED,  /* it could not be stored, as store_trouble says, and will not be sent */
};

struct submission;

/* NULL when memory is short. `task` is on the calling thread's loop. */
struct submission *submission_start(struct outbox *outbox, const struct submitted *submitted,
                                    struct task *task);

enum submission_status submission_poll(struct submission *submission);

/* With SUBMISSION_ACCEPTED. */
struct str submission_id(const struct submission *submission, char text[DELIVERY_ID_SIZE]);

/* At any time: one that is pending is still stored. Takes NULL. */
void submission_release(struct submission *submission);
