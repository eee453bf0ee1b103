/*
 * What retryd knows of a CONNECT that it has answered without dialing, and what it learns from
 * such connections: who refuses its certificates, and which servers it cannot stand in for.
 */
#pragma once

#include "config/config.h"
#include "http/failure.h"
#include "stream/service.h"

struct proxy;
struct snapshot;

/* It belongs to its client's connection. */
struct interception {
    struct origin origin; /* the CONNECT's; the scheme is what the client speaks inside */
    struct proxy *proxy;
    struct snapshot *const *snapshot; /* its listener's, which a reload replaces */
    uint64_t pair;                    /* a hash of the client's address and the host */
    int64_t noted_us;
    bool tunnel_unverified;
    char client_ip[ADDRESS_TEXT_SIZE];
};

/* Whether the settings, and what has been learned, let this client's CONNECT be intercepted. */
bool interception_applies(const struct intercept_settings *settings, const struct client *client,
                          const struct origin *origin);

/* Sets `client->interception`. False when memory is short. */
bool interception_begin(struct client *client, const struct origin *origin,
                        const struct intercept_settings *settings);
void interception_end(struct client *client);

/* The client has accepted the certificate. */
void interception_note_request(struct interception *interception);
void interception_note_bad_handshake(const struct interception *interception,
                                     enum handshake_fault how, const char *cause);

/* After a request's failure. True when the client's next CONNECT may get a tunnel and do better. */
bool interception_note_failure(const struct interception *interception, enum failure failure,
                               const char *cause);

/* For `tunnel_unverified`: whether a recent handshake has shown that retryd can use the server. */
bool interception_is_verified(const struct interception *interception);
void interception_note_verified(const struct interception *interception);

/*
 * For a proxy that serves one command, which is to meet what it would meet alone: a reset where no
 * response came, its own Host, and the usual leniency at a body's end. Call it before workers
 * start.
 */
void interception_make_transparent(void);
bool interception_is_transparent(void);

/*
 * Comes before a reset. curl takes silence on a used HTTP/1 connection for a stale one, and would
 * send even a POST again. And only a head can send an HTTP/2 client to a new connection.
 */
void interception_break_silence(struct stream *client, const struct head *request, bool spoiled);
