/*
 * The demo's upstream: it answers one request in three, chosen at random, with 503.
 *
 * It listens on a free loopback port, which it prints. Three paths control it:
 *   /control/down    fail every request from now on
 *   /control/flaky   go back to one in three
 *   /control/count   reply with the number of other requests so far
 */
#include <evhtp.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/rng.h"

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

static bool listen_on_free_port(evhtp_t *server)
{
    struct sockaddr_in address = {0};
    socklen_t size = sizeof address;

    if (evhtp_bind_socket(server, "127.0.0.1", 0, SOMAXCONN) != 0 ||
        getsockname(evconnlistener_get_fd(server->server), (struct sockaddr *)&address, &size)) {
        return false;
    }
    printf("%u\n", ntohs(address.sin_port));
    return fflush(stdout) == 0;
}

static bool serve(struct event_base *base)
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
        served = evsignal_add(stop, NULL) == 0 && listen_on_free_port(server) &&
                 event_base_dispatch(base) == 0;
        evhtp_unbind_socket(server);
        evhtp_free(server);
    }
    event_free(stop);
    return served;
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    struct event_base *base = event_base_new();
    if (!base || !serve(base)) {
        perror("retryd-flaky");
        return EXIT_FAILURE;
    }
    event_base_free(base);
    return EXIT_SUCCESS;
}
