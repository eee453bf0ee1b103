/*
 * A batch is one command about one upstream's budget. It reports the tokens earned since the last
 * one, and asks for a token for each retry that is waiting.
 */
#pragma once

#include "fleet/primary.h"
#include "upstream/registry.h"

/* What one sidecar's batches have in common. It must outlive their replies. */
struct batch_sender {
    struct primary *primary;
    const char *sidecar_id;
    int64_t quiet_until_us; /* no warning of differing settings before then */
    bool ratio_noted;
};

/* Sends nothing when no token is earned or wanted. The upstream must be pinned and not locked. */
void batch_send(struct batch_sender *sender, struct upstream *upstream);
void batch_send_all(struct batch_sender *sender, struct registry *registry);
