/*
 * c-ares reads the hosts file, picks the server, resends and parses. This file gives it socket
 * events, and asks it for each family of each name in the search, so that one family's failure
 * neither hides behind the other's answer nor holds it up.
 */
#include "dns/channel.h"

#include "dns/search.h"
#include "io/socket.h"

#include <ares.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_TTL_US (3600 * SECOND_US)
#define HOSTS_FILE_TTL_US SECOND_US
/* For what is found past a name that failed, which may be the one that was meant. */
#define DOUBTFUL_TTL_US (5 * SECOND_US)
/* How long one family waits for the other, which some networks drop. It covers one resend. */
#define GRACE_US (500 * MILLISECOND_US)
/* NXDOMAIN speaks for both families, except from servers that say it of A and yet have AAAA. */
#define NXDOMAIN_GRACE_US (50 * MILLISECOND_US)

enum {
    /*
     * c-ares 1.34 cuts the timeout to 250 ms for a server that has been quick, takes up to half off
     * each doubling, and ignores a late reply to an earlier try. The fifth still waits 2 s or more.
     */
    TIMEOUT_MS = 250,
    TRIES = 5,
};

struct channel {
    ares_channel hosts;
    ares_channel dns;
    struct task timeouts;
    struct list watches;
    struct list queries;
    size_t query_count;
    char *servers; /* as configured, or else the text of resolv.conf */
    struct search search;
};

struct watch {
    struct list link;
    struct event event;
};

/* A and AAAA for one name. c-ares cannot cancel them, so it lasts until both have ended. */
struct query {
    struct list link;
    struct task task;
    struct channel *channel;
    struct question *question; /* NULL once that has ended or moved on */
    int pending;
    int64_t grace_ends_us;
    bool guessed; /* the name has a search domain added */
    bool nxdomain;
    struct rrset sets[FAMILY_COUNT];
};

static void run_timeouts(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, timeouts);
    struct timeval left;
    ares_process_fd(channel->dns, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    if (ares_timeout(channel->dns, NULL, &left)) {
        task_wake_at(task, loop_now_us() + left.tv_sec * SECOND_US + left.tv_usec + MILLISECOND_US);
    }
}

static void on_ready(evutil_socket_t fd, short events, void *argument)
{
    struct channel *channel = argument;
    ares_process_fd(channel->dns, events & EV_READ ? fd : ARES_SOCKET_BAD,
                    events & EV_WRITE ? fd : ARES_SOCKET_BAD);
    task_wake(&channel->timeouts);
}

/* If memory is too short to watch a socket, its queries time out. */
static void on_socket_state(void *argument, ares_socket_t fd, int reads, int writes)
{
    struct channel *channel = argument;
    LIST_EACH (node, &channel->watches) {
        struct watch *old = CONTAINER_OF(node, struct watch, link);
        if (event_get_fd(&old->event) == fd) {
            event_del(&old->event);
            list_remove(node);
            free(old);
        }
    }
    struct watch *watch = reads || writes ? malloc(sizeof *watch) : NULL;
    if (watch) {
        short events = (short)(EV_PERSIST | (reads ? EV_READ : 0) | (writes ? EV_WRITE : 0));
        event_assign(&watch->event, loop_base(), fd, events, on_ready, channel);
        event_add(&watch->event, NULL);
        list_append(&channel->watches, &watch->link);
    }
}

/* Adds each address to its family's set. `argument` is the two sets. */
static void on_addresses(void *argument, int status, int timeouts, struct ares_addrinfo *reply)
{
    (void)timeouts;
    if (status != ARES_SUCCESS) {
        return;
    }
    int64_t ttl_us = MAX_TTL_US;
    for (const struct ares_addrinfo_cname *alias = reply->cnames; alias; alias = alias->next) {
        ttl_us = time_min(ttl_us, alias->ttl * SECOND_US);
    }
    for (const struct ares_addrinfo_node *node = reply->nodes; node; node = node->ai_next) {
        struct rrset *set = (struct rrset *)argument + (node->ai_family == AF_INET6);
        ttl_us = time_min(ttl_us, node->ai_ttl * SECOND_US);
        set->expires_us = loop_now_us() + ttl_us;
        if (set->count < CHANNEL_MAX_ADDRESSES) {
            memcpy(&set->ips[set->count++], node->ai_addr, node->ai_addrlen);
        }
    }
    ares_freeaddrinfo(reply);
}

