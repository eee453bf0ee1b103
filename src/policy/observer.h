/* How the policy tells of a change in its shared state. Nothing that it decides depends on this. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum change_kind {
    CHANGE_BREAKER,
    CHANGE_RATIO,
    CHANGE_LIMIT,
    CHANGE_REPLICA,
    CHANGE_HOLD,
};

struct change {
    enum change_kind kind;
    union {
        struct {
            const char *scope, *state;
            uint64_t id; /* of the scope; 0 for the upstream as a whole */
        } breaker;
        double ratio;
        int limit; /* 0 when it has lifted */
        const struct replica *replica;
        struct {
            uint64_t id;
            int64_t wait_us; /* 0 when it has ended */
        } hold;
    };
};

/* The callback may be NULL. It must not call into the policy. */
struct observer {
    void (*on_change)(struct observer *observer, const struct change *change);
};

static inline void observer_tell(struct observer *observer, struct change change)
{
    if (observer != NULL && observer->on_change != NULL) {
        observer->on_change(observer, &change);
    }
}
