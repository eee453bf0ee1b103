/*
 * A response on its way to a client that may leave, or from the store to one that repeats. An
 * exchange writes to `input` as it would to its client. Playing passes that on at the client's
 * pace, but keeps the very end back until the owner has stored the response.
 */
#pragma once

#include "body/relay.h"
#include "io/buffer.h"

enum {
    RECORDING_MAX_BODY = 1024 * 1024,
    RECORDING_PARTS = 3,
};

struct recording {
    struct stream input;
    struct head *head;        /* NULL until the final head has come */
    struct buffer *head_text; /* it and the trailers are in HTTP/1.1's syntax */
    struct buffer *body;
    struct buffer *trailer_text;
    bool last;      /* the client's connection is to close after it */
    bool ended;     /* all of it has come */
    bool oversized; /* it is too large to keep, so `body` has only what is yet to be played */
    bool deserted;  /* nothing more will be played */

    /* The owner sets these. */
    bool released; /* the end may be played */
    bool refusing; /* the next write fails */
    void (*on_close)(struct recording *recording);

    /* Its own. */
    bool head_only;
    bool client_left; /* or it may have: it has at least sent a FIN */
    bool writer_waits;
    struct task *owner, *writer;
    struct stream *client;
    struct stream output;
    int64_t length, played;
};

/* `owner` is woken whenever the writer has added something. */
void recording_init(struct recording *recording, struct stream *client, const struct head *request,
                    struct task *owner);
void recording_fini(struct recording *recording);

/* A whole response as the store keeps it, joined: its head, its trailers and then its body. */
void recording_save(const struct recording *recording, struct str parts[RECORDING_PARTS]);

/* Fills it with a copy of such a response, released. False when that cannot be read. */
bool recording_load(struct recording *recording, struct str response);

/* Whether the client may be sent the head. If no body follows it, the head is the end. */
bool recording_may_begin(const struct recording *recording);

/* The client may be gone, which the writer sees if it watches. */
void recording_on_client_left(struct recording *recording);

/* The same, and nothing more will be played. */
void recording_desert(struct recording *recording);
