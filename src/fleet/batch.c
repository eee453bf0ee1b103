/* Turns an upstream's earned and wanted tokens into a command, and applies the reply. */
#include "fleet/batch.h"

#include "fleet/script.h"
#include "observe/log.h"

#include <stdio.h>
#include <stdlib.h>

#define WARN_EVERY_US (300 * SECOND_US)

enum {
    /* With this many commands pending, a batch that wants no tokens does not pin its upstream,
     * so that the registry can still evict some. */
    MAX_PINNED_BATCHES = 256,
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
    REPLY_DIFFERENCE,
    REPLY_PARTS,
};

struct batch {
    struct script_run run;
    struct batch_sender *sender;
    struct upstream *upstream; /* pinned; NULL when nobody needs the reply */
    int wanted;
    char *key;
    char numbers[ARGUMENT_COUNT][NUMBER_SIZE];
};

static bool is_valid(const redisReply *reply, int wanted)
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

static void warn_of_settings(struct batch_sender *sender, const struct upstream *upstream)
{
    if (loop_now_us() >= sender->quiet_until_us) {
        sender->quiet_until_us = loop_now_us() + WARN_EVERY_US;
        LOG(LEVEL_WARN, "fleet budget settings differ", LOG_TEXT("upstream", upstream->name),
            LOG_TEXT("detail", "another sidecar has other settings, and each applies its own"));
    }
}

/* The first release's default is 0.1, so every rollout from it meets this, and nothing is wrong. */
static void note_ratio(struct batch_sender *sender, const struct upstream *upstream)
{
    if (!sender->ratio_noted) {
        sender->ratio_noted = true;
        LOG(LEVEL_INFO, "fleet budget ratios differ", LOG_TEXT("upstream", upstream->name),
            LOG_TEXT("detail",
                     "ratio is auto here but not on another sidecar; each earns at its own"));
    }
}

static void apply_reply(const struct batch *batch, const redisReply *reply)
{
    struct upstream *upstream = batch->upstream;
    double tokens = (double)reply->element[REPLY_MILLITOKENS]->integer / 1000;
    upstream_lock(upstream);
    budget_note_fleet_tokens(&upstream->protection.budget, tokens, loop_now_us());
    budget_fill_order(&upstream->protection.budget, batch->wanted,
                      (int)reply->element[REPLY_GRANTED]->integer, loop_now_us());
    bool automatic = upstream->protection.settings.budget.ratio == AUTO;
    upstream_unlock(upstream);
    long long difference = reply->element[REPLY_DIFFERENCE]->integer;
    if (difference == DIFFERENCE_RATIO_ALONE && automatic) {
        note_ratio(batch->sender, upstream);
    } else if (difference != DIFFERENCE_NONE) {
        warn_of_settings(batch->sender, upstream);
    }
}

/* With no reply the session is about to fall back, which answers every waiter. */
static bool on_reply(struct script_run *run, const redisReply *reply)
{
    struct batch *batch = CONTAINER_OF(run, struct batch, run);
    bool valid = reply == NULL || is_valid(reply, batch->wanted);
    if (batch->upstream != NULL) {
        if (reply != NULL && valid) {
            apply_reply(batch, reply);
        }
        upstream_unpin(batch->upstream);
    }
    free(batch->key);
    free(batch);
    return valid;
}

static double age_seconds(int64_t time_us)
{
    return (double)time_max(loop_now_us() - time_us, 0) / SECOND_US;
}

static struct batch *batch_new(struct batch_sender *sender, const char *upstream,
                               const struct budget_settings *settings, struct fleet_order order)
{
    struct batch *batch = malloc(sizeof *batch);
    char *key = script_budget_key(sender->primary->settings->name, upstream);
    if (batch == NULL || key == NULL) {
        free(batch);
        free(key);
        return NULL;
    }
    *batch =
        (struct batch){.run = {.on_reply = on_reply, .key = key, .arguments = {sender->sidecar_id}},
                       .sender = sender,
                       .wanted = order.wanted,
                       .key = key};
    const double numbers[ARGUMENT_COUNT] = {
        [ARGUMENT_BURST] = settings->burst,
        [ARGUMENT_MIN_PER_SECOND] = settings->min_per_second,
        [ARGUMENT_RATIO] = budget_highest_ratio(settings),
        [ARGUMENT_REFUND] = settings->refund,
        [ARGUMENT_EARNED] = order.earned,
        [ARGUMENT_WANTED] = order.wanted,
        [ARGUMENT_FIRST_AGE] = age_seconds(order.first_earned_us),
        [ARGUMENT_LAST_AGE] = age_seconds(order.last_earned_us),
    };
    for (int i = 0; i < ARGUMENT_COUNT; i++) {
        (void)snprintf(batch->numbers[i], NUMBER_SIZE, "%.12g", numbers[i]);
        batch->run.arguments[1 + i] = batch->numbers[i];
    }
    return batch;
}

static void refuse(struct upstream *upstream, int wanted)
{
    upstream_lock(upstream);
    budget_fill_order(&upstream->protection.budget, wanted, 0, loop_now_us());
    upstream_unlock(upstream);
}

void batch_send(struct batch_sender *sender, struct upstream *upstream)
{
    upstream_lock(upstream);
    struct fleet_order order = budget_take_order(&upstream->protection.budget);
    struct budget_settings settings = upstream->protection.settings.budget;
    upstream_unlock(upstream);
    if (order.wanted == 0 && order.earned == 0) {
        return;
    }
    struct batch *batch = batch_new(sender, upstream->name, &settings, order);
    if (batch == NULL) {
        refuse(upstream, order.wanted);
        return;
    }
    if (order.wanted > 0 || sender->primary->link.pending < MAX_PINNED_BATCHES) {
        upstream_pin(upstream);
        batch->upstream = upstream;
    }
    primary_run(sender->primary, &batch->run);
}

static void on_visit(struct upstream *upstream, void *sender)
{
    batch_send(sender, upstream);
}

void batch_send_all(struct batch_sender *sender, struct registry *registry)
{
    registry_visit(registry, on_visit, sender);
}
