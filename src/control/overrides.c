/* Only this thread writes an upstream's overrides, so it reads them without the lock. */
#include "control/overrides.h"

#include "base/units.h"
#include "config/route.h"
#include "observe/log.h"

#include <stdlib.h>

struct entry {
    struct list link;
    struct upstream *upstream; /* pinned */
};

struct receipt {
    struct output output;
    json_t *item;
};

/* ---- The list ---- */

static struct entry *entry_at(struct list *node)
{
    return CONTAINER_OF(node, struct entry, link);
}

static bool is_overridden(const struct upstream *upstream)
{
    return upstream->overrides.breaker_until_us != 0 || upstream->overrides.faults_until_us != 0;
}

/* It is harmless to add one that no order follows: tend takes that out again. */
static bool add_entry(struct override_list *list, struct upstream *upstream, struct error *error)
{
    if (list->count >= MAX_OVERRIDDEN) {
        return error_set(error, "too many upstreams have orders: the limit is %d", MAX_OVERRIDDEN);
    }
    struct entry *entry = malloc(sizeof *entry);
    if (!entry) {
        return error_set(error, "out of memory");
    }
    entry->upstream = upstream;
    upstream_pin(upstream);
    list_append(&list->all, &entry->link);
    list->count++;
    return true;
}

static void remove_entry(struct override_list *list, struct entry *entry)
{
    upstream_unpin(entry->upstream);
    list_remove(&entry->link);
    list->count--;
    free(entry);
}

/* ---- Changes ---- */

/* Ends are warnings too, so that no level shows a beginning without its end. */
static void end_order(struct upstream *upstream, enum order_kind kind, const char *cause)
{
    struct overrides overrides = upstream->overrides;
    int64_t *until_us =
        kind == ORDER_BREAKER ? &overrides.breaker_until_us : &overrides.faults_until_us;
    if (*until_us == 0) {
        return;
    }
    *until_us = 0;
    if (kind == ORDER_BREAKER) {
        overrides.breaker = FORCE_NONE;
    }
    upstream_override(upstream, &overrides);
    LOG(LEVEL_WARN, kind == ORDER_BREAKER ? "breaker released" : "faults off",
        LOG_TEXT("upstream", upstream->name), LOG_TEXT("cause", cause));
}

static void begin_order(struct upstream *upstream, const struct order *order)
{
    char span[UNITS_TEXT_SIZE];
    char faults[FAULTS_TEXT_SIZE];
    struct overrides overrides = upstream->overrides;
    units_format_duration(order->span_us, span);
    if (order->kind == ORDER_BREAKER) {
        overrides.breaker = order->breaker;
        overrides.breaker_until_us = loop_now_us() + order->span_us;
        LOG(LEVEL_WARN, "breaker forced", LOG_TEXT("upstream", upstream->name),
            LOG_TEXT("state", breaker_force_name(order->breaker)), LOG_TEXT("for", span));
    } else {
        overrides.faults = order->faults;
        overrides.faults_until_us = loop_now_us() + order->span_us;
        LOG(LEVEL_WARN, "faults on", LOG_TEXT("upstream", upstream->name),
            LOG_TEXT("faults", faults_describe(&order->faults, faults)), LOG_TEXT("for", span));
    }
    upstream_override(upstream, &overrides);
}

static void end_when_due(struct task *task, struct upstream *upstream, enum order_kind kind,
                         int64_t until_us)
{
    if (until_us > loop_now_us()) {
        task_wake_at(task, until_us);
    } else {
        end_order(upstream, kind, "expired");
    }
}

static void tend(struct task *task)
{
    struct override_list *list = CONTAINER_OF(task, struct override_list, task);
    LIST_EACH (node, &list->all) {
        struct upstream *upstream = entry_at(node)->upstream;
        end_when_due(task, upstream, ORDER_BREAKER, upstream->overrides.breaker_until_us);
        end_when_due(task, upstream, ORDER_FAULT, upstream->overrides.faults_until_us);
        if (!is_overridden(upstream)) {
            remove_entry(list, entry_at(node));
        }
    }
}

/* ---- The answer ---- */

