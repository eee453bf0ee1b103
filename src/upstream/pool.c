/* Racks of interchangeable connections, and the care of the idle ones. */
#include "upstream/pool.h"

#include "h1/client.h"

#include <stdlib.h>

#define MAX_SKIP_US SECOND_US
/* Where answers rotate and have no TTL, each dial's answer would retire the other connections. */
#define MIN_STAY_US SECOND_US

enum {
    MAX_IDLE = 4096
};

struct rack_key {
    uint64_t variant;
    uint64_t client_id;
    char name[ORIGIN_TEXT_SIZE];
};

struct rack {
    struct table_entry entry;
    struct pool *pool;
    struct list ready; /* the most recently used last, and taken first: it is least often stale */
    size_t connection_count;
    struct rack_key key;
};

static struct str make_key(struct rack_key *key, const struct endpoint *endpoint,
                           uint64_t client_id)
{
    key->variant = endpoint->variant;
    key->client_id = client_id;
    memcpy(key->name, endpoint->name.ptr, endpoint->name.len);
    return (struct str){(const char *)key, offsetof(struct rack_key, name) + endpoint->name.len};
}

static struct rack *find_rack(struct pool *pool, const struct endpoint *endpoint,
                              uint64_t client_id)
{
    struct rack_key key;
    struct table_entry *entry = table_find(&pool->racks, make_key(&key, endpoint, client_id));
    return entry ? CONTAINER_OF(entry, struct rack, entry) : NULL;
}

static struct rack *add_rack(struct pool *pool, const struct endpoint *endpoint, uint64_t client_id)
{
    struct rack *rack = calloc(1, sizeof *rack);
    if (!rack ||
        !table_insert(&pool->racks, &rack->entry, make_key(&rack->key, endpoint, client_id))) {
        free(rack);
        return NULL;
    }
    rack->pool = pool;
    list_init(&rack->ready);
    return rack;
}

static void leave_idle(struct connection *connection)
{
    if (!list_is_empty(&connection->in_pool)) {
        connection->rack->pool->idle_count--;
    }
    list_remove(&connection->in_pool);
    list_remove(&connection->in_rack);
}

static void connection_free(struct connection *connection)
{
    struct rack *rack = connection->rack;
    leave_idle(connection);
    connection->stream->ops->close(connection->stream);
    task_fini(&connection->task);
    free(connection);
    if (--rack->connection_count == 0) {
        table_remove(&rack->pool->racks, &rack->entry);
        free(rack);
    }
}

static void run_idle(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, task);
    if (list_is_empty(&connection->in_pool)) {
        return; /* a timer from its last time in the pool */
    }
    enum stream_status status = connection->stream->ops->recycle(connection->stream);
    int64_t until_us = status == STREAM_OK ? connection->idle_until_us : connection->skip_until_us;
    if (status == STREAM_FAILED || loop_now_us() >= until_us) {
        connection_free(connection);
        return;
    }
    if (status == STREAM_OK && list_is_empty(&connection->in_rack)) {
        list_append(&connection->rack->ready, &connection->in_rack);
    }
    task_wake_at(task, until_us);
}

void pool_init(struct pool *pool, struct resolver *resolver)
{
    *pool = (struct pool){.resolver = resolver};
    list_init(&pool->idle);
}

void pool_fini(struct pool *pool)
{
    pool_close_idle(pool);
    table_fini(&pool->racks);
}

/* Steady use would otherwise keep a connection, and the traffic, at an address given up. */
static bool has_moved(struct pool *pool, const struct endpoint *endpoint,
                      const struct connection *connection)
{
    return connection->resolved.length > 0 && loop_now_us() >= connection->stays_until_us &&
           resolver_has_moved(pool->resolver, endpoint->origin, &connection->resolved);
}

struct connection *pool_take(struct pool *pool, const struct endpoint *endpoint, uint64_t client_id,
                             struct task *owner)
{
    struct rack *rack = find_rack(pool, endpoint, client_id);
    while (rack && !list_is_empty(&rack->ready)) {
        struct connection *connection = CONTAINER_OF(rack->ready.prev, struct connection, in_rack);
        struct stream *stream = connection->stream;
        /* Its close may have been heard in this very turn. If so, its own task frees it. */
        if (stream->ops->recycle(stream) == STREAM_OK && !has_moved(pool, endpoint, connection)) {
            leave_idle(connection);
            connection->reused = true;
            stream->ops->attach(stream, owner);
            return connection;
        }
        list_remove(&connection->in_rack);
        connection->idle_until_us = 0;
        task_wake(&connection->task);
    }
    return NULL;
}

struct connection *pool_adopt(struct pool *pool, const struct endpoint *endpoint,
                              uint64_t client_id, const struct dial_result *dialed, size_t max_head)
{
    struct stream *stream = h1_client_new(dialed->socket, max_head);
    if (!stream) {
        return NULL;
    }
    struct connection *connection = calloc(1, sizeof *connection);
    struct rack *rack = find_rack(pool, endpoint, client_id);
    if (connection && !rack) {
        rack = add_rack(pool, endpoint, client_id);
    }
    if (!connection || !rack) {
        stream->ops->close(stream);
        free(connection);
        return NULL;
    }
    connection->stream = stream;
    /* One client's own holds its login, which a new connection would lack. */
    if (dialed->resolved && client_id == 0) {
        connection->resolved = *dialed->resolved;
        connection->stays_until_us = loop_now_us() + MIN_STAY_US;
    }
    connection->rack = rack;
    rack->connection_count++;
    list_init(&connection->in_rack);
    list_init(&connection->in_pool);
    task_init(&connection->task, run_idle);
    return connection;
}

void pool_give_back(struct connection *connection, int64_t idle_us)
{
    struct pool *pool = connection->rack->pool;
    if (idle_us == 0) {
        connection_free(connection);
        return;
    }
    if (pool->idle_count == MAX_IDLE) {
        connection_free(CONTAINER_OF(pool->idle.next, struct connection, in_pool));
    }
    list_append(&pool->idle, &connection->in_pool);
    pool->idle_count++;
    connection->idle_until_us = time_min(loop_now_us() + idle_us, NEVER_US);
    connection->skip_until_us = loop_now_us() + MAX_SKIP_US;
    connection->stream->ops->attach(connection->stream, &connection->task);
    run_idle(&connection->task);
}

bool pool_close_idle(struct pool *pool)
{
    bool any = pool->idle_count > 0;
    LIST_EACH (node, &pool->idle) {
        connection_free(CONTAINER_OF(node, struct connection, in_pool));
    }
    return any;
}

void pool_close_client(struct pool *pool, uint64_t client_id)
{
    LIST_EACH (node, &pool->idle) {
        struct connection *connection = CONTAINER_OF(node, struct connection, in_pool);
        if (connection->rack->key.client_id == client_id) {
            connection_free(connection);
        }
    }
}

void pool_close_variants(struct pool *pool)
{
    LIST_EACH (node, &pool->idle) {
        struct connection *connection = CONTAINER_OF(node, struct connection, in_pool);
        if (connection->rack->key.variant != 0) {
            connection_free(connection);
        }
    }
}
