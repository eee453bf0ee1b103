/* The endpoints of the admin listener. */
#include "admin/admin.h"

#include "admin/exposition.h"
#include "admin/listeners.h"
#include "admin/page.h"
#include "admin/server.h"
#include "admin/status.h"
#include "io/loop.h"

#include <errno.h>
#include <stdlib.h>

struct admin {
    struct server *server;
    struct history history;
    struct task collect;
    json_t *listeners;
    bool ready;
};

static const struct {
    const char *path;
    const char *content_type;
    const struct str *content;
} files[] = {
    {"/", "text/html; charset=utf-8", &page_html},
    {"/page.css", "text/css; charset=utf-8", &page_css},
    {"/page.js", "text/javascript; charset=utf-8", &page_js},
};

static void admin_collect(struct task *task)
{
    struct admin *admin = CONTAINER_OF(task, struct admin, collect);
    task_wake_at(task, history_collect(&admin->history, loop_now_us()));
}

static struct reply reply_scrape(struct evbuffer *body, const char *type, struct scrape *scrape)
{
    return scrape != NULL ? (struct reply){200, type, scrape} : reply_no_memory(body);
}

static struct reply on_request(const char *path, struct evbuffer *body, void *context)
{
    struct admin *admin = context;
    if (strcmp(path, "/healthz") == 0) {
        return reply_text(body, 200, "ok");
    }
    if (strcmp(path, "/readyz") == 0) {
        return admin->ready ? reply_text(body, 200, "ready") : reply_text(body, 503, "not ready");
    }
    if (strcmp(path, "/metrics") == 0) {
        admin_collect(&admin->collect);
        return reply_scrape(body, EXPOSITION_TYPE, exposition_start(&admin->history));
    }
    if (strcmp(path, "/status") == 0) {
        admin_collect(&admin->collect);
        return reply_scrape(body, "application/json",
                            status_start(&admin->history, admin->ready, admin->listeners, body));
    }
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (strcmp(path, files[i].path) == 0) {
            bool written = evbuffer_add(body, files[i].content->ptr, files[i].content->len) == 0;
            return written ? (struct reply){200, files[i].content_type, NULL}
                           : reply_no_memory(body);
        }
    }
    return reply_text(body, 404, "not found; try /, /status, /metrics, /healthz or /readyz");
}

struct admin *admin_new(int fd, const struct cidr_list *allow_clients, struct registry *registry,
                        struct error *error)
{
    struct admin *admin = calloc(1, sizeof(*admin));
    struct server *server = admin != NULL ? server_new(fd, on_request, admin) : NULL;
    if (server == NULL || !server_set_allowed(server, allow_clients)) {
        error_set(error, "cannot start the admin listener: %s", strerror(errno));
        server_free(server);
        free(admin);
        return NULL;
    }
    admin->server = server;
    history_init(&admin->history, registry, loop_now_us());
    task_init(&admin->collect, admin_collect);
    task_wake(&admin->collect);
    return admin;
}

void admin_free(struct admin *admin)
{
    if (admin == NULL) {
        return;
    }
    server_free(admin->server);
    task_fini(&admin->collect);
    history_fini(&admin->history);
    json_decref(admin->listeners);
    free(admin);
}

bool admin_set_allowed(struct admin *admin, const struct cidr_list *allow_clients)
{
    return server_set_allowed(admin->server, allow_clients);
}

void admin_clear_listeners(struct admin *admin)
{
    json_decref(admin->listeners);
    admin->listeners = json_array();
}

void admin_add_listener(struct admin *admin, const struct listener_config *config,
                        const struct address *address)
{
    json_array_append_new(admin->listeners, listener_json(config, address));
}

void admin_set_ready(struct admin *admin, bool ready)
{
    admin->ready = ready;
}
