/*
 * One connection to an upstream, from its dial to its close. It carries as many streams as its
 * protocol allows, and each is lent out as a lease, which may be taken while it is still dialing.
 */
#pragma once

#include "stream/codec.h"
#include "upstream/dial.h"

/* What an attempt asks of a connection. */
struct connection_spec {
    struct dial_spec dial;
    size_t max_head;
};

/* One attempt's share of a connection. All zeros is none. */
struct lease {
    struct connection *connection;
    struct list link;
    struct task *owner;
    struct stream *stream; /* NULL until the connection is made, and if it could not be */
    bool reused;           /* the connection was open already */
    bool shared;           /* it waited on a lookup or a dial that another request had begun */
    bool crowded_out;      /* the connection turned out to have no room for it: ask again */
    enum failure failure;
    const char *cause;
};

struct connection {
    struct task task;
    uint64_t id; /* unique on its worker */
    size_t max_head;
    struct dial *dial;      /* while dialing */
    struct codec *codec;    /* once dialed */
    bool open;              /* its codec has started, and lends streams */
    int streams;            /* how many leases may wait for it; once open, for one like it */
    int64_t deadline_us;    /* for being open */
    struct address address; /* of its peer, if a name led there */
    struct list leases;
    int lease_count;

    /* The pool's own. */
    struct pool_group *group;
    struct list in_group;  /* while it can take one more lease */
    struct list in_idle;   /* while it has none */
    int64_t skip_until_us; /* with no lease: how long it may take to drain an unwanted response */
    int64_t idle_until_us; /* with no lease: how long it is kept once it is ready */
};

/* Starts to dial, which `run` must advance. NULL when memory is short. */
struct connection *connection_new(const struct connection_spec *spec, struct resolver *resolver,
                                  void (*run)(struct task *task));

/* It has no leases. */
void connection_free(struct connection *connection);

/* Ends the dial. A failure goes to each lease, which is woken. */
void connection_end_dial(struct connection *connection, struct dial_result result);

/* After the dial. Once the codec has started or failed to, wakes each lease with the outcome. */
void connection_open(struct connection *connection);

/* Whether it can take one more lease. */
enum codec_state connection_poll(struct connection *connection);

/* Right after CODEC_READY. */
void connection_lend(struct connection *connection, struct lease *lease, struct task *owner);

/* Closes the lease's stream. */
void connection_take_back(struct lease *lease);
