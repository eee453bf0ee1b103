/* One record for each name: its latest answer, and the lookups that wait for the next. */
#include "dns/resolver.h"

#include "base/table.h"
#include "dns/channel.h"
#include "io/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_TTL_US (3600 * SECOND_US)
#define HOSTS_FILE_TTL_US SECOND_US
/* Short, so that a request's later retries ask again. */
#define MISS_TTL_US SECOND_US
#define SERVER_FAILURE_TTL_US (250 * MILLISECOND_US)
/* With a TTL of 0, every use of a pooled connection would otherwise send a question. */
#define MIN_RECHECK_US SECOND_US
/* The half that an answer may have lost could be the only one that this host can reach. */
#define DOUBTFUL_RECHECK_US (5 * SECOND_US)

union ip {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct record {
    struct table_entry entry;
    struct list link; /* in resolver.answered, unless its question is open */
    struct list waiters;
    struct resolver *resolver;
    bool asking;  /* an answer that comes this soon did not come from the network */
    bool interim; /* after an early answer, the addresses serve until the question closes */
    int64_t answered_us;
    int64_t expires_us;
    int64_t recheck_us;
    enum failure failure;
    const char *cause;
    size_t count; /* a failure keeps these, to judge pooled connections by */
    union ip addresses[LOOKUP_MAX_ADDRESSES];
    char host[];
};

struct resolver {
    struct resolver_channel *channel;
    struct table records;
    struct list answered; /* least recently used first */
    size_t open_count;
};

static bool record_is_open(const struct record *record)
{
    return list_is_empty(&record->link);
}

static void record_free(struct record *record)
{
    table_remove(&record->resolver->records, &record->entry);
    list_remove(&record->link);
    free(record);
}

static struct record *record_new(struct resolver *resolver, struct str host)
{
    if (resolver->records.count >= RESOLVER_MAX_NAMES) {
        record_free(CONTAINER_OF(resolver->answered.next, struct record, link));
    }
    struct record *record = calloc(1, sizeof *record + host.len + 1);
    if (!record) {
        return NULL;
    }
    memcpy(record->host, host.ptr, host.len);
    if (!table_insert(&resolver->records, &record->entry, (struct str){record->host, host.len})) {
        free(record);
        return NULL;
    }
    record->resolver = resolver;
    list_append(&resolver->answered, &record->link);
    list_init(&record->waiters);
    return record;
}

/* Returns where the search for the family's next address goes on. */
static const struct ares_addrinfo_node *
take_address(struct record *record, const struct ares_addrinfo_node *node, int family)
{
    while (node && node->ai_family != family) {
        node = node->ai_next;
    }
    if (!node || record->count == LOOKUP_MAX_ADDRESSES) {
        return NULL;
    }
    memcpy(&record->addresses[record->count++], node->ai_addr, node->ai_addrlen);
    return node->ai_next;
}

static void take_addresses(struct record *record, const struct ares_addrinfo *answer)
{
    const struct ares_addrinfo_node *v4 = answer->nodes;
    const struct ares_addrinfo_node *v6 = answer->nodes;
    record->count = 0;
    while (v4 || v6) {
        v4 = take_address(record, v4, AF_INET);
        v6 = take_address(record, v6, AF_INET6);
    }
}

static int64_t shortest_ttl_us(const struct ares_addrinfo *answer)
{
    int64_t ttl_us = MAX_TTL_US;
    for (const struct ares_addrinfo_node *node = answer->nodes; node; node = node->ai_next) {
        ttl_us = time_min(ttl_us, node->ai_ttl * SECOND_US);
    }
    for (const struct ares_addrinfo_cname *alias = answer->cnames; alias; alias = alias->next) {
        ttl_us = time_min(ttl_us, alias->ttl * SECOND_US);
    }
    return ttl_us;
}

/* c-ares reports a socket or hosts file that it could not open as a dead server or a miss. */
static bool descriptors_are_short(void)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return socket_is_shortage(errno);
    }
    close(fd);
    return false;
}

