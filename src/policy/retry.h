/*
 * The state machine of one call: every attempt starts here. It does no I/O and reads no clock.
 *
 *   ADMISSION -> ATTEMPTING -> ENDING -> DONE
 *       ^            |           ^
 *       +--------- PAYING -------+
 *
 * The driver reports facts with the retry_on_* functions, which touch only the call. It then calls
 * retry_next and carries out each action, until that says RETRY_WAIT. Only retry_next,
 * retry_locate and retry_fini touch the state that calls share.
 */
#pragma once

#include "base/rng.h"
#include "policy/circuit.h"
#include "policy/classify.h"
#include "policy/protection.h"
#include "policy/stop.h"

/* An attempt and its hedge. */
enum {
    RETRY_SLOTS = 2
};

enum attempt_phase {
    PHASE_DIALING,   /* the driver enforces timeouts.connect */
    PHASE_CONNECTED, /* a new connection was made, which ends a restart grace */
    PHASE_SENDING,   /* a byte of the request has left, and more are to come */
    PHASE_AWAITING,  /* the upstream has all that it can get for now: timeouts.attempt runs */
    PHASE_RECEIVING, /* the head is in, and the driver holds the response until it is whole */
};

enum upload_state {
    UPLOAD_WHOLE,   /* all of the body is kept, or there is none; the state at retry_init */
    UPLOAD_FLOWING, /* more is to come, so no hedge can start */
    UPLOAD_STARVED, /* the attempt waits for the client, so the deadline stands still */
};

enum retry_verb {
    RETRY_WAIT,    /* call again at `until_us`, after a new fact, or when the waiter is woken */
    RETRY_SEND,    /* start an attempt in `slot`, to that slot's replica */
    RETRY_DROP,    /* cancel or discard the attempt in `slot` */
    RETRY_BACKOFF, /* for the record: a retry was granted, and starts in `delay_us` */
    RETRY_ASK,     /* tell the fleet that budget_take_order has something for it */
    RETRY_COMMIT,  /* relay the response in `slot`; the other slot is empty */
    RETRY_FAIL,    /* there is no response to relay; both slots are empty */
};

/*
 * The first four add one to `attempts`. An attempt that is undone takes it off again: one refused
 * during a restart grace, a denied one, and one that a shortage here left unsent.
 */
enum send_kind {
    SEND_FIRST,
    SEND_RETRY,
    SEND_HEDGE,
    SEND_REDIAL,    /* the attempt that was undone, or put off, by the restart grace */
    SEND_STALE,     /* the same attempt again, on a new connection */
    SEND_ELSEWHERE, /* the same attempt again, to another url, since its dial was refused */
};

struct retry_action {
    enum retry_verb verb;
    int slot;
    enum send_kind kind; /* RETRY_SEND */
    int number;          /* RETRY_SEND: the value of Retryd-Retry, 0 on the first attempt */
    bool fresh;          /* RETRY_SEND: dial; a pooled connection will not do */
    bool free;           /* RETRY_BACKOFF: it waits in the hold, and cost no token */
    int64_t until_us;    /* RETRY_WAIT; may be NEVER_US */
    int64_t delay_us;    /* RETRY_BACKOFF; with RETRY_FAIL, how long the client should stay away */
};

enum retry_state {
    RETRY_STATE_ADMISSION,  /* waits until the next attempt may start */
    RETRY_STATE_ATTEMPTING, /* has an attempt, or two */
    RETRY_STATE_PAYING,     /* needs a token for a retry, and still holds the failed attempt */
    RETRY_STATE_ENDING,     /* has yet to say RETRY_COMMIT or RETRY_FAIL */
    RETRY_STATE_DONE,
};

enum slot_state {
    SLOT_EMPTY,
    SLOT_LIVE,
    SLOT_ENDED,  /* has a result that is not judged yet */
    SLOT_JUDGED, /* the driver still holds its response */
    SLOT_AGAIN,  /* is to be sent again, as the same attempt */
};

/* What the machine knows of one attempt. */
struct slot {
    struct replica *replica;
    struct result result;
    int64_t started_us;
    int64_t timeout_at_us;
    uint64_t refused_urls; /* one bit for each */
    struct circuit_tickets tickets;
    int number;
    enum slot_state state : 4;
    enum attempt_phase phase : 4;
    bool hedge : 1;
    bool refundable : 1; /* it cost a token, which a refund gives back */
    bool placed : 1;     /* holds a place in the bulkhead */
    bool connected : 1;  /* made a new connection, and the restart grace has yet to hear of it */
    bool succeeded : 1; /* as far as its head tells; the rest of the response can still undo that */
    bool dropped : 1;   /* the driver has yet to hear RETRY_DROP */
};

/* A call's way through the gates that admission.c lists. */
struct admission {
    uint8_t gate;
    bool queued : 1;   /* in that gate's queue */
    bool waiting : 1;  /* counts toward limits.max_waiting */
    bool deferred : 1; /* has waited in the restart grace */
    bool probing : 1;  /* ... and dials to see whether the restart is over */
    bool free : 1;     /* the attempt is a retry that cost no token */
};

struct retry {
    /* The driver may read these. */
    struct waiter waiter;
    const struct policy *policy;
    struct request_facts facts;
    struct result last; /* the result being retried, committed or failed on */
    int attempts;       /* the value of Retryd-Attempts */
    int retries;
    enum stop stop : 8;
    bool in_doubt : 1;
    bool succeeded : 1; /* the committed response is a success */
    bool held : 1;      /* STOP_THROTTLED came from the hold */

