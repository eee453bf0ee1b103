/* Puts a configuration into effect in two steps: all that can fail, and then all that shows. */
#include "daemon/daemon.h"

#include "observe/log.h"

#include <sched.h>
#include <stdlib.h>

static void on_warning(const char *line, void *context)
{
    (void)context;
    LOG(LEVEL_WARN, "config warning", LOG_TEXT("cause", line));
}

static void log_listener(const struct listener_config *listener, const struct config *config)
{
    if (listener->upstream) {
        LOG(LEVEL_INFO, "listening", LOG_TEXT("address", listener->name),
            LOG_TEXT("upstream", listener->upstream->name));
    } else {
        LOG(LEVEL_INFO, "listening", LOG_TEXT("address", listener->name),
            LOG_TEXT("role", listener == &config->admin ? "admin" : "forward"));
    }
}

static void log_ports(struct daemon *daemon)
{
    LIST_EACH (node, &daemon->ports) {
        struct port *port = port_at(node);
        if (port->listener && !port->logged) {
            log_listener(port->listener, daemon->snapshot->config);
        } else if (!port->listener) {
            LOG(LEVEL_WARN, "unused socket", LOG_TEXT("name", port->systemd_name),
                LOG_TEXT("cause", "systemd passed it, and no listener has its name or address"));
        }
        port->logged = port->listener != NULL;
    }
}

static const struct port *find_admin_port(const struct daemon *daemon, const struct config *config)
{
    LIST_EACH (node, &daemon->ports) {
        if (port_at(node)->listener == &config->admin) {
            return port_at(node);
        }
    }
    return NULL;
}

/* The last step that can fail. An admin listener that stays in place keeps its history. */
static bool switch_admin(struct daemon *daemon, const struct config *config, struct error *error)
{
    const struct port *port = find_admin_port(daemon, config);
    if (port && port == daemon->admin_port) {
        return admin_set_allowed(daemon->admin, &config->admin.allow_clients) ||
               error_set(error, "out of memory");
    }
    struct admin *admin =
        port ? admin_new(port->fd, &config->admin.allow_clients, daemon->registry, error) : NULL;
    if (port && !admin) {
        return false;
    }
    if (daemon->admin) {
        admin_free(daemon->admin);
    }
    daemon->admin = admin;
    daemon->admin_port = port;
    return true;
}

static bool prepare(struct daemon *daemon, const struct config *config, struct error *error)
{
    if (!ports_open(&daemon->ports, config, error)) {
        return false;
    }
    for (size_t i = 0; i < daemon->worker_count; i++) {
        if (!worker_prepare(daemon->workers[i], error)) {
            return false;
        }
    }
    ports_assign(&daemon->ports, config);
    return switch_admin(daemon, config, error);
}

/* Also undoes a preparation that failed, by serving the snapshot that was there before. */
static void serve(struct daemon *daemon)
{
    ports_assign(&daemon->ports, daemon->snapshot ? daemon->snapshot->config : NULL);
    for (size_t i = 0; i < daemon->worker_count; i++) {
        worker_serve(daemon->workers[i], daemon->snapshot);
    }
    ports_close_unused(&daemon->ports, false);
}

/* Takes over `snapshot`. */
static bool apply(struct daemon *daemon, struct snapshot *snapshot, struct error *error)
{
    if (!prepare(daemon, snapshot->config, error)) {
        serve(daemon);
        snapshot_release(snapshot);
        return false;
    }
    struct snapshot *old = daemon->snapshot;
    daemon->snapshot = snapshot;
    log_configure(&snapshot->config->log);
    snapshot_activate(snapshot);
    serve(daemon);
    snapshot_release(old);
    if (daemon->admin) {
        admin_set_ready(daemon->admin, true);
    }
    config_warn(snapshot->config, on_warning, NULL);
    log_ports(daemon);
    return true;
}

static struct snapshot *load_snapshot(const struct daemon *daemon, struct error *error)
{
    struct config *config = config_load(daemon->source, error);
    tls_forget_system_trust();
    return config ? snapshot_new(config, daemon->source->file, daemon->registry, error) : NULL;
}

