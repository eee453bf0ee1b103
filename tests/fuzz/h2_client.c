/*
 * Fuzzes the frames of an HTTP/2 server that has three requests: each response ends when the
 * connection does, and one that ends whole has the length that it declared.
 */
#include "peer.h"

#include "h2/client.h"

#include <stdlib.h>

struct response {
    struct stream *stream;
    struct head *head; /* the final one */
    int64_t length;
    enum stream_status status;
};

static struct response ask(struct codec *codec, bool uploading)
{
    struct outgoing request = {.method = uploading ? STR("POST") : STR("GET"),
                               .target = {STR("/")},
                               .authority = STR("a"),
                               .body_length = uploading ? BODY_UNKNOWN : BODY_NONE};
    FUZZ_REQUIRE(h2_protocol.poll(codec) == CODEC_READY);
    struct stream *stream = h2_protocol.open(codec, peer_idle_task());
    if (!stream) {
        abort();
    }
    FUZZ_REQUIRE(stream->ops->write_head(stream, &request) == STREAM_OK);
    FUZZ_REQUIRE(uploading || stream->ops->write_end(stream, NULL) == STREAM_OK);
    stream->ops->flush(stream);
    return (struct response){stream, .status = STREAM_AGAIN};
}

static enum stream_status read_on(struct response *response)
{
    struct stream *stream = response->stream;
    enum stream_status status = STREAM_OK;
    while (!response->head && status == STREAM_OK) {
        status = stream->ops->read_head(stream, &response->head);
        if (status == STREAM_OK && response->head->status < 200) {
            free(response->head);
            response->head = NULL;
        }
    }
    struct str data;
    while (status == STREAM_OK && (status = stream->ops->peek(stream, &data)) == STREAM_OK) {
        response->length += (int64_t)data.len;
        stream->ops->consume(stream, data.len);
    }
    return status;
}

/* A stream is closed as soon as it ends, so that later frames meet one that has gone. */
static void advance(struct response *response)
{
    if (response->status != STREAM_AGAIN ||
        (response->status = read_on(response)) == STREAM_AGAIN) {
        return;
    }
    if (response->status == STREAM_END) {
        int64_t declared = response->head->body_length;
        FUZZ_REQUIRE(declared < 0 || declared == response->length);
    } else {
        FUZZ_REQUIRE(response->stream->failure != FAILURE_NONE && response->stream->cause);
        /* What has been answered has been processed, and must not be sent again. */
        FUZZ_REQUIRE(!response->stream->refused || !response->head);
    }
    free(response->head);
    response->stream->ops->close(response->stream);
}

void fuzz_one(struct str input, struct rng *rng)
{
    struct socket socket;
    peer_connect(&socket);
    struct codec *codec = h2_protocol.start(&socket, peer_idle_task(), 512);
    peer_send(STR("\0\0\0\4\0\0\0\0\0"));
    struct response responses[3];
    for (size_t i = 0; i < COUNT_OF(responses); i++) {
        responses[i] = ask(codec, i == 1);
    }
    peer_send(STR(""));
    while (input.len > 0) {
        peer_send_frame(&input, rng);
        h2_protocol.poll(codec);
        advance(&responses[rng_between(rng, 0, COUNT_OF(responses) - 1)]);
    }
    peer_close();
    for (size_t i = 0; i < COUNT_OF(responses); i++) {
        advance(&responses[i]);
        FUZZ_REQUIRE(responses[i].status != STREAM_AGAIN);
    }
    FUZZ_REQUIRE(h2_protocol.poll(codec) == CODEC_BROKEN);
    h2_protocol.close(codec);
}