    /* The machine's own. */
    bool throttle_counted : 1; /* as a request, which only its first result is */
    bool breaker_counted : 1;  /* a failure, which a later success takes back */
    bool hedged : 1;
    bool resent : 1;         /* after a stale connection */
    bool sent_elsewhere : 1; /* after one replica asked for a wait */
    bool may_have_run : 1;   /* an answer left it open whether the work was done */
    bool ever_sent : 1;
    bool body_lost : 1;
    bool resumed : 1;
    enum retry_state state : 4;
    enum upload_state upload : 4;
    unsigned current : 1; /* the slot that `last` came from */
    struct admission admission;
    int number;    /* of the latest attempt, or of the next once a retry is granted */
    int conflicts; /* retries that waited for the call's own key, outside max_retries */
    struct protection *protection;
    struct replica_set *replicas;
    uint64_t tried; /* the bit of each replica that has had an attempt */
    struct circuit circuit;
    struct hold *hold;                    /* while queued in it */
    struct limiter_ticket limiter_ticket; /* of slot 0 */
    int64_t not_before_us;                /* the end of the backoff */
    union {
        int64_t deadline_us;
        int64_t paused_left_us; /* takes its place while the upload is starved */
    };
    int64_t call_ends_us;   /* a deadline that nothing pauses, and that covers the response too */
    int64_t cutoff_us;      /* a moment after the client's FIN; NEVER_US without one */
    int64_t hedge_after_us; /* NEVER_US when no hedge is to come */
    int64_t token_by_us;    /* the end of the wait for the fleet's token; 0 when not waiting */
    int64_t conflict_until_us;
    int64_t previous_backoff_us;
    struct slot first;  /* slot 0 */
    struct slot *hedge; /* slot 1, which few calls need: on the heap, or NULL */
};

static inline struct slot *retry_slot(struct retry *retry, int slot)
{
    return slot == 0 ? &retry->first : retry->hedge;
}

/* `policy`, `protection` and `replicas` outlive the call. */
void retry_init(struct retry *retry, const struct policy *policy, struct protection *protection,
                struct replica_set *replicas, struct request_facts facts,
                void (*wake)(struct waiter *), int64_t now_us);

/*
 * Leaves every queue and frees every slot, in any state, and settles the outcome of the committed
 * response. What is in flight counts as cancelled.
 */
void retry_fini(struct retry *retry, int64_t now_us, struct rng *rng);

/* After RETRY_COMMIT or RETRY_FAIL it says RETRY_WAIT for ever, unless retry_on_cut follows. */
struct retry_action retry_next(struct retry *retry, int64_t now_us, struct rng *rng);

/* Phases may be skipped, and SENDING may follow AWAITING, as after a 100 Continue. */
void retry_on_phase(struct retry *retry, int slot, enum attempt_phase phase, int64_t now_us);

/* Right after RETRY_SEND: a fault was injected. Its delay counts toward timeouts.attempt. */
void retry_on_fault(struct retry *retry, int slot);

/* The driver keeps the attempt, and its response, until RETRY_DROP or RETRY_COMMIT. */
void retry_on_result(struct retry *retry, int slot, struct result result);

void retry_on_upload(struct retry *retry, enum upload_state state, int64_t now_us);

/* Right after retry_init: the call could not be set up, and is to fail with no attempt. */
void retry_on_shortage(struct retry *retry);

/* A byte of the body went out without being kept. */
void retry_on_body_lost(struct retry *retry);

/* The client sent FIN, and may have gone. */
void retry_on_client_fin(struct retry *retry, int64_t now_us);

/* The committed response ended in this failure or status, which overrules its head. */
void retry_on_end(struct retry *retry, struct result result);

/*
 * The committed response was cut by `failure`, and can be resumed. The machine goes on as after a
 * failed attempt in that slot, with no deadline and no hedge, to RETRY_COMMIT or RETRY_FAIL again.
 */
void retry_on_cut(struct retry *retry, enum failure failure);

/*
 * Moves the attempt to the replica at the address that its dial has `reached`. With NULL, it moves
 * to another address of the same url if its own replica has been retired.
 */
void retry_locate(struct retry *retry, int slot, const struct address *reached, int64_t now_us);

/* Whether a retry could still follow, should the response fail between its head and its body. */
bool retry_may_follow_head(const struct retry *retry);

/* Whether `last` is a response which says that the upstream did no work. */
bool retry_was_turned_away(const struct retry *retry);

/* After RETRY_COMMIT or RETRY_FAIL: whether another upstream may be given the request. */
bool retry_may_fall_back(const struct retry *retry, int64_t now_us);

/*
 * Right after retry_init, for a call that brings its own deadline, as gRPC's do: `total_us` stands
 * in for timeouts.total, and nothing of the call outlasts `timeout_us`.
 */
void retry_set_deadlines(struct retry *retry, int64_t total_us, int64_t timeout_us);

/* Right after retry_init: takes on the age, deadline and doubt of the call that came `before`. */
void retry_inherit(struct retry *retry, const struct retry *before);

/* Whether it waits out a rate limit, in the queue of a hold. */
bool retry_is_held(const struct retry *retry);

/* Until the deadline; NEVER_US when there is none. */
int64_t retry_time_left_us(const struct retry *retry, int64_t now_us);