/* Returns how long the failure may be cached. */
static int64_t take_failure(struct record *record, int status)
{
    if (status == ARES_ENOMEM || descriptors_are_short()) {
        record->failure = FAILURE_SHORTAGE;
        record->cause = "out of descriptors or memory";
        return 0;
    }
    record->failure = FAILURE_DNS;
    switch (status) {
    case ARES_SUCCESS:
    case ARES_ENODATA:
    case ARES_ENOTFOUND:
    case ARES_EBADNAME:
        record->cause = "no such host";
        return MISS_TTL_US;
    case ARES_ETIMEOUT:
        record->cause = "the name server did not answer";
        return SERVER_FAILURE_TTL_US;
    default:
        record->cause = "the name server failed";
        return SERVER_FAILURE_TTL_US;
    }
}

static bool record_is_fresh(const struct record *record)
{
    return record->interim || loop_now_us() < record->expires_us;
}

static bool record_has(const struct record *record, int family)
{
    for (size_t i = 0; i < record->count; i++) {
        if (record->addresses[i].any.sa_family == family) {
            return true;
        }
    }
    return false;
}

/* 1 if only the answer has the family, -1 if only the record has it, and otherwise 0. */
static int gain(const struct record *record, const struct answer *answer, int family)
{
    const struct ares_addrinfo_node *node = answer->found->nodes;
    while (node && node->ai_family != family) {
        node = node->ai_next;
    }
    return (node != NULL) - record_has(record, family);
}

/* A doubtful answer must not spoil addresses that are still good. */
static bool is_worth_taking(const struct record *record, const struct answer *answer)
{
    if (!answer->doubtful || record->failure != FAILURE_NONE) {
        return true;
    }
    int ipv4 = gain(record, answer, AF_INET);
    int ipv6 = gain(record, answer, AF_INET6);
    /* What an early answer gains may be from the wrong search domain. */
    if (!answer->early && (ipv4 > 0 || ipv6 > 0)) {
        return true;
    }
    if (ipv4 < 0 || ipv6 < 0) {
        return loop_now_us() >= record->expires_us;
    }
    /* IPv4 that waited in vain for IPv6 is older than the early answer. */
    return !record->interim || record_has(record, AF_INET6);
}

static void take_answer(struct record *record, const struct answer *answer)
{
    int64_t now_us = loop_now_us();
    if (answer->found && is_worth_taking(record, answer)) {
        take_addresses(record, answer->found);
        record->answered_us = now_us;
        record->failure = FAILURE_NONE;
        record->cause = NULL;
        record->expires_us =
            now_us + (record->asking ? HOSTS_FILE_TTL_US : shortest_ttl_us(answer->found));
    } else if (!record_is_fresh(record)) {
        record->expires_us = now_us + take_failure(record, answer->status);
    }
    record->interim = answer->early;
    record->recheck_us = time_max(record->expires_us, now_us + MIN_RECHECK_US);
    if (answer->doubtful || !answer->found) {
        record->recheck_us = time_min(record->recheck_us, now_us + DOUBTFUL_RECHECK_US);
    }
}

static void set_address(struct address *address, const union ip *ip, uint16_t port)
{
    if (ip->any.sa_family == AF_INET) {
        *address = (struct address){.v4 = ip->v4, .length = sizeof ip->v4};
        address->v4.sin_port = htons(port);
    } else {
        *address = (struct address){.v6 = ip->v6, .length = sizeof ip->v6};
        address->v6.sin6_port = htons(port);
    }
}

static void lookup_end(struct lookup *lookup, enum failure failure, const char *cause)
{
    lookup->done = true;
    lookup->failure = failure;
    lookup->cause = cause;
}

