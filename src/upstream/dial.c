/* The steps of a dial. Addresses race as in RFC 8305: a silent one delays the next only briefly. */
#include "upstream/dial.h"

#include "io/deadline.h"
#include "upstream/parent_tunnel.h"

#include <errno.h>
#include <stdlib.h>

#define ATTEMPT_DELAY_US (250 * MILLISECOND_US)
#define TRUST_POLL_US (5 * MILLISECOND_US)
#define DENIED "the destination's address is in forward.deny"

struct dial {
    struct route *route;
    struct origin origin;
    struct tls_context *tls; /* NULL for none */
    const struct cidr_list *deny;
    const struct parent *parent; /* if set, the sockets go to it */
    bool forwarded;
    struct parent_tunnel tunnel;
    struct address first;
    int64_t first_known_us;
    enum dial_version version;
    struct task *owner;
    int64_t deadline_us;
    int64_t next_start_us;
    struct dial_result result;
    size_t started;
    struct lookup lookup;
    struct socket sockets[LOOKUP_MAX_ADDRESSES]; /* of the started ones; fd is -1 once closed */
};

static void start(struct dial *dial, struct resolver *resolver)
{
    dial->next_start_us = 0;
    dial->result = (struct dial_result){.failure = FAILURE_NONE};
    dial->started = 0;
    dial->tunnel = (struct parent_tunnel){0};
    lookup_start(&dial->lookup, resolver, dial->parent ? &dial->parent->server : &dial->origin,
                 dial->owner);
}

struct dial *dial_new(const struct dial_spec *spec, struct resolver *resolver, struct task *owner)
{
    struct dial *dial = malloc(sizeof *dial);
    if (!dial) {
        return NULL;
    }
    dial->route = spec->route ? route_hold(spec->route) : NULL;
    dial->origin = *spec->endpoint.origin;
    dial->tls = spec->bare ? NULL : spec->endpoint.tls;
    dial->deny = spec->endpoint.deny;
    dial->parent = spec->endpoint.parent;
    dial->forwarded = spec->endpoint.forwarded;
    dial->first = *spec->first;
    dial->first_known_us = spec->first_known_us;
    dial->version = spec->version;
    dial->owner = owner;
    int64_t timeout_us = spec->route ? spec->route->policy.timeouts.connect_us : NEVER_US;
    dial->deadline_us = time_min(loop_now_us() + timeout_us, NEVER_US);
    start(dial, resolver);
    return dial;
}

static void close_sockets(struct dial *dial, const struct socket *except)
{
    for (size_t i = 0; i < dial->started; i++) {
        if (dial->sockets[i].fd >= 0 && &dial->sockets[i] != except) {
            socket_close(&dial->sockets[i]);
        }
    }
}

void dial_free(struct dial *dial)
{
    if (dial) {
        close_sockets(dial, NULL);
        lookup_fini(&dial->lookup);
        route_release(dial->route);
        free(dial);
    }
}

void dial_restart(struct dial *dial, struct resolver *resolver)
{
    close_sockets(dial, NULL);
    lookup_fini(&dial->lookup);
    start(dial, resolver);
}

static enum stream_status fail(struct dial *dial, enum failure failure, const char *cause)
{
    dial->result.failure = failure;
    dial->result.cause = cause;
    return STREAM_FAILED;
}

/* Of several addresses' failures, the one that says most about the upstream is reported. */
static int weight_of(enum failure failure)
{
    static const enum failure ascending[] = {FAILURE_DENIED, FAILURE_UNREACHABLE, FAILURE_REFUSED,
                                             FAILURE_SHORTAGE};
    for (size_t i = 0; i < COUNT_OF(ascending); i++) {
        if (ascending[i] == failure) {
            return (int)i + 1;
        }
    }
    return 0;
}

static void note_failure(struct dial *dial, enum failure failure, const char *cause)
{
    if (weight_of(failure) > weight_of(dial->result.failure)) {
        fail(dial, failure, cause);
    }
    dial->next_start_us = 0;
}

