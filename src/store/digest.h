/* SHA-256, by which the store knows a key, a caller or a request without holding its text. */
#pragma once

#include "base/str.h"

enum {
    DIGEST_SIZE = 32
};

/* A failure is remembered, so that only digest_end needs checking. All zeros has not begun. */
struct digest {
    struct evp_md_ctx_st *context;
    bool failed;
};

void digest_begin(struct digest *digest);
void digest_add(struct digest *digest, struct str bytes);

/* Adds a text behind its length, so that no two lists of parts look alike. */
void digest_add_part(struct digest *digest, struct str part);

/* Also does digest_fini. False when memory was short. */
bool digest_end(struct digest *digest, unsigned char sum[DIGEST_SIZE]);
void digest_fini(struct digest *digest);
