/*
 * One worker's share of the process's descriptors.
 *
 * A client's connection takes one, and a request takes another for its upstream. Connections alone
 * may never take them all, or no request could be served. When the share is used up, new clients
 * wait in the kernel's queue, and requests wait here, in order.
 */
#pragma once

#include "io/loop.h"

struct fd_budget {
    int size;
    int connections;
    int requests;
    int parked; /* requests that will need no descriptor for a while */
    struct list waiters;
    int64_t crowded_until_us; /* until then, a client counts as waiting in the kernel's queue */
    struct task *relief;      /* closes what is idle; it is woken when a client has to wait */
    void (*on_take)(struct fd_budget *budget); /* a connection or a request has taken one */
};

struct fd_waiter {
    struct list link;
    struct task *task;
};

/* How many descriptors the whole process may have open. */
int fd_budget_process_limit(void);

/* How many of a share to leave out of its budget, for spill files, pipes and hedges. */
int fd_budget_margin(int share);

/* How many connections a budget of that size takes. */
int fd_budget_max_connections(int size);

/* The owner sets `size`, and may change it at any time. */
void fd_budget_init(struct fd_budget *budget, struct task *relief,
                    void (*on_take)(struct fd_budget *));

/* How many descriptors no connection or request has taken. */
int fd_budget_left(const struct fd_budget *budget);

/* Whether clients wait for descriptors, so that those who have been served should leave. */
bool fd_budget_is_crowded(const struct fd_budget *budget);

/* A client has had to wait. */
void fd_budget_note_crowd(struct fd_budget *budget);

bool fd_budget_admits_connection(const struct fd_budget *budget);
void fd_budget_add_connection(struct fd_budget *budget);
void fd_budget_remove_connection(struct fd_budget *budget);

/* Returns whether the request may start. If not, the waiter's task is woken to ask again. */
bool fd_budget_start_request(struct fd_budget *budget, struct fd_waiter *waiter);
void fd_budget_end_request(struct fd_budget *budget);
void fd_budget_stop_waiting(struct fd_budget *budget, struct fd_waiter *waiter);

/* Lends a request's descriptor to others, or takes it back, if need be out of the margin. */
void fd_budget_park(struct fd_budget *budget, bool parked);
