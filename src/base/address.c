/* Parses, prints and matches socket addresses and CIDR ranges. */
#include "base/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

enum {
    IPV6_BITS = 128,
    IPV4_BITS = 32,
    MAPPED_PREFIX_SIZE = 12,
};

bool address_from_ip(struct address *address, const char *host, uint16_t port)
{
    memset(address, 0, sizeof *address);
    if (inet_aton(host, &address->v4.sin_addr) == 1) {
        address->v4.sin_family = AF_INET;
        address->v4.sin_port = htons(port);
        address->length = sizeof address->v4;
        return true;
    }
    if (inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1) {
        address->v6.sin6_family = AF_INET6;
        address->v6.sin6_port = htons(port);
        address->length = sizeof address->v6;
        return true;
    }
    return false;
}

bool address_from_path(struct address *address, const char *path)
{
    size_t length = strlen(path);
    memset(address, 0, sizeof *address);
    if (length == 0 || length >= sizeof address->local.sun_path) {
        return false;
    }
    address->local.sun_family = AF_UNIX;
    memcpy(address->local.sun_path, path, length + 1);
    address->length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length + 1);
    return true;
}

/* Only the standard spellings: to inet_aton, "10.1" is 10.0.0.1 and "010.0.0.1" is 8.0.0.1. */
static bool parse_plain_ip(struct address *address, struct str text, uint16_t port)
{
    char host[INET6_ADDRSTRLEN];
    struct in_addr ignored;
    if (text.len >= sizeof host) {
        return false;
    }
    memcpy(host, text.ptr, text.len);
    host[text.len] = '\0';
    return address_from_ip(address, host, port) &&
           (address->any.sa_family == AF_INET6 || inet_pton(AF_INET, host, &ignored) == 1);
}

static bool parse_host(struct address *address, struct str host, uint16_t port, struct error *error)
{
    if (host.len >= 2 && host.ptr[0] == '[' && host.ptr[host.len - 1] == ']') {
        host = (struct str){host.ptr + 1, host.len - 2};
    } else if (memchr(host.ptr, ':', host.len)) {
        return error_set(error, "an IPv6 address needs brackets and a port, as in \"[::1]:3128\"");
    } else if (str_equal_nocase(host, STR("localhost"))) {
        host = STR("127.0.0.1");
    }
    return parse_plain_ip(address, host, port) ||
           error_set(error, "the host must be an IP address or localhost, as in 127.0.0.1:%u",
                     port);
}

bool address_parse(struct address *address, const char *text, struct error *error)
{
    if (strncasecmp(text, "unix:", strlen("unix:")) == 0) {
        return address_from_path(address, text + strlen("unix:")) ||
               error_set(error, "a socket's path must have 1 to %zu bytes",
                         sizeof address->local.sun_path - 1);
    }
    if (strstr(text, "://")) {
        return error_set(error, "expected an address with no scheme, as in 127.0.0.1:3128");
    }
    const char *colon = strrchr(text, ':');
    if (!colon || strchr(colon, ']')) {
        return error_set(error, "an address needs a host and a port, as in 127.0.0.1:3128");
    }
    int64_t port = 0;
    if (!str_to_count(str_from(colon + 1), &port) || port < 1 || port > UINT16_MAX) {
        return error_set(error, "the port must be a number from 1 to 65535");
    }
    return parse_host(address, (struct str){text, (size_t)(colon - text)}, (uint16_t)port, error);
}

/* The IP of an AF_INET or AF_INET6 address, in the form that struct cidr holds. */
static struct in6_addr as_ipv6(const struct address *address)
{
    if (address->any.sa_family == AF_INET6) {
        return address->v6.sin6_addr;
    }
    struct in6_addr ip = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&ip.s6_addr[MAPPED_PREFIX_SIZE], &address->v4.sin_addr, sizeof address->v4.sin_addr);
    return ip;
}

static bool is_ip(const struct address *address)
{
    return address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6;
}

const char *address_format_ip(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    if (!is_ip(address)) {
        return memcpy(text, "unix", sizeof "unix");
    }
    struct in6_addr ip = as_ipv6(address);
    if (IN6_IS_ADDR_V4MAPPED(&ip)) {
        return inet_ntop(AF_INET, &ip.s6_addr[MAPPED_PREFIX_SIZE], text, ADDRESS_TEXT_SIZE);
    }
    return inet_ntop(AF_INET6, &ip, text, ADDRESS_TEXT_SIZE);
}