static void take_reply(struct query *query, struct rrset *set, int status)
{
    bool answered = status == ARES_SUCCESS || status == ARES_ENODATA || status == ARES_ENOTFOUND ||
                    status == ARES_EBADNAME;
    if (status != ARES_ETIMEOUT) {
        set->status = answered ? DNS_ANSWERED : status == ARES_ENOMEM ? DNS_SHORTAGE : DNS_FAILED;
    }
    query->pending--;
    query->grace_ends_us = loop_now_us() + (query->nxdomain ? NXDOMAIN_GRACE_US : GRACE_US);
    task_wake(&query->task);
}

static void on_ipv4(void *argument, int status, int timeouts, struct ares_addrinfo *reply)
{
    struct query *query = argument;
    query->nxdomain = status == ARES_ENOTFOUND;
    on_addresses(query->sets, status, timeouts, reply);
    take_reply(query, &query->sets[0], status);
}

static void on_ipv6(void *argument, int status, int timeouts, struct ares_addrinfo *reply)
{
    struct query *query = argument;
    on_addresses(query->sets, status, timeouts, reply);
    take_reply(query, &query->sets[1], status);
}

static void get_addresses(ares_channel ares, const char *name, int family,
                          ares_addrinfo_callback on_reply, void *argument)
{
    /* Sorting would open and connect a socket for each address. */
    struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NOSORT, .ai_family = family};
    ares_getaddrinfo(ares, name, NULL, &hints, on_reply, argument);
}

/* c-ares reports a socket or hosts file that it could not open as a dead server or a miss. */
static bool descriptors_are_short(void)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        close(fd);
    }
    return fd < 0 && socket_is_shortage(errno);
}

static void end_empty(struct question *question, enum dns_status status)
{
    status = descriptors_are_short() ? DNS_SHORTAGE : status;
    question->open = false;
    question->on_answer(question, (struct rrset[]){{.status = status}, {.status = status}});
}

static void run_query(struct task *task);

static void ask_next_name(struct channel *channel, struct question *question)
{
    char name[SEARCH_NAME_SIZE];
    if (!search_name(&channel->search, question->host, ++question->step, name)) {
        /* A host that is gone from where it was found is gone, whatever failed elsewhere. */
        end_empty(question, question->found_step ? DNS_ANSWERED : question->status);
        return;
    }
    struct query *query = channel->query_count < CHANNEL_MAX_QUERIES ? malloc(sizeof *query) : NULL;
    if (!query) {
        end_empty(question, DNS_SHORTAGE);
        return;
    }
    *query = (struct query){.channel = channel, .question = question, .pending = FAMILY_COUNT};
    query->guessed = strlen(name) > strlen(question->host) + 1;
    query->sets[0].status = query->sets[1].status = DNS_SILENT;
    task_init(&query->task, run_query);
    list_append(&channel->queries, &query->link);
    channel->query_count++;
    get_addresses(channel->dns, name, AF_INET, on_ipv4, query);
    get_addresses(channel->dns, name, AF_INET6, on_ipv6, query);
    task_wake(&channel->timeouts);
}

/*
 * The search passes over a name that fails, unless the host was last found there: a later domain
 * may hold a different host. It ends when A meets silence, as every later name would too.
 */
static void judge(struct query *query)
{
    struct question *question = query->question;
    struct rrset *v4 = &query->sets[0];
    struct rrset *v6 = &query->sets[1];
    enum dns_status status = query->nxdomain ? DNS_ANSWERED : MAX(v4->status, v6->status);
    bool failed_where_found = status != DNS_ANSWERED && question->step == question->found_step;
    if (v4->count + v6->count > 0 || failed_where_found) {
        if (question->status != DNS_ANSWERED) {
            v4->expires_us = time_min(v4->expires_us, loop_now_us() + DOUBTFUL_TTL_US);
            v6->expires_us = time_min(v6->expires_us, loop_now_us() + DOUBTFUL_TTL_US);
        }
        question->found_step = question->step;
        question->open = query->pending > 0;
        question->on_answer(question, query->sets);
    } else if (v4->status >= DNS_SILENT) {
        if (query->pending == 0) {
            end_empty(question, status);
        }
    } else if (query->pending == 0 || query->nxdomain || query->guessed) {
        question->status = MAX(question->status, status);
        query->question = NULL;
        ask_next_name(query->channel, question);
    }
}

