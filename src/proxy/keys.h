/* The certificates and keys with which one config meets its clients and Redis. */
#pragma once

#include "intercept/issuer.h"

/* All zeros is none. */
struct keys {
    struct issuer *issuer;          /* NULL without interception */
    struct tls_context **listeners; /* in the order of the config's; NULL for a plain one */
    size_t listener_count;
    struct tls_context *fleet; /* for Redis; NULL unless its url is rediss:// */
};

/* Reads the files. `source` names the config in an error. It needs keys_fini even if it fails. */
bool keys_load(struct keys *keys, const struct config *config, const char *source,
               struct error *error);
void keys_fini(struct keys *keys);
