/* Our end of the HTTP/1 connections that one worker has accepted on one listener. */
#pragma once

#include "h1/admission.h"

void h1_server_init(struct h1_server *server, struct service *service, struct fd_budget *budget);

/* Closes every connection at once. The service must hold none of their streams. */
void h1_server_fini(struct h1_server *server);

/* Each takes over `fd`. */
void h1_server_accept(struct h1_server *server, int fd, bool loopback);
void h1_server_refuse(struct h1_server *server, int fd, enum refusal refusal);

/* Whether this is an HTTP/1 connection's stream, and not yet inside TLS. */
bool h1_server_can_reopen(const struct stream *stream);

/*
 * In place of closing the stream of a tunnel whose 200 has been sent: what comes through it is
 * served as requests. `tls` is NULL, or has been given all the unread input; it is taken over.
 */
void h1_server_reopen(struct stream *stream, struct tls *tls);

/* While the budget is crowded, closes the connections that have been idle for a while. */
void h1_server_shed_idle(struct h1_server *server);

/*
 * Closes idle connections now, and the others after their response. `task` is woken whenever the
 * answer to one of the two questions below may have changed.
 */
void h1_server_drain(struct h1_server *server, struct task *task);
bool h1_server_expects_requests(const struct h1_server *server);
bool h1_server_is_empty(const struct h1_server *server);
