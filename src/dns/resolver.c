/*
 * The cache has one record for each name: its last addresses, and the lookups that wait for newer
 * ones. Only an answer replaces a family's addresses, so they serve through an outage (RFC 8767).
 */
#include "dns/resolver.h"

#include "base/table.h"
#include "dns/channel.h"

#include <stdlib.h>
#include <sys/param.h>

/* Short, so that a request's later retries ask again. */
#define MISS_TTL_US SECOND_US
#define FAILURE_TTL_US (250 * MILLISECOND_US)
#define MAX_STALE_US (3600 * SECOND_US)
/* How long a question may keep lookups from stale addresses. It outlasts the channel's grace. */
#define STALE_WAIT_US (750 * MILLISECOND_US)
/* For this long after a failure, stale addresses serve with no wait. */
#define OUTAGE_US (30 * SECOND_US)
/* With a TTL of 0, every peek would otherwise send a question. */
#define MIN_REFRESH_US SECOND_US
#define REFRESH_AFTER_FAILURE_US (2 * SECOND_US)

struct record {
    struct table_entry entry;
    struct list link;
    struct list waiters;
    struct resolver *resolver;
    struct question question;
    struct task stale_timer;
    int64_t answered_us;
    int64_t fresh_until_us; /* until then, a lookup takes what is here */
    int64_t overdue_us;     /* from then, it takes addresses rather than wait for the question */
    int64_t refresh_us;     /* from then, any use asks again in the background */
    enum dns_status status; /* the worse of the two families' */
    struct rrset sets[FAMILY_COUNT];
    char host[];
};

struct resolver {
    struct channel *channel;
    struct table records;
    struct list by_use; /* least recently used first */
    size_t open_count;
};

static bool has_addresses(const struct record *record)
{
    return record->sets[0].count + record->sets[1].count > 0;
}

static void lookup_end(struct lookup *lookup, enum failure failure, const char *cause)
{
    lookup->done = true;
    lookup->failure = failure;
    lookup->cause = cause;
}

static void lookup_add(struct lookup *lookup, const struct rrset *set, size_t index)
{
    if (index < set->count && lookup->count < LOOKUP_MAX_ADDRESSES) {
        struct address *address = &lookup->addresses[lookup->count++];
        *address = (struct address){.v6 = set->ips[index]};
        address->length =
            address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
        address->v6.sin6_port = htons(lookup->port); /* where sin_port is too */
    }
}

static void lookup_answer(struct lookup *lookup, const struct record *record)
{
    static const char *const causes[] = {
        [DNS_ANSWERED] = "no such host",
        [DNS_FAILED] = "the name server failed",
        [DNS_SILENT] = "the name server did not answer",
        [DNS_SHORTAGE] = "out of descriptors, memory or room for lookups",
    };
    lookup->answered_us = record->answered_us;
    lookup->count = 0;
    for (size_t i = 0; i < LOOKUP_MAX_ADDRESSES; i++) {
        lookup_add(lookup, &record->sets[0], i);
        lookup_add(lookup, &record->sets[1], i);
    }
    enum failure failure = record->status == DNS_SHORTAGE ? FAILURE_SHORTAGE : FAILURE_DNS;
    lookup_end(lookup, lookup->count ? FAILURE_NONE : failure,
               lookup->count ? NULL : causes[record->status]);
}

static void answer_waiters(struct record *record)
{
    LIST_EACH (node, &record->waiters) {
        struct lookup *lookup = CONTAINER_OF(node, struct lookup, link);
        list_remove(node);
        lookup_answer(lookup, record);
        task_wake(lookup->owner);
    }
}

static void run_stale_timer(struct task *task)
{
    struct record *record = CONTAINER_OF(task, struct record, stale_timer);
    if (loop_now_us() < record->overdue_us) {
        task_wake_at(task, record->overdue_us);
    } else if (has_addresses(record)) {
        answer_waiters(record);
    }
}

static void take_sets(struct record *record, const struct rrset sets[FAMILY_COUNT])
{
    int64_t now_us = loop_now_us();
    int64_t until_us = NEVER_US;
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        if (sets[i].status == DNS_ANSWERED) {
            record->sets[i] = sets[i];
            record->answered_us = now_us;
            until_us = time_min(until_us, sets[i].count ? sets[i].expires_us : NEVER_US);
        } else {
            until_us = time_min(until_us, now_us + OUTAGE_US);
        }
    }
    record->status = MAX(sets[0].status, sets[1].status);
    record->fresh_until_us = has_addresses(record) ? until_us : 0;
}

static void on_answer(struct question *question, const struct rrset sets[FAMILY_COUNT])
{
    struct record *record = CONTAINER_OF(question, struct record, question);
    int64_t now_us = loop_now_us();
    take_sets(record, sets);
    record->overdue_us = now_us;
    if (has_addresses(record) || !question->open) {
        answer_waiters(record);
    }
    if (question->open) {
        return;
    }
    record->resolver->open_count--;
    bool answered = record->status == DNS_ANSWERED;
    if (!has_addresses(record) && record->status != DNS_SHORTAGE) {
        record->fresh_until_us = now_us + (answered ? MISS_TTL_US : FAILURE_TTL_US);
    }
    record->refresh_us = answered ? time_max(record->fresh_until_us, now_us + MIN_REFRESH_US)
                                  : now_us + REFRESH_AFTER_FAILURE_US;
}

static void ask(struct record *record)
{
    record->resolver->open_count++;
    record->overdue_us = loop_now_us() + STALE_WAIT_US;
    record->question.found_step = has_addresses(record) ? record->question.found_step : 0;
    channel_ask(record->resolver->channel, &record->question);
}

