/*
 * A bounded cache of leaves, and a thread that signs the missing ones: with an RSA authority a
 * signature takes milliseconds. All leaves share one key, which lives no longer than the issuer.
 */
#include "intercept/issuer.h"

#include "intercept/authority.h"
#include "tls/server.h"

#include <pthread.h>
#include <stdlib.h>

#define RENEW_AFTER_US (SECOND_US * 86400 * AUTHORITY_LEAF_DAYS / 2)

struct cached_leaf {
    struct table_entry entry;
    struct list link;
    X509 *leaf;
    int64_t signed_us; /* by the wall clock, which a leaf's dates follow through a suspend */
    char host[];
};

struct issuer {
    struct authority authority;
    EVP_PKEY *key;
    struct tls_context *context;

    pthread_mutex_t lock; /* covers all that follows, and the orders */
    pthread_cond_t ordered;
    struct table by_host;
    struct list by_use; /* the longest unused first */
    struct list orders;
    pthread_t signer;
    bool has_signer;
    bool stopping;
};

/* ---- The cache ---- */

static void drop(struct issuer *issuer, struct cached_leaf *cached)
{
    table_remove(&issuer->by_host, &cached->entry);
    list_remove(&cached->link);
    X509_free(cached->leaf);
    free(cached);
}

static X509 *share(X509 *leaf)
{
    return leaf && X509_up_ref(leaf) ? leaf : NULL;
}

static X509 *find(struct issuer *issuer, const char *host)
{
    struct table_entry *entry = table_find(&issuer->by_host, str_from(host));
    if (!entry) {
        return NULL;
    }
    struct cached_leaf *cached = CONTAINER_OF(entry, struct cached_leaf, entry);
    if (llabs(loop_wall_us() - cached->signed_us) > RENEW_AFTER_US) {
        drop(issuer, cached);
        return NULL;
    }
    list_remove(&cached->link);
    list_append(&issuer->by_use, &cached->link);
    return cached->leaf;
}

/* When memory is short, the leaf is just signed again next time. */
static void keep(struct issuer *issuer, const char *host, X509 *leaf)
{
    if (issuer->by_host.count == ISSUER_MAX_LEAVES) {
        drop(issuer, CONTAINER_OF(issuer->by_use.next, struct cached_leaf, link));
    }
    size_t size = strlen(host) + 1;
    struct cached_leaf *cached = malloc(sizeof *cached + size);
    if (!cached || !table_insert(&issuer->by_host, &cached->entry,
                                 str_from(memcpy(cached->host, host, size)))) {
        free(cached);
        return;
    }
    cached->leaf = share(leaf);
    cached->signed_us = loop_wall_us();
    list_append(&issuer->by_use, &cached->link);
}

/* ---- The signer ---- */

static struct leaf_order *order_at(struct list *node)
{
    return CONTAINER_OF(node, struct leaf_order, link);
}

static void deliver(struct issuer *issuer, const char *host, X509 *leaf)
{
    LIST_EACH (node, &issuer->orders) {
        struct leaf_order *order = order_at(node);
        if (strcmp(order->host, host) == 0) {
            order->leaf = share(leaf);
            list_remove(node);
            doorbell_ring(&order->doorbell);
        }
    }
}

/* The order may be closed while the lock is free, so only a copy of its host is used. */
static void sign_oldest(struct issuer *issuer)
{
    char host[ORIGIN_HOST_SIZE];
    memcpy(host, order_at(issuer->orders.next)->host, sizeof host);
    pthread_mutex_unlock(&issuer->lock);
    X509 *leaf = authority_sign(&issuer->authority, host, issuer->key);
    pthread_mutex_lock(&issuer->lock);
    if (leaf) {
        keep(issuer, host, leaf);
    }
    deliver(issuer, host, leaf);
    X509_free(leaf);
}

