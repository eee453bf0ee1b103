/* Origins and URLs, in request targets and in the config. */
#include "http/url.h"

#include <arpa/inet.h>
#include <sys/un.h>

enum {
    MAX_NAME_BYTES = 254, /* what DNS can carry, with a trailing dot */
};

static const struct {
    struct str prefix;
    uint16_t port;
} schemes[] = {
    [SCHEME_HTTP] = {STR_INIT("http://"), 80},
    [SCHEME_HTTPS] = {STR_INIT("https://"), 443},
    [SCHEME_UNIX] = {STR_INIT("unix:"), 0},
};

static const char *parse_name(struct origin *origin, struct str name)
{
    if (name.len == 0) {
        return "the host is missing";
    }
    if (name.len > MAX_NAME_BYTES) {
        return "the host name is too long";
    }
    char previous = '.';
    for (size_t i = 0; i < name.len; i++) {
        char c = name.ptr[i];
        if (c >= 'A' && c <= 'Z') {
            c = (char)(c - 'A' + 'a');
        }
        if (!((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '.' || c == '-' ||
              c == '_')) {
            return "a host name may hold only letters, digits, dots, hyphens and underscores";
        }
        if (c == '.' && previous == '.') {
            return "the host name has an empty label";
        }
        origin->host[i] = previous = c;
    }
    origin->host[name.len] = '\0';
    return NULL;
}

/* Through the binary form, so that every spelling of an address names one origin. */
static const char *parse_ipv6(struct origin *origin, struct str literal)
{
    struct in6_addr address;
    if (literal.len >= INET6_ADDRSTRLEN || memchr(literal.ptr, '\0', literal.len)) {
        return "the IPv6 address is not valid";
    }
    *str_put(origin->host, literal) = '\0';
    if (inet_pton(AF_INET6, origin->host, &address) != 1) {
        return "the IPv6 address is not valid";
    }
    inet_ntop(AF_INET6, &address, origin->host, sizeof origin->host);
    return NULL;
}

/* RFC 3986 lets the digits be absent after the colon. */
static const char *parse_port(struct origin *origin, struct str digits)
{
    int64_t port = schemes[origin->scheme].port;
    origin->has_port = digits.len > 0;
    if (origin->has_port && (!str_to_count(digits, &port) || port == 0 || port > UINT16_MAX)) {
        return "the port must be a number from 1 to 65535";
    }
    origin->port = (uint16_t)port;
    return NULL;
}

static const char *parse_bracketed(struct origin *origin, struct str authority)
{
    if (!memchr(authority.ptr, ']', authority.len)) {
        return "the IPv6 address has no closing bracket";
    }
    struct str rest = str_skip(authority, 1);
    const char *cause = parse_ipv6(origin, str_cut(&rest, ']'));
    if (cause) {
        return cause;
    }
    if (str_cut(&rest, ':').len > 0) {
        return "only a port may follow an IPv6 address";
    }
    return parse_port(origin, rest);
}

const char *origin_parse(struct origin *origin, enum scheme scheme, struct str authority)
{
    origin->scheme = scheme;
    if (authority.len == 0) {
        return "the host is missing";
    }
    if (memchr(authority.ptr, '@', authority.len)) {
        return "a user name or password is not allowed";
    }
    if (authority.ptr[0] == '[') {
        return parse_bracketed(origin, authority);
    }
    struct str name = str_cut(&authority, ':');
    if (memchr(authority.ptr, ':', authority.len)) {
        return "an IPv6 address needs brackets, as in [::1]";
    }
    const char *cause = parse_name(origin, name);
    return cause ? cause : parse_port(origin, authority);
}

static bool has_byte_below(struct str text, unsigned char lowest)
{
    for (size_t i = 0; i < text.len; i++) {
        if ((unsigned char)text.ptr[i] < lowest || text.ptr[i] == '\x7f') {
            return true;
        }
    }
    return false;
}

static const char *parse_unix(struct url *url, struct str path)
{
    /* "unix:///run/x.sock" is how Docker and gRPC spell it. */
    while (str_starts_with(path, STR("///"))) {
        path = str_skip(path, 2);
    }
    if (path.len < 2 || path.ptr[0] != '/') {
        return "the socket needs an absolute path, as in unix:/run/app.sock";
    }
    if (path.len >= sizeof((struct sockaddr_un){0}.sun_path)) {
        return "the socket path is too long";
    }
    if (has_byte_below(path, ' ')) {
        return "the socket path holds a control character";
    }
    url->origin = (struct origin){.scheme = SCHEME_UNIX};
    str_put(url->origin.host, path);
    url->authority = STR("localhost");
    url->path = str_skip(path, path.len);
    return NULL;
}

static const char *parse_network(struct url *url, enum scheme scheme, struct str rest)
{
    size_t length = 0;
    while (length < rest.len && rest.ptr[length] != '/' && rest.ptr[length] != '?') {
        length++;
    }
    url->authority = (struct str){rest.ptr, length};
    url->path = str_skip(rest, length);
    if (has_byte_below(url->path, '!')) {
        return "the path holds a space or a control character";
    }
    return origin_parse(&url->origin, scheme, url->authority);
}

const char *url_parse(struct url *url, struct str text)
{
    for (enum scheme scheme = SCHEME_HTTP; scheme <= SCHEME_UNIX; scheme++) {
        if (str_take_nocase(&text, schemes[scheme].prefix)) {
            return scheme == SCHEME_UNIX ? parse_unix(url, text) : parse_network(url, scheme, text);
        }
    }
    return "the URL must start with http://, https:// or unix:";
}

struct str origin_format(const struct origin *origin, char text[ORIGIN_TEXT_SIZE])
{
    struct str host = str_from(origin->host);
    char *end = str_put(text, schemes[origin->scheme].prefix);
    if (origin->scheme == SCHEME_UNIX) {
        end = str_put(end, host);
    } else {
        bool is_ipv6 = memchr(host.ptr, ':', host.len) != NULL;
        char digits[STR_COUNT_SIZE];
        end = str_put(end, is_ipv6 ? STR("[") : STR(""));
        end = str_put(end, host);
        end = str_put(end, is_ipv6 ? STR("]:") : STR(":"));
        end = str_put(end, str_from_count(origin->port, digits));
    }
    *end = '\0';
    return (struct str){text, (size_t)(end - text)};
}