/* Asks on behalf of later callers. Half of the room is kept for those who cannot go on without. */
static void refresh(struct record *record)
{
    if (!record->question.open && loop_now_us() >= record->refresh_us &&
        record->resolver->open_count < RESOLVER_MAX_QUESTIONS / 2) {
        ask(record);
    }
}

static void record_free(struct record *record)
{
    table_remove(&record->resolver->records, &record->entry);
    list_remove(&record->link);
    task_fini(&record->stale_timer);
    free(record);
}

static struct record *record_new(struct resolver *resolver, struct str host)
{
    for (struct list *node = resolver->by_use.next;
         resolver->records.count >= RESOLVER_MAX_NAMES;) {
        struct record *oldest = CONTAINER_OF(node, struct record, link);
        node = node->next;
        if (!oldest->question.open) {
            record_free(oldest);
        }
    }
    struct record *record = calloc(1, sizeof *record + host.len + 1);
    if (!record) {
        return NULL;
    }
    memcpy(record->host, host.ptr, host.len);
    if (!table_insert(&resolver->records, &record->entry, str_from(record->host))) {
        free(record);
        return NULL;
    }
    record->resolver = resolver;
    record->question = (struct question){.host = record->host, .on_answer = on_answer};
    list_init(&record->link);
    list_init(&record->waiters);
    task_init(&record->stale_timer, run_stale_timer);
    return record;
}

/* Finds or makes the record, less the addresses that are too stale. NULL when memory is short. */
static struct record *use_record(struct resolver *resolver, struct str host)
{
    struct table_entry *entry = table_find(&resolver->records, host);
    struct record *record =
        entry ? CONTAINER_OF(entry, struct record, entry) : record_new(resolver, host);
    if (record) {
        list_remove(&record->link);
        list_append(&resolver->by_use, &record->link);
        for (struct rrset *set = record->sets; set < record->sets + FAMILY_COUNT; set++) {
            if (set->count > 0 && loop_now_us() >= set->expires_us + MAX_STALE_US) {
                set->count = 0;
                record->fresh_until_us = 0;
            }
        }
    }
    return record;
}

static void lookup_name(struct lookup *lookup, struct record *record)
{
    bool open = record->question.open;
    bool full = !open && record->resolver->open_count == RESOLVER_MAX_QUESTIONS;
    bool overdue = open && loop_now_us() >= record->overdue_us;
    if (loop_now_us() < record->fresh_until_us || (has_addresses(record) && (overdue || full))) {
        lookup_answer(lookup, record);
        refresh(record);
    } else if (full) {
        lookup_end(lookup, FAILURE_SHORTAGE, "too many names are being looked up");
    } else {
        lookup->shared = !list_is_empty(&record->waiters);
        list_append(&record->waiters, &lookup->link);
        if (!open) {
            ask(record);
        }
        task_wake_at(&record->stale_timer, record->overdue_us);
    }
}

void lookup_start(struct lookup *lookup, struct resolver *resolver, const struct origin *origin,
                  struct task *owner)
{
    list_init(&lookup->link);
    lookup->owner = owner;
    lookup->port = origin->port;
    lookup->named = lookup->done = lookup->shared = false;
    lookup->count = 0;
    bool local = origin->scheme == SCHEME_UNIX;
    if (local ? address_from_path(lookup->addresses, origin->host)
              : address_from_ip(lookup->addresses, origin->host, origin->port)) {
        lookup->count = 1;
        lookup_end(lookup, FAILURE_NONE, NULL);
    } else if (local) {
        lookup_end(lookup, FAILURE_DNS, "the socket's path is too long");
    } else {
        lookup->named = true;
        struct record *record = use_record(resolver, str_from(origin->host));
        if (record) {
            lookup_name(lookup, record);
        } else {
            lookup_end(lookup, FAILURE_SHORTAGE, "out of memory");
        }
    }
}

void lookup_fini(struct lookup *lookup)
{
    if (lookup->owner) {
        list_remove(&lookup->link);
    }
}

bool resolver_peek(struct resolver *resolver, const struct origin *origin, int64_t since_us,
                   struct lookup *lookup)
{
    struct record *record = use_record(resolver, str_from(origin->host));
    if (!record) {
        return false;
    }
    refresh(record);
    if (record->answered_us <= since_us || !has_addresses(record)) {
        return false;
    }
    lookup->port = origin->port;
    lookup_answer(lookup, record);
    return true;
}

static void replace_channel(struct resolver *resolver, struct channel *channel)
{
    channel_free(resolver->channel);
    resolver->channel = channel;
    resolver->open_count = 0;
    LIST_EACH (node, &resolver->by_use) {
        struct record *record = CONTAINER_OF(node, struct record, link);
        if (list_is_empty(&record->waiters)) {
            record_free(record);
        } else {
            record->sets[0].count = record->sets[1].count = 0;
            ask(record);
        }
    }
}

bool resolver_configure(struct resolver *resolver, const struct address_list *servers,
                        struct error *error)
{
    struct channel *channel = channel_new(servers, error);
    if (!channel) {
        return false;
    }
    if (resolver->channel && channel_equal(resolver->channel, channel)) {
        channel_free(channel);
    } else {
        replace_channel(resolver, channel);
    }
    return true;
}

struct resolver *resolver_new(const struct address_list *servers, struct error *error)
{
    struct resolver *resolver = calloc(1, sizeof *resolver);
    if (!resolver) {
        error_set(error, "out of memory");
        return NULL;
    }
    list_init(&resolver->by_use);
    if (!resolver_configure(resolver, servers, error)) {
        free(resolver);
        return NULL;
    }
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    if (resolver) {
        replace_channel(resolver, NULL);
        table_fini(&resolver->records);
        free(resolver);
    }
}
