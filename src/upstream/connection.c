/* A connection is dialing, open, or, with neither a dial nor a codec, failed. */
#include "upstream/connection.h"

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
        .protocol = spec->protocol,
        .max_head = spec->max_head,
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
        connection->protocol->close(connection->codec);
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
    lease->stream = connection->protocol->open(connection->codec, lease->owner);
    if (!lease->stream) {
        fail(lease, FAILURE_SHORTAGE, "out of memory");
    }
}

void connection_settle(struct connection *connection, struct dial_result result)
{
    if (result.failure == FAILURE_NONE) {
        connection->address = result.resolved ? *result.resolved : (struct address){0};
        connection->codec =
            connection->protocol->start(result.socket, &connection->task, connection->max_head);
    }
    if (result.failure == FAILURE_NONE && !connection->codec) {
        result = (struct dial_result){.failure = FAILURE_SHORTAGE, .cause = "out of memory"};
    }
    LIST_EACH (node, &connection->leases) {
        struct lease *lease = CONTAINER_OF(node, struct lease, link);
        lease->shared = result.shared || node != connection->leases.next;
        if (connection->codec) {
            open_stream(connection, lease);
        } else {
            fail(lease, result.failure, result.cause);
        }
        task_wake(lease->owner);
    }
    dial_free(connection->dial);
    connection->dial = NULL;
}

enum codec_state connection_poll(struct connection *connection)
{
    if (connection->codec) {
        return connection->protocol->poll(connection->codec);
    }
    if (!connection->dial || connection->lease_count == 0) {
        return CODEC_BROKEN;
    }
    return connection->lease_count < connection->protocol->streams ? CODEC_READY : CODEC_BUSY;
}

void connection_lend(struct connection *connection, struct lease *lease, struct task *owner)
{
    *lease = (struct lease){.connection = connection, .owner = owner, .reused = connection->codec};
    list_append(&connection->leases, &lease->link);
    connection->lease_count++;
    if (connection->codec) {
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
