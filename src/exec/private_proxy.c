/*
 * Makes a CA, starts the daemon on a free loopback port with every host intercepted, and builds
 * the environment that sends a command's requests there.
 */
#include "exec/private_proxy.h"

#include "exec/owner.h"
#include "exec/proxies.h"
#include "exec/trust.h"
#include "proxy/interception.h"

#include <stdlib.h>

static void set_defaults(struct config *config)
{
    /* The command has time limits of its own, and retryd's must not end what it would wait for. */
    config->defaults.timeouts.connect_us = 10 * SECOND_US;
    config->defaults.timeouts.idle_us = 24 * 3600 * SECOND_US;
    /* A pack or a package index comes chunked and cannot be resumed, so it is held until whole. */
    config->defaults.retry.hold_unsized_us = SECOND_US;
    config->defaults.retry.hold_response = 8L * 1024 * 1024;
    /* curl reads a head of 300 KiB. */
    config->process.max_head = 512L * 1024;
}

static void replace_listeners(struct config *config)
{
    /* The IPv6 range of length 0 holds every address: owner_admits is the test. */
    static struct cidr everywhere;
    config->listener_count = 1;
    config->listeners[0] = (struct listener_config){
        .name = "127.0.0.1:0",
        .allow_clients = {&everywhere, 1},
        .admits = owner_admits,
    };
    address_from_ip(&config->listeners[0].address, "127.0.0.1", 0);
}

static bool amend(struct config *config, const struct config_source *source, struct error *error)
{
    const struct private_proxy *proxy = CONTAINER_OF(source, struct private_proxy, source);
    struct intercept_settings *intercept = &config->forward.intercept;
    replace_listeners(config);
    config->log = (struct log_settings){.level = LEVEL_INFO};
    /* The file may be a daemon's too, whose socket is not to be taken from it. */
    config->admin.control = NULL;
    intercept->authority = &proxy->authority;
    intercept->tunnel_unverified = true;
    return ((intercept->hosts.count > 0 ||
             host_rules_from_no_proxy(&intercept->hosts, &config->arena, "*")) &&
            proxies_inherit(config, &proxy->variables)) ||
           error_set(error, "out of memory");
}

static int port_of(const struct daemon *daemon)
{
    struct address bound = {.length = sizeof bound.v4};
    LIST_EACH (node, &daemon->ports.all) {
        if (port_at(node) != daemon->admin_port) {
            getsockname(port_at(node)->fd, &bound.any, &bound.length);
        }
    }
    return ntohs(bound.v4.sin_port);
}

int private_proxy_start(struct private_proxy *proxy, const struct config_source *source,
                        char **argv, struct doorbell *idle, struct error *error)
{
    *proxy = (struct private_proxy){.source = *source};
    proxy->source.set_defaults = set_defaults;
    proxy->source.amend = amend;
    interception_make_transparent();
    variables_init(&proxy->variables);
    /* Sockets that systemd passed are the command's. */
    unsetenv("LISTEN_PID");
    if (!owner_init(error) || !scratch_create(&proxy->scratch, error) ||
        !authority_create(&proxy->authority, NULL, error) ||
        !trust_prepare(&proxy->variables, &proxy->scratch, proxy->authority.certificate, argv,
                       error)) {
        return EXIT_RUNTIME;
    }
    int status = daemon_start(&proxy->daemon, &proxy->source, idle, error);
    if (status != EXIT_OK) {
        return status;
    }
    trust_report(&proxy->variables);
    proxies_announce(&proxy->variables, port_of(&proxy->daemon));
    if (proxy->variables.failed) {
        error_set(error, "out of memory");
        return EXIT_RUNTIME;
    }
    return EXIT_OK;
}

void private_proxy_fini(struct private_proxy *proxy)
{
    if (proxy->daemon.source) {
        daemon_fini(&proxy->daemon);
    }
    authority_fini(&proxy->authority);
    scratch_remove(&proxy->scratch);
    variables_fini(&proxy->variables);
}
