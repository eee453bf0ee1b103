/*
 * A small HTTP server on libevhtp: one GET or HEAD for each connection, with all else bounded.
 *
 * libevhtp puts no limit on a head or on pipelined replies, misreads a target that arrives in two
 * reads, and hangs up on a bad request without a word. So it is shown a request only once the head
 * is whole, and gives the connection back as soon as it has parsed that and queued the reply.
 */
#include "admin/server.h"

#include "io/loop.h"

#include <event2/listener.h>
#include <evhtp.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_CLIENTS = 128,
    MAX_HEAD = 64 * 1024,
    CHUNK_SIZE = 64 * 1024, /* about as much of a scrape as waits for a client to read it */
};

#define TEXT_TYPE "text/plain; charset=utf-8"
#define HEAD_TIMEOUT_US (5 * SECOND_US)
#define REPLY_TIMEOUT_US (30 * SECOND_US)
#define LINGER_US SECOND_US
#define ACCEPT_PAUSE_US (100 * MILLISECOND_US)

struct server {
    evhtp_t *htp;
    server_handler *handler;
    void *context;
    struct cidr_list allowed;
    struct list clients; /* in the order in which they are closed to make room */
    int client_count;
    struct task resume;
};

struct client {
    struct list link;
    struct server *server;
    struct bufferevent *socket;
    evhtp_connection_t *parser; /* NULL once it has given the socket back */
    bufferevent_data_cb parse;
    struct evbuffer *body; /* the part of the reply that is written and not yet queued */
    struct scrape *rest;   /* what remains to be written of the reply, or NULL */
    bool chunked;          /* otherwise the end of the connection ends such a reply */
    struct task task;
    int64_t deadline_us;
};

static const char *const common_fields[][2] = {
    {"Allow", "GET, HEAD"},
    {"Cache-Control", "no-store"},
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
    {"X-Content-Type-Options", "nosniff"},
};

struct reply reply_text(struct evbuffer *body, int status, const char *text)
{
    evbuffer_drain(body, SIZE_MAX);
    evbuffer_add_printf(body, "%s\n", text);
    return (struct reply){status, TEXT_TYPE, NULL};
}

struct reply reply_no_memory(struct evbuffer *body)
{
    return reply_text(body, EVHTP_RES_SERVUNAVAIL, "out of memory");
}

static size_t client_unsent(const struct client *client)
{
    return evbuffer_get_length(bufferevent_get_output(client->socket));
}

static evhtp_res on_parser_fini(evhtp_connection_t *parser, void *context)
{
    struct client *client = context;
    evhtp_connection_take_ownership(parser);
    client->parser = NULL;
    return EVHTP_RES_OK;
}

static void client_drop_parser(struct client *client)
{
    if (client->parser != NULL) {
        evhtp_connection_free(client->parser);
    }
}

static void client_free(struct client *client)
{
    client_drop_parser(client);
    bufferevent_free(client->socket);
    evbuffer_free(client->body);
    scrape_free(client->rest);
    task_fini(&client->task);
    list_remove(&client->link);
    client->server->client_count--;
    free(client);
}

static void client_set_timeout(struct client *client, int64_t time_us)
{
    client->deadline_us = loop_now_us() + time_us;
    task_wake_at(&client->task, client->deadline_us);
}

static void client_demote(struct client *client)
{
    list_remove(&client->link);
    list_insert_after(&client->server->clients, &client->link);
}

static void on_ended(struct bufferevent *socket, short events, void *client)
{
    (void)socket;
    (void)events;
    client_free(client);
}

static void on_excess(struct bufferevent *socket, void *client)
{
    (void)client;
    evbuffer_drain(bufferevent_get_input(socket), SIZE_MAX);
}

static enum scrape_state client_add_chunk(struct client *client)
{
    struct evbuffer *chunk = client->body;
    struct evbuffer *out = bufferevent_get_output(client->socket);
    enum scrape_state state = scrape_write(client->rest, chunk, CHUNK_SIZE);
    const char *end = state == SCRAPE_FINISHED ? "\r\n0\r\n\r\n" : "\r\n";
    if (client->chunked && (evbuffer_add_printf(out, "%zx\r\n", evbuffer_get_length(chunk)) < 0 ||
                            evbuffer_add(chunk, end, strlen(end)) != 0)) {
        return SCRAPE_FAILED;
    }
    return evbuffer_add_buffer(out, chunk) == 0 ? state : SCRAPE_FAILED;
}

static void client_continue(struct client *client)
{
    enum scrape_state state = client_add_chunk(client);
    if (state == SCRAPE_FAILED) {
        client_free(client);
    } else if (state == SCRAPE_FINISHED) {
        scrape_free(client->rest);
        client->rest = NULL;
    }
}

