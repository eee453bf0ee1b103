/* The options of the process as a whole. upstream_options.c has the rest. */
#include "config/options.h"

#include "config/option_macros.h"

/* clang-format off */
static const char *const permissions[] = {"deny", "allow", NULL};
static const char *const levels[] = {"debug", "info", "warn", "error", NULL};
static const char *const formats[] = {"text", "json", NULL};

#define ALLOW_CLIENTS \
    {"allow_clients", AT(listener_config, allow_clients), LIST(type_cidr, "127.0.0.0/8, ::1/128"), \
     .help = "Who may connect over TCP. Required unless the address is loopback."}

static const struct option_spec listener_tls_options[] = {
    {"cert_file", AT(listener_tls_settings, cert_file), .type = &type_file,
     .help = "PEM certificate and its chain. Required."},
    {"key_file", AT(listener_tls_settings, key_file), .type = &type_file,
     .help = "Its PEM key. Required."},
    {"client_ca_file", AT(listener_tls_settings, client_ca_file), .type = &type_file,
     .help = "Serve only clients with a certificate from these CAs."},
    {0},
};

const struct option_spec listener_options[] = {
    {"address", AT(listener_config, name), .type = &type_listen_address, .initial = "127.0.0.1:3128",
     .help = "Where to listen."},
    {"upstream", AT(listener_config, upstream_name), .type = &type_name,
     .help = "Send every request to this upstream. Unset, the listener is a forward proxy."},
    ALLOW_CLIENTS,
    {"tls", AT(listener_config, tls), SECTION(listener_tls_options), .help = "TLS between clients and the listener."},
    {0},
};

const struct option_spec admin_options[] = {
    {"address", AT(listener_config, name), .type = &type_listen_address,
     .help = "Where to serve health checks, metrics and the status page, if anywhere."},
    ALLOW_CLIENTS,
    {"control", AT(listener_config, control), .type = &type_socket_path,
     .help = "Socket that the breaker, fault, tail and outbox commands need."},
    {0},
};

static const struct option_spec intercept_options[] = {
    {"hosts", AT(intercept_settings, hosts), LIST(type_host_rule, ""),
     .help = "Hosts whose tunnels are decrypted. A lone * is all."},
    {"except", AT(intercept_settings, except), LIST(type_host_rule, ""),
     .help = "Hosts among those to leave alone."},
    {"cert_file", AT(intercept_settings, cert_file), .type = &type_file,
     .help = "The CA's certificate, from retryd ca."},
    {"key_file", AT(intercept_settings, key_file), .type = &type_file, .help = "The key of that CA."},
    {0},
};

static const struct option_spec forward_options[] = {
    {"unlisted", AT(forward_settings, allow_unlisted), .type = &type_switch, .initial = "allow", .choices = permissions,
     .help = "Whether to serve hosts that belong to no upstream."},
    {"deny", AT(forward_settings, deny), LIST(type_cidr, "169.254.0.0/16, fe80::/10, fd00:ec2::254/128, fd00:ec2::23/128"),
     .help = "Addresses that an unlisted host may not resolve to, such as cloud metadata services."},
    {"intercept", AT(forward_settings, intercept), SECTION(intercept_options), .help = "Retries inside HTTPS tunnels."},
    {0},
};

static const struct option_spec parent_options[] = {
    {"url", .type = &type_parent_url,
     .help = "The proxy, with its login if it has one."},
    {"except", AT(parent_settings, except), LIST(type_host_rule, ""),
     .help = "Hosts to dial directly. A range matches only a host written as an address."},
    {0},
};

static const struct option_spec dns_options[] = {
    {"servers", LIST(type_name_server, ""),
     .help = "Name servers, in place of those in /etc/resolv.conf."},
    {0},
};

static const struct option_spec sentinel_options[] = {
    {"master", AT(sentinel_settings, master), .type = &type_name, .help = "The name under which the sentinels watch it."},
    {"addresses", AT(sentinel_settings, addresses), LIST(type_sentinel, ""), .help = "The sentinels. The port is 26379 unless given."},
    {"user", AT(sentinel_settings, user), .type = &type_secret, .help = "The sentinels' user, if they have named ones."},
    {"password", AT(sentinel_settings, password), .type = &type_secret, .help = "The sentinels' password, if it is not that of redis."},
    {0},
};

static const struct option_spec fleet_options[] = {
    {"redis", AT(fleet_settings, url), .type = &type_redis_url, .needs_restart = true,
     .help = "Redis or Valkey server that holds the budgets."},
    {"name", AT(fleet_settings, name), .type = &type_name, .initial = DEFAULT_FLEET_NAME, .needs_restart = true,
     .help = "Sidecars with one name share budgets."},
    {"tls", AT(fleet_settings, tls), SECTION(tls_options),
     .help = "Trust and identity for a rediss:// server, with the keys of an upstream's tls."},
    {"sentinel", AT(fleet_settings, sentinel), SECTION(sentinel_options), .needs_restart = true,
     .help = "Ask Redis Sentinel for the server. redis then gives only the scheme, the login and the database."},
    {0},
};