static void lookup_answer(struct lookup *lookup, const struct record *record)
{
    lookup->answered_us = record->answered_us;
    lookup->count = record->failure == FAILURE_NONE ? record->count : 0;
    for (size_t i = 0; i < lookup->count; i++) {
        set_address(&lookup->addresses[i], &record->addresses[i], lookup->port);
    }
    lookup_end(lookup, record->failure, record->cause);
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

static void ask(struct record *record);

static void on_answer(void *argument, const struct answer *answer)
{
    struct record *record = argument;
    if (answer->status == ARES_EDESTRUCTION && !list_is_empty(&record->waiters)) {
        ask(record); /* on the channel that takes this one's place */
        return;
    }
    take_answer(record, answer);
    answer_waiters(record);
    if (!answer->early) {
        record->resolver->open_count--;
        list_append(&record->resolver->answered, &record->link);
    }
}

static void ask(struct record *record)
{
    record->asking = true;
    resolver_channel_ask(record->resolver->channel, record->host, on_answer, record);
    record->asking = false;
}

static void open_question(struct record *record)
{
    list_remove(&record->link);
    record->resolver->open_count++;
    ask(record);
}

/* Asks on behalf of later callers. Half of the room is kept for those who cannot go on without. */
static void recheck(struct record *record)
{
    if (!record_is_open(record) && loop_now_us() >= record->recheck_us &&
        record->resolver->open_count < RESOLVER_MAX_QUESTIONS / 2) {
        open_question(record);
    }
}

/* A new record is one whose answer has expired. NULL when memory is short. */
static struct record *use_record(struct resolver *resolver, struct str host)
{
    struct table_entry *entry = table_find(&resolver->records, host);
    struct record *record =
        entry ? CONTAINER_OF(entry, struct record, entry) : record_new(resolver, host);
    if (record && !record_is_open(record)) {
        list_remove(&record->link);
        list_append(&resolver->answered, &record->link);
    }
    return record;
}

static void lookup_name(struct lookup *lookup, struct resolver *resolver, struct str host)
{
    struct record *record = use_record(resolver, host);
    if (!record) {
        lookup_end(lookup, FAILURE_SHORTAGE, "out of memory");
        return;
    }
    if (record_is_fresh(record)) {
        lookup_answer(lookup, record);
        recheck(record);
        return;
    }
    if (!record_is_open(record)) {
        if (resolver->open_count == RESOLVER_MAX_QUESTIONS) {
            lookup_end(lookup, FAILURE_SHORTAGE, "too many names are being looked up");
            return;
        }
        open_question(record);
    }
    if (record_is_open(record)) {
        lookup->shared = !list_is_empty(&record->waiters);
        list_append(&record->waiters, &lookup->link);
    } else {
        lookup_answer(lookup, record);
    }
}

void lookup_start(struct lookup *lookup, struct resolver *resolver, const struct origin *origin,
                  struct task *owner)
{
    list_init(&lookup->link);
    lookup->owner = owner;
    lookup->port = origin->port;
    lookup->named = false;
    lookup->done = false;
    lookup->shared = false;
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
        lookup_name(lookup, resolver, str_from(origin->host));
    }
}

void lookup_fini(struct lookup *lookup)
{
    if (lookup->owner) {
        list_remove(&lookup->link);
    }
}

/* An answer with nothing in the address's family may have lost that half, and proves nothing. */
static bool replaces(const struct record *record, const struct address *address, uint16_t port)
{
    for (size_t i = 0; i < record->count; i++) {
        struct address listed;
        set_address(&listed, &record->addresses[i], port);
        if (memcmp(&listed.any, &address->any, address->length) == 0) {
            return false;
        }
    }
    return record_has(record, address->any.sa_family);
}

bool resolver_has_moved(struct resolver *resolver, const struct origin *origin,
                        const struct address *address)
{
    struct record *record = use_record(resolver, str_from(origin->host));
    if (!record) {
        return false;
    }
    recheck(record);
    return replaces(record, address, origin->port);
}

bool resolver_peek(struct resolver *resolver, const struct origin *origin, int64_t since_us,
                   struct lookup *lookup)
{
    struct record *record = use_record(resolver, str_from(origin->host));
    if (!record) {
        return false;
    }
    recheck(record);
    if (record->answered_us <= since_us) {
        return false;
    }
    lookup->port = origin->port;
    lookup_answer(lookup, record);
    return lookup->count > 0;
}

static void replace_channel(struct resolver *resolver, struct resolver_channel *channel)
{
    struct resolver_channel *old = resolver->channel;
    resolver->channel = channel;
    resolver_channel_free(old);
    LIST_EACH (node, &resolver->answered) {
        record_free(CONTAINER_OF(node, struct record, link));
    }
}

bool resolver_configure(struct resolver *resolver, const struct address_list *servers,
                        struct error *error)
{
    struct resolver_channel *channel = resolver_channel_new(servers, error);
    if (channel) {
        replace_channel(resolver, channel);
    }
    return channel != NULL;
}

struct resolver *resolver_new(const struct address_list *servers, struct error *error)
{
    struct resolver *resolver = calloc(1, sizeof *resolver);
    if (!resolver) {
        error_set(error, "out of memory");
        return NULL;
    }
    list_init(&resolver->answered);
    if (!resolver_configure(resolver, servers, error)) {
        resolver_free(resolver);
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