static void on_sent(struct bufferevent *socket, void *context)
{
    struct client *client = context;
    if (client->rest != NULL) {
        client_continue(client);
        return;
    }
    /* Closing with input unread would reset the connection, and could cost the client its reply. */
    shutdown(bufferevent_getfd(socket), SHUT_WR);
    on_excess(socket, client);
    bufferevent_enable(socket, EV_READ);
    client_demote(client);
    client_set_timeout(client, LINGER_US);
}

static void client_send(struct client *client)
{
    client_drop_parser(client);
    bufferevent_setcb(client->socket, on_excess, on_sent, on_ended, client);
    bufferevent_enable(client->socket, EV_WRITE);
    client_set_timeout(client, REPLY_TIMEOUT_US);
}

/* For when there is no request that libevhtp could reply to. */
static void client_refuse(struct client *client, const char *status, const char *cause)
{
    evbuffer_add_printf(bufferevent_get_output(client->socket),
                        "HTTP/1.1 %s\r\nContent-Type: " TEXT_TYPE "\r\nContent-Length: %zu\r\n"
                        "Connection: close\r\n\r\n%s",
                        status, strlen(cause), cause);
    client_send(client);
}

static void client_run(struct task *task)
{
    struct client *client = CONTAINER_OF(task, struct client, task);
    if (loop_now_us() < client->deadline_us) {
        task_wake_at(task, client->deadline_us);
    } else if (client->parser != NULL) {
        client_refuse(client, "408 Request Timeout", "the request took too long to arrive\n");
    } else {
        client_free(client);
    }
}

static void add_field(evhtp_request_t *request, const char *name, const char *value)
{
    evhtp_headers_add_header(request->headers_out, evhtp_header_new(name, value, 0, 1));
}

/* A scrape that ends within its first chunk is made a plain body, which has a length. */
static struct reply client_answer(struct client *client, htp_method method, const char *path)
{
    if (method != htp_method_GET && method != htp_method_HEAD) {
        return reply_text(client->body, EVHTP_RES_METHNALLOWED, "the admin listener is read-only");
    }
    struct reply reply = client->server->handler(path, client->body, client->server->context);
    enum scrape_state state =
        reply.rest != NULL ? scrape_write(reply.rest, client->body, CHUNK_SIZE) : SCRAPE_FINISHED;
    if (state != SCRAPE_UNFINISHED) {
        scrape_free(reply.rest);
        reply.rest = NULL;
    }
    return state == SCRAPE_FAILED ? reply_no_memory(client->body) : reply;
}

static evhtp_res on_head(evhtp_request_t *request, evhtp_headers_t *fields, void *context)
{
    (void)fields;
    struct client *client = context;
    htp_method method = evhtp_request_get_method(request);
    struct reply reply = client_answer(client, method, request->uri->path->full);

    char length[STR_COUNT_SIZE + 1] = "";
    if (reply.rest == NULL) {
        add_field(request, "Content-Length",
                  str_from_count(evbuffer_get_length(client->body), length).ptr);
    } else if (request->proto == EVHTP_PROTO_11) {
        add_field(request, "Transfer-Encoding", "chunked");
        evhtp_request_enable_flag(request, EVHTP_REQ_FLAG_CHUNKED); /* or it adds a length of 0 */
        client->chunked = true;
    }
    add_field(request, "Content-Type", reply.content_type);
    for (size_t i = 0; i < COUNT_OF(common_fields); i++) {
        add_field(request, common_fields[i][0], common_fields[i][1]);
    }
    if (method == htp_method_HEAD) {
        scrape_free(reply.rest);
    } else if (reply.rest != NULL) {
        client->rest = reply.rest;
    } else {
        evbuffer_add_buffer(request->buffer_out, client->body);
    }
    evhtp_request_disable_flag(request, EVHTP_REQ_FLAG_KEEPALIVE);
    evhtp_send_reply(request, (evhtp_res)reply.status);
    /* This stops the parser before any body or further request. */
    return EVHTP_RES_USER;
}

static bool has_blank_line(struct evbuffer *input)
{
    return evbuffer_search(input, "\n\r\n", 3, NULL).pos >= 0 ||
           evbuffer_search(input, "\n\n", 2, NULL).pos >= 0;
}

/* No field changes a reply, and libevhtp would refuse one over 8 KiB, as cookies can be. */
static bool keep_request_line(struct evbuffer *input)
{
    size_t length = 0;
    char *line = evbuffer_readln(input, &length, EVBUFFER_EOL_CRLF);
    bool kept = line != NULL && evbuffer_drain(input, SIZE_MAX) == 0 &&
                evbuffer_prepend(input, "\r\n\r\n", 4) == 0 &&
                evbuffer_prepend(input, line, length) == 0;
    free(line);
    return kept;
}

static void on_input(struct bufferevent *socket, void *context)
{
    struct client *client = context;
    struct evbuffer *input = bufferevent_get_input(socket);
    if (has_blank_line(input)) {
        if (keep_request_line(input)) {
            client->parse(socket, client->parser);
        }
        if (client_unsent(client) > 0) {
            client_send(client);
        } else {
            client_refuse(client, "400 Bad Request", "the request is malformed\n");
        }
    } else if (evbuffer_get_length(input) >= MAX_HEAD) {
        client_refuse(client, "431 Request Header Fields Too Large", "the head is over 64 KiB\n");
    }
}

