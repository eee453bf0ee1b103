/* Gives c-ares its settings, and the socket events and timeouts that it waits for. */
#include "dns/channel.h"

#include "io/loop.h"

#include <stdlib.h>
#include <sys/param.h>

/* After the first resend, so that one lost packet is mended with both families. */
#define IPV4_ALONE_AFTER_US (750 * MILLISECOND_US)

enum {
    /* It doubles each round, so two lost packets still fit in the default connect timeout. */
    QUERY_TIMEOUT_MS = 500,
    QUERY_TRIES = 3,
};

struct resolver_channel {
    ares_channel ares;
    struct task timeouts;
    struct list watches;
    size_t race_count; /* questions that have had both queries sent */
    bool closing;
};

struct watch {
    struct list link;
    struct event event;
};

/* c-ares cannot cancel one query, so this lasts until both have ended. */
struct question {
    struct resolver_channel *channel;
    const char *host; /* until it is settled */
    answer_callback *on_answer;
    void *argument;
    struct task fallback;
    int open_queries;
    bool raced;
    bool settled;
};

static void await_timeout(struct resolver_channel *channel)
{
    struct timeval left;
    if (ares_timeout(channel->ares, NULL, &left)) {
        int64_t left_us = left.tv_sec * SECOND_US + left.tv_usec;
        task_wake_at(&channel->timeouts, loop_now_us() + time_max(left_us, MILLISECOND_US));
    }
}

