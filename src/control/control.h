/* The control socket and its commands. All of it belongs to the main thread. */
#pragma once

#include "io/command.h"
#include "upstream/registry.h"

struct control_socket;

/* It listens nowhere yet. NULL when memory is short. */
struct control_socket *control_new(struct registry *registry);

/* Takes NULL. It ends every answer, so it goes before the registry and each command's context. */
void control_free(struct control_socket *control);

/* Adds a command that another module answers. `name` is a constant. */
void control_offer(struct control_socket *control, const char *name, command_start *start,
                   void *context);

/* Binds the socket that `config` names, unless that is bound already. Nothing is accepted on it. */
bool control_prepare(struct control_socket *control, const struct config *config,
                     struct error *error);

/*
 * Keeps the socket that `config` names and removes any other, which also undoes a preparation.
 * `config` is borrowed until the next call, and may be NULL. What commands have changed stays.
 */
void control_serve(struct control_socket *control, const struct config *config);
