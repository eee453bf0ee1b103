/* The other end of a socket, for fuzzers of code that does its own I/O. It has an event loop. */
#pragma once

#include "fuzz.h"
#include "io/socket.h"

/* Opens `socket`, whose other end is the peer. One is open at a time. */
void peer_connect(struct socket *socket);

/* For a socket's owner, or a stream's, that has nothing to do when it is woken. */
struct task *peer_idle_task(void);

/* Runs what is ready, and never waits. */
void peer_turn(void);

/* Sends these bytes, and lets the loop take them. */
void peer_send(struct str bytes);

/*
 * Takes an HTTP/2 frame from `input` and sends it, perhaps in two parts. So that most inputs stay
 * well framed, its type, flags, stream and length have one byte each. Types from 0xf0 on send the
 * payload alone.
 */
void peer_send_frame(struct str *input, struct rng *rng);

/* How many of the bytes that were sent the socket has not read. */
size_t peer_unread(const struct socket *socket);

void peer_close(void);
