/* Two relays, each of which ends on its own. */
#include "proxy/tunnel.h"

#include "proxy/attempt.h"
#include "proxy/heads.h"
#include "proxy/record.h"

bool tunnel_open(struct exchange *exchange)
{
    struct attempt *attempt = exchange->serving;
    struct stream *client = exchange->stream;
    struct stream *upstream = attempt->connection->stream;
    struct pipe_pool *pipes = &exchange->intake->proxy->pipes;
    client->ops->start_tunnel(client);
    upstream->ops->start_tunnel(upstream);
    if (heads_write_response(exchange, attempt->response, false) != STREAM_OK) {
        return exchange_end(exchange, REQUEST_FAILURE);
    }
    record_end(exchange);
    upload_fini(&exchange->upload);
    relay_init(&attempt->sending, client, upstream, pipes);
    relay_init(&exchange->download, upstream, client, pipes);
    metric_add(METRIC_TUNNELS, 1);
    exchange->stage = STAGE_TUNNEL;
    return true;
}

static bool is_open(enum flow flow)
{
    return flow == FLOW_STARVED || flow == FLOW_BLOCKED;
}

/* A reset is passed on, but only after the bytes that came before it. */
static bool has_broken(const struct relay *relay)
{
    return relay->flow == FLOW_SOURCE_FAILED &&
           relay->sink->ops->flush(relay->sink) != STREAM_AGAIN;
}

/* Nothing is lost in a direction that has delivered all it got, so it ends without a reset. */
static void end_quietly(const struct relay *relay)
{
    if (relay->flow == FLOW_STARVED) {
        relay->sink->ops->write_end(relay->sink, NULL);
        relay->sink->ops->flush(relay->sink);
    }
}

bool tunnel_run(struct exchange *exchange)
{
    struct relay *up = &exchange->serving->sending;
    struct relay *down = &exchange->download;
    enum flow upward = relay_drain(up, &exchange->task);
    enum flow downward = relay_drain(down, &exchange->task);
    bool failing = upward == FLOW_SOURCE_FAILED || downward == FLOW_SOURCE_FAILED;
    if (failing ? has_broken(up) || has_broken(down) : !is_open(upward) && !is_open(downward)) {
        return false;
    }
    if (!exchange_is_idle(exchange, time_max(up->moved_us, down->moved_us))) {
        return true;
    }
    end_quietly(up);
    end_quietly(down);
    return false;
}
