/* Copies the settings of parent proxies, and sends the CONNECT that opens a way through one. */
#include "upstream/parent.h"

#include "base/hash.h"
#include "h1/parse.h"

#include <errno.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define REFUSAL_FORMAT "the parent proxy answered %d"

enum {
    ENCODED_LOGIN_SIZE = sizeof "Basic " + (size_t)(PARENT_LOGIN_SIZE + 2) / 3 * 4,
    MAX_REQUEST = ENCODED_LOGIN_SIZE + 3 * ORIGIN_TEXT_SIZE,
    MAX_ANSWER = 16 * 1024,
    STATUS_LIMIT = 1000,
};

struct parents {
    atomic_int references;
    struct parent_entry {
        bool used;
        struct parent parent;
        char login[ENCODED_LOGIN_SIZE];
    } plain, secure;
    struct host_rules except;
    struct host_rule rules[];
};

static void fill(struct parent_entry *entry, const struct parent_proxy *proxy)
{
    if (!proxy) {
        return;
    }
    char text[PARENT_LOGIN_SIZE + 1];
    if (proxy->user) {
        int length = snprintf(text, sizeof text, "%s:%s", proxy->user, proxy->password);
        char *encoded = str_put(entry->login, STR("Basic "));
        EVP_EncodeBlock((unsigned char *)encoded, (const unsigned char *)text, length);
    }
    struct str login = str_from(entry->login);
    uint64_t fingerprint = hash_bytes(hash_salt(), origin_format(&proxy->server, text));
    entry->parent = (struct parent){proxy->server, login, hash_bytes(fingerprint, login)};
    entry->used = true;
}

struct parents *parents_new(const struct parent_settings *settings)
{
    const struct host_rules *except = &settings->except;
    struct parents *parents = calloc(1, sizeof *parents + except->count * sizeof *except->items);
    if (!parents) {
        return NULL;
    }
    fill(&parents->plain, settings->plain);
    fill(&parents->secure, settings->secure);
    parents->except = (struct host_rules){parents->rules, except->count};
    for (size_t i = 0; i < except->count; i++) {
        parents->rules[i] = except->items[i];
    }
    return parents_hold(parents);
}

struct parents *parents_hold(struct parents *parents)
{
    if (parents) {
        atomic_fetch_add(&parents->references, 1);
    }
    return parents;
}

void parents_release(struct parents *parents)
{
    if (parents && atomic_fetch_sub(&parents->references, 1) == 1) {
        free(parents);
    }
}

const struct parent *parents_pick(const struct parents *parents, const struct origin *origin,
                                  bool tunneled)
{
    const struct parent_entry *entry = tunneled ? &parents->secure : &parents->plain;
    bool direct =
        !entry->used || origin->scheme == SCHEME_UNIX || host_rules_match(&parents->except, origin);
    return direct ? NULL : &entry->parent;
}

/* A cause has to outlive its attempt, so each is spelled once and for all. */
static char refusals[STATUS_LIMIT][sizeof REFUSAL_FORMAT + 1];

static void spell_refusals(void)
{
    for (int status = 0; status < STATUS_LIMIT; status++) {
        snprintf(refusals[status], sizeof refusals[status], REFUSAL_FORMAT, status);
    }
}

const char *parent_refusal(int status)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, spell_refusals);
    return refusals[status];
}

/* ---- CONNECT ---- */

static enum stream_status fail(struct parent_tunnel *tunnel, enum failure failure,
                               const char *cause)
{
    tunnel->failure = failure;
    tunnel->cause = cause;
    return STREAM_FAILED;
}

static enum stream_status fail_closed(struct parent_tunnel *tunnel)
{
    return fail(tunnel, FAILURE_UNREACHABLE, "the parent proxy closed without an answer");
}

static struct str spell_request(char text[MAX_REQUEST], const struct parent *parent,
                                const struct origin *origin)
{
    char url[ORIGIN_TEXT_SIZE];
    origin_format(origin, url);
    const char *authority = strchr(url, '/') + 2;
    bool logs_in = parent->login.len > 0;
    snprintf(text, MAX_REQUEST, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s%.*s%s\r\n", authority,
             authority, logs_in ? "Proxy-Authorization: " : "", STR_ARGS(parent->login),
             logs_in ? "\r\n" : "");
    return str_from(text);
}

static enum stream_status ask(struct parent_tunnel *tunnel, struct socket *socket,
                              struct str request)
{
    while (tunnel->sent < request.len) {
        ssize_t count = socket_write(socket, str_skip(request, tunnel->sent), false);
        if (count <= 0) {
            return count == IO_AGAIN ? STREAM_AGAIN : fail_closed(tunnel);
        }
        tunnel->sent += (size_t)count;
    }
    return STREAM_OK;
}

static enum stream_status judge(struct parent_tunnel *tunnel, int status)
{
    if (status / 100 == 5) {
        return fail(tunnel, FAILURE_UNREACHABLE, parent_refusal(status));
    }
    tunnel->open = status / 100 == 2;
    return tunnel->open ? STREAM_OK : fail(tunnel, FAILURE_PARENT, parent_refusal(status));
}

static enum stream_status read_answer(struct parent_tunnel *tunnel, struct socket *socket)
{
    char answer[MAX_ANSWER + 1];
    ssize_t count = recv(socket->fd, answer, sizeof answer, MSG_PEEK);
    if (count <= 0) {
        return count < 0 && errno == EAGAIN ? STREAM_AGAIN : fail_closed(tunnel);
    }
    struct h1_parsed parsed = h1_parse_response((struct str){answer, (size_t)count}, MAX_ANSWER,
                                                &tunnel->scanned, H1_ASKED_HEAD);
    if (parsed.verdict == H1_INCOMPLETE) {
        return socket->hung_up ? fail_closed(tunnel) : STREAM_AGAIN;
    }
    if (parsed.verdict == H1_NO_MEMORY) {
        return fail(tunnel, FAILURE_SHORTAGE, "out of memory");
    }
    if (parsed.verdict != H1_COMPLETE) {
        return fail(tunnel, FAILURE_UNREACHABLE, "the parent proxy's answer is malformed");
    }
    int status = parsed.head->status;
    free(parsed.head);
    recv(socket->fd, answer, parsed.consumed, 0);
    if (status < 200) {
        task_yield(socket->owner);
        return STREAM_AGAIN;
    }
    return judge(tunnel, status);
}

enum stream_status parent_tunnel_advance(struct parent_tunnel *tunnel, struct socket *socket,
                                         const struct parent *parent, const struct origin *origin)
{
    char text[MAX_REQUEST];
    if (tunnel->open) {
        return STREAM_OK;
    }
    enum stream_status status = ask(tunnel, socket, spell_request(text, parent, origin));
    return status == STREAM_OK ? read_answer(tunnel, socket) : status;
}