static const char *summarize(const struct upstream *upstream, const struct order *order,
                             struct error *line)
{
    char span[UNITS_TEXT_SIZE];
    char faults[FAULTS_TEXT_SIZE];
    const struct fault_settings *configured = &upstream->configured_faults.first;
    units_format_duration(order->span_us, span);
    if (order->kind == ORDER_BREAKER && order->breaker == FORCE_NONE) {
        error_set(line, "the breaker is automatic");
    } else if (order->kind == ORDER_BREAKER) {
        error_set(line, "the breaker is forced %s for %s, so %s",
                  breaker_force_name(order->breaker), span,
                  order->breaker == FORCE_OPEN ? "every request is refused" : "none is shut out");
    } else if (order->span_us > 0) {
        error_set(line, "%s, for %s%s", faults_describe(&order->faults, faults), span,
                  faults_are_on(configured) ? ", in place of the configured faults" : "");
    } else if (faults_are_on(configured)) {
        error_set(line, "only the configured faults are on; --share 0 suspends those");
    } else {
        error_set(line, "faults are off");
    }
    return line->text;
}

static json_t *faults_json(const struct fault_settings *faults)
{
    return json_pack("{sf si sf sb}", "share", faults->share, "status", faults->status, "delay_ms",
                     (double)faults->delay_us / MILLISECOND_US, "reset", faults->reset);
}

static json_t *receipt_json(const struct upstream *upstream, const struct order *order)
{
    struct error line;
    json_t *setting = json_null();
    if (order->kind == ORDER_BREAKER) {
        setting = json_string(breaker_force_name(order->breaker));
    } else if (order->span_us > 0) {
        setting = faults_json(&order->faults);
    }
    return json_pack("{ss so sf ss}", "upstream", upstream->name,
                     order->kind == ORDER_BREAKER ? "breaker" : "faults", setting, "seconds",
                     (double)order->span_us / SECOND_US, "summary",
                     summarize(upstream, order, &line));
}

static enum output_step receipt_next(struct output *output, json_t **item, struct error *error)
{
    (void)error;
    struct receipt *receipt = CONTAINER_OF(output, struct receipt, output);
    *item = receipt->item;
    receipt->item = NULL;
    return *item ? OUTPUT_ITEM : OUTPUT_DONE;
}

static void receipt_end(struct output *output)
{
    struct receipt *receipt = CONTAINER_OF(output, struct receipt, output);
    json_decref(receipt->item);
    free(receipt);
}

static struct output *receipt_new(const struct upstream *upstream, const struct order *order,
                                  struct error *error)
{
    struct receipt *receipt = malloc(sizeof *receipt);
    json_t *item = receipt ? receipt_json(upstream, order) : NULL;
    if (!item) {
        free(receipt);
        error_set(error, "out of memory");
        return NULL;
    }
    *receipt = (struct receipt){{.next = receipt_next, .end = receipt_end}, item};
    return &receipt->output;
}

struct output *override_list_apply(struct override_list *list, struct upstream *upstream,
                                   const struct order *order, struct error *error)
{
    bool begins = order->span_us > 0;
    bool ready = !begins || is_overridden(upstream) || add_entry(list, upstream, error);
    struct output *receipt = ready ? receipt_new(upstream, order, error) : NULL;
    if (receipt && begins) {
        begin_order(upstream, order);
    } else if (receipt) {
        end_order(upstream, order->kind, "command");
    }
    tend(&list->task);
    return receipt;
}

void override_list_prune(struct override_list *list, const struct config *config)
{
    LIST_EACH (node, &list->all) {
        struct upstream *upstream = entry_at(node)->upstream;
        if (upstream->listed && !route_name(config, upstream->name)) {
            end_order(upstream, ORDER_BREAKER, "removed");
            end_order(upstream, ORDER_FAULT, "removed");
            remove_entry(list, entry_at(node));
        }
    }
}

void override_list_init(struct override_list *list)
{
    task_init(&list->task, tend);
    list_init(&list->all);
    list->count = 0;
}

void override_list_fini(struct override_list *list)
{
    LIST_EACH (node, &list->all) {
        remove_entry(list, entry_at(node));
    }
    task_fini(&list->task);
}