static void *run_signer(void *context)
{
    struct issuer *issuer = context;
    pthread_setname_np(pthread_self(), "retryd-signer");
    pthread_mutex_lock(&issuer->lock);
    while (!issuer->stopping) {
        if (list_is_empty(&issuer->orders)) {
            pthread_cond_wait(&issuer->ordered, &issuer->lock);
        } else {
            sign_oldest(issuer);
        }
    }
    pthread_mutex_unlock(&issuer->lock);
    return NULL;
}

static bool start_signer(struct issuer *issuer)
{
    issuer->has_signer =
        issuer->has_signer || pthread_create(&issuer->signer, NULL, run_signer, issuer) == 0;
    return issuer->has_signer;
}

/* ---- Orders ---- */

void issuer_order(struct issuer *issuer, struct leaf_order *order, const char *host,
                  struct task *task)
{
    *order = (struct leaf_order){0};
    list_init(&order->link);
    doorbell_init(&order->doorbell, task);
    /* A certificate never spells a name with its final dot. */
    str_put(order->host, host_without_final_dot(host));
    pthread_mutex_lock(&issuer->lock);
    order->leaf = share(find(issuer, order->host));
    if (!order->leaf && start_signer(issuer)) {
        list_append(&issuer->orders, &order->link);
        pthread_cond_signal(&issuer->ordered);
    }
    pthread_mutex_unlock(&issuer->lock);
}

bool issuer_is_ready(struct issuer *issuer, const struct leaf_order *order)
{
    pthread_mutex_lock(&issuer->lock);
    bool ready = list_is_empty(&order->link);
    pthread_mutex_unlock(&issuer->lock);
    return ready;
}

struct tls *issuer_accept(struct issuer *issuer, const struct leaf_order *order, int fd,
                          struct str early)
{
    struct tls *tls = order->leaf ? tls_accept(issuer->context, fd, early) : NULL;
    if (tls && !tls_present(tls, order->leaf, issuer->key, issuer->authority.chain)) {
        tls_free(tls, false);
        return NULL;
    }
    return tls;
}

void issuer_close_order(struct issuer *issuer, struct leaf_order *order)
{
    pthread_mutex_lock(&issuer->lock);
    list_remove(&order->link);
    pthread_mutex_unlock(&issuer->lock);
    doorbell_fini(&order->doorbell);
    X509_free(order->leaf);
}

/* ---- Its life ---- */

static bool fill(struct issuer *issuer, const struct intercept_settings *settings,
                 struct error *error)
{
    if (!settings->authority &&
        !authority_load(&issuer->authority, settings->cert_file, settings->key_file, error)) {
        return false;
    }
    issuer->key = authority_new_key();
    issuer->context = tls_context_new_nameless();
    return (issuer->key && issuer->context &&
            (!settings->authority || authority_share(&issuer->authority, settings->authority))) ||
           error_set(error, "out of memory");
}

struct issuer *issuer_new(const struct intercept_settings *settings, struct error *error)
{
    struct issuer *issuer = calloc(1, sizeof *issuer);
    if (!issuer) {
        error_set(error, "out of memory");
        return NULL;
    }
    pthread_mutex_init(&issuer->lock, NULL);
    pthread_cond_init(&issuer->ordered, NULL);
    list_init(&issuer->by_use);
    list_init(&issuer->orders);
    if (!fill(issuer, settings, error)) {
        issuer_free(issuer);
        return NULL;
    }
    return issuer;
}

void issuer_free(struct issuer *issuer)
{
    if (!issuer) {
        return;
    }
    if (issuer->has_signer) {
        pthread_mutex_lock(&issuer->lock);
        issuer->stopping = true;
        pthread_cond_signal(&issuer->ordered);
        pthread_mutex_unlock(&issuer->lock);
        pthread_join(issuer->signer, NULL);
    }
    LIST_EACH (node, &issuer->by_use) {
        drop(issuer, CONTAINER_OF(node, struct cached_leaf, link));
    }
    table_fini(&issuer->by_host);
    tls_context_free(issuer->context);
    EVP_PKEY_free(issuer->key);
    authority_fini(&issuer->authority);
    pthread_cond_destroy(&issuer->ordered);
    pthread_mutex_destroy(&issuer->lock);
    free(issuer);
}
