/* The session with Redis. A heartbeat counts the sidecars, and proves that Redis takes writes. */
#include "fleet/session.h"

#include "fleet/script.h"
#include "observe/log.h"
#include "observe/metrics.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define HEARTBEAT_US SECOND_US
/* A smaller fleet size is not believed this soon after joining, while others may be rejoining. */
#define SETTLING_US (10 * SECOND_US)

static void publish(const struct session *session)
{
    registry_set_fleet_size(session->registry, session->size, session->state != SESSION_AWAY);
    metric_set(METRIC_FLEET_SIZE, session->size);
    metric_set(METRIC_FLEET_CONNECTED, session->state == SESSION_JOINED);
}

void session_send_batch(struct session *session, struct upstream *upstream)
{
    if (session->state == SESSION_JOINED) {
        batch_send(&session->batches, upstream);
    }
}

void session_send_batches(struct session *session)
{
    if (session->state == SESSION_JOINED) {
        batch_send_all(&session->batches, session->registry);
    }
}

static void join(struct session *session, int size)
{
    session->state = SESSION_JOINED;
    session->joined_us = loop_now_us();
    session->size = size > session->size ? size : session->size;
    session->logged = (struct link_fault){0};
    publish(session);
    const struct origin *server = &session->primary.link.server;
    LOG(LEVEL_INFO, "fleet joined", LOG_TEXT("name", session->settings->name),
        LOG_NUMBER("size", session->size), LOG_TEXT("redis", server->host),
        LOG_NUMBER("port", server->port));
    /* Retries may have been waiting for tokens since the dial began. */
    session_send_batches(session);
}

static void note_size(struct session *session, int size)
{
    bool settled = loop_now_us() - session->joined_us >= SETTLING_US;
    if (settled) {
        session->failures = 0;
    }
    if (size > session->size || (size < session->size && settled)) {
        session->size = size;
        publish(session);
    }
}

static bool on_heartbeat(struct script_run *run, const redisReply *reply)
{
    struct session *session = CONTAINER_OF(run, struct session, heartbeat);
    session->heartbeat_pending = false;
    if (reply == NULL) {
        return true;
    }
    if (reply->type != REDIS_REPLY_INTEGER || reply->integer < 1 || reply->integer > INT_MAX) {
        return false;
    }
    if (session->state == SESSION_JOINED) {
        note_size(session, (int)reply->integer);
    } else if (session->state != SESSION_LEAVING) {
        join(session, (int)reply->integer);
    }
    return true;
}

static void send_heartbeat(struct session *session)
{
    /* Jitter keeps sidecars that started together from calling together for ever. */
    session->next_us = loop_now_us() + rng_between(loop_rng(), HEARTBEAT_US * 9 / 10, HEARTBEAT_US);
    /* Nothing is sent until the last heartbeat is answered, so a slow Redis gets no backlog. */
    if (!session->heartbeat_pending) {
        session->heartbeat_pending = true;
        primary_run(&session->primary, &session->heartbeat);
        session_send_batches(session);
    }
}

static void log_fault(const struct session *session, const char *event, const char *cause)
{
    const struct origin *server = &session->primary.link.server;
    struct log_field fields[] = {LOG_TEXT("name", session->settings->name),
                                 LOG_TEXT("cause", cause), LOG_NUMBER("size", session->size),
                                 LOG_TEXT("redis", server->host), LOG_NUMBER("port", server->port)};
    /* The last two are left out until a sentinel has named a server. */
    log_write(LEVEL_WARN, event, fields, COUNT_OF(fields) - (server->host[0] == '\0' ? 2 : 0));
}

static void lend(struct upstream *upstream, void *context)
{
    (void)context;
    upstream_lock(upstream);
    budget_lend(&upstream->protection.budget, loop_now_us());
    upstream_unlock(upstream);
}

