/* TLS on a non-blocking descriptor that the caller owns. tls/server.h accepts clients. */
#pragma once

#include "base/io_result.h"
#include "config/config.h"
#include "http/failure.h"

#include <sys/types.h>

/* Trust, identity and cached sessions. Threads share it, and each connection keeps it alive. */
struct tls_context;
struct tls;

/* Reads the files. Contexts without a ca_file share one copy of the system's trust store. */
struct tls_context *tls_context_new(const struct tls_settings *settings, struct error *error);

/* Default settings, for a process that may never speak TLS: it costs nothing until prepared. */
struct tls_context *tls_context_new_deferred(void);
void tls_context_free(struct tls_context *context);

/*
 * Equal for two contexts when a connection made under one is as good as one made under the other:
 * they expect the same name, trust the same certificates and present the same. Never 0.
 */
uint64_t tls_context_fingerprint(const struct tls_context *context);

/*
 * 1 when it is ready for tls_new, or IO_FAILED when threads or memory are short. A deferred one
 * says IO_AGAIN while a thread reads the system's trust store, which is too slow for an event loop.
 */
int tls_context_prepare(struct tls_context *context);

/* The next context reads the system's trust store again. Also frees it at exit. */
void tls_forget_system_trust(void);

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