static void note_errno(struct dial *dial, const struct address *address, int code)
{
    /* For IPv6, EADDRNOTAVAIL more often means that this host has no such address. */
    bool out_of_ports = code == EADDRNOTAVAIL && address->any.sa_family == AF_INET;
    if (socket_is_shortage(code) || out_of_ports) {
        note_failure(dial, FAILURE_SHORTAGE, "out of descriptors, ports or memory");
    } else if (code == ENOENT) {
        note_failure(dial, FAILURE_REFUSED, "the socket file does not exist");
    } else if (code == ECONNREFUSED) {
        note_failure(dial, FAILURE_REFUSED, "the connection was refused");
    } else if (code == EACCES) {
        note_failure(dial, FAILURE_UNREACHABLE, "permission to connect was denied");
    } else {
        note_failure(dial, FAILURE_UNREACHABLE, "the address could not be reached");
    }
}

static bool is_denied(const struct dial *dial, const struct address *address)
{
    return dial->deny && cidr_list_contains(dial->deny, address);
}

static void start_next(struct dial *dial)
{
    const struct address *address = &dial->lookup.addresses[dial->started];
    struct socket *socket = &dial->sockets[dial->started++];
    socket->fd = -1;
    dial->next_start_us = loop_now_us() + ATTEMPT_DELAY_US;
    if (!dial->parent && is_denied(dial, address)) {
        note_failure(dial, FAILURE_DENIED, DENIED);
        return;
    }
    int code = socket_connect(socket, address, dial->owner);
    if (code != 0) {
        note_errno(dial, address, code);
    }
}

static void collect(struct dial *dial, size_t index)
{
    struct socket *socket = &dial->sockets[index];
    const struct address *address = &dial->lookup.addresses[index];
    int code = socket_connect_result(socket, address);
    /* A reset comes from a server that had accepted; the first read or write will report it. */
    if (code == 0 || code == ECONNRESET || code == EPIPE) {
        bool named = dial->lookup.named && !dial->parent;
        dial->result = (struct dial_result){.socket = socket, .resolved = named ? address : NULL};
    } else {
        socket_abort(socket);
        note_errno(dial, address, code);
    }
}

static bool any_open(const struct dial *dial)
{
    for (size_t i = 0; i < dial->started; i++) {
        if (dial->sockets[i].fd >= 0) {
            return true;
        }
    }
    return false;
}

static void move_first_to_front(struct dial *dial)
{
    struct address *addresses = dial->lookup.addresses;
    size_t count = dial->lookup.count;
    size_t at = 0;
    while (at < count && !address_equal(&addresses[at], &dial->first)) {
        at++;
    }
    /* Workers share replicas but not answers, so another's newer one may have given the address. */
    bool newer = dial->first.length > 0 && dial->first_known_us > dial->lookup.answered_us;
    if (at < count || (newer && at < LOOKUP_MAX_ADDRESSES)) {
        dial->lookup.count += at == count;
        addresses[at] = addresses[0];
        addresses[0] = dial->first;
    }
}

static enum stream_status race(struct dial *dial)
{
    if (dial->started == 0) {
        move_first_to_front(dial);
    }
    for (size_t i = 0; i < dial->started && !dial->result.socket; i++) {
        if (dial->sockets[i].fd >= 0 && dial->sockets[i].writable) {
            collect(dial, i);
        }
    }
    if (dial->result.socket) {
        close_sockets(dial, dial->result.socket);
        return STREAM_OK;
    }
    while (dial->started < dial->lookup.count && loop_now_us() >= dial->next_start_us) {
        start_next(dial);
    }
    if (dial->started < dial->lookup.count) {
        task_wake_at(dial->owner, dial->next_start_us);
    }
    return any_open(dial) ? STREAM_AGAIN : STREAM_FAILED;
}

/* A server with no HTTP/2 may end a handshake that offers only that, and would not say why. */
static bool offer_versions(const struct dial *dial, struct tls *tls)
{
    if (dial->version == DIAL_OTHER) {
        return tls_offer(tls, STR(""));
    }
    return dial->version == DIAL_HTTP1 || tls_offer(tls, STR("\x02h2\x08http/1.1"));
}

