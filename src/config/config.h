/* A loaded, validated configuration. Immutable, and safe to read from any thread. */
#pragma once

#include "base/address.h"
#include "base/arena.h"
#include "base/error.h"
#include "config/host_rules.h"
#include "config/upstream.h"

struct authority;

/* NULL where unset. Without a cert_file, the listener speaks no TLS. */
struct listener_tls_settings {
    const char *cert_file;
    const char *key_file;
    const char *client_ca_file;
};

struct listener_config {
    const char *name;         /* the address in canonical form; NULL for an admin that is off */
    const char *systemd_name; /* the NAME of systemd:NAME, else NULL */
    struct address address;
    const char *upstream_name;
    const struct upstream_config *upstream; /* NULL: a forward proxy */
    struct cidr_list allow_clients;         /* not applied to Unix sockets */
    struct listener_tls_settings tls;
    const char *control; /* the admin's alone: "unix:PATH" of the control socket, or NULL */

    /* No file sets this further test of each client. It runs on a worker, and may be NULL. */
    bool (*admits)(int fd, const struct address *peer);
};

struct intercept_settings {
    struct host_rules hosts; /* empty: interception is off */
    struct host_rules except;
    const char *cert_file;
    const char *key_file;

    /* No file sets these two. */
    const struct authority *authority; /* takes the place of the files */
    bool tunnel_unverified; /* a server that retryd could not use is left to the client to judge */
};

struct forward_settings {
    bool allow_unlisted;
    struct cidr_list deny;
    struct intercept_settings intercept;
};

enum {
    PARENT_LOGIN_SIZE = 4096
};

/* Another proxy, through which upstreams are reached. */
struct parent_proxy {
    struct origin server;
    const char *user; /* NULL for no login; percent-decoded, like the password */
    const char *password;
};

/* A file's one url gives both. NULL is a direct connection. */
struct parent_settings {
    const struct parent_proxy *secure; /* for https urls and for tunnels */
    const struct parent_proxy *plain;  /* for http urls */
    struct host_rules except;
};

struct address_list {
    struct address *items;
    size_t count;
};

#define DEFAULT_FLEET_NAME "default"

enum {
    MAX_SENTINELS = 16
};

struct origin_list {
    struct origin *items;
    size_t count;
};

struct sentinel_settings {
    const char *master; /* NULL without Sentinel */
    struct origin_list addresses;
    const char *user, *password; /* NULL where unset; never to be shown */
};

struct fleet_settings {
    bool enabled;
    const char *url; /* as configured, password and all: never to be shown */
    const char *name;
    struct origin server; /* SCHEME_UNIX, or else the host and port of a TCP server */
    const char *user;     /* NULL where unset; percent-decoded, like the password */
    const char *password;
    int database;
    bool secure; /* the url is rediss:// */
    struct tls_settings tls;
    struct sentinel_settings sentinel; /* with it, `server` is not used */
};

struct tracing_settings {
    bool written;    /* the file has keys in this section */
    struct url otlp; /* its path has no final slash */
    double sample;
    const char *service_name;
    struct field_list headers; /* may hold secrets: never to be shown */
    struct tls_settings tls;
};

static inline bool tracing_is_on(const struct tracing_settings *tracing)
{
    return tracing->otlp.authority.len > 0;
}

struct store_settings {
    const char *path; /* NULL without a store */
    int64_t max_size;
};

struct process_settings {
    int workers; /* 0: auto */
    int max_connections;
    int64_t max_head;
    int64_t client_head_timeout_us;
    int64_t replay_memory;
    int64_t replay_disk;
    int64_t drain_timeout_us;
};

enum log_level {
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_WARN,
    LEVEL_ERROR,
};

enum log_format {
    FORMAT_TEXT,
    FORMAT_JSON,
};

struct log_settings {
    enum log_level level;
    enum log_format format;
    bool access;
};

struct config {
    struct listener_config *listeners; /* at least one */
    size_t listener_count;
    struct listener_config admin;
    struct upstream_config *upstreams;
    size_t upstream_count;
    struct policy defaults;
    struct forward_settings forward;
    struct parent_settings parent;
    struct address_list dns_servers;
    struct fleet_settings fleet;
    struct tracing_settings tracing;
    struct store_settings store;
    struct process_settings process;
    struct log_settings log;

    struct arena arena;                   /* holds all that the members point to */
    struct table names, hosts, wildcards; /* the indexes of route.c */
};

/* The command line. Each is NULL when not given. */
struct config_source {
    const char *file;
    const char *listen;
    const char *admin;
    const char *upstream;

    /* Changes the defaults before the file is read, so that what it writes wins. */
    void (*set_defaults)(struct config *config);

    /* Changes the loaded config before it is used, as `retryd exec` does. */
    bool (*amend)(struct config *config, const struct config_source *source, struct error *error);
};

/* NULL, with the cause in `error`, when the source is not valid. */
struct config *config_load(const struct config_source *source, struct error *error);
void config_free(struct config *config);

/* Reads "http://[USER:PASSWORD@]HOST[:PORT]". NULL on failure; the error shows no login. */
const struct parent_proxy *config_parse_parent(struct arena *arena, const char *url,
                                               struct error *error);

/* Reports settings that defeat each other, a line at a time. */
void config_warn(const struct config *config, void (*report)(const char *line, void *context),
                 void *context);

/* Names the keys that differ and take effect only at a start; false when there are none. */
bool config_needs_restart(const struct config *running, const struct config *next,
                          struct error *keys);
