/* Origins and URLs, in request targets and in the config. */
#pragma once

#include "base/str.h"

enum scheme {
    SCHEME_HTTP,
    SCHEME_HTTPS,
    SCHEME_UNIX,
};

enum {
    ORIGIN_HOST_SIZE = 256,
    ORIGIN_TEXT_SIZE = ORIGIN_HOST_SIZE + 16,
};

struct origin {
    enum scheme scheme;
    uint16_t port; /* the scheme's own when the text has none */
    bool has_port;
    char host[ORIGIN_HOST_SIZE]; /* lower case, without brackets; for SCHEME_UNIX, the path */
};

/* `authority` and `path` point into the parsed text. */
struct url {
    struct origin origin;
    struct str authority; /* as written; "localhost" for SCHEME_UNIX */
    struct str path;      /* all that follows the authority, query included; may be empty */
};

/* Each parser returns NULL, or a constant phrase that says what is wrong. */

/* "http://…", "https://…" or "unix:/path". A user name or password is refused. */
const char *url_parse(struct url *url, struct str text);

/* "host" or "host:port", as in Host and in the target of a CONNECT. */
const char *origin_parse(struct origin *origin, enum scheme scheme, struct str authority);

/* "scheme://host:port" or "unix:/path", terminated. */
struct str origin_format(const struct origin *origin, char text[ORIGIN_TEXT_SIZE]);
