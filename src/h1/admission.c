/* Counts the client connections of the whole process, the admitted apart from the refused. */
#include "h1/admission.h"

#include "base/quota.h"
#include "observe/metrics.h"

#include <stdatomic.h>

enum {
    /* Refused connections that may linger on top of max_connections. */
    MAX_REFUSED = 256
};

static struct quota admitted_connections;
static atomic_int refused_count;

void h1_server_report_to_drain(const struct h1_server *server)
{
    if (server->draining) {
        task_wake(server->draining);
    }
}

static void let_go(struct h1_server *server, struct client *client)
{
    fd_budget_remove_connection(server->budget);
    server->service->on_close(server->service, client);
    h1_server_report_to_drain(server);
}

bool h1_server_admit(const struct h1_server *server)
{
    return quota_take(&admitted_connections, 1, server->limits.max_connections);
}

void h1_server_undo_admission(void)
{
    quota_give_back(&admitted_connections, 1);
}

void h1_server_dismiss(struct h1_server *server, struct client *client)
{
    quota_give_back(&admitted_connections, 1);
    metric_add(METRIC_CLIENT_CONNECTIONS, -1);
    let_go(server, client);
}

bool h1_server_count_refused(void)
{
    return atomic_fetch_add(&refused_count, 1) < MAX_REFUSED;
}

void h1_server_dismiss_refused(struct h1_server *server, struct client *client)
{
    atomic_fetch_sub(&refused_count, 1);
    let_go(server, client);
}
