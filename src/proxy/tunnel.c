/* Two relays, each of which ends on its own. */
#include "proxy/tunnel.h"

#include "io/deadline.h"

/* A reset is passed on, but only after the bytes that came before it. */
static bool has_broken(const struct relay *relay)
{
    return relay->status == RELAY_SOURCE_FAILED &&
           relay->sink->ops->flush(relay->sink) != STREAM_AGAIN;
}

/* Nothing is lost in a direction that has delivered all it got, so it ends without a reset. */
static void end_quietly(const struct relay *relay)
{
    if (relay->status == RELAY_STARVED) {
        relay->sink->ops->write_end(relay->sink, NULL);
        relay->sink->ops->flush(relay->sink);
    }
}

bool tunnel_run(struct relay *up, struct relay *down, struct task *owner, int64_t idle_us)
{
    enum relay_status upward = relay_drain(up, owner);
    enum relay_status downward = relay_drain(down, owner);
    bool failing = upward == RELAY_SOURCE_FAILED || downward == RELAY_SOURCE_FAILED;
    if (failing ? has_broken(up) || has_broken(down)
                : !relay_is_open(upward) && !relay_is_open(downward)) {
        return false;
    }
    if (!task_is_due(owner, time_max(up->moved_us, down->moved_us) + idle_us)) {
        return true;
    }
    end_quietly(up);
    end_quietly(down);
    return false;
}
