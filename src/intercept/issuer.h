/* Supplies the certificates of intercepted hosts to any worker, without ever making it wait. */
#pragma once

#include "config/config.h"
#include "io/loop.h"

#include <openssl/x509.h>

enum {
    ISSUER_MAX_LEAVES = 1024
};

struct issuer;

/* One task's request for a leaf. The members are the issuer's. */
struct leaf_order {
    struct list link; /* while it waits */
    struct doorbell doorbell;
    X509 *leaf;
    char host[ORIGIN_HOST_SIZE];
};

/* Reads the authority's files, unless the settings have one in memory. */
struct issuer *issuer_new(const struct intercept_settings *settings, struct error *error);

/* No order may be open. Takes NULL. */
void issuer_free(struct issuer *issuer);

/* `task` is woken when an order that was not ready at once has become so. */
void issuer_order(struct issuer *issuer, struct leaf_order *order, const char *host,
                  struct task *task);
bool issuer_is_ready(struct issuer *issuer, const struct leaf_order *order);

/* Once it is ready: as tls_accept, with that leaf. NULL when memory or threads were short. */
struct tls *issuer_accept(struct issuer *issuer, const struct leaf_order *order, int fd,
                          struct str early);

/* Ready or not. */
void issuer_close_order(struct issuer *issuer, struct leaf_order *order);
