/* TLS on a non-blocking descriptor that the caller owns. tls/server.h accepts clients. */
#pragma once

#include "base/io_result.h"
#include "http/failure.h"
#include "tls/context.h"

#include <sys/types.h>

struct tls;

/* NULL when memory is short. */
struct tls *tls_new(struct tls_context *context, int fd, const struct origin *origin);

/* Before the handshake: an ALPN list in place of HTTP/1.1 alone. False when memory is short. */
bool tls_offer(struct tls *tls, struct str protocols);

/* After the handshake: what ALPN agreed on, which may be empty. */
struct str tls_protocol(const struct tls *tls);

/* `orderly` first tries to send close_notify. */
void tls_free(struct tls *tls, bool orderly);

/* 1 when done, IO_AGAIN or IO_FAILED. After IO_AGAIN, here and below, any socket event may help. */
int tls_handshake(struct tls *tls);

/* A server's end is IO_EOF only with close_notify, or anyone on the path could have cut it. */
ssize_t tls_read(struct tls *tls, char *data, size_t size);

/* From then on a server's FIN between two records is IO_EOF too. Call it before threads start. */
void tls_allow_bare_close(void);

/*
 * After a short count or IO_AGAIN, offer all the unsent bytes again; they may have moved, and more
 * may follow. After IO_FAILED, reading may find a better cause.
 */
ssize_t tls_write(struct tls *tls, const char *data, size_t size);

/* Sends close_notify and keeps reading. 1 when done, IO_AGAIN or IO_FAILED. */
int tls_close_write(struct tls *tls);

/* Whether the socket's last read came up short, and all that it brought has been returned. */
bool tls_is_drained(const struct tls *tls);

/*
 * After IO_FAILED: FAILURE_CERTIFICATE when either side refused the other's certificate, else
 * FAILURE_HANDSHAKE, FAILURE_RESET or FAILURE_SHORTAGE. `cause` gets a constant phrase.
 */
enum failure tls_failure(const struct tls *tls, const char **cause);

/* Whether the server has asked for a client certificate, and there is none to give. */
bool tls_lacks_certificate(const struct tls *tls);

/* Whether this `cause` from tls_failure says that the server would not go on without one. */
bool tls_is_demand_for_certificate(const char *cause);

/* After a failed handshake: whether the client sent a plain HTTP request in place of its hello. */
bool tls_met_plain_http(const struct tls *tls);

/* After the handshake: whether the peer's certificate is good for this host name too. */
bool tls_peer_has_name(const struct tls *tls, struct str name);

/* Whether the client's hello came from a retryd that offers only HTTP/1, as a probe does. */
bool tls_peer_is_retryd(const struct tls *tls);
