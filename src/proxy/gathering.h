/*
 * A request that the store must see whole before anything is done with it. This is the part that
 * the outbox and enforced keys share: taking in the body, and answering with no call.
 */
#pragma once

#include "call/timeline.h"
#include "proxy/heads.h"
#include "proxy/proxy.h"
#include "proxy/reply.h"
#include "store/digest.h"

struct gathering {
    struct task task;
    struct list link;
    void (*free)(struct gathering *gathering); /* frees the larger object, at any stage */
    struct proxy *proxy;
    struct downstream downstream;
    struct request request;         /* its head is NULL once an exchange has taken it over */
    struct destination destination; /* that exchange has then taken this over too */
    struct upload upload;
    struct request_ending ending; /* the owner adds to it, and gathering_fini records it */
    int64_t arrived_us, moved_us;
    int64_t scanned;
};

enum gathered {
    GATHERED_SOME, /* the task will be woken */
    GATHERED_ALL,
    GATHERED_REFUSED, /* the client has had its answer */
};

/* Takes over the stream, the request's head and `destination`, and wakes the task. */
void gathering_init(struct gathering *gathering, struct proxy *proxy,
                    const struct downstream *downstream, const struct request *request,
                    struct destination destination, void (*run)(struct task *task));

/* Closes the client's stream, which sends an answer that is whole and cuts any other. */
void gathering_fini(struct gathering *gathering);

/* Cuts each one. The exchanges have been cancelled first. */
void gathering_cancel_all(struct proxy *proxy);

static inline const struct policy *gathering_policy(const struct gathering *gathering)
{
    return &gathering->destination.route->policy;
}

/* Takes in the body, up to retry.max_body. It is kept as for a retry: in memory, or in a file. */
enum gathered gathering_receive(struct gathering *gathering);

/* Then reads it once, over as many turns as that takes. Either of the two may be NULL. */
enum gathered gathering_scan(struct gathering *gathering, struct digest *digest, char *copy);

/* Readies an answer of retryd's own, to which the owner may add fields. */
void gathering_begin_reply(struct gathering *gathering, struct reply *reply);
void gathering_send_problem(struct gathering *gathering, struct reply *reply,
                            const struct problem *problem);

/* The two in one. Returns GATHERED_REFUSED. */
enum gathered gathering_refuse(struct gathering *gathering, struct problem problem);
