/*
 * Starts, reloads and stops the daemon's parts. A config takes effect in two steps: prepare() does
 * all that can fail and changes nothing that a client sees, and serve() then switches over.
 */
#include "daemon/daemon.h"

#include "observe/events.h"
#include "observe/log.h"
#include "trace/exporter.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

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
    LIST_EACH (node, &daemon->ports.all) {
        struct port *port = port_at(node);
        if (port->config && !port->logged) {
            log_listener(port->config, daemon->snapshot->config);
        } else if (!port->config) {
            LOG(LEVEL_WARN, "unused socket", LOG_TEXT("name", port->systemd_name),
                LOG_TEXT("cause", "systemd passed it, and no listener has its name or address"));
        }
        port->logged = port->config != NULL;
    }
}

static void show_listeners(const struct daemon *daemon)
{
    admin_clear_listeners(daemon->admin);
    LIST_EACH (node, &daemon->ports.all) {
        const struct port *port = port_at(node);
        if (port->config && port != daemon->admin_port) {
            admin_add_listener(daemon->admin, port->config, &port->address);
        }
    }
}

static const struct port *find_admin_port(const struct daemon *daemon, const struct config *config)
{
    LIST_EACH (node, &daemon->ports.all) {
        if (port_at(node)->config == &config->admin) {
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
    admin_free(daemon->admin);
    daemon->admin = admin;
    daemon->admin_port = port;
    return true;
}

static bool bind_sockets(struct daemon *daemon, const struct config *config, struct error *error)
{
    return ports_open(&daemon->ports, config, error) &&
           control_prepare(daemon->control, config, error);
}

/* A reload can add a store, which then counts as the one that was there from the start. */
static bool open_store(struct daemon *daemon, const struct config *config, struct error *error)
{
    if (daemon->storage.store || !config->store.path) {
        return true;
    }
    const char *path = arena_copy(&daemon->first->arena, str_from(config->store.path));
    if (!path) {
        return error_set(error, "out of memory");
    }
    daemon->first->store.path = path;
    return storage_open(&daemon->storage, config, daemon->idle, error);
}

/* A store that came with a config which was then refused goes with it. */
static void close_unused_store(struct daemon *daemon)
{
    storage_close(&daemon->storage);
    daemon->first->store.path = NULL;
}

static bool prepare(struct daemon *daemon, const struct config *config, struct error *error)
{
    if (!bind_sockets(daemon, config, error)) {
        return false;
    }
    for (size_t i = 0; i < daemon->worker_count; i++) {
        if (!worker_prepare(daemon->workers[i], error)) {
            return false;
        }
    }
    ports_assign(&daemon->ports, config);
    return open_store(daemon, config, error) && exporter_prepare(config, error) &&
           switch_admin(daemon, config, error);
}

/* Descriptors that are kept from clients, besides the ports. */
enum {
    KEPT_FOR_PROCESS = 32, /* the main thread, admin connections, Redis and a reload's files */
    KEPT_FOR_LOOP = 8,     /* of a worker or the exporter, with its name servers */
    MIN_FD_BUDGET = 2,
};

static int kept_descriptors(const struct daemon *daemon)
{
    bool traces = daemon->snapshot && tracing_is_on(&daemon->snapshot->config->tracing);
    int kept = KEPT_FOR_PROCESS + storage_descriptors(&daemon->storage) +
               (int)daemon->first->fleet.sentinel.addresses.count + (traces ? KEPT_FOR_LOOP : 0);
    LIST_EACH (node, &daemon->ports.all) {
        kept += port_at(node)->config || port_at(node)->systemd_name;
    }
    return kept;
}

static int worker_fd_budget(const struct daemon *daemon)
{
    int left = fd_budget_process_limit() - kept_descriptors(daemon);
    int share = left / (int)MAX(daemon->worker_count, 1) - KEPT_FOR_LOOP;
    return MAX(share - fd_budget_margin(share), MIN_FD_BUDGET);
}

static void warn_of_few_descriptors(const struct daemon *daemon)
{
    int room = fd_budget_max_connections(worker_fd_budget(daemon)) * (int)daemon->worker_count;
    if (room < daemon->snapshot->config->process.max_connections) {
        struct error warning;
        error_set(
            &warning,
            "the limit of %d descriptors holds %d connections, fewer than process.max_connections, "
            "so further clients will wait; raise LimitNOFILE or ulimit -n",
            fd_budget_process_limit(), room);
        on_warning(warning.text, NULL);
    }
}

static void tell_workers(const struct daemon *daemon, struct snapshot *snapshot)
{
    int descriptors = worker_fd_budget(daemon);
    for (size_t i = 0; i < daemon->worker_count; i++) {
        worker_serve(daemon->workers[i], snapshot, descriptors);
    }
}

/* Also undoes a preparation that failed, by serving the snapshot that was there before. */
static void serve(struct daemon *daemon)
{
    const struct config *config = daemon->snapshot ? daemon->snapshot->config : NULL;
    ports_assign(&daemon->ports, config);
    tell_workers(daemon, daemon->snapshot);
    ports_close_removed(&daemon->ports);
    control_serve(daemon->control, config);
}

/* Takes over `snapshot`. */
static bool apply(struct daemon *daemon, struct snapshot *snapshot, struct error *error)
{
    bool had_store = daemon->storage.store != NULL;
    if (!prepare(daemon, snapshot->config, error)) {
        if (!had_store) {
            close_unused_store(daemon);
        }
        serve(daemon);
        snapshot_release(snapshot);
        return false;
    }
    struct snapshot *old = daemon->snapshot;
    daemon->snapshot = snapshot;
    log_configure(&snapshot->config->log);
    snapshot_activate(snapshot);
    fleet_set_tls(daemon->fleet, snapshot->keys.fleet);
    exporter_activate();
    storage_serve(&daemon->storage, snapshot);
    serve(daemon);
    snapshot_release(old);
    if (daemon->admin) {
        show_listeners(daemon);
        admin_set_ready(daemon->admin, true);
    }
    warn_of_few_descriptors(daemon);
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
    events_record(EVENT_RELOADED, "");
    struct error keys;
    if (config_needs_restart(daemon->first, snapshot->config, &keys)) {
        LOG(LEVEL_WARN, "restart needed", LOG_TEXT("keys", keys.text));
        events_record(EVENT_RESTART_NEEDED, keys.text);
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

static bool start_workers(struct daemon *daemon, struct error *error)
{
    size_t count = count_workers(daemon->first);
    enum acceptor_mode mode = count > 1 ? ACCEPTOR_SHARED : ACCEPTOR_ALONE;
    struct worker_setup setup = {daemon->first, &daemon->ports, &daemon->storage,
                                 daemon->fleet, mode,           daemon->idle};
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

static bool start_threads(struct daemon *daemon, struct error *error)
{
    const struct config *config = daemon->first;
    if (!log_start(&config->log, error)) {
        return false;
    }
    if (config->fleet.enabled) {
        daemon->fleet = fleet_start(&config->fleet, &config->dns_servers, daemon->registry, error);
    }
    return (daemon->fleet || !config->fleet.enabled) && start_workers(daemon, error);
}

int daemon_start(struct daemon *daemon, const struct config_source *source, struct doorbell *idle,
                 struct error *error)
{
    *daemon = (struct daemon){.source = source, .idle = idle, .registry = registry_new()};
    events_record(EVENT_STARTED, "");
    if (!ports_init(&daemon->ports, error)) {
        return EXIT_RUNTIME;
    }
    daemon->control = daemon->registry ? control_new(daemon->registry) : NULL;
    if (!daemon->control) {
        error_set(error, "out of memory");
        return EXIT_RUNTIME;
    }
    control_offer(daemon->control, "outbox", storage_command, &daemon->storage);
    struct snapshot *snapshot = load_snapshot(daemon, error);
    if (!snapshot) {
        return EXIT_USAGE;
    }
    daemon->first = snapshot_disown_config(snapshot);
    /* Ports open before any thread can log, so that a port in use gives just one line. */
    if (!bind_sockets(daemon, snapshot->config, error) || !start_threads(daemon, error)) {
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
    tell_workers(daemon, NULL);
    storage_drain(&daemon->storage);
    LIST_EACH (node, &daemon->ports.all) {
        if (port_at(node) != daemon->admin_port) {
            port_at(node)->config = NULL;
        }
    }
    ports_close_unused(&daemon->ports);
}

bool daemon_is_idle(const struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->worker_count; i++) {
        if (!worker_is_idle(daemon->workers[i])) {
            return false;
        }
    }
    return storage_is_idle(&daemon->storage);
}

void daemon_ping(const struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->worker_count; i++) {
        worker_ping(daemon->workers[i]);
    }
}

void daemon_fini(struct daemon *daemon)
{
    control_free(daemon->control);
    for (size_t i = 0; i < daemon->worker_count; i++) {
        worker_stop(daemon->workers[i]);
    }
    free(daemon->workers);
    storage_close(&daemon->storage);
    exporter_stop();
    fleet_stop(daemon->fleet);
    admin_free(daemon->admin);
    ports_fini(&daemon->ports);
    snapshot_release(daemon->snapshot);
    config_free(daemon->first);
    registry_free(daemon->registry);
    tls_forget_system_trust();
    log_stop();
}
