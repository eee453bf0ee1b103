/* Carries orders between the upstreams' protections and the script. */
#include "fleet/order.h"

#include "fleet/script.h"
#include "observe/log.h"

#include <stdio.h>
#include <stdlib.h>

#define WARN_EVERY_US (300 * SECOND_US)

enum {
    /* Past this, a mere report pins no upstream, so that the registry can still evict some. */
    MOST_PINNED_REPORTS = 256,
    NUMBER_SIZE = 32,
};

enum argument {
    ARGUMENT_BURST,
    ARGUMENT_MIN_PER_SECOND,
    ARGUMENT_RATIO,
    ARGUMENT_REFUND,
    ARGUMENT_EARNED,
    ARGUMENT_WANTED,
    ARGUMENT_FIRST_AGE,
    ARGUMENT_LAST_AGE,
    ARGUMENT_COUNT,
};

enum reply_part {
    REPLY_GRANTED,
    REPLY_MILLITOKENS,
    REPLY_DIFFERS,
    REPLY_PARTS,
};

struct order {
    struct call call;
    struct member *member;
    struct upstream *upstream; /* pinned; NULL when nobody needs the reply */
    int wanted;
    char *key;
    char numbers[ARGUMENT_COUNT][NUMBER_SIZE];
};

static bool makes_sense(const redisReply *reply, int wanted)
{
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != REPLY_PARTS) {
        return false;
    }
    for (size_t i = 0; i < REPLY_PARTS; i++) {
        if (reply->element[i]->type != REDIS_REPLY_INTEGER || reply->element[i]->integer < 0) {
            return false;
        }
    }
    return reply->element[REPLY_GRANTED]->integer <= wanted;
}

static void warn_of_settings(struct member *member, const struct upstream *upstream)
{
    if (loop_now_us() >= member->quiet_until_us) {
        member->quiet_until_us = loop_now_us() + WARN_EVERY_US;
        LOG(LEVEL_WARN, "fleet budget settings differ", LOG_TEXT("upstream", upstream->name),
            LOG_TEXT("detail", "another sidecar has other settings, and each applies its own"));
    }
}

static void fill(const struct order *order, const redisReply *reply)
{
    struct upstream *upstream = order->upstream;
    double tokens = (double)reply->element[REPLY_MILLITOKENS]->integer / 1000;
    upstream_lock(upstream);
    protection_note_fleet_tokens(&upstream->protection, tokens, loop_now_us());
    protection_fill_order(&upstream->protection, order->wanted,
                          (int)reply->element[REPLY_GRANTED]->integer, loop_now_us());
    upstream_unlock(upstream);
    if (reply->element[REPLY_DIFFERS]->integer != 0) {
        warn_of_settings(order->member, upstream);
    }
}

/* With no reply the member is about to fall back, which answers every waiter. */
static bool on_reply(struct call *call, const redisReply *reply)
{
    struct order *order = CONTAINER_OF(call, struct order, call);
    bool sensible = reply == NULL || makes_sense(reply, order->wanted);
    if (order->upstream != NULL) {
        if (reply != NULL && sensible) {
            fill(order, reply);
        }
        upstream_unpin(order->upstream);
    }
    free(order->key);
    free(order);
    return sensible;
}

static double age_seconds(int64_t time_us)
{
    return (double)time_max(loop_now_us() - time_us, 0) / SECOND_US;
}

static struct order *order_new(struct member *member, const char *upstream,
                               const struct budget_settings *settings, struct fleet_order asked)
{
    struct order *order = malloc(sizeof *order);
    char *key = script_budget_key(member->settings->name, upstream);
    if (order == NULL || key == NULL) {
        free(order);
        free(key);
        return NULL;
    }
    *order = (struct order){.call = {on_reply, key, {member->id}},
                            .member = member,
                            .wanted = asked.wanted,
                            .key = key};
    const double numbers[ARGUMENT_COUNT] = {
        [ARGUMENT_BURST] = settings->burst,
        [ARGUMENT_MIN_PER_SECOND] = settings->min_per_second,
        [ARGUMENT_RATIO] = settings->ratio,
        [ARGUMENT_REFUND] = settings->refund,
        [ARGUMENT_EARNED] = asked.earned,
        [ARGUMENT_WANTED] = asked.wanted,
        [ARGUMENT_FIRST_AGE] = age_seconds(asked.first_earned_us),
        [ARGUMENT_LAST_AGE] = age_seconds(asked.last_earned_us),
    };
    for (int i = 0; i < ARGUMENT_COUNT; i++) {
        (void)snprintf(order->numbers[i], NUMBER_SIZE, "%.12g", numbers[i]);
        order->call.arguments[1 + i] = order->numbers[i];
    }
    return order;
}

static void refuse(struct upstream *upstream, int wanted)
{
    upstream_lock(upstream);
    protection_fill_order(&upstream->protection, wanted, 0, loop_now_us());
    upstream_unlock(upstream);
}

void order_place(struct member *member, struct upstream *upstream)
{
    if (member->standing != STANDING_JOINED) {
        return;
    }
    upstream_lock(upstream);
    struct fleet_order asked = protection_take_order(&upstream->protection);
    struct budget_settings settings = upstream->protection.settings.budget;
    upstream_unlock(upstream);
    if (asked.wanted == 0 && asked.earned == 0) {
        return;
    }
    struct order *order = order_new(member, upstream->name, &settings, asked);
    if (order == NULL) {
        refuse(upstream, asked.wanted);
        return;
    }
    if (asked.wanted > 0 || member->link.pending < MOST_PINNED_REPORTS) {
        upstream_pin(upstream);
        order->upstream = upstream;
    }
    link_call(&member->link, &order->call);
}

static void on_visit(struct upstream *upstream, void *member)
{
    order_place(member, upstream);
}

void order_place_all(struct member *member)
{
    registry_visit(member->registry, on_visit, member);
}
