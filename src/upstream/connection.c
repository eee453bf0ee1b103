/* A connection is dialing, starting its codec, open, or, with no dial and no codec, failed. */
#include "upstream/connection.h"

#include "h1/client.h"
#include "h2/client.h"
#include "io/deadline.h"

#include <stdlib.h>

struct connection *connection_new(const struct connection_spec *spec, struct resolver *resolver,
                                  void (*run)(struct task *task))
{
    static _Thread_local uint64_t last_id;
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        return NULL;
    }
    *connection = (struct connection){
        .id = ++last_id,
        .max_head = spec->max_head,
        .streams = spec->dial.version == DIAL_HTTP1 ? h1_protocol.streams : h2_protocol.streams,
        .deadline_us =
            time_min(loop_now_us() + spec->dial.route->policy.timeouts.connect_us, NEVER_US),
    };
    list_init(&connection->leases);
    list_init(&connection->in_group);
    list_init(&connection->in_idle);
    task_init(&connection->task, run);
    connection->dial = dial_new(&spec->dial, resolver, &connection->task);
    if (!connection->dial) {
        connection_free(connection);
        return NULL;
    }
    task_wake(&connection->task);
    return connection;
}

void connection_free(struct connection *connection)
{
    dial_free(connection->dial);
    if (connection->codec) {
        connection->codec->protocol->close(connection->codec);
    }
    task_fini(&connection->task);
    free(connection);
}

static void fail(struct lease *lease, enum failure failure, const char *cause)
{
    lease->failure = failure;
    lease->cause = cause;
}

static void open_stream(struct connection *connection, struct lease *lease)
{
    lease->stream = connection->codec->protocol->open(connection->codec, lease->owner);
    if (!lease->stream) {
        fail(lease, FAILURE_SHORTAGE, "out of memory");
    }
}

static void fail_leases(struct connection *connection, struct dial_result result)
{
    LIST_EACH (node, &connection->leases) {
        struct lease *lease = CONTAINER_OF(node, struct lease, link);
        lease->shared = result.shared || node != connection->leases.next;
        fail(lease, result.failure, result.cause);
        task_wake(lease->owner);
    }
}

void connection_end_dial(struct connection *connection, struct dial_result result)
{
    if (result.failure == FAILURE_NONE) {
        const struct protocol *protocol = result.http2 ? &h2_protocol : &h1_protocol;
        connection->address = result.resolved ? *result.resolved : (struct address){0};
        connection->codec = protocol->start(result.socket, &connection->task, connection->max_head);
    }
    if (result.failure == FAILURE_NONE && !connection->codec) {
        result = (struct dial_result){.failure = FAILURE_SHORTAGE, .cause = "out of memory"};
    }
    if (!connection->codec) {
        fail_leases(connection, result);
    }
    dial_free(connection->dial);
    connection->dial = NULL;
}

/* The first always gets a stream, so that asking again cannot go on for ever. */
static void serve_leases(struct connection *connection)
{
    connection->open = true;
    LIST_EACH (node, &connection->leases) {
        struct lease *lease = CONTAINER_OF(node, struct lease, link);
        task_wake(lease->owner);
        if (node == connection->leases.next || connection_poll(connection) == CODEC_READY) {
            open_stream(connection, lease);
        } else {
            connection_take_back(lease);
            lease->crowded_out = true;
        }
    }
    bool has_room = connection_poll(connection) == CODEC_READY;
    connection->streams = has_room ? connection->codec->protocol->streams : connection->lease_count;
}

void connection_open(struct connection *connection)
{
    struct codec *codec = connection->codec;
    struct dial_result result = {.failure = FAILURE_CONNECT_TIMEOUT,
                                 .cause = "the server sent no SETTINGS within timeouts.connect"};
    if (codec->protocol->poll(codec) != CODEC_STARTING) {
        /* No request has been sent, so a server that hangs up now has only failed to connect. */
        result.failure = codec->failure == FAILURE_RESET ? FAILURE_HANDSHAKE : codec->failure;
        result.cause = codec->cause;
    } else if (!task_is_due(&connection->task, connection->deadline_us)) {
        return;
    }
    if (result.failure == FAILURE_NONE) {
        serve_leases(connection);
    } else {
        fail_leases(connection, result);
        codec->protocol->close(codec);
        connection->codec = NULL;
    }
}

enum codec_state connection_poll(struct connection *connection)
{
    if (connection->open) {
        return connection->codec->protocol->poll(connection->codec);
    }
    if ((!connection->dial && !connection->codec) || connection->lease_count == 0) {
        return CODEC_BROKEN;
    }
    return connection->lease_count < connection->streams ? CODEC_READY : CODEC_BUSY;
}

void connection_lend(struct connection *connection, struct lease *lease, struct task *owner)
{
    *lease = (struct lease){.connection = connection, .owner = owner, .reused = connection->open};
    list_append(&connection->leases, &lease->link);
    connection->lease_count++;
    if (connection->open) {
        open_stream(connection, lease);
    }
}

void connection_take_back(struct lease *lease)
{
    if (lease->stream) {
        lease->stream->ops->close(lease->stream);
    }
    list_remove(&lease->link);
    lease->connection->lease_count--;
    *lease = (struct lease){0};
}