static void query_free(struct query *query)
{
    query->channel->query_count--;
    list_remove(&query->link);
    task_fini(&query->task);
    free(query);
}

static void run_query(struct task *task)
{
    struct query *query = CONTAINER_OF(task, struct query, task);
    if (query->pending > 0 && loop_now_us() < query->grace_ends_us) {
        task_wake_at(task, query->grace_ends_us);
    } else if (query->question) {
        judge(query);
    }
    if (query->pending == 0) {
        query_free(query);
    }
}

void channel_ask(struct channel *channel, struct question *question)
{
    struct rrset sets[FAMILY_COUNT] = {0};
    get_addresses(channel->hosts, question->host, AF_UNSPEC, on_addresses, sets);
    question->open = sets[0].count + sets[1].count == 0;
    question->step = 0;
    question->status = DNS_ANSWERED;
    if (question->open) {
        ask_next_name(channel, question);
    } else {
        sets[0].expires_us = sets[1].expires_us = loop_now_us() + HOSTS_FILE_TTL_US;
        question->on_answer(question, sets);
    }
}

/* A missing resolv.conf is an empty one. False when descriptors or memory are short. */
static bool read_settings(struct channel *channel, const struct address_list *servers)
{
    FILE *file = fopen("/etc/resolv.conf", "re");
    if (!file && socket_is_shortage(errno)) {
        return false;
    }
    char *text = NULL;
    size_t size = 0;
    const char *resolv_conf = file && getdelim(&text, &size, '\0', file) > 0 ? text : "";
    search_init(&channel->search, resolv_conf);
    channel->servers =
        servers->count ? calloc(servers->count, ADDRESS_TEXT_SIZE + 1) : strdup(resolv_conf);
    char *end = channel->servers;
    for (size_t i = 0; end && i < servers->count; i++) {
        end = stpcpy(end, i > 0 ? "," : "");
        end += strlen(address_format(&servers->items[i], end));
    }
    free(text);
    if (file) {
        (void)fclose(file);
    }
    return channel->servers != NULL;
}

/* ares_library_init, which is not thread-safe, is needed only on Windows and Android. */
static int start(struct channel *channel, ares_channel *ares, char source)
{
    struct ares_options options = {.timeout = TIMEOUT_MS,
                                   .tries = TRIES,
                                   .lookups = (char[]){source, '\0'},
                                   .sock_state_cb = on_socket_state,
                                   .sock_state_cb_data = channel};
    int chosen = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB;
#ifdef ARES_OPT_QUERY_CACHE
    /* With a lifetime of 0. Since 1.31, c-ares would otherwise keep a miss for up to an hour. */
    chosen |= ARES_OPT_QUERY_CACHE;
#endif
    return ares_init_options(ares, &options, chosen);
}

struct channel *channel_new(const struct address_list *servers, struct error *error)
{
    struct channel *channel = calloc(1, sizeof *channel);
    if (!channel) {
        error_set(error, "out of memory");
        return NULL;
    }
    list_init(&channel->watches);
    list_init(&channel->queries);
    task_init(&channel->timeouts, run_timeouts);
    int status =
        read_settings(channel, servers) ? start(channel, &channel->hosts, 'f') : ARES_EFILE;
    status = status == ARES_SUCCESS ? start(channel, &channel->dns, 'b') : status;
    if (status == ARES_SUCCESS && servers->count > 0) {
        status = ares_set_servers_ports_csv(channel->dns, channel->servers);
    }
    if (status != ARES_SUCCESS) {
        error_set(error, "cannot start the resolver: %s", ares_strerror(status));
        channel_free(channel);
        return NULL;
    }
    return channel;
}

bool channel_equal(const struct channel *a, const struct channel *b)
{
    return strcmp(a->servers, b->servers) == 0 &&
           memcmp(&a->search, &b->search, sizeof a->search) == 0;
}

void channel_free(struct channel *channel)
{
    if (channel) {
        ares_destroy(channel->hosts);
        ares_destroy(channel->dns);
        LIST_EACH (node, &channel->queries) {
            query_free(CONTAINER_OF(node, struct query, link));
        }
        task_fini(&channel->timeouts);
        free(channel->servers);
        free(channel);
    }
}
