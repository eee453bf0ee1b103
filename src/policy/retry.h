/*
 * The state machine of one request: every attempt starts here. It does no I/O and reads no clock.
 *
 * The driver reports facts with the retry_on_* functions, which touch only the request. It then
 * calls retry_next and carries out each action, until that says RETRY_WAIT. Only retry_next and
 * retry_fini touch the protection.
 */
#pragma once

#include "base/rng.h"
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
    RETRY_SEND,    /* start an attempt in `slot` */
    RETRY_DROP,    /* cancel or discard the attempt in `slot` */
    RETRY_BACKOFF, /* for the record: a retry was granted, and starts in `delay_us` */
    RETRY_ASK,     /* tell the fleet that protection_take_order has something for it */
    RETRY_COMMIT,  /* relay the response in `slot`; the other slot is empty */
    RETRY_FAIL,    /* there is no response to relay; both slots are empty */
};

/*
 * Every kind but SEND_STALE adds one to `attempts`. An attempt that is undone takes it off again:
 * one refused during a restart grace, a denied one, and one that a shortage here left unsent.
 */
enum send_kind {
    SEND_FIRST,
    SEND_RETRY,
    SEND_HEDGE,
    SEND_STALE,  /* the same attempt again, on a new connection */
    SEND_REDIAL, /* the attempt that was undone, or put off, by the restart grace */
};

struct retry_action {
    enum retry_verb verb;
    int slot;
    enum send_kind kind; /* RETRY_SEND */
    int number;          /* RETRY_SEND: the value of Retryd-Retry, 0 on the first attempt */
    bool fresh;          /* RETRY_SEND: dial; a pooled connection will not do */
    int64_t until_us;    /* RETRY_WAIT; may be NEVER_US */
    int64_t delay_us;    /* RETRY_BACKOFF; with RETRY_FAIL, how long the client should stay away */
};

enum retry_state {
    RETRY_STATE_NEW,
    RETRY_STATE_GRACE,   /* waits for a restart to end */
    RETRY_STATE_QUEUED,  /* waits for a place in the bulkhead */
    RETRY_STATE_FLYING,  /* has an attempt, or two */
    RETRY_STATE_PAYING,  /* needs a token for a retry, and still holds the failed attempt */
    RETRY_STATE_GRANTED, /* has yet to say RETRY_BACKOFF */
    RETRY_STATE_BACKOFF,
    RETRY_STATE_ANSWERED, /* has yet to say RETRY_COMMIT */
    RETRY_STATE_FAILED,   /* has yet to say RETRY_FAIL */
    RETRY_STATE_DONE,
};

enum slot_state {
    SLOT_EMPTY,
    SLOT_LIVE,
    SLOT_ENDED,  /* has a result that is not judged yet */
    SLOT_JUDGED, /* the driver still holds its response */
    SLOT_STALE,  /* is to be sent again */
};

/* What the machine knows of one attempt. */
struct slot {
    struct result result;
    int64_t started_us;
    int64_t timeout_at_us;
    struct breaker_ticket ticket;
    int number;
    enum slot_state state : 8;
    enum attempt_phase phase : 8;
    bool hedge : 1;
    bool paid : 1;      /* with a token, which a refund gives back */
    bool placed : 1;    /* holds a place in the bulkhead */
    bool connected : 1; /* made a new connection, and the protection has yet to hear of it */
    bool dropped : 1;   /* the driver has yet to hear RETRY_DROP */
};

struct retry {
    /* The driver may read these. */
    struct waiter waiter;
    const struct policy *policy;
    struct request_facts facts;
    struct result last; /* the result being retried, committed or failed on */
    enum stop stop;
    int attempts; /* the value of Retryd-Attempts */
    int retries;
    bool in_doubt;
    bool succeeded; /* the committed response is a success */

    /* The machine's own. */
    bool waiting : 1;  /* counts toward limits.max_waiting */
    bool asking : 1;   /* is in the queue for the fleet's tokens */
    bool deferred : 1; /* the next attempt has waited in the restart grace */
    bool probing : 1;  /* ... and dials to see whether the restart is over */
    bool counted : 1;  /* by the throttle */
    bool hedged : 1;
    bool resent : 1; /* after a stale connection */
    bool body_lost : 1;
    bool resumed : 1;
    enum retry_state state : 8;
    enum upload_state upload : 8;
    uint8_t current; /* the slot that `last` came from */
    int number;      /* of the latest attempt, or of the next once a retry is granted */
    struct protection *protection;
    int64_t deadline_us; /* while the upload is starved, the time left instead */
    int64_t cutoff_us;   /* NEVER_US until the client's FIN */
    int64_t delay_us;    /* before the next attempt: the backoff, or in flight the hedge's delay */
    int64_t retry_at_us;
    int64_t asked_us;
    int64_t previous_backoff_us;
    struct slot slots[RETRY_SLOTS];
};

/* `policy` and `protection` outlive the request. */
void retry_init(struct retry *retry, const struct policy *policy, struct protection *protection,
                struct request_facts facts, void (*wake)(struct waiter *), int64_t now_us);

/* Leaves every queue and frees every slot, in any state. What is in flight counts as cancelled. */
void retry_fini(struct retry *retry);

/* After RETRY_COMMIT or RETRY_FAIL it says RETRY_WAIT for ever, unless retry_on_cut follows. */
struct retry_action retry_next(struct retry *retry, int64_t now_us, struct rng *rng);

/* Phases may be skipped, and SENDING may follow AWAITING, as after a 100 Continue. */
void retry_on_phase(struct retry *retry, int slot, enum attempt_phase phase, int64_t now_us);

/* The driver keeps the attempt, and its response, until RETRY_DROP or RETRY_COMMIT. */
void retry_on_result(struct retry *retry, int slot, struct result result);

void retry_on_upload(struct retry *retry, enum upload_state state, int64_t now_us);

/* A byte of the body went out without being kept. */
void retry_on_body_lost(struct retry *retry);

/* The client sent FIN after a complete request. */
void retry_on_client_fin(struct retry *retry, int64_t now_us);

/*
 * The committed response was cut by `failure`, and can be resumed. The machine goes on as after a
 * failed attempt in that slot, with no deadline and no hedge, to RETRY_COMMIT or RETRY_FAIL again.
 */
void retry_on_cut(struct retry *retry, enum failure failure);

/* Until the deadline; NEVER_US when there is none. */
int64_t retry_time_left_us(const struct retry *retry, int64_t now_us);