static void fall_back(struct session *session, const struct link_fault *fault)
{
    link_close(&session->primary.link);
    session->next_us = loop_now_us() + link_redial_delay_us(&session->failures);
    bool began = session->state != SESSION_AWAY;
    /* Under Sentinel a replica has the buckets, so the reserves must not add to them. */
    if (began && session->settings->sentinel.master != NULL) {
        registry_visit(session->registry, lend, NULL);
    }
    if (began) {
        session->state = SESSION_AWAY;
        metric_add(METRIC_FLEET_FALLBACKS, 1);
        publish(session);
    }
    if (link_fault_is_news(&session->logged, fault)) {
        log_fault(session, began ? "fleet fallback" : "fleet still away", fault->cause);
    }
}

static void dial(struct session *session)
{
    const struct origin *server = locator_choose(&session->locator);
    if (server != NULL) {
        primary_open(&session->primary, &session->setup, server);
    } else {
        fall_back(session, &(struct link_fault){"no sentinel names a primary", false});
    }
}

/*
 * An old primary can take writes for many seconds after a failover, and would be a second bucket.
 * Its last answers are awaited, since each is owed to requests that are counted as ordered.
 */
static void follow_failover(struct session *session)
{
    struct link *link = &session->primary.link;
    if (session->state == SESSION_JOINED) {
        session->state = SESSION_LEAVING;
    }
    if (session->state == SESSION_LEAVING) {
        if (link->pending > 0) {
            return;
        }
        session->state = SESSION_JOINING;
    }
    link_close(link);
    session->logged = (struct link_fault){0};
    session->next_us = loop_now_us();
}

static void run(struct task *task)
{
    struct session *session = CONTAINER_OF(task, struct session, task);
    struct link *link = &session->primary.link;
    if ((session->settings->secure && session->setup.tls == NULL) ||
        !locator_poll(&session->locator, &session->setup)) {
        return;
    }
    if (link_poll(link) == LINK_BROKEN) {
        fall_back(session, &link->fault);
    }
    if (session->state == SESSION_LEAVING || locator_has_news(&session->locator)) {
        follow_failover(session);
    }
    if (loop_now_us() >= session->next_us) {
        if (link->state == LINK_CLOSED) {
            dial(session);
        } else if (primary_is_ready(&session->primary) && session->state != SESSION_LEAVING) {
            send_heartbeat(session);
        }
    }
    if (session->next_us > loop_now_us()) {
        task_wake_at(task, session->next_us);
    }
}

void session_set_tls(struct session *session, struct tls_context *tls)
{
    tls_context_free(session->setup.tls);
    session->setup.tls = tls;
    task_wake(&session->task);
}

bool session_init(struct session *session, const struct fleet_settings *settings,
                  const struct address_list *dns_servers, struct registry *registry,
                  struct error *error)
{
    *session = (struct session){
        .settings = settings,
        .registry = registry,
        .setup.owner = &session->task,
        .primary.settings = settings,
        .batches = {.primary = &session->primary, .sidecar_id = session->id},
        .size = 1,
        .sidecars_key = script_sidecars_key(settings->name),
    };
    if (session->sidecars_key == NULL || !locator_init(&session->locator, settings)) {
        error_set(error, "fleet: out of memory");
    } else {
        session->setup.resolver = resolver_new(dns_servers, error);
    }
    if (session->setup.resolver == NULL) {
        locator_fini(&session->locator);
        free(session->sidecars_key);
        return false;
    }
    (void)snprintf(session->id, sizeof session->id, "%016" PRIx64, rng_next(loop_rng()));
    session->heartbeat = (struct script_run){
        .on_reply = on_heartbeat, .key = session->sidecars_key, .arguments = {session->id}};
    task_init(&session->task, run);
    task_wake(&session->task);
    publish(session);
    return true;
}

void session_fini(struct session *session)
{
    link_close(&session->primary.link);
    locator_fini(&session->locator);
    resolver_free(session->setup.resolver);
    tls_context_free(session->setup.tls);
    task_fini(&session->task);
    free(session->sidecars_key);
}
