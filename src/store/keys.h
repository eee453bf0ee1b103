/*
 * What became of each enforced Idempotency-Key. A key is recorded as in doubt before its request
 * is sent, and that is corrected afterwards, so a crash needs no recovery.
 */
#pragma once

#include "store/digest.h"
#include "store/store.h"

/* The numbers are in the file. */
enum key_state {
    KEY_FREE = 0,     /* it has no row */
    KEY_IN_DOUBT = 1, /* also while its request runs, which only the proxy knows */
    KEY_ANSWERED = 2,
    KEY_TOO_LARGE = 3, /* it was answered, and the response is not kept */
};

struct key {
    unsigned char id[DIGEST_SIZE];          /* of its upstream, its caller and its text */
    unsigned char fingerprint[DIGEST_SIZE]; /* of what a repeat must have the same */
    int64_t keep_us;
};

/* Release it with store_release. */
struct key_job {
    struct store_job job;
    struct key key;

    /* What a look or a claim found, once the job is done. */
    enum key_state state;
    bool mismatched; /* the key has another fingerprint */
    bool claimed;    /* it was free, and is now recorded */
    char *response;  /* with KEY_ANSWERED */
    size_t response_size;
};

/* Each of these submits a job, or returns NULL when memory is short. */

struct key_job *key_look(struct store *store, const struct key *key, struct task *task);

/* The same, and records a key that is free, unless the store is full. */
struct key_job *key_claim(struct store *store, const struct key *key, struct task *task);

/* Corrects a claim. KEY_ANSWERED keeps a copy of the `parts`, joined, as its response. */
struct key_job *key_settle(struct store *store, const struct key *key, enum key_state state,
                           const struct str *parts, size_t part_count, struct task *task);
