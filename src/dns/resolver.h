/* Host names to addresses, on the calling thread's loop, with a bounded cache. */
#pragma once

#include "config/config.h"
#include "http/failure.h"
#include "io/loop.h"

enum {
    LOOKUP_MAX_ADDRESSES = 16,
    RESOLVER_MAX_NAMES = 4096,     /* past it, the least recently used answer is forgotten */
    RESOLVER_MAX_QUESTIONS = 1024, /* names being looked up at once; past it, FAILURE_SHORTAGE */
};

struct resolver;

struct lookup {
    struct list link;
    struct task *owner;
    uint16_t port;
    bool named; /* and not a literal or a Unix path */
    bool done;
    enum failure failure; /* FAILURE_DNS or FAILURE_SHORTAGE when there is no address */
    const char *cause;    /* a constant phrase, with a failure */
    bool shared;          /* it waited for a question that another lookup had asked */
    int64_t answered_us;  /* when the addresses of a name arrived */
    size_t count;
    struct address addresses[LOOKUP_MAX_ADDRESSES]; /* in the order to try, families alternating */
};

/* Belongs to the calling thread's loop. No servers means resolv.conf. */
struct resolver *resolver_new(const struct address_list *servers, struct error *error);

/*
 * Reads resolv.conf again. If the servers or the search domains have changed, it empties the cache
 * and lookups under way start over.
 */
bool resolver_configure(struct resolver *resolver, const struct address_list *servers,
                        struct error *error);

/* No lookup may be waiting. */
void resolver_free(struct resolver *resolver);

/* Either `done` on return, as for a literal, a Unix path or a cached name, or wakes `owner`. */
void lookup_start(struct lookup *lookup, struct resolver *resolver, const struct origin *origin,
                  struct task *owner);

/* Harmless on a lookup that is all zeros. */
void lookup_fini(struct lookup *lookup);

/*
 * Fills in `lookup` from the name's latest addresses, if those arrived after `since_us`. A family
 * that failed keeps its earlier ones. It never waits: when they are old it asks again, for the sake
 * of later calls. It needs no lookup_fini.
 */
bool resolver_peek(struct resolver *resolver, const struct origin *origin, int64_t since_us,
                   struct lookup *lookup);
