/*
 * Fuzzes the frames of an HTTP/2 client, whose requests are echoed: a body that ends whole has the
 * length that it declared, and nothing is left when the client has gone.
 */
#include "peer.h"

#include "h2/server.h"

#include <stdlib.h>

struct echo {
    struct task task;
    struct stream *stream;
    int64_t declared, length;
};

static int open_echoes;

static enum stream_status copy_body(struct echo *echo)
{
    struct stream *stream = echo->stream;
    struct str data;
    enum stream_status status;
    while ((status = stream->ops->peek(stream, &data)) == STREAM_OK) {
        /* A full window loses part of the echo, which no one reads. */
        size_t taken = 0;
        stream->ops->write(stream, data, &taken);
        stream->ops->consume(stream, data.len);
        echo->length += (int64_t)data.len;
    }
    return status;
}

static void run_echo(struct task *task)
{
    struct echo *echo = CONTAINER_OF(task, struct echo, task);
    struct stream *stream = echo->stream;
    enum stream_status status = copy_body(echo);
    if (status == STREAM_END) {
        FUZZ_REQUIRE(echo->declared < 0 || echo->declared == echo->length);
        stream->ops->write_end(stream, stream->trailers);
    }
    stream->ops->flush(stream);
    if (status != STREAM_AGAIN) {
        stream->ops->close(stream);
        task_fini(task);
        free(echo);
        open_echoes--;
    }
}

static void on_request(struct service *service, struct stream *stream, struct client *client,
                       struct head *request)
{
    (void)service, (void)client;
    struct echo *echo = malloc(sizeof *echo);
    if (!echo) {
        abort();
    }
    *echo = (struct echo){.stream = stream, .declared = request->body_length};
    free(request);
    open_echoes++;
    task_init(&echo->task, run_echo);
    task_wake(&echo->task);
    stream->ops->attach(stream, &echo->task);
    stream->ops->write_head(stream, &(struct outgoing){.status = 200, .body_length = BODY_UNKNOWN});
}

static void on_refusal(struct service *service, struct stream *stream, enum refusal refusal,
                       const char *cause)
{
    (void)service, (void)refusal;
    FUZZ_REQUIRE(cause != NULL);
    stream->ops->write_head(stream, &(struct outgoing){.status = 400, .body_length = BODY_NONE});
    stream->ops->write_end(stream, NULL);
    stream->ops->close(stream);
}

static void on_close(struct service *service, struct client *client)
{
    (void)service, (void)client;
}

static void on_take(struct fd_budget *budget)
{
    (void)budget;
}

void fuzz_one(struct str input, struct rng *rng)
{
    struct service service = {on_request, on_refusal, .on_close = on_close};
    struct socket socket;
    struct fd_budget budget;
    struct h1_server front;
    struct h2_server server;
    peer_connect(&socket);
    fd_budget_init(&budget, peer_idle_task(), on_take);
    budget.size = 8; /* so that streams come to wait for a descriptor */
    h1_server_init(&front, &service, &budget);
    front.limits = (struct h1_server_limits){1, 512, 3600 * SECOND_US, 3600 * SECOND_US};
    h2_server_init(&server, &front);
    server.forward = rng_between(rng, 0, 1) == 1;

    FUZZ_REQUIRE(h1_server_admit(&front));
    fd_budget_add_connection(&budget);
    h2_server_adopt(&server, &socket, &(struct client){.fd = socket.fd},
                    STR("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"));
    while (input.len > 0) {
        peer_send_frame(&input, rng);
        if (rng_between(rng, 0, 50) == 0) {
            h1_server_drain(&front, peer_idle_task());
            h2_server_wake(&server);
        }
    }
    peer_close();
    FUZZ_REQUIRE(open_echoes == 0 && h2_server_is_empty(&server));
    FUZZ_REQUIRE(fd_budget_left(&budget) == budget.size);
}