static enum stream_status agree_on_version(struct dial *dial)
{
    const struct tls *tls = dial->result.socket->tls;
    dial->result.http2 =
        tls ? str_equal(tls_protocol(tls), STR("h2")) : dial->version == DIAL_HTTP2;
    if (dial->version == DIAL_HTTP2 && !dial->result.http2) {
        return fail(dial, FAILURE_HANDSHAKE, "the server does not offer HTTP/2; see protocol");
    }
    return STREAM_OK;
}

static enum stream_status begin_tls(struct dial *dial, struct socket *socket)
{
    int readiness = tls_context_prepare(dial->tls);
    if (readiness == IO_AGAIN) {
        task_wake_at(dial->owner, loop_now_us() + TRUST_POLL_US);
        return STREAM_AGAIN;
    }
    if (readiness != IO_FAILED) {
        socket->tls = tls_new(dial->tls, socket->fd, &dial->origin);
    }
    return socket->tls && offer_versions(dial, socket->tls)
               ? STREAM_OK
               : fail(dial, FAILURE_SHORTAGE, "out of threads or memory");
}

static enum stream_status advance_handshake(struct dial *dial)
{
    struct socket *socket = dial->result.socket;
    enum stream_status status = socket->tls ? STREAM_OK : begin_tls(dial, socket);
    if (status != STREAM_OK) {
        return status;
    }
    int result = tls_handshake(socket->tls);
    if (result == IO_FAILED) {
        const char *cause = NULL;
        enum failure failure = tls_failure(socket->tls, &cause);
        return fail(dial, failure == FAILURE_RESET ? FAILURE_HANDSHAKE : failure, cause);
    }
    return result == IO_AGAIN ? STREAM_AGAIN : STREAM_OK;
}

static enum stream_status connect_socket(struct dial *dial)
{
    if (!dial->lookup.done) {
        return STREAM_AGAIN;
    }
    if (dial->lookup.count == 0) {
        return fail(dial, dial->lookup.failure, dial->lookup.cause);
    }
    return dial->result.socket ? STREAM_OK : race(dial);
}

/* Only the parent learns where a name leads, so only a literal address can be denied. */
static enum stream_status pass_parent(struct dial *dial)
{
    struct address literal;
    if (address_from_ip(&literal, dial->origin.host, 0) && is_denied(dial, &literal)) {
        return fail(dial, FAILURE_DENIED, DENIED);
    }
    enum stream_status status = connect_socket(dial);
    if (status == STREAM_FAILED && dial->result.failure != FAILURE_SHORTAGE) {
        dial->result.cause = dial->result.failure == FAILURE_DNS
                                 ? "the parent proxy's name did not resolve"
                                 : "the parent proxy could not be reached";
    }
    if (status != STREAM_OK || dial->forwarded) {
        return status;
    }
    status = parent_tunnel_advance(&dial->tunnel, dial->result.socket, dial->parent, &dial->origin);
    return status == STREAM_FAILED ? fail(dial, dial->tunnel.failure, dial->tunnel.cause) : status;
}

static enum stream_status step(struct dial *dial)
{
    enum stream_status status = dial->parent ? pass_parent(dial) : connect_socket(dial);
    return status == STREAM_OK && dial->tls ? advance_handshake(dial) : status;
}

enum stream_status dial_advance(struct dial *dial, struct dial_result *result)
{
    enum stream_status status = step(dial);
    if (status == STREAM_OK) {
        status = agree_on_version(dial);
    }
    if (status == STREAM_AGAIN && task_is_due(dial->owner, dial->deadline_us)) {
        status = fail(dial, FAILURE_CONNECT_TIMEOUT,
                      dial->lookup.done ? "no connection was made within timeouts.connect"
                                        : "the name did not resolve within timeouts.connect");
    }
    dial->result.shared = dial->lookup.shared && dial->started == 0;
    *result = dial->result;
    return status;
}

const char *dial_step_name(const struct dial *dial)
{
    if (!dial->lookup.done) {
        return "the name lookup";
    }
    return dial->result.socket && dial->tls ? "the TLS handshake" : "connecting";
}
