/* Groups of interchangeable connections, and the task that looks after each connection. */
#include "upstream/pool.h"

#include "io/deadline.h"

#include <stdlib.h>

#define MAX_SKIP_US SECOND_US

enum {
    MAX_IDLE = 4096
};

struct group_key {
    uint64_t version; /* an enum dial_version, as wide as leaves no padding */
    uint64_t variant;
    uint64_t client_id;
    struct in6_addr ip; /* of the replica, when the name has several */
    char name[ORIGIN_TEXT_SIZE];
};

struct pool_group {
    struct table_entry entry;
    struct pool *pool;
    struct list ready; /* the most recently used last, and taken first: it is least often stale */
    size_t connection_count;
    int streams; /* how many leases its newest open connection had room for; 0 before the first */
    struct group_key key;
};

/* One client's own connection holds its login, so it serves wherever the name has moved. */
static void set_ip(struct group_key *key, const struct address *address)
{
    key->ip = (struct in6_addr){0};
    if (key->client_id == 0 && address->any.sa_family == AF_INET) {
        memcpy(&key->ip, &address->v4.sin_addr, sizeof address->v4.sin_addr);
    } else if (key->client_id == 0 && address->any.sa_family == AF_INET6) {
        key->ip = address->v6.sin6_addr;
    }
}

static size_t make_key(struct group_key *key, const struct connection_spec *spec,
                       uint64_t client_id)
{
    const struct endpoint *endpoint = &spec->dial.endpoint;
    key->version = spec->dial.version;
    key->variant = endpoint->variant;
    key->client_id = client_id;
    set_ip(key, spec->dial.first);
    memcpy(key->name, endpoint->name.ptr, endpoint->name.len);
    return offsetof(struct group_key, name) + endpoint->name.len;
}

static struct pool_group *find_group(struct pool *pool, const struct group_key *key, size_t size)
{
    struct table_entry *entry = table_find(&pool->groups, (struct str){(const char *)key, size});
    return entry ? CONTAINER_OF(entry, struct pool_group, entry) : NULL;
}

/* NULL when memory is short. */
static struct pool_group *join_group(struct pool *pool, const struct group_key *key, size_t size)
{
    struct pool_group *group = find_group(pool, key, size);
    if (!group && (group = calloc(1, sizeof *group))) {
        memcpy(&group->key, key, size);
        group->pool = pool;
        list_init(&group->ready);
        if (!table_insert(&pool->groups, &group->entry, (struct str){(char *)&group->key, size})) {
            free(group);
            return NULL;
        }
    }
    if (group) {
        group->connection_count++;
    }
    return group;
}

static void leave_group(struct connection *connection)
{
    struct pool_group *group = connection->group;
    list_remove(&connection->in_group);
    if (--group->connection_count == 0) {
        table_remove(&group->pool->groups, &group->entry);
        free(group);
    }
}

static void leave_idle(struct connection *connection)
{
    connection->group->pool->idle_count -= !list_is_empty(&connection->in_idle);
    list_remove(&connection->in_idle);
}

static void discard(struct connection *connection)
{
    leave_idle(connection);
    leave_group(connection);
    connection_free(connection);
}

/* Offers it to other requests while it has room, and closes it once it is of no more use. */
static void offer_or_close(struct connection *connection)
{
    enum codec_state state = connection_poll(connection);
    if (state != CODEC_READY) {
        list_remove(&connection->in_group);
    } else if (list_is_empty(&connection->in_group)) {
        list_append(&connection->group->ready, &connection->in_group);
    }
    if (connection->lease_count > 0) {
        return;
    }
    int64_t until_us = state == CODEC_READY ? connection->idle_until_us : connection->skip_until_us;
    if (state == CODEC_BROKEN || task_is_due(&connection->task, until_us)) {
        discard(connection);
    }
}

/* A dial can end at another address than it was meant for. */
static void regroup(struct connection *connection, struct dial_result *result)
{
    const struct pool_group *meant = connection->group;
    struct group_key key = meant->key;
    set_ip(&key, result->resolved);
    struct pool_group *group = join_group(meant->pool, &key, meant->entry.key.len);
    if (group) {
        leave_group(connection);
        connection->group = group;
    } else {
        *result = (struct dial_result){.failure = FAILURE_SHORTAGE, .cause = "out of memory"};
    }
}

