/* The session with Redis. A heartbeat counts the sidecars, and proves that Redis takes writes. */
#include "fleet/session.h"

#include "fleet/script.h"
#include "observe/log.h"
#include "policy/backoff.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define HEARTBEAT_US SECOND_US
/* A smaller fleet size is not believed this soon after joining, while others may be rejoining. */
#define SETTLING_US (10 * SECOND_US)

static const struct backoff_settings redial_backoff = {
    .strategy = STRATEGY_EXPONENTIAL,
    .jitter = JITTER_EQUAL,
    .base_us = 200 * MILLISECOND_US,
    .multiplier = 2,
    .max_us = 2 * SECOND_US,
};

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
    publish(session);
    LOG(LEVEL_INFO, "fleet joined", LOG_TEXT("name", session->settings->name),
        LOG_NUMBER("size", session->size));
    /* Retries may have been waiting for tokens since the process started. */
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

static bool on_heartbeat(struct command *command, const redisReply *reply)
{
    struct session *session = CONTAINER_OF(command, struct session, heartbeat);
    session->heartbeat_pending = false;
    if (reply == NULL) {
        return true;
    }
    if (reply->type != REDIS_REPLY_INTEGER || reply->integer < 1 || reply->integer > INT_MAX) {
        return false;
    }
    if (session->state == SESSION_JOINED) {
        note_size(session, (int)reply->integer);
    } else {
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
        link_send(&session->link, &session->heartbeat);
        session_send_batches(session);
    }
}

/* Logs once for each outage, and again whenever Redis refuses with a different error. */
static void log_cause(struct session *session, bool began)
{
    const struct fleet_settings *settings = session->settings;
    const struct link *link = &session->link;
    if (began || (link->refused && strcmp(link->cause, session->logged_cause) != 0)) {
        memcpy(session->logged_cause, link->cause, sizeof link->cause);
        LOG(LEVEL_WARN, began ? "fleet fallback" : "fleet still away",
            LOG_TEXT("name", settings->name), LOG_TEXT("redis", settings->server.host),
            LOG_NUMBER("port", settings->server.port), LOG_TEXT("cause", link->cause),
            LOG_NUMBER("size", session->size));
    }
}

static void fall_back(struct session *session)
{
    link_close(&session->link);
    session->next_us =
        loop_now_us() + backoff_delay_us(&redial_backoff, session->failures, 0, false, loop_rng());
    if (session->failures < INT_MAX) {
        session->failures++;
    }
    bool began = session->state != SESSION_AWAY;
    if (began) {
        session->state = SESSION_AWAY;
        metric_add(METRIC_FLEET_FALLBACKS, 1);
        publish(session);
    }
    log_cause(session, began);
}

static void run(struct task *task)
{
    struct session *session = CONTAINER_OF(task, struct session, task);
    bool due = loop_now_us() >= session->next_us;
    if (session->link.state == LINK_CLOSED && due) {
        link_open(&session->link);
    }
    enum link_state state = link_poll(&session->link);
    if (state == LINK_BROKEN) {
        fall_back(session);
    } else if (state == LINK_READY && due) {
        send_heartbeat(session);
    }
    if (session->next_us > loop_now_us()) {
        task_wake_at(task, session->next_us);
    }
}

bool session_init(struct session *session, const struct fleet_settings *settings,
                  const struct address_list *dns_servers, struct registry *registry,
                  struct error *error)
{
    *session = (struct session){
        .settings = settings,
        .registry = registry,
        .link = {.settings = settings, .script = fleet_script, .owner = &session->task},
        .batches = {.link = &session->link, .sidecar_id = session->id},
        .size = 1,
        .sidecars_key = script_sidecars_key(settings->name),
    };
    if (session->sidecars_key == NULL) {
        return error_set(error, "fleet: out of memory");
    }
    session->link.resolver = resolver_new(dns_servers, error);
    if (session->link.resolver == NULL) {
        free(session->sidecars_key);
        return false;
    }
    (void)snprintf(session->id, sizeof session->id, "%016" PRIx64, rng_next(loop_rng()));
    session->heartbeat = (struct command){on_heartbeat, session->sidecars_key, {session->id}};
    task_init(&session->task, run);
    task_wake(&session->task);
    publish(session);
    return true;
}

void session_fini(struct session *session)
{
    link_close(&session->link);
    resolver_free(session->link.resolver);
    task_fini(&session->task);
    free(session->sidecars_key);
}
