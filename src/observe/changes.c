/* Routes and callers appear as hashes: a path can hold a secret, and a caller is a credential. */
#include "observe/changes.h"

#include "observe/log.h"
#include "policy/budget.h"
#include "policy/replica.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    TEXT_SIZE = 24
};

static const char *id_text(uint64_t id, char text[TEXT_SIZE])
{
    snprintf(text, TEXT_SIZE, "%08" PRIx32, (uint32_t)id);
    return text;
}

static void log_breaker(const char *upstream, const struct change *change)
{
    char id[TEXT_SIZE];
    struct log_field fields[] = {
        LOG_TEXT("upstream", upstream),
        LOG_TEXT("state", change->breaker.state),
        LOG_TEXT("scope", change->breaker.scope),
        LOG_TEXT("key", id_text(change->breaker.id, id)),
    };
    bool open = strcmp(change->breaker.state, breaker_state_name(BREAKER_OPEN)) == 0;
    log_write(open ? LEVEL_WARN : LEVEL_INFO, "breaker", fields,
              COUNT_OF(fields) - (change->breaker.id == 0));
}

static void log_replica(const char *upstream, const struct replica *replica)
{
    char address[ADDRESS_TEXT_SIZE];
    bool named = replica->address.length > 0;
    struct log_field fields[] = {
        LOG_TEXT("upstream", upstream),
        LOG_TEXT("state", replica_health_name(replica->health)),
        LOG_TEXT("url", replica->url->name),
        LOG_TEXT("address", named ? address_format_ip(&replica->address, address) : ""),
    };
    log_write(replica_is_serving(replica) ? LEVEL_INFO : LEVEL_WARN, "replica", fields,
              COUNT_OF(fields) - !named);
}

void log_change(const char *upstream, const struct change *change)
{
    char text[TEXT_SIZE];
    switch (change->kind) {
    case CHANGE_BREAKER:
        log_breaker(upstream, change);
        break;
    case CHANGE_REPLICA:
        log_replica(upstream, change->replica);
        break;
    case CHANGE_RATIO:
        snprintf(text, sizeof text, "%g", change->ratio);
        LOG(change->ratio < BUDGET_GENEROUS_RATIO ? LEVEL_WARN : LEVEL_INFO, "budget",
            LOG_TEXT("upstream", upstream), LOG_TEXT("ratio", text));
        break;
    case CHANGE_LIMIT:
        snprintf(text, sizeof text, "%d", change->limit);
        LOG(change->limit > 0 ? LEVEL_WARN : LEVEL_INFO, "limit", LOG_TEXT("upstream", upstream),
            LOG_TEXT("max_concurrent", change->limit > 0 ? text : "none"));
        break;
    case CHANGE_HOLD:
        LOG(LEVEL_INFO, "hold", LOG_TEXT("upstream", upstream),
            LOG_TEXT("state", change->hold.wait_us > 0 ? "began" : "ended"),
            LOG_TEXT("key", id_text(change->hold.id, text)),
            LOG_NUMBER("wait_ms", change->hold.wait_us / MILLISECOND_US));
        break;
    }
}