static void advance_dial(struct connection *connection)
{
    struct pool *pool = connection->group->pool;
    struct dial_result result;
    enum stream_status status = dial_advance(connection->dial, &result);
    if (status == STREAM_FAILED && result.failure == FAILURE_SHORTAGE && pool_close_idle(pool)) {
        dial_restart(connection->dial, pool->resolver);
        status = dial_advance(connection->dial, &result);
    }
    if (status == STREAM_OK && result.resolved) {
        regroup(connection, &result);
    }
    if (status != STREAM_AGAIN) {
        connection_end_dial(connection, result);
    }
}

static void run(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, task);
    if (connection->dial) {
        advance_dial(connection);
    }
    if (connection->codec && !connection->open) {
        connection_open(connection);
        connection->group->streams = connection->streams;
    }
    offer_or_close(connection);
}

void pool_init(struct pool *pool, struct resolver *resolver)
{
    *pool = (struct pool){.resolver = resolver};
    list_init(&pool->idle);
}

void pool_fini(struct pool *pool)
{
    pool_close_idle(pool);
    table_fini(&pool->groups);
}

static struct connection *find_ready(struct pool_group *group, struct pool_choice choice)
{
    for (struct list *node = group->ready.prev, *next; node != &group->ready; node = next) {
        struct connection *connection = CONTAINER_OF(node, struct connection, in_group);
        next = node->prev;
        if (connection->id == choice.avoid || (choice.fresh && connection->open)) {
            continue;
        }
        if (connection_poll(connection) == CODEC_READY) {
            return connection;
        }
        /* Its close was heard in this very turn. Its own task frees it. */
        list_remove(node);
        task_wake(&connection->task);
    }
    return NULL;
}

static struct connection *add_connection(struct pool *pool, const struct connection_spec *spec,
                                         const struct group_key *key, size_t size)
{
    struct connection *connection = connection_new(spec, pool->resolver, run);
    if (connection && !(connection->group = join_group(pool, key, size))) {
        connection_free(connection);
        return NULL;
    }
    if (connection && connection->group->streams > 0) {
        connection->streams = connection->group->streams;
    }
    return connection;
}

void pool_acquire(struct pool *pool, const struct connection_spec *spec, struct pool_choice choice,
                  struct lease *lease, struct task *owner)
{
    struct group_key key;
    size_t size = make_key(&key, spec, choice.client_id);
    bool alone = choice.fresh && spec->dial.version == DIAL_HTTP1;
    struct pool_group *group = alone ? NULL : find_group(pool, &key, size);
    struct connection *connection = group ? find_ready(group, choice) : NULL;
    if (!connection && !(connection = add_connection(pool, spec, &key, size))) {
        *lease = (struct lease){.failure = FAILURE_SHORTAGE, .cause = "out of memory"};
        return;
    }
    leave_idle(connection);
    connection_lend(connection, lease, owner);
    offer_or_close(connection);
}

void pool_release(struct lease *lease, int64_t idle_us)
{
    struct connection *connection = lease->connection;
    if (!connection) {
        return;
    }
    struct pool *pool = connection->group->pool;
    connection_take_back(lease);
    if (connection->lease_count == 0) {
        if (pool->idle_count == MAX_IDLE && idle_us > 0) {
            discard(CONTAINER_OF(pool->idle.next, struct connection, in_idle));
        }
        list_append(&pool->idle, &connection->in_idle);
        pool->idle_count++;
        connection->idle_until_us = time_min(loop_now_us() + idle_us, NEVER_US);
        connection->skip_until_us = loop_now_us() + time_min(idle_us, MAX_SKIP_US);
    }
    offer_or_close(connection);
}

bool pool_close_idle(struct pool *pool)
{
    bool any = pool->idle_count > 0;
    LIST_EACH (node, &pool->idle) {
        discard(CONTAINER_OF(node, struct connection, in_idle));
    }
    return any;
}

void pool_close_moved(struct pool *pool, struct str name, const struct lookup *latest)
{
    LIST_EACH (node, &pool->idle) {
        struct connection *connection = CONTAINER_OF(node, struct connection, in_idle);
        const struct pool_group *group = connection->group;
        struct str own = str_skip(group->entry.key, offsetof(struct group_key, name));
        if (group->key.client_id == 0 && str_equal(own, name) &&
            !address_is_among(&connection->address, latest->addresses, latest->count)) {
            discard(connection);
        }
    }
}

void pool_close_client(struct pool *pool, uint64_t client_id)
{
    LIST_EACH (node, &pool->idle) {
        struct connection *connection = CONTAINER_OF(node, struct connection, in_idle);
        if (connection->group->key.client_id == client_id) {
            discard(connection);
        }
    }
}