const char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    char ip[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &address->v4.sin_addr, ip, sizeof ip);
        snprintf(text, ADDRESS_TEXT_SIZE, "%s:%u", ip, ntohs(address->v4.sin_port));
    } else if (address->any.sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &address->v6.sin6_addr, ip, sizeof ip);
        snprintf(text, ADDRESS_TEXT_SIZE, "[%s]:%u", ip, ntohs(address->v6.sin6_port));
    } else {
        /* An accepted peer has no name, and the kernel then writes no path at all. */
        size_t start = offsetof(struct sockaddr_un, sun_path);
        int length = address->length > start ? (int)(address->length - start) : 0;
        snprintf(text, ADDRESS_TEXT_SIZE, "unix:%.*s", length, address->local.sun_path);
    }
    return text;
}

bool address_is_loopback(const struct address *address)
{
    if (!is_ip(address)) {
        return true;
    }
    struct in6_addr ip = as_ipv6(address);
    return IN6_IS_ADDR_LOOPBACK(&ip) ||
           (IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr[MAPPED_PREFIX_SIZE] == IN_LOOPBACKNET);
}

bool address_covers(const struct address *bound, const struct address *address)
{
    if (bound->any.sa_family != address->any.sa_family) {
        return false;
    }
    if (bound->any.sa_family == AF_INET) {
        return bound->v4.sin_port == address->v4.sin_port &&
               (bound->v4.sin_addr.s_addr == INADDR_ANY ||
                bound->v4.sin_addr.s_addr == address->v4.sin_addr.s_addr);
    }
    if (bound->any.sa_family == AF_INET6) {
        return bound->v6.sin6_port == address->v6.sin6_port &&
               (IN6_IS_ADDR_UNSPECIFIED(&bound->v6.sin6_addr) ||
                IN6_ARE_ADDR_EQUAL(&bound->v6.sin6_addr, &address->v6.sin6_addr));
    }
    return strcmp(bound->local.sun_path, address->local.sun_path) == 0;
}

bool cidr_parse(struct cidr *cidr, const char *text, struct error *error)
{
    struct str length = str_from(text);
    struct address address;
    if (!parse_plain_ip(&address, str_cut(&length, '/'), 0)) {
        return error_set(error, "expected an IP address or range, such as 10.0.0.0/8 or ::1/128");
    }
    int most = address.any.sa_family == AF_INET ? IPV4_BITS : IPV6_BITS;
    int64_t bits = most;
    if (strchr(text, '/') && (!str_to_count(length, &bits) || bits > most)) {
        return error_set(error, "the prefix length must be a number from 0 to %d", most);
    }
    *cidr = (struct cidr){as_ipv6(&address), (unsigned)(IPV6_BITS - most + bits)};
    return true;
}

static bool cidr_contains(const struct cidr *cidr, const struct in6_addr *ip)
{
    unsigned bytes = cidr->prefix_bits / 8;
    unsigned bits = cidr->prefix_bits % 8;
    return memcmp(&cidr->network, ip, bytes) == 0 &&
           (bits == 0 || (cidr->network.s6_addr[bytes] ^ ip->s6_addr[bytes]) >> (8 - bits) == 0);
}

/* Where a connection to `ip` really goes: the unspecified addresses mean this host. */
static struct in6_addr destination_of(struct in6_addr ip)
{
    if (IN6_IS_ADDR_UNSPECIFIED(&ip)) {
        return in6addr_loopback;
    }
    if (IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr32[3] == INADDR_ANY) {
        ip.s6_addr32[3] = htonl(INADDR_LOOPBACK);
    }
    return ip;
}

bool cidr_list_contains(const struct cidr_list *list, const struct address *address)
{
    if (!is_ip(address)) {
        return false;
    }
    struct in6_addr ip = as_ipv6(address);
    struct in6_addr destination = destination_of(ip);
    for (size_t i = 0; i < list->count; i++) {
        if (cidr_contains(&list->items[i], &ip) || cidr_contains(&list->items[i], &destination)) {
            return true;
        }
    }
    return false;
}
