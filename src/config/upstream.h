/* The part of a loaded configuration that describes one upstream. */
#pragma once

#include "base/table.h"
#include "http/url.h"
#include "policy/settings.h"

/* NULL where unset. A relative path has been joined to the config file's directory. */
struct tls_settings {
    const char *ca_file;
    const char *cert_file;
    const char *key_file;
    const char *server_name;
};

struct route_config {
    struct str path_prefix;
    struct name_list methods; /* empty: any */
    struct policy policy;
};

enum {
    MAX_REPLICAS = 64,
    MAX_FALLBACKS = 8, /* in one chain */
};

enum protocol_choice {
    PROTOCOL_AUTO,
    PROTOCOL_HTTP1,
    PROTOCOL_HTTP2,
};

struct upstream_config {
    const char *name;
    size_t index;     /* in config.upstreams */
    struct url *urls; /* the replicas; each path is empty or a prefix with no final slash */
    size_t url_count;
    struct name_list hosts;
    enum protocol_choice protocol;
    bool preserve_host;
    bool rewrite_location;
    struct field_list headers;  /* may hold secrets: never to be shown */
    const char *empty_variable; /* the first ${NAME} in headers that holds nothing, or NULL */
    const char *fallback_name;
    const struct upstream_config *fallback;
    bool fallback_credentials;
    struct tls_settings tls;
    unsigned tls_line, tls_column; /* for an error about its files */
    struct policy policy;
    struct route_config *routes;
    size_t route_count;

    /* The indexes of route.c. */
    struct table_entry by_name;
    struct table prefixes;
    size_t *lengths; /* of the prefixes */
    size_t length_count;
};
