/* Membership of the fleet. A heartbeat counts the sidecars, and proves that Redis takes writes. */
#include "fleet/member.h"

#include "fleet/order.h"
#include "fleet/script.h"
#include "observe/log.h"
#include "policy/backoff.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define HEARTBEAT_US SECOND_US
/* How long the others may take to come back to a Redis that has lost its data. */
#define SETTLING_US (10 * SECOND_US)

static const struct backoff_settings redial_backoff = {
    .strategy = STRATEGY_EXPONENTIAL,
    .jitter = JITTER_EQUAL,
    .base_us = 200 * MILLISECOND_US,
    .multiplier = 2,
    .max_us = 2 * SECOND_US,
};

static void publish(const struct member *member)
{
    registry_set_fleet_size(member->registry, member->size, member->standing != STANDING_AWAY);
    metric_set(METRIC_FLEET_SIZE, member->size);
    metric_set(METRIC_FLEET_CONNECTED, member->standing == STANDING_JOINED);
}

static void join(struct member *member, int size)
{
    member->standing = STANDING_JOINED;
    member->joined_us = loop_now_us();
    member->size = size > member->size ? size : member->size;
    publish(member);
    LOG(LEVEL_INFO, "fleet joined", LOG_TEXT("name", member->settings->name),
        LOG_NUMBER("size", member->size));
    /* For the requests that have waited since the start. */
    order_place_all(member);
}

static void note_size(struct member *member, int size)
{
    bool settled = loop_now_us() - member->joined_us >= SETTLING_US;
    if (settled) {
        member->failures = 0;
    }
    if (size > member->size || (size < member->size && settled)) {
        member->size = size;
        publish(member);
    }
}

static bool on_heartbeat(struct call *call, const redisReply *reply)
{
    struct member *member = CONTAINER_OF(call, struct member, heartbeat);
    member->beating = false;
    if (reply == NULL) {
        return true;
    }
    if (reply->type != REDIS_REPLY_INTEGER || reply->integer < 1 || reply->integer > INT_MAX) {
        return false;
    }
    if (member->standing == STANDING_JOINED) {
        note_size(member, (int)reply->integer);
    } else {
        join(member, (int)reply->integer);
    }
    return true;
}

static void beat(struct member *member)
{
    /* Jitter keeps sidecars that started together from calling together for ever. */
    member->next_us = loop_now_us() + rng_between(loop_rng(), HEARTBEAT_US * 9 / 10, HEARTBEAT_US);
    /* Earnings keep until Redis has caught up, so that calls cannot pile up on a slow one. */
    if (!member->beating) {
        member->beating = true;
        link_call(&member->link, &member->heartbeat);
        order_place_all(member);
    }
}

/* Once for an outage, and again if Redis answers with an error that someone may have to mend. */
static void log_cause(struct member *member, bool began)
{
    const struct fleet_settings *settings = member->settings;
    const struct link *link = &member->link;
    if (began || (link->refused && strcmp(link->cause, member->logged_cause) != 0)) {
        memcpy(member->logged_cause, link->cause, sizeof link->cause);
        LOG(LEVEL_WARN, began ? "fleet fallback" : "fleet still away",
            LOG_TEXT("name", settings->name), LOG_TEXT("redis", settings->server.host),
            LOG_NUMBER("port", settings->server.port), LOG_TEXT("cause", link->cause),
            LOG_NUMBER("size", member->size));
    }
}

static void fall_back(struct member *member)
{
    link_close(&member->link);
    member->next_us =
        loop_now_us() + backoff_delay_us(&redial_backoff, member->failures, 0, false, loop_rng());
    if (member->failures < INT_MAX) {
        member->failures++;
    }
    bool began = member->standing != STANDING_AWAY;
    if (began) {
        member->standing = STANDING_AWAY;
        metric_add(METRIC_FLEET_FALLBACKS, 1);
        publish(member);
    }
    log_cause(member, began);
}

static void run(struct task *task)
{
    struct member *member = CONTAINER_OF(task, struct member, task);
    bool due = loop_now_us() >= member->next_us;
    if (member->link.state == LINK_CLOSED && due) {
        link_open(&member->link);
    }
    enum link_state state = link_poll(&member->link);
    if (state == LINK_BROKEN) {
        fall_back(member);
    } else if (state == LINK_READY && due) {
        beat(member);
    }
    if (member->next_us > loop_now_us()) {
        task_wake_at(task, member->next_us);
    }
}

bool member_init(struct member *member, const struct fleet_settings *settings,
                 const struct address_list *dns_servers, struct registry *registry,
                 struct error *error)
{
    *member = (struct member){
        .settings = settings,
        .registry = registry,
        .link = {.settings = settings, .script = fleet_script, .owner = &member->task},
        .size = 1,
        .sidecars_key = script_sidecars_key(settings->name),
    };
    if (member->sidecars_key == NULL) {
        return error_set(error, "fleet: out of memory");
    }
    member->link.resolver = resolver_new(dns_servers, error);
    if (member->link.resolver == NULL) {
        free(member->sidecars_key);
        return false;
    }
    (void)snprintf(member->id, sizeof member->id, "%016" PRIx64, rng_next(loop_rng()));
    member->heartbeat = (struct call){on_heartbeat, member->sidecars_key, {member->id}};
    task_init(&member->task, run);
    task_wake(&member->task);
    publish(member);
    return true;
}

void member_fini(struct member *member)
{
    link_close(&member->link);
    resolver_free(member->link.resolver);
    task_fini(&member->task);
    free(member->sidecars_key);
}
