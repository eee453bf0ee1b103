/* Socket addresses and CIDR ranges, to and from text. */
#pragma once

#include "base/error.h"
#include "base/str.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    ADDRESS_TEXT_SIZE = 128
};

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t length;
};

/* IPv4 is held as IPv4-mapped IPv6, so that one range covers both spellings. */
struct cidr {
    struct in6_addr network;
    unsigned prefix_bits;
};

struct cidr_list {
    struct cidr *items;
    size_t count;
};

/* "127.0.0.1:80", "[::1]:80", "localhost:80" or "unix:/path". Never looks a name up. */
bool address_parse(struct address *address, const char *text, struct error *error);

/* An IP literal in any spelling that inet_aton or inet_pton takes; false for a name. */
bool address_from_ip(struct address *address, const char *host, uint16_t port);
bool address_from_path(struct address *address, const char *path);

/* The form that address_parse reads. Returns `text`. */
const char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);

/* The IP alone, with IPv4-mapped addresses as IPv4; "unix" for a Unix socket. Returns `text`. */
const char *address_format_ip(const struct address *address, char text[ADDRESS_TEXT_SIZE]);

static inline bool address_equal(const struct address *a, const struct address *b)
{
    return a->length == b->length && memcmp(&a->any, &b->any, a->length) == 0;
}

static inline bool address_is_among(const struct address *address, const struct address *others,
                                    size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (address_equal(address, &others[i])) {
            return true;
        }
    }
    return false;
}

/* Unix sockets count as loopback. */
bool address_is_loopback(const struct address *address);

/* Whether a socket bound to `bound` takes connections to `address`, itself or as a wildcard. */
bool address_covers(const struct address *bound, const struct address *address);

bool cidr_parse(struct cidr *cidr, const char *text, struct error *error);

/* 0.0.0.0 and :: reach loopback, so a range that holds loopback holds them. False for Unix. */
bool cidr_list_contains(const struct cidr_list *list, const struct address *address);
