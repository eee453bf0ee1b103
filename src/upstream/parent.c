/* Copies the settings of parent proxies out of the config, and picks the one for an origin. */
#include "upstream/parent.h"

#include "base/hash.h"

#include <openssl/evp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define REFUSAL_FORMAT "the parent proxy answered %d"

enum {
    STATUS_LIMIT = 1000
};

struct parents {
    atomic_int references;
    struct parent_entry {
        bool used;
        struct parent parent;
        char login[PARENT_ENCODED_LOGIN_SIZE];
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
