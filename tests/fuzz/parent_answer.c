/*
 * Fuzzes a parent proxy's answer to a CONNECT: no split changes the verdict, and a tunnel opens
 * with all that follows the answer still unread.
 */
#include "peer.h"

#include "upstream/parent_tunnel.h"

#include <sys/param.h>

struct verdict {
    enum stream_status status;
    enum failure failure;
    size_t unread; /* in an open tunnel */
};

/* Each interim answer takes a call of its own. */
static enum stream_status advance(struct parent_tunnel *tunnel, struct socket *socket)
{
    static const struct parent parent = {.login = STR_INIT("Basic YTpi")};
    static const struct origin origin = {.scheme = SCHEME_HTTPS, .host = "a.test", .port = 443};
    enum stream_status status;
    size_t before;
    do {
        before = peer_unread(socket);
        status = parent_tunnel_advance(tunnel, socket, &parent, &origin);
    } while (status == STREAM_AGAIN && peer_unread(socket) < before);
    return status;
}

static struct verdict hear(struct str answer, size_t step)
{
    struct socket socket;
    struct parent_tunnel tunnel = {0};
    peer_connect(&socket);
    enum stream_status status = advance(&tunnel, &socket);
    while (status == STREAM_AGAIN && answer.len > 0) {
        struct str piece = {answer.ptr, MIN(step, answer.len)};
        peer_send(piece);
        answer = str_skip(answer, piece.len);
        status = advance(&tunnel, &socket);
    }
    size_t unread = peer_unread(&socket) + answer.len;
    peer_close();
    status = status == STREAM_AGAIN ? advance(&tunnel, &socket) : status;
    socket_close(&socket);
    FUZZ_REQUIRE(status == STREAM_OK || (status == STREAM_FAILED && tunnel.cause[0] != '\0'));
    return (struct verdict){status, tunnel.failure, status == STREAM_OK ? unread : 0};
}

void fuzz_one(struct str input, struct rng *rng)
{
    struct verdict whole = hear(input, input.len);
    /* The socket's buffer takes only so many pieces. */
    struct verdict split = hear(input, input.len / 32 + (size_t)rng_between(rng, 1, 32));
    FUZZ_REQUIRE(whole.status == split.status && whole.failure == split.failure);
    FUZZ_REQUIRE(whole.unread == split.unread);
    struct str taken = {input.ptr, input.len - whole.unread};
    FUZZ_REQUIRE(whole.status != STREAM_OK || str_ends_with(taken, STR("\n\r\n")) ||
                 str_ends_with(taken, STR("\n\n")));
}
