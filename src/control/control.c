/* Listens on the control socket, follows its address through reloads, and finds each command. */
#include "control/control.h"

#include "control/follow.h"
#include "control/names.h"
#include "control/overrides.h"
#include "control/session.h"
#include "io/acceptor.h"
#include "io/listen.h"

#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_COMMANDS = 8
};

/* A socket that is bound, or with an `fd` of -1 none. */
struct binding {
    int fd;
    struct address address;
    struct stat file;
};

struct control_socket {
    struct registry *registry;
    const struct config *config;
    struct binding served, prepared;
    struct acceptor acceptor;
    struct fd_budget budget; /* never drawn on: the sessions have a limit of their own */
    struct task relief;
    struct sessions sessions;
    struct override_list overrides;
    struct offer {
        const char *name;
        command_start *start;
        void *context;
    } commands[MAX_COMMANDS];
    size_t command_count;
};

/* ---- Commands ---- */

static struct output *start_order(void *context, const json_t *request, struct task *task,
                                  struct error *error)
{
    (void)task;
    struct control_socket *control = context;
    struct order order;
    if (!order_parse(&order, request, error)) {
        return NULL;
    }
    struct upstream *upstream =
        names_pin(control->registry, control->config, order.upstream, error);
    if (!upstream) {
        return NULL;
    }
    struct output *output = override_list_apply(&control->overrides, upstream, &order, error);
    upstream_unpin(upstream);
    return output;
}

static struct output *start_tail(void *context, const json_t *request, struct task *task,
                                 struct error *error)
{
    struct control_socket *control = context;
    const char *name = json_string_value(json_object_get(request, "upstream"));
    if (!name) {
        return follow_start(NULL, task, error);
    }
    struct upstream *upstream = names_pin(control->registry, control->config, name, error);
    if (!upstream) {
        return NULL;
    }
    struct output *output = follow_start(upstream->name, task, error);
    upstream_unpin(upstream);
    return output;
}

static struct output *start_command(void *context, const json_t *request, struct task *task,
                                    struct error *error)
{
    const struct control_socket *control = context;
    const char *name = json_string_value(json_object_get(request, "command"));
    for (size_t i = 0; name && i < control->command_count; i++) {
        const struct offer *offer = &control->commands[i];
        if (strcmp(name, offer->name) == 0) {
            return offer->start(offer->context, request, task, error);
        }
    }
    error_set(error, "this daemon has no command \"%.40s\"", name ? name : "");
    return NULL;
}

void control_offer(struct control_socket *control, const char *name, command_start *start,
                   void *context)
{
    if (control->command_count < MAX_COMMANDS) {
        control->commands[control->command_count++] = (struct offer){name, start, context};
    }
}

/* ---- The socket ---- */

/* The file says so, and not its name, which may be spelled anew, or have been given to another. */
static bool is_bound_to(const struct binding *binding, const struct address *address)
{
    struct stat file;
    return binding->fd >= 0 && stat(address->local.sun_path, &file) == 0 &&
           file.st_dev == binding->file.st_dev && file.st_ino == binding->file.st_ino;
}

static void unbind(struct binding *binding)
{
    if (is_bound_to(binding, &binding->address)) {
        unlink(binding->address.local.sun_path);
    }
    if (binding->fd >= 0) {
        close(binding->fd);
    }
    binding->fd = -1;
}

static void on_client(struct acceptor *acceptor, int fd, const struct address *peer)
{
    (void)peer;
    sessions_add(&CONTAINER_OF(acceptor, struct control_socket, acceptor)->sessions, fd);
}

/* No descriptor here is idle, so there is none to give up. The acceptor tries again by itself. */
static void on_shortage(struct task *task)
{
    (void)task;
}

static void stop_serving(struct control_socket *control)
{
    if (control->served.fd >= 0) {
        acceptor_fini(&control->acceptor);
        unbind(&control->served);
    }
}

/* Without systemd, nothing else makes one under /run. Binding tells of any failure. */
static void make_directory(struct address address)
{
    mkdir(dirname(address.local.sun_path), S_IRWXU);
}

bool control_prepare(struct control_socket *control, const struct config *config,
                     struct error *error)
{
    struct binding *binding = &control->prepared;
    struct address address;
    if (!config->admin.control) {
        return true;
    }
    if (!address_parse(&address, config->admin.control, error)) {
        return false;
    }
    if (is_bound_to(&control->served, &address) || is_bound_to(binding, &address)) {
        return true;
    }
    unbind(binding);
    binding->address = address;
    make_directory(address);
    binding->fd = listen_open_private(&address, error);
    if (binding->fd < 0) {
        return error_set(error, "admin.control: %s", error->text);
    }
    stat(address.local.sun_path, &binding->file);
    return true;
}

static void switch_socket(struct control_socket *control, const char *name)
{
    struct address address;
    struct error ignored;
    if (!name || !address_parse(&address, name, &ignored)) {
        stop_serving(control);
    } else if (is_bound_to(&control->prepared, &address)) {
        stop_serving(control);
        control->served = control->prepared;
        control->prepared.fd = -1;
        acceptor_init(&control->acceptor, control->served.fd, ACCEPTOR_ALONE, &control->budget,
                      on_client);
    }
    unbind(&control->prepared);
}

void control_serve(struct control_socket *control, const struct config *config)
{
    switch_socket(control, config ? config->admin.control : NULL);
    control->config = config;
    if (config) {
        override_list_prune(&control->overrides, config);
        registry_note_faults(control->registry, config);
    }
}

struct control_socket *control_new(struct registry *registry)
{
    struct control_socket *control = malloc(sizeof *control);
    if (!control) {
        return NULL;
    }
    *control = (struct control_socket){.registry = registry, .served.fd = -1, .prepared.fd = -1};
    task_init(&control->relief, on_shortage);
    fd_budget_init(&control->budget, &control->relief, NULL);
    control->budget.size = MAX_SESSIONS;
    sessions_init(&control->sessions, start_command, control);
    override_list_init(&control->overrides);
    control_offer(control, "breaker", start_order, control);
    control_offer(control, "fault", start_order, control);
    control_offer(control, "tail", start_tail, control);
    return control;
}

void control_free(struct control_socket *control)
{
    if (control) {
        switch_socket(control, NULL);
        sessions_fini(&control->sessions);
        override_list_fini(&control->overrides);
        task_fini(&control->relief);
        free(control);
    }
}