static bool server_allows(const struct server *server, int fd)
{
    struct address peer = {.length = sizeof(peer.local)};
    return getpeername(fd, &peer.any, &peer.length) == 0 &&
           (peer.any.sa_family == AF_UNIX || cidr_list_contains(&server->allowed, &peer));
}

static struct client *client_new(struct server *server, evhtp_connection_t *parser)
{
    struct client *client = calloc(1, sizeof(*client));
    if (client == NULL) {
        return NULL;
    }
    client->body = evbuffer_new();
    if (client->body == NULL ||
        evhtp_connection_set_hook(parser, evhtp_hook_on_headers, on_head, client) != 0 ||
        evhtp_connection_set_hook(parser, evhtp_hook_on_connection_fini, on_parser_fini, client) !=
            0) {
        if (client->body != NULL) {
            evbuffer_free(client->body);
        }
        free(client);
        return NULL;
    }
    client->server = server;
    client->parser = parser;
    client->socket = evhtp_connection_get_bev(parser);
    bufferevent_getcb(client->socket, &client->parse, NULL, NULL, NULL);
    bufferevent_setcb(client->socket, on_input, NULL, on_ended, client);
    bufferevent_setwatermark(client->socket, EV_READ, 0, MAX_HEAD);
    task_init(&client->task, client_run);
    client_set_timeout(client, HEAD_TIMEOUT_US);
    list_append(&server->clients, &client->link);
    server->client_count++;
    return client;
}

/* A full table makes room, so that idle connections cannot lock a health check out. */
static evhtp_res on_accept(evhtp_connection_t *parser, void *context)
{
    struct server *server = context;
    bool allowed = server_allows(server, parser->sock);
    if (allowed && server->client_count == MAX_CLIENTS) {
        client_free(CONTAINER_OF(server->clients.next, struct client, link));
    }
    struct client *client = server->client_count < MAX_CLIENTS ? client_new(server, parser) : NULL;
    if (client == NULL) {
        return EVHTP_RES_ERROR;
    }
    if (allowed) {
        return EVHTP_RES_OK;
    }
    /* Takes the socket back, and leaves the parser for libevhtp to free. */
    on_parser_fini(parser, client);
    client_demote(client);
    client_refuse(client, "403 Forbidden", "this address is not in admin.allow_clients\n");
    return EVHTP_RES_ERROR;
}

/* With no descriptor to spare the listener stays readable, and the loop would spin. */
static void on_accept_error(struct evconnlistener *listener, void *htp)
{
    struct server *server = ((evhtp_t *)htp)->arg;
    evconnlistener_disable(listener);
    task_wake_at(&server->resume, loop_now_us() + ACCEPT_PAUSE_US);
}

static void server_resume(struct task *task)
{
    evconnlistener_enable(CONTAINER_OF(task, struct server, resume)->htp->server);
}

static bool server_listen(struct server *server, int fd)
{
    int own_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (own_fd < 0) {
        return false;
    }
    /* A backlog of 0 leaves the socket's own. */
    if (evutil_make_socket_nonblocking(own_fd) != 0 ||
        evhtp_accept_socket(server->htp, own_fd, 0) != 0) {
        close(own_fd);
        return false;
    }
    evconnlistener_set_error_cb(server->htp->server, on_accept_error);
    evhtp_set_post_accept_cb(server->htp, on_accept, server);
    return true;
}

struct server *server_new(int fd, server_handler *handler, void *context)
{
    struct server *server = calloc(1, sizeof(*server));
    if (server == NULL) {
        return NULL;
    }
    server->handler = handler;
    server->context = context;
    list_init(&server->clients);
    task_init(&server->resume, server_resume);
    server->htp = evhtp_new(loop_base(), server);
    if (server->htp == NULL || !server_listen(server, fd)) {
        server_free(server);
        return NULL;
    }
    return server;
}

void server_free(struct server *server)
{
    if (server == NULL) {
        return;
    }
    LIST_EACH (node, &server->clients) {
        client_free(CONTAINER_OF(node, struct client, link));
    }
    if (server->htp != NULL && server->htp->server != NULL) {
        evhtp_unbind_socket(server->htp);
    }
    evhtp_free(server->htp);
    task_fini(&server->resume);
    free(server->allowed.items);
    free(server);
}

bool server_set_allowed(struct server *server, const struct cidr_list *allowed)
{
    struct cidr *items = calloc(allowed->count + 1, sizeof(*items));
    if (items == NULL) {
        return false;
    }
    for (size_t i = 0; i < allowed->count; i++) {
        items[i] = allowed->items[i];
    }
    free(server->allowed.items);
    server->allowed = (struct cidr_list){items, allowed->count};
    return true;
}
