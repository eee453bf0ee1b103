/*
 * A gRPC server, as it comes, lets two PINGs pass that follow another within five minutes, and
 * closes the connection at the third. It forgets them whenever it sends part of a message. So a
 * stream can stay quiet for ever only if the PINGs thin out.
 */
#include "h2/liveness.h"

#define RATIONED_GAP_US (310 * SECOND_US)
#define SECOND_PING_GAP_US (30 * SECOND_US)
#define LATE_ANSWER_US SECOND_US
/* A stream that is cancelled sooner says nothing about its connection. */
#define TELLING_WAIT_US (250 * MILLISECOND_US)

void h2_liveness_on_heard(struct h2_liveness *liveness, int64_t now_us)
{
    liveness->heard_us = now_us;
    liveness->awaiting = false;
    liveness->doubted = false;
}

void h2_liveness_on_abandoned(struct h2_liveness *liveness, int64_t opened_us, int64_t now_us)
{
    liveness->doubted |= liveness->heard_us <= opened_us && now_us - opened_us >= TELLING_WAIT_US;
}

bool h2_liveness_is_suspect(const struct h2_liveness *liveness, int64_t now_us)
{
    return liveness->doubted ||
           (liveness->awaiting && now_us - liveness->pinged_us >= LATE_ANSWER_US);
}

static int64_t next_ping_us(const struct h2_liveness *liveness)
{
    int64_t quiet_since_us = time_max(liveness->heard_us, liveness->needed_us);
    int64_t due_us = liveness->doubted ? 0 : quiet_since_us + liveness->quiet_us;
    if (!liveness->rationed || liveness->pings == 0 || (liveness->pings == 1 && due_us == 0)) {
        return due_us;
    }
    int64_t gap_us = liveness->pings == 1 ? SECOND_PING_GAP_US : RATIONED_GAP_US;
    return time_max(due_us, liveness->pinged_us + gap_us);
}

enum h2_liveness_step h2_liveness_next(struct h2_liveness *liveness, int64_t now_us,
                                       int64_t *until_us)
{
    *until_us =
        liveness->awaiting ? liveness->pinged_us + liveness->patience_us : next_ping_us(liveness);
    if (now_us < *until_us) {
        return H2_WAIT;
    }
    if (liveness->awaiting) {
        return H2_GIVE_UP;
    }
    liveness->awaiting = true;
    liveness->pinged_us = now_us;
    liveness->pings++;
    *until_us = now_us + liveness->patience_us;
    return H2_PING;
}