static const struct option_spec tracing_options[] = {
    {"otlp", AT(tracing_settings, otlp), .type = &type_one_url,
     .help = "The collector, which gets JSON at /v1/traces. Unset, tracing is off."},
    {"sample", AT(tracing_settings, sample), BOUNDED(type_ratio, "1%", 0, 1),
     .help = "Share to trace, of the requests that have no traceparent."},
    {"service_name", AT(tracing_settings, service_name), .type = &type_name, .initial = "retryd",
     .help = "The service.name of the spans."},
    {"headers", AT(tracing_settings, headers), .shape = SHAPE_FIELDS, .type = &type_field_value,
     .help = "Fields to send to the collector, such as its key."},
    {"tls", AT(tracing_settings, tls), SECTION(tls_options),
     .help = "Trust and identity for an https:// collector, with the keys of an upstream's tls."},
    {0},
};

static const struct option_spec store_options[] = {
    {"path", AT(store_settings, path), .type = &type_file, .needs_restart = true,
     .help = "The SQLite file. Unset, there is no store."},
    {"max_size", AT(store_settings, max_size), BOUNDED(type_size, "1GiB", MIB, TIB),
     .help = "Past this size, finished deliveries are evicted, and then new requests are refused."},
    {0},
};

static const struct option_spec process_options[] = {
    {"workers", AT(process_settings, workers), BOUNDED(type_workers, "1", 1, 256), .needs_restart = true,
     .help = "Threads that carry traffic; auto is one for each CPU."},
    {"max_connections", AT(process_settings, max_connections), BOUNDED(type_count, "16384", 1, MANY),
     .help = "Client connections open at once."},
    {"max_head", AT(process_settings, max_head), BOUNDED(type_size, "64KiB", 256, 16 * MIB),
     .help = "Largest request or response head."},
    {"client_head_timeout", AT(process_settings, client_head_timeout_us), TIMEOUT("10s"),
     .help = "Time allowed for a request's head."},
    {"replay_memory", AT(process_settings, replay_memory), BOUNDED(type_size, "64MiB", 0, TIB),
     .help = "Memory for all kept request bodies. The rest go to temporary files."},
    {"replay_disk", AT(process_settings, replay_disk), BOUNDED(type_size, "1GiB", 0, 1024 * TIB),
     .help = "Space for those files."},
    {"drain_timeout", AT(process_settings, drain_timeout_us), DURATION("30s", 0),
     .help = "How long requests may go on after SIGTERM."},
    {0},
};

static const struct option_spec log_options[] = {
    {"level", AT(log_settings, level), CHOICE("info", levels), .help = "Least severe lines to write."},
    {"format", AT(log_settings, format), CHOICE("text", formats), .help = "Form of each line."},
    {"access", AT(log_settings, access), BOOLEAN("false"), .help = "Write a line for every request."},
    {0},
};

const struct option_spec config_options[] = {
    {"listeners", .shape = SHAPE_SECTION_LIST, .children = listener_options,
     .help = "Where clients connect. By default there is one."},
    {"admin", AT(config, admin), SECTION(admin_options), .help = "The read-only admin listener, and the control socket."},
    {"upstreams", .shape = SHAPE_SECTION_MAP, .children = upstream_options,
     .help = "Services that have settings of their own, by name."},
    {"defaults", AT(config, defaults), SECTION(policy_options),
     .help = "The policy of every upstream, listed or not."},
    {"forward", AT(config, forward), SECTION(forward_options), .help = "What a forward listener may reach."},
    {"parent", AT(config, parent), SECTION(parent_options), .help = "Another proxy on the way to upstreams."},
    {"dns", AT(config, dns_servers), SECTION(dns_options), .help = "Name resolution."},
    {"fleet", AT(config, fleet), SECTION(fleet_options), .help = "One retry budget for many sidecars."},
    {"tracing", AT(config, tracing), SECTION(tracing_options), .help = "A span for each request and each attempt."},
    {"store", AT(config, store), SECTION(store_options), .help = "The file that holds the outbox and enforced keys."},
    {"process", AT(config, process), SECTION(process_options), .help = "Limits on the whole process."},
    {"log", AT(config, log), SECTION(log_options), .help = "Logging, to standard error."},
    {0},
};
/* clang-format on */

const struct option_spec *option_find(const struct option_spec *options, const char *name)
{
    while (options->name && strcmp(options->name, name) != 0) {
        options++;
    }
    return options->name ? options : NULL;
}

bool option_repeats_policy(const struct option_spec *options, const struct option_spec *option)
{
    return options != policy_options && option_find(policy_options, option->name);
}

bool option_may_be_blank(const struct option_spec *option)
{
    /* A blank secret is more often a template's unset variable than a wish for none. */
    return option->shape == SHAPE_LIST && option->initial && option->initial[0] == '\0' &&
           !option->type->is_secret;
}

const char *option_path_suffix(const struct option_spec *option)
{
    if (option->shape == SHAPE_SECTION_LIST) {
        return "[]";
    }
    return option->shape == SHAPE_SECTION_MAP ? ".NAME" : "";
}