bool daemon_reload(struct daemon *daemon, struct error *error)
{
    struct snapshot *snapshot = load_snapshot(daemon, error);
    if (!snapshot || !apply(daemon, snapshot, error)) {
        return false;
    }
    fleet_set_name_servers(daemon->fleet, &snapshot->config->dns_servers);
    struct error keys;
    if (config_needs_restart(daemon->first, snapshot->config, &keys)) {
        LOG(LEVEL_WARN, "restart needed", LOG_TEXT("keys", keys.text));
    }
    return true;
}

static size_t count_workers(const struct config *config)
{
    cpu_set_t cpus;
    if (config->process.workers > 0) {
        return (size_t)config->process.workers;
    }
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
}

static bool start_workers(struct daemon *daemon, struct doorbell *idle, struct error *error)
{
    size_t count = count_workers(daemon->first);
    struct worker_setup setup = {daemon->first, &daemon->ports, daemon->fleet, count > 1, idle};
    daemon->workers = calloc(count, sizeof(struct worker *));
    if (!daemon->workers) {
        return error_set(error, "out of memory");
    }
    for (; daemon->worker_count < count; daemon->worker_count++) {
        daemon->workers[daemon->worker_count] = worker_start(&setup, error);
        if (!daemon->workers[daemon->worker_count]) {
            return false;
        }
    }
    return true;
}

static bool start_threads(struct daemon *daemon, struct doorbell *idle, struct error *error)
{
    const struct config *config = daemon->first;
    if (!log_start(&config->log, error)) {
        return false;
    }
    if (config->fleet.enabled) {
        daemon->fleet = fleet_start(&config->fleet, &config->dns_servers, daemon->registry, error);
    }
    return (daemon->fleet || !config->fleet.enabled) && start_workers(daemon, idle, error);
}

int daemon_start(struct daemon *daemon, const struct config_source *source, struct doorbell *idle,
                 struct error *error)
{
    *daemon = (struct daemon){.source = source, .registry = registry_new()};
    if (!ports_init(&daemon->ports, error)) {
        return EXIT_RUNTIME;
    }
    if (!daemon->registry) {
        error_set(error, "out of memory");
        return EXIT_RUNTIME;
    }
    struct snapshot *snapshot = load_snapshot(daemon, error);
    if (!snapshot) {
        return EXIT_USAGE;
    }
    daemon->first = snapshot_disown_config(snapshot);
    /* Ports come first, so that a port in use is all that a failed start says. */
    if (!ports_open(&daemon->ports, snapshot->config, error) ||
        !start_threads(daemon, idle, error)) {
        snapshot_release(snapshot);
        return EXIT_RUNTIME;
    }
    return apply(daemon, snapshot, error) ? EXIT_OK : EXIT_RUNTIME;
}

void daemon_drain(struct daemon *daemon)
{
    if (daemon->admin) {
        admin_set_ready(daemon->admin, false);
    }
    for (size_t i = 0; i < daemon->worker_count; i++) {
        worker_serve(daemon->workers[i], NULL);
    }
    LIST_EACH (node, &daemon->ports) {
        if (port_at(node) != daemon->admin_port) {
            port_at(node)->listener = NULL;
        }
    }
    ports_close_unused(&daemon->ports, true);
}

bool daemon_is_idle(const struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->worker_count; i++) {
        if (!worker_is_idle(daemon->workers[i])) {
            return false;
        }
    }
    return true;
}

void daemon_ping(const struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->worker_count; i++) {
        worker_ping(daemon->workers[i]);
    }
}

void daemon_fini(struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->worker_count; i++) {
        worker_stop(daemon->workers[i]);
    }
    free(daemon->workers);
    fleet_stop(daemon->fleet);
    if (daemon->admin) {
        admin_free(daemon->admin);
    }
    ports_fini(&daemon->ports);
    snapshot_release(daemon->snapshot);
    config_free(daemon->first);
    registry_free(daemon->registry);
    tls_forget_system_trust();
    log_stop();
}
