/* The demo's upstream, which fails on purpose. `usage` says how to drive it. */
#include <evhtp.h>
#include <getopt.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/rng.h"

static const char usage[] =
    "usage: retryd-flaky [--port PORT]\n"
    "\n"
    "Serves HTTP on 127.0.0.1, and answers one request in three, at random, with 503.\n"
    "It prints its port, which is a free one unless --port (-p) gives another.\n"
    "\n"
    "  /control/down    fail every request from now on\n"
    "  /control/flaky   go back to one in three\n"
    "  /control/count   reply with the number of other requests so far\n";

struct service {
    struct rng rng;
    bool down;
    uint64_t requests;
};

static void on_request(evhtp_request_t *request, void *context)
{
    struct service *service = context;
    const char *path = request->uri->path->full;
    evhtp_res status = EVHTP_RES_OK;

    if (strcmp(path, "/control/down") == 0) {
        service->down = true;
    } else if (strcmp(path, "/control/flaky") == 0) {
        service->down = false;
    } else if (strcmp(path, "/control/count") == 0) {
        evbuffer_add_printf(request->buffer_out, "%" PRIu64 "\n", service->requests);
    } else {
        bool fails = service->down || rng_between(&service->rng, 1, 3) == 1;
        service->requests++;
        status = fails ? EVHTP_RES_SERVUNAVAIL : EVHTP_RES_OK;
        evbuffer_add_printf(request->buffer_out, "%s\n", fails ? "unavailable" : "ok");
    }
    evhtp_send_reply(request, status);
}

static void on_stop(evutil_socket_t number, short what, void *base)
{
    (void)number;
    (void)what;
    event_base_loopbreak(base);
}

static bool listen_on(evhtp_t *server, uint16_t port)
{
    struct sockaddr_in address = {0};
    socklen_t size = sizeof address;

    if (evhtp_bind_socket(server, "127.0.0.1", port, SOMAXCONN) != 0 ||
        getsockname(evconnlistener_get_fd(server->server), (struct sockaddr *)&address, &size)) {
        return false;
    }
    printf("%u\n", ntohs(address.sin_port));
    return fflush(stdout) == 0;
}

static bool serve(struct event_base *base, uint16_t port)
{
    struct service service = {0};
    struct event *stop = evsignal_new(base, SIGTERM, on_stop, base);
    if (!stop) {
        return false;
    }

    bool served = false;
    evhtp_t *server = evhtp_new(base, NULL);
    if (server) {
        evhtp_set_gencb(server, on_request, &service);
        served = evsignal_add(stop, NULL) == 0 && listen_on(server, port) &&
                 event_base_dispatch(base) == 0;
        if (server->server) {
            evhtp_unbind_socket(server);
        }
        evhtp_free(server);
    }
    event_free(stop);
    return served;
}

static bool parse_port(const char *text, uint16_t *port)
{
    char *end = NULL;
    long number = strtol(text, &end, 10);
    if (end == text || *end != '\0' || number < 0 || number > UINT16_MAX) {
        fprintf(stderr, "retryd-flaky: --port takes 0 to 65535, not \"%s\"\n", text);
        return false;
    }
    *port = (uint16_t)number;
    return true;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'}, {"port", required_argument, NULL, 'p'}, {0}};
    uint16_t port = 0;
    int option = 0;
    do {
        option = getopt_long(argc, argv, "hp:", options, NULL);
    } while (option == 'p' && parse_port(optarg, &port));
    if (option != -1 || optind < argc) {
        fputs(usage, option == 'h' ? stdout : stderr);
        return option == 'h' ? EXIT_OK : EXIT_USAGE;
    }
    signal(SIGPIPE, SIG_IGN);
    struct event_base *base = event_base_new();
    if (!base || !serve(base, port)) {
        perror("retryd-flaky");
        return EXIT_RUNTIME;
    }
    event_base_free(base);
    return EXIT_OK;
}
