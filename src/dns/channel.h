/* Asks /etc/hosts and DNS for a host's addresses, through c-ares on the calling thread's loop. */
#pragma once

#include "config/config.h"
#include "io/loop.h"

enum {
    FAMILY_COUNT = 2,           /* IPv4, then IPv6 */
    CHANNEL_MAX_ADDRESSES = 16, /* of each family */
    CHANNEL_MAX_QUERIES = 8192, /* each takes two of the 65,536 ids that c-ares has */
};

/* From the best to the worst. Only the first is an answer, though it may hold no address. */
enum dns_status {
    DNS_ANSWERED,
    DNS_FAILED,
    DNS_SILENT,
    DNS_SHORTAGE,
};

/* What is known of one family. */
struct rrset {
    enum dns_status status;
    int64_t expires_us;
    size_t count;
    struct sockaddr_in6 ips[CHANNEL_MAX_ADDRESSES]; /* or the shorter sockaddr_in */
};

struct question {
    const char *host;
    /* While the question is still `open`, a family is late and another call will follow. */
    void (*on_answer)(struct question *question, const struct rrset sets[FAMILY_COUNT]);
    bool open;
    int found_step; /* where the search last found the host; the asker may set it back to 0 */
    int step;
    enum dns_status status; /* of the steps so far */
};

struct channel;

/* No servers means resolv.conf. */
struct channel *channel_new(const struct address_list *servers, struct error *error);

/* Its open questions are never answered. */
void channel_free(struct channel *channel);

/* Whether both were made from the same settings. */
bool channel_equal(const struct channel *a, const struct channel *b);

/* It may answer before it returns. */
void channel_ask(struct channel *channel, struct question *question);