static void run_timeouts(struct task *task)
{
    struct resolver_channel *channel = CONTAINER_OF(task, struct resolver_channel, timeouts);
    ares_process_fd(channel->ares, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    await_timeout(channel);
}

static void on_ready(evutil_socket_t fd, short events, void *argument)
{
    struct resolver_channel *channel = argument;
    ares_process_fd(channel->ares, events & EV_READ ? fd : ARES_SOCKET_BAD,
                    events & EV_WRITE ? fd : ARES_SOCKET_BAD);
    task_wake(&channel->timeouts);
}

static void unwatch(struct resolver_channel *channel, int fd)
{
    LIST_EACH (node, &channel->watches) {
        struct watch *watch = CONTAINER_OF(node, struct watch, link);
        if (event_get_fd(&watch->event) == fd) {
            event_del(&watch->event);
            list_remove(node);
            free(watch);
        }
    }
}

/* If memory is too short to watch a socket, its queries time out. */
static void on_socket_state(void *argument, ares_socket_t fd, int reads, int writes)
{
    struct resolver_channel *channel = argument;
    unwatch(channel, fd);
    struct watch *watch = reads || writes ? malloc(sizeof *watch) : NULL;
    if (watch) {
        short events = (short)(EV_PERSIST | (reads ? EV_READ : 0) | (writes ? EV_WRITE : 0));
        event_assign(&watch->event, loop_base(), fd, events, on_ready, channel);
        event_add(&watch->event, NULL);
        list_append(&channel->watches, &watch->link);
    }
}

static struct ares_addr_port_node server_node(const struct address *address)
{
    struct ares_addr_port_node node = {.family = address->any.sa_family};
    if (node.family == AF_INET) {
        node.addr.addr4 = address->v4.sin_addr;
        node.udp_port = ntohs(address->v4.sin_port);
    } else {
        memcpy(&node.addr.addr6, &address->v6.sin6_addr, sizeof node.addr.addr6);
        node.udp_port = ntohs(address->v6.sin6_port);
    }
    node.tcp_port = node.udp_port;
    return node;
}

static int use_servers(ares_channel ares, const struct address_list *servers)
{
    struct ares_addr_port_node *nodes = calloc(servers->count, sizeof *nodes);
    if (!nodes) {
        return ARES_ENOMEM;
    }
    for (size_t i = 0; i < servers->count; i++) {
        nodes[i] = server_node(&servers->items[i]);
        nodes[i].next = i + 1 < servers->count ? &nodes[i + 1] : NULL;
    }
    int status = ares_set_servers_ports(ares, nodes);
    free(nodes);
    return status;
}

/* ares_library_init, which is not thread-safe, is needed only on Windows and Android. */
static int start(struct resolver_channel *channel, const struct address_list *servers)
{
    char file_then_dns[] = "fb";
    struct ares_options options = {
        .timeout = QUERY_TIMEOUT_MS,
        .tries = QUERY_TRIES,
        .lookups = file_then_dns,
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = channel,
    };
    int chosen = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB;
#ifdef ARES_OPT_QUERY_CACHE
    /* With a lifetime of 0. Since 1.31, c-ares would otherwise keep a miss for up to an hour. */
    chosen |= ARES_OPT_QUERY_CACHE;
#endif
    int status = ares_init_options(&channel->ares, &options, chosen);
    if (status != ARES_SUCCESS || servers->count == 0) {
        return status;
    }
    return use_servers(channel->ares, servers);
}

struct resolver_channel *resolver_channel_new(const struct address_list *servers,
                                              struct error *error)
{
    struct resolver_channel *channel = calloc(1, sizeof *channel);
    if (!channel) {
        error_set(error, "out of memory");
        return NULL;
    }
    list_init(&channel->watches);
    task_init(&channel->timeouts, run_timeouts);
    int status = start(channel, servers);
    if (status != ARES_SUCCESS) {
        error_set(error, "cannot start the resolver: %s", ares_strerror(status));
        resolver_channel_free(channel);
        return NULL;
    }
    return channel;
}

void resolver_channel_free(struct resolver_channel *channel)
{
    if (!channel) {
        return;
    }
    if (channel->ares) {
        channel->closing = true;
        ares_destroy(channel->ares);
    }
    task_fini(&channel->timeouts);
    free(channel);
}

static void send_query(struct question *question, int family, ares_addrinfo_callback on_reply)
{
    struct resolver_channel *channel = question->channel;
    /* Sorting would open and connect a socket for each address. */
    struct ares_addrinfo_hints hints = {
        .ai_flags = ARES_AI_NOSORT,
        .ai_family = family,
        .ai_socktype = SOCK_STREAM,
    };
    question->open_queries++;
    ares_getaddrinfo(channel->ares, question->host, NULL, &hints, on_reply, question);
    await_timeout(channel);
}

static struct answer answer_from(const struct question *question, int status, int timeouts,
                                 const struct ares_addrinfo *reply)
{
    /* c-ares calls a query that it cuts short a success, if one family has been answered. */
    if (question->channel->closing) {
        return (struct answer){.status = ARES_EDESTRUCTION};
    }
    bool found = status == ARES_SUCCESS && reply && reply->nodes;
    return (struct answer){status, found ? reply : NULL, .doubtful = timeouts > 0};
}

static void end_query(struct question *question, struct ares_addrinfo *reply)
{
    if (reply) {
        ares_freeaddrinfo(reply);
    }
    if (--question->open_queries == 0) {
        question->channel->race_count -= question->raced;
        task_fini(&question->fallback);
        free(question);
    }
}

static void on_both_families(void *argument, int status, int timeouts, struct ares_addrinfo *reply)
{
    struct question *question = argument;
    struct answer answer = answer_from(question, status, timeouts, reply);
    question->settled = true;
    question->on_answer(question->argument, &answer);
    end_query(question, reply);
}

static void on_ipv4_alone(void *argument, int status, int timeouts, struct ares_addrinfo *reply)
{
    struct question *question = argument;
    struct answer answer = answer_from(question, status, timeouts, reply);
    if (answer.found && !question->settled) {
        answer.early = answer.doubtful = true;
        question->on_answer(question->argument, &answer);
    }
    end_query(question, reply);
}

/*
 * Some networks drop AAAA questions, and c-ares tells nothing until both families have ended.
 * This is a last resort: its search passes over a domain in which the name has only IPv6.
 */
static void run_fallback(struct task *task)
{
    struct question *question = CONTAINER_OF(task, struct question, fallback);
    if (question->channel->race_count < RESOLVER_MAX_RACES) {
        question->channel->race_count++;
        question->raced = true;
        send_query(question, AF_INET, on_ipv4_alone);
    }
}

void resolver_channel_ask(struct resolver_channel *channel, const char *host,
                          answer_callback *on_answer, void *argument)
{
    struct question *question = malloc(sizeof *question);
    if (!question) {
        on_answer(argument, &(struct answer){.status = ARES_ENOMEM});
        return;
    }
    *question = (struct question){
        .channel = channel, .host = host, .on_answer = on_answer, .argument = argument};
    task_init(&question->fallback, run_fallback);
    task_wake_at(&question->fallback, loop_now_us() + IPV4_ALONE_AFTER_US);
    send_query(question, AF_UNSPEC, on_both_families);
}
