/* The fleet's thread, and the inbox through which the workers reach it. */
#include "fleet/fleet.h"

#include "fleet/session.h"
#include "io/thread.h"
#include "observe/log.h"

#include <stdlib.h>

enum {
    INBOX_SIZE = 64
};

/* The upstreams that have a waiter. When there are too many to list, all are looked at. */
struct inbox {
    struct upstream *upstreams[INBOX_SIZE]; /* pinned */
    size_t count;
    bool overflowed;
    struct address_list name_servers; /* owned; `items` is NULL unless there has been a reload */
    struct tls_context *tls;          /* owned; NULL unless there is a new one */
    bool stop;
};

struct fleet {
    const struct fleet_settings *settings;
    struct registry *registry;
    const struct address_list *first_servers; /* borrowed while the thread starts */
    struct thread thread;

    pthread_mutex_t lock; /* covers the inbox, and is held to ring the bell */
    struct inbox inbox;
    struct doorbell bell;

    /* The thread's own. */
    struct task task;
    struct session session;
    bool stopping;
};

static void log_servers_unchanged(const char *cause)
{
    LOG(LEVEL_ERROR, "name servers unchanged", LOG_TEXT("cause", cause));
}

static void read_inbox(struct task *task)
{
    struct fleet *fleet = CONTAINER_OF(task, struct fleet, task);
    pthread_mutex_lock(&fleet->lock);
    struct inbox inbox = fleet->inbox;
    fleet->inbox = (struct inbox){0};
    pthread_mutex_unlock(&fleet->lock);

    for (size_t i = 0; i < inbox.count; i++) {
        session_send_batch(&fleet->session, inbox.upstreams[i]);
        upstream_unpin(inbox.upstreams[i]);
    }
    if (inbox.overflowed) {
        session_send_batches(&fleet->session);
    }
    struct error error;
    if (inbox.name_servers.items != NULL &&
        !resolver_configure(fleet->session.setup.resolver, &inbox.name_servers, &error)) {
        log_servers_unchanged(error.text);
    }
    free(inbox.name_servers.items);
    if (inbox.tls != NULL) {
        session_set_tls(&fleet->session, inbox.tls);
    }
    fleet->stopping |= inbox.stop;
}

static bool prepare(struct thread *thread, struct error *error)
{
    struct fleet *fleet = CONTAINER_OF(thread, struct fleet, thread);
    task_init(&fleet->task, read_inbox);
    doorbell_init(&fleet->bell, &fleet->task);
    return session_init(&fleet->session, fleet->settings, fleet->first_servers, fleet->registry,
                        error);
}

static void serve(struct thread *thread)
{
    struct fleet *fleet = CONTAINER_OF(thread, struct fleet, thread);
    while (!fleet->stopping) {
        loop_turn();
    }
    doorbell_fini(&fleet->bell);
    task_fini(&fleet->task);
    session_fini(&fleet->session);
}

static void fleet_free(struct fleet *fleet)
{
    thread_fini(&fleet->thread);
    pthread_mutex_destroy(&fleet->lock);
    free(fleet);
}

struct fleet *fleet_start(const struct fleet_settings *settings,
                          const struct address_list *dns_servers, struct registry *registry,
                          struct error *error)
{
    static const struct thread_role role = {"retryd-fleet", "the fleet's thread", prepare, serve};
    struct fleet *fleet = calloc(1, sizeof *fleet);
    if (fleet == NULL) {
        error_set(error, "fleet: out of memory");
        return NULL;
    }
    pthread_mutex_init(&fleet->lock, NULL);
    fleet->settings = settings;
    fleet->registry = registry;
    fleet->first_servers = dns_servers;
    if (!thread_start(&fleet->thread, &role, error)) {
        fleet_free(fleet);
        return NULL;
    }
    return fleet;
}

void fleet_set_name_servers(struct fleet *fleet, const struct address_list *servers)
{
    if (fleet == NULL) {
        return;
    }
    /* An empty list needs `items` too, since it tells the thread to read resolv.conf again. */
    struct address *items = calloc(servers->count + 1, sizeof *items);
    if (items == NULL) {
        log_servers_unchanged("out of memory");
        return;
    }
    for (size_t i = 0; i < servers->count; i++) {
        items[i] = servers->items[i];
    }
    pthread_mutex_lock(&fleet->lock);
    free(fleet->inbox.name_servers.items);
    fleet->inbox.name_servers = (struct address_list){items, servers->count};
    doorbell_ring(&fleet->bell);
    pthread_mutex_unlock(&fleet->lock);
}

void fleet_set_tls(struct fleet *fleet, struct tls_context *tls)
{
    /* A reload may have changed the url's scheme, which takes effect only at a start. */
    if (fleet == NULL || tls == NULL || !fleet->settings->secure) {
        return;
    }
    pthread_mutex_lock(&fleet->lock);
    tls_context_free(fleet->inbox.tls);
    fleet->inbox.tls = tls_context_hold(tls);
    doorbell_ring(&fleet->bell);
    pthread_mutex_unlock(&fleet->lock);
}

static void inbox_add(struct inbox *inbox, struct upstream *upstream)
{
    for (size_t i = 0; i < inbox->count; i++) {
        if (inbox->upstreams[i] == upstream) {
            return;
        }
    }
    if (inbox->count == INBOX_SIZE) {
        inbox->overflowed = true;
        return;
    }
    upstream_pin(upstream);
    inbox->upstreams[inbox->count++] = upstream;
}

void fleet_ask(struct fleet *fleet, struct upstream *upstream)
{
    pthread_mutex_lock(&fleet->lock);
    inbox_add(&fleet->inbox, upstream);
    doorbell_ring(&fleet->bell);
    pthread_mutex_unlock(&fleet->lock);
}

void fleet_stop(struct fleet *fleet)
{
    if (fleet == NULL) {
        return;
    }
    pthread_mutex_lock(&fleet->lock);
    fleet->inbox.stop = true;
    doorbell_ring(&fleet->bell);
    pthread_mutex_unlock(&fleet->lock);
    thread_join(&fleet->thread);
    fleet_free(fleet);
}
